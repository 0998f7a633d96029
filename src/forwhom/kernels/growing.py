"""Sample, grow and prune honest trees."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper, kernel
from forwhom.kernels.layout import NEVER_EXCEEDED, Predictors, Rules, Scratch, Trees, Units
from forwhom.kernels.random import shuffle_front, start_stream
from forwhom.kernels.relabeling import relabel, summarize_leaf
from forwhom.kernels.splitting import NO_SPLIT, find_split


@helper
def _count_up(items: Integers) -> None:
    for item in range(len(items)):
        items[item] = item


@helper
def _gather_rows(
    chosen: Integers, units: Units, scratch: Scratch, in_bag: Integers, rows: Integers
) -> int:
    """Put the chosen units' rows at the front of `rows`, count them, and mark the units' bits."""
    for unit in chosen:
        in_bag[unit >> 3] |= 1 << (unit & 7)
    if len(scratch.units) == len(units.rows):
        for position in range(len(chosen)):
            rows[position] = units.rows[chosen[position]]
        return len(chosen)
    count = 0
    for unit in chosen:
        members = units.rows[units.starts[unit] : units.starts[unit + 1]]
        for position in range(len(members)):
            rows[count + position] = members[position]
        if len(members) > units.most_rows:
            shuffle_front(scratch.random, rows[count : count + len(members)], units.most_rows)
        count += min(len(members), units.most_rows)
    return count


@helper
def _partition(codes: Integers, rows: Integers, column: int, threshold: int) -> int:
    """Move the rows that go left to the front, without a branch, and count them."""
    lefts = np.uint64(0)
    for position in range(len(rows)):
        row = rows[position]
        rows[position] = rows[lefts]
        rows[lefts] = row
        lefts += np.uint64(codes[row, np.uint64(column)] <= threshold)
    return np.int64(lefts)


@helper
def _push(pending: Integers, waiting: int, task: tuple[int, ...]) -> int:
    for field in range(len(task)):
        pending[waiting, field] = task[field]
    return waiting + 1


@helper
def _grow_tree(
    predictors: Predictors,
    observations: Floats,
    growing: Integers,
    estimating: Integers,
    rules: Rules,
    scratch: Scratch,
    trees: Trees,
    first_node: int,
    first_leaf: int,
) -> tuple[int, int]:
    """Write one tree from the given offsets, and return its counts of nodes and leaves.

    Estimation rows descend with the growing rows, so pruning needs no pass of its own: where
    a split would leave one child without any, the other child takes the node's place.
    """
    honest = len(estimating) > 0
    fewest_to_split = 4 * rules.min_node_size if rules.stabilized else rules.min_node_size + 1
    pending, nodes, leaves = scratch.pending, 1, 0
    waiting = _push(pending, 0, (0, 0, 0, len(growing), 0, len(estimating)))
    while waiting:
        waiting -= 1
        number, depth = pending[waiting, 0], pending[waiting, 1]
        start, end = pending[waiting, 2], pending[waiting, 3]
        held_start, held_end = pending[waiting, 4], pending[waiting, 5]
        rows, held = growing[start:end], estimating[held_start:held_end]
        here = first_node + number

        column, threshold = NO_SPLIT, 0
        futile = honest and rules.pruned and len(held) < 2
        if len(rows) >= fewest_to_split and depth < rules.max_depth and not futile:
            node = relabel(observations, rows, rules, scratch.labels)
            if node.splittable:
                column, threshold = find_split(predictors, rows, node, rules, scratch)
        if column == NO_SPLIT:
            moments = summarize_leaf(observations, held if honest else rows)
            lanes.store(trees.moments, first_leaf + leaves, moments)
            trees.column[here], trees.threshold[here] = 0, NEVER_EXCEEDED
            trees.left_child[here], trees.leaf[here] = number, leaves
            leaves += 1
            continue

        middle = start + _partition(predictors.codes, rows, column, threshold)
        held_middle = held_start + _partition(predictors.codes, held, column, threshold)
        if honest and rules.pruned and (held_middle == held_start or held_middle == held_end):
            pending[waiting, 2 if held_middle == held_start else 3] = middle
            waiting += 1
            continue
        trees.column[here], trees.threshold[here] = column, threshold
        trees.left_child[here], trees.leaf[here] = nodes, 0
        waiting = _push(pending, waiting, (nodes + 1, depth + 1, middle, end, held_middle, held_end))
        waiting = _push(pending, waiting, (nodes, depth + 1, start, middle, held_start, held_middle))
        nodes += 2
    return nodes, leaves


@kernel
def grow_trees(
    predictors: Predictors,
    observations: Floats,
    units: Units,
    rules: Rules,
    seed: int,
    first_group: int,
    scratch: Scratch,
    trees: Trees,
) -> None:
    """Fill `trees` with whole groups of trees, each group from its own random stream."""
    nodes = leaves = 0
    for tree in range(len(trees.node_counts)):
        if tree % rules.group_size == 0:
            start_stream(scratch.random, seed, first_group + tree // rules.group_size)
            _count_up(scratch.units)
            _count_up(scratch.bundles)
            shuffle_front(scratch.random, scratch.units, rules.group_units)
        else:
            # When trees take their group's whole sample, only the honest split is left to draw.
            whole = rules.tree_units == rules.group_units
            drawn = rules.growing_units if whole else rules.tree_units
            shuffle_front(scratch.random, scratch.units[: rules.group_units], drawn)
        in_bag = trees.in_bag[tree]
        chosen = scratch.units[: rules.growing_units]
        growing = scratch.growing[: _gather_rows(chosen, units, scratch, in_bag, scratch.growing)]
        chosen = scratch.units[rules.growing_units : rules.tree_units]
        held = scratch.estimating[: _gather_rows(chosen, units, scratch, in_bag, scratch.estimating)]
        node_count, leaf_count = _grow_tree(
            predictors, observations, growing, held, rules, scratch, trees, nodes, leaves
        )
        trees.node_counts[tree], trees.leaf_counts[tree] = node_count, leaf_count
        nodes += node_count
        leaves += leaf_count
