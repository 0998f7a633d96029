"""Sums over each patient's neighbours in a forest, for a local regression among them."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper, kernel, routine, unsigned
from forwhom.kernels.lanes import WIDTH, splat


class Members(NamedTuple):
    """The trial's rows in each leaf. Reading them takes most of the time, so they are small."""

    starts: Integers  # (leaves + 1) int64
    rows: Integers  # (entries) uint16
    shares: Floats  # (leaves) float32: the inverse of their summed weights
    weights: Floats  # (the trial's rows) float32
    unit: Integers  # (the trial's rows)


class Neighbours(NamedTuple):
    """The weights of the trial's rows for each patient, laid out as SciPy's `csr_array` is."""

    weights: Floats  # (entries) float32
    rows: Integers  # (entries) int32
    starts: Integers  # (patients + 1) int32


@kernel
def find_neighbours(
    leaves: Integers, members: Members, own: Integers, sums: Floats, found: Neighbours
) -> None:
    """Pool the members of each patient's leaves (patients, trees), but for their `own` unit.

    A patient's weights add up to 1. `sums` (the trial's rows) is scratch, all zero between uses.
    """
    count = unsigned(0)
    for patient in range(len(leaves)):
        for leaf in leaves[patient]:
            share = members.shares[leaf]
            for row in members.rows[members.starts[leaf] : members.starts[leaf + 1]]:
                sums[row] += share
        share = _weigh(sums, members, own[patient])
        for row in range(len(sums)):
            weight = sums[row]
            found.rows[count], found.weights[count] = row, weight * share
            count += unsigned(weight > 0)
        found.starts[patient + 1] = count
        sums[:] = 0


@routine
def _weigh(sums: Floats, members: Members, own: int) -> np.float32:
    """Multiply by each row's weight, or by 0 in the patient's own unit. Gives 1 over the total."""
    total = np.float32(0)
    for row in range(len(sums)):
        sums[row] *= members.weights[row] * np.float32(members.unit[row] != own)
        total += sums[row]
    return np.float32(1) / total


@kernel
def sum_products(neighbours: Neighbours, table: Floats, grams: Floats) -> None:
    """Weighted products of the columns of table (groups, rows, lanes), for each patient.

    Of grams (patients, groups, columns, lanes), only the columns up to each group's own are filled.
    """
    for patient in range(len(grams)):
        own = slice(neighbours.starts[patient], neighbours.starts[patient + 1])
        rows, weights = neighbours.rows[own], neighbours.weights[own]
        for group in range(len(table)):
            for other in range(group + 1):
                sums = grams[patient, group, other * WIDTH :]
                _products(rows, weights, table[other], table[group], sums)


@helper
def _products(rows: Integers, weights: Floats, left: Floats, right: Floats, sums: Floats) -> None:
    zero = splat(0)
    totals = (zero, zero, zero, zero, zero, zero, zero, zero)  # a tuple stays in registers
    for entry in range(len(rows)):
        row = unsigned(rows[entry])
        weighted = splat(weights[entry]) * lanes.load(right, row)
        for column in range(WIDTH):
            total = lanes.multiply_add(splat(left[row, column]), weighted, totals[column])
            totals = tuple_setitem(totals, column, total)
    for column in range(WIDTH):
        lanes.store(sums, column, totals[column])


@kernel
def weigh_by_products(neighbours: Neighbours, table: Floats, first: Floats, second: Floats) -> None:
    """Multiply each weight by its row's products with two vectors (patients, groups, lanes)."""
    for patient in range(len(first)):
        for entry in range(neighbours.starts[patient], neighbours.starts[patient + 1]):
            row, one, two = unsigned(neighbours.rows[unsigned(entry)]), splat(0), splat(0)
            for group in range(len(table)):
                values = lanes.load(table[group], row)
                one = lanes.multiply_add(values, lanes.load(first[patient], group), one)
                two = lanes.multiply_add(values, lanes.load(second[patient], group), two)
            neighbours.weights[unsigned(entry)] *= lanes.total(one) * lanes.total(two)
