"""Variation in the effect that the trial could not have shown.

A sparse model rounds faint modifiers down to none, and is flat outside the trial's range. Random
slopes put that doubt back. They come in opposite pairs, and so never move an estimate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.arrays import Floats
from forwhom.estimators.bayes.regression import Regression
from forwhom.estimators.bayes.views import Seen

_FAINT = 0.5  # the SD of all faint modifiers together, in standard errors of the average effect
_FURTHEST = 20  # standard deviations outside the range, after which intervals stop widening


@dataclass(frozen=True)
class Unseen:
    within: Floats  # (draws, columns) slopes
    outside: Floats

    @classmethod
    def learn(cls, outcome: Regression, seen: Seen, random: np.random.Generator) -> Self:
        columns, error = len(seen.beyond), outcome.average_error
        half = random.standard_normal((2, len(outcome.draws.sizes) // 2, columns))
        half /= np.sqrt(np.mean(half**2, axis=1, keepdims=True))
        within, outside = np.repeat(half, 2, axis=1) * np.resize([1, -1], (2 * half.shape[1], 1))
        leverage = outcome.leverage(seen.columns.owner)
        return cls(within * _FAINT * error / np.sqrt(columns), outside * np.hypot(leverage, error))

    def draws(self, seen: Seen) -> Floats:
        """(draws, rows)"""
        values, outside = seen.columns.values[: len(seen.beyond)], seen.beyond.any(axis=1)
        beyond = np.minimum(seen.beyond[outside], _FURTHEST)
        return np.asarray(self.within @ values.clip(-3, 3) + self.outside[:, outside] @ beyond)
