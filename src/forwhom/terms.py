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
        # Measured from one of its values, a constant column comes out as exactly zero.
        anchor = np.nan_to_num(np.fmax.reduce(X, axis=0))
        shifted = np.where(missing, 0, X - anchor)
        present = np.maximum(len(X) - missing.sum(axis=0), 1)
        mean = shifted.sum(axis=0) / present
        scale = np.sqrt(np.maximum(np.einsum("ij,ij->j", shifted, shifted) / present - mean**2, 0))
        gapped = np.flatnonzero(missing.any(axis=0) & (np.diff(encoding.owner, prepend=-1) != 0))
        markers = [f"{encoding.names[owner]} is missing" for owner in encoding.owner[gapped]]
        names = ["intercept", *encoding.column_names, *markers]
        owners = [encoding.names[owner] for owner in (*encoding.owner, *encoding.owner[gapped])]
        return cls(anchor + mean, np.where(scale > 0, scale, 1), gapped, names, [None, *owners])

    def expand(self, X: Floats) -> Floats:
        terms = np.ones((len(X), len(self.names)))
        standard = terms[:, 1 : 1 + X.shape[1]]
        np.divide(X - self.center, self.scale, out=standard)
        missing = np.isnan(X)
        standard[missing] = 0
        terms[:, 1 + X.shape[1] :] = missing[:, self.gapped]
        return terms


def mid_quantiles(values: Floats) -> Floats:
    """Each value's rank as a share between 0 and 1. Ties share their middle rank."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[position] / len(values))
