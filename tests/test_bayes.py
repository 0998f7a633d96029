"""BayesianEffects against known truths."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import forwhom as fw
from forwhom.estimators.bayes import diagnostics
from forwhom.simulation.studies.strength import pooled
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
        assert (effects["upper"] - effects["lower"]).mean() < (0.6 if recipe.binary else 3)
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


@pytest.mark.parametrize(("r_hat", "sweeps"), [(1.05, 150), (1.15, 750), (1.5, 3150)])
def test_chains_that_disagree_run_longer_and_only_then_warn(monkeypatch, r_hat, sweeps):
    monkeypatch.setattr(diagnostics, "r_hat", lambda draws: np.array([r_hat]))
    trial = make_trial(make_patients(60, 0), covariates=["marker"])
    warning = pytest.warns(fw.ForwhomWarning, match="R-hat 1.50 after 3150 sweeps")
    with warning if r_hat > 1.2 else nullcontext():
        assert fit(trial).convergence_.sweeps == sweeps


def test_longer_chains_are_worth_more_draws_and_agree(model, trial):
    longer = fit(trial, sweeps=800)
    assert (model.convergence_.sweeps, longer.convergence_.sweeps) == (150, 900)
    assert longer.convergence_.ess > model.convergence_.ess > 40
    assert rmse(longer.predict(), model.predict()) < 0.3 * model.effects()["se"].mean()


def test_the_priors_scale_sets_how_far_faint_effects_are_pulled_together(patients):
    faint = make_trial(
        patients.assign(y=patients["y"] - patients["arm"] * 1.85 * patients["marker"])
    )
    tight, usual = (fit(faint, prior_scale=scale).effects() for scale in (0.02, 1))
    assert tight["estimate"].std() < 0.3 * usual["estimate"].std()
    assert tight["se"].mean() < 0.6 * usual["se"].mean()


@pytest.mark.parametrize("option", [{"sweeps": 10}, {"sweeps": 2.5}, {"prior_scale": 0}])
def test_bad_options_are_refused_by_name(trial, option):
    with pytest.raises(fw.ForwhomError, match=next(iter(option))):
        fit(trial, **option)


def test_rows_of_weight_zero_change_nothing(patients):
    weighted = patients.assign(weight=np.where(patients.index < 40, 0, 1 + patients.index % 3))
    ignored = weighted["weight"] == 0
    altered = weighted.assign(
        y=weighted["y"] + 5000 * ignored,
        marker=weighted["marker"].mask(ignored, 50),
        arm=weighted["arm"].mask(ignored, 1 - weighted["arm"]),
    )
    first, second = (fit(make_trial(each, weights="weight")) for each in (weighted, altered))
    pd.testing.assert_frame_equal(first.effects()[40:], second.effects()[40:], atol=1e-5)


def test_faint_effects_are_covered_even_for_unusual_patients():
    faint = "strength == 3.5 and outcome == 'continuous' and n <= 600"
    summary = fw.simulation.strength(4).where(faint).run(n_jobs=1).to_frame()
    found = pooled(summary, ["strength"]).iloc[0]
    assert found["coverage"] > 0.92 - 2 * min(found["coverage_mcse"], 0.015)
    assert found["unusual_coverage"] > 0.8 - 2 * min(found["unusual_coverage_mcse"], 0.05)
    assert found["width"] < 15


def test_a_group_is_no_surer_than_its_size_allows(patients):
    model = fit(make_trial(patients.assign(y=patients["y"] - patients["arm"] * patients["effect"])))
    whole = model.group_effects().to_frame()["se"].iloc[0]
    sites = model.group_effects(np.digitize(np.arange(400), [4, 200])).to_frame()["se"]
    assert sites[0] > 2.8 * whole
    assert sites[2] == pytest.approx(np.sqrt(2) * whole, rel=0.15)  # as for half a trial


def test_groups_hold_the_patients_who_have_no_outcome(patients):
    lost = (patients["marker"] > 0) & (patients.index % 2 == 0)
    model = fit(make_trial(patients.assign(y=patients["y"].mask(lost))))
    everyone = model.group_effects().to_frame().iloc[0]
    assert everyone["n"] == 400
    assert abs(everyone["estimate"] - patients["effect"].mean()) < 2 * everyone["se"]
    assert model.group_effects(patients["site"][~lost]).to_frame()["n"].sum() == (~lost).sum()


def test_a_curve_in_a_risk_score_is_learned():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(900, 12)), np.arange(900) % 2
    score = X @ np.repeat([0.3, -0.2, 0], 4)
    effect = 3 * score - 2 * np.exp(score)
    y = 2 * np.exp(score) + arm * effect + rng.normal(size=900)
    model = fit(fw.Trial.from_arrays(X[:600], y[:600], arm[:600], randomized=True))
    # Least squares on the true form, with its 12 loadings and 4 coefficients, has about 0.17.
    assert rmse(model.predict(X[600:]), effect[600:]) < 0.35


def test_a_mostly_zero_outcome_has_two_parts_which_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(800, 4)), np.arange(800) % 2
    chance, amount = 0.2 + 0.4 * arm * (X[:, 0] > 0), 10 + 2 * X[:, 1].clip(-2, 2)
    y = (rng.random(800) < chance) * rng.gamma(4, amount / 4)
    model = fit(fw.Trial.from_arrays(X, y, arm, randomized=True))
    effect = 0.4 * (X[:, 0] > 0) * amount
    assert rmse(model.predict(), effect) < 0.6 * effect.std()
    assert rmse(model.outcomes()["control"], 0.2 * amount) < 0.6
    model.save(tmp_path / "model.forwhom")
    np.testing.assert_allclose(fw.load(tmp_path / "model.forwhom").effects(X), model.effects())


def test_a_category_can_be_the_modifier():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": rng.choice(list("abcdef"), 900), "arm": np.arange(900) % 2})
    truth = data["site"].map({"b": 2, "e": -2}).fillna(0)
    data["y"] = data["arm"] * truth + rng.normal(size=900)
    assert rmse(fit(make_trial(data, covariates=["site"])).predict(), truth) < 0.25
