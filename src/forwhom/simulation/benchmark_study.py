"""Designs on which to judge per-patient estimators, beyond those of the two papers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from forwhom.arrays import Floats, Integers
from forwhom.simulation.designs import Covariates, Design
from forwhom.simulation.gong_study import gong
from forwhom.simulation.study import Study
from forwhom.simulation.thesis_study import thesis

_METHODS = ["linear_hc3", "forest", "bayes"]
# form, n (of which half train), and the numbers of normal, Bernoulli and nuisance columns
_FROM_THESIS = {
    "no effect, 40 nuisance": ("linear", 500, 0, 0, 40),
    "linear 1+1, 10 nuisance": ("linear", 1000, 1, 1, 10),
    "linear 8+8, 40 nuisance, small": ("linear", 500, 8, 8, 40),
    "linear 8+8, 40 nuisance, large": ("linear", 4000, 8, 8, 40),
    "sum of 8 sigmoids": ("sum", 4000, 8, 0, 0),
    "product of 4 sigmoids": ("product", 2000, 4, 0, 10),
    "product of 8 sigmoids": ("product", 2000, 8, 0, 10),
}


def benchmark(replicates: int = 20, seed: int | None = None) -> Study:
    """Hard cases from both papers, two other published designs, and designs like real trials."""
    designs = [*_from_the_papers(), *_published(), *_trial_like()]
    return Study(designs, _METHODS, replicates, seed, "Per-patient estimators on many designs")


def _relabelled(design: Design, family: str, name: str, **changes: Any) -> Design:
    return replace(design, labels={"family": family, "design": name}, methods=None, **changes)


def _from_the_papers() -> Iterator[Design]:
    def scenario(study: Study, *values: Any) -> Design:
        return next(each for each in study.designs if tuple(each.scenario.values()) == values)

    printed, steep, gongs = thesis(), thesis(slope=20, center=1 / 3), gong()
    for name, values in _FROM_THESIS.items():
        yield _relabelled(scenario(printed, *values), "thesis", name)
    product = scenario(steep, "product", 2000, 8, 0, 10)
    yield _relabelled(product, "thesis", "product of 8 steep sigmoids")
    for model, n in (("I", 2000), ("II", 2000), ("III", 2000), ("IV", 500)):
        yield _relabelled(scenario(gongs, "main", model, n, 0.5), "gong", f"model {model}")
    third = scenario(gongs, "main", "III", 2000, 0.5)
    half = partial(_scaled, 0.5, third.effect)
    baseline = partial(_with_half_restored, third.baseline, half)
    yield _relabelled(third, "gong", "model III, half the effect", effect=half, baseline=baseline)


def _scaled(factor: float, function: Any, X: Floats) -> Any:
    return factor * function(X)


def _with_half_restored(baseline: Any, effect: Any, X: Floats) -> Any:
    return baseline(X) + effect(X) / 2


def _published() -> Iterator[Design]:
    def steep_product(X: Floats) -> Any:
        return (1 + expit(20 * (X[:, :2] - 1 / 3))).prod(axis=1)

    def tian_effect(X: Floats) -> Any:
        return 2 * (0.4 + 0.8 * X[:, :4] @ [1, -1, 1, -1] + 0.8 * X[:, 0] * X[:, 1])

    yield Design(
        n=2000,
        covariates=Covariates(uniform=6),
        effect=steep_product,
        baseline=lambda X: -steep_product(X) / 2,
        labels={"family": "published", "design": "Wager and Athey 2018"},
    )
    yield Design(
        n=500,
        covariates=Covariates(normal=50),
        effect=tian_effect,
        baseline=lambda X: (1 + X[:, 2:10].sum(axis=1) / 2) ** 2 / 6 - tian_effect(X) / 2,
        noise=np.sqrt(2),
        labels={"family": "published", "design": "Tian et al. 2014"},
    )


def _clinical(random: np.random.Generator, n: int) -> Floats:
    """16 correlated columns: 6 symmetric, 3 skewed, 2 graded, and 5 binary down to 3%."""
    X = Covariates(normal=16, correlation=0.25)(random, n)
    X[:, 6:9] = np.exp(X[:, 6:9] * [0.5, 0.8, 1.0])
    X[:, 9:11] = np.digitize(X[:, 9:11], [-0.8, 0.1, 0.9, 1.6])
    X[:, 11:] = X[:, 11:] > [0, 0.4, 0.85, 1.3, 1.9]
    return X


def _plain_prognosis(X: Floats) -> Any:
    return 0.6 * X[:, 0] - 0.3 * X[:, 3] + 0.4 * np.log(X[:, 7]) + 0.2 * X[:, 9] + 0.4 * X[:, 12]


def _strong_prognosis(X: Floats) -> Any:
    curved = 1.5 * np.sin(1.3 * X[:, 0]) + 0.6 * X[:, 1] ** 2 + np.sqrt(X[:, 8])
    return curved + X[:, 2] * X[:, 3] + 1.2 * X[:, 11] * (X[:, 4] > 0) - 0.4 * X[:, 10]


def _risk(X: Floats, treatment: int) -> Any:
    log_odds = _plain_prognosis(X) - 1.5 - treatment * (0.3 + 0.6 * X[:, 1])
    return expit(log_odds)


def _uneven_noise(random: np.random.Generator, X: Floats, treatment: Integers) -> Any:
    return random.standard_normal(len(X)) * (1.6 - 0.8 * treatment) * np.exp(0.3 * X[:, 0])


def _heavy_noise(random: np.random.Generator, X: Floats, treatment: Integers) -> Any:
    return random.standard_t(3, len(X))


def _skewed_noise(random: np.random.Generator, X: Floats, treatment: Integers) -> Any:
    return (random.lognormal(0, 0.8, len(X)) - np.exp(0.32)) * (1 + treatment / 2)


def _trial_like() -> Iterator[Design]:
    def design(name: str, n: int, effect: float | Callable[[Floats], Any], **more: Any) -> Design:
        options: dict[str, Any] = {
            "baseline": _plain_prognosis,
            "randomized": "assignment" not in more,
        }
        options |= more
        labels = {"family": "trial", "design": name}
        return Design(n=n, covariates=_clinical, effect=effect, labels=labels, **options)

    def weak(X: Floats) -> Any:
        return 0.4 + 0.2 * X[:, 1]

    def smooth(X: Floats) -> Any:
        return 0.3 + 0.5 * X[:, 0] + 1.2 * expit(3 * X[:, 5]) - 0.5 * X[:, 12]

    def confounded(X: Floats) -> Any:
        return expit(0.8 * X[:, 0] - 0.5 * X[:, 3] + 0.6 * X[:, 11] + 0.4 * abs(X[:, 1]) - 0.8)

    strong = {"baseline": _strong_prognosis}
    yield design("constant", 400, 0.4)
    yield design("constant, strong prognosis", 1000, 0.4, **strong)
    yield design("constant, confounding", 1500, 0.4, assignment=confounded, **strong)
    yield design("weak modifier", 800, weak)
    yield design("many weak modifiers", 1500, lambda X: 0.12 * X[:, :6] @ [1, 1, -1, 1, -1, 1])
    yield design("subgroup", 1000, lambda X: 0.1 + 1.2 * (X[:, 2] > 0.3) * X[:, 11])
    yield design("smooth, strong prognosis", 800, smooth, **strong)
    yield design("skewed modifier", 1000, lambda X: 0.5 * np.log(X[:, 8]) + 0.15 * X[:, 9])
    yield design(
        "unequal arms and variances",
        900,
        smooth,
        assignment=0.75,
        randomized=True,
        noise=_uneven_noise,
    )
    yield design("heavy tails", 1000, smooth, noise=_heavy_noise)
    yield design("skewed noise", 1000, lambda X: np.maximum(X[:, 4], 0), noise=_skewed_noise)
    yield design("confounding", 1500, smooth, assignment=confounded, **strong)
    yield design(
        "binary outcome",
        2000,
        lambda X: _risk(X, 1) - _risk(X, 0),
        baseline=partial(_risk, treatment=0),
        binary=True,
    )
