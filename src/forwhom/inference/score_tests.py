"""Score tests of "the effect is constant" along any shape, and their joint null distribution.

Each unit contributes its weighted, centered score times the centered shape. Under the null a
contribution has mean zero, so flipping signs at random imitates the trials that might have been,
whatever the noise's variance and however the shapes are correlated (Hemerik, Goeman and Finos
2020).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc

from forwhom.arrays import Flags, Floats, Integers, aligned, aligned_zeros, slices
from forwhom.inference.null_scores import NullScore
from forwhom.inference.settings import SETTINGS
from forwhom.kernels.contributions import Null, Scratch, sum_contributions
from forwhom.learners.least_squares import one_row_each

_CELLS_AT_ONCE = 10**7  # shapes times patients, between chances to interrupt


class Tested(NamedTuple):
    z: Floats  # (shapes)
    loadings: Floats  # (shapes, bundles) of unit length; times random signs, they give null z
    spread: Floats  # (shapes) the fitted effect's standard deviation over patients, per unit of z

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    def take(self, shapes: slice | Integers) -> Self:
        return type(self)(*(field[shapes] for field in self))

    def averaged(self) -> Self:
        """One test from several of a hypothesis. However they depend, its variance is 1 at most."""
        z, loadings, spread = (field.mean(axis=0, keepdims=True) for field in self)
        return type(self)(z, loadings / (_length(loadings)[0] or 1), spread)


class ScoreTester:
    def __init__(self, null: NullScore) -> None:
        score, none = null.score, np.empty(0)
        study, in_study = np.empty(0, int), none
        if null.study is not None:
            study = null.study
            in_study = null.information / np.bincount(study, null.information)[study].clip(1e-300)
            score = score - in_study * np.bincount(study, score)[study]
        self._scale = float(score.std()) or 1.0  # for float32's sake
        self._precision, units = float(null.information.sum()), int(np.max(null.unit)) + 1
        self._null = Null(
            aligned(score / self._scale),
            aligned(null.information / self._precision),
            aligned(none if null.floor is None else null.floor / self._scale**2),
            np.array([] if one_row_each(null.unit) else null.unit, np.uint32),
            study.astype(np.uint32),
            aligned(in_study),
        )
        sizes = len(score), len(score), units, study.max(initial=0) + 1
        self._scratch = Scratch(*(aligned_zeros((size,), np.float32) for size in sizes))
        self.bundles = min(units, SETTINGS.most_bundles)

    def test(self, shapes: Floats | Flags) -> Tested:
        """For shapes (shapes, patients). One that is constant gets a z of 0."""
        return self._test(_as_factors(shapes), np.arange(len(shapes))[:, None])

    def test_products(self, factors: Floats | Flags, first: Integers, second: Integers) -> Tested:
        """Of each `first` row of factors (factors, patients) with its `second`."""
        values, pairs = _as_factors(factors), np.column_stack([first, second])
        parts = slices(len(pairs), _CELLS_AT_ONCE // values.shape[1] + 1)
        return Tested.join([self._test(values, pairs[part]) for part in parts])

    def _test(self, factors: Floats, shapes: Integers) -> Tested:
        loadings = np.zeros((len(shapes), self.bundles), np.float32)
        sums = np.empty((3, len(shapes)), np.float32)
        sum_contributions(factors, shapes, self._null, self._scratch, loadings, sums)
        variance, se, length = np.abs(sums[0]), np.sqrt(sums[1:].max(axis=0)), _length(loadings)
        usable = (variance > 1e-9) & (se > 0) & (length > 0)
        se, length, variance = np.where(usable, [se, length, variance], np.inf)
        spread = self._scale * np.where(usable, se, 0) / (self._precision * np.sqrt(variance))
        return Tested(loadings.sum(axis=1, dtype=float) / se, loadings / length[:, None], spread)

    def signs(self, draws: int, random: np.random.Generator) -> Floats:
        return 1 - 2 * random.integers(2, size=(self.bundles, draws), dtype=np.int8).astype(
            np.float32
        )


def _as_factors(values: Floats | Flags) -> Floats:
    return np.require(values, np.float32, ["C", "W"])


def _length(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("sr,sr->s", rows, rows)))


def with_null(tested: Tested, signs: Floats) -> Floats:
    """z (shapes, 1 + draws): the observed in the first column, then the null draws."""
    z = np.empty((len(tested.z), 1 + signs.shape[1]), np.float32)
    z[:, 0] = tested.z
    np.matmul(tested.loadings, signs, out=z[:, 1:])
    return z


def inverse_p(z: Floats) -> Floats:
    """About 1 / (two-sided p-value), exactly so far out, and far quicker to compute."""
    square = np.minimum(z * z, 120)  # float32 holds no more
    return np.asarray(np.exp(square / 2) * np.sqrt(1 + np.pi / 2 * square))


def joint_p_value(tested: Tested) -> float:
    """The chi-square test of all the shapes at once."""
    eigenvalues, directions = np.linalg.eigh((tested.loadings @ tested.loadings.T).astype(float))
    kept = eigenvalues > 1e-4
    statistic = np.sum((tested.z @ directions[:, kept]) ** 2 / eigenvalues[kept])
    return float(chdtrc(kept.sum(), statistic)) if kept.any() else 1.0
