"""Each patient's baseline risk: the outcome to expect under control, whichever arm they got."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forwhom import seeds
from forwhom.arrays import Flags, Floats, Integers
from forwhom.inference.sample import pseudo_outcomes
from forwhom.inference.shapes import normal_scores
from forwhom.learners import folds
from forwhom.learners.additive import AdditiveBasis
from forwhom.learners.least_squares import sum_by_unit
from forwhom.nuisance.models import trimmed
from forwhom.results import upper_tail
from forwhom.trial.memo import memoized
from forwhom.trial.trial import Trial


class BaselineRisk(NamedTuple):
    expected: Floats
    ranks: Floats  # from 0 to 1
    trends: Floats  # (orders of the folds, patients) shapes to test along
    p_value: float  # against its being the same for all, one-sided


def baseline_risk(trial: Trial, random_state: int | None) -> BaselineRisk:
    """Cross-fitted, from the control arm or the lowest dose alone (Abadie, Chingos and West 2018).

    A model of both arms would hold part of the effect, and so show trends that are not there.

    The trends are from sequential folds. With ordinary ones, controls shape each other's risks in
    both directions, and a test's variance is too small. The first fold takes no part in the test.
    Each fold comes first in one order, so that the test owes little to the seed.
    """
    return _fit(trial, _control(trial), seeds.resolve(random_state))


def first_trend(trial: Trial, random_state: int | None) -> Floats:
    """The first row of its `trends`, at a fifth of the cost."""
    fold = folds.sequential(trial.unit, trial.arm, seeds.resolve(random_state))
    predict = _learner(trial, *_outcomes_and_weights(trial, _control(trial)))
    return trend_along(folds.cross_fit(predict, fold, in_order=True), fold)[None]


def _control(trial: Trial) -> int:
    return 0 if trial.dosed else trial.pair[0]


def _outcomes_and_weights(trial: Trial, control: int) -> tuple[Floats, Floats]:
    controls = trial.informative & (trial.arm == control)
    return pseudo_outcomes(trial).values[:, 0], trimmed(trial.weights) * controls


def _learner(trial: Trial, y: Floats, weights: Floats) -> Callable[[Flags, Flags], Floats]:
    learn = AdditiveBasis.of(trial.modifiers, trial.arm).learner(y, weights, by_arm=False)
    return lambda training, held: learn(training, held)[:, 0]


@memoized
def _fit(trial: Trial, control: int, seed: int) -> BaselineRisk:
    y, weights = _outcomes_and_weights(trial, control)
    predict, controls = _learner(trial, y, weights), weights > 0
    first = folds.sequential(trial.unit, trial.arm, seed)
    orders = [(first + shift) % folds.SEQUENTIAL for shift in range(folds.SEQUENTIAL)]
    in_order = [folds.cross_fit(predict, fold, in_order=True) for fold in orders]
    trends = np.array(list(map(trend_along, in_order, orders, strict=True)))
    # In each order, the last fold was learned from all the others.
    expected = np.choose(folds.SEQUENTIAL - 1 - first, in_order)
    residuals = weights * np.nan_to_num(y - np.average(y[controls], weights=weights[controls]))
    parts = sum_by_unit((trends * residuals).T, trial.unit)
    z = np.mean(parts.sum(axis=0) / np.linalg.norm(parts, axis=0).clip(1e-300))
    return BaselineRisk(expected, folds.ranks_within(expected, first), trends, float(upper_tail(z)))


def trend_along(predicted: Floats, fold: Integers) -> Floats:
    """Normal scores within each fold; zero for patients with no prediction."""
    trend, rows = np.zeros(len(fold)), ~np.isnan(predicted)
    trend[rows] = normal_scores(folds.ranks_within(predicted, fold)[rows])
    return trend
