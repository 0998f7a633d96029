"""The local linear correction of Friedberg, Tibshirani, Athey and Wager (2021).

The forest says who a patient's neighbours are. Among them, a ridge regression lets the outcome
and the effect slope along a few covariates, so the estimate follows a trend to the data's edge.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from forwhom import threads
from forwhom.arrays import Floats, Integers, aligned, slices
from forwhom.errors import ForwhomError
from forwhom.kernels.lanes import WIDTH
from forwhom.kernels.neighbours import (
    Members,
    Neighbours,
    find_neighbours,
    sum_products,
    weigh_by_products,
)
from forwhom.kernels.tiles import TILE
from forwhom.learners.forest.engine import Forest
from forwhom.learners.forest.training import Training
from forwhom.learners.least_squares import one_row_each

MOST_ROWS = 50_000  # each is numbered in 16 bits

_SLOPE_SPREAD = 9.0  # a local slope's prior variance, over the forest's variance along its column
_OUTCOME_SLOPE = 0.1  # the same for the outcome's residual, over that residual's variance


@dataclass(frozen=True)
class LocalLinear:
    forest: Forest
    members: Members
    table: Floats  # (groups, rows, lanes): the terms, those times the treatment, and the outcome
    scale: float  # of the outcome, which the table holds in standard units
    penalties: Floats  # (2 * terms), as for one neighbour

    @classmethod
    def fit(
        cls,
        forest: Forest,
        training: Training,
        terms: Floats,
        importance: Floats,
        outcome: Floats,
        treatment: Floats,
    ) -> Self:
        """`terms` (rows, 1 + columns) has an intercept, then standardized columns."""
        if len(terms) > MOST_ROWS:
            raise ForwhomError(
                f"The local linear correction takes at most {MOST_ROWS:,} patients. "
                "Leave it out, or use BayesianEffects."
            )
        plain = forest.out_of_bag(training)
        along = np.nanvar(plain) * _SLOPE_SPREAD * importance + 1e-12 * outcome.var()
        of_outcome = np.full(len(importance), 1 / _OUTCOME_SLOPE)
        penalties = np.concatenate([[1e-9], of_outcome, [1e-9], outcome.var() / along])
        scale = float(outcome.std()) or 1.0
        table = _in_lanes(np.column_stack([terms, terms * treatment[:, None], outcome / scale]))
        table, members = aligned(table.transpose(1, 0, 2)), _members(forest, training)
        return cls(forest, members, table, scale, penalties)

    def predict(self, terms: Floats, codes: Integers, units: Integers | None = None) -> Floats:
        """(2, rows): estimates and variances. Given their `units`, the rows are the trial's own."""

        def solve(rows: slice) -> Floats:
            neighbours = self._neighbours(codes[:, rows], None if units is None else units[rows])
            return self._solve(neighbours, np.hstack([0 * terms[rows], terms[rows]]))

        parts = threads.run_each(solve, slices(len(terms), TILE))
        return np.hstack([np.empty((2, 0)), *parts])

    def _solve(self, neighbours: Neighbours, contrast: Floats) -> Floats:
        """Each patient's ridge regression, its contrast, and that contrast's sandwich variance."""
        (count, size), groups = contrast.shape, len(self.table)
        sums = np.zeros((count, groups, groups * WIDTH, WIDTH), np.float32)
        sum_products(neighbours, self.table, sums)
        upper = np.triu(sums.transpose(0, 2, 1, 3).reshape(count, groups * WIDTH, -1)).astype(float)
        gram = (upper + np.triu(upper, 1).mT)[:, :size, :size]
        shape, unit = (count, len(self.members.unit)), self.members.unit
        squares = _sums_of_squares(sparse.csr_array(neighbours, shape))
        gram += np.where(squares > 0, squares, np.nan)[:, None, None] * np.diag(self.penalties)
        solved = np.linalg.solve(gram, np.stack([upper[:, :size, size], contrast], axis=2))
        coefficients, direction = solved[..., 0], solved[..., 1]
        residual = np.column_stack([-coefficients, np.ones(count)])
        direction = np.column_stack([direction, np.zeros(count)])
        weigh_by_products(neighbours, self.table, _in_lanes(residual), _in_lanes(direction))
        influences = sparse.csr_array(neighbours, shape)
        if not one_row_each(unit):
            influences = influences @ sparse.csr_array(
                (np.ones(len(unit)), unit, np.arange(len(unit) + 1))
            )
        estimate = np.sum(contrast * coefficients, axis=1)
        return np.array([self.scale * estimate, self.scale**2 * _sums_of_squares(influences)])

    def _neighbours(self, codes: Integers, units: Integers | None) -> Neighbours:
        leaves = self.forest.leaves(codes, *([] if units is None else [units])).T.copy()
        count, rows = len(leaves), len(self.members.unit)
        room = count * rows + 1
        found = Neighbours(
            np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(count + 1, np.int32)
        )
        own = np.full(count, -1) if units is None else units.astype(np.int64)
        find_neighbours(leaves, self.members, own, np.zeros(rows, np.float32), found)
        used = slice(found.starts[-1])
        return found._replace(weights=found.weights[used], rows=found.rows[used])


def _sums_of_squares(rows: Any) -> Floats:
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return np.asarray(squares.sum(axis=1), float)


def _in_lanes(values: Floats) -> Floats:
    """From (rows, columns) to (rows, groups, lanes)."""
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % WIDTH)])
    return np.ascontiguousarray(padded.reshape(len(values), -1, WIDTH), np.float32)


def _members(forest: Forest, training: Training) -> Members:
    """A tree's leaves are filled with the rows that it never drew, which keeps it honest."""
    units, weights = training.unit_of_row, training.weights.astype(np.float32)

    def of_rows(rows: slice) -> Any:
        return forest.membership(training.codes[:, rows], units[rows])[:, :-1]

    members = sparse.vstack(threads.run_each(of_rows, threads.batches(len(units), 1024))).T.tocsr()
    members.resize((len(forest.trees.moments), len(units)))  # the last leaf, which abstains
    starts, rows = members.indptr.astype(np.int64), members.indices.astype(np.uint16)
    return Members(starts, rows, 1 / (members @ weights).clip(1e-30), weights, units)
