"""The trust check, sample sizes and plans."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

import forwhom as fw
from forwhom.analysis.plan import read_plan
from forwhom.analysis.sections.trust import false_alarms
from forwhom.inference.null_scores import null_score
from forwhom.simulation.detection import error_along
from forwhom.simulation.plasmode import Plasmode
from forwhom.simulation.reliability import PowerCurve
from tests.conftest import make_patients, shareable
from validation.samples import Recipe, constant


def _uneven_skewed(rng, X, treatment):
    return (rng.exponential(size=len(X)) - 1) * (1 + treatment)


def test_a_likeness_keeps_the_allocation_and_the_noise():
    recipe = Recipe("like", 2000, 4, constant(1), propensity=constant(0.7), noise=_uneven_skewed)
    sample = recipe.draw(0)
    like = Plasmode.of(fw.scores(sample.trial(randomized=True)))
    drawn = like.planting(0.5 * like.shapes()["subgroup"]).draw(0)
    trial = drawn.trial
    assert trial.arm.sum() == sample.treatment.sum()
    assert 0.3 < np.mean(trial.arm != sample.treatment) < 0.5
    assert (drawn.truth.std(), np.mean(drawn.truth > 1.2)) == pytest.approx((0.5, 1 / 3), 0.01)
    noise = trial.y - like.expected - (trial.arm - like.propensity) * drawn.truth
    for arm in (0, 1):
        assert noise[trial.arm == arm].std() == pytest.approx(1 + arm, rel=0.2)
        assert stats.skew(noise[trial.arm == arm]) > 1.2


def test_a_likeness_keeps_clusters_and_their_design_effect():
    recipe = Recipe("like", 2000, 4, constant(1), cluster_size=20, randomize_clusters=True)
    trial = recipe.draw(0).trial(randomized=True)
    like = Plasmode.of(fw.scores(trial))
    for n, factor in ((None, 1), (8000, 0.5)):
        drawn = like.planting(0.0, n).draw(0).trial
        assert np.isin(np.bincount(drawn.unit, drawn.arm) / np.bincount(drawn.unit), (0, 1)).all()
        assert fw.average_effect(drawn).se == pytest.approx(
            factor * fw.average_effect(trial).se, 0.25
        )


@pytest.mark.parametrize(("whole", "expected"), [(True, [0.61, 0]), (False, [0.37, 0.24])])
def test_a_likeness_keeps_what_clusters_share_where_covariates_predict_nothing(whole, expected):
    """A cluster's shift has a variance of 0.49, and each arm adds or takes half of another."""
    recipe = Recipe("like", 600, 2, constant(0), constant(0), cluster_size=20)
    trials = (replace(recipe, randomize_clusters=whole).draw(r).trial() for r in range(12))
    shared = [Plasmode.of(fw.scores(trial)).shared ** 2 for trial in trials]
    assert np.mean(shared, axis=0) == pytest.approx(expected, abs=0.15)  # three standard errors


def test_a_modifier_within_clusters_has_its_own_standard_error():
    recipe = Recipe("like", 600, 2, constant(0), cluster_size=20, randomize_clusters=True)
    trial = recipe.draw(0).trial(randomized=True)
    null = null_score(trial, "difference", None)
    within, between = (error_along(null, column) for column in trial.X.T)
    assert within == pytest.approx(2 * np.sqrt(1.61 / 600), rel=0.4)
    assert between > 1.5 * within


def test_planting_keeps_a_rare_risk():
    recipe = Recipe("like", 5000, 2, constant(0), constant(0.05), binary=True)
    like = Plasmode.of(fw.scores(recipe.draw(0).trial(randomized=True)))
    drawn = like.planting(0.1 * like.shapes()["linear"], 100_000).draw(0)
    assert drawn.trial.y.mean() == pytest.approx(like.expected.mean(), abs=0.003)


def test_a_planted_risk_difference_is_the_true_one():
    recipe = Recipe("like", 3000, 3, constant(0), lambda X: 0.1 + 0.1 * (X[:, 0] > 0), binary=True)
    like = Plasmode.of(fw.scores(recipe.draw(0).trial(randomized=True)))
    drawn = like.planting(0.15 * like.shapes()["subgroup"], 60_000).draw(0)
    for value in np.unique(drawn.truth):
        y, arm = drawn.trial.y[drawn.truth == value], drawn.trial.arm[drawn.truth == value]
        assert y[arm == 1].mean() - y[arm == 0].mean() == pytest.approx(value, abs=0.02)


