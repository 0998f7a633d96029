"""Rankings and rules, and their protection from the data that they were learned on."""

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.evaluation.calibration import Calibration
from tests.conftest import make_patients, make_trial
from validation.samples import Recipe, constant


def with_scores(values, **design):
    """Scores that equal `values`: the effects are predicted exactly, and there is no noise."""
    values, arm = np.asarray(values, float), np.arange(len(values)) % 2
    y = (arm - 0.5) * values
    trial = fw.Trial.from_arrays(np.arange(len(y)) % 3, y, arm, **design)
    return fw.Scores(trial, 0 * y, 0 * y + 0.5, values)


class Memorizer:
    """A peer's model that is perfect in sample, and useless on anyone else."""

    def fit(self, trial):
        self.seen = dict(zip(trial.X[:, 0], (trial.treatment - 0.5) * trial.y, strict=True))

    def effects(self, new):
        return pd.DataFrame({"estimate": [self.seen.get(x, 0.0) for x in new["x1"]]})


def test_qini_by_hand():
    # The first ten gain 1 more than average, so the curve rises to 1/2 and falls back.
    result = fw.qini(with_scores([3] * 10 + [1] * 10), -np.arange(20))
    assert result.estimate == pytest.approx(0.25)
    assert result.curve.loc[0.5, "toc"] == pytest.approx(1)
    assert result.curve.loc[1.0, "gain"] == pytest.approx(2)


def test_qini_keeps_its_sign_and_ignores_row_order_and_ties():
    rng = np.random.default_rng(0)
    priorities, weights = rng.integers(4, size=200), rng.gamma(2, size=200)
    values, order = priorities + rng.normal(size=200), rng.permutation(200)
    expected = fw.qini(with_scores(values, weights=weights), priorities).estimate
    assert expected > 0.2
    for shift in (-10, -np.average(values, weights=weights)):
        shuffled = with_scores((values + shift)[order], weights=weights[order])
        assert fw.qini(shuffled, priorities[order]).estimate == pytest.approx(expected)
    constant_ranking = fw.qini(with_scores(values), np.ones(200))
    assert (constant_ranking.estimate, constant_ranking.p_value) == (0, 1)


def test_seeking_lower_effects_mirrors_the_scores():
    values, priorities = np.random.default_rng(0).normal(size=(2, 100))
    lower = fw.autoc(with_scores(values), priorities, seeking="lower")
    assert lower.interval() == pytest.approx(fw.autoc(with_scores(-values), -priorities).interval())


def test_a_comparison_is_paired(trial):
    marker = trial.X[:, 1]
    blurred = marker + np.random.default_rng(0).normal(0, 0.5, 400)
    first, second = fw.qini(trial, marker), fw.qini(trial, blurred)
    difference = fw.qini(trial, marker, versus=blurred)
    assert difference.estimate == pytest.approx(first.estimate - second.estimate)
    assert difference.se < np.hypot(first.se, second.se) / 2


def test_a_model_is_never_judged_on_its_own_patients():
    trial = Recipe("noise", 500, 3, constant(0)).draw(0).trial(randomized=True)
    model = Memorizer()
    model.fit(trial)
    assert fw.qini(trial, model.effects(trial.patients())["estimate"]).p_value < 1e-6
    assert fw.qini(trial, model).estimate == 0
    assert len(model.seen) == 500


def test_each_fold_is_predicted_from_earlier_folds_and_clusters_stay_whole(patients):
    patients["ward"] = np.arange(400) // 8
    held = fw.held_out(make_trial(patients, cluster="ward"), fw.LinearInteraction())
    assert (pd.Series(held.fold).groupby(patients["ward"]).nunique() == 1).all()
    patients.loc[held.fold == 3, "y"] += 5 * patients["arm"]
    again = fw.held_out(make_trial(patients, cluster="ward"), fw.LinearInteraction())
    unchanged = np.isclose(held.predicted, again.predicted, equal_nan=True)
    np.testing.assert_array_equal(unchanged, held.fold <= 3)


def test_observed_effects_follow_good_predictions(trial):
    table = fw.effects_by_prediction(trial, fw.LinearInteraction()).to_frame()
    assert ((table["estimate"] - table["predicted"]).abs() < 4 * table["se"]).all()
    assert table["estimate"].is_monotonic_increasing
    slope = fw.calibration_test(trial, fw.LinearInteraction()).to_frame().loc["Differences"]
    assert abs(slope["estimate"] - 1) < 0.2


@pytest.mark.parametrize("priorities", [np.ones(7), np.full(400, np.nan), "age", fw.CausalForest])
def test_bad_priorities_are_refused(trial, priorities):
    with pytest.raises(fw.ForwhomError):
        fw.qini(trial, priorities)


def test_a_rule_needs_a_direction_and_follows_it(patients):
    with pytest.raises(fw.ForwhomError, match="better"):
        fw.treatment_rule(make_trial(patients))
    new = make_patients(1000, seed=1)
    for better, sign in (("higher", 1), ("lower", -1)):
        rule = fw.treatment_rule(make_trial(patients, better=better))
        assert (rule.recommend(new) == (sign * new["effect"] > 0)).mean() > 0.85
        assert rule.p_value < 0.01


def test_a_rule_finds_a_subgroup_of_two_covariates_and_its_value():
    recipe = Recipe("corner", 4000, 5, lambda X: 3.0 * ((X[:, 1] > 0) & (X[:, 2] < 0)) - 1)
    trial, new = recipe.draw(0).trial(randomized=True, better="higher"), recipe.new_patients(0)
    rule = fw.treatment_rule(trial)
    assert (rule.recommend(new.X) == (new.effect > 0)).mean() > 0.95
    value = rule.to_frame()
    assert ((value["estimate"] - [0.75, 0.5]).abs() < 4 * value["se"]).all()
    assert len(fw.treatment_rule(trial, depth=1).rule.exceptions[0].answers) == 1


def test_with_a_constant_benefit_the_rule_is_to_treat_everyone():
    trial = Recipe("benefit", 600, 8, constant(1)).draw(0).trial(randomized=True, better="higher")
    assert fw.treatment_rule(trial).description == "Treat everyone."


@pytest.mark.parametrize("slope", [-2.0, 0.5])
def test_only_a_negative_calibration_slope_comes_with_a_word_on_reading_it(slope):
    shown = str(Calibration(pd.DataFrame({"estimate": [1.0, slope]}), "out of bag"))
    assert ("no evidence that the ranking is reversed" in shown) == (slope < 0)


def test_a_class_is_no_model(trial):
    with pytest.raises(fw.ForwhomError, match=r"^Give a model, not its class: LinearInteraction"):
        fw.held_out(trial, fw.LinearInteraction)
