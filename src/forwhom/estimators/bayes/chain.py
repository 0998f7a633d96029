"""One Markov chain: its state, and its sweeps in batches short enough to interrupt."""

import numpy as np

from forwhom.arrays import Floats, aligned, aligned_zeros
from forwhom.kernels.bayes import layout
from forwhom.kernels.bayes.layout import (
    MOST_FACTORS,
    MOST_TERMS,
    Columns,
    Draws,
    Indices,
    Model,
    Noise,
    Observed,
    Posterior,
    Prior,
)
from forwhom.kernels.bayes.settings import PRIOR, PROPOSALS
from forwhom.kernels.bayes.sweeping import sweep


class Chain:
    def __init__(
        self, columns: Columns, observed: Observed, seed: int, prior_scale: float = 1.0
    ) -> None:
        self._columns = columns._replace(values=aligned(columns.values))  # it writes its indices
        self._observed, self._random = observed, np.array([seed], np.uint64)
        self._model, self._posterior = _fixed_terms(columns, observed)
        self._prior = _first_prior(columns, prior_scale)
        self._noise = _first_noise(observed)
        self._indices = _first_indices(self._columns, observed, self._model, self._posterior)
        self._jumps = PROPOSALS.jumps

    def effort(self) -> int:
        """In proportion to a sweep's time: each proposal is weighed against each term."""
        return self._jumps * int(self._model.size[0])

    def advance(self, count: int, thinning: int, *, adapting: bool) -> Draws:
        """While `adapting`, the proposals follow the chain's past, so its draws must be dropped."""
        draws = Draws(
            np.empty(count * MOST_TERMS, layout.TERM),
            np.empty(count * MOST_TERMS * MOST_FACTORS, layout.FACTOR),
            np.empty(count, np.int64),
            np.empty(count),
            np.empty((count, layout.NOISE_SPLITS), layout.NOISE_SPLIT),
            np.empty((count, *self._indices.loadings.shape), np.float32),
        )
        state = self._model, self._indices, self._prior, self._posterior, self._noise
        data = self._columns, self._observed
        sweep(self._random, *state, *data, self._jumps, thinning, adapting, draws)
        terms = draws.terms[: draws.sizes.sum()].copy()
        factors = draws.factors[: terms["order"].sum()].copy()
        if adapting:
            more = int(PROPOSALS.jumps_per_factor * len(factors) / count)
            self._jumps = min(PROPOSALS.jumps + more, PROPOSALS.most_jumps)
        return draws._replace(terms=terms, factors=factors)


def _fixed_terms(columns: Columns, observed: Observed) -> tuple[Model, Posterior]:
    """The level, the average effect, and a line in any column that is in no covariate."""
    rows, extra = len(observed.outcome), np.arange(columns.starts[-1], len(columns.values))
    fixed = 2 + len(extra)
    terms = np.zeros(MOST_TERMS + 1, layout.TERM)
    factors = np.zeros((MOST_TERMS + 1, MOST_FACTORS), layout.FACTOR)
    terms[:fixed] = (0, PRIOR.fixed_variance, 0, 1, -1, 1, layout.BOTH_ARMS, 0)
    terms["coding"][1], terms["order"][2:fixed] = layout.CENTERED, 1
    factors["column"][2:fixed, 0], factors["direction"][2:fixed, 0] = extra, 1
    design = aligned_zeros((MOST_TERMS + 1, rows), np.float32)
    design[:2], design[2:fixed] = observed.coded[:2], columns.values[extra]
    posterior = Posterior(
        design,
        np.zeros(MOST_TERMS),
        np.zeros((MOST_TERMS, MOST_TERMS)),
        aligned_zeros((rows,), np.float32),
        np.zeros(MOST_TERMS + 1),
        np.zeros(MOST_TERMS),
    )
    return Model(terms, factors, np.array([fixed]), fixed), posterior


def _first_indices(
    columns: Columns, observed: Observed, model: Model, posterior: Posterior
) -> Indices:
    """Start with a line in each index, along the columns that the outcome, or the effect, follows.

    A chain drops a needless index within a few sweeps, but would seldom come upon a good one.
    """
    X, weights = columns.values[: columns.modifying], observed.weights
    rest = observed.outcome - observed.outcome.mean()
    loadings = np.zeros((columns.indices, len(X)))
    for coding, own in enumerate(loadings):
        own[:] = _standing_out(X @ (weights * observed.coded[coding] * rest).astype(np.float32))
        column, slot = columns.starts[-1] - columns.indices + coding, model.size[0]
        index = columns.values[column] = own.astype(np.float32) @ X
        if (spread := index.std()) > 1e-3:
            center, gain = index.mean(), 1 / spread
            limits = index.min(), index.max()
            model.terms[slot] = (0, PRIOR.scale_mean[coding], center, gain, *limits, coding, 1)
            model.factors[slot, 0] = (column, layout.LINE, 1, 0.5, 0.5, 0.5)
            line = posterior.design[slot] = (index - center) * gain * observed.coded[coding]
            rest = rest - line * (line @ rest) / (line @ line)
            model.size[0] += 1
    rows = (aligned_zeros(weights.shape, np.float32) for _ in range(2))
    return Indices(loadings, np.empty(len(X)), np.empty(len(X), bool), *rows)


def _standing_out(scores: Floats) -> Floats:
    """The largest scores, as a vector of length one."""
    least = np.sort(np.abs(scores))[-min(int(PRIOR.usual_loadings), len(scores)) // 2]
    kept = np.where(np.abs(scores) >= least, scores, 0).astype(float)
    return np.asarray(kept / (np.linalg.norm(kept) or 1))


def _first_prior(columns: Columns, prior_scale: float) -> Prior:
    simple = columns.two_valued[columns.starts[:-1]] & (np.diff(columns.starts) == 1)
    base, covariates = np.where(simple, 1, PRIOR.many_valued), len(simple)
    real = covariates - columns.indices
    base[real:] = PRIOR.index_share * base[:real].sum()
    scale_mean = np.array(PRIOR.scale_mean) * [1, prior_scale**2]
    even = np.tile(base / base.sum(), (2, 1))
    return Prior(
        scale=scale_mean.copy(),
        scale_mean=scale_mean,
        growth=np.empty(2),
        kinds=np.empty((2, len(layout.KINDS))),
        codings=np.empty(len(layout.CODINGS)),
        base=even[0].copy(),
        sources=np.full((2, 3), 1 / 3),
        favourites=even.copy(),
        attention=even[0].copy(),
        chances=even,
        proposals=np.empty((2, covariates + 1)),
        counts=np.empty((2, 3 + covariates)),
    )


def _first_noise(observed: Observed) -> Noise:
    """As if the terms explained nothing, so that the strongest are found first."""
    rows, clusters = len(observed.outcome), len(observed.cells) // 2
    splits = np.zeros(layout.NOISE_SPLITS, layout.NOISE_SPLIT)
    splits["column"] = layout.NO_COLUMN
    target = 2 * observed.outcome - 1 if observed.binary else observed.outcome
    return Noise(
        target=aligned(target),
        precision=aligned(observed.weights),
        fitted=aligned_zeros((rows,), np.float32),
        levels=np.ones(2),
        splits=splits,
        squares=np.empty(rows),
        relative=np.ones(rows),
        components=np.full(2, 0.05),
        cell_sums=np.zeros((clusters, 4)),
        shrinkage=np.zeros((clusters, 3)),
    )
