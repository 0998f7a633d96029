"""Predictions for patients whom the model has not seen."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom import seeds
from forwhom.arrays import Flags, Floats, Integers
from forwhom.data.trial import Trial, require_two_arms
from forwhom.errors import ForwhomError, ForwhomWarning
from forwhom.estimators.base import EffectModel
from forwhom.inference import folds
from forwhom.inference.scores import per_patient
from forwhom.terms import mid_quantiles

FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """Predicted effects, each from a model that saw only the folds before the patient's own.

    Patients of fold 0 served only for training, and have no prediction.
    """

    predicted: Floats
    fold: Integers
    source: str

    @property
    def rows(self) -> Flags:
        return ~np.isnan(self.predicted)

    def by_fold(self) -> Iterator[Flags]:
        return (self.fold == number for number in np.unique(self.fold[self.rows]))

    @property
    def ranks(self) -> Floats:
        """Quantiles within each fold, since the folds' models differ in level and in spread."""
        ranks = np.full(len(self.fold), np.nan)
        for rows in self.by_fold():
            ranks[rows] = mid_quantiles(self.predicted[rows])
        return ranks

    def __repr__(self) -> str:
        return f"Predicted effects for {self.rows.sum():,} patients, {self.source}"


def sequential_folds(trial: Trial, random_state: int | None) -> Integers:
    return folds.deal(trial, FOLDS, seeds.generator(random_state, "sequential folds"))


def held_out(trial: Trial, model: EffectModel, *, random_state: int | None = None) -> HeldOut:
    """Refit copies of `model` on sequential folds, and predict each fold from those before it.

    Ordinary folds, where each trains on the others, make tests reject three times too often.
    Pass the result to `qini`, `autoc` or `effects_by_prediction` to fit the models only once.
    """
    require_two_arms(trial)
    fold = sequential_folds(trial, random_state)
    patients, predicted = trial.patients(), np.full(len(trial), np.nan)
    for number in range(1, FOLDS):
        fresh = type(model)(**model.get_params()) if _has_options(model) else copy.deepcopy(model)  # type: ignore[attr-defined]
        try:
            with warnings.catch_warnings(action="ignore", category=ForwhomWarning):
                fresh.fit(trial.subset(fold < number))
                predicted[fold == number] = _predict(fresh, patients[fold == number])
        except ForwhomError as error:
            # Too few patients so far: this fold only trains the later ones.
            if number == FOLDS - 1:
                raise ForwhomError(
                    f"The model fails on four fifths of the trial. {error}"
                ) from error
    return HeldOut(predicted, fold, f"by {type(model).__name__} on sequential held-out folds")


def as_held_out(trial: Trial, given: Any, random_state: int | None) -> HeldOut:
    """From a model, or from numbers that the user vouches were learned on other patients."""
    if isinstance(given, HeldOut):
        if len(given.fold) != len(trial):
            raise ForwhomError("These held-out predictions belong to another trial.")
        return given
    source = "as given"
    if isinstance(given, type):
        raise ForwhomError(f"Give a model, not its class: {given.__name__}().")
    if hasattr(given, "fit") and hasattr(given, "effects"):
        if not _learned_elsewhere(given, trial):
            return held_out(trial, given, random_state=random_state)
        source = f"by a {type(given).__name__} fitted on other patients"
        given = _predict(given, trial.patients())
    return HeldOut(per_patient(trial, given, "priorities"), np.ones(len(trial), int), source)


def _has_options(model: object) -> bool:
    return hasattr(model, "get_params")


def _predict(model: Any, patients: pd.DataFrame) -> Floats:
    return np.asarray(model.effects(patients)["estimate"], float)


def _learned_elsewhere(model: object, trial: Trial) -> bool:
    training = getattr(model, "trial_", None)
    if not isinstance(training, Trial):
        return False
    shared = [name for name in training.covariates if name in trial.covariates]
    ours, theirs = _fingerprints(trial, shared), _fingerprints(training, shared)
    seen = np.isin(ours, theirs)
    if seen.all() and len(ours) == len(theirs):
        return False
    if seen.any():
        raise ForwhomError(
            f"{seen.sum():,} of these {len(trial):,} patients match, in every value, one that the "
            "model was fitted on. Pass an unfitted model, to be judged on held-out folds; or, if "
            "they are truly other patients, pass model.predict(patients)."
        )
    return True


def _fingerprints(trial: Trial, covariates: list[str]) -> Integers:
    table = trial.patients()[covariates].set_axis(range(len(covariates)), axis="columns")
    rows = pd.util.hash_pandas_object(table.assign(y=trial.y, arm=trial.arm), index=False)
    return rows.to_numpy()
