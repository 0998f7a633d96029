"""The prior on terms: its draws, its density, and what it learns from the terms in use."""

from typing import Any

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.layout import (
    BASELINE,
    BOTH_ARMS,
    EFFECT,
    MOST_FACTORS,
    Columns,
    Model,
    Prior,
    Records,
)
from forwhom.kernels.bayes.variates import choose, dirichlet, gamma
from forwhom.kernels.compiling import helper, routine, signed
from forwhom.kernels.random import draw_below, draw_uniform

# The chance of k terms is proportional to (k + 1) ** -SPARSITY[role] * DECAY ** k, and that
# of none is raised by NONE[role]: one effect for all is the commonest truth.
SPARSITY, DECAY, NONE = np.array([0.5, 0.3]), 0.95, np.array([1.0, 7.0])
# A coefficient is Student's t, and the square of its scale is gamma, in outcome SDs squared.
FREEDOM, SCALE_SHAPE, SCALE_MEAN = 3.0, 0.5, np.array([0.09, 0.03])
# Pseudo-counts.
GROWING, STOPPING = 0.6, 2.4
KIND_COUNTS = np.array([1.3, 0.6, 0.2, 0.2, 0.12])
CODING_COUNTS = np.array([0.0, 1.0, 0.4, 0.4])
SOURCE_COUNTS = np.array([[1.0, 1.0, 0.2], [1.0, 0.7, 1.0]])
CONCENTRATION = 2.0
# A covariate of many values can act in more ways than one of two, and is this much likelier.
MANY_VALUED = 2.5

_ATTENDED = 0.3  # the share of proposals that follow the residuals and not the prior


@helper
def role_of(term: Any) -> int:
    return BASELINE if term.coding == BOTH_ARMS else EFFECT


@helper
def log_one_more(role: int, count: int) -> float:
    """The prior odds of `count + 1` terms against `count`."""
    odds = DECAY * ((count + 1) / (count + 2)) ** SPARSITY[role]
    return float(np.log(odds if count else odds / NONE[role]))


@helper
def log_order(growth: float, order: int) -> float:
    stopping = np.log(1 - growth) if order < MOST_FACTORS else 0.0
    return float((order - 1) * np.log(growth) + stopping)


@routine
def log_density(prior: Prior, columns: Columns, term: Any, factors: Records) -> float:
    """Of the parts of a term whose prior depends on its role."""
    role = role_of(term)
    total = log_order(prior.growth[role], term.order)
    total += np.log(prior.codings[term.coding]) if role == EFFECT else 0.0
    for position in range(term.order):
        factor = factors[position]
        total += np.log(prior.chances[role, columns.owner[factor.column]])
        total += (
            0.0 if columns.two_valued[factor.column] else np.log(prior.kinds[role, factor.kind])
        )
    return total


@routine
def log_bias(prior: Prior, role: int, covariate: int) -> float:
    """A covariate's chance under the prior, over its chance of being proposed."""
    proposed = prior.proposals[role, covariate + 1] - prior.proposals[role, covariate]
    return float(np.log(prior.chances[role, covariate] / proposed))


@routine
def propose_column(random: Integers, cumulative: Floats, starts: Integers) -> int:
    share, low, high = draw_uniform(random), 0, len(cumulative) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if cumulative[middle] < share else (low, middle)
    return signed(starts[low]) + signed(draw_below(random, starts[low + 1] - starts[low]))


@routine
def draw_shape(random: Integers, kinds: Floats, factor: Any) -> None:
    factor.kind = choose(random, kinds)
    factor.direction = 1 if draw_uniform(random) < 0.5 else -1
    factor.place, factor.width = draw_uniform(random), draw_uniform(random)
    factor.lift = draw_uniform(random)


@helper
def draw_variance(random: Integers, scale: float) -> float:
    return scale * FREEDOM / 2 / gamma(random, FREEDOM / 2)


@routine
def learn_scales(random: Integers, model: Model, scale: Floats) -> None:
    """Each coefficient's prior variance, and then their typical size."""
    for role in range(2):
        shape, rate = SCALE_SHAPE, SCALE_SHAPE / SCALE_MEAN[role]
        for slot in range(model.fixed, model.size[0]):
            term = model.terms[slot]
            if role_of(term) == role:
                squares = FREEDOM * scale[role] + term.coefficient**2
                term.variance = squares / 2 / gamma(random, (FREEDOM + 1) / 2)
                shape, rate = shape + FREEDOM / 2, rate + FREEDOM / 2 / term.variance
        scale[role] = max(gamma(random, shape) / rate, 1e-8)


@routine
def learn_forms(random: Integers, model: Model, columns: Columns, prior: Prior) -> None:
    """How often terms have further factors, each kind of shape and each coding."""
    for coding in range(len(prior.codings)):
        prior.codings[coding] = CODING_COUNTS[coding]
    for role in range(2):
        growing, stopping, kinds = GROWING, STOPPING, prior.kinds[role]
        for kind in range(len(kinds)):
            kinds[kind] = KIND_COUNTS[kind]
        for slot in range(model.fixed, model.size[0]):
            term = model.terms[slot]
            if role_of(term) == role:
                growing, stopping = growing + term.order - 1, stopping + (term.order < MOST_FACTORS)
                prior.codings[term.coding] += role == EFFECT
                for position in range(term.order):
                    factor = model.factors[slot, position]
                    kinds[factor.kind] += not columns.two_valued[factor.column]
        grown = gamma(random, growing)
        prior.growth[role] = grown / (grown + gamma(random, stopping))
        dirichlet(random, kinds)
    dirichlet(random, prior.codings)


@routine
def learn_covariates(random: Integers, model: Model, owner: Integers, prior: Prior) -> None:
    """Credit each factor to the source of its covariate, then redraw the sources."""
    covariates = len(prior.attention)
    credits, counts = prior.counts[:, :3], prior.counts[:, 3:]
    for role in range(2):
        for covariate in range(covariates):
            counts[role, covariate] = CONCENTRATION * prior.base[covariate]
        for source in range(3):
            credits[role, source] = SOURCE_COUNTS[role, source]
    for slot in range(model.fixed, model.size[0]):
        role = role_of(model.terms[slot])
        for position in range(model.terms[slot].order):
            covariate = owner[model.factors[slot, position].column]
            base = prior.sources[role, 0] * prior.base[covariate]
            baseline = prior.sources[role, 1] * prior.favourites[BASELINE, covariate]
            effect = prior.sources[role, 2] * prior.favourites[EFFECT, covariate]
            drawn = draw_uniform(random) * (base + baseline + effect)
            source = int(drawn > base) + int(drawn > base + baseline)
            credits[role, source] += 1
            counts[max(source - 1, 0), covariate] += source > 0
    for role in range(2):
        for source in range(3):
            prior.sources[role, source] = credits[role, source]
        for covariate in range(covariates):
            prior.favourites[role, covariate] = counts[role, covariate]
        dirichlet(random, prior.sources[role])
        dirichlet(random, prior.favourites[role])
    _mix_sources(prior)


@helper
def _mix_sources(prior: Prior) -> None:
    covariates = len(prior.attention)
    for role in range(2):
        base, baseline, effect = prior.sources[role]
        prior.proposals[role, 0] = 0
        for covariate in range(covariates):
            chance = base * prior.base[covariate] + baseline * prior.favourites[BASELINE, covariate]
            chance += effect * prior.favourites[EFFECT, covariate]
            prior.chances[role, covariate] = chance
            proposed = chance + _ATTENDED * (prior.attention[covariate] - chance)
            prior.proposals[role, covariate + 1] = prior.proposals[role, covariate] + proposed
