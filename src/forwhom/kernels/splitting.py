"""Find a node's best split from histograms of its labels."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.binning import STEP_BITS, STEPS
from forwhom.kernels.compiling import helper
from forwhom.kernels.lanes import Lanes, lane
from forwhom.kernels.layout import Predictors, Rules, Scratch
from forwhom.kernels.random import draw_below, shuffle_front
from forwhom.kernels.relabeling import MASS, RESPONSE, SHIFT, SPREAD, Node

BATCH = 4  # candidates whose histograms are filled in one walk over the rows
SLOTS = 64
NO_SPLIT = -1

_ONE = np.uint64(1)
_FEWEST_ROWS_TO_REFINE = 20


class Cut(NamedTuple):
    """The best cut so far."""

    gain: np.float32  # per unit of the node's weight
    slot: int  # the last slot on its left, or NO_SPLIT if the latest scan found no better
    left: Lanes  # the sum of the labels on its left


@helper
def _size(child: Lanes) -> np.float32:
    return lane(child, SPREAD) - lane(child, SHIFT) * lane(child, SHIFT) / lane(child, MASS)


@helper
def _scan(
    histogram: Floats, occupied: np.uint64, left: Lanes, node: Node, rules: Rules, best: Cut
) -> Cut:
    """Try a cut after each occupied slot, adding to `left` and zeroing the slots on the way."""
    gain, best_slot, best_left = best.gain, NO_SPLIT, best.left
    most = node.total - node.least
    while occupied:
        slot = trailing_zeros(occupied)
        occupied &= occupied - _ONE
        left = left + lanes.load(histogram, slot)
        lanes.store(histogram, slot, lanes.pack((0,)))
        right = node.total - left
        signal = lane(left, RESPONSE) * lane(left, RESPONSE)
        balance = lane(left, MASS) * lane(right, MASS)
        barred = lanes.any_below(left, node.least) | lanes.any_below(most, left)
        if (signal > gain * balance) & (not barred):
            left_size, right_size = _size(left), _size(right)
            new_gain = signal / balance
            if rules.imbalance_penalty > 0:
                penalty = rules.imbalance_penalty * (1 / abs(left_size) + 1 / abs(right_size))
                new_gain -= np.float32(penalty / lane(node.total, MASS))
            least_size = np.float32(rules.alpha) * lane(node.total, SPREAD)
            if new_gain > gain and min(left_size, right_size) >= least_size:
                gain, best_slot, best_left = new_gain, np.int64(slot), left
    return Cut(gain, best_slot, best_left)


@helper
def _add(histograms: Floats, member: int, slot: np.uint64, label: Lanes) -> np.uint64:
    """Add a label to a slot of the batch's `member`-th histogram, and return the slot's bit."""
    position = np.uint64(member * SLOTS) + slot
    lanes.store(histograms, position, lanes.load(histograms, position) + label)
    return _ONE << slot


@helper
def _fill_batch(
    codes: Integers, rows: Integers, columns: Integers, scratch: Scratch
) -> tuple[np.uint64, ...]:
    """Fill a histogram for each of up to BATCH columns, and return their occupied slots.

    Alone, a binary column would wait at every row for its last store to the same slot.
    """
    histograms, count, shift = scratch.histograms, len(columns), np.uint64(STEP_BITS)
    a, b, c, d = columns[0], columns[1 % count], columns[2 % count], columns[count - 1]
    in_a = in_b = in_c = in_d = np.uint64(0)
    for position in range(len(rows)):
        row, label = codes[rows[position]], lanes.load(scratch.labels, position)
        in_a |= _add(histograms, 0, row[a] >> shift, label)
        if count > 1:
            in_b |= _add(histograms, 1, row[b] >> shift, label)
        if count > 2:
            in_c |= _add(histograms, 2, row[c] >> shift, label)
        if count > 3:
            in_d |= _add(histograms, 3, row[d] >> shift, label)
    return in_a, in_b, in_c, in_d


@helper
def _draw_candidates(predictors: Predictors, rules: Rules, scratch: Scratch) -> int:
    """Put the node's candidate columns at the front of `scratch.candidates`, and count them."""
    count = rules.candidate_counts[draw_below(scratch.random, len(rules.candidate_counts))]
    shuffle_front(scratch.random, scratch.bundles, count)
    for position in range(count):
        bundle = scratch.bundles[position]
        first, end = predictors.bundle_starts[bundle], predictors.bundle_starts[bundle + 1]
        within = draw_below(scratch.random, end - first) if end - first > 1 else np.uint64(0)
        scratch.candidates[position] = first + within
    return np.int64(count)


