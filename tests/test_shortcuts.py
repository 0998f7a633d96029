"""What saves time on simulated copies and on large trials must not change what is found."""

import os
import sys
import time

import numpy as np
import pytest

import forwhom as fw
from forwhom import processes
from forwhom.analysis import findings
from forwhom.estimators import own_predictions
from forwhom.estimators.bayes import diagnostics, sampling
from forwhom.estimators.bayes.settings import SamplingSettings
from forwhom.inference import heterogeneity
from forwhom.inference.baseline_risk import baseline_risk, first_trend
from forwhom.inference.null_scores import NullScore
from forwhom.inference.score_tests import ScoreTester
from forwhom.learners import sparse_regression
from forwhom.learners.additive import AdditiveBasis
from forwhom.simulation import Study, trust
from forwhom.simulation.detection import TEST, study_methods, template
from tests.conftest import make_patients, make_trial
from validation.samples import Recipe, constant


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_score_test_is_its_formula(clustered, pooled):
    rng = np.random.default_rng(0)
    score, information, shapes = rng.normal(size=700), rng.random(700), rng.random((3, 700))
    unit = rng.permutation(700) // 2 if clustered else np.arange(700)
    study = rng.integers(3, size=700) if pooled else np.zeros(700, int)
    null = NullScore(score, information, None, unit, score, score, study if pooled else None)
    totals = np.bincount(study, information)[study]
    score = score - pooled * information * np.bincount(study, score)[study] / totals
    for shape, z in zip(shapes, ScoreTester(null).test(shapes).z, strict=True):
        parts = np.bincount(
            unit, score * (shape - np.bincount(study, information * shape)[study] / totals)
        )
        assert z == pytest.approx(parts.sum() / np.linalg.norm(parts), abs=1e-4)


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("borderline", 300, 4, lambda X: 0.25 * X[:, 0]),
        Recipe("along risk", 300, 9, lambda X: 0.12 * X.sum(axis=1), lambda X: X.sum(axis=1) / 2),
    ],
    ids=lambda recipe: recipe.name,
)
def test_a_rough_verdict_is_the_whole_tests(recipe):
    trials = [recipe.draw(number).trial(randomized=True) for number in range(40)]
    verdicts = [fw.heterogeneity_test(each).rejects for each in trials]
    assert 4 < sum(verdicts) < 36
    assert [heterogeneity.rejects(each, "difference", 0.05, None) for each in trials] == verdicts


def test_the_first_trend_in_risk_is_that_of_all_orders(trial):
    assert np.array_equal(first_trend(trial, 3), baseline_risk(trial, 3).trends[:1])


def test_products_are_tested_as_if_written_out():
    rng = np.random.default_rng(0)
    score, factors = rng.normal(size=300), rng.random((4, 300))
    tester = ScoreTester(NullScore(score, np.ones(300), None, np.arange(300), score, score, None))
    first, second = np.triu_indices(4, 1)
    written = tester.test(factors[first] * factors[second])
    assert tester.test_products(factors, first, second).z == pytest.approx(written.z, abs=1e-4)


def test_copies_get_quick_scores_only_where_those_leave_no_more_noise():
    def quick(baseline, randomized=True):
        trial = (
            Recipe("copied", 1500, 4, constant(1), baseline).draw(0).trial(randomized=randomized)
        )
        return study_methods(trial, 0.05, "difference", None)[TEST].model.quick

    assert quick(lambda X: X[:, 0])
    assert not quick(lambda X: X[:, 0], randomized=False)
    assert not quick(lambda X: 6.0 * (X[:, :3] > 0).all(axis=1))


def test_a_basis_is_shared_only_by_the_same_covariates(trial):
    halves = trial.subset(np.arange(200)), trial.subset(np.arange(200, 400))
    first, second, again = (AdditiveBasis.of(t.features, t.arm).base for t in (*halves, halves[0]))
    assert np.array_equal(first, again)
    assert np.corrcoef(second[2, :200], halves[1].X[:, 0])[0, 1] > 0.99


def test_smaller_copies_are_scaled_to_the_trials_own_precision(monkeypatch):
    trial = Recipe("large", 4000, 3, constant(1)).draw(0).trial(randomized=True)
    monkeypatch.setattr(trust, "_COPY", 500)
    monkeypatch.setattr(trust, "_EVENTS", 50)
    check, se = fw.trust_check(trial, replicates=64, n_jobs=1), fw.average_effect(trial).se
    assert check.copy_size == 500
    assert check.planted_sd == pytest.approx(4 * se, rel=0.1)
    # Unscaled, each would be 2.8 times as large. A test of one named shape needs 2.8 errors.
    assert (check.detectable["sd"] / se).between(2.8, 6.5).all()
    # Least squares with four terms has an interval of 2 × 1.96 × √4 errors, or a little less.
    assert check.to_frame()["width"]["constant", "Linear"] == pytest.approx(7.5 * se, rel=0.15)


def test_copies_keep_enough_rare_events():
    def size(risk, n=60_000):
        recipe = Recipe("rare", n, 1, constant(0), constant(risk), binary=True)
        return trust._size_of_copies(recipe.draw(0).trial(randomized=True))

    assert (size(0.4), size(0.002)) == (5000, 60_000)
    assert size(0.025) == pytest.approx(20_000, rel=0.15)
    assert size(0.0006, 120_000) == 120_000


