"""BayesianEffects against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import forwhom as fw
from forwhom.estimators.bayes import sampling
from tests.conftest import make_patients, make_trial
from validation.samples import Recipe, constant, mixed


def fit(trial, **options):
    return fw.BayesianEffects(**options).fit(trial)


def rmse(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2))


@pytest.fixture(scope="module")
def model(trial):
    return fit(trial)


def _bent(X):
    return 0.5 + np.abs(X[:, 0]) + X[:, 2]


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("bent", 600, 8, _bent, covariates=mixed),
        Recipe("confounded", 600, 8, _bent, propensity=lambda X: expit(0.6 * X[:, 0])),
        Recipe("weighted", 600, 8, _bent, weighted=True),
        Recipe("gaps", 600, 8, constant(1), missing=0.15),
        Recipe("within clusters", 600, 8, _bent, cluster_size=20),
        Recipe("whole clusters", 600, 8, constant(1), cluster_size=20, randomize_clusters=True),
        Recipe(
            "binary",
            800,
            8,
            lambda X: 0.3 * (X[:, 1] > 0),
            baseline=lambda X: 0.2 + 0.4 * expit(X[:, 0]),
            binary=True,
        ),
    ],
    ids=lambda recipe: recipe.name,
)
@pytest.mark.filterwarnings("ignore:.*(overlap|chains found)")
def test_intervals_cover(recipe):
    covered = []
    for replicate in range(12):
        trial = recipe.draw(replicate).trial(randomized=recipe.name != "confounded")
        new = recipe.new_patients(replicate, 200)
        effects = fit(trial).effects(new.X)
        covered.append(np.mean((effects["lower"] <= new.effect) & (new.effect <= effects["upper"])))
        assert (effects["upper"] - effects["lower"]).mean() < (0.5 if recipe.binary else 2.2)
    assert np.mean(covered) > 0.92 - 2 * min(stats.sem(covered), 0.05)


@pytest.mark.filterwarnings("ignore:.*chains found")
def test_it_beats_the_forest_on_a_product():
    recipe = Recipe("product", 800, 10, lambda X: 2 * X[:, 0] * (X[:, 1] > 0))
    trial, new = recipe.draw(0).trial(randomized=True), recipe.new_patients(0)
    forest = fw.CausalForest().fit(trial)
    assert rmse(fit(trial).predict(new.X), new.effect) < 0.6 * rmse(
        forest.predict(new.X), new.effect
    )


def test_swapping_the_arms_mirrors_every_result(model, patients):
    swapped = fit(make_trial(patients.assign(arm=1 - patients["arm"])))
    mirrored = -swapped.effects()[["estimate", "upper", "lower"]].to_numpy()
    np.testing.assert_allclose(model.effects()[["estimate", "lower", "upper"]], mirrored, 1e-12)
    np.testing.assert_allclose(model.outcomes()["control"], swapped.outcomes()["treated"], 1e-12)


def test_units_change_nothing(model, patients):
    rescaled = patients.assign(y=1e6 + 1e3 * patients["y"], marker=1e9 - patients["marker"] / 50)
    effects = fit(make_trial(rescaled)).effects() / 1e3
    assert rmse(effects["estimate"], model.predict()) < 0.3 * effects["se"].mean()


def test_outcomes_differ_by_the_effect(model, patients):
    outcomes = model.outcomes()
    np.testing.assert_allclose(
        outcomes["treated"] - outcomes["control"], model.predict(), atol=1e-4
    )
    assert rmse(outcomes["control"], 0.1 * patients["age"]) < 0.25
    assert outcomes["control"].between(outcomes["control_lower"], outcomes["control_upper"]).all()


def test_probabilities_agree_with_the_intervals(model):
    effects, above = model.effects(level=0.9), model.probability_above(1.0)
    assert above[effects["lower"] > 1].min() >= 0.945
    assert above[effects["upper"] < 1].max() <= 0.055
    assert above[(effects["lower"] < 1) & (effects["upper"] > 1)].between(0.045, 0.955).all()


def test_a_groups_effect_is_its_patients_mean(model, patients):
    by_site = model.group_effects("site").to_frame()
    expected = model.effects()["estimate"].groupby(patients["site"]).mean()
    np.testing.assert_allclose(by_site["estimate"], expected)
    assert by_site["n"].sum() == 400
    overall = model.group_effects().to_frame().iloc[0]
    assert overall["se"] == pytest.approx(2 / np.sqrt(400), rel=0.2)
    shuffled = (patients["marker"] > 0).sample(frac=1, random_state=0)
    low, high = model.group_effects(shuffled).to_frame()["estimate"]
    assert high - low == pytest.approx(4 * np.sqrt(2 / np.pi), abs=0.6)
    with pytest.raises(fw.ForwhomError, match="each of 400"):
        model.group_effects([1, 2])


def test_far_values_give_wide_intervals_and_no_wild_estimate(model):
    new = make_patients(20, 1)[:5].assign(marker=[0, 5, 50, 1e99, -1e99])
    effects = model.effects(new)
    assert effects["estimate"].abs().max() < 2 * np.abs(model.predict()).max()
    assert effects["se"][:3].is_monotonic_increasing
    assert effects["lower"][1] < 11 < effects["upper"][1]
    assert np.isfinite(effects).all(axis=None)


def test_skewed_rare_and_mistyped_values_give_no_wild_estimate(patients):
    rng = np.random.default_rng(0)
    odd = patients.assign(age=rng.lognormal(0, 4, 400), smoker=np.arange(400) < 2)
    odd.loc[7, "marker"] = 1e4
    new = make_patients(300, 1).assign(age=rng.lognormal(0, 6, 300))
    estimate = fit(make_trial(odd)).predict(new)
    assert np.abs(estimate - new["effect"]).max() < 4
    assert rmse(estimate, new["effect"]) < 0.6


def test_an_outcome_without_noise_is_recovered(patients):
    exact = patients.assign(y=patients["age"] + 2 * patients["arm"])
    np.testing.assert_allclose(fit(make_trial(exact)).predict(), 2, atol=0.02)


@pytest.mark.parametrize("design", ["propensity", "cluster"])
def test_the_average_is_the_patients_and_not_the_likelihoods(design):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(60), [80] * 20 + [10] * 40)
    large = cluster < 20
    chance = np.where(large, 0.05, 0.5)
    arm = cluster % 2 if design == "cluster" else rng.random(2000) < chance
    y = 2 * large * arm + rng.normal(size=2000)
    given = {"cluster": cluster, "randomized": True} if design == "cluster" else {design: chance}
    trial = fw.Trial.from_arrays(rng.normal(size=(2000, 3)), y, arm, **given)
    average, expected = fit(trial).group_effects().to_frame().iloc[0], fw.average_effect(trial)
    assert abs(average["estimate"] - expected.estimate) < 0.5 * expected.se
    assert average["se"] > 0.8 * expected.se


def test_a_gap_in_a_modifier_widens_the_interval(model):
    new = make_patients(20, 1)[:2].assign(marker=[0, np.nan])
    known, unknown = model.effects(new)["se"]
    assert unknown == pytest.approx(2, rel=0.2)
    assert known < 0.3


def test_chains_that_disagree_run_longer_and_then_warn(monkeypatch, model, trial):
    assert (model.convergence_.sweeps, model.convergence_.converged) == (200, True)
    monkeypatch.setattr(sampling, "_r_hat", lambda halves: 1.5)
    with pytest.warns(fw.ForwhomWarning, match="R-hat 1.50 after 800 sweeps"):
        fit(trial)


def test_r_hat_sees_a_chain_apart():
    halves = np.random.default_rng(0).normal(size=(8, 50, 200))
    assert sampling._r_hat(halves) == pytest.approx(1, abs=0.01)
    halves[:2] += 2
    assert sampling._r_hat(halves) == pytest.approx(np.sqrt(1 + 6 / 7), abs=0.03)


def test_a_category_can_be_the_modifier():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": rng.choice(list("abcdef"), 900), "arm": np.arange(900) % 2})
    truth = data["site"].map({"b": 2, "e": -2}).fillna(0)
    data["y"] = data["arm"] * truth + rng.normal(size=900)
    assert rmse(fit(make_trial(data, covariates=["site"])).predict(), truth) < 0.25
