"""Metrics from a tally, each with its Monte Carlo error (`_mcse`)."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from forwhom.arrays import Floats
from forwhom.results import upper_tail
from forwhom.simulation.tally import COMPARED, MEASURES, Tally

METRICS = ("bias", "abs_bias", "rmse", "coverage", "se", "width", "empirical_se", *MEASURES[5:])


def patient_metrics(tally: Tally, method: int) -> pd.DataFrame:
    """A row for each standing patient, over the replicates in which the patient was scored."""
    moments = tally.errors[method].sum(axis=1)
    bias, spread = _mean_and_sd(moments)
    count, *sums = tally.intervals[method]
    coverage, se, width = (_ratio(total, count) for total in sums)
    return pd.DataFrame(
        {
            "replicates": moments[0].astype(int),
            "bias": bias,
            "bias_mcse": _ratio(spread, np.sqrt(moments[0])),
            "rmse": np.sqrt(_ratio(moments[2], moments[0])),
            "coverage": coverage,
            "coverage_mcse": np.sqrt(_ratio(coverage * (1 - coverage), count)),
            "se": se,
            "width": width,
            "empirical_se": spread,
        }
    )


def summarize(tally: Tally, method: int, *, by_patient: bool) -> dict[str, Any]:
    """With `by_patient`, as in the thesis: first each patient's mean, then the mean of those."""
    moments = tally.measures[method]
    means, sds = _mean_and_sd(moments)
    value = dict(zip(MEASURES, means, strict=True))
    error = dict(zip(MEASURES, _ratio(sds, np.sqrt(moments[0])), strict=True))
    patients = patient_metrics(tally, method)
    if by_patient:
        value |= {name: patients[name].mean() for name in ("bias", "coverage", "se", "width")}
    for name, statistic in (("abs_bias", _absolute_bias), ("empirical_se", _empirical_se)):
        value[name], error[name] = _jackknife(statistic, tally.errors[method])
    row: dict[str, Any] = {
        "replicates": int(moments[0, 0]),
        "failures": int(tally.failures[method]),
    }
    for name in METRICS:
        row |= {name: value[name], f"{name}_mcse": error[name]}
    return row | {
        "abs_bias_floor": np.sqrt(2 / np.pi) * patients["bias_mcse"].mean(),
        "rmse_sd": sds[MEASURES.index("rmse")],
        **{f"{name}_spread": patients[name].std() for name in ("bias", "coverage", "se")},
    }


def comparisons(tally: Tally, names: list[str]) -> Iterator[dict[str, Any]]:
    """Each pair of methods on the replicates that both completed: a paired t test, a sign test."""
    for first, second in combinations(range(len(names)), 2):
        moments = tally.differences[first, second]
        means, sds = _mean_and_sd(moments)
        errors = _ratio(sds, np.sqrt(moments[0]))
        p_values = 2 * upper_tail(np.abs(_ratio(means, errors)), moments[0] - 1)
        for position, metric in enumerate(COMPARED):
            higher, lower = tally.wins[[first, second], [second, first], position]
            decided = int(higher + lower)
            yield {
                "first": names[first],
                "second": names[second],
                "metric": metric,
                "replicates": int(moments[0, position]),
                "difference": means[position],
                "difference_mcse": errors[position],
                "p_value": p_values[position],
                "first_higher": int(higher),
                "p_sign": min(1.0, 2 * bdtr(min(higher, lower), decided, 0.5)) if decided else 1.0,
            }


def _ratio(numerator: Any, denominator: Any) -> Floats:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def _mean_and_sd(moments: Floats) -> tuple[Floats, Floats]:
    count, total, squares = moments
    mean = _ratio(total, count)
    return mean, np.sqrt(_ratio((squares - total * mean).clip(0), count - 1))


def _absolute_bias(moments: Floats) -> float:
    return float(pd.Series(_mean_and_sd(moments)[0]).abs().mean())


def _empirical_se(moments: Floats) -> float:
    return float(np.sqrt(pd.Series(_mean_and_sd(moments)[1] ** 2).mean()))


def _jackknife(statistic: Callable[[Floats], float], moments: Floats) -> tuple[float, float]:
    """From moments (3, groups, patients): the statistic, and its error from leaving groups out."""
    total = moments.sum(axis=1)
    used = np.flatnonzero(moments[0].any(axis=1))
    without = np.array([statistic(total - moments[:, group]) for group in used])
    error = np.sqrt((len(used) - 1) * without.var()) if len(used) > 1 else np.nan
    return statistic(total), float(error)