def test_copies_keep_clusters_whole_and_enough_of_them():
    def copied(cluster_size):
        rng, rows = np.random.default_rng(0), np.arange(20_000)
        X, y = rng.normal(size=(20_000, 1)), rng.normal(size=20_000)
        trial = fw.Trial.from_arrays(X, y, rows % 2, cluster=rows // cluster_size, randomized=True)
        kept = trust._rows_of_copies(trial, trust._size_of_copies(trial), None)
        return np.unique(trial.unit[kept], return_counts=True)[1].tolist()

    assert copied(2) == [2] * 2500
    assert copied(40) == [40] * 200
    assert copied(500) == [500] * 40


def test_copies_of_thinned_clusters_promise_no_narrower_intervals_than_the_trials(monkeypatch):
    recipe = Recipe("c", 4000, 3, constant(1), cluster_size=100, randomize_clusters=True)
    trial = recipe.draw(0).trial(randomized=True)
    monkeypatch.setattr(trust, "_LARGEST_COPY", 500)
    check = fw.trust_check(trial, replicates=16, n_jobs=1)
    own = fw.LinearInteraction().fit(trial).effects().eval("upper - lower").mean()
    assert check.copy_size == 500
    assert own < check.to_frame()["width"]["constant", "Linear"] < 1.6 * own


def test_simulated_copies_do_not_crowd_out_a_models_own_predictions(trial, monkeypatch):
    monkeypatch.setattr(own_predictions, "_MOST_KEPT", 3)
    predicted = fw.LinearInteraction().fit(trial).predict()
    Study([template(trial, "difference", None).planting(0.0)], ["linear"], 5).run(n_jobs=1)
    with pytest.warns(fw.ForwhomWarning, match="would flatter it"):
        fw.qini(trial, predicted)


def test_max_rows_counts_only_patients_with_weight():
    patients = make_patients(3000).assign(w=lambda each: 1.0 * (each.index < 400))
    trial = make_trial(patients, weights="w")
    whole, capped = (fw.BayesianEffects(max_rows=most).fit(trial) for most in (None, 1000))
    assert capped.effects(patients[:20]).equals(whole.effects(patients[:20]))


def test_max_rows_is_refused_where_it_leaves_no_events():
    recipe = Recipe("r", 60_000, 2, constant(0), constant(0.0006), binary=True)
    trial = recipe.draw(0).trial(randomized=True)
    with pytest.raises(fw.ForwhomError, match="Raise max_rows"):
        fw.BayesianEffects(max_rows=1000, random_state=0).fit(trial)


@pytest.mark.parametrize("lacking", ["events", "outcomes"])
def test_validation_is_of_everyone_where_few_patients_inform_it(lacking, monkeypatch):
    monkeypatch.setattr(findings, "_MOST_VALIDATED", 500)
    patients = make_patients(1000)
    kept = np.random.default_rng(0).random(1000) < {"events": 0.08, "outcomes": 0.45}[lacking]
    trial = make_trial(
        patients.assign(y=kept if lacking == "events" else patients["y"].where(kept))
    )
    found = findings._validate(fw.LinearInteraction(), trial, {"random_state": 0})
    assert found.qini.n_patients == 800


def test_a_very_large_trial_is_modelled_and_validated_on_stated_samples(monkeypatch):
    monkeypatch.setattr(findings, "_MOST_MODELLED", 1000)
    monkeypatch.setattr(findings, "_MOST_VALIDATED", 500)
    patients = make_patients(4000)
    analysis = fw.analyze(trial := make_trial(patients), trust_replicates=0)
    (found,) = analysis.contrasts
    assert [
        size in text for size, text in zip(("1,000", "500"), analysis.warnings, strict=True)
    ] == [True, True]
    assert found.validation.qini.n_patients == 400
    assert found.average_effect.se == fw.average_effect(trial).se
    assert patients["effect"].between(found.effects["lower"], found.effects["upper"]).mean() > 0.9
    whole = fw.BayesianEffects().fit(trial).effects()["se"].mean()
    assert 1.5 < found.effects["se"].mean() / whole < 3  # about 2, for a quarter of the patients


def test_a_large_trials_chains_double_less(trial, monkeypatch):
    monkeypatch.setattr(diagnostics, "r_hat", lambda draws: np.array([2.0]))
    monkeypatch.setattr(sampling, "SAMPLING", SamplingSettings(doubled_rows=1000))
    with pytest.warns(fw.ForwhomWarning, match="after 350 sweeps"):
        fw.BayesianEffects().fit(trial)


def test_the_caller_works_beside_its_workers_and_keeps_the_order():
    with processes.kept(2):
        found = list(processes.stream(lambda item: (item, os.getpid()), range(40)))
    items, workers = zip(*found, strict=True)
    assert list(items) == list(range(40))
    assert len(set(workers)) == 2
    assert os.getpid() in workers


def test_a_worker_takes_all_that_is_left_while_the_caller_is_busy(tmp_path):
    caller, last = os.getpid(), tmp_path / "19"

    def task(item):
        for _ in range(600 if os.getpid() == caller else 0):
            if not last.exists():
                time.sleep(0.1)
        (tmp_path / str(item)).touch()
        return os.getpid()

    with processes.kept(2):
        assert list(processes.stream(task, range(20))).count(caller) <= 1


def test_a_task_that_exits_in_a_worker_ends_the_caller():
    caller = os.getpid()

    def task(_):
        return time.sleep(0.1) if os.getpid() == caller else sys.exit("gave up")

    with processes.kept(2), pytest.raises(SystemExit, match="gave up"):
        list(processes.stream(task, range(20)))


def test_sweeps_taken_one_at_a_time_give_the_same_scores(monkeypatch):
    whole = fw.scores(make_trial(make_patients())).values
    monkeypatch.setattr(sparse_regression, "_CELLS_AT_ONCE", 1)
    assert np.array_equal(fw.scores(make_trial(make_patients())).values, whole)
