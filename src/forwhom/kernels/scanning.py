"""Find the best cut among some columns, from histograms of a node's labels.

The columns go in batches, one to a lane, so that scanning their slots takes no branch.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.binning import SLOTS, Range
from forwhom.kernels.compiling import helper, signed, unsigned
from forwhom.kernels.lanes import WIDTH, Lanes, lane, minimum, splat, where_less
from forwhom.kernels.layout import Rules, Scratch
from forwhom.kernels.relabeling import HIGH, LOW, MASS, RESPONSE, SHIFT, SPREAD, Node

NO_CUT = -1
GENERAL, BINARY = range(2)  # kinds of candidate

_IS_LEFT = np.array([1, 1, 0], np.float32)  # by a binary column's slot


class Best(NamedTuple):
    """Each lane's best cut so far."""

    gain: Lanes  # per unit of the node's weight
    cut: Lanes  # candidate * SLOTS + the last slot on the left


@helper
def _fill(rows: Integers, columns: Integers, width: int, scratch: Scratch) -> None:
    """Add each row's label to its slot in the histograms of the first `width` columns.

    Alone, a column of few values would wait at every row for its last store to the same slot.
    """
    c, histograms = columns, scratch.histograms
    batch = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7])  # a tuple stays in registers
    for position in range(len(rows)):
        slots, label = scratch.slots[rows[position]], lanes.load(scratch.labels, position)
        for member in range(width):
            cell = unsigned(slots[batch[member]] * WIDTH + member)
            lanes.store(histograms, cell, lanes.load(histograms, cell) + label)


@helper
def _fill_one(rows: Integers, column: int, scratch: Scratch) -> None:
    """Rows take turns among four histograms, so that those of one slot need not wait."""
    histograms = scratch.histograms
    for position in range(len(rows)):
        cell = unsigned(scratch.slots[rows[position], column] * WIDTH + position % 4)
        label = lanes.load(scratch.labels, position)
        lanes.store(histograms, cell, lanes.load(histograms, cell) + label)
    for first in range(0, SLOTS * WIDTH, WIDTH):
        total = splat(0)
        for cell in range(first, first + 4):
            total = total + lanes.load(histograms, cell)
            lanes.store(histograms, cell, splat(0))
        lanes.store(histograms, first, total)


@helper
def _fill_binary(rows: Integers, columns: Integers, width: int, scratch: Scratch) -> None:
    """A binary column has one cut, so its left side's sum can stay in a register."""
    c = columns
    batch = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7])
    zero = splat(0)
    sums = (zero, zero, zero, zero, zero, zero, zero, zero)
    for position in range(len(rows)):
        slots, label = scratch.slots[rows[position]], lanes.load(scratch.labels, position)
        for member in range(width):
            is_left = splat(_IS_LEFT[slots[batch[member]]])
            sums = tuple_setitem(sums, member, lanes.multiply_add(is_left, label, sums[member]))
    for member in range(WIDTH):
        lanes.store(scratch.histograms, member, sums[member])


@helper
def _fill_batch(rows: Integers, columns: Integers, kind: int, width: int, scratch: Scratch) -> None:
    if kind == BINARY:
        _fill_binary(rows, columns, width, scratch)
    else:
        _fill(rows, columns, width, scratch)


@helper
def _scan(
    histograms: Floats, used: Range, first: int, node: Node, rules: Rules, best: Best
) -> Best:
    """Try the cut after each of the `used` slots, and leave the histograms at zero."""
    total, zero, barred = node.total, splat(0), splat(-np.inf)
    best_gain, best_cut = best
    cut = (splat(first) + lanes.pack((0, 1, 2, 3, 4, 5, 6, 7))) * splat(SLOTS) + splat(used.low)
    penalty = splat(rules.imbalance_penalty / lane(total, MASS))
    response = mass = low = high = shift = spread = zero
    for slot in range(used.low, used.high + 1):
        added = lanes.load_transposed(histograms, slot * WIDTH)
        response, mass = response + added[RESPONSE], mass + added[MASS]
        low, high = low + added[LOW], high + added[HIGH]
        right_mass = splat(lane(total, MASS)) - mass
        right_low, right_high = splat(lane(total, LOW)) - low, splat(lane(total, HIGH)) - high
        inverse = splat(1) / (mass * right_mass)
        gain = response * response * inverse
        size, right_size = low, right_low
        if rules.stabilized:  # a child's size is then its variation in treatment
            shift, spread = shift + added[SHIFT], spread + added[SPREAD]
            between = shift * shift * inverse
            size = spread - between * right_mass
            right_size = splat(lane(total, SPREAD)) - spread - between * mass
            least_size = splat(np.float32(rules.alpha) * lane(total, SPREAD))
            gain = where_less(least_size, minimum(size, right_size), gain, barred)
        if rules.imbalance_penalty > 0:
            gain = gain - penalty * (size + right_size) / (size * right_size)
        fewest = minimum(minimum(low, high), minimum(right_low, right_high))
        gain = where_less(fewest, splat(node.needed), barred, gain)
        gain = where_less(right_mass, splat(np.float32(1e-5) * lane(total, MASS)), barred, gain)
        best_cut = where_less(best_gain, gain, cut, best_cut)
        best_gain = where_less(best_gain, gain, gain, best_gain)
        cut = cut + splat(1)
        for member in range(WIDTH):
            lanes.store(histograms, slot * WIDTH + member, zero)
    return Best(best_gain, best_cut)


@helper
def best_cut(
    rows: Integers,
    general: int,
    binary: int,
    used: Range,
    node: Node,
    rules: Rules,
    scratch: Scratch,
) -> tuple[int, int, float]:
    """The best cut's column or NO_CUT, its last left slot and its gain.

    The two rows of `scratch.candidates` list `general` and `binary` columns. The general ones
    have rows only in the `used` slots.
    """
    best = Best(splat(node.least_gain), splat(NO_CUT))
    for kind in range(2):
        columns, count = scratch.candidates[kind], binary if kind == BINARY else general
        for spare in range(WIDTH if count else 0):
            columns[count + spare] = columns[count - 1]
        for first in range(0, count, WIDTH):
            batch, left = columns[first:], count - first
            # Constant widths let the compiler unroll.
            if left > 6:
                _fill_batch(rows, batch, kind, 8, scratch)
            elif left > 4:
                _fill_batch(rows, batch, kind, 6, scratch)
            elif left > 2:
                _fill_batch(rows, batch, kind, 4, scratch)
            elif left > 1 or kind == BINARY:
                _fill_batch(rows, batch, kind, 2, scratch)
            else:
                _fill_one(rows, batch[0], scratch)
            slots, position = Range(0, 0) if kind == BINARY else used, kind * len(columns) + first
            best = _scan(scratch.histograms, slots, position, node, rules, best)
    gain = -lanes.least(splat(0) - best.gain)
    cut = signed(lanes.least(where_less(best.gain, splat(gain), splat(np.inf), best.cut)))
    if cut < 0:
        return NO_CUT, 0, gain
    position, width = cut // SLOTS, scratch.candidates.shape[1]
    kind = signed(position >= width)
    slot = 1 if kind == BINARY else cut % SLOTS
    return signed(scratch.candidates[kind, position - kind * width]), slot, gain
