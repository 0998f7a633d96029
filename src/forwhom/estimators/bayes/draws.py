"""Posterior draws of the terms, and their values for any patients."""

from collections.abc import Sequence

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.layout import (
    CODINGS,
    FACTOR,
    KNOTS,
    NOISE_SPLIT,
    TERM,
    Columns,
    Draws,
    Records,
)
from forwhom.kernels.bayes.predicting import add_terms
from forwhom.results import critical_value
from forwhom.schema import require, require_array, stored

ARMS = np.ascontiguousarray(CODINGS.T)
DIFFERENCE = np.diff(ARMS, axis=0)

NO_GAPS = np.empty((0, 2), np.int64)
_WIDEST_LEVEL = 0.99  # that the draws can resolve; beyond it, intervals grow as a normal's do
_GOLDEN = (np.sqrt(5) - 1) / 2

stored("draws", "terms factors sizes attenuation splits loadings")(Draws)


def joined(parts: Sequence[Draws]) -> Draws:
    # Naming the type spares NumPy a slow search for one that suits all the records.
    return Draws(*(np.concatenate(each, dtype=each[0].dtype) for each in zip(*parts, strict=True)))


def evaluate(draws: Draws, columns: Columns, outputs: Floats, gaps: Integers = NO_GAPS) -> Floats:
    """(outputs, draws, rows), for `ARMS` or their `DIFFERENCE`.

    Over the draws, a gap runs through its column's distribution, apart from other columns'.
    """
    _require_within_bounds(draws, columns, outputs, gaps)
    count, (width, rows) = len(draws.sizes), columns.values.shape
    filled = fillings(count, width) if len(gaps) else np.empty((0, 0))
    sums = np.zeros((len(outputs), count, rows), np.float32)
    add_terms(draws, columns, gaps, filled, outputs, np.empty(rows, np.float32), sums)
    columns.values[*gaps.T] = 0  # as they were: at the column's mean
    return sums


def fillings(draws: int, columns: int) -> Floats:
    """The quantile that a gap takes, in each draw and each column."""
    return np.outer(np.arange(1, draws + 1), np.sqrt(np.arange(columns) + _GOLDEN)) % 1


def _require_within_bounds(draws: Draws, columns: Columns, outputs: Floats, gaps: Integers) -> None:
    """Draws may come from a file, and the kernel checks no index."""
    terms, factors, width = draws.terms, draws.factors, len(columns.values)
    require_array(terms, TERM, int(draws.sizes.sum()))
    require_array(factors, FACTOR, int(terms["order"].sum()))
    require_array(draws.sizes, np.int64, None)
    require_array(columns.quantiles, np.float32, width, KNOTS)
    require_array(columns.two_valued, bool, width)
    require_array(gaps, np.int64, None, 2)
    for values, most in (
        (draws.sizes, len(terms)),
        (terms["order"], len(factors)),
        (terms["coding"], len(CODINGS) - 1),
        (factors["place"], 1),
        (gaps[:, 0], width - 1),
    ):
        require((values >= 0) & (values <= most))
    # An effect is evaluated without the propensity's column, which only the baseline uses.
    weights = outputs[:, terms["coding"]] * terms["coefficient"] * terms["gain"]
    used = factors["column"][np.repeat(weights.any(axis=0), terms["order"])]
    require((used >= 0) & (used < width))
    if columns.indices:
        require_array(draws.loadings, np.float32, len(draws.sizes), columns.indices, None)
        require(draws.loadings.shape[2] <= columns.starts[-1] - columns.indices)
        require(columns.starts[-1] <= width)


def one_term_each(terms: Records, factors: Records) -> Draws:
    """From factors as (terms, most factors)."""
    used, count = np.arange(factors.shape[1]) < terms["order"][:, None], len(terms)
    splits = np.empty((count, 0), NOISE_SPLIT)
    return Draws(terms, factors[used], np.ones(count, np.int64), np.ones(count), splits)


def opposite_pairs(random: np.random.Generator, draws: int, columns: int) -> Floats:
    """Normal draws whose columns have a mean of exactly zero and a variance of one."""
    half = random.standard_normal((draws // 2, columns))
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.stack([half, -half], axis=1).reshape(draws, columns)


def summarize(draws: Floats, level: float) -> Floats:
    """From (draws, rows): each row's mean, standard deviation and central interval."""
    stretch = max(critical_value(level) / critical_value(_WIDEST_LEVEL), 1)
    level, mean = min(level, _WIDEST_LEVEL), draws.mean(axis=0)[:, None]
    ordered = draws.T.copy()  # np.sort would keep the layout, and sort across it slowly
    ordered.sort()
    below, part = divmod(max((len(draws) + 1) * (1 - level) / 2 - 1, 0), 1)
    ends = ordered[:, [int(below), -1 - int(below)]], ordered[:, [int(below) + 1, -2 - int(below)]]
    interval = mean + stretch * (ends[0] + part * (ends[1] - ends[0]) - mean)
    return np.column_stack([mean, draws.std(axis=0, ddof=1), interval])