@helper
def _refine(
    codes: Integers,
    rows: Integers,
    column: int,
    threshold: int,
    node: Node,
    rules: Rules,
    best: Cut,
    scratch: Scratch,
) -> int:
    """Move a threshold between two bins to the best step within either of them."""
    first = threshold + 1 - STEPS
    occupied, left = np.uint64(0), best.left
    for position in range(len(rows)):
        slot = np.uint64(np.int64(codes[rows[position], np.uint64(column)]) - first)
        if slot < SLOTS:
            label = lanes.load(scratch.labels, position)
            occupied |= _add(scratch.histograms, 0, slot, label)
            if slot < STEPS:
                left = left - label
    # Start a little lower, so that the present cut is found again, at its last observed step.
    present = Cut(best.gain * np.float32(0.9999), NO_SPLIT, best.left)
    refined = _scan(scratch.histograms, occupied, left, node, rules, present)
    return threshold if refined.slot == NO_SPLIT else first + refined.slot


@helper
def find_split(
    predictors: Predictors, rows: Integers, node: Node, rules: Rules, scratch: Scratch
) -> tuple[int, int]:
    """The column and threshold of the best admissible split, or NO_SPLIT for the column."""
    nothing = lanes.pack((0,))
    best = Cut(np.float32(node.least_gain / lane(node.total, MASS)), NO_SPLIT, nothing)
    column, last_bin, missing_right = NO_SPLIT, 0, False
    candidates = scratch.candidates[: _draw_candidates(predictors, rules, scratch)]
    spare = scratch.histograms[BATCH * SLOTS :]
    for start in range(0, len(candidates), BATCH):
        batch = candidates[start : start + BATCH]
        occupancy = _fill_batch(predictors.codes, rows, batch, scratch)
        for member in range(len(batch)):
            histogram, occupied = scratch.histograms[member * SLOTS :], occupancy[member]
            has_missing = occupied & _ONE
            if has_missing:
                for slot in range(1, SLOTS):
                    lanes.store(spare, slot, lanes.load(histogram, slot))
            best = _scan(histogram, occupied, nothing, node, rules, best)
            if best.slot != NO_SPLIT:
                column, last_bin, missing_right = np.int64(batch[member]), best.slot, False
            if has_missing:
                # The last slot is left out: that cut mirrors "missing against observed".
                best = _scan(spare, _without_ends(occupied), nothing, node, rules, best)
                if best.slot != NO_SPLIT:
                    column, last_bin, missing_right = np.int64(batch[member]), best.slot, True
    if column == NO_SPLIT:
        return NO_SPLIT, 0
    threshold = STEPS * (last_bin + 1) - 1
    refinable = predictors.stepped[column] and last_bin > 0 and len(rows) >= _FEWEST_ROWS_TO_REFINE
    if missing_right:
        column = np.int64(predictors.twin[column])
    if refinable:
        threshold = _refine(predictors.codes, rows, column, threshold, node, rules, best, scratch)
    return column, threshold


@helper
def _without_ends(occupied: np.uint64) -> np.uint64:
    return occupied & ~_ONE & ~(_ONE << (np.uint64(63) - leading_zeros(occupied)))
