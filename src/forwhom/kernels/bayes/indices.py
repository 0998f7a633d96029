"""Linear indices: weighted sums of columns, which factors shape as they would a covariate.

The loadings have a spike-and-slab prior, and move with the coefficients integrated out. A Gibbs
scan of the model linearized in them makes the proposal; the reverse scan gives its ratio.
"""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.clusters import apply_precision
from forwhom.kernels.bayes.jumps import install, weigh
from forwhom.kernels.bayes.layout import (
    SPARE,
    Columns,
    Indices,
    Model,
    Noise,
    Observed,
    Posterior,
)
from forwhom.kernels.bayes.prior import role_of
from forwhom.kernels.bayes.proposals import copy_term
from forwhom.kernels.bayes.settings import PRIOR, PROPOSALS
from forwhom.kernels.bayes.shapes import combine, first_index, multiply_out
from forwhom.kernels.bayes.variates import accepts, gamma, normal
from forwhom.kernels.compiling import inline_routine, routine
from forwhom.kernels.random import draw_uniform

UNUSED = -1
_STEP = np.float32(0.02)  # of the index, for a derivative


@routine
def move_indices(
    random: Integers,
    model: Model,
    indices: Indices,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
) -> None:
    for number in range(len(indices.loadings)):
        loadings, column = indices.loadings[number], first_index(columns) + number
        role = role_using(model, column)
        if role == UNUSED:
            _draw_from_prior(random, loadings)
            combine(columns.values, loadings, columns.values[column])
            continue
        for _ in range(PROPOSALS.index_moves[role]):
            odds = _draw_log_odds(random, loadings)
            share, descending = 0.1 ** draw_uniform(random), draw_uniform(random) < 0.5
            for source in range(len(loadings)):
                indices.before[source] = loadings[source]
                indices.scanned[source] = draw_uniform(random) < share
            ratio = 0.0
            for back in range(2):
                _linearize(model, indices, posterior, noise, columns, observed, column)
                ratio += _scan(random, indices, loadings, noise, columns, odds, descending, back)
                if not back:
                    ratio += _refit(model, posterior, noise, columns, observed, loadings, column)
            if not accepts(random, ratio):
                for source in range(len(loadings)):
                    loadings[source] = indices.before[source]
                _refit(model, posterior, noise, columns, observed, loadings, column)


@routine
def role_using(model: Model, column: int) -> int:
    """The effect if any of its terms holds the column, else the baseline or UNUSED."""
    role = UNUSED
    for slot in range(model.fixed, model.size[0]):
        if _holds(model, slot, column):
            role = max(role, role_of(model.terms[slot]))
    return role


@inline_routine
def _holds(model: Model, slot: int, column: int) -> bool:
    count = 0
    for position in range(model.terms[slot].order):
        count += model.factors[slot, position].column == column
    return count > 0


@inline_routine
def _draw_from_prior(random: Integers, loadings: Floats) -> None:
    share = 1 - draw_uniform(random) ** (1 / _zeros_expected(loadings))
    for source in range(len(loadings)):
        loadings[source] = PRIOR.loading_sd * normal(random) if draw_uniform(random) < share else 0


@inline_routine
def _draw_log_odds(random: Integers, loadings: Floats) -> float:
    """Of a loading not being zero."""
    count = 0
    for source in range(len(loadings)):
        count += loadings[source] != 0
    zeros = _zeros_expected(loadings) + len(loadings) - count
    return float(np.log(gamma(random, 1.0 + count) / gamma(random, zeros)))


@inline_routine
def _zeros_expected(loadings: Floats) -> float:
    """The chance of a loading not being zero is beta, with 1 and this for its counts."""
    return max(len(loadings) / PRIOR.usual_loadings, 1.0)


@routine
def _linearize(
    model: Model,
    indices: Indices,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
    column: int,
) -> None:
    """At the coefficients' mean: the fit's derivative in the index, and the weighted residuals."""
    index, derivative, spare = columns.values[column], indices.derivative, posterior.design[SPARE]
    kept = posterior.weighted
    for row in range(len(index)):
        kept[row], derivative[row] = index[row], 0
        index[row] += _STEP
    for slot in range(model.fixed, model.size[0]):
        if _holds(model, slot, column):
            term, values = model.terms[slot], posterior.design[slot]
            multiply_out(columns, model.factors[slot], term.order, spare)
            center, gain, coded = term.center, term.gain, observed.coded[term.coding]
            weight = np.float32(posterior.mean[slot] / _STEP)
            for row in range(len(index)):
                derivative[row] += weight * (
                    (spare[row] - center) * gain * coded[row] - values[row]
                )
    combine(posterior.design, posterior.mean[: model.size[0]], spare)
    for row in range(len(index)):
        index[row], spare[row] = kept[row], noise.target[row] - spare[row]
    apply_precision(noise, observed.cells, spare, indices.scores)


@routine
def _scan(
    random: Integers,
    indices: Indices,
    loadings: Floats,
    noise: Noise,
    columns: Columns,
    log_odds: float,
    descending: bool,
    back: int,
) -> float:
    """Draw new loadings or, going `back`, retrace the way to the old ones and change nothing.

    Returns that direction's part of the log ratio: prior over proposal, or its inverse.
    """
    scores, derivative, precision = indices.scores, indices.derivative, noise.precision
    total, slab = 0.0, np.square(PRIOR.loading_sd)
    for step in range(len(loadings)):
        source = len(loadings) - 1 - step if descending != back else step
        if not indices.scanned[source]:
            continue
        x, now = columns.values[source], loadings[source]
        score = information = np.float32(0)
        for row in range(len(x)):
            slope = derivative[row] * x[row]
            score += slope * scores[row]
            information += slope * slope * precision[row]
        pull, variance = score + information * now, 1 / (information + 1 / slab)
        evidence = (pull * pull * variance + np.log(variance / slab)) / 2
        log_total = np.logaddexp(0.0, log_odds + evidence)
        if back:
            value = indices.before[source]
        else:
            nonzero = accepts(random, log_odds + evidence - log_total)
            value = pull * variance + np.sqrt(variance) * normal(random) if nonzero else 0.0
            loadings[source] = value
        total += log_total - value * (pull - information * value / 2)
        if value != now:
            change = np.float32(value - now)
            for row in range(len(x)):
                scores[row] -= change * precision[row] * derivative[row] * x[row]
    return -total if back else total


@routine
def _refit(
    model: Model,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
    loadings: Floats,
    column: int,
) -> float:
    """Bring the index and its terms up to the loadings. Returns the change in log evidence."""
    combine(columns.values, loadings, columns.values[column])
    total = 0.0
    for slot in range(model.fixed, model.size[0]):
        if _holds(model, slot, column):
            copy_term(model, slot, SPARE)
            entrant, gain = weigh(model, posterior, noise, columns, observed, slot)
            install(model, posterior, entrant, slot)
            total += gain
    return total
