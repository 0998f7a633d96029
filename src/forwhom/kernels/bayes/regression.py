"""The coefficients' normal posterior, kept up to date as terms come and go.

Two rank-one updates do it all: `admit` adds a term, and `condition` fixes a coefficient.
"""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.clusters import apply_precision
from forwhom.kernels.bayes.layout import Model, Noise, Posterior
from forwhom.kernels.bayes.shapes import combine
from forwhom.kernels.bayes.variates import normal
from forwhom.kernels.compiling import inline_routine, routine

# Products over rows are summed in single precision, a block at a time. A ridge far above their
# rounding error, and far below the noise, keeps near copies of a term from passing for new.
_BLOCK, _JITTER = 1024, 1e-5
_ZERO = np.float32(0)


class Entrant(NamedTuple):
    """The posterior of a term's coefficient, should the term be admitted."""

    mean: float
    variance: float


@inline_routine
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
    score, own = _against(noise.target, values, weighted)  # while they are in the cache
    multiply(posterior.design, weighted, size, products)
    if slot < size:
        products[slot] = 0
    for other in range(size):
        slopes[other] = _dot(posterior.covariance[other], products, size)
    score -= _dot(posterior.mean, products, size)
    if slot < size:
        leaving = posterior.covariance[slot]
        share = slopes[slot] / leaving[slot]
        score += share * posterior.mean[slot]
        for other in range(size):
            slopes[other] -= share * leaving[other]
    precision = max(own - _dot(slopes, products, size), 0.0) + _JITTER * own + 1 / prior_variance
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


@inline_routine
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
    for slot in range(model.size[0] - 1, -1, -1):
        spread = np.sqrt(max(posterior.covariance[slot, slot], 0.0))
        coefficient = posterior.mean[slot] + spread * normal(random)
        condition(posterior, slot + 1, slot, coefficient)
        model.terms[slot].coefficient = posterior.mean[slot] = coefficient
    combine(posterior.design, posterior.mean[: model.size[0]], fitted)


@routine
def multiply(matrix: Floats, vector: Floats, size: int, products: Floats) -> None:
    """The first `size` rows, four at a time: reading memory is what takes the time.

    `products[size]` is scratch.
    """
    for first in range(size):
        products[first] = 0
    for start in range(0, len(vector), _BLOCK):
        block, last = vector[start : start + _BLOCK], size - 1
        for first in range(0, size, 4):
            a, b = matrix[first, start:], matrix[min(first + 1, last), start:]
            c, d = matrix[min(first + 2, last), start:], matrix[min(first + 3, last), start:]
            of_a = of_b = of_c = of_d = _ZERO
            for row in range(len(block)):
                value = block[row]
                of_a, of_b = of_a + a[row] * value, of_b + b[row] * value
                of_c, of_d = of_c + c[row] * value, of_d + d[row] * value
            for offset, total in enumerate((of_a, of_b, of_c, of_d)):
                products[min(first + offset, size)] += total


@routine
def _against(first: Floats, second: Floats, vector: Floats) -> tuple[float, float]:
    """The products of two vectors with a third."""
    of_first = of_second = 0.0
    for start in range(0, len(vector), _BLOCK):
        block, a, b = vector[start : start + _BLOCK], first[start:], second[start:]
        of_a = of_b = _ZERO
        for row in range(len(block)):
            of_a, of_b = of_a + a[row] * block[row], of_b + b[row] * block[row]
        of_first, of_second = of_first + float(of_a), of_second + float(of_b)
    return of_first, of_second


@inline_routine
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for position in range(length):
        total += first[position] * second[position]
    return total
