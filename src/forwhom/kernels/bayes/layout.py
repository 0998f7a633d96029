"""The arrays that describe the Bayesian model, its data and one chain's state.

The expected outcome is a sum of terms. A term is a coefficient, times a coding of the arms, times
a product of factors; a factor is a shape of one column or linear index, plus a constant.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forwhom.arrays import Flags, Floats, Integers

Records = NDArray[Any]

BASELINE, EFFECT = range(2)  # a term's role
LINE, STEP, HINGE, SQUARE, BUMP, EXPONENTIAL = KINDS = range(6)

# What a term is multiplied by under control and under treatment. All but the first make an effect.
CODINGS = np.array([[1, 1], [-0.5, 0.5], [0, 1], [-1, 0]], np.float32)
BOTH_ARMS, CENTERED = range(2)

MOST_TERMS = 250
MOST_FACTORS = 12
SPARE = MOST_TERMS  # the slot in which a proposal is built
KNOTS = 65  # quantiles kept of each column
NOISE_SPLITS = 6
NO_COLUMN = -1  # of a split that is not in use

# `place`, `width` and `lift` are uniform between 0 and 1 under the prior; see `shapes`.
FACTOR = np.dtype(
    [
        ("column", np.int32),
        ("kind", np.int16),
        ("direction", np.int16),
        ("place", np.float32),
        ("width", np.float32),
        ("lift", np.float32),
    ]
)
TERM = np.dtype(
    [
        ("coefficient", np.float64),
        ("variance", np.float64),  # of the coefficient, under the prior
        ("center", np.float32),  # of the product, over the trial's patients
        ("gain", np.float32),  # brings the centered product to a standard size
        ("low", np.float32),
        ("high", np.float32),
        ("coding", np.int32),
        ("order", np.int32),  # the number of factors
    ]
)
# The noise's precision is multiplied by `below` or `above`, by the side of a column's cut.
NOISE_SPLIT = np.dtype(
    [("column", np.int64), ("cut", np.float64), ("below", np.float64), ("above", np.float64)]
)


class Columns(NamedTuple):
    """Standardized columns. A covariate has one or more, next to each other.

    The last covariates are the indices, whose values are rewritten for each state of a chain.
    """

    values: Floats  # (columns, rows) float32
    quantiles: Floats  # (columns, KNOTS) float32
    two_valued: Flags  # (columns)
    starts: Integers  # (covariates + 1); a column past the last start is in no covariate
    owner: Integers  # (columns)
    modifying: int  # the first columns, which alone may enter the effect or an index
    indices: int


class Observed(NamedTuple):
    """Rows are sorted by cluster, and then by arm. Some of no weight may follow, as padding."""

    outcome: Floats  # (rows) standardized, or 0 and 1
    arm: Integers  # (rows)
    coded: Floats  # (codings, rows) float32
    weights: Floats  # (rows) the power of each row's likelihood
    cells: Integers  # (2 * clusters + 1) where each arm of each cluster starts; or just [0]
    binary: bool


class Model(NamedTuple):
    """The first `fixed` terms are always in: the level, the average effect, the propensity."""

    terms: Records  # (MOST_TERMS + 1)
    factors: Records  # (MOST_TERMS + 1, MOST_FACTORS)
    size: Integers  # (1) terms in use
    fixed: int


class Prior(NamedTuple):
    """What each role has learned of its terms. The first axis is the role."""

    scale: Floats  # (2) the typical variance of a coefficient
    scale_mean: Floats  # (2) its mean under the prior
    growth: Floats  # (2) the chance of one more factor
    kinds: Floats  # (2, KINDS)
    codings: Floats  # (CODINGS) of an effect's term
    base: Floats  # (covariates) their chances before any is favoured
    sources: Floats  # (2, 3) of a covariate: the base, the baseline's favourites, the effect's
    favourites: Floats  # (2, covariates)
    attention: Floats  # (covariates) where the residuals point; it shapes proposals only
    chances: Floats  # (2, covariates) the mixture of the sources
    proposals: Floats  # (2, covariates + 1) cumulative, from 0
    counts: Floats  # (2, 3 + covariates) scratch


class Indices(NamedTuple):
    loadings: Floats  # (indices, modifying columns)
    before: Floats  # (modifying columns) scratch: the loadings that a move started from
    scanned: Flags  # (modifying columns) scratch: those that it may change
    derivative: Floats  # (rows) float32 scratch: of the fit, in the index
    scores: Floats  # (rows) float32 scratch: the residuals times the noise's precision matrix


class Posterior(NamedTuple):
    """The coefficients' normal distribution, given the terms and the noise."""

    design: Floats  # (MOST_TERMS + 1, rows) float32
    mean: Floats  # (MOST_TERMS)
    covariance: Floats  # (MOST_TERMS, MOST_TERMS)
    weighted: Floats  # (rows) float32 scratch: a term times the noise's precision matrix
    products: Floats  # (MOST_TERMS + 1) scratch: of that with each term
    slopes: Floats  # (MOST_TERMS) scratch: of the proposal on the other terms


class Noise(NamedTuple):
    target: Floats  # (rows) float32: what the terms are fitted to
    precision: Floats  # (rows) float32
    fitted: Floats  # (rows) float32
    levels: Floats  # (2) each arm's precision
    splits: Records  # (NOISE_SPLITS)
    squares: Floats  # (rows) scratch: standardized residuals, squared
    relative: Floats  # (rows) the product of the splits' multipliers
    components: Floats  # (2) the variance between clusters, and between the arms of one
    cell_sums: Floats  # (clusters, 4) of precision in each arm, then of precision times residual
    shrinkage: Floats  # (clusters, 3) the covariance of a cluster's two shifts: 00, 01, 11


class Draws(NamedTuple):
    """Posterior draws of the model, end to end."""

    terms: Records
    factors: Records
    sizes: Integers  # (draws) terms in each
    attenuation: Floats  # (draws) of a probit, averaged over clusters
    splits: Records  # (draws, NOISE_SPLITS)
    # (draws, indices, modifying columns); zero for an index not in use
    loadings: Floats = np.empty((0, 0, 0), np.float32)
