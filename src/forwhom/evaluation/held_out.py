"""Predictions for patients whom the model has not seen."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from forwhom.arrays import Flags, Floats, Integers
from forwhom.errors import ForwhomError, ForwhomWarning, NotApplicable
from forwhom.estimators.base import EffectModel, Estimator, fit_any
from forwhom.estimators.causal_forest import CausalForest
from forwhom.estimators.fingerprint import Fingerprint, row_keys
from forwhom.estimators.own_predictions import recognize
from forwhom.inference.scores import Scores, described_by, per_patient, scores
from forwhom.learners import folds
from forwhom.trial.memo import memoized
from forwhom.trial.trial import Trial, require_trial


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """Predicted effects, each from a model that saw only the folds before the patient's own.

    Patients of fold 0 served only for training, and have no prediction.
    """

    predicted: Floats
    fold: Integers
    source: str
    arm: Integers  # by which to notice another trial, or another order

    @property
    def rows(self) -> Flags:
        return ~np.isnan(self.predicted)

    @property
    def ranks(self) -> Floats:
        return folds.ranks_within(self.predicted, self.fold)

    def __repr__(self) -> str:
        return f"Predicted effects for {self.rows.sum():,} patients, {self.source}"


def held_out(trial: Trial, model: EffectModel, *, random_state: int | None = None) -> HeldOut:
    """Refit copies of `model` on sequential folds, and predict each fold from those before it.

    Ordinary folds, where each trains on the others, make tests reject three times too often.
    A model that was fitted on other patients is not refitted: it predicts them all as it is.
    Pass the result to `qini`, `autoc` or `effects_by_prediction` to fit the models only once.

    Example:
        >>> fw.qini(trial, fw.held_out(trial, fw.CausalForest()))
    """
    require_trial(trial)
    _refuse_class(model)
    _ = trial.analyzed_rows  # which refuses several arms without a contrast
    name, patients = type(model).__name__, trial.patients()
    if isinstance(model, Estimator) and not model._TAKES_A_DOSE:
        trial.require_arms(name)
    if learned_elsewhere(model, trial):
        return _as_given(trial, _predict(model, patients), f"by a {name} fitted on other patients")
    if hasattr(model, "_facts"):
        _warn_of_folds("This is the trial that the loaded model was fitted on")
    fold = folds.sequential(trial.unit, trial.arm, random_state)

    def predict(training: Flags, held: Flags) -> Floats:
        try:
            fit_any(fresh := unfitted(model), _part(trial, trial.compared, training.tobytes()))
            return _predict(fresh, patients[held])
        except ForwhomError as error:
            if (training | held).all():
                message = f"The model fails on four fifths of the trial. {error}"
                raise ForwhomError(message) from error
            return np.full(held.sum(), np.nan)  # too few so far: this fold only trains later ones

    with warnings.catch_warnings(action="ignore", category=ForwhomWarning):
        predicted = folds.cross_fit(predict, fold, in_order=True, at_once=False)
    return HeldOut(predicted, fold, f"by {name} on sequential held-out folds", trial.arm)


@memoized
def _part(trial: Trial, _contrast: object, rows: bytes) -> Trial:
    """Models that are compared share its pseudo-outcomes, and its chances of an outcome."""
    return trial.subset(np.frombuffer(rows, bool))


def scores_to_judge(trial: Trial | Scores, given: list[Any], random_state: int | None) -> Scores:
    """Numbers for the analyzed patients alone can be judged only on those."""
    scored = scores(trial, random_state=random_state)
    for each in given:
        if (described := described_by(scored.trial, each)) is not scored.trial:
            return scores(described, random_state=random_state)
    return scored


def as_held_out(
    trial: Trial, given: Any, random_state: int | None, *, out_of_bag: bool = False
) -> HeldOut:
    """From a model, or from numbers that were learned on other patients.

    With `out_of_bag`, which suits only a one-sided test, a forest's own effects are let through.
    """
    if isinstance(given, HeldOut):
        if not np.array_equal(given.arm, trial.arm):
            raise ForwhomError("These held-out predictions belong to another trial or order.")
        return given
    _refuse_class(given)
    if hasattr(given, "fit") and hasattr(given, "effects"):
        _require_same_estimand(given, trial)
        if not (out_of_bag and isinstance(given, CausalForest) and _fitted_in_place(given, trial)):
            return held_out(trial, given, random_state=random_state)
        predicted = np.full(len(trial), np.nan)
        predicted[trial.analyzed_rows] = given.predict()
        return HeldOut(predicted, np.ones(len(trial), int), "out of bag by CausalForest", trial.arm)
    own = recognize(trial.analyzed, per_patient(trial, given, "priorities")[trial.analyzed_rows])
    if own is None:
        return _as_given(trial, given, "as given")
    _require_same_estimand(own.model, trial)
    if out_of_bag and own.as_own and isinstance(own.model, CausalForest):
        return _as_given(trial, given, "out of bag by CausalForest")
    _warn_of_folds("These are a model's predictions for the patients that it was fitted on")
    return held_out(trial, own.model, random_state=random_state)


def learned_elsewhere(model: object, trial: Trial) -> bool:
    """False if it is unfitted, or was fitted on these patients. If on some, it is refused."""
    _require_same_estimand(model, trial)
    if not (isinstance(model, Estimator) and hasattr(model, "_about")):
        return False
    if _fitted_in_place(model, trial):
        return False
    about, known, trial = model._about, model._fingerprint, trial.analyzed
    with warnings.catch_warnings(action="ignore", category=ForwhomWarning):
        X, _ = about.encoding.encode(trial.patients())
    judged = Fingerprint.of(row_keys(X, about.encoding), trial.arm, trial.outcome.recorded)
    if known and known.patients == judged.patients:
        return False
    ranges = [np.fmin.reduce(X), np.fmax.reduce(X)]  # all that format 1 tells of its patients
    if known.overlaps(judged) if known else np.allclose(ranges, about.ranges, equal_nan=True):
        raise ForwhomError(
            "Some of these patients seem to be among those that the model was fitted on. Pass an "
            "unfitted model, to be judged on held-out folds; or, if they are truly other "
            "patients, pass model.predict(patients)."
        )
    return True


def _require_same_estimand(model: object, trial: Trial) -> None:
    if isinstance(model, CausalForest) and model.target == "compliers":
        raise NotApplicable(
            "A model is judged against the effects of assignment, which are smaller than the "
            'compliers\' where fewer comply. Judge a forest with target="all".'
        )
    about = getattr(model, "_about", None) if isinstance(model, Estimator) else None
    if about is not None and about.slopes != trial.dosed:
        raise ForwhomError(
            f"The model gives: {about.effect_label}. This trial gives: {trial.effect_label}. "
            "Use --dose for both, or for neither."
        )


def _fitted_in_place(model: object, trial: Trial) -> bool:
    own, seen = getattr(model, "sample_", None), trial.analyzed
    return (
        own is not None
        and np.array_equal(own.arm, seen.arm)
        and np.array_equal(own.recorded, seen.outcome.recorded)
    )


def _as_given(trial: Trial, values: Any, source: str) -> HeldOut:
    predicted = per_patient(trial, values, "priorities")
    return HeldOut(predicted, np.ones(len(trial), int), source, trial.arm)


def _warn_of_folds(cause: str) -> None:
    message = f"{cause}, which would flatter it. The model is judged on held-out folds instead."
    warnings.warn(message, ForwhomWarning, stacklevel=4)


def _refuse_class(model: Any) -> None:
    if isinstance(model, type):
        raise ForwhomError(f"Give a model, not its class: {model.__name__}().")


def unfitted(model: Any) -> Any:
    _refuse_class(model)
    if isinstance(model, BaseEstimator):
        return clone(model)
    if hasattr(model, "get_params"):
        return type(model)(**model.get_params())
    return copy.deepcopy(model)


def _predict(model: Any, patients: pd.DataFrame) -> Floats:
    if isinstance(model, Estimator):  # which then need not work out its intervals
        return model.predict(patients)
    return np.asarray(model.effects(patients)["estimate"], float)
