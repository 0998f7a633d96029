"""Weighted least squares with sandwich errors: the core of every linear model here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import linalg, sparse

from forwhom.arrays import Flags, Floats, Integers

Errors = Literal["classical", "cluster", "jackknife"]

_DEPENDENT = 1e-9  # the share of a column's sum of squares left by those before it
_FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True)
class LeastSquares:
    """A fit on a design of full rank. Rows are held multiplied by the roots of their weights."""

    coefficients: Floats
    design: Floats
    residuals: Floats
    whitener: Floats  # design @ whitener has orthonormal columns
    n_rows: int  # of positive weight

    @classmethod
    def fit(cls, design: Floats, response: Floats, weights: Floats) -> Self:
        root = np.sqrt(weights)
        design, response = design * root[:, None], response * root
        factor = np.linalg.cholesky(design.T @ design)
        whitener = linalg.lapack.dtrtri(factor, lower=True)[0].T
        coefficients, residuals = np.zeros(design.shape[1]), response
        for _ in range(2):  # the second pass wins back the digits that the normal equations lose
            coefficients += whitener @ (whitener.T @ (design.T @ residuals))
            residuals = response - design @ coefficients
        return cls(coefficients, design, residuals, whitener, int(np.count_nonzero(weights)))

    @property
    def noise_variance(self) -> float:
        return float(self.residuals @ self.residuals) / (self.n_rows - len(self.coefficients))

    @property
    def bread(self) -> Floats:
        return self.whitener @ self.whitener.T

    def covariance(self, errors: Errors, unit: Integers) -> Floats:
        if errors == "classical":
            return self.noise_variance * self.bread
        influence = self.influence(errors, unit)
        return np.asarray(influence @ influence.T)

    def influence(self, errors: Errors, unit: Integers) -> Floats:
        """(coefficients, units): each unit's part in their errors.

        "cluster" is the sandwich with Stata's small-sample factor. "jackknife" inflates each
        unit's residuals by its leverage: it is HC3 when the units are single rows. Its columns are
        then in no unit's order, and serve only for a covariance.
        """
        basis = self.design @ self.whitener
        if errors == "cluster":
            units = len(np.unique(unit[basis.any(axis=1)]))
            factor = units / (units - 1) * (self.n_rows - 1) / (self.n_rows - basis.shape[1])
            scores = np.sqrt(factor) * sum_by_unit(basis * self.residuals[:, None], unit)
        else:
            scores = np.vstack(list(self._jackknife_scores(basis, unit)))
        return np.asarray(self.whitener @ scores.T)

    def covariance_by_group(self, group: Integers) -> Floats:
        """Classical errors, with a noise variance for each group of rows."""
        basis = self.design @ self.whitener
        freedom = np.bincount(group, basis.any(axis=1) - np.einsum("ij,ij->i", basis, basis))
        variances = np.bincount(group, self.residuals**2) / freedom
        influence = (basis * np.sqrt(variances)[group, None]) @ self.whitener.T
        return np.asarray(influence.T @ influence)

    def _jackknife_scores(self, basis: Floats, unit: Integers) -> Iterator[Floats]:
        sizes = np.bincount(unit)[unit]
        order = np.lexsort((unit, sizes))
        for size in np.unique(sizes):
            rows = order[sizes[order] == size].reshape(-1, size)
            directions, leverage, along = _leverage_directions(basis[rows], self.residuals[rows])
            # Where a unit alone determines a direction, its residual says nothing of the noise.
            alone = leverage > _FULL_LEVERAGE
            inflated = np.where(alone, 0, along / np.where(alone, 1, 1 - leverage))
            yield np.einsum("ud,udc->uc", inflated, directions)
            yield np.sqrt(self.noise_variance) * directions[alone]


def _leverage_directions(basis: Floats, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    """Rotate each unit's rows (units, rows, columns) to be orthogonal, and their residuals too."""
    if basis.shape[1] == 1:
        return basis, np.einsum("urc,urc->ur", basis, basis), residuals
    left, singular, right = np.linalg.svd(basis, full_matrices=False)
    return singular[..., None] * right, singular**2, np.einsum("urd,ur->ud", left, residuals)


def one_row_each(unit: Integers) -> bool:
    return bool(unit[-1] == len(unit) - 1 and (np.diff(unit) == 1).all())


def sum_by_unit(values: Floats, unit: Integers) -> Floats:
    """Add up the rows of `values` within each unit. Units are numbered from 0, with no gaps."""
    if one_row_each(unit):
        return values
    rows = np.arange(len(unit))
    return np.asarray(sparse.csr_array((np.ones(len(unit), values.dtype), (unit, rows))) @ values)


def group_means(values: Floats | Flags, group: Integers, weights: Floats | Flags) -> Floats:
    return np.asarray(
        np.bincount(group, weights * values) / np.bincount(group, weights).clip(1e-300)
    )


def pair_sums(values: Floats, unit: Integers) -> Floats:
    """For each column, the sum of its products over the ordered pairs of rows within a unit."""
    totals = np.sum(sum_by_unit(values, unit) ** 2, axis=0, dtype=float)
    return np.asarray(totals - np.sum(values**2, axis=0, dtype=float))


def independent_columns(design: Floats) -> Flags:
    """Which columns, taken in order, add to those kept before them."""
    gram = design.T @ design
    factor, failed = linalg.lapack.dpotrf(gram)
    if not failed and (np.diag(factor) ** 2 > _DEPENDENT * np.diag(gram)).all():
        return np.ones(len(gram), bool)
    kept, factor, rank = np.zeros(len(gram), bool), np.zeros((min(design.shape), len(gram))), 0
    for column in range(len(gram)):
        left = gram[column] - factor[:rank, column] @ factor[:rank]
        if left[column] > _DEPENDENT * gram[column, column]:
            factor[rank], kept[column] = left / np.sqrt(left[column]), True
            rank += 1
            if rank == len(factor):
                break
    return kept
