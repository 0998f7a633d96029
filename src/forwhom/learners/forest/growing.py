"""Grow a forest on threads, turning its settings into the kernel's rules."""

import math
from functools import cache, lru_cache
from threading import get_ident

import numpy as np
from scipy.special import pdtr

from forwhom import threads
from forwhom.arrays import Floats, Integers
from forwhom.errors import ForwhomError
from forwhom.kernels.growing import grow_trees
from forwhom.kernels.layout import SQUARE, TAKEN, Rules, Scratch, Trees
from forwhom.learners.forest.buffers import filled, join, lane_table, room_for, scratch_for
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training

_ROWS_PER_TASK = 50_000  # over a task's trees: few enough that the next task reuses its memory


def grow(
    training: Training,
    outcome: Floats,
    treatment: Floats | None,
    taken: Floats | None,
    settings: Settings,
    seed: int,
) -> Trees:
    rules = _rules(training, settings, treatment is not None, taken is not None)
    observations = lane_table(len(outcome))
    g, y, w = training.weights, outcome, 0 if treatment is None else treatment
    for position, values in enumerate((g, g * y, g * w, g * w * y, g * w * w, 1, y, w)):
        observations[:, position] = values
    if taken is not None:
        observations[:, SQUARE], observations[:, TAKEN] = g * w * taken, g * taken
    most_rows = min(len(observations), rules.growing_units * training.units.most_rows)

    @cache
    def scratch_of(_thread: int) -> Scratch:
        return scratch_for(training, most_rows)

    def grow_groups(groups: slice) -> Trees:
        count = (groups.stop - groups.start) * rules.group_size
        trees = room_for(count, most_rows, training.n_units)
        grow_trees(
            training.predictors,
            observations,
            training.units,
            rules,
            seed,
            groups.start * rules.group_size,
            scratch_of(get_ident()),
            trees,
        )
        return filled(trees)

    groups = math.ceil(settings.n_trees / rules.group_size)
    tasks = threads.batches(groups, _ROWS_PER_TASK // (most_rows * rules.group_size))
    return join(threads.stream(grow_groups, tasks))


def _rules(training: Training, settings: Settings, causal: bool, instrumented: bool) -> Rules:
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
        instrumented=instrumented,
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
