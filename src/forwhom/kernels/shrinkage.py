"""Regression that learns how sparse it is: variational Bayes under a mixture of normal priors.

Each kind of term has its own mixture.
Rows come in tables of lanes, padded with rows of zero weight.
"""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper, kernel
from forwhom.kernels.lanes import load, splat

# A term's prior variance, as a multiple of its sampling variance, and pseudo-counts for each.
RATIOS = np.array([0.0, 2.0, 8.0, 32.0, 128.0, 1024.0, 16384.0, 1e6])
PSEUDO_COUNTS = np.array([4.0, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1])
UNSHRUNK = 0  # the kind of term that takes no prior

_KEPT = RATIOS / (1 + RATIOS)
_OCCAM = 1 / np.sqrt(1 + RATIOS)


class Model(NamedTuple):
    """A term is the product of two base columns."""

    first: Integers  # (terms)
    second: Integers  # (terms)
    kind: Integers  # (terms)
    inflation: Floats  # (terms) of a coefficient's variance, by clusters
    coefficients: Floats  # (terms)
    mixture: Floats  # (kinds, ratios) the prior's weights, up to a factor


class Scratch(NamedTuple):
    squares: Floats  # (terms)
    freedom: Floats  # (1) that the terms use up; zero before the first sweep
    counts: Floats  # (kinds, ratios)
    posterior: Floats  # (ratios)


@helper
def _inner(a: Floats, b: Floats, c: Floats, d: Floats) -> float:
    """Rows take turns between two sums, so that neither waits for its last addition."""
    total = other = splat(0)
    for row in range(len(a)):
        total, other = other, total + (load(a, row) * load(b, row)) * (load(c, row) * load(d, row))
    return np.float64(lanes.total(total + other))


@helper
def _sum_of_squares(a: Floats, b: Floats, weights: Floats) -> float:
    total = other = splat(0)
    for row in range(len(a)):
        term = load(a, row) * load(b, row)
        total, other = other, total + term * term * load(weights, row)
    return np.float64(lanes.total(total + other))


@helper
def _shrinkage(chi_square: float, mixture: Floats, posterior: Floats, counts: Floats) -> float:
    """The share of a least-squares coefficient that its posterior mean keeps."""
    total = kept = 0.0
    for ratio in range(len(RATIOS)):
        likelihood = _OCCAM[ratio] * np.exp(chi_square / 2 * (_KEPT[ratio] - _KEPT[-1]))
        posterior[ratio] = mixture[ratio] * likelihood
        total += posterior[ratio]
    inverse = 1 / total
    for ratio in range(len(RATIOS)):
        counts[ratio] += posterior[ratio] * inverse
        kept += posterior[ratio] * inverse * _KEPT[ratio]
    return kept


@kernel
def improve(
    base: Floats,
    weights: Floats,
    residuals: Floats,
    n_rows: int,
    sweeps: int,
    model: Model,
    scratch: Scratch,
) -> bool:
    """Update the model and its residuals, term by term, and say whether they have settled.

    Base column 0 is all ones. With the same scratch, a later call goes on from this one.
    """
    freedom = scratch.freedom[0]
    for term in range(0 if freedom else len(model.kind)):
        a, b = base[model.first[term]], base[model.second[term]]
        scratch.squares[term] = _sum_of_squares(a, b, weights)
    for _ in range(sweeps):
        noise = _sum_of_squares(residuals, base[0], weights) / max(n_rows - freedom, n_rows / 4)
        for kind in range(len(scratch.counts)):
            for ratio in range(len(RATIOS)):
                scratch.counts[kind, ratio] = PSEUDO_COUNTS[ratio]
        freedom = moved = 0.0
        for term in range(len(model.kind)):
            a, b = base[model.first[term]], base[model.second[term]]
            kind, square = model.kind[term], scratch.squares[term]
            if square < 1e-6:
                continue
            unshrunk = model.coefficients[term] + _inner(a, b, residuals, weights) / square
            chi_square = np.square(unshrunk) * square / (noise * model.inflation[term] + 1e-12)
            kept = 1.0
            if kind != UNSHRUNK:
                mixture, counts = model.mixture[kind], scratch.counts[kind]
                kept = _shrinkage(chi_square, mixture, scratch.posterior, counts)
            step = kept * unshrunk - model.coefficients[term]
            freedom += kept
            if np.square(step) * square > 1e-4 * noise:
                model.coefficients[term] += step
                moved += np.square(step) * square
                for row in range(len(a)):
                    change = splat(step) * load(a, row) * load(b, row)
                    lanes.store(residuals, row, load(residuals, row) - change)
        for kind in range(len(scratch.counts)):
            for ratio in range(len(RATIOS)):
                model.mixture[kind, ratio] = scratch.counts[kind, ratio]
        if moved < 0.02 * noise:
            return True
    scratch.freedom[0] = freedom
    return False
