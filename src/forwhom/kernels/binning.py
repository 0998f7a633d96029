"""Covariates as 16-bit codes that keep their order, and codes as a histogram's few slots.

Code 0 is a missing value, and a column's values take the codes from 1 up. A node spreads the
range of codes that can reach it over the slots, so a column's resolution sharpens with each
split on it.
"""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.compiling import helper, kernel, signed, unsigned

SLOTS = 16
INNER_SLOTS = SLOTS - 2  # the first and last hold what lies outside the range, or is missing


class Range(NamedTuple):
    """Codes from `low` to `high`, both included."""

    low: int
    high: int


@helper
def count_slots(span: Range) -> int:
    return min(max(span.high - span.low + 1, 1), INNER_SLOTS)


@helper
def slot_of(code: int, span: Range) -> int:
    # In floats, which clamp without a branch. The half keeps rounding off the slots' borders.
    width, slots = max(span.high - span.low + 1, 1), count_slots(span)
    position = code * (slots / width) + (1 + (0.5 - span.low * slots) / width)
    position = position if position > 0.5 else 0.5
    return signed(position if position < slots + 1.5 else slots + 1.5)


@helper
def last_code(slot: int, span: Range) -> int:
    """The highest code in an inner slot; for slot 0, the code below the range."""
    width, slots = max(span.high - span.low + 1, 1), count_slots(span)
    return span.low - 1 + signed(np.ceil(min(max(slot, 0), slots) * width / slots))


@kernel
def find_edges(ordered: Floats, edges: Floats, levels: Integers) -> None:
    """Fill edges (columns, most) and their counts from sorted columns (columns, rows), NaN last.

    The edges are a column's distinct values, evenly thinned if there are more than fit.
    `ordered` is overwritten.
    """
    for column in range(len(ordered)):
        values, distinct = ordered[column], 1
        for row in range(1, len(values)):
            value = values[row]
            is_new = value > values[unsigned(distinct - 1)]
            values[unsigned(distinct)] = value
            distinct += is_new
        levels[column] = kept = min(distinct, edges.shape[1])
        stride = distinct / kept
        for edge in range(kept):
            edges[column, edge] = values[unsigned((edge + 1) * stride - 0.5)]


@kernel
def assign_codes(
    columns: Floats, edges: Floats, levels: Integers, below: Integers, codes: Integers
) -> None:
    """Code columns (columns, rows) by the first edge that each value does not exceed.

    All rows take each step of the binary search together, so that none waits for another.
    `below` (rows) is scratch.
    """
    for column in range(len(columns)):
        values, column_edges, remaining = columns[column], edges[column], levels[column]
        for row in range(len(values)):
            below[row] = 0
        while remaining > 1:
            half = np.uint32(remaining // 2)
            for row in range(len(values)):
                probe = np.uint32(below[row] + half - np.uint32(1))
                below[row] += half * np.uint32(column_edges[probe] < values[row])
            remaining -= half
        for row in range(len(values)):
            codes[column, row] = 0 if np.isnan(values[row]) else below[row] + 1


@kernel
def assign_slots(codes: Integers, levels: Integers, slots: Integers) -> None:
    """Fill slots (columns, rows) for a tree's root, where each column has its whole range."""
    for column in range(len(codes)):
        span = Range(1, levels[column])
        for row in range(codes.shape[1]):
            slots[column, row] = slot_of(codes[column, row], span)
