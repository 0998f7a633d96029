"""How strong a confounder that nobody measured must be, to explain an effect away."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import expit, logit

from forwhom.arrays import Flags, Floats
from forwhom.errors import ForwhomError
from forwhom.inference.estimand import Estimand
from forwhom.inference.estimate import Estimate
from forwhom.inference.sample import modelled_rows, pseudo_outcomes, retention, warn_of
from forwhom.inference.scores import Scores, scores
from forwhom.inference.slopes import AverageSlope, Mean, mean_of
from forwhom.learners.least_squares import LeastSquares, independent_columns
from forwhom.learners.terms import Terms
from forwhom.nuisance.models import own
from forwhom.nuisance.overlap import PROPENSITY_BOUND, PoorOverlap
from forwhom.options import Target
from forwhom.results import Interval, Result, critical_value, percent
from forwhom.trial.trial import Trial


@dataclass(frozen=True)
class Settings:
    log_ratio_per_sd: float = 0.91  # VanderWeele and Ding's conversion of a standardized effect
    knots: int = 4  # by convention
    patients_per_term: int = 10  # the usual rule for a regression
    most_terms: int = 300  # for speed


SETTINGS = Settings()
_SHARES = ["outcome", "treatment", "strength"]


@dataclass(frozen=True, repr=False)
class HiddenConfounding(Result):
    """What would bring the estimate to no effect, and with `_limit` its interval.

    `robustness_value` is the share that a confounder must explain, both of the outcome's remaining
    variance and of who was treated. `e_value` is the risk ratio that it must have with both.
    `benchmarks` has those shares for the measured covariates, strongest first, and as `strength`
    the one share that would bias as much, to set beside the robustness value.
    """

    robustness_value: float
    robustness_value_limit: float
    e_value: float
    e_value_limit: float
    ratio: Interval  # behind the E-value
    approximate: bool  # that ratio was converted from a standardized difference
    benchmarks: pd.DataFrame
    level: float

    @property
    def title(self) -> str:
        return "What a hidden confounder must reach, to explain the effect away"

    def to_frame(self) -> pd.DataFrame:
        table = {
            "robustness_value": [self.robustness_value, self.robustness_value_limit],
            "e_value": [self.e_value, self.e_value_limit],
        }
        rows = ["The estimate", f"Its {percent(self.level)} interval"]
        return pd.DataFrame(table, pd.Index(rows, name="to_no_effect"))


def hidden_confounding(
    trial: Trial | Scores,
    *,
    target: Target = "all",
    level: float = 0.95,
    random_state: int | None = None,
) -> HiddenConfounding:
    """The robustness value and the E-value of an observational study's average effect.

    The first is that of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), and the second
    of VanderWeele and Ding (2017). Both take the worst confounder of each strength, and neither
    says whether there is one. They assume that the measured ones were allowed for well.

    For a dose, the E-value is that of one standard deviation more, and there are no benchmarks.

    Example:
        >>> fw.hidden_confounding(study).robustness_value
    """
    whole = mean_of(scores(trial, random_state=random_state).as_observed, target=target)
    assignment = whole.scores.trial.assignment
    if assignment.propensity is not None and not assignment.stated:
        raise ForwhomError(
            "The trial was randomized, so nothing confounds its arms. For an observational study, "
            "leave out --randomized and --strata."
        )
    warn_of(whole.notes, PoorOverlap)
    effect, bias = whole.estimate, _largest_bias(whole)
    size, reach = abs(effect.value.item()), critical_value(level, effect.freedom)

    def nearer_limit(odds: float) -> float:
        moved = np.sign(effect.value) * effect.influence - odds * bias.influence
        se = replace(effect, influence=moved).se.item()
        return float(size - odds * bias.value.item() - reach * se)

    erasing = size / bias.value.item()
    limit = (
        scipy.optimize.brentq(nearer_limit, 0, erasing, xtol=1e-12) if nearer_limit(0) > 0 else 0.0
    )
    ratio, approximate = _risk_ratio(whole, level)
    nearest = np.clip(1, ratio.lower, ratio.upper)
    return HiddenConfounding(
        float(_common_share(erasing)),
        float(_common_share(limit)),
        _e_value(ratio.estimate),
        _e_value(nearest),
        ratio,
        approximate,
        _benchmarks(whole) if isinstance(whole, Estimand) else pd.DataFrame(columns=_SHARES),
        level,
    )


def _common_share(odds: float | Floats) -> Floats:
    """The share c at which √(c × c / (1 − c)), the bias over its scale, is `odds`."""
    return np.asarray((np.sqrt(odds**4 + 4 * odds**2) - odds**2) / 2)


def _largest_bias(whole: Mean) -> Estimate:
    """The spread of the residuals, times that of the Riesz representer."""
    if isinstance(whole, AverageSlope):
        moments = whole.scores.off_the_line**2, whole.scores.leverage**2
    else:
        moments = _residuals(whole) ** 2, _squared_representer(whole)
    means = Estimate.mean(np.column_stack(moments), whole.trial.weights, whole.trial.unit)
    return means.map(lambda each: np.sqrt(each.prod()))


def _squared_representer(whole: Estimand) -> Floats:
    scored, trial = whole.scores, whole.scores.trial
    weights, pair = trial.weights, list(trial.pair)
    members, tilt = (
        np.divide(each / each.mean(), weights, np.zeros(len(trial)), where=weights > 0)
        for each in (whole.members, whole.tilt)
    )
    representer = tilt * scored.inverse_weights[:, pair].sum(axis=1)
    chances = (scored.nuisance.propensity * retention(trial))[:, pair]
    debiased = 2 * members * tilt * (1 / chances).sum(axis=1) - representer**2
    # A few wild weights can drag it toward zero, which would pass for robustness. Its true value
    # is at least 4, and DoubleML likewise falls back when it is negative.
    return np.asarray(debiased if np.average(debiased, weights=weights) > 2 else representer**2)


def _along_the_effect(whole: Estimand, components: Floats) -> Floats:
    """Each patient's components as one number, by how the effect moves with their arm's means."""
    trial, means = whole.scores.trial, whole.arm_means.value
    slopes = Estimate(means, np.eye(len(means))).map(
        lambda each: trial.outcome.contrast("difference", *each.reshape(2, -1))
    )
    by_arm = np.zeros((len(trial.arms), components.shape[1]))
    by_arm[list(trial.pair)] = slopes.influence.reshape(2, -1) * [[-1], [1]]
    return np.asarray(np.sum(components * by_arm[trial.arm], axis=1))


def _residuals(whole: Estimand) -> Floats:
    return _along_the_effect(whole, whole.scores.residuals)


def _risk_ratio(whole: Mean, level: float) -> tuple[Interval, bool]:
    trial = whole.trial
    for scale in trial.outcome.scales:
        if scale in ("risk_ratio", "rate_ratio") and not trial.dosed:
            return replace(whole, scale=scale).interval(level), False
    y = np.nan_to_num(pseudo_outcomes(trial).values[:, 0])
    weights = trial.weights * modelled_rows(trial)
    step = trial.treatment.std() if trial.dosed else 1
    per_unit = step * SETTINGS.log_ratio_per_sd / np.sqrt(np.cov(y, aweights=weights))
    return whole.estimate.linear(np.array([[per_unit]])).interval(level).mapped(np.exp), True


def _e_value(ratio: float) -> float:
    far = np.inf if ratio == 0 else max(ratio, 1 / ratio)
    return float(far + np.sqrt(far * (far - 1)))


def _benchmarks(whole: Estimand) -> pd.DataFrame:
    """What leaving out each covariate would lose, by additive splines.

    The nuisance models shrink weak covariates, and would make any confounder seem implausible.
    """
    scored, trial = whole.scores, whole.scores.trial
    rows = modelled_rows(trial)
    weights, treated, chance = trial.weights[rows], trial.treatment[rows], scored.propensity[rows]
    design, owner = _splines(trial, rows, treated)
    y = _along_the_effect(whole, own(scored.nuisance.expected, trial.arm) + scored.residuals)[rows]
    outcome = LeastSquares.fit(design, y - whole.estimate.value * treated, weights)
    variance = chance * (1 - chance)  # for one Newton step of a logistic model
    arm = LeastSquares.fit(
        design, logit(chance) + (treated - chance) / variance, weights * variance
    )
    noise = np.average(_residuals(whole)[rows] ** 2, weights=weights)
    fitted, shares = design @ arm.coefficients, {}
    for name in dict.fromkeys(owner[1:]):
        of_outcome, of_arm = (_own_part(fit, design, owner == name) for fit in (outcome, arm))
        lost = np.average(of_outcome**2, weights=weights)
        without, within = (_inverse_chances(each, weights) for each in (fitted - of_arm, fitted))
        shares[name] = [lost / (lost + noise), max(1 - without / within, 0)]
    table = pd.DataFrame(list(shares.values()), list(shares), _SHARES[:2], float)
    odds = np.sqrt(table["outcome"] * table["treatment"] / (1 - table["treatment"])).to_numpy()
    table = table.assign(strength=_common_share(odds)).rename_axis("covariate")
    return table.sort_values("strength", ascending=False, kind="stable")


def _splines(trial: Trial, rows: Flags, treated: Floats) -> tuple[Floats, Any]:
    """A constant and the terms most related to the arm, with the covariate of each."""
    X = trial.baseline.X[rows]
    terms = Terms.learn(X, trial.baseline.encoding, SETTINGS.knots)
    design = terms.expand(X)
    relevance = np.abs((treated - treated.mean()) @ design) / (design.std(axis=0) + 1e-9)
    relevance[0] = np.inf
    most = min(SETTINGS.most_terms, 2 + len(design) // SETTINGS.patients_per_term)
    kept = np.sort(np.argsort(-relevance, kind="stable")[:most])
    kept = kept[independent_columns(design[:, kept])]
    return design[:, kept], np.array(terms.covariates)[kept]


def _own_part(fit: LeastSquares, design: Floats, block: Flags) -> Floats:
    """What these terms add to the fitted values of the others, less what noise would."""
    bread, coefficients = fit.bread[:, block], fit.coefficients[block]
    direction = np.linalg.solve(bread[block], coefficients)
    real = 1 - block.sum() * fit.noise_variance / max(float(coefficients @ direction), 1e-30)
    return np.asarray(design @ (bread @ direction) * np.sqrt(max(real, 0)))


def _inverse_chances(log_odds: Floats, weights: Floats) -> float:
    """The mean of 1 / e + 1 / (1 − e), within the usual bounds on e."""
    chance = expit(log_odds).clip(PROPENSITY_BOUND, 1 - PROPENSITY_BOUND)
    return float(np.average(1 / (chance * (1 - chance)), weights=weights))
