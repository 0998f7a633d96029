"""The sampler's parts, against SciPy, dense linear algebra and its own prior."""

import numba
import numpy as np
import pytest
from scipy import stats

from forwhom.estimators.bayes.chain import Chain
from forwhom.estimators.bayes.draws import joined
from forwhom.estimators.bayes.views import Views
from forwhom.kernels.bayes import clusters, jumps, layout, prior, regression, variates


def _sampler(draw):
    @numba.njit
    def fill(state, parameter, values):
        for position in range(len(values)):
            values[position] = draw(state, parameter)

    return fill


@pytest.mark.parametrize(
    ("draw", "parameters", "law"),
    [
        (variates.gamma, (0.05, 0.7, 1.0, 40.0), stats.gamma),
        (variates.normal_above, (-6.0, -0.5, 0.0, 4.0), lambda bound: stats.truncnorm(bound, 99)),
    ],
    ids=["gamma", "truncated normal"],
)
def test_variates_follow_their_laws(draw, parameters, law):
    fill, values = _sampler(draw), np.empty(20_000)
    for parameter in parameters:
        fill(np.array([1], np.uint64), parameter, values)
        assert stats.kstest(values, law(parameter).cdf).pvalue > 1e-4


def _chain(weight, seed, cells=(0,), n=40):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.random(n) < 0.4, rng.lognormal(0, 1.5, n)])
    arm = np.arange(n) // 5 % 2
    y = X[:, 0] + arm * X[:, 1] + 0.5 * rng.normal(size=n)
    coded = np.ascontiguousarray(layout.CODINGS[:, arm])
    observed = layout.Observed(
        y, arm.astype(np.uint8), coded, np.full(n, weight), np.array(cells), False
    )
    return Chain(Views.learn(X, np.arange(4), 4).see(X).columns, observed, seed)


@numba.njit
def _jump_about(random, model, priors, posterior, noise, columns, observed):
    clusters.refresh_shifts(noise, observed.cells)
    regression.rebuild(posterior, model, noise, observed.cells)
    for _ in range(2000):
        jumps.jump(random, model, priors, posterior, noise, columns, observed)


def test_the_posterior_stays_exact_through_jumps_and_with_clusters():
    chain = _chain(1.0, 1, cells=range(0, 41, 5))
    chain.advance(20, 1, adapting=True)
    model, posterior, noise = chain._model, chain._posterior, chain._noise
    _jump_about(
        chain._random, model, chain._prior, posterior, noise, chain._columns, chain._observed
    )

    size, cell = model.size[0], np.arange(40) // 5
    between, within = noise.components
    covariance = np.diag(1 / noise.precision) + within * (cell[:, None] == cell)
    covariance += between * (cell[:, None] // 2 == cell // 2)
    design = posterior.design[:size].astype(float)
    weighted = np.linalg.solve(covariance, design.T).T
    expected = np.linalg.inv(weighted @ design.T + np.diag(1 / model.terms["variance"][:size]))
    assert size > 3
    np.testing.assert_allclose(posterior.covariance[:size, :size], expected, 1e-5, 1e-8)
    np.testing.assert_allclose(
        posterior.mean[:size], expected @ weighted @ noise.target, 1e-5, 1e-8
    )


def _summaries(draws):
    """For one chain: means of bounded statistics whose prior means are known."""
    draw = np.repeat(np.arange(len(draws.sizes)), draws.sizes)
    free, effect = draws.terms["order"] > 0, draws.terms["coding"] > 0
    counts = [np.bincount(draw, free & role) for role in (~effect, effect)]
    starts = np.cumsum(draws.terms["order"]) - draws.terms["order"]
    # One term from each draw, so that draws with many terms count no more than others.
    picked = np.flatnonzero(free & effect)
    rng = np.random.default_rng(0)
    picked = rng.permutation(picked)
    picked = picked[np.unique(draw[picked], return_index=True)[1]]
    terms, factors = draws.terms[picked], draws.factors[starts[picked]]
    return {
        "no effect terms": np.mean(counts[1] == 0),
        "over three effect terms": np.mean(counts[1] > 3),
        "over ten baseline terms": np.mean(counts[0] > 10),
        "one factor": np.mean(terms["order"] == 1),
        "centered": np.mean(terms["coding"] == layout.CENTERED),
        "small coefficient": np.mean(np.abs(terms["coefficient"]) < 0.1),
        "a line": np.mean(factors["kind"] == layout.LINE),
        "first covariate": np.mean(factors["column"] == 0),
        "low place": np.mean(factors["place"] < 0.2),
        "average effect under 3": np.mean(np.abs(draws.terms["coefficient"][~free & effect]) < 3),
    }


def test_with_the_data_switched_off_the_sampler_returns_its_prior():
    chains = [_chain(0.0, seed) for seed in range(24)]
    for chain in chains:
        chain._prior.attention[:] = [0.85, 0.05, 0.05, 0.05]  # proposals far from the prior
        chain.advance(1, 300, adapting=False)
    found = [_summaries(joined([chain.advance(200, 50, adapting=False)])) for chain in chains]

    counts = np.arange(layout.MOST_TERMS)
    baseline, effect = ((counts + 1.0) ** -power * prior.DECAY**counts for power in prior.SPARSITY)
    effect[0] *= prior.NONE[layout.EFFECT]
    rng, many = np.random.default_rng(0), 10**6
    scale = rng.gamma(prior.SCALE_SHAPE, prior.SCALE_MEAN[1] / prior.SCALE_SHAPE, many)
    coefficients = np.sqrt(scale) * rng.standard_t(prior.FREEDOM, many)
    expected = {
        "no effect terms": effect[0] / effect.sum(),
        "over three effect terms": effect[4:].sum() / effect.sum(),
        "over ten baseline terms": baseline[11:].sum() / baseline.sum(),
        "one factor": prior.STOPPING / (prior.STOPPING + prior.GROWING),
        "centered": prior.CODING_COUNTS[layout.CENTERED] / prior.CODING_COUNTS.sum(),
        "small coefficient": np.mean(np.abs(coefficients) < 0.1),
        "a line": prior.KIND_COUNTS[layout.LINE] / prior.KIND_COUNTS.sum(),
        "first covariate": prior.MANY_VALUED / (3 * prior.MANY_VALUED + 1),
        "low place": 0.2,
        "average effect under 3": 2 * stats.norm.cdf(1) - 1,
    }
    for name, value in expected.items():
        by_chain = [each[name] for each in found]
        assert stats.sem(by_chain) < 0.02, name
        assert abs(np.mean(by_chain) - value) < 4 * stats.sem(by_chain), name
