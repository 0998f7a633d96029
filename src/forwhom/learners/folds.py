"""Deal units into folds, and predict each fold from others."""

from collections.abc import Callable

import numpy as np

from forwhom import seeds, threads
from forwhom.arrays import Flags, Floats, Integers
from forwhom.learners.terms import mid_quantiles

SEQUENTIAL = 5


def deal(unit: Integers, arm: Integers, count: int, random: np.random.Generator) -> Integers:
    """Each row's fold. A cluster stays whole, and each fold gets its share of every arm."""
    mean_arm = np.bincount(unit, arm) / np.bincount(unit)
    order = np.lexsort((random.permutation(len(mean_arm)), mean_arm))
    fold = np.empty(len(order), int)
    fold[order] = np.arange(len(order)) % count
    return fold[unit]


def sequential(unit: Integers, arm: Integers, random_state: int | None) -> Integers:
    """Folds to be taken in order, each predicted only from those before it."""
    return deal(unit, arm, SEQUENTIAL, seeds.generator(random_state, "sequential folds"))


def cross_fit(
    predict: Callable[[Flags, Flags], Floats],
    fold: Integers,
    *,
    in_order: bool = False,
    at_once: bool = True,
) -> Floats:
    """Gather `predict(training rows, held-out rows)` over the folds; rows are its first axis.

    `in_order`, a fold learns only from those before it, and fold 0 gets NaN. Folds run
    `at_once` on threads, unless each uses them itself.
    """
    numbers = [number for number in np.unique(fold).tolist() if number or not in_order]

    def of_fold(number: int) -> Floats:
        return predict(fold < number if in_order else fold != number, fold == number)

    parts = threads.run_each(of_fold, numbers) if at_once else list(map(of_fold, numbers))
    predicted = np.full((len(fold), *parts[0].shape[1:]), np.nan)
    for number, part in zip(numbers, parts, strict=True):
        predicted[fold == number] = part
    return predicted


def ranks_within(values: Floats, fold: Integers) -> Floats:
    """Quantiles within each fold, since the folds' models differ in level and in spread."""
    ranks = np.full(len(fold), np.nan)
    for number in np.unique(fold[~np.isnan(values)]):
        ranks[fold == number] = mid_quantiles(values[fold == number])
    return ranks
