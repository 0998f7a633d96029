"""Refuse a trial whose results would be wrong, and say what needs care in the others."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from forwhom.data.encoding import SMALLEST_GROUP
from forwhom.errors import ForwhomError, quote

if TYPE_CHECKING:
    from forwhom.data.trial import Trial

FEWEST_PATIENTS = 20
FEWEST_PER_ARM = 5
FEWEST_CLUSTERS = 6
FEWEST_CLUSTERS_PER_ARM = 3
_SMALL_TRIAL = 100
_FEW_CLUSTERS = 30


def refuse_unusable(trial: "Trial") -> None:
    _require_patients(trial)
    counted = trial.y[trial.weights > 0]
    if counted.min() == counted.max():
        raise ForwhomError(
            f"The outcome {trial.outcome_name!r} is constant: it is {counted[0]:g} for every "
            "patient, so no effect can be estimated. Name a column that varies."
        )
    if trial.clustered:
        _require_clusters(trial)
    if trial.propensity is not None and len(trial.arms) == 2:
        _require_plausible_propensity(trial)
    _refuse_leaks(trial)


def _require_patients(trial: "Trial") -> None:
    sizes = np.bincount(trial.arm[trial.weights > 0], minlength=len(trial.arms))
    if sizes.sum() < FEWEST_PATIENTS or sizes.min() < FEWEST_PER_ARM:
        listed = ", ".join(f"{n:,} in {arm!r}" for arm, n in zip(trial.arms, sizes, strict=True))
        raise ForwhomError(
            f"Too few patients: the arms of {trial.treatment_name!r} have {listed} with an "
            f"outcome in {trial.outcome_name!r}. At least {FEWEST_PATIENTS} are needed, and "
            f"{FEWEST_PER_ARM} in each arm. Add patients, or correct or remove a stray arm."
        )


def _require_clusters(trial: "Trial") -> None:
    counted = trial.weights > 0
    clusters = [len(np.unique(trial.unit[counted & (trial.arm == a)])) for a in set(trial.arm)]
    if trial.n_units < FEWEST_CLUSTERS or min(clusters) < FEWEST_CLUSTERS_PER_ARM:
        raise ForwhomError(
            f"Too few clusters: {trial.cluster_name!r} has {trial.n_units}, and one arm is in "
            f"{min(clusters)}. Standard errors need {FEWEST_CLUSTERS}, and each arm in "
            f"{FEWEST_CLUSTERS_PER_ARM}. If these are sites that each randomized their own "
            "patients, name the column as a covariate instead."
        )


def _require_plausible_propensity(trial: "Trial") -> None:
    """A stated chance far from the observed share is usually that of the other arm."""
    assert trial.propensity is not None
    surplus = np.bincount(trial.unit, trial.arm - trial.propensity)
    spread = np.bincount(trial.unit, np.sqrt(trial.propensity * (1 - trial.propensity)))
    if abs(surplus.sum()) > 6 * np.sqrt(spread @ spread):
        raise ForwhomError(
            f"The stated propensity averages {trial.propensity.mean():.2f}, but "
            f"{trial.arm.mean():.0%} of the patients are in the arm {trial.arms[1]!r} of "
            f"{trial.treatment_name!r}. State the chance of that arm, or use --randomized."
        )


def _refuse_leaks(trial: "Trial") -> None:
    X, names, owner = trial.X, trial.encoding.names, trial.encoding.owner
    for column in np.flatnonzero((X[:20] == trial.y[:20, None]).all(axis=0)):
        if np.array_equal(X[:, column], trial.y):
            raise ForwhomError(
                f"Covariate {names[owner[column]]!r} copies the outcome {trial.outcome_name!r}. "
                "Leave it out of the covariates."
            )
    sides = [trial.arm == 0, trial.arm != 0]
    if min(len(np.unique(trial.unit[side])) for side in sides) < 15:
        return  # so few can be separated by chance
    (low, high), (other_low, other_high) = [(X[s].min(axis=0), X[s].max(axis=0)) for s in sides]
    for column in np.flatnonzero((high < other_low) | (other_high < low)):
        raise ForwhomError(
            f"Covariate {names[owner[column]]!r} gives away the arm {trial.treatment_name!r}, so "
            "no patient has a counterpart in the other arm. Leave it out of the covariates."
        )


def concerns(trial: "Trial") -> list[str]:
    """Warnings, in words that reveal no patient."""
    found = []
    if len(trial) < _SMALL_TRIAL:
        found.append(
            f"With {len(trial)} patients the trial is too small to show heterogeneity: finding "
            "none says little, and the per-patient effects are mostly noise."
        )
    if trial.clustered and trial.n_units < _FEW_CLUSTERS:
        found.append(f"With only {trial.n_units} clusters, intervals and tests are approximate.")
    if trial.n_excluded:
        found.append(_describe_exclusions(trial))
    varies = np.fmin.reduce(trial.X, axis=0) < np.fmax.reduce(trial.X, axis=0)
    missing = np.isnan(trial.X)
    informative = np.bincount(trial.encoding.owner, varies | (missing != missing[0]).any(axis=0))
    if constant := [trial.encoding.names[n] for n in np.flatnonzero(informative == 0)]:
        found.append(
            f"These covariates tell no patients apart, being constant, empty or made of levels "
            f"with fewer than {SMALLEST_GROUP} patients each: {quote(constant)}."
        )
    return found


def _describe_exclusions(trial: "Trial") -> str:
    lost = np.array(trial.missing_outcomes)
    message = (
        f"{trial.n_excluded:,} rows were excluded: {lost.sum():,} with no outcome and "
        f"{trial.missing_arms:,} with no arm. The results describe the patients who remain."
    )
    enrolled = lost + np.bincount(trial.arm)
    rate = lost.sum() / enrolled.sum()
    if rate > 0:
        statistic = np.sum((lost - rate * enrolled) ** 2 / (enrolled * rate * (1 - rate)))
        if chdtrc(len(lost) - 1, statistic) < 0.05:
            shares = zip(trial.arms, lost / enrolled, strict=True)
            listed = ", ".join(f"{share:.0%} in {arm!r}" for arm, share in shares)
            message += f" Missing outcomes differ by arm ({listed}), which can bias every effect."
    return message
