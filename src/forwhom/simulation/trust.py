"""The trust check: how the methods do on trials like this one, where the truth is known."""

import math

import numpy as np
import pandas as pd

from forwhom import seeds
from forwhom.arrays import Flags, Floats
from forwhom.errors import ForwhomError, require_count
from forwhom.inference.null_scores import null_score
from forwhom.inference.subsamples import least_share
from forwhom.learners.least_squares import sum_by_unit
from forwhom.outcomes.outcome import Scale, named
from forwhom.results import alpha_of
from forwhom.simulation.detection import (
    PER_PATIENT,
    TEST,
    USUALLY_FOUND,
    accuracy,
    error_along,
    rejection_rates,
    study_methods,
    template,
)
from forwhom.simulation.plasmode import Template
from forwhom.simulation.reliability import POWER, PowerCurve, TrustCheck
from forwhom.simulation.study import Study
from forwhom.trial.trial import Trial, require_trial

_USUAL_REPLICATES, _USUAL_SIZE, _FEWEST_REPLICATES = 200, 2500, 32
_TESTS_PER_FIT = 16  # null trials for each trial on which the per-patient models run
# The effect's SD, in its own standard errors. Intervals are at their worst where it is on
# the edge of being found.
_SIZES_TESTED, _SIZE_FITTED = (3.2, 4.2, 5.2, 6.5), 4.0
# Patients in a copy of a large trial. With an estimated propensity, bias counts for more as a
# trial grows. Some hundreds of clusters, or of events in each arm, and their number hardly matters.
_COPY, _COPY_IF_ESTIMATED, _LARGEST_COPY, _EVENTS = 5000, 20_000, 50_000, 250
_CLUSTERS = 200
_FURTHEST = 1.5  # times the largest size tested, beyond which none is reported


