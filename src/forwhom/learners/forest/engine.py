"""A fitted regression, causal or instrumental forest: its estimates, variances and splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import erfcx

from forwhom import threads
from forwhom.arrays import Floats, Integers, aligned_zeros
from forwhom.kernels.lanes import WIDTH
from forwhom.kernels.layout import NEVER_EXCEEDED, TAKEN, TREATMENT, VOTES, Trees
from forwhom.kernels.routing import ROW_GROUP, find_leaves, sum_influences, sum_leaves
from forwhom.kernels.tiles import TILE
from forwhom.learners.forest import moments
from forwhom.learners.forest.buffers import lane_table
from forwhom.learners.forest.growing import grow
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training
from forwhom.schema import require, require_array, stored

IMPORTANCE_DEPTH = 4

_NEW_ROWS = np.empty(0, np.uint32)
_ROWS_PER_LEAF = 4
_FEWEST_LEAVES_PER_TASK, _MOST_LEAVES_PER_TASK = 1 << 19, 1 << 24

# From mean leaf moments (lanes, rows) and the rows' positions: a value and its gradient.
_Solver = Callable[[Floats, slice], tuple[Floats, Floats]]

stored("trees", "node_counts leaf_counts column threshold left_child leaf moments in_bag")(Trees)


class Estimates(NamedTuple):
    """NaN marks a row for which no tree, or no whole group of trees, has a say."""

    value: Floats
    variance: Floats


@stored("forest", "trees group_size causal center scale instrumented")
@dataclass(frozen=True)
class Forest:
    trees: Trees
    group_size: int
    causal: bool
    center: float
    scale: float
    instrumented: bool = False

    @classmethod
    def fit(
        cls,
        training: Training,
        outcome: Floats,
        treatment: Floats | None,
        settings: Settings,
        seed: int,
        taken: Floats | None = None,
    ) -> Self:
        """A causal forest on centered outcome and treatment; without one, a regression forest.

        Given what was `taken`, centered too, it is an instrumental forest for the effect of that.
        """
        causal = treatment is not None
        # The kernels add in float32, so they see the outcome in standard units.
        center = 0.0 if causal else float(np.median(outcome))
        scale = float(outcome.std()) or 1.0
        standard = replace(settings, imbalance_penalty=settings.imbalance_penalty / scale / scale)
        trees = grow(training, (outcome - center) / scale, treatment, taken, standard, seed)
        return cls(trees, settings.ci_group_size, causal, center, scale, taken is not None)

    def check(self) -> None:
        """Every row must go down its own tree, and end in one of that tree's leaves."""
        trees, total = self.trees, len(self.trees.column)
        for counts, most in ((trees.node_counts, total), (trees.leaf_counts, len(trees.moments))):
            require_array(counts, np.int64, len(trees.node_counts))
            require(counts > 0, counts <= most, counts.sum() <= most)
        for values, kind in zip(trees[2:6], ("u2", "u2", "u4", "u4"), strict=True):
            require_array(values, kind, int(trees.node_counts.sum()))
        require_array(trees.moments, np.float32, None, WIDTH)
        require_array(trees.in_bag, np.uint8, None, 0)
        require(type(self.group_size) is int and self.group_size > 0)
        require(len(trees.node_counts) % self.group_size == 0)
        sizes = trees.node_counts
        of_trees = np.array([np.cumsum(sizes) - sizes, sizes, trees.leaf_counts], np.uint32)
        first, nodes, leaves = np.repeat(of_trees, sizes, axis=1)
        node, child = np.arange(total, dtype=np.uint32) - first, trees.left_child
        ends = (child == node) & (trees.leaf < leaves)
        descends = (node < child) & (child < nodes - 1)
        require(np.where(trees.threshold == NEVER_EXCEEDED, ends, descends))

    def for_new_rows(self) -> Self:
        """Without the record of which patients each tree drew."""
        return replace(self, trees=self.trees.for_new_rows())

    def predict(self, codes: Integers, units: Integers = _NEW_ROWS) -> Floats:
        """Estimates for codes (columns, rows). Given the rows' `units`, they are out of bag."""
        value, _ = self._solve(codes, units, self._estimator(), spread=False)
        return self.center + self.scale * value

    def out_of_bag(self, training: Training) -> Floats:
        return self.predict(training.codes, training.unit_of_row)

    def predict_with_variance(self, codes: Integers, units: Integers = _NEW_ROWS) -> Estimates:
        value, sums = self._solve(codes, units, self._estimator(), spread=True)
        variance = _little_bags(sums, self.group_size)
        return Estimates(self.center + self.scale * value, self.scale**2 * variance)

    def debiased_errors(
        self, training: Training, outcome: Floats, treatment: Floats | None
    ) -> Floats:
        """Squared out-of-bag residuals, less the part that more trees would remove."""
        y = (outcome - self.center) / self.scale

        def solver(mean: Floats, rows: slice) -> tuple[Floats, Floats]:
            if treatment is None:
                fitted, gradient = moments.mean_outcome(mean)
            else:
                fitted, gradient = moments.fitted_outcome(mean, treatment[rows])
            return y[rows] - fitted, gradient

        each_tree = replace(self, group_size=1)
        residual, sums = each_tree._solve(training.codes, training.unit_of_row, solver, spread=True)
        trees = np.where(sums[0] > (5 if self.causal else 1), sums[0], np.nan)
        return np.asarray(self.scale**2 * (residual**2 - sums[2] / (trees * (trees - 1))))

    def split_importance(self, owner: Integers) -> Floats:
        """For each covariate, given each coded column's `owner`: its share of the top splits."""
        trees = self.trees
        nodes = roots = np.cumsum(trees.node_counts) - trees.node_counts
        shares = np.zeros((IMPORTANCE_DEPTH, owner.max() + 1))
        for depth in range(IMPORTANCE_DEPTH):
            splits = trees.threshold[nodes] != NEVER_EXCEEDED
            nodes, roots = nodes[splits], roots[splits]
            counts = np.bincount(owner[trees.column[nodes]], minlength=shares.shape[1])
            shares[depth] = counts / max(len(nodes), 1)
            left = roots + trees.left_child[nodes]
            nodes, roots = np.concatenate([left, left + 1]), np.tile(roots, 2)
        weights = np.arange(1.0, IMPORTANCE_DEPTH + 1) ** -2
        return np.asarray(np.average(shares, axis=0, weights=weights))

    def membership(self, codes: Integers, units: Integers = _NEW_ROWS) -> Any:
        """The same as `leaves`, as sparse (rows, leaves)."""
        leaves = self.leaves(codes, units).T
        starts = np.arange(len(leaves) + 1, dtype=np.int32) * leaves.shape[1]
        entries = (np.ones(leaves.size, np.float32), leaves.ravel().astype(np.int32), starts)
        return sparse.csr_array(entries, (len(leaves), len(self.trees.moments)))

    def leaves(self, codes: Integers, units: Integers = _NEW_ROWS) -> Integers:
        """(trees, rows), for a block. A tree that drew a row's unit gives the last leaf."""
        return self._padded_leaves(codes, units)[:, : codes.shape[1]]

    def _padded_leaves(self, codes: Integers, units: Integers) -> Integers:
        count, nodes = codes.shape[1], self.trees.node_counts
        tiles = aligned_zeros((-(-count // TILE), len(codes), TILE), np.uint16)
        for tile, start in zip(tiles, range(0, count, TILE), strict=True):
            tile[:, : count - start] = codes[:, start : start + TILE]
        leaves = np.empty((len(nodes), count + -count % ROW_GROUP), np.uint32)
        splits, narrow = np.empty(nodes.max(), np.uint16), aligned_zeros((TILE,), np.uint16)
        find_leaves(tiles, units, self.trees, splits, narrow, leaves)
        return leaves

    def _estimator(self) -> _Solver:
        if not self.causal:
            return lambda mean, _rows: moments.mean_outcome(mean)
        return lambda mean, _rows: moments.effect(mean, TAKEN if self.instrumented else TREATMENT)

    def _solve(
        self, codes: Integers, units: Integers, solver: _Solver, *, spread: bool
    ) -> tuple[Floats, Floats]:
        """Each row's value and, if asked, `sum_influences`' three sums. Works block by block."""
        trees, total = self.trees, codes.shape[1]
        value, sums = np.empty(total), np.empty((3, total if spread else 0))

        def solve_block(rows: slice) -> None:
            leaves = self._padded_leaves(codes[:, rows], units[rows])
            count, padded = rows.stop - rows.start, leaves.shape[1]
            table = lane_table(padded)
            sum_leaves(trees.moments, leaves, table)
            summed = table[:count].T.astype(float, order="C")
            with np.errstate(invalid="ignore", divide="ignore"):
                value[rows], gradient = solver(summed / summed[VOTES], rows)
            if spread:
                table[:count], influences = gradient.T, lane_table(padded)
                sum_influences(trees.moments, leaves, table, self.group_size, influences)
                sums[:, rows] = influences[:count, :3].T

        # A block reads the whole forest, so a forest of large trees takes more rows at a time.
        n_trees = len(trees.node_counts)
        wanted = max(len(trees.moments) * _ROWS_PER_LEAF, _FEWEST_LEAVES_PER_TASK)
        largest = max(min(wanted, _MOST_LEAVES_PER_TASK) // n_trees // TILE, 1) * TILE
        threads.run_each(solve_block, threads.batches(total, largest))
        return value, sums


def _little_bags(sums: Floats, size: int) -> Floats:
    """The variance between groups less that within them, kept positive by a flat prior."""
    groups = np.where(sums[0] > 0, sums[0], np.nan)
    between, total = sums[1] / (groups * size**2), sums[2] / (groups * size)
    noise = (total - between) / (size - 1)
    debiased = between - noise
    error = np.maximum(np.maximum(between, noise) * np.sqrt(2 / groups), 1e-30)
    hazard = np.sqrt(2 / np.pi) / erfcx(-debiased / error / np.sqrt(2))
    return np.asarray(debiased + error * hazard)
