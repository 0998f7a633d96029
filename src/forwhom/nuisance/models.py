"""Cross-fitted models of the outcome, the arm and missingness (Chernozhukov et al. 2018).

A sparse additive model takes what is smooth, and a regression forest on its residuals takes
the rest, in the measure that it predicts them out of bag.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logit, softmax

from forwhom import seeds
from forwhom.arrays import Flags, Floats, Integers
from forwhom.learners import folds
from forwhom.learners.additive import AdditiveBasis
from forwhom.learners.features import Features
from forwhom.learners.forest.engine import Forest
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training
from forwhom.learners.least_squares import group_means, sum_by_unit
from forwhom.nuisance.settings import SETTINGS

_FOREST = Settings(n_trees=SETTINGS.residual_trees, ci_group_size=1)


class NuisanceModels:
    """Each gives (patients, arms), for every patient, without that patient's own unit.

    `quick` ones have few folds and no forest. They suit pseudo-outcomes, which need many fits.
    """

    def __init__(
        self, features: Features, arm: Integers, random_state: int | None, *, quick: bool = False
    ) -> None:
        # Many folds leave the result little to owe to the seed; a large trial needs fewer.
        count = next(count for size, count in SETTINGS.folds if len(arm) > size)
        count, self._quick = min(count, SETTINGS.quick_folds) if quick else count, quick
        random = seeds.generator(random_state, "nuisance folds")
        self._fold = folds.deal(features.unit, arm, count, random)
        self._basis = AdditiveBasis.of(features, arm)
        self._features, self._arm, self._seed = features, arm, random_state
        self._weights = trimmed(features.weights)

    def expected(self, response: Floats, role: str = "outcome", *, by_arm: bool = True) -> Floats:
        """The mean of `response` given the covariates, from the rows where it is not NaN."""
        weights = self._weights * ~np.isnan(response)
        smooth = folds.cross_fit(self._basis.learner(response, weights, by_arm=by_arm), self._fold)
        if self._quick:
            return smooth
        rest = self._rest(response - own(smooth, self._arm), weights, role)
        return np.asarray(smooth + rest[:, None])

    def line(self, response: Floats, dose: Floats) -> tuple[Floats, Floats]:
        """The mean of `response` at a `dose` of 0, and its slope. The dose has an SD of 1/2."""
        weights = self._weights * ~np.isnan(response)
        learner = AdditiveBasis.along(self._features, dose).learner(response, weights)
        low, high = folds.cross_fit(learner, self._fold).T
        middle, slope = (low + high) / 2, high - low
        return middle + self._rest(response - middle - slope * dose, weights, "outcome"), slope

    def borne_out(self, response: Floats, role: str) -> Floats:
        """(patients): the mean of `response` whatever the arm, as far as it plainly varies."""
        mean = np.full(self._arm.max() + 1, np.average(response, weights=self._features.weights))
        predicted = self.expected(response, role, by_arm=False)
        return self._as_far_as_borne_out(predicted, mean, response)[:, 0]

    @cached_property
    def _training(self) -> Training:
        return Training.of(self._features)

    def _rest(self, residuals: Floats, weights: Floats, role: str) -> Floats:
        residuals = np.where(weights > 0, residuals, 0)
        training, seed = replace(self._training, weights=weights), seeds.derive(self._seed, role)
        forest = Forest.fit(training, residuals, None, _FOREST, seed)
        rest = np.nan_to_num(forest.out_of_bag(training))
        slope = np.sum(weights * rest * residuals) / (np.sum(weights * rest**2) or 1)
        return np.asarray(np.clip(slope, 0, 1.5) * rest)

    def propensity(self) -> Floats:
        """A multinomial model, from one of each arm against the first (Begg and Gray 1984)."""
        arm, arms = self._arm, self._arm.max() + 1
        log_odds, least = np.zeros((len(arm), arms)), SETTINGS.least_propensity
        for code in range(1, arms):
            response = np.where((arm == 0) | (arm == code), arm == code, np.nan)
            share = np.average(arm == code, weights=self._features.weights * ~np.isnan(response))
            predicted = self.expected(response, "propensity", by_arm=False)
            chance = self._as_far_as_borne_out(predicted, np.full(arms, share), response)[:, 0]
            log_odds[:, code] = logit(chance.clip(least, 1 - least))
        return np.asarray(softmax(log_odds, axis=1).clip(2 * least / arms))

    def retention(self, observed: Flags) -> Floats:
        """The chance of having an outcome."""
        shares = group_means(observed, self._arm, self._features.weights)
        predicted = self.expected(1.0 * observed, "retention")
        chance = self._as_far_as_borne_out(predicted, shares, 1.0 * observed)
        return np.where(
            shares < 1, chance.clip(np.minimum(SETTINGS.least_chance, shares / 2), 1), 1
        )

    def _as_far_as_borne_out(self, predicted: Floats, shares: Floats, response: Floats) -> Floats:
        """Pull held-out chances toward each arm's share, unless the responses bear them out.

        A chance pattern, as among few clusters, would otherwise give wild inverse weights.
        """
        weights, deviation = self._weights * ~np.isnan(response), own(predicted - shares, self._arm)
        surplus = np.nan_to_num(response - shares[self._arm])
        products = sum_by_unit(weights * deviation * surplus, self._features.unit)
        agreement, error = products.sum(), np.linalg.norm(products) + 1e-12
        plausible_slope = (agreement + error) / (weights @ deviation**2 + 1e-12)
        kept = np.prod(np.clip([plausible_slope, agreement / error / SETTINGS.borne_out], 0, 1))
        return np.asarray(shares + kept * (predicted - shares))


def trimmed(weights: Floats) -> Floats:
    return np.asarray(weights.clip(max=SETTINGS.heaviest * np.median(weights[weights > 0])))


def own(by_arm: Floats, arm: Integers) -> Floats:
    """From (patients, arms, ...), each patient's values under the arm that they got."""
    return by_arm[np.arange(len(arm)), arm]
