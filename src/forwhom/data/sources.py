"""Find the covariates and each role's cells, in a table or in separate arrays."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from forwhom.data import columns
from forwhom.data.encoding import as_matrix
from forwhom.data.reading import as_frame, is_table
from forwhom.errors import ForwhomError, quote


class Source(NamedTuple):
    table: Any  # the covariates: a frame, or a matrix
    names: list[str]
    cells: dict[str, "pd.Series[Any]"]  # by role
    named_by_user: bool = True
    other_columns: tuple[str, ...] = ()
    path: Path | None = None


def from_table(data: Any, covariates: Any, roles: Mapping[str, Any]) -> Source:
    frame = as_frame(data)
    cells = {role: columns.column(frame, name, role) for role, name in _given(roles).items()}
    role_of = {str(values.name): role for role, values in reversed(cells.items())}
    if cells["outcome"].name == cells["treatment"].name:
        raise ForwhomError(
            f"Column {cells['outcome'].name!r} is both the outcome and the treatment. Name two."
        )
    names = columns.expand(covariates, list(frame.columns), list(role_of))
    if not names:
        candidates = [name for name in frame.columns if name and name not in role_of]
        raise ForwhomError(
            "Name the baseline covariates with --covariates. None is taken unasked, since many "
            f"columns follow randomization. The candidates are {quote(candidates, 200)}."
        )
    for name in names:
        columns.column(frame, name, "covariates")
        if role_of.get(name) in ("outcome", "treatment", "id"):
            raise ForwhomError(
                f"Column {name!r} is the {role_of[name]}. Leave it out of the covariates."
            )
    path = Path(data) if isinstance(data, str | os.PathLike) else None
    return Source(frame[names], names, cells, True, tuple(frame.columns), path)


def from_arrays(X: Any, covariates: Any, roles: Mapping[str, Any]) -> Source:
    given = _given(roles)
    _require_one_order({"covariates": X} | given)
    table = as_frame(X) if is_table(X) else as_matrix(X)
    if isinstance(table, pd.DataFrame):
        names = columns.expand(covariates, list(table.columns), ()) or list(table.columns)
    elif covariates is None:
        names = [f"x{number + 1}" for number in range(table.shape[1])]
    else:
        names = columns.as_list(covariates)
    width = len(names) if isinstance(table, pd.DataFrame) else table.shape[1]
    if width == 0 or not len(names) == len(set(names)) == width:
        raise ForwhomError(
            f"X has {width} columns and {len(set(names))} distinct names. "
            "Give at least one covariate, and one name for each."
        )
    cells = {role: _as_series(values, role, len(table)) for role, values in given.items()}
    return Source(table, names, cells, covariates is not None or isinstance(table, pd.DataFrame))


def _given(roles: Mapping[str, Any]) -> dict[str, Any]:
    for role in ("outcome", "treatment"):
        if roles[role] is None:
            raise ForwhomError(f"A trial needs its {role}.")
    return {
        role: value
        for role, value in roles.items()
        if value is not None and not (role == "propensity" and isinstance(value, Real))
    }


def _require_one_order(inputs: dict[str, Any]) -> None:
    """Arrays are matched by position, which is wrong for pandas objects sorted differently."""
    indexes = {r: v.index for r, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for role, index in list(indexes.items())[1:]:
        first_role, first = next(iter(indexes.items()))
        if not index.equals(first) and len(index) == len(first) and index.isin(first).all():
            raise ForwhomError(
                f"The {role} and the {first_role} list the same index in different orders. "
                "Sort them alike, or pass NumPy arrays to match them by position."
            )


def _as_series(values: Any, role: str, rows: int) -> "pd.Series[Any]":
    name = str(getattr(values, "name", None) or role)
    array = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.array(values)
    if array.shape not in ((rows,), (rows, 1)):
        raise ForwhomError(
            f"The {role} has shape {array.shape}, but X has {rows:,} rows. "
            "Give an array with one value per patient."
        )
    return pd.Series(array.reshape(rows), name=name, copy=False)
