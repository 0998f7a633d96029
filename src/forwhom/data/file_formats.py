"""Workbooks, Parquet, and the files of SAS, Stata, SPSS and R, each as its tables by name."""

import csv
import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from forwhom.data.columns import label_of
from forwhom.data.text_files import parse_table

Tables = Mapping[str, pd.DataFrame | Callable[[], pd.DataFrame]]

_XPORT_RECORD = 80  # bytes


def _workbook(path: Path) -> Tables:
    from python_calamine import CalamineWorkbook

    def read(sheet: Any) -> pd.DataFrame:
        """By way of CSV, so that titles, notes and empty rows are passed in the same way."""
        text = io.StringIO()
        rows = sheet.to_python()
        csv.writer(text, lineterminator="\n").writerows(map(label_of, row) for row in rows)
        return parse_table(text.getvalue(), ",", path)

    with warnings.catch_warnings(action="ignore"), CalamineWorkbook.from_path(path) as book:
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    return {sheet.name: partial(read, sheet) for sheet in sheets if sheet.height}


def _parquet(path: Path) -> Tables:
    frame = pd.read_parquet(path)
    return {path.stem: frame.reset_index(drop=not any(frame.index.names))}


def _labelled(reader: str, path: Path) -> Tables:
    """A column takes its value labels if every value has one. Otherwise they are only notes."""
    import pyreadstat

    frame, metadata = getattr(pyreadstat, reader)(path)
    for name, labels in metadata.variable_value_labels.items():
        if frame[name].dropna().isin(list(labels)).all():
            frame[name] = frame[name].map(labels).astype("category")
    return {path.stem: frame}


def _xport(path: Path) -> Tables:
    # The format has no count of its rows, so a file cut short would read as a smaller trial.
    if path.stat().st_size % _XPORT_RECORD:
        raise ValueError("its last record is incomplete")
    return _labelled("read_xport", path)


def _r_objects(path: Path) -> Tables:
    import rdata

    with warnings.catch_warnings(action="ignore"):  # of each R class that it reads as its base
        content = rdata.read_rda(path, default_encoding="utf8")
    objects = content if isinstance(content, dict) else {path.stem: content}
    return {
        str(name): frame.reset_index(drop=True)
        for name, frame in objects.items()
        if isinstance(frame, pd.DataFrame)
    }


READERS: dict[str, Callable[[Path], Tables]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".sav", ".zsav"), partial(_labelled, "read_sav")),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _r_objects),
    ".dta": partial(_labelled, "read_dta"),
    ".sas7bdat": partial(_labelled, "read_sas7bdat"),
    ".xpt": _xport,
}
