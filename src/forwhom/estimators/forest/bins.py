"""Learn each column's bins from the training rows, and code any rows with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom import threads
from forwhom.arrays import Flags, Floats, Integers
from forwhom.kernels.binning import MOST_BINS, STEPS, assign_codes, find_edges

_MISSING_IN_TWIN = 0xFFFE
_CELLS_PER_TASK = 1 << 16  # fewer are not worth a thread


@dataclass(frozen=True)
class Bins:
    edges: Floats  # (columns, most edges)
    codes: Integers  # (columns, most edges)
    incomplete: Integers  # the columns with missing values; each gets a twin

    @classmethod
    def learn(cls, X: Floats) -> Self:
        rows, columns = X.shape
        bins = int(np.clip(np.sqrt(rows / 2), 32, MOST_BINS))
        code_at_rank = _code_at_rank(rows, bins)
        most = min(rows, bins * STEPS)
        edges, codes = np.empty((columns, most)), np.empty((columns, most), np.uint16)

        def learn_columns(part: slice) -> Flags:
            ordered = np.array(X[:, part].T, order="C")
            ordered.sort()
            find_edges(ordered, code_at_rank, bins, edges[part], codes[part])
            return np.asarray(np.isnan(ordered[:, -1]))

        incomplete = np.concatenate(threads.run_each(learn_columns, _column_parts(X)))
        return cls(edges, codes, np.flatnonzero(incomplete))

    @property
    def stepped(self) -> Flags:
        return np.asarray((self.codes % STEPS).any(axis=1))

    @property
    def origin(self) -> Integers:
        """For each coded column, the column of X that it comes from."""
        return np.concatenate([np.arange(len(self.edges)), self.incomplete])

    def code(self, X: Floats) -> Integers:
        """Codes (columns and twins, rows). Missing is lowest in a column, highest in its twin."""
        rows, columns = X.shape
        coded = np.empty((columns + len(self.incomplete), rows), np.uint16)

        def code_columns(part: slice) -> None:
            values, below = np.array(X[:, part].T, order="C"), np.empty(rows, np.uint32)
            assign_codes(values, self.edges[part], self.codes[part], below, coded[part])

        threads.run_each(code_columns, _column_parts(X))
        twins = coded[self.incomplete]
        coded[columns:] = np.where(twins == 0, _MISSING_IN_TWIN, twins)
        return coded


def _column_parts(X: Floats) -> list[slice]:
    if X.size <= _CELLS_PER_TASK:
        return [slice(0, X.shape[1])]
    return threads.batches(X.shape[1], _CELLS_PER_TASK // len(X))


def _code_at_rank(rows: int, bins: int) -> Integers:
    """Bins narrow toward both ends, where a skewed covariate changes fastest with rank."""
    quantile = (np.arange(rows) + 0.5) / rows
    position = 0.4 * quantile + 0.6 * np.arccos(1 - 2 * quantile) / np.pi
    return (STEPS + position * bins * STEPS).astype(np.uint16)
