"""Ways to build a proposal in the spare slot.

Each returns the log of the Metropolis-Hastings ratio, less the likelihood's part; -inf if it has
nothing to propose.
"""

from typing import Any

import numpy as np

from forwhom.arrays import Integers
from forwhom.kernels.bayes import prior as priors
from forwhom.kernels.bayes.layout import (
    BOTH_ARMS,
    BUMP,
    CODINGS,
    EFFECT,
    MOST_FACTORS,
    SPARE,
    STEP,
    Columns,
    Model,
    Prior,
)
from forwhom.kernels.bayes.prior import log_bias, log_one_more, log_order, role_of
from forwhom.kernels.bayes.shapes import is_straight
from forwhom.kernels.bayes.variates import choose, normal
from forwhom.kernels.compiling import inline_routine, routine, signed
from forwhom.kernels.random import draw_below, draw_uniform


@routine
def copy_term(model: Model, source: int, destination: int) -> None:
    model.terms[destination] = model.terms[source]
    for position in range(model.terms[source].order):
        model.factors[destination, position] = model.factors[source, position]


@routine
def count_terms(model: Model, role: int) -> int:
    count = 0
    for slot in range(model.fixed, model.size[0]):
        count += role_of(model.terms[slot]) == role
    return count


@routine
def log_birth(model: Model, prior: Prior, owner: Integers, slot: int, others: int) -> float:
    """The ratio for adding the term of `slot` to `others` of its role."""
    role = role_of(model.terms[slot])
    total = log_one_more(role, others)
    for position in range(model.terms[slot].order):
        total += log_bias(prior, role, owner[model.factors[slot, position].column])
    return total


@inline_routine
def new_term(random: Integers, model: Model, prior: Prior, columns: Columns, role: int) -> float:
    term = model.terms[SPARE]
    term.coding = choose(random, prior.codings) if role == EFFECT else BOTH_ARMS
    term.variance, term.order = priors.draw_variance(random, prior.scale[role]), 1
    while term.order < MOST_FACTORS and draw_uniform(random) < prior.growth[role]:
        term.order += 1
    for position in range(term.order):
        _new_factor(random, prior, columns, role, model.factors[SPARE, position])
    return log_birth(model, prior, columns.owner, SPARE, count_terms(model, role))


@inline_routine
def nudge(
    random: Integers, model: Model, columns: Columns, position: int, information: float
) -> float:
    """A step in one of a factor's numbers that matter. Only a strong term gets short ones too.

    `information` is about the precision of a coefficient's estimate.
    """
    factor, lifted = model.factors[SPARE, position], model.terms[SPARE].order > 1
    straight = is_straight(columns, factor)
    shaping = 0 if straight else 2 if factor.kind == STEP or factor.kind == BUMP else 1
    if not shaping + lifted:
        return -np.inf
    strength = 1 + model.terms[SPARE].variance * information
    step = 0.4 * strength ** (-0.7 * draw_uniform(random)) * normal(random)
    number = signed(draw_below(random, shaping + lifted))
    if number == shaping:
        factor.lift = (factor.lift + step) % 1  # large lifts of either sign are nearly alike
    elif number == 0:
        factor.place = _reflected(factor.place + step)
    else:
        factor.width = _reflected(factor.width + 3 * step)
    return 0.0


@inline_routine
def reshape(random: Integers, model: Model, prior: Prior, columns: Columns, position: int) -> float:
    """Another shape of the same covariate."""
    factor, starts = model.factors[SPARE, position], columns.starts
    covariate = columns.owner[factor.column]
    width = starts[covariate + 1] - starts[covariate]
    factor.column = starts[covariate] + signed(draw_below(random, width))
    priors.draw_shape(random, prior.kinds[role_of(model.terms[SPARE])], factor)
    return 0.0


@inline_routine
def swap_factor(
    random: Integers, model: Model, prior: Prior, columns: Columns, position: int
) -> float:
    factor, role = model.factors[SPARE, position], role_of(model.terms[SPARE])
    leaving = log_bias(prior, role, columns.owner[factor.column])
    return _new_factor(random, prior, columns, role, factor) - leaving


@inline_routine
def add_factor(random: Integers, model: Model, prior: Prior, columns: Columns) -> float:
    term, factors = model.terms[SPARE], model.factors[SPARE]
    if term.order == MOST_FACTORS:
        return -np.inf
    if term.order == 1:  # a lone factor's lift has no bearing on the likelihood
        factors[0].lift = draw_uniform(random)
    role, position = role_of(term), signed(draw_below(random, term.order + 1))
    factors[term.order] = factors[position]
    term.order += 1
    growth = prior.growth[role]
    odds = log_order(growth, term.order) - log_order(growth, term.order - 1)
    return odds + _new_factor(random, prior, columns, role, factors[position])


@inline_routine
def drop_factor(random: Integers, model: Model, prior: Prior, columns: Columns) -> float:
    term, factors = model.terms[SPARE], model.factors[SPARE]
    if term.order == 1:
        return -np.inf
    role, position = role_of(term), signed(draw_below(random, term.order))
    leaving = log_bias(prior, role, columns.owner[factors[position].column])
    term.order -= 1
    factors[position] = factors[term.order]
    growth = prior.growth[role]
    return log_order(growth, term.order) - log_order(growth, term.order + 1) - leaving


@inline_routine
def recode(random: Integers, model: Model, prior: Prior, columns: Columns) -> float:
    """Another coding of the arms, which may take a term from the baseline to the effect or back."""
    term, factors = model.terms[SPARE], model.factors[SPARE]
    before, ratio = role_of(term), -priors.log_density(prior, columns, term, factors)
    term.coding = (term.coding + 1 + signed(draw_below(random, len(CODINGS) - 1))) % len(CODINGS)
    after = role_of(term)
    if after != before:
        term.variance *= prior.scale[after] / prior.scale[before]
        left, joined = count_terms(model, before), count_terms(model, after)
        ratio += log_one_more(after, joined) - log_one_more(before, left - 1)
        ratio += np.log((joined + 1) / left)
    return ratio + priors.log_density(prior, columns, term, factors)


@routine
def _new_factor(random: Integers, prior: Prior, columns: Columns, role: int, factor: Any) -> float:
    factor.column = priors.propose_column(random, prior.proposals[role], columns.starts)
    priors.draw_shape(random, prior.kinds[role], factor)
    return log_bias(prior, role, columns.owner[factor.column])


@inline_routine
def _reflected(value: float) -> float:
    return 1 - abs(value % 2 - 1)
