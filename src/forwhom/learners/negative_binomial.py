"""Counts whose variance is μ + dispersion × μ², where μ is a rate times an exposure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from scipy.special import digamma

from forwhom.arrays import Floats, Integers
from forwhom.learners.families import Family
from forwhom.learners.regressions import Regression, fisher_scoring

_DISPERSIONS = 1e-5, 100.0  # the least is as good as Poisson's
_FEWEST_EVENTS = 1e-3  # so that a fold with none has a finite level


@dataclass(frozen=True)
class Rates(Family):
    """A quasi-likelihood, whose residuals are weighted by the expected exposure, not the actual.

    So their mean is zero even if those with more events leave sooner.
    """

    count: Floats
    exposure: Floats
    expected: Floats  # (patients, 2) the exposure under each arm, given the covariates
    arm: Integers
    level: float = 1.0
    dispersion: float = 0.0

    def refitted(self, predictor: Floats, weights: Floats) -> Self:
        weighted = weights * self._score_weight(predictor, self.arm)[:, 0]
        relative = self.exposure * np.exp(predictor)
        level = max(float(weighted @ self.count), _FEWEST_EVENTS) / (weighted @ relative)
        mean = level * relative
        precision = weights / (1 + self.dispersion * mean) ** 2
        dispersion = precision @ ((self.count - mean) ** 2 - mean) / (precision @ mean**2)
        return replace(
            self, level=float(level), dispersion=float(np.clip(dispersion, 0, _DISPERSIONS[1]))
        )

    def residuals(self, predictor: Floats) -> Floats:
        surplus = self.count - self.level * self.exposure * np.exp(predictor)
        return np.asarray(surplus[:, None] * self._score_weight(predictor, self.arm))

    def information(self, predictor: Floats, arm: Integers) -> Floats:
        return self._mean(predictor, arm) * self._score_weight(predictor, arm)

    def least_variance(self, predictor: Floats, arm: Integers) -> Floats:
        return self.information(predictor, arm) * self._score_weight(predictor, arm)

    def _mean(self, predictor: Floats, arm: Integers) -> Floats:
        exposure = np.take_along_axis(self.expected, arm[:, None], axis=1)
        return np.asarray(self.level * exposure * np.exp(predictor)[:, None])

    def _score_weight(self, predictor: Floats, arm: Integers) -> Floats:
        return 1 / (1 + self.dispersion * self._mean(predictor, arm))


def negative_binomial(
    count: Floats, exposure: Floats, design: Floats, weights: Floats, stratum: Integers
) -> Regression:
    """By maximum likelihood, with errors that take the dispersion as known, as R's glm.nb gives."""

    def working(predictor: Floats) -> tuple[Floats, Floats]:
        mean = (exposure * np.exp(predictor)).clip(1e-10)
        return (count - mean) / mean, mean / (1 + _dispersion(count, mean, weights) * mean)

    overall = weights @ count / (weights @ exposure)
    start = np.log((count / exposure + overall) / 2)
    return fisher_scoring(working, start, design, weights, stratum)


def _dispersion(count: Floats, mean: Floats, weights: Floats) -> float:
    def slope(log_dispersion: float) -> float:
        size = np.exp(-log_dispersion)
        of_gammas = digamma(count + size) - digamma(size)
        return float(weights @ (np.log1p(mean / size) + (count - mean) / (size + mean) - of_gammas))

    least, most = np.log(_DISPERSIONS)
    if slope(least) <= 0 or slope(most) >= 0:
        return _DISPERSIONS[slope(least) > 0]
    return float(np.exp(scipy.optimize.brentq(slope, least, most, xtol=1e-10)))
