"""Turn whatever the user holds into a pandas frame."""

import csv
import io
import os
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import narwhals
import pandas as pd

from forwhom.errors import ForwhomError

LARGEST_FILE = 2 * 1024**3
_DELIMITERS = [",", ";", "\t", "|", " "]
_SAMPLE_LINES = 60


def is_table(data: object) -> bool:
    return isinstance(data, str | os.PathLike) or narwhals.dependencies.is_into_dataframe(data)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame with text for column names, from a pandas or polars frame or a path."""
    if isinstance(data, str | os.PathLike):
        frame = read_text_table(Path(data))
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif is_table(data):
        frame = narwhals.from_native(data, eager_only=True).to_pandas()
    else:
        raise ForwhomError(
            f"The data must be a pandas or polars frame or a file's path, not a "
            f"{type(data).__name__}. For arrays, use Trial.from_arrays."
        )
    return frame.set_axis([str(name).strip() for name in frame.columns], axis="columns")


def read_text_table(path: Path) -> pd.DataFrame:
    """Every cell of a delimited file as text, less the empty rows."""
    import clevercsv
    import pyarrow
    import pyarrow.csv

    text = _decode(path)
    sample = "".join(islice(io.StringIO(text), _SAMPLE_LINES))
    dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    if dialect is None or not dialect.delimiter:
        raise ForwhomError(
            f"{path.name} does not look like a table. Save it as CSV, with a header row."
        )
    try:
        header, skipped = _find_header(sample if sample == text else text, dialect.delimiter)
        positions = [str(position) for position in range(len(header))]
        table = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(column_names=positions, skip_rows=skipped),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(" \t" + dialect.delimiter) else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pyarrow.string())),
        )
    except (pyarrow.ArrowInvalid, csv.Error) as error:
        raise ForwhomError(
            f"{path.name} cannot be read as a table with a header and one row per patient. "
            f"Mend or remove this row: {error}"
        ) from error
    frame: pd.DataFrame = table.to_pandas().apply(lambda cells: cells.str.strip())
    frame = frame.set_axis(header, axis="columns")
    return frame[(frame != "").any(axis="columns")]


def _decode(path: Path) -> str:
    import charset_normalizer

    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ForwhomError(
                f"{path.name} is over the limit of {LARGEST_FILE // 1024**3} GB. "
                "Keep only the columns that the analysis needs."
            )
        decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
    except OSError as error:
        raise ForwhomError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if decoded is None:
        raise ForwhomError(f"{path.name} is not a text file. Save the table as CSV in UTF-8.")
    return io.StringIO(str(decoded).removeprefix("\ufeff"), newline=None).read()


_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def _find_header(text: str, delimiter: str) -> tuple[list[str], int]:
    """The header, and the number of lines up to its end. Titles and notes above it are passed."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    rows = [(row, reader.line_num) for row in islice(reader, _SAMPLE_LINES)]
    filled = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
    widths = Counter(len(row) for (row, _), count in zip(rows, filled, strict=True) if count)
    width = max(widths, key=lambda candidate: (widths[candidate], candidate), default=0)
    for (row, line), count in zip(rows, filled, strict=True):
        if count > max(filled) / 2 and len(row) >= width - 1:
            # R writes no name for its column of row names.
            return [""] * (width - len(row)) + row, line
    raise csv.Error("no row looks like a header")
