"""The model in which treatment multiplies a patient's odds, risk, rate or hazard."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from forwhom import seeds
from forwhom.arrays import Floats, Integers
from forwhom.learners import folds
from forwhom.learners.additive import AdditiveBasis
from forwhom.learners.families import Family, working
from forwhom.learners.features import Features
from forwhom.learners.forest.engine import Forest
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training
from forwhom.nuisance.models import trimmed


@dataclass(frozen=True)
class RatioSettings:
    """For speed, and checked on the null designs of validation/ratio_error_rates.py."""

    folds: int = 10
    trees: int = 100
    winsorized: float = 0.01  # of each tail of the prognosis, as the links are exponential
    steepest: float = 1.5  # slope on held-out predictions
    ridge: float = 0.05  # keeps the ratio finite when an arm has no events
    steps: int = 20


SETTINGS = RatioSettings()
_FOREST = Settings(n_trees=SETTINGS.trees, ci_group_size=1)


class EfficientScore(NamedTuple):
    """For each patient's log ratio."""

    score: Floats
    information: Floats
    floor: Floats  # under the score's variance
    centered: Floats  # the arm


@dataclass(frozen=True)
class RatioModel:
    family: Family
    prognosis: Floats  # each patient's predictor under control, learned from the other patients
    log_ratio: Floats  # each patient's
    arm: Integers
    weights: Floats

    @classmethod
    def constant(
        cls, family: Family, features: Features, arm: Integers, random_state: int | None
    ) -> Self:
        """A cross-fitted additive model, then an out-of-bag forest on its working residuals."""
        weights, zeros = trimmed(features.weights), np.zeros(len(arm))
        random = seeds.generator(random_state, "ratio folds")
        fold = folds.deal(features.unit, arm, SETTINGS.folds, random)
        smooth = folds.cross_fit(
            AdditiveBasis.of(features, arm).main_effects(family, weights), fold
        )
        fit = cls(family, zeros, zeros, arm, features.weights)._refitted([smooth])[0]
        residuals, information = working(fit.family, fit.predictor, arm)
        training = replace(Training.of(features), weights=weights * information)
        seed = seeds.derive(random_state, "ratio forest")
        forest = Forest.fit(training, residuals / information, None, _FOREST, seed)
        rest = np.nan_to_num(forest.out_of_bag(training))
        return fit._refitted([smooth, rest])[0]

    def along(self, basis: Floats, weights: Floats) -> tuple[Self, Floats]:
        """With a log ratio in the span of `basis` (patients, terms), and its coefficients.

        The first term is the constant. The others get main effects too.
        """
        return replace(self, weights=weights)._refitted([self.prognosis], basis)

    @property
    def predictor(self) -> Floats:
        return np.asarray(self.prognosis + self.log_ratio * self.arm)

    @property
    def unexplained(self) -> Floats:
        """The residuals from a model of the arm alone."""
        plain = self._refitted([])[0]
        return np.asarray(plain.family.residuals(plain.predictor).sum(axis=1))

    def efficient_score(self, propensity: Floats) -> EfficientScore:
        """The residual times the arm, centered at its mean weighted by information.

        Centering there, not at the propensity, makes the score insensitive to errors in the
        prognosis (Gao and Hastie, arXiv 2103.04277). For a hazard it is done period by period,
        since the arms' risk sets drift apart.
        """
        control, treated = (
            self.family.information(self.prognosis + code * self.log_ratio, 0 * self.arm + code)
            + 1e-12
            for code in (0, 1)
        )
        chance, arm = propensity[:, None], self.arm[:, None]
        centered = arm - chance * treated / (chance * treated + (1 - chance) * control)
        own = np.where(arm, treated, control)
        return EfficientScore(
            np.sum(centered * self.family.residuals(self.predictor), axis=1),
            np.sum(centered**2 * own, axis=1),
            np.sum(centered**2 * self.family.least_variance(self.predictor, self.arm), axis=1),
            np.average(centered, axis=1, weights=own),
        )

    def _refitted(self, held_out: list[Floats], basis: Floats | None = None) -> tuple[Self, Floats]:
        """By Fisher scoring, with a bounded slope on each held-out prediction."""
        terms = np.ones((1, len(self.arm))) if basis is None else basis.T
        tails = [SETTINGS.winsorized, 1 - SETTINGS.winsorized]
        main = np.vstack([terms[1:], *(part.clip(*np.quantile(part, tails)) for part in held_out)])
        design = np.vstack([terms * self.arm, main - main.mean(axis=1, keepdims=True)])
        bounded = np.arange(len(design)) >= len(design) - len(held_out)
        slopes, family, weights = 1.0 * bounded, self.family, self.weights
        for _ in range(SETTINGS.steps):
            family = family.refitted(slopes @ design, weights)
            residuals, information = working(family, slopes @ design, self.arm)
            centered = design - np.average(design, 1, weights * information, keepdims=True)
            score = centered @ (weights * residuals) - SETTINGS.ridge * (slopes - bounded)
            curvature = (weights * information * centered) @ centered.T
            curvature += SETTINGS.ridge * np.eye(len(slopes))
            free = ~bounded | np.where(score > 0, slopes < SETTINGS.steepest, slopes > 0)
            step = np.linalg.solve(curvature[np.ix_(free, free)], score[free])
            slopes[free] += step / max(np.abs(step @ design[free]).max() / 2, 1)
            slopes[bounded] = slopes[bounded].clip(0, SETTINGS.steepest)
            if step @ score[free] < 1e-4:
                break
        family, ratio = family.refitted(slopes @ design, weights), slopes[: len(terms)]
        prognosis = slopes[len(terms) :] @ design[len(terms) :]
        return replace(self, family=family, prognosis=prognosis, log_ratio=ratio @ terms), ratio
