"""The coefficients' normal posterior, kept up to date as terms come and go.

Two rank-one updates do it all: `admit` adds a term, and `condition` fixes a coefficient.
"""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.clusters import apply_precision
from forwhom.kernels.bayes.layout import Model, Noise, Posterior
from forwhom.kernels.bayes.variates import normal
from forwhom.kernels.compiling import helper, routine


class Entrant(NamedTuple):
    """The posterior of a term's coefficient, should the term be admitted."""

    mean: float
    variance: float


@helper
def log_evidence(mean: float, variance: float, prior_variance: float) -> float:
    """The Bayes factor for a term, by Savage and Dickey's ratio."""
    return float((mean * mean / variance + np.log(variance / prior_variance)) / 2)


@routine
def examine(
    posterior: Posterior,
    noise: Noise,
    cells: Integers,
    values: Floats,
    prior_variance: float,
    size: int,
    slot: int,
) -> Entrant:
    """Weigh `values` as the term of `slot`, among `size` terms. Slot `size` is a new one."""
    weighted, products, slopes = posterior.weighted, posterior.products, posterior.slopes
    apply_precision(noise, cells, values, weighted)
    _multiply(posterior.design, weighted, size, products)
    if slot < size:
        products[slot] = 0
    for other in range(size):
        slopes[other] = _dot(posterior.covariance[other], products, size)
    score = _dot(noise.target, weighted, len(values)) - _dot(posterior.mean, products, size)
    if slot < size:
        leaving = posterior.covariance[slot]
        share = slopes[slot] / leaving[slot]
        score += share * posterior.mean[slot]
        for other in range(size):
            slopes[other] -= share * leaving[other]
    unexplained = _dot(values, weighted, len(values)) - _dot(slopes, products, size)
    precision = max(unexplained, 0.0) + 1 / prior_variance
    return Entrant(score / precision, 1 / precision)


@routine
def admit(posterior: Posterior, entrant: Entrant, size: int, slot: int) -> None:
    """Put the term last examined in an empty slot, which `size` now counts."""
    slopes = posterior.slopes
    slopes[slot], posterior.mean[slot] = -1, 0
    for other in range(size):
        posterior.covariance[slot, other] = posterior.covariance[other, slot] = 0
    _shift(posterior, slopes, size, -entrant.mean, entrant.variance)


@routine
def condition(posterior: Posterior, size: int, slot: int, value: float) -> None:
    """Fix one coefficient. At zero, that removes its term. `products` is used as scratch."""
    variance = max(posterior.covariance[slot, slot], 1e-300)
    for other in range(size):
        posterior.products[other] = posterior.covariance[slot, other] / variance
    _shift(posterior, posterior.products, size, value - posterior.mean[slot], -variance)


@helper
def _shift(posterior: Posterior, direction: Floats, size: int, step: float, weight: float) -> None:
    for first in range(size):
        posterior.mean[first] += step * direction[first]
        row, scaled = posterior.covariance[first], weight * direction[first]
        for second in range(size):
            row[second] += scaled * direction[second]


@routine
def rebuild(posterior: Posterior, model: Model, noise: Noise, cells: Integers) -> None:
    for slot in range(model.size[0]):
        values, variance = posterior.design[slot], model.terms[slot].variance
        admit(
            posterior,
            examine(posterior, noise, cells, values, variance, slot, slot),
            slot + 1,
            slot,
        )


@routine
def draw_coefficients(random: Integers, posterior: Posterior, model: Model, fitted: Floats) -> None:
    """One after another, which uses up the posterior."""
    for row in range(len(fitted)):
        fitted[row] = 0
    for slot in range(model.size[0] - 1, -1, -1):
        spread = np.sqrt(max(posterior.covariance[slot, slot], 0.0))
        coefficient = posterior.mean[slot] + spread * normal(random)
        condition(posterior, slot + 1, slot, coefficient)
        model.terms[slot].coefficient = coefficient
        values = posterior.design[slot]
        for row in range(len(fitted)):
            fitted[row] += coefficient * values[row]


@routine
def _multiply(matrix: Floats, vector: Floats, size: int, products: Floats) -> None:
    """The first `size` rows, four at a time: reading memory is what takes the time."""
    for first in range(0, size - 3, 4):
        a, b, c, d = matrix[first], matrix[first + 1], matrix[first + 2], matrix[first + 3]
        of_a = of_b = of_c = of_d = 0.0
        for position in range(len(vector)):
            value = vector[position]
            of_a, of_b = of_a + a[position] * value, of_b + b[position] * value
            of_c, of_d = of_c + c[position] * value, of_d + d[position] * value
        products[first], products[first + 1] = of_a, of_b
        products[first + 2], products[first + 3] = of_c, of_d
    for row in range(size - size % 4, size):
        products[row] = _dot(matrix[row], vector, len(vector))


@helper
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for position in range(length):
        total += first[position] * second[position]
    return total
