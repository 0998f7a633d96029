"""Grow and prune honest trees."""

from typing import NamedTuple

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.binning import Range
from forwhom.kernels.compiling import helper, kernel, signed, unsigned
from forwhom.kernels.layout import NEVER_EXCEEDED, Predictors, Rules, Scratch, Trees, Units
from forwhom.kernels.relabeling import relabel, summarize_leaf
from forwhom.kernels.sampling import draw_units, gather_rows, reset_slots
from forwhom.kernels.scanning import NO_CUT
from forwhom.kernels.splitting import Split, find_split, is_binary, spread_over_slots


class Task(NamedTuple):
    """A node that waits to be split or made a leaf."""

    number: int
    depth: int
    start: int  # its growing rows, in `Scratch.order`
    end: int
    held_start: int  # its estimation rows
    held_end: int
    steps: int  # splits from the root, the pruned ones included
    column: int  # the last of them, and the codes that it lets through
    low: int
    high: int


@helper
def _push(pending: Integers, waiting: int, task: Task) -> int:
    for field in range(len(task)):
        pending[waiting, field] = task[field]
    return waiting + 1


@helper
def _task_at(pending: Integers, position: int) -> Task:
    t = pending[position]
    return Task(t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9])


@helper
def _partition(codes: Integers, source: Integers, rows: Integers, threshold: int) -> int:
    """Move the rows that go left to the front, without a branch, and count them."""
    lefts = unsigned(0)
    for position in range(len(rows)):
        row = rows[position]
        rows[position] = rows[lefts]
        rows[lefts] = row
        lefts += unsigned(codes[source[row]] <= threshold)
    return signed(lefts)


@helper
def _choose_split(predictors: Predictors, task: Task, rules: Rules, scratch: Scratch) -> Split:
    rows = scratch.order[task.start : task.end]
    fewest = 4 * rules.min_node_size if rules.stabilized else rules.min_node_size + 1
    if len(rows) < fewest or task.depth >= rules.max_depth:
        return Split(NO_CUT, 0, 0, 0)
    node = relabel(scratch.observations, rows, rules, scratch.labels)
    if not node.splittable:
        return Split(NO_CUT, 0, 0, 0)
    if task.steps:
        step = scratch.path[task.steps - 1]
        step[0], step[1], step[2] = task.column, task.low, task.high
        if not is_binary(predictors, task.column):
            span, twin = Range(task.low, task.high), signed(predictors.twin[task.column])
            for copy in range(1 + (twin != task.column)):
                spread_over_slots(predictors, rows, twin if copy else task.column, span, scratch)
    return find_split(predictors, rows, task.steps, node, rules, scratch)


@helper
def _grow_tree(
    predictors: Predictors,
    growing: int,
    sampled: int,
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
    honest = sampled > growing
    pruned = honest and rules.pruned
    pending, nodes, leaves = scratch.pending, 1, 0
    waiting = _push(pending, 0, Task(0, 0, 0, growing, growing, sampled, 0, 0, 0, 0))
    while waiting:
        waiting -= 1
        task = _task_at(pending, waiting)
        number, depth, start, end, held_start, held_end = task[:6]
        rows, held = scratch.order[start:end], scratch.order[held_start:held_end]
        here = first_node + number

        column, threshold, low, high = NO_CUT, 0, 0, 0
        if len(held) > 1 or not pruned:
            column, threshold, low, high = _choose_split(predictors, task, rules, scratch)
        if column == NO_CUT:
            moments = summarize_leaf(scratch.observations, held if honest else rows)
            lanes.store(trees.moments, first_leaf + leaves, moments)
            trees.column[here], trees.threshold[here] = 0, NEVER_EXCEEDED
            trees.left_child[here], trees.leaf[here] = number, leaves
            leaves += 1
            continue

        codes = predictors.codes[column]
        cut = start + _partition(codes, scratch.source, rows, threshold)
        held_cut = held_start + _partition(codes, scratch.source, held, threshold)
        keep_left, keep_right = (
            held_cut > held_start or not pruned,
            held_cut < held_end or not pruned,
        )
        left = right = number
        if keep_left and keep_right:
            trees.column[here], trees.threshold[here] = column, threshold
            trees.left_child[here], trees.leaf[here] = nodes, 0
            left, right, nodes, depth = nodes, nodes + 1, nodes + 2, depth + 1
        steps = task.steps + 1
        if keep_right:
            task = Task(
                right, depth, cut, end, held_cut, held_end, steps, column, threshold + 1, high
            )
            waiting = _push(pending, waiting, task)
        if keep_left:
            task = Task(
                left, depth, start, cut, held_start, held_cut, steps, column, low, threshold
            )
            waiting = _push(pending, waiting, task)
    return nodes, leaves


@kernel
def grow_trees(
    predictors: Predictors,
    observations: Floats,
    units: Units,
    rules: Rules,
    seed: int,
    first_tree: int,
    scratch: Scratch,
    trees: Trees,
) -> None:
    """Fill `trees` with whole groups of trees, from observations (rows, lanes)."""
    nodes = leaves = 0
    for tree in range(len(trees.node_counts)):
        draw_units(rules, seed, first_tree + tree, scratch)
        growing, sampled = gather_rows(units, observations, rules, trees.in_bag[tree], scratch)
        reset_slots(predictors, growing, scratch)
        node_count, leaf_count = _grow_tree(
            predictors, growing, sampled, rules, scratch, trees, nodes, leaves
        )
        trees.node_counts[tree], trees.leaf_counts[tree] = node_count, leaf_count
        nodes += node_count
        leaves += leaf_count
