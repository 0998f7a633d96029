"""A trial's rows as the forest kernels want them, prepared once for all of its forests."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.data.trial import Trial
from forwhom.errors import ForwhomError
from forwhom.estimators.forest.bins import Bins
from forwhom.kernels.layout import Predictors, Units

# A category with more levels than this offers a node a random few of them, so that it does not
# crowd the other covariates out of the draw.
_MOST_BUNDLES_PER_COVARIATE = 8


@dataclass(frozen=True)
class Training:
    bins: Bins
    codes: Integers  # (columns and twins, rows), for routing
    predictors: Predictors  # with the same codes row by row, for growing
    units: Units
    unit_of_row: Integers
    weights: Floats

    @classmethod
    def of(cls, trial: Trial, *, equalize_clusters: bool = False) -> Self:
        if equalize_clusters and trial.weighted:
            raise ForwhomError("Use either weights or equalize_cluster_weights, not both.")
        bins = Bins.learn(trial.X)
        codes = bins.code(trial.X)
        twin = np.arange(len(bins.edges), dtype=np.uint32)
        twin[bins.incomplete] = len(twin) + np.arange(len(bins.incomplete))
        predictors = Predictors(
            np.array(codes.T, order="C"), twin, bins.stepped, _bundle_starts(trial.encoding.owner)
        )
        sizes = np.bincount(trial.unit)
        units = Units(
            np.concatenate([[0], np.cumsum(sizes)]),
            np.argsort(trial.unit, kind="stable").astype(np.uint32),
            int(sizes.min() if equalize_clusters else sizes.max()),
        )
        return cls(bins, codes, predictors, units, trial.unit.astype(np.uint32), trial.weights)

    @property
    def n_units(self) -> int:
        return len(self.units.starts) - 1

    @property
    def n_bundles(self) -> int:
        return len(self.predictors.bundle_starts) - 1


def _bundle_starts(owner: Integers) -> Integers:
    widths = np.bincount(owner)[owner]
    within = np.arange(len(owner)) - np.searchsorted(owner, owner)
    bundle = within * np.minimum(widths, _MOST_BUNDLES_PER_COVARIATE) // widths
    first = (within == 0) | (np.diff(bundle, prepend=-1) != 0)
    return np.append(np.flatnonzero(first), len(owner)).astype(np.uint32)
