"""Each unit's contribution to a score test, summed in one pass for each shape."""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.compiling import kernel, routine


class Null(NamedTuple):
    """Each has a value for every patient, or is empty where it does not apply."""

    scores: Floats
    shares: Floats  # of the information
    least: Floats  # the floor under each score's variance
    unit: Integers  # empty where each patient is one
    study: Integers  # empty for a single trial
    in_study: Floats  # shares of their own study's information


class Scratch(NamedTuple):
    product: Floats  # (patients)
    centered: Floats  # (patients)
    by_unit: Floats  # (units)
    by_study: Floats  # (studies)


@kernel
def sum_contributions(
    factors: Floats, shapes: Integers, null: Null, scratch: Scratch, bundled: Floats, sums: Floats
) -> None:
    """Center each shape, and add its contributions to (shapes, bundles).

    A row of `shapes` lists the factors (factors, patients) that it is the product of. Sums
    (3, shapes) get its variance, its units' squared contributions and the floor under those.
    """
    for shape in range(len(shapes)):
        values = factors[shapes[shape, 0]]
        for factor in shapes[shape, 1:]:
            _multiply(values, factors[factor], scratch.product)
            values = scratch.product
        _center(values, null, scratch)
        _contribute(null, scratch, bundled[shape])
        sums[0, shape] = _weighted_squares(scratch.centered, null.shares)
        sums[1, shape] = _dot(scratch.by_unit, scratch.by_unit)
        sums[2, shape] = _weighted_squares(scratch.centered, null.least)


@routine
def _multiply(first: Floats, second: Floats, product: Floats) -> None:
    for row in range(len(product)):
        product[row] = first[row] * second[row]


@routine
def _center(values: Floats, null: Null, scratch: Scratch) -> None:
    centered, means, mean = scratch.centered, scratch.by_study, _dot(values, null.shares)
    for row in range(len(values)):
        centered[row] = values[row] - mean
    means[:] = 0
    for row in range(len(null.study)):
        means[null.study[row]] += centered[row] * null.in_study[row]
    for row in range(len(null.study)):
        centered[row] -= means[null.study[row]]


@routine
def _contribute(null: Null, scratch: Scratch, bundled: Floats) -> None:
    centered, by_unit = scratch.centered, scratch.by_unit
    if len(null.unit):
        by_unit[:] = 0
        for row in range(len(centered)):
            by_unit[null.unit[row]] += centered[row] * null.scores[row]
    else:
        for row in range(len(centered)):
            by_unit[row] = centered[row] * null.scores[row]
    for start in range(0, len(by_unit), len(bundled)):
        more = by_unit[start : start + len(bundled)]
        for bundle in range(len(more)):
            bundled[bundle] += more[bundle]


@routine
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for row in range(len(second)):
        total += first[row] * second[row]
    return total


@routine
def _weighted_squares(values: Floats, weights: Floats) -> np.float32:
    total = np.float32(0)
    for row in range(len(weights)):
        total += values[row] * values[row] * weights[row]
    return total
