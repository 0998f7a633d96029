"""Codes that mean missing: apply those declared, and refuse the plain ones that are not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.arrays import Floats
from forwhom.data import columns
from forwhom.errors import ForwhomError, suggest

_PLAIN = np.array([-9999, -999, -99, -9, 9, 99, 999, 9999])


@dataclass(frozen=True)
class MissingCodes:
    everywhere: frozenset[str] = frozenset()
    by_column: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, declared: Any, known: Collection[str]) -> Self:
        """From "CODE" for all columns and "COLUMN=CODE" for one. "COLUMN=" says it has none."""
        declared = declared.split(",") if isinstance(declared, str) else declared
        pairs = [entry.rpartition("=") for entry in columns.as_list(declared)]
        for name in {name.strip() for name, equals, _ in pairs if equals} - set(known):
            raise ForwhomError(
                f"--missing names {name!r}, which is no column. {suggest(name, known)}"
            )
        return cls(
            frozenset(columns.key_of(code) for _, equals, code in pairs if not equals),
            tuple((name.strip(), columns.key_of(code)) for name, equals, code in pairs if equals),
        )

    def __bool__(self) -> bool:
        return bool(self.everywhere or self.by_column)

    def blank(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        codes = self.everywhere | {code for name, code in self.by_column if name == cells.name}
        if not codes:
            return cells
        return cells.mask(cells.isin([v for v in cells.unique() if columns.key_of(v) in codes]))

    def refuse_undeclared(self, values: Floats, names: Sequence[str]) -> None:
        """In values (rows, columns): a plain code, repeated, far from its column's others."""
        extremes = np.array([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
        for end, position in np.argwhere((extremes[..., None] == _PLAIN).any(axis=-1)):
            code, name, cells = extremes[end, position], names[position], values[:, position]
            others = cells[(cells != code) & ~np.isnan(cells)]
            count = np.count_nonzero(cells == code)
            if count < 2 or not len(others) or not np.ptp(others) or (name, "") in self.by_column:
                continue
            if np.abs(others - code).min() > np.ptp(others) or code < 0 <= others.min():
                raise ForwhomError(
                    f"Column {name!r} has {code:g} in {count:,} rows, far from its other values, "
                    f"which looks like a code for missing. Add --missing {name}={code:g} if it "
                    f"is, or --missing {name}= if it is a real value."
                )
