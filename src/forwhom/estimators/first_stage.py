"""The first stage of an instrumental forest: how far the arm moves the treatment taken."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom import seeds
from forwhom.arrays import Floats
from forwhom.errors import ForwhomError
from forwhom.inference.compliers import SETTINGS, refuse_reversed
from forwhom.inference.estimate import Estimate
from forwhom.inference.sample import Sample
from forwhom.learners.forest.engine import Forest
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training

_SMOOTH = Settings(n_trees=200, ci_group_size=1, min_node_size=10)  # only intervals rest on it


@dataclass(frozen=True)
class FirstStage:
    arm: Floats  # centered, as is what was taken
    taken: Floats
    share: float  # of compliers

    @classmethod
    def of(cls, sample: Sample, arm: Floats, taken: Floats) -> Self:
        """A ratio for each patient is refused where even the whole trial's would be unstable."""
        fit = Estimate.regression(arm[:, None], taken, sample.weights, sample.unit)
        refuse_reversed(fit, sample.trial)
        share, se = fit.value.item(), fit.se.item()
        if share < np.sqrt(SETTINGS.strong) * se:
            raise ForwhomError(
                f"Compliance is too weak for effects patient by patient: the arm raises uptake by "
                f"{100 * share:.0f} points (standard error {100 * se:.0f}). Use "
                'average_effect(trial, target="compliers"), whose interval allows for that.'
            )
        return cls(arm, taken, share)

    def as_regression(
        self, sample: Sample, expected: Floats, random_state: int | None
    ) -> tuple[Floats, Floats]:
        """An outcome and a regressor whose slope is the compliers' effect: a control function.

        The regressor is the part of uptake that the arm explains. The rest leaves the outcome at
        the average effect's rate, so that an error in the compliers' local share hardly matters.
        """
        training, seed = Training.of(sample), seeds.derive(random_state, "share of compliers")
        forest = Forest.fit(training, self.taken, self.arm, _SMOOTH, seed)
        shares = forest.out_of_bag(training)
        explained = self.arm * np.nan_to_num(shares, nan=self.share).clip(0, 1)
        weighted = sample.weights * self.arm
        average = weighted @ (sample.y - expected) / (weighted @ self.taken)
        return sample.y - average * (self.taken - explained), explained
