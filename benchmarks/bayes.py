"""BayesianEffects, fit and predict with intervals, beside grf's causal forest."""

import time
import warnings

from scipy.special import expit

import forwhom as fw
from benchmarks.contenders import CONTENDERS, missing
from validation.samples import Recipe, constant, mixed, mostly_binary

# Its time depends on the effect: the more there is to learn, the longer the chains run.
_EFFECTS = {
    "constant": constant(1),
    "smooth": lambda X: 1 + X[:, 0] + expit(4 * X[:, 1]) + 0.5 * X[:, 2],
    "16 linear": lambda X: X[:, :16].sum(axis=1),
    "product of 4": lambda X: (1 + expit(2 * X[:, :4])).prod(axis=1),
}
_SHAPES = [(2000, 56, mostly_binary), (20_000, 30, mixed)]
_MOST_ROWS_FOR_GRF = 2000


def run(threads):
    print(
        "\nBayesianEffects with an estimated propensity: seconds to fit, and predict as many rows"
    )
    with_grf = not missing("grf")
    warm_up = Recipe("warm up", 100, 4, constant(1)).draw(0)
    _seconds(warm_up, warm_up.X, threads)
    for n, p, covariates in _SHAPES:
        for name, effect in _EFFECTS.items():
            recipe = Recipe(name, n, p, effect, covariates=covariates)
            sample, new = recipe.draw(0), recipe.new_patients(0, n).X
            seconds, convergence = _seconds(sample, new, threads)
            line = f"{n:6,} × {p} {name:13}{seconds:6.2f}  {convergence.sweeps} sweeps"
            if with_grf and n <= _MOST_ROWS_FOR_GRF:
                theirs = CONTENDERS["grf"](sample, new, 0, threads)[0]
                line += f"  grf {theirs:.2f}, ours {seconds / theirs:.2f} of that"
            print(line, flush=True)


def _seconds(sample, new, threads):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=fw.ForwhomWarning):
        model = fw.BayesianEffects(n_jobs=threads).fit(sample.trial())
    model.effects(new)
    return time.perf_counter() - start, model.convergence_
