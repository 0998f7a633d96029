"""One global test of whether the effect varies between patients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from forwhom import seeds
from forwhom.arrays import Flags, Floats
from forwhom.errors import require_choice
from forwhom.figures import effects
from forwhom.figures.plotting import Axes
from forwhom.inference.baseline_risk import baseline_risk, first_trend
from forwhom.inference.heredity import search_shares
from forwhom.inference.null_scores import NullScore, null_score, ratio_model, trial_of
from forwhom.inference.sample import modelled_rows
from forwhom.inference.score_tests import ScoreTester, Tested, inverse_p, with_null
from forwhom.inference.scores import Scores
from forwhom.inference.settings import SETTINGS
from forwhom.inference.shapes import covariate_shapes, normal_scores
from forwhom.outcomes.outcome import Scale, named
from forwhom.results import Result, alpha_of
from forwhom.trial.trial import Trial

SMALLEST_P = 1e-6  # the approximations behind the test say nothing finer

# Each family's share of the test, fixed beforehand. Steps and subgroups have the most, since
# theirs is divided among many cut points.
FAMILIES = {
    "Trend in one covariate": 0.17,
    "Trends in two covariates": 0.06,
    "Trends in many covariates": 0.11,
    "Curve in one covariate": 0.11,
    "Step in one covariate": 0.25,
    "Subgroup of two covariates": 0.20,
    "Product of two covariates": 0.04,
    "Baseline risk": 0.06,
}
_ONE, _TWO, _MANY, _CURVE, _STEP, _SUBGROUP, _PRODUCT, _RISK = FAMILIES


@dataclass(frozen=True, repr=False)
class HeterogeneityTest(Result):
    """`p_value` is the test. `families` says where it looked; their p-values are unadjusted."""

    p_value: float
    families: pd.DataFrame
    alpha: float
    scale: Scale

    @property
    def rejects(self) -> bool:
        return self.p_value < self.alpha

    @property
    def title(self) -> str:
        relation = "≤" if self.p_value <= SMALLEST_P else "="
        effect = "effect" if self.scale == "difference" else named(self.scale)
        return f"Test of a constant {effect}: p {relation} {self.p_value:.2g}"

    def to_frame(self) -> pd.DataFrame:
        overall = pd.DataFrame({"weight": 1.0, "p_value": self.p_value}, ["Global test"])
        return pd.concat([overall, self.families]).rename_axis("test")

    def plot(self, ax: Axes | None = None) -> Axes:
        return effects.p_values(ax, self.to_frame()["p_value"], self.alpha)


def heterogeneity_test(
    trial: Trial | Scores,
    *,
    scale: Scale = "difference",
    target: Literal["all", "compliers"] = "all",
    level: float = 0.95,
    random_state: int | None = None,
) -> HeterogeneityTest:
    """Test whether every kind of patient has the same effect, on this scale.

    It combines score tests for trends, curves, steps, subgroups and baseline risk by the weighted
    harmonic mean of their p-values (Wilson 2019), and finds that mean's null distribution by
    flipping the signs of patients or clusters. The p-value is never below 1e-6, and `rejects` says
    whether it is under 1 − `level`. At least half of the search goes to the covariates that predict
    the outcome. On a ratio scale, the null is one ratio given all the covariates. With the target
    "compliers", it is one effect of taking the treatment, however uptake varies between patients.

    Example:
        >>> fw.heterogeneity_test(trial).p_value
    """
    require_choice("target", target, ("all", "compliers"))
    null = null_score(trial, scale, random_state, target)
    evidence = _by_family(trial_of(trial), null, scale, random_state)
    weights = pd.Series({family: FAMILIES[family] for family in evidence})
    p_values = list(map(_p_value, evidence.values()))
    families = pd.DataFrame({"weight": weights / weights.sum(), "p_value": p_values})
    return HeterogeneityTest(_combined_p(evidence), families, alpha_of(level), scale)


def rejects(given: Trial | Scores, scale: Scale, alpha: float, random_state: int | None) -> bool:
    """The test's verdict alone, from a rough form of it where that leaves little doubt."""
    null = null_score(given, scale, random_state)
    for rough in (True, False):
        p_value = _combined_p(_by_family(trial_of(given), null, scale, random_state, rough=rough))
        if not SETTINGS.doubt[0] < p_value / alpha < SETTINGS.doubt[1]:
            break
    return p_value < alpha


