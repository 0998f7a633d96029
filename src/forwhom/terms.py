"""Encoded covariates as complete, standardized terms for a linear model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.data.encoding import Encoding


@dataclass(frozen=True)
class Terms:
    """An intercept, each column with its mean in the gaps, and markers of the covariates' gaps."""

    center: Floats
    scale: Floats
    gapped: Integers  # the first column of each covariate with missing values
    names: list[str]
    covariates: list[str | None]  # that each term belongs to

    @classmethod
    def learn(cls, X: Floats, encoding: Encoding) -> Self:
        missing = np.isnan(X)
        gaps = np.count_nonzero(missing, axis=0) if missing.any() else np.zeros(X.shape[1], int)
        # Measured from one of its values, a constant column comes out as exactly zero.
        anchor = np.nan_to_num(np.fmax.reduce(X, axis=0)) if gaps.any() else X[0]
        shifted = X - anchor
        np.putmask(shifted, missing, 0)
        present = np.maximum(len(X) - gaps, 1)
        mean = np.einsum("ij->j", shifted) / present
        scale = np.sqrt(np.maximum(np.einsum("ij,ij->j", shifted, shifted) / present - mean**2, 0))
        gapped = np.flatnonzero(gaps)
        gapped = gapped[np.searchsorted(encoding.owner, encoding.owner[gapped]) == gapped]
        markers = [f"{encoding.names[owner]} is missing" for owner in encoding.owner[gapped]]
        names = ["intercept", *encoding.column_names, *markers]
        owners = [encoding.names[owner] for owner in (*encoding.owner, *encoding.owner[gapped])]
        return cls(anchor + mean, np.where(scale > 0, scale, 1), gapped, names, [None, *owners])

    def expand(self, X: Floats) -> Floats:
        standard, missing = X - self.center, np.isnan(X)
        standard *= 1 / self.scale
        np.putmask(standard, missing, 0)
        return np.hstack([np.ones((len(X), 1)), standard, missing[:, self.gapped]])


def mid_quantiles(values: Floats) -> Floats:
    """Each value's rank as a share between 0 and 1. Ties share their middle rank."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[position] / len(values))
