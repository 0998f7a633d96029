"""One chain's sweeps."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes import prior as priors
from forwhom.kernels.bayes.clusters import draw_shifts, refresh_shifts
from forwhom.kernels.bayes.indices import UNUSED, move_indices, role_using
from forwhom.kernels.bayes.jumps import jump
from forwhom.kernels.bayes.layout import (
    Columns,
    Draws,
    Indices,
    Model,
    Noise,
    Observed,
    Posterior,
    Prior,
)
from forwhom.kernels.bayes.noise import draw_latent, draw_noise
from forwhom.kernels.bayes.regression import draw_coefficients, rebuild
from forwhom.kernels.bayes.settings import PROPOSALS
from forwhom.kernels.bayes.shapes import first_index
from forwhom.kernels.compiling import inline_routine, kernel, routine


@kernel
def sweep(
    random: Integers,
    model: Model,
    indices: Indices,
    prior: Prior,
    posterior: Posterior,
    noise: Noise,
    columns: Columns,
    observed: Observed,
    jumps: int,
    thinning: int,
    adapting: bool,
    draws: Draws,
) -> None:
    """Fill `draws`, with one after every `thinning` sweeps of `jumps` proposals."""
    terms = factors = 0
    for number in range(thinning * len(draws.sizes)):
        priors.learn_forms(random, model, columns, prior)
        priors.learn_covariates(random, model, columns.owner, prior)
        refresh_shifts(noise, observed.cells)
        rebuild(posterior, model, noise, observed.cells)
        move_indices(random, model, indices, posterior, noise, columns, observed)
        for _ in range(jumps):
            jump(random, model, prior, posterior, noise, columns, observed)
        draw_coefficients(random, posterior, model, noise.fitted)
        priors.learn_scales(random, model, prior)
        if len(noise.shrinkage):
            draw_shifts(random, noise, observed)
        if observed.binary:
            draw_latent(random, noise, observed)
        else:
            draw_noise(random, noise, observed, columns, prior)
        if adapting and number % PROPOSALS.sweeps_per_look == 0:
            _attend(prior, posterior, noise, columns, observed)
        if (number + 1) % thinning == 0:
            terms, factors = _record(model, noise, draws, number // thinning, terms, factors)
            _record_loadings(model, indices, columns, draws.loadings[number // thinning])


@inline_routine
def _record_loadings(model: Model, indices: Indices, columns: Columns, loadings: Floats) -> None:
    for number in range(columns.indices):
        used = role_using(model, first_index(columns) + number) != UNUSED
        for source in range(columns.modifying):
            loadings[number, source] = used * indices.loadings[number, source]


@inline_routine
def _record(
    model: Model, noise: Noise, draws: Draws, draw: int, terms: int, factors: int
) -> tuple[int, int]:
    draws.sizes[draw] = model.size[0]
    between = noise.components[0] + noise.components[1] if len(noise.shrinkage) else 0.0
    draws.attenuation[draw] = 1 / np.sqrt(1 + between)
    for position in range(len(noise.splits)):
        draws.splits[draw, position] = noise.splits[position]
    for slot in range(model.size[0]):
        draws.terms[terms + slot] = model.terms[slot]
        for position in range(model.terms[slot].order):
            draws.factors[factors] = model.factors[slot, position]
            factors += 1
    return terms + model.size[0], factors


@routine
def _attend(
    prior: Prior, posterior: Posterior, noise: Noise, columns: Columns, observed: Observed
) -> None:
    """Turn proposals toward the covariates along which either arm's residuals slope or bend."""
    scores, interest = posterior.weighted, prior.counts[0]
    information = total = 1e-300
    cap, usual = np.float32(2.5), np.float32(0.8)  # of a standardized column's size
    for row in range(len(scores)):
        scores[row] = noise.precision[row] * (noise.target[row] - noise.fitted[row])
        information += np.square(scores[row])
    for covariate in range(len(prior.attention)):
        strongest = 0.0
        for column in range(columns.starts[covariate], columns.starts[covariate + 1]):
            x, contrast = columns.values[column], observed.coded[1]
            slope = slope_apart = bend = bend_apart = np.float32(0)
            for row in range(len(scores)):
                line, size = x[row] * scores[row], (min(abs(x[row]), cap) - usual) * scores[row]
                slope, slope_apart = slope + line, slope_apart + line * contrast[row]
                bend, bend_apart = bend + size, bend_apart + size * contrast[row]
            strongest = max(strongest, float(np.square(slope) + 4 * np.square(slope_apart)))
            strongest = max(strongest, float(np.square(bend) + 4 * np.square(bend_apart)) / 0.36)
        interest[covariate] = np.exp(min(strongest / information / 2, 12.0))
        total += interest[covariate]
    for covariate in range(len(prior.attention)):
        change = interest[covariate] / total - prior.attention[covariate]
        prior.attention[covariate] += (1 - PROPOSALS.memory) * change