def _by_family(
    trial: Trial, null: NullScore, scale: Scale, random_state: int | None, *, rough: bool = False
) -> dict[str, Floats]:
    """The `rough` form has few flips, and takes the folds of baseline risk in one order only."""
    tester, flips = ScoreTester(null), SETTINGS.first_flips if rough else SETTINGS.test_flips
    signs = tester.signs(flips, seeds.generator(random_state, "heterogeneity"))
    along_risk = tester.test(_risk_trends(trial, scale, random_state, rough)).averaged()
    found = dict(_evidence(trial, null, tester, signs)) | {_RISK: _mean_evidence(along_risk, signs)}
    return {family: found[family] for family in FAMILIES if family in found}


def _combined_p(evidence: dict[str, Floats]) -> float:
    weights = [FAMILIES[family] for family in evidence]
    return _p_value(np.average(list(evidence.values()), 0, weights))


def _p_value(evidence: Floats) -> float:
    """For a mean of inverse p-values: the observed first, then its null draws."""
    observed, null = float(evidence[0]), np.sort(evidence[1:])
    as_large = np.count_nonzero(null >= observed * (1 - 1e-4))
    if as_large >= SETTINGS.tail_flips:
        return float((1 + as_large) / (1 + len(null)))
    anchor = (1 + len(null)) / (1 + SETTINGS.tail_flips)
    return max(1 / (anchor + observed - float(null[-SETTINGS.tail_flips])), SMALLEST_P)


def _risk_trends(trial: Trial, scale: Scale, random_state: int | None, rough: bool) -> Floats:
    """Under a constant ratio the prognosis is the baseline risk, and is orthogonal to the score.

    But it holds any adjusters, along which nothing is sought.
    """
    if scale == "difference" or trial.baseline.adjusters:
        return (
            first_trend(trial, random_state) if rough else baseline_risk(trial, random_state).trends
        )
    trend = np.zeros((1, len(trial)))
    trend[0, modelled_rows(trial)] = normal_scores(
        ratio_model(trial, scale, random_state).prognosis
    )
    return trend


def _mean_evidence(tested: Tested, signs: Floats, weights: Floats | None = None) -> Floats:
    """The mean of inverse p-values, observed and under each null draw."""
    shares = np.ones(len(tested.z)) if weights is None else weights
    return np.asarray(
        np.float32(shares / shares.sum()) @ inverse_p(with_null(tested, signs)), float
    )


