"""Choose a node's split: draw candidate columns, find the best cut, and sharpen it."""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Integers
from forwhom.kernels.binning import INNER_SLOTS, SLOTS, Range, last_code, slot_of
from forwhom.kernels.compiling import helper, signed, unsigned
from forwhom.kernels.layout import Predictors, Rules, Scratch
from forwhom.kernels.random import draw_below, shuffle_front
from forwhom.kernels.relabeling import Node
from forwhom.kernels.scanning import BINARY, GENERAL, NO_CUT, best_cut

# A cut is sharpened if its chi-square is beyond what noise gives, and a slot holds several rows.
_CLEAR_SIGNAL = 14.0
_ROWS_WORTH_SHARPENING = 2.0


class Split(NamedTuple):
    column: int  # or NO_CUT
    threshold: int
    low: int  # the column's codes that reach the node
    high: int


@helper
def spread_over_slots(
    predictors: Predictors, rows: Integers, column: int, span: Range, scratch: Scratch
) -> None:
    codes = predictors.codes[column]
    for position in range(len(rows)):
        row = rows[position]
        scratch.slots[row, unsigned(column)] = slot_of(codes[scratch.source[row]], span)


@helper
def _range_at(predictors: Predictors, path: Integers, steps: int, column: int) -> Range:
    """The codes of a column that the first `steps` splits of the path let through."""
    low, high = 1, predictors.levels[column]
    for step in range(steps):
        narrowed = (path[step, 0] == column) | (path[step, 0] == predictors.twin[column])
        low, high = (path[step, 1], path[step, 2]) if narrowed else (low, high)
    return Range(low, high)


@helper
def is_binary(predictors: Predictors, column: int) -> bool:
    """Whether a column is complete and has one cut at the most."""
    return bool((predictors.levels[column] <= 2) & (predictors.twin[column] == column))


@helper
def _draw_candidates(predictors: Predictors, rules: Rules, scratch: Scratch) -> tuple[int, int]:
    """List the node's columns and their twins in `scratch.candidates`, and count each kind."""
    drawn = rules.candidate_counts[draw_below(scratch.random, len(rules.candidate_counts))]
    shuffle_front(scratch.random, scratch.bundles, drawn)
    general, binary = scratch.candidates[GENERAL], scratch.candidates[BINARY]
    generals = binaries = unsigned(0)
    for position in range(drawn):
        bundle = scratch.bundles[position]
        column, end = predictors.bundle_starts[bundle], predictors.bundle_starts[bundle + 1]
        if end - column > 1:
            column = np.uint32(column + draw_below(scratch.random, end - column))
        twin, two_valued = predictors.twin[column], is_binary(predictors, column)
        general[generals] = binary[binaries] = column
        general[generals + unsigned(1)] = twin
        binaries += unsigned(two_valued)
        generals += unsigned((not two_valued) + (twin != column))
    return signed(generals), signed(binaries)


@helper
def find_split(
    predictors: Predictors, rows: Integers, steps: int, node: Node, rules: Rules, scratch: Scratch
) -> Split:
    """The best split of a node that is `steps` splits from the root.

    To sharpen a cut, the two slots beside it are spread over all the slots and that column is
    scanned again. Its slots are left stale: each child spreads its own.
    """
    general, binary = _draw_candidates(predictors, rules, scratch)
    split, span = Split(NO_CUT, 0, 0, 0), Range(0, 0)
    complete = len(predictors.codes) == predictors.bundle_starts[-1]
    used = Range(signed(complete), SLOTS - 1 - complete)
    rows_per_slot = len(rows) / INNER_SLOTS
    while True:
        column, slot, gain = best_cut(rows, general, binary, used, node, rules, scratch)
        if column == NO_CUT:
            return split
        if split.column == NO_CUT:
            span = _range_at(predictors, scratch.path, steps, column)
            split = Split(column, 0, span.low, span.high)
        split = Split(column, last_code(slot, span), split.low, split.high)
        coarse = span.high - span.low >= INNER_SLOTS and rows_per_slot >= _ROWS_WORTH_SHARPENING
        if not coarse or gain < _CLEAR_SIGNAL * node.noise_gain:
            return split
        span = Range(last_code(slot - 1, span) + 1, last_code(slot + 1, span))
        spread_over_slots(predictors, rows, column, span, scratch)
        scratch.candidates[GENERAL, 0], general, binary = column, 1, 0
        used = Range(0, SLOTS - 1)
        rows_per_slot *= 2 / INNER_SLOTS
