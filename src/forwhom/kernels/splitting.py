"""Choose a node's split: draw candidate columns, find the best cut, and sharpen it."""

import numpy as np

from forwhom.arrays import Integers
from forwhom.kernels.binning import INNER_SLOTS, Range, last_code, slot_of
from forwhom.kernels.compiling import helper, signed, unsigned
from forwhom.kernels.layout import Predictors, Rules, Scratch
from forwhom.kernels.random import draw_below, shuffle_front
from forwhom.kernels.relabeling import Node
from forwhom.kernels.scanning import NO_CUT, best_cut

# A cut is sharpened if its chi-square is beyond what noise gives, and a slot holds several rows.
_CLEAR_SIGNAL = 14.0
_ROWS_WORTH_SHARPENING = 2.0
_FEW_LEVELS = 3


@helper
def spread_over_slots(
    predictors: Predictors, rows: Integers, column: int, span: Range, scratch: Scratch
) -> None:
    codes = predictors.codes[column]
    for position in range(len(rows)):
        row = rows[position]
        scratch.slots[row, unsigned(column)] = slot_of(codes[scratch.source[row]], span)


@helper
def range_at(predictors: Predictors, path: Integers, steps: int, column: int) -> Range:
    """The codes of a column that the first `steps` splits of the path let through."""
    low, high = 1, predictors.levels[column]
    for step in range(steps):
        narrowed = (path[step, 0] == column) | (path[step, 0] == predictors.twin[column])
        low, high = (path[step, 1], path[step, 2]) if narrowed else (low, high)
    return Range(low, high)


@helper
def _draw_candidates(predictors: Predictors, rules: Rules, scratch: Scratch) -> int:
    """List the node's columns and their twins in `scratch.candidates[0]`, and count them.

    Those with few levels come last, where they share batches that are quick to scan.
    """
    drawn = rules.candidate_counts[draw_below(scratch.random, len(rules.candidate_counts))]
    shuffle_front(scratch.random, scratch.bundles, drawn)
    wide, narrow = scratch.candidates[0], scratch.candidates[1]
    wides = narrows = unsigned(0)
    for position in range(drawn):
        bundle = scratch.bundles[position]
        column, end = predictors.bundle_starts[bundle], predictors.bundle_starts[bundle + 1]
        if end - column > 1:
            column = np.uint32(column + draw_below(scratch.random, end - column))
        twin, is_narrow = predictors.twin[column], predictors.levels[column] <= _FEW_LEVELS
        wide[wides] = narrow[narrows] = column
        wide[wides + unsigned(1)] = narrow[narrows + unsigned(1)] = twin
        listed = 1 + (twin != column)
        narrows += unsigned(listed * is_narrow)
        wides += unsigned(listed * (not is_narrow))
    for position in range(narrows):
        wide[wides + position] = narrow[position]
    return signed(wides + narrows)


@helper
def find_split(
    predictors: Predictors, rows: Integers, steps: int, node: Node, rules: Rules, scratch: Scratch
) -> tuple[int, int]:
    """The column, or NO_CUT, and the threshold of the best split, `steps` splits from the root.

    To sharpen a cut, the two slots beside it are spread over all the slots and that column is
    scanned again. Its slots are left stale: each child spreads its own.
    """
    count = _draw_candidates(predictors, rules, scratch)
    winner, threshold, span = NO_CUT, 0, Range(0, 0)
    rows_per_slot = len(rows) / INNER_SLOTS
    while True:
        column, slot, gain = best_cut(rows, count, predictors.levels, node, rules, scratch)
        if column == NO_CUT:
            return winner, threshold
        if winner == NO_CUT:
            winner, span = column, range_at(predictors, scratch.path, steps, column)
        threshold = last_code(slot, span)
        coarse = span.high - span.low >= INNER_SLOTS and rows_per_slot >= _ROWS_WORTH_SHARPENING
        if not coarse or gain < _CLEAR_SIGNAL * node.noise_gain:
            return winner, threshold
        span = Range(last_code(slot - 1, span) + 1, last_code(slot + 1, span))
        spread_over_slots(predictors, rows, winner, span, scratch)
        scratch.candidates[0, 0], count = winner, 1
        rows_per_slot *= 2 / INNER_SLOTS
