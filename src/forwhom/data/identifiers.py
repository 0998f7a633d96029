"""Patients' identifiers, and rows that repeat a patient."""

import re
from typing import Any

import numpy as np
import pandas as pd

from forwhom.arrays import Flags, Floats, Integers
from forwhom.data import columns
from forwhom.errors import ForwhomError

IDENTIFIER = re.compile(
    r"id|(u?subj(ect)?|pat(ient)?|participant|person|record|pt?)[_. ]?(id|no|nr|number)(num)?"
    r"|subject|patient|participant|seqn",
    re.I,
)

_SAME_PATIENT = (
    0.9  # the share of repeats with the same arm and covariates, if they are one patient
)


def read(cells: "pd.Series[Any]", *, clustered: bool) -> "pd.Index[Any]":
    identifiers: pd.Index[Any] = pd.Index(cells)
    if absent := np.count_nonzero(identifiers.isna() | (identifiers == "")):
        raise ForwhomError(
            f"The identifier {cells.name!r} is empty in {absent:,} rows. Fill it in."
        )
    if identifiers.has_duplicates and not clustered:
        raise _repeated(cells.name, identifiers.duplicated().sum())
    if identifiers.dtype.kind == "f" and (identifiers % 1 == 0).all():
        return identifiers.map(columns.label_of)  # R, SAS and SPSS store whole numbers as floats
    return identifiers


def refuse_unnamed_repeats(whole: pd.DataFrame, kept: Flags, X: Floats, arm: Integers) -> None:
    """A column named like an identifier, whose repeats share their arm and covariates."""
    for position, name in enumerate(whole.columns):
        if IDENTIFIER.fullmatch(name):
            cells = whole.iloc[kept, position]
            repeats = (cells.duplicated() & cells.notna() & (cells != "")).to_numpy(bool)
            if repeats.any() and cells.nunique() > 1:
                rows = pd.DataFrame(X).assign(arm=arm, id=cells.to_numpy())
                if rows.duplicated()[repeats].mean() >= _SAME_PATIENT:
                    raise _repeated(name, repeats.sum())


def _repeated(name: object, count: int) -> ForwhomError:
    return ForwhomError(
        f"The identifier {name!r} repeats in {count:,} rows, which are then not independent. "
        f"Keep one row per patient, as with --where, or add --cluster {name}."
    )
