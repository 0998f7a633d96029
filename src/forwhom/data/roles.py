"""Read the columns that have a role: the arm, the outcome, the weights and the clusters."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from forwhom.arrays import Floats, Integers
from forwhom.data import columns
from forwhom.data.columns import Labels
from forwhom.data.missing_codes import MissingCodes
from forwhom.errors import ForwhomError, quote

MOST_ARMS = 20

_MOST_LEVELS = 8  # of an outcome that may be meant as a category
_NO_AND_YES = [{"no", "yes"}, {"n", "y"}, {"false", "true"}, {"f", "t"}]
_CONTROL = re.compile(r"(\d[_ .-]*)?(placebo|control|untreated)( group| arm)?")


class Outcome(NamedTuple):
    values: Floats
    event: str | None  # what a binary outcome's 1 stands for


def read_arms(cells: "pd.Series[Any]", control: object, codes: MissingCodes) -> Labels:
    """Arms with the control first."""
    labels = columns.as_labels(cells)
    if len(labels.levels) > 2 and all(re.fullmatch(r"-?\d+", level) for level in labels.levels):
        numbers = np.array([*labels.levels, np.nan], float)[labels.codes]
        codes.refuse_undeclared(numbers[:, None], [str(cells.name)])
    if len(labels.levels) < 2:
        raise ForwhomError(
            f"The treatment column {cells.name!r} has only one arm ({quote(labels.levels)}). "
            "An effect needs treated and control patients: check the column and any filter."
            if labels.levels
            else f"The treatment column {cells.name!r} is empty. Name the column of the arms."
        )
    if len(labels.levels) > MOST_ARMS:
        raise ForwhomError(
            f"The treatment column {cells.name!r} has {len(labels.levels):,} values, and a trial "
            f"may have {MOST_ARMS} arms. Name the column of the arms, or group the doses."
        )
    first = _plain_control(labels) if control is None else labels.find(control)
    if first is None:
        problem = (
            "Which is the control is not plain"
            if control is None
            else f"No arm is called {control!r}"
        )
        raise ForwhomError(
            f"The arms in {cells.name!r} are {quote(labels.levels, MOST_ARMS)}. {problem}. "
            "Name the control arm with --control."
        )
    order = [first, *(code for code in range(len(labels.levels)) if code != first)]
    recoded = np.append(np.argsort(order), -1)
    return Labels(recoded[labels.codes], tuple(labels.levels[code] for code in order))


def _plain_control(labels: Labels) -> int | None:
    keys = [columns.key_of(level) for level in labels.levels]
    named = [code for code, key in enumerate(keys) if _CONTROL.fullmatch(key)]
    if len(named) == 1:
        return named[0]
    if set(keys) in _NO_AND_YES or keys == ["1", "-1"]:
        return keys.index(min(keys))
    return 0 if keys[0] == "0" and all(key.isdigit() for key in keys) else None


def read_outcome(cells: "pd.Series[Any]", positive: object) -> Outcome:
    events = columns.as_list(positive)
    values = None if events else columns.as_numbers(cells, required=_has_many_values(cells))
    if values is not None:
        absent = np.isnan(values)
        if ((values == 0) | (values == 1) | absent).all():
            return Outcome(values, "1")
        if not ((values == 1) | (values == 2) | absent).all() or not (values == 1).any():
            return Outcome(values, None)
    labels = columns.as_labels(cells)
    described = f"The outcome {cells.name!r} has the levels {quote(labels.levels)}"
    if len(labels.levels) < 2:
        raise ForwhomError(
            f"The outcome {cells.name!r} is constant: it has only {quote(labels.levels)}, and "
            "empty cells count as missing. Write out both levels, or name a column that varies."
        )
    if len(labels.levels) > 2 or len(events) > 1:
        raise ForwhomError(
            f"{described}, but must be a number or have two levels, one of them the event. "
            "Recode it; or, if a level means missing, say so with --missing."
        )
    keys = [columns.key_of(level) for level in labels.levels]
    plain = set(keys) in _NO_AND_YES or keys == ["0", "1"]
    event = labels.find(events[0]) if events else 1 if plain else None
    if event is None:
        unmatched = f", and no {events[0]!r}" if events else ""
        raise ForwhomError(f"{described}{unmatched}. Name the event with --positive.")
    return Outcome(np.where(labels.codes < 0, np.nan, labels.codes == event), labels.levels[event])


def _has_many_values(cells: "pd.Series[Any]") -> bool:
    return cells.dtype.kind in "biuf" or len(columns.as_labels(cells).levels) > _MOST_LEVELS


def read_weights(cells: "pd.Series[Any]") -> Floats:
    weights = np.asarray(columns.as_numbers(cells, required=True))
    if count := np.count_nonzero(~(weights >= 0)):
        raise ForwhomError(
            f"The weights {cells.name!r} are negative or missing for {count:,} patients. "
            "Give each patient a weight of zero or more."
        )
    return weights


def read_clusters(cells: "pd.Series[Any]") -> Integers:
    codes = columns.as_labels(cells).codes
    if count := np.count_nonzero(codes < 0):
        raise ForwhomError(
            f"The cluster {cells.name!r} is missing for {count:,} patients. Fill it in; "
            "a patient who belongs to no cluster can have a label of their own."
        )
    return codes


def read_propensity(cells: "pd.Series[Any]") -> Floats:
    propensity = np.asarray(columns.as_numbers(cells, required=True))
    if count := np.count_nonzero(~((propensity > 0) & (propensity < 1))):
        raise ForwhomError(
            f"The propensity {cells.name!r} is missing, or not strictly between 0 and 1, for "
            f"{count:,} patients. It is each patient's chance of getting the treatment."
        )
    return propensity


def read_identifiers(cells: "pd.Series[Any]", *, clustered: bool) -> "pd.Index[Any]":
    identifiers: pd.Index[Any] = pd.Index(cells)
    if absent := np.count_nonzero(identifiers.isna() | (identifiers == "")):
        raise ForwhomError(
            f"The identifier {cells.name!r} is empty in {absent:,} rows. Fill it in."
        )
    if identifiers.has_duplicates and not clustered:
        raise ForwhomError(
            f"The identifier {cells.name!r} repeats in {identifiers.duplicated().sum():,} rows, "
            f"which are then not independent. Keep one row per patient, or add "
            f"--cluster {cells.name}."
        )
    return identifiers
