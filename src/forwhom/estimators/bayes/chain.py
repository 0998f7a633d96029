"""One Markov chain: its state, and its sweeps in batches short enough to interrupt."""

import numpy as np

from forwhom.kernels.bayes import layout, prior
from forwhom.kernels.bayes.layout import (
    MOST_FACTORS,
    MOST_TERMS,
    Columns,
    Draws,
    Model,
    Noise,
    Observed,
    Posterior,
    Prior,
)
from forwhom.kernels.bayes.sweeping import sweep

_FIXED_VARIANCE = 9.0  # of the coefficients that are always in
_JUMPS, _JUMPS_PER_FACTOR, _MOST_JUMPS = 30, 3, 400


class Chain:
    def __init__(self, columns: Columns, observed: Observed, seed: int) -> None:
        self._columns, self._observed = columns, observed
        self._random = np.array([seed], np.uint64)
        self._model, self._posterior = _fixed_terms(columns, observed)
        self._prior = _first_prior(columns)
        self._noise = _first_noise(observed)
        self._jumps = _JUMPS

    def advance(self, count: int, thinning: int, *, adapting: bool) -> Draws:
        """While `adapting`, the proposals follow the chain's past, so its draws must be dropped."""
        draws = Draws(
            np.empty(count * MOST_TERMS, layout.TERM),
            np.empty(count * MOST_TERMS * MOST_FACTORS, layout.FACTOR),
            np.empty(count, np.int64),
            np.empty(count),
            np.empty((count, layout.NOISE_SPLITS), layout.NOISE_SPLIT),
        )
        state = (self._random, self._model, self._prior, self._posterior, self._noise)
        sweep(*state, self._columns, self._observed, self._jumps, thinning, adapting, draws)
        terms = draws.terms[: draws.sizes.sum()].copy()
        factors = draws.factors[: terms["order"].sum()].copy()
        if adapting:
            self._jumps = min(_JUMPS + _JUMPS_PER_FACTOR * len(factors) // count, _MOST_JUMPS)
        return draws._replace(terms=terms, factors=factors)


def _fixed_terms(columns: Columns, observed: Observed) -> tuple[Model, Posterior]:
    """The level, the average effect, and a line in any column that is in no covariate."""
    rows, extra = len(observed.outcome), np.arange(columns.starts[-1], len(columns.values))
    fixed = 2 + len(extra)
    terms = np.zeros(MOST_TERMS + 1, layout.TERM)
    factors = np.zeros((MOST_TERMS + 1, MOST_FACTORS), layout.FACTOR)
    terms[:fixed] = (0, _FIXED_VARIANCE, 0, 1, -1, 1, layout.BOTH_ARMS, 0)
    terms["coding"][1], terms["order"][2:fixed] = layout.CENTERED, 1
    factors["column"][2:fixed, 0], factors["direction"][2:fixed, 0] = extra, 1
    design = np.empty((MOST_TERMS + 1, rows), np.float32)
    design[:2], design[2:fixed] = observed.coded[:2], columns.values[extra]
    posterior = Posterior(
        design,
        np.zeros(MOST_TERMS),
        np.zeros((MOST_TERMS, MOST_TERMS)),
        np.empty(rows),
        np.zeros(MOST_TERMS),
        np.zeros(MOST_TERMS),
    )
    return Model(terms, factors, np.array([fixed]), fixed), posterior


def _first_prior(columns: Columns) -> Prior:
    simple = columns.two_valued[columns.starts[:-1]] & (np.diff(columns.starts) == 1)
    base, covariates = np.where(simple, 1, prior.MANY_VALUED), len(simple)
    even = np.tile(base / base.sum(), (2, 1))
    return Prior(
        scale=prior.SCALE_MEAN.copy(),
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
    return Noise(
        target=2 * observed.outcome - 1 if observed.binary else observed.outcome.copy(),
        precision=observed.weights.copy(),
        fitted=np.zeros(rows),
        levels=np.ones(2),
        splits=splits,
        squares=np.empty(rows),
        relative=np.ones(rows),
        components=np.full(2, 0.05),
        cell_sums=np.zeros((clusters, 4)),
        shrinkage=np.zeros((clusters, 3)),
    )
