"""Send a block of rows down every tree, and summarize the leaves that they reach."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper, kernel, unsigned
from forwhom.kernels.layout import NEVER_EXCEEDED, VOTES, Trees

ROW_GROUP = 16  # rows that descend together; a block is padded to a multiple of this

_MOST_NODES_TO_SWEEP = 600


@helper
def _sweep(codes: Integers, trees: Trees, first: int, count: int, at: Integers) -> None:
    """Offer each split to all rows in turn. On a small tree, vector units make this the faster."""
    for row in range(len(at)):
        at[row] = 0
    for node in range(count):
        threshold = trees.threshold[first + node]
        if threshold != NEVER_EXCEEDED:
            values = codes[trees.column[first + node]]
            parent, left = np.uint16(node), np.uint16(trees.left_child[first + node])
            for row in range(len(at)):
                child = np.uint16(left + np.uint16(values[row] > threshold))
                at[row] = child if at[row] == parent else at[row]


@helper
def _descend(codes: Integers, trees: Trees, first: int, at: Integers) -> None:
    """Step a group of rows down together, without branches, until all are at leaves."""
    column, threshold = trees.column[first:], trees.threshold[first:]
    left_child = trees.left_child[first:]
    for row in range(len(at)):
        at[row] = 0
    for start in range(0, len(at), ROW_GROUP):
        moved = True
        while moved:
            moved = False
            for member in range(ROW_GROUP):
                row = unsigned(start + member)
                node = at[row]
                at[row] = left_child[node] + (codes[column[node], row] > threshold[node])
                moved |= at[row] != node


@kernel
def find_leaves(
    codes: Integers, units: Integers, trees: Trees, narrow: Integers, leaves: Integers
) -> None:
    """Fill leaves (trees, rows) with rows of `trees.moments`, from codes (columns, rows).

    `units` (rows) is empty for new rows. Otherwise a tree that holds a row's unit sends it to
    the last leaf, which abstains. `narrow` (rows) is uint16 scratch.
    """
    abstaining = np.uint32(len(trees.moments) - 1)
    first_node = first_leaf = 0
    for tree in range(len(leaves)):
        reached, leaf = leaves[tree], trees.leaf[first_node:]
        if trees.node_counts[tree] <= _MOST_NODES_TO_SWEEP:
            _sweep(codes, trees, first_node, trees.node_counts[tree], narrow)
            for row in range(len(reached)):
                reached[row] = first_leaf + leaf[narrow[row]]
        else:
            _descend(codes, trees, first_node, reached)
            for row in range(len(reached)):
                reached[row] = first_leaf + leaf[reached[row]]
        for row in range(len(units)):
            held = (trees.in_bag[tree, units[row] >> np.uint32(3)] >> (units[row] & 7)) & 1
            reached[row] = max(reached[row], abstaining * np.uint32(held))
        first_node += trees.node_counts[tree]
        first_leaf += trees.leaf_counts[tree]


@kernel
def sum_leaves(moments: Floats, leaves: Integers, sums: Floats) -> None:
    """Add the moments of leaves (trees, rows) to sums (rows, lanes)."""
    for reached in leaves:
        for row in range(len(reached)):
            lanes.store(sums, row, lanes.load(sums, row) + lanes.load(moments, reached[row]))


@kernel
def sum_influences(
    moments: Floats, leaves: Integers, gradients: Floats, group_size: int, sums: Floats
) -> None:
    """Sum the trees' influences: the products of their leaves' moments and a row's gradient.

    Over the groups in which every tree votes, sums (rows, lanes) gains their number, the squares
    of their summed influences, and their squared influences.
    """
    for first in range(0, len(leaves), group_size):
        # A constant size lets the compiler unroll the usual case.
        if group_size == 2:
            _add_group(moments, leaves, first, 2, gradients, sums)
        else:
            _add_group(moments, leaves, first, group_size, gradients, sums)


@helper
def _add_group(
    moments: Floats, leaves: Integers, first: int, size: int, gradients: Floats, sums: Floats
) -> None:
    for row in range(leaves.shape[1]):
        gradient = lanes.load(gradients, row)
        votes, summed, squared = np.float32(1), np.float32(0), np.float32(0)
        for member in range(size):
            leaf = leaves[unsigned(first + member), row]
            influence = lanes.total(lanes.load(moments, leaf) * gradient)
            votes *= moments[leaf, VOTES]
            summed += influence
            squared += influence * influence
        counted = lanes.pack((votes, votes * summed * summed, votes * squared))
        lanes.store(sums, row, lanes.load(sums, row) + counted)
