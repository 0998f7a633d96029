"""What simulations say of the methods on one trial: power, and the trust check's result."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from forwhom import plotting
from forwhom.arrays import Floats
from forwhom.results import LEVEL, TableResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        log_posterior = (replicates * (rates * log_ndtr(z) + (1 - rates) * log_ndtr(-z))).sum(
            axis=2
        )
        log_posterior -= ((threshold.T - _THRESHOLD) / _THRESHOLD_SPREAD) ** 2 / 2
        log_posterior -= (np.log(needed[..., 0] / guess) / _GUESS_SPREAD) ** 2 / 2
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()
        mean = posterior.sum(axis=1) @ needed.ravel()
        error = np.sqrt(posterior.sum(axis=1) @ (needed.ravel() - mean) ** 2)
        return cls(
            float(mean), float(error), float(posterior.sum(axis=0) @ threshold.ravel()), power
        )

    def at(self, signal: Floats) -> Floats:
        slope = (ndtri(self.power) + self.threshold) / self.needed
        return np.asarray(ndtr(slope * signal - self.threshold))


@dataclass(frozen=True, repr=False)
class TrustCheck(TableResult):
    """`to_frame` has each method's coverage and error under each planted effect.

    `detectable` has, for each shape, the `sd` of the effect that the test finds 80% of the time;
    it is NaN if that lay beyond the sizes tried. `difference` is the same for the subgroup, as
    its difference from the other patients.
    """

    table: pd.DataFrame
    planted_sd: float
    false_positives: float
    null_trials: int
    detectable: pd.DataFrame
    power: pd.DataFrame
    curves: dict[str, PowerCurve]
    measure: str

    @property
    def title(self) -> str:
        return f"On trials like this one, the test has {self.false_positives:.1%} false positives"

    @property
    def false_positives_mcse(self) -> float:
        rate = max(self.false_positives, LEVEL)  # never less than that of a test at its level
        return math.sqrt(rate * (1 - rate) / self.null_trials)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        label = f"Standard deviation of the effect on {self.measure} between patients"
        ax = plotting.styled(ax, label, "Chance that the test finds it")
        for (shape, curve), colour, marker in zip(
            self.curves.items(), plotting.PALETTE, "os^", strict=False
        ):
            points = self.power[self.power["effect"] == shape]
            sizes = np.linspace(0.5 * points["sd"].min(), 1.1 * points["sd"].max())
            ax.plot(sizes, curve.at(sizes), color=colour)
            ax.plot(
                points["sd"], points["power"], marker, color=colour, ms=4, label=shape.capitalize()
            )
        plotting.draw_power_axis(ax, POWER)
        return ax

    def plot_coverage(self, ax: "Axes | None" = None) -> "Axes":
        table, effects = self.table.reset_index(), list(self.table.index.unique("effect"))
        ax = plotting.styled(ax, "Share of patients whose 95% interval held the truth", height=3)
        for number, (method, rows) in enumerate(table.groupby("method", sort=False)):
            place = rows["effect"].map(effects.index) + 0.22 * (number - 1)
            reach = 2 * rows["coverage_mcse"]
            spread = [reach.clip(upper=rows["coverage"]), reach.clip(upper=1 - rows["coverage"])]
            style = {"color": plotting.PALETTE[number], "ms": 4.5, "label": str(method)}
            ax.errorbar(rows["coverage"], place, xerr=spread, fmt="os^"[number], **style)  # type: ignore[arg-type]
        ax.axvline(0.95, color=plotting.GREY, linewidth=0.8, linestyle=":")
        ax.set_yticks(range(len(effects)), [effect.capitalize() for effect in effects])
        ax.set_ylim(len(effects) - 0.5, -0.5)
        ax.xaxis.set_major_formatter("{x:.0%}")
        plotting.legend(ax)
        return ax
