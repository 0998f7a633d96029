"""Reversible jumps between sets of terms, with the coefficients integrated out."""

import numpy as np

from forwhom.arrays import Integers
from forwhom.kernels.bayes import proposals
from forwhom.kernels.bayes.layout import (
    EFFECT,
    MOST_TERMS,
    SPARE,
    Columns,
    Model,
    Noise,
    Observed,
    Posterior,
    Prior,
)
from forwhom.kernels.bayes.prior import role_of
from forwhom.kernels.bayes.proposals import copy_term, count_terms, log_birth
from forwhom.kernels.bayes.regression import Entrant, admit, condition, examine, log_evidence
from forwhom.kernels.bayes.shapes import are_alike, first_index, multiply_out, standardize
from forwhom.kernels.bayes.variates import accepts, choose
from forwhom.kernels.compiling import inline_routine, routine, signed
from forwhom.kernels.random import draw_below

# A move and its reverse have the same share.
_BIRTH, _DEATH, _ADD, _DROP, _RECODE, _NUDGE, _RESHAPE, _SWAP = range(8)
_SHARES = np.array([0.23, 0.23, 0.115, 0.115, 0.05, 0.12, 0.07, 0.07])


@routine
def jump(
    random: Integers,
    model: Model,
    prior: Prior,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
) -> None:
    move, size = choose(random, _SHARES), model.size[0]
    if move == _DEATH:
        _try_death(random, model, prior, posterior, columns.owner)
        return
    if move == _BIRTH and size < MOST_TERMS:
        role = signed(draw_below(random, 2))
        slot, ratio = size, proposals.new_term(random, model, prior, columns, role)
    elif move == _BIRTH or size == model.fixed:
        return
    elif move < _NUDGE:
        slot, ratio = _change_term(random, model, prior, columns, move)
    else:
        slot, ratio = _change_factor(random, model, prior, noise, columns, move)
    if ratio == -np.inf or _modifies_by_an_adjuster(model, columns):
        return
    entrant, gain = weigh(model, posterior, noise, columns, observed, slot)
    if accepts(random, ratio + gain):
        install(model, posterior, entrant, slot)


@inline_routine
def weigh(
    model: Model,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
    slot: int,
) -> tuple[Entrant, float]:
    """The spare term in place of the one in `slot`, if any, and the gain in log evidence."""
    term, values, size = model.terms[SPARE], posterior.design[SPARE], model.size[0]
    multiply_out(columns, model.factors[SPARE], term.order, values)
    standardize(term, values)
    center, gain, coded = term.center, term.gain, observed.coded[term.coding]
    for row in range(len(values)):
        values[row] = (values[row] - center) * gain * coded[row]
    entrant = examine(posterior, noise, observed.cells, values, term.variance, size, slot)
    lost = _evidence_for(model, posterior, slot) if slot < size else 0.0
    return entrant, log_evidence(entrant.mean, entrant.variance, term.variance) - lost


@inline_routine
def install(model: Model, posterior: Posterior, entrant: Entrant, slot: int) -> None:
    """Put the term last weighed in its slot."""
    if slot < model.size[0]:
        condition(posterior, model.size[0], slot, 0.0)
    model.size[0] = max(model.size[0], slot + 1)
    admit(posterior, entrant, model.size[0], slot)
    _move_term(model, posterior, SPARE, slot)


@inline_routine
def _modifies_by_an_adjuster(model: Model, columns: Columns) -> bool:
    count = 0
    for position in range(model.terms[SPARE].order):
        count += columns.modifying <= model.factors[SPARE, position].column < first_index(columns)
    return role_of(model.terms[SPARE]) == EFFECT and count > 0


@inline_routine
def _change_term(
    random: Integers, model: Model, prior: Prior, columns: Columns, move: int
) -> tuple[int, float]:
    slot = model.fixed + signed(draw_below(random, model.size[0] - model.fixed))
    copy_term(model, slot, SPARE)
    if move == _ADD:
        return slot, proposals.add_factor(random, model, prior, columns)
    if move == _DROP:
        return slot, proposals.drop_factor(random, model, prior, columns)
    return slot, proposals.recode(random, model, prior, columns)


@inline_routine
def _change_factor(
    random: Integers, model: Model, prior: Prior, noise: Noise, columns: Columns, move: int
) -> tuple[int, float]:
    """A change that no patient would notice is dropped, as its reverse is, before it costs time."""
    slot, position = _pick_factor(random, model)
    copy_term(model, slot, SPARE)
    if move == _NUDGE:
        information = len(noise.target) * max(noise.levels[0], noise.levels[1])
        ratio = proposals.nudge(random, model, columns, position, information)
    elif move == _RESHAPE:
        ratio = proposals.reshape(random, model, prior, columns, position)
    else:
        ratio = proposals.swap_factor(random, model, prior, columns, position)
    old, new = model.factors[slot, position], model.factors[SPARE, position]
    return slot, -np.inf if are_alike(columns, old, new, model.terms[slot].order) else ratio


@inline_routine
def _pick_factor(random: Integers, model: Model) -> tuple[int, int]:
    total = 0
    for slot in range(model.fixed, model.size[0]):
        total += model.terms[slot].order
    slot, position = model.fixed, signed(draw_below(random, total))
    while position >= model.terms[slot].order:
        slot, position = slot + 1, position - model.terms[slot].order
    return slot, position


@inline_routine
def _try_death(
    random: Integers, model: Model, prior: Prior, posterior: Posterior, owner: Integers
) -> None:
    role = signed(draw_below(random, 2))
    count = count_terms(model, role)
    if not count:
        return
    slot, passing = model.fixed - 1, signed(draw_below(random, count))
    while passing >= 0:
        slot += 1
        passing -= role_of(model.terms[slot]) == role
    ratio = log_birth(model, prior, owner, slot, count - 1) + _evidence_for(model, posterior, slot)
    if accepts(random, -ratio):
        condition(posterior, model.size[0], slot, 0.0)
        last = model.size[0] = model.size[0] - 1
        covariance = posterior.covariance
        for other in range(last):
            covariance[slot, other] = covariance[other, slot] = covariance[last, other]
        covariance[slot, slot], posterior.mean[slot] = covariance[last, last], posterior.mean[last]
        _move_term(model, posterior, last, slot)


@inline_routine
def _evidence_for(model: Model, posterior: Posterior, slot: int) -> float:
    variance = posterior.covariance[slot, slot]
    return log_evidence(posterior.mean[slot], variance, model.terms[slot].variance)


@inline_routine
def _move_term(model: Model, posterior: Posterior, source: int, destination: int) -> None:
    copy_term(model, source, destination)
    old, new = posterior.design[source], posterior.design[destination]
    for row in range(len(old)):
        new[row] = old[row]
