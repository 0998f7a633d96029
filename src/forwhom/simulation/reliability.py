"""What simulations say of the methods on one trial: power, and the trust check's result."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from forwhom.arrays import Floats
from forwhom.figures import planning
from forwhom.figures.plotting import Axes
from forwhom.results import TableResult

POWER = 0.8

_GUESS_SPREAD = 0.25  # on the log scale
_THRESHOLD, _THRESHOLD_SPREAD = 2.6, 0.6  # a prior on the z that the test in effect demands


class PowerCurve(NamedTuple):
    """Power is normal(slope × signal − threshold), and reaches the wanted one at `needed`."""

    needed: float
    error: float
    threshold: float
    power: float

    @classmethod
    def fit(
        cls, signal: Floats, rates: Floats, replicates: Floats, power: float, guess: float
    ) -> Self:
        """The posterior's mean and SD, on a grid. The `guess` keeps a few trials from boasting."""
        needed = np.geomspace(signal.min() / 4, 4 * signal.max(), 800)[:, None, None]
        threshold = np.linspace(1, 5, 41)[:, None]
        z = (ndtri(power) + threshold) * signal / needed - threshold
        log_likelihood = replicates * (rates * log_ndtr(z) + (1 - rates) * log_ndtr(-z))
        log_posterior = log_likelihood.sum(axis=2)
        log_posterior -= ((threshold.T - _THRESHOLD) / _THRESHOLD_SPREAD) ** 2 / 2
        log_posterior -= (np.log(needed[..., 0] / guess) / _GUESS_SPREAD) ** 2 / 2
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()
        mean = posterior.sum(axis=1) @ needed.ravel()
        error = np.sqrt(posterior.sum(axis=1) @ (needed.ravel() - mean) ** 2)
        mean_threshold = posterior.sum(axis=0) @ threshold.ravel()
        return cls(float(mean), float(error), float(mean_threshold), power)

    def at(self, signal: Floats) -> Floats:
        slope = (ndtri(self.power) + self.threshold) / self.needed
        return np.asarray(ndtr(slope * signal - self.threshold))


@dataclass(frozen=True, repr=False)
class TrustCheck(TableResult):
    """`to_frame` has each method's coverage and error under each planted effect.

    `detectable` has, for each shape, the `sd` of the effect that the test finds 80% of the time;
    it is NaN if that lay beyond the sizes tried. `difference` is the same for the subgroup, as
    its difference from the other patients. On a ratio scale both are of logs.
    """

    table: pd.DataFrame
    planted_sd: float
    false_positives: float
    null_trials: int
    detectable: pd.DataFrame
    power: pd.DataFrame
    curves: dict[str, PowerCurve]
    label: str  # what varies
    alpha: float  # the test's level, for one of the contrasts
    copy_size: int | None = None  # patients, if fewer than the trial's

    @property
    def title(self) -> str:
        return f"On trials like this one, the test has {self.false_positives:.1%} false positives"

    @property
    def false_positives_mcse(self) -> float:
        rate = max(self.false_positives, self.alpha)  # never less than that of a test at its level
        return math.sqrt(rate * (1 - rate) / self.null_trials)

    def plot(self, ax: Axes | None = None) -> Axes:
        return planning.power_by_effect(ax, self.power, self.curves, self.label, POWER)

    def plot_coverage(self, ax: Axes | None = None) -> Axes:
        return planning.coverage(ax, self.table)