def test_the_power_curves_error_is_its_spread():
    rng, signal = np.random.default_rng(0), np.array([3.2, 4.2, 5.2, 6.5])
    chances, truth = ndtr(0.75 * signal - 2.9), (stats.norm.ppf(0.8) + 2.9) / 0.75
    fits = [
        PowerCurve.fit(signal, rng.binomial(13, chances) / 13, np.full(4, 13), 0.8, 4)
        for _ in range(200)
    ]
    assert np.mean([abs(fit.needed - truth) < 2 * fit.error for fit in fits]) > 0.9
    assert fits[0].at(np.array(fits[0].needed)) == pytest.approx(0.8)


def test_the_trust_check_sees_the_linear_model_fail_and_repeats_exactly(trial):
    check, again = (fw.trust_check(trial, replicates=48, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(check.to_frame(), again.to_frame(), check_exact=True)
    linear = check.to_frame().xs("Linear", level="method")
    # Over three trials, a coverage of 0.95 has a standard error of about 0.06.
    assert linear["coverage"]["linear"] > 0.95 - 3 * 0.06
    assert linear["rmse"]["nonlinear"] > 0.7 * check.planted_sd > 0.7 * linear["rmse"]["constant"]
    assert check.false_positives < 0.05 + 4 * check.false_positives_mcse
    assert (check.detectable["sd"] / fw.average_effect(trial).se).between(1.5, 8).all()


def test_the_sample_size_is_near_the_formulas(command, tmp_path):
    flags = ["--difference", 12, "--noise", 10, "--n-covariates", 1, "--replicates", 100]
    status, output, _ = command("power", *flags, "--jobs", 1, "--out", tmp_path)
    n = json.loads((tmp_path / "results.json").read_text())["n"]
    known_subgroup = (1.96 + 0.84) ** 2 * 4 * 10**2 / (12**2 * 2 / 9)
    assert known_subgroup < n < 2.2 * known_subgroup
    assert (status, output.split()[0]) == (0, str(n))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": 1}, "either --heterogeneity or --difference"),
        ({"difference": 1}, "--noise for a number"),
        ({"difference": 0.01, "noise": 1}, "over the limit"),
        ({"difference": 10, "risk": 0.2}, "between 0 and 1"),
        ({"difference": 0.5, "risk": 0.02}, "no room for"),
        ({"difference": 1, "noise": 1, "shape": "linear"}, "shape"),
        ({"difference": 1, "noise": 1, "power": 80}, "power"),
    ],
)
def test_a_wrong_plan_for_power_is_named(options, message):
    with pytest.raises(fw.ForwhomError, match=message):
        fw.power(n_covariates=1, **options)


def test_a_plan_repeats_the_run_after_both_are_moved(command, tmp_path):
    home, patients = tmp_path / "first", make_patients(200).rename_axis("patient").reset_index()
    home.mkdir()
    patients.assign(patient="P" + patients["patient"].astype(str)).to_csv(
        home / "trial.csv", index=False
    )
    flags = ["--outcome", "y", "--treatment", "arm", "--covariates", "age,m*", "--strata", "site"]
    flags += ["--where", "patient != 'P177'", "--seed", 3, "--trust-replicates", 2, "--jobs", 1]
    assert command("analyze", home / "trial.csv", *flags, "--out", home / "a")[0] == 0
    home = shutil.move(home, tmp_path / "second")
    plan = home / "a" / "plan.toml"
    assert command("analyze", plan, "--jobs", 1, "--out", home / "b")[0] == 0
    for file in filter(lambda path: path.is_file(), (home / "a").rglob("*")):
        assert file.read_bytes() == (home / "b" / file.relative_to(home / "a")).read_bytes()
    assert "'P177" not in "".join(shareable(home / "a").values()).replace("&#39;", "'")

    assert "set seed in plan.toml" in command("analyze", plan, "--seed", 1, "--out", home / "c")[2]
    (home / "trial.csv").write_text((home / "trial.csv").read_text() + "\n")
    with pytest.warns(fw.ForwhomWarning, match="has changed since the plan"):
        read_plan(plan)


def _with_four_events():
    rng = np.random.default_rng(0)
    y, arm = 1.0 * (np.arange(100) < 4), np.arange(100) % 2
    return fw.Trial.from_arrays(rng.normal(size=(100, 2)), y, arm, randomized=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_copy_with_no_events_does_not_stop_the_check(seed):
    trial = _with_four_events()
    check = fw.trust_check(trial, replicates=32, per_patient=False, random_state=seed, n_jobs=1)
    assert 24 <= check.null_trials <= 32


def test_false_alarms_are_set_beside_the_adjusted_level(trial):
    check = fw.trust_check(trial, replicates=4, per_patient=False, n_contrasts=4, n_jobs=1)
    assert check.alpha == pytest.approx(0.0125)
    assert false_alarms(check).endswith("Its level allows 1.25%.")
    with pytest.raises(fw.ForwhomError, match="n_contrasts"):
        fw.trust_check(trial, n_contrasts=0)
