"""Score intervals for two risks or rates, which hold however few events there are.

Each arm has Wilson's interval. They are combined by the method of variance estimates recovery
(Newcombe 1998; Donner and Zou 2012).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from forwhom.arrays import Floats
from forwhom.outcomes.outcome import Scale
from forwhom.results import Interval, critical_value, upper_tail

_NEVER = 1e-12  # stands for a risk of zero in a ratio
_RISK_IN_A_MOMENT = 1e-5
_FURTHEST = 40.0  # z


@dataclass(frozen=True)
class Proportions:
    risk: Floats  # under control, and under treatment
    size: Floats  # the effective number of patients behind each
    freedom: float

    def wilson(self, z: float) -> Floats:
        """(lower and upper, arms)"""
        p, extra = self.risk, z**2 / self.size
        reach = np.sqrt(extra * p * (1 - p) + extra**2 / 4)
        return np.asarray((p + extra / 2 + np.outer([-1, 1], reach)) / (1 + extra)).clip(0, 1)

    def interval(self, scale: Scale, level: float) -> Interval:
        z = critical_value(level, self.freedom)
        ends = self._difference(z) if scale == "difference" else self._ratio(z, scale)
        with np.errstate(all="ignore"):
            se = np.ptp(ends[1:] if scale == "difference" else np.log(ends[1:])) / (2 * z)
        return Interval(ends[0], float(se), ends[1], ends[2], self._p_value())

    def _difference(self, z: float) -> list[float]:
        below, above = np.abs(self.wilson(z) - self.risk)
        gap = float(self.risk[1] - self.risk[0])
        return [gap, gap - np.hypot(below[1], above[0]), gap + np.hypot(above[1], below[0])]

    def _ratio(self, z: float, scale: Scale) -> list[float]:
        values = np.vstack([self.risk, self.wilson(z)]).clip(_NEVER, 1 - _NEVER)
        control, treated = (values / (1 - values) if scale == "odds_ratio" else values).T
        ends = [treated[0] / control[0], _lowest(treated, control), 1 / _lowest(control, treated)]
        if (
            abs(ends[0] - 1) < _NEVER
            and self.risk[0] in (0, 1)
            and (scale != "risk_ratio" or not self.risk[0])
        ):
            ends[0] = np.nan  # nothing over nothing
        return [0.0 if end < 1e-5 else np.inf if end > 1e5 else float(end) for end in ends]

    def _p_value(self) -> float:
        """At which the interval just reaches no effect."""

        def margin(z: float) -> float:
            _, lower, upper = self._difference(z)
            return max(lower, -upper)

        z = (
            _FURTHEST
            if margin(_FURTHEST) > 0
            else scipy.optimize.brentq(margin, 0, _FURTHEST, xtol=1e-6)
        )
        return float(2 * upper_tail(z, self.freedom))


def _lowest(top: Floats, bottom: Floats) -> Any:
    """The lower limit of a ratio, from each part's estimate, lower limit and upper limit."""
    product = top[0] * bottom[0]
    least, most = top[1] * (2 * top[0] - top[1]), bottom[2] * (2 * bottom[0] - bottom[2])
    return least / (product + np.sqrt(max(product**2 - least * most, 0)))


def rates_interval(
    rates: Floats, exposure: Floats, freedom: float, scale: Scale, level: float
) -> Interval:
    """The same for two rates. A rate is the risk in each of very many moments."""
    moment = _RISK_IN_A_MOMENT / float(rates.max() or 1 / exposure.min())
    found = Proportions(rates * moment, exposure / moment, freedom).interval(scale, level)
    if scale != "difference":
        return found
    return replace(found.mapped(lambda risk: risk / moment), se=found.se / moment)
