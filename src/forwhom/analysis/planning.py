"""What a search for a sample size is told: the patients to expect, and the effect to find."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import scipy
from scipy.special import exprel

from forwhom import seeds
from forwhom.arrays import Floats
from forwhom.errors import ForwhomError, require_between, require_choice, require_count
from forwhom.outcomes.binary import Binary
from forwhom.outcomes.outcome import Scale, named
from forwhom.simulation.plasmode import Plasmode, Shape, Template
from forwhom.trial.trial import Trial

_POPULATION = 20_000
_PATIENTS_PER_COVARIATE = 10


def population(
    scale: Scale, noise: Any, risk: Any, n_covariates: Any, allocation: Any, seed: int | None
) -> Trial:
    """Independent normal covariates, which say nothing of the outcome."""
    if (noise is None) == (risk is None) or (scale != "difference" and risk is None):
        raise ForwhomError(
            "Give a pilot file; or --noise for a number, or --risk for the share with an event. "
            "A ratio needs --risk."
        )
    n_covariates = 10 if n_covariates is None else n_covariates
    allocation = 0.5 if allocation is None else allocation
    require_count("n_covariates", n_covariates, 1, 500)
    require_between("allocation", allocation, 0.05, 0.95, inclusive=True)
    random = seeds.generator(seed, "population")
    options: dict[str, Any] = {}
    arm = np.arange(_POPULATION) < allocation * _POPULATION
    if risk is None:
        require_between("noise", noise, 0, np.inf)
        y = noise * random.standard_normal(_POPULATION)
    else:
        require_between("risk", risk, 0.005, 0.995, inclusive=True)
        y = np.empty(_POPULATION)
        for rows in (arm, ~arm):  # so that the arms are as alike as they can be
            y[rows] = random.permutation((np.arange(rows.sum()) + 0.5) / rows.sum())
        if scale == "hazard_ratio":
            y, options = _followed(-np.log(y), risk, random)
        else:
            y = 1.0 * (y < risk)
    X = random.standard_normal((_POPULATION, n_covariates))
    return Trial.from_arrays(X, y, arm, randomized=True, **options)


def _followed(
    exponential: Floats, risk: float, random: np.random.Generator
) -> tuple[Floats, dict[str, Any]]:
    """Entry is even over the trial's first half, and all are followed to its end, at time 2."""
    rate = scipy.optimize.brentq(lambda rate: 1 - np.exp(-rate) * exprel(-rate) - risk, 1e-4, 20)
    failure, loss = exponential / rate, random.uniform(1, 2, len(exponential))
    options = {"event": failure <= loss, "horizon": min(1, np.median(failure))}
    return np.minimum(failure, loss), options


def stated(
    like: Template,
    scale: Scale,
    heterogeneity: Any,
    difference: Any,
    ratios: Sequence[float] | None,
    shape: Any,
) -> tuple[Floats, str]:
    """Each patient's deviation from the template's average effect, and the same in words."""
    gap, flag = (difference, "--difference") if scale == "difference" else (ratios, "--ratios")
    given = [each for each in (heterogeneity, difference, ratios) if each is not None]
    if len(given) != 1 or (gap is None and heterogeneity is None):
        raise ForwhomError(
            f"State what to find with either --heterogeneity or {flag}. "
            "--ratios go with a --scale that is a ratio, and --difference with none."
        )
    shape = shape or ("linear" if gap is None else "subgroup")
    require_choice("shape", shape, get_args(Shape) if gap is None else ["subgroup"])
    if (values := like.shapes().get(shape)) is None:
        raise ForwhomError(f"The pilot's covariates vary too little for a {shape} effect.")
    subgroup = f"a subgroup of {np.mean(values > 0):.0%}"
    if ratios is not None:
        inside, outside = _two_ratios(ratios)
        planted = f"{subgroup} whose {named(scale)} is {inside:g}, against the rest's {outside:g}"
        return np.log(np.where(values > 0, inside, outside)) - like.average, planted
    bounded = like.trial.outcome.proportion and scale == "difference"
    require_between("The size of the heterogeneity", size := given[0], 0, 1 if bounded else np.inf)
    what = "effect" if scale == "difference" else f"log {named(scale)}"
    deviations, planted = size * values, f"a {shape} {what} whose SD between patients is {size:g}"
    if difference is not None:
        deviations /= np.ptp(values)
        planted = f"{subgroup} whose effect differs by {size:g} from the rest's"
    binary = isinstance(like, Plasmode) and isinstance(like.trial.outcome, Binary)
    if isinstance(like, Plasmode) and binary and not like.keeps_the_risk(deviations):
        raise ForwhomError(
            f"With a risk of {like.trial.y.mean():.1%}, there is no room for {planted}: some risks "
            "would fall outside 0 to 100%. State a smaller heterogeneity."
        )
    return deviations, planted


def _two_ratios(given: Any) -> tuple[float, float]:
    try:
        inside, outside = map(float, given)
    except TypeError, ValueError:
        inside = outside = np.nan
    if inside == outside or not all(0.01 <= ratio <= 100 for ratio in (inside, outside)):
        raise ForwhomError(
            "Give two different ratios between 0.01 and 100, the subgroup's and then the rest's, "
            "as in --ratios 0.6,0.9."
        )
    return inside, outside


def assumptions(like: Template, from_pilot: bool, average_stated: bool, seed: int) -> list[str]:
    trial = like.trial
    if not isinstance(like, Plasmode):
        controls = trial.outcome.summary(trial.outcome.CONVENTIONAL[1], 1.0 * (trial.arm == 0))
        share = controls.get("events", np.nan) / np.sum(trial.arm == 0)
        outcome = (
            "outcomes like the pilot's" if from_pilot else f"an event in {share:.0%} of controls"
        )
    elif isinstance(trial.outcome, Binary):
        outcome = f"a risk of {trial.y.mean():.1%}"
    else:
        outcome = f"a noise SD of {np.sqrt(like.residuals.var() + np.sum(like.shared**2)):.2g}"
    clusters = (
        f", clusters of about {len(trial) / trial.design.n_units:.0f}"
        if trial.design.clustered
        else ""
    )
    source = (
        ("These" if average_stated else "These, and the average effect,")
        + f" are those of a pilot of {len(trial):,} patients"
        if from_pilot
        else "The covariates are independent and normal"
        + ("" if average_stated else ", and the average effect is about zero")
    )
    sentences = [
        f"It assumes {outcome}, {len(trial.covariates)} covariates searched{clusters} and "
        f"{trial.arm.mean():.0%} of patients treated. {source}. The seed is {seed}."
    ]
    if from_pilot and len(trial) < _PATIENTS_PER_COVARIATE * len(trial.covariates):
        sentences.append(
            "The pilot is small for its covariates. If they predict the outcome, it overstates "
            "the noise, and so the size."
        )
    return sentences
