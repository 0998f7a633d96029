"""Grow a forest on threads: turn settings into the kernel's rules, and give it its buffers."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import pdtr

from forwhom import threads
from forwhom.arrays import Floats, Integers
from forwhom.errors import ForwhomError
from forwhom.estimators.forest.settings import Settings
from forwhom.estimators.forest.training import Training
from forwhom.kernels.binning import SLOTS
from forwhom.kernels.growing import Task, grow_trees
from forwhom.kernels.lanes import WIDTH
from forwhom.kernels.layout import Rules, Scratch, Trees

_ROWS_PER_TASK = 250_000  # sampled rows, over a task's trees: a few hundredths of a second


def grow(
    training: Training, outcome: Floats, treatment: Floats | None, settings: Settings, seed: int
) -> Trees:
    rules = _rules(training, settings, causal=treatment is not None)
    observations = aligned_zeros(len(outcome))
    g, y, w = training.weights, outcome, 0 if treatment is None else treatment
    for position, values in enumerate((g, g * y, g * w, g * w * y, g * w * w, 1, y, w)):
        observations[:, position] = values
    most_rows = min(len(observations), rules.growing_units * training.units.most_rows)

    def grow_groups(groups: slice) -> Trees:
        count = (groups.stop - groups.start) * rules.group_size
        trees = _room_for(count, most_rows, training.n_units)
        scratch = _scratch(training, most_rows)
        grow_trees(
            training.predictors,
            observations,
            training.units,
            rules,
            seed,
            groups.start * rules.group_size,
            scratch,
            trees,
        )
        nodes, leaves = trees.node_counts.sum(), trees.leaf_counts.sum()
        for array in (trees.column, trees.threshold, trees.left_child, trees.leaf):
            array.resize(nodes, refcheck=False)
        trees.moments.resize((leaves, WIDTH), refcheck=False)
        return trees

    groups = math.ceil(settings.n_trees / rules.group_size)
    tasks = threads.batches(groups, _ROWS_PER_TASK // (most_rows * rules.group_size))
    return _join(threads.run_each(grow_groups, tasks))


def aligned_zeros(rows: int) -> Floats:
    """A table of lanes whose rows never straddle a cache line."""
    memory = np.zeros((rows + 1) * WIDTH, np.float32)
    offset = -memory.__array_interface__["data"][0] // memory.itemsize % WIDTH
    return memory[offset : offset + rows * WIDTH].reshape(rows, WIDTH)


def _rules(training: Training, settings: Settings, causal: bool) -> Rules:
    if settings.ci_group_size == 1:
        group_units = tree_units = int(settings.sample_fraction * training.n_units)
    else:
        group_units = training.n_units // 2
        tree_units = math.ceil(2 * settings.sample_fraction * group_units)
    if tree_units < 1:
        raise ForwhomError(
            f"A sample_fraction of {settings.sample_fraction} leaves a tree none of the "
            f"{training.n_units} patients or clusters. Raise it."
        )
    growing_fraction = settings.honesty_fraction if settings.honesty else 1
    return Rules(
        causal=causal,
        stabilized=causal and bool(settings.stabilize_splits),
        pruned=bool(settings.prune_leaves),
        group_size=int(settings.ci_group_size),
        group_units=group_units,
        tree_units=tree_units,
        growing_units=math.ceil(growing_fraction * tree_units),
        min_node_size=int(settings.min_node_size),
        max_depth=settings.max_depth,
        alpha=float(settings.alpha),
        imbalance_penalty=float(settings.imbalance_penalty),
        candidate_counts=_poisson_quantiles(
            settings.candidates(training.n_bundles), training.n_bundles
        ),
    )


@lru_cache(maxsize=256)
def _poisson_quantiles(mean: int, most: int, count: int = 1024) -> Integers:
    quantiles = np.searchsorted(pdtr(np.arange(most), mean), (np.arange(count) + 0.5) / count)
    return np.maximum(quantiles, 1).astype(np.int32)


def _room_for(count: int, most_rows: int, units: int) -> Trees:
    """Room for a leaf per growing row. The system lends only the pages that get written."""
    nodes = 2 * count * most_rows
    return Trees(
        node_counts=np.empty(count, np.int64),
        leaf_counts=np.empty(count, np.int64),
        column=np.empty(nodes, np.uint16),
        threshold=np.empty(nodes, np.uint16),
        left_child=np.empty(nodes, np.uint32),
        leaf=np.empty(nodes, np.uint32),
        moments=np.empty((count * most_rows, WIDTH), np.float32),
        in_bag=np.zeros((count, math.ceil(units / 8)), np.uint8),
    )


def _scratch(training: Training, most_rows: int) -> Scratch:
    rows, columns = training.predictors.root_slots.shape
    return Scratch(
        random=np.zeros(16, np.uint64),  # padded, to keep it off other threads' cache lines
        units=np.empty(training.n_units, np.uint32),
        source=np.empty(rows, np.uint32),
        order=np.empty(rows, np.uint32),
        observations=aligned_zeros(rows),
        slots=np.empty((most_rows, columns), np.uint8),
        labels=aligned_zeros(most_rows),
        bundles=np.empty(training.n_bundles, np.uint32),
        candidates=np.empty((2, columns + WIDTH), np.uint32),
        histograms=aligned_zeros(SLOTS * WIDTH),
        pending=np.empty((most_rows + 1, len(Task._fields)), np.int64),
        path=np.empty((most_rows, 3), np.int64),
    )


def _join(parts: list[Trees]) -> Trees:
    """The parts end to end, with one more leaf that abstains."""
    pieces = dict(zip(Trees._fields, zip(*parts, strict=True), strict=True))
    moments = aligned_zeros(sum(len(part.moments) for part in parts) + 1)
    np.concatenate(pieces.pop("moments"), out=moments[:-1])
    return Trees(moments=moments, **{name: np.concatenate(each) for name, each in pieces.items()})
