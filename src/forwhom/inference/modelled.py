"""Effects that are a regression's coefficient, and not a contrast of the arms' means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from forwhom.arrays import Flags, Floats
from forwhom.errors import require_choice
from forwhom.inference.compliers import ComplierEffect
from forwhom.inference.estimand import POPULATIONS, supported, tilt_of
from forwhom.inference.estimate import Estimate, satterthwaite
from forwhom.inference.null_scores import arm_chances, trial_of
from forwhom.inference.sample import inverse_chance_of_being_seen, modelled_rows
from forwhom.inference.scores import Scores, scores
from forwhom.inference.slopes import Mean, mean_of
from forwhom.learners.cox import SEPARATED
from forwhom.learners.least_squares import group_means, sum_by_unit
from forwhom.learners.regressions import Regression
from forwhom.nuisance.overlap import poor_overlap
from forwhom.options import Target
from forwhom.outcomes.outcome import Scale
from forwhom.results import Interval, critical_value, upper_tail
from forwhom.trial.trial import Trial

FEW_CLUSTERS = 40  # by convention; with fewer, a sandwich's normal interval is too narrow


@dataclass(frozen=True, eq=False)
class ModelledRatio:
    """The ratio in the outcome's own regression, with the arm as its only term within strata.

    For a time to an event that is Cox's hazard ratio. Where the chances of an arm, or of having an
    outcome, differ within a stratum, patients are weighted by their inverse (Cole and Hernán 2004).
    """

    trial: Trial
    scale: Scale
    target: Target
    weights: Floats
    tilt: Floats
    notes: tuple[str, ...]
    rows: Any = True  # a mask

    @classmethod
    def of(
        cls, given: Trial | Scores, scale: Scale, target: Target, random_state: int | None
    ) -> ModelledRatio:
        require_choice("target", target, POPULATIONS)
        trial, chances = trial_of(given, scale), arm_chances(given, random_state)
        pair, weights = chances[:, trial.pair], trial.weights * modelled_rows(trial)
        inverse = inverse_chance_of_being_seen(trial, chances)
        cell = trial.design.stratum * len(trial.arms) + trial.arm
        stabilized = inverse / group_means(inverse, cell, trial.informative).clip(1e-300)[cell]
        tilt = tilt_of(target, *pair.T) * np.ones(len(trial))
        known = trial.assignment.propensity is not None
        notes = () if known else poor_overlap(pair[:, 0], pair[:, 1], target, len(trial.arms))
        weights = weights * stabilized * tilt
        return cls(trial, scale, target, weights / weights[weights > 0].mean(), tilt, notes)

    def within(self, rows: Flags) -> ModelledRatio:
        return replace(self, rows=self.rows & rows)

    @property
    def supported(self) -> bool:
        return supported(self.trial, self.rows)

    @property
    def members(self) -> Floats:
        return np.asarray(self.trial.weights * self.tilt * self.rows)

    def interval(self, level: float) -> Interval:
        """Wald's, or with no events in an arm, the one that inverts the score test."""
        fit = self._fit
        if fit.covariance.item() > 0 and abs(fit.coefficients.item()) < SEPARATED:
            return first_term(fit, self.trial, self.weights, level, self.rows).mapped(np.exp)
        assert fit.z_at is not None
        z_at, side, reach = fit.z_at, np.sign(fit.z_at(0)), critical_value(level)
        if not side:
            return Interval(np.nan, np.inf, 0, np.inf, 1)
        limit = scipy.optimize.brentq(
            lambda value: side * z_at(value) - reach, -side * 20, side * SEPARATED
        )
        lower, upper = sorted([side * np.inf, limit])
        p_value = float(2 * upper_tail(abs(z_at(0))))
        return Interval(side * np.inf, np.inf, lower, upper, p_value).mapped(np.exp)

    @property
    def p_proportional(self) -> float | None:
        """The test that one ratio holds throughout, as over time; None if it cannot be made."""
        fit = self._fit
        if fit.drift is None or not 0 < fit.covariance.item() < SEPARATED:
            return None
        parts, variance = fit.drift()
        score = Regression(parts.sum(keepdims=True), parts[:, None], np.array([[max(variance, 0)]]))
        return first_term(score, self.trial, self.weights, 0.95, self.rows).p_value

    @cached_property
    def _fit(self) -> Regression:
        trial = self.trial
        design, weights = trial.treatment[:, None], self.weights * self.rows
        return trial.outcome.regression(design, weights, trial.design.stratum)


def first_term(
    fit: Regression, trial: Trial, weights: Floats, level: float, rows: Any = True
) -> Interval:
    """With the model's own error, or a sandwich's under weights or clusters, as R and SAS give.

    The positive weights have a mean of 1.
    """
    if not trial.design.clustered and np.ptp(weights[weights > 0]) < 1e-9:
        se = np.sqrt(fit.covariance[0, 0])
        return Interval.around(fit.coefficients[0], se, fit.freedom, level)
    weights = weights * rows
    robust = Estimate(fit.coefficients[:1], sum_by_unit(fit.influence[:, :1], trial.unit).T)
    units = int(np.count_nonzero(np.bincount(trial.unit, weights)))
    if units >= FEW_CLUSTERS or not trial.design.clustered:
        return robust.interval(level)
    wider = robust.influence * units / max(units - 2, 1)  # as Mancl and DeRouen's, on average
    freedom = max(satterthwaite(weights, trial.unit) - 1, 1)
    found = replace(robust, influence=wider, freedom=freedom).interval(level)
    return replace(found, se=robust.se.item())


Effect = Mean | ModelledRatio | ComplierEffect


def effect_on(
    given: Trial | Scores, scale: Scale, target: Target, random_state: int | None
) -> Effect:
    """The effect in a population, and `within` any of its groups, on any scale."""
    if scale in trial_of(given, scale, target).outcome.MODELLED:
        return ModelledRatio.of(given, scale, target, random_state)
    scored = scores(given, random_state=random_state)
    if target == "compliers":
        return ComplierEffect.of(scored, random_state)
    return mean_of(scored if scale == "difference" else scored.as_observed, scale, target)
