"""Send a block of rows down every tree, and summarize the leaves that they reach."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper, kernel, signed, unsigned
from forwhom.kernels.layout import NEVER_EXCEEDED, VOTES, Trees
from forwhom.kernels.tiles import TILE, at_root, step_down, unload

ROW_GROUP = 16  # rows that descend together
_MOST_NODES_TO_SWEEP = 1200


@helper
def _list_splits(trees: Trees, first: int, count: int, splits: Integers) -> int:
    listed = unsigned(0)
    for node in range(count):
        splits[listed] = node
        listed += unsigned(trees.threshold[first + node] != NEVER_EXCEEDED)
    return signed(listed)


@helper
def _sweep(tile: Integers, trees: Trees, first: int, splits: Integers, nodes: Integers) -> None:
    """Offer each split to all rows in turn. On a small tree, vector units make this the faster."""
    at = at_root()
    for position in range(len(splits)):
        parent = splits[position]
        node = unsigned(first + parent)
        column, left_child = trees.column[node], trees.left_child[node]
        at = step_down(at, tile, column, parent, trees.threshold[node], left_child)
    unload(at, nodes)


@helper
def _descend(tile: Integers, trees: Trees, first: int, at: Integers) -> None:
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
                at[row] = left_child[node] + (tile[column[node], row] > threshold[node])
                moved |= at[row] != node


@kernel
def find_leaves(
    tiles: Integers,
    units: Integers,
    trees: Trees,
    splits: Integers,
    narrow: Integers,
    leaves: Integers,
) -> None:
    """Fill leaves (trees, rows) with rows of `trees.moments`, from codes (tiles, columns, TILE).

    The rows are whole ROW_GROUPs. `units` (rows) is empty for new rows. Otherwise a tree that
    holds a row's unit sends it to the last leaf, which abstains. `splits` (nodes of a tree) and
    `narrow` (TILE) are uint16 scratch.
    """
    abstaining = np.uint32(len(trees.moments) - 1)
    first_node = first_leaf = 0
    for tree in range(len(leaves)):
        nodes, leaf = trees.node_counts[tree], trees.leaf[first_node:]
        small = nodes <= _MOST_NODES_TO_SWEEP
        listed = _list_splits(trees, first_node, nodes if small else 0, splits)
        for tile in range(len(tiles)):
            reached = leaves[tree][tile * TILE : (tile + 1) * TILE]
            if small:
                _sweep(tiles[tile], trees, first_node, splits[:listed], narrow)
                for row in range(len(reached)):
                    reached[row] = first_leaf + leaf[narrow[row]]
            else:
                _descend(tiles[tile], trees, first_node, reached)
                for row in range(len(reached)):
                    reached[row] = first_leaf + leaf[reached[row]]
        reached = leaves[tree]
        for row in range(len(units)):
            held = (trees.in_bag[tree, units[row] >> np.uint32(3)] >> (units[row] & 7)) & 1
            reached[row] = max(reached[row], abstaining * np.uint32(held))
        first_node += nodes
        first_leaf += trees.leaf_counts[tree]


@kernel
def sum_leaves(moments: Floats, leaves: Integers, sums: Floats) -> None:
    """Add the moments of leaves (trees, rows) to sums (rows, lanes)."""
    fours = len(leaves) - len(leaves) % 4
    for first in range(0, fours, 4):
        _add_trees(moments, leaves, first, 4, sums)
    for first in range(fours, len(leaves)):
        _add_trees(moments, leaves, first, 1, sums)


@helper
def _add_trees(moments: Floats, leaves: Integers, first: int, count: int, sums: Floats) -> None:
    for row in range(leaves.shape[1]):
        total = lanes.load(sums, row)
        for member in range(count):
            total = total + lanes.load(moments, leaves[unsigned(first + member), row])
        lanes.store(sums, row, total)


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