def _evidence(
    trial: Trial, null: NullScore, tester: ScoreTester, signs: Floats
) -> Iterator[tuple[str, Floats]]:
    """For each family of shapes in the covariates."""
    lines: list[Tested] = []
    bends, steps, smooth, sides = {}, {}, [], []
    for each in covariate_shapes(trial):
        if not (straight := len(each.lines)):
            continue
        tested = tester.test(each.stacked())
        if len(each.bends):
            bends[len(lines)] = tested.take(slice(straight, straight + len(each.bends)))
            of_steps = tested.take(slice(straight + len(each.bends), None))
            steps[len(lines)] = _mean_evidence(of_steps, signs)
        lines.append(tested.take(slice(straight)))
        smooth.append(each.smooth())
        sides.append(_both_sides(each.sides))
    if not lines:
        return
    shares = search_shares(smooth, null)
    single = shares[:, None] * np.array([_mean_evidence(tested, signs) for tested in lines])
    trends = Tested.join([tested.take(slice(1)) for tested in lines])
    yield _ONE, single.sum(axis=0)
    if bends:
        curves, curved = Tested.join(list(bends.values())), np.array(list(bends))
        both = np.average(_two_at_once(trends.take(curved), curves, signs), 0, shares[curved])
        yield _CURVE, (_mean_evidence(curves, signs, shares[curved]) + both) / 2
        # A category's levels are its steps.
        yield (
            _STEP,
            np.sum(
                [shares[n] * steps[n] if n in steps else single[n] for n in range(len(lines))],
                axis=0,
            ),
        )
    if len(lines) == 1:
        return
    yield _MANY, _sum_of_squares(Tested.join(lines), signs)

    # Only the likeliest covariates are paired. The pairs left out count as no evidence, and the
    # null draws are spared that loss, which errs on the safe side.
    chosen = np.sort(np.argsort(-single[:, 0], kind="stable")[: SETTINGS.most_paired])
    first, second = chosen[np.array(np.triu_indices(len(chosen), 1))]
    pairs, kept = shares[first] * shares[second], np.ones(1 + signs.shape[1])
    kept[0] = 2 * pairs.sum() / (1 - shares @ shares)
    two = _two_at_once(trends.take(first), trends.take(second), signs)
    yield _TWO, kept * np.average(two, 0, pairs)
    factors = np.array([smooth[position][0] for position in chosen])
    products = tester.test_products(factors, *np.triu_indices(len(chosen), 1))
    yield _PRODUCT, kept * _mean_evidence(products, signs, pairs)
    counts = np.array([len(sides[position]) for position in chosen])
    owner = np.repeat(np.arange(len(chosen)), counts)
    first, second = np.nonzero(owner[:, None] < owner)  # each side with every later covariate's
    if len(first):
        subgroups = tester.test_products(np.vstack([sides[n] for n in chosen]), first, second)
        weights = (shares[chosen] / counts.clip(1))[owner]
        yield _SUBGROUP, kept * _mean_evidence(subgroups, signs, weights[first] * weights[second])


def _two_at_once(first: Tested, second: Tested, signs: Floats) -> Floats:
    """Inverse p-values of the chi-square tests on pairs of shapes."""
    a, b = with_null(first, signs), with_null(second, signs)
    correlation = np.einsum("sb,sb->s", first.loadings, second.loadings)[:, None]
    beyond_first = (b - correlation * a) ** 2 / np.maximum(1 - correlation**2, 0.05)
    return np.asarray(np.exp(np.minimum(a * a + beyond_first, 120) / 2))


def _sum_of_squares(tested: Tested, signs: Floats) -> Floats:
    """Inverse p-values of the sum of squared z, from a chi-square with its first three moments."""
    kernel = tested.loadings.T @ tested.loadings
    own = kernel.diagonal().copy()
    np.fill_diagonal(kernel, 0)
    squares = np.einsum("ab,ab->a", kernel, kernel)
    second = float(squares.sum())
    # The trace of the kernel's cube, by way of the loadings, which are usually far fewer.
    third = float(np.sum((tested.loadings @ kernel) ** 2) - own @ squares)
    if second < 1e-9:
        return np.ones(1 + signs.shape[1])
    freedom = second**3 / max(third**2, 1e-4 * second**3)
    statistic = np.sum(with_null(tested, signs) ** 2, axis=0, dtype=float)
    matched = freedom + (statistic - own.sum()) * np.sqrt(freedom / second)
    return np.asarray(1 / np.maximum(chdtrc(freedom, matched.clip(0)), 1e-30))


def _both_sides(flags: Flags) -> Flags:
    """The upper half and third and the lower half and third; or a category's commonest levels."""
    both = np.vstack([flags, ~flags])
    size = np.array([np.count_nonzero(side) for side in both]) / both.shape[1]
    order = np.argsort(np.abs(size - 0.4), kind="stable")
    return np.asarray(both[order[:4]])
