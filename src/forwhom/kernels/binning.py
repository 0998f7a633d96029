"""Turn covariates into 16-bit codes: a bin, and a finer step within it.

A code is `bin << STEP_BITS | step`. Bin 0 is for missing values.
"""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.compiling import helper, kernel

STEP_BITS = 5
STEPS = 1 << STEP_BITS
MOST_BINS = 63  # with the missing bin, one bit each in a 64-bit mask


@helper
def _count_observed(ordered: Floats) -> tuple[int, int]:
    """How many values of a sorted column are present, and how many are distinct."""
    observed = distinct = 0
    for value in ordered:
        if not np.isnan(value):
            distinct += observed == 0 or value != ordered[observed - 1]
            observed += 1
    return observed, distinct


@kernel
def find_edges(
    ordered: Floats, code_at_rank: Integers, bins: int, edges: Floats, codes: Integers
) -> None:
    """Fill edges and codes (columns, most) from sorted columns (columns, rows), NaN last.

    A value takes the code of the first edge that it does not exceed. Unused edges are infinite.
    A column with at most `bins` values gives each a bin of its own.
    """
    for column in range(len(ordered)):
        values = ordered[column]
        observed, distinct = _count_observed(values)
        stretch = len(code_at_rank) / max(observed, 1)
        used = tie_start = 0
        code = STEPS
        for rank in range(observed):
            if rank + 1 < observed and values[rank + 1] == values[rank]:
                continue
            middle = np.uint64((tie_start + rank + 1) / 2 * stretch)
            code = STEPS * (used + 1) if distinct <= bins else np.int64(code_at_rank[middle])
            used += used == 0 or code != codes[column, used - 1]
            edges[column, used - 1], codes[column, used - 1] = values[rank], code
            tie_start = rank + 1
        for unused in range(max(used - 1, 0), edges.shape[1]):
            edges[column, unused], codes[column, unused] = np.inf, code


@kernel
def assign_codes(
    columns: Floats, edges: Floats, codes: Integers, below: Integers, assigned: Integers
) -> None:
    """Code columns (columns, rows) into `assigned`, of the same shape. `below` (rows) is scratch.

    All rows take each step of the binary search together, so that none waits for another.
    """
    for column in range(len(columns)):
        values, column_edges = columns[column], edges[column]
        remaining = 1 + np.searchsorted(column_edges, np.inf)
        for row in range(len(values)):
            below[row] = 0
        while remaining > 1:
            half = np.uint32(remaining // 2)
            for row in range(len(values)):
                probe = np.uint32(below[row] + half - np.uint32(1))
                below[row] += half * np.uint32(column_edges[probe] < values[row])
            remaining -= half
        for row in range(len(values)):
            assigned[column, row] = 0 if np.isnan(values[row]) else codes[column, below[row]]