def usual_replicates(patients: int) -> int:
    return max(
        min(_USUAL_REPLICATES * _USUAL_SIZE // patients, _USUAL_REPLICATES), _FEWEST_REPLICATES
    )


def trust_check(
    trial: Trial,
    *,
    scale: Scale = "difference",
    per_patient: bool = True,
    replicates: int | None = None,
    n_contrasts: int = 1,
    level: float = 0.95,
    random_state: int | None = None,
    n_jobs: int | None = None,
) -> TrustCheck:
    """Plant known effects in this trial's covariates, design and noise, and rerun the methods.

    It is a plasmode simulation (Franklin et al. 2014) of the global test's false positives and
    power, and of the per-patient models' coverage. It takes the trial's fitted prognosis for the
    truth, so it cannot show hidden confounding. A trial of 10,000 patients or more may get smaller
    copies, whose effects and errors are scaled to its own standard errors.

    Args:
        scale: That of the test and of the planted effects, whose sizes are then of a ratio's log.
            On a ratio scale, times to an event are drawn anew and censored as in the trial.
        per_patient: Also check the models of per-patient effects, which estimate differences.
        replicates: Trials with a constant effect, for the test; by default 200, and fewer above
            2,500 patients. Each other effect gets a sixteenth as many.
        n_contrasts: The number that the test is adjusted for.
        level: The test is at 1 − `level`. Coverage is always that of 95% intervals.

    Example:
        >>> fw.trust_check(trial).detectable
    """
    require_trial(trial)
    require_count("n_contrasts", n_contrasts, 1)
    alpha, plasmode = alpha_of(level) / n_contrasts, template(trial, scale, random_state)
    replicates = usual_replicates(len(plasmode.trial)) if replicates is None else replicates
    require_count("The trust check's replicates", replicates, 1, 100_000)
    each = max(math.ceil(replicates / _TESTS_PER_FIT), 2)
    shapes = plasmode.shapes()
    own_errors = errors = _errors(plasmode, shapes, scale, random_state)
    if (size := _size_of_copies(plasmode.trial)) < len(plasmode.trial):
        rows = _rows_of_copies(plasmode.trial, size, random_state)
        plasmode = template(plasmode.trial.subset(rows), scale, random_state)
        shapes = {name: shape[rows] for name, shape in shapes.items()}
        errors = _errors(plasmode, shapes, scale, random_state)
    # An effect of so many standard errors is as hard to find, and to cover, at any size.
    to_own, planted_sd = own_errors / errors, _SIZE_FITTED * errors["constant"]
    every = {"constant": np.zeros(len(plasmode.trial))} | shapes
    tested = [("constant", 0.0, copy) for copy in range(math.ceil(replicates / each))]
    tested += [(shape, size * errors[shape], 0) for shape in shapes for size in _SIZES_TESTED]
    fitted = [(shape, planted_sd, -1) for shape in every if per_patient]
    designs = [
        plasmode.planting(
            sd * every[shape],
            labels={"effect": shape, "sd": sd, "copy": copy},
            methods=[TEST] if copy >= 0 else list(PER_PATIENT),
        )
        for shape, sd, copy in fitted + tested
    ]
    methods = study_methods(plasmode.trial, alpha, scale, random_state)
    study = Study(designs, methods, each, random_state)
    summary = study.run(n_jobs=n_jobs).to_frame()
    summary["sd"] *= summary["effect"].map(to_own)
    # In clusters that were thinned, the average's error falls less than a line's: go by the worse.
    summary[["rmse", "rmse_mcse", "width"]] *= to_own[["constant", "average"]].max()
    rates = rejection_rates(summary, ["effect", "sd"])
    null, power = rates[rates["effect"] == "constant"], rates[rates["effect"] != "constant"]
    if null.empty:
        raise ForwhomError("Trials like this one are too small to be simulated.")
    curves = {}
    for shape, tried in power.groupby("effect", sort=False):
        sd, found, trials = tried[["sd", "power", "replicates"]].to_numpy().T
        curves[str(shape)] = PowerCurve.fit(
            sd, found, trials, POWER, USUALLY_FOUND * own_errors[str(shape)]
        )
    measure = f"the effect on {trial.outcome.the_measure}"
    return TrustCheck(
        accuracy(summary, ["effect"]),
        _SIZE_FITTED * own_errors["constant"],
        float(null["power"].iloc[0]),
        int(null["replicates"].iloc[0]),
        _detectable(curves, shapes, _FURTHEST * _SIZES_TESTED[-1] * own_errors[list(shapes)]),
        power,
        curves,
        measure if scale == "difference" else f"the log {named(scale)}",
        alpha,
        None if errors is own_errors else len(plasmode.trial),
    )


def _errors(
    plasmode: Template, shapes: dict[str, Floats], scale: Scale, random_state: int | None
) -> pd.Series[float]:
    """Standard errors along each shape, and of the "average". "constant" is a line's, if any."""
    null = null_score(plasmode.trial, scale, random_state)
    errors = {name: error_along(null, shape) for name, shape in shapes.items()}
    of_average = float(np.linalg.norm(sum_by_unit(null.score, null.unit)) / null.information.sum())
    return pd.Series(errors | {"constant": errors.get("linear", of_average), "average": of_average})


def _size_of_copies(trial: Trial) -> int:
    """A large trial's are smaller, but keep enough clusters, and enough events in each arm."""
    share = max(least_share(trial, _EVENTS), _CLUSTERS / trial.design.n_units)
    least = _COPY_IF_ESTIMATED if trial.assignment.propensity is None else _COPY
    size = max(min(max(least, share * len(trial)), _LARGEST_COPY), least_share(trial) * len(trial))
    return int(size) if 2 * size <= len(trial) else len(trial)


def _rows_of_copies(trial: Trial, size: int, random_state: int | None) -> Flags:
    """Whole clusters, so that the design stays the same. Only very large ones are thinned."""
    units = trial.design.n_units
    kept = max(size * units // len(trial), _CLUSTERS)
    rows = seeds.at_most(kept, np.ones(units, bool), random_state)[trial.unit]
    return seeds.at_most(size, rows, random_state)


def _detectable(
    curves: dict[str, PowerCurve], shapes: dict[str, Floats], furthest: pd.Series[float]
) -> pd.DataFrame:
    rows = {
        shape: [
            curve.needed,
            curve.error,
            curve.needed * np.ptp(shapes[shape]) if shape == "subgroup" else np.nan,
        ]
        for shape, curve in curves.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", float, ["sd", "sd_mcse", "difference"])
    return table.mask(table["sd"].gt(furthest)).rename_axis("effect")
