import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import ttest_rel

import forwhom as fw
from forwhom import progress
from forwhom.cli import display
from forwhom.simulation import Covariates, Design, Study, gong, read_study, thesis
from forwhom.simulation.methods import NAMED, Method

DESIGN = Design(n=120, covariates=Covariates(normal=2), effect=lambda X: 1 + X[:, 0] ** 2)
SPLIT = replace(DESIGN, split=True)


def run(designs=DESIGN, methods=("linear",), replicates=20, out=None, **options):
    study = Study(designs, methods, replicates, figures=lambda _: [], **options)
    return study.run(out, n_jobs=1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder of `run()`."""
    run(out=(out := tmp_path_factory.mktemp("finished")))
    return out


class Difference:
    """A peer: the difference of the arms' means, with no interval."""

    def fit(self, trial):
        self.effect = trial.y[trial.treatment == 1].mean() - trial.y[trial.treatment == 0].mean()

    def effects(self, new):
        return pd.DataFrame({"estimate": np.full(len(new), self.effect)})


class Fragile(Difference):
    def fit(self, trial):
        if trial.treatment[0]:
            raise ZeroDivisionError("the first patient was treated")
        super().fit(trial)


def by_hand(design, replicates):
    """A row for each scored patient of each replicate."""
    tables = []
    for number in range(replicates):
        drawn = design.draw(number)
        table = fw.LinearInteraction(errors="classical").fit(drawn.trial).effects(drawn.new)
        table["error"], table["replicate"] = table["estimate"] - drawn.truth, number
        table["covers"] = (table["lower"] <= drawn.truth) & (drawn.truth <= table["upper"])
        table["patient"] = np.append([-1] * (len(table) - len(drawn.followed)), drawn.followed)
        tables.append(table)
    return pd.concat(tables)


def test_metrics_are_the_thesiss():
    result, rows = run(SPLIT, replicates=30), by_hand(SPLIT, 30)
    summary, patients = result.to_frame().iloc[0], rows.groupby("patient")
    rmse = rows.groupby("replicate")["error"].agg(lambda error: np.sqrt(np.mean(error**2)))
    expected = {
        "bias": patients["error"].mean().mean(),
        "abs_bias": patients["error"].mean().abs().mean(),
        "coverage": patients["covers"].mean().mean(),
        "se": patients["se"].mean().mean(),
        "width": 2 * 1.959964 * patients["se"].mean().mean(),
        "empirical_se": np.sqrt(patients["estimate"].var().mean()),
        "rmse": rmse.mean(),
        "rmse_mcse": rmse.sem(),
        "rejection": ((rows["lower"] > 0) | (rows["upper"] < 0)).mean(),
    }
    assert summary[list(expected)].to_dict() == pytest.approx(expected)
    np.testing.assert_allclose(result.patients("linear")["coverage"], patients["covers"].mean())


def test_fresh_patients_give_the_means_and_standing_ones_the_bias_of_each():
    summary, rows = run().to_frame().iloc[0], by_hand(DESIGN, 20)
    assert summary["coverage"] == pytest.approx(rows[rows["patient"] < 0]["covers"].mean())
    standing = rows[rows["patient"] >= 0].groupby("patient")["error"]
    assert summary["abs_bias"] == pytest.approx(standing.mean().abs().mean())


def test_monte_carlo_errors_match_the_spread_between_studies():
    covariates = Covariates(normal=2)(np.random.default_rng(0), 120)
    design = replace(SPLIT, covariates=lambda random, n: covariates, effect=lambda X: X[:, 0])
    studies = pd.concat(run(design, replicates=24, seed=seed).to_frame() for seed in range(40))
    for metric in (
        "bias",
        "abs_bias",
        "rmse",
        "coverage",
        "se",
        "empirical_se",
        "qini",
        "rejection",
    ):
        # An SD of 40 values has an error of 11%.
        ratio = np.sqrt(np.mean(studies[f"{metric}_mcse"] ** 2)) / studies[metric].std()
        assert 0.65 < ratio < 1.5, metric


def test_a_perfect_ranking_has_the_qini_of_the_true_effect():
    design = Design(
        n=2000, covariates=Covariates(uniform=1), effect=lambda X: 12 * X[:, 0], noise=0.1
    )
    result = run(design)
    assert result.to_frame()["qini"][0] == pytest.approx(1, abs=0.02)  # 12 ∫ q (1 - q) / 2 dq
    assert result.gains("linear")[0.5] == pytest.approx(4.5, abs=0.06)


def test_a_designs_numbers_do_not_depend_on_the_rest_of_the_study():
    other = replace(DESIGN, n=60)
    alone = run(DESIGN, ["linear"]).to_frame()
    among = run([other, DESIGN], ["two_step", "linear"]).to_frame()
    pd.testing.assert_frame_equal(alone, among[3:].reset_index(drop=True))
    assert among["rmse"][2] == pytest.approx(among["rmse"][3])  # the methods saw the same data
    assert run(seed=1).to_frame()["rmse"][0] != alone["rmse"][0]


def test_comparisons_are_paired():
    result = run(methods={"ols": "linear", "plain": Difference()})
    errors = []
    for drawn in map(DESIGN.draw, range(20)):
        models = [fw.LinearInteraction(), Difference()]
        for model in models:
            model.fit(drawn.trial)
        estimates = [model.effects(drawn.new)["estimate"] for model in models]
        errors.append([np.sqrt(np.mean((e - drawn.truth)[:120] ** 2)) for e in estimates])
    row = result.comparisons().iloc[0]
    assert row["p_value"] == pytest.approx(ttest_rel(*np.transpose(errors)).pvalue)
    assert row["first_higher"] == sum(first > second for first, second in errors)
    assert np.isnan(result.to_frame()["coverage"][1])


def test_failures_are_counted_and_shown(tmp_path):
    result = Study(DESIGN, ["linear", Fragile()], 20).run(tmp_path, n_jobs=1)
    failed = sum(DESIGN.draw(number).trial.arm[0] for number in range(20))
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert list(summary["failures"]) == [0, failed]
    assert list(summary["replicates"]) == [20, 20 - failed]
    assert f"{failed} failed" in repr(result)
    assert "the first patient was treated" in (tmp_path / "report.html").read_text()


def test_stored_progress_does_not_grow_with_replicates(tmp_path):
    sizes = []
    for replicates in (10, 200):
        run(replicates=replicates, out=tmp_path)
        sizes.append((tmp_path / "state" / "design-0001.npz").stat().st_size)
    assert sizes[0] == sizes[1]


def test_an_extended_study_equals_one_run_at_once(tmp_path):
    run(replicates=70, out=tmp_path / "extended")
    for name in ("extended", "direct"):
        run(replicates=300, out=tmp_path / name)
    extended, direct = (
        (tmp_path / name / "summary.csv").read_text() for name in ("extended", "direct")
    )
    assert extended == direct


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 7}, "the seed"),
        ({"methods": ["two_step"]}, "the methods linear"),
        ({"methods": {"linear": fw.LinearInteraction()}}, "linear defined as"),
        ({"designs": [DESIGN, replace(DESIGN, n=50)]}, "another set"),
        ({"designs": replace(DESIGN, noise=1.01)}, "another definition"),
        ({"designs": replace(DESIGN, effect=lambda X: 1 - X[:, 0] ** 2)}, "another definition"),
        ({"designs": replace(DESIGN, randomized=True)}, "another definition"),
        ({"replicates": 5}, "already has 20"),
    ],
)
def test_resuming_under_changed_settings_is_refused(finished, tmp_path, change, message):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    before = (tmp_path / "summary.csv").read_text()
    with pytest.raises(fw.ForwhomError, match=message):
        run(out=tmp_path, **change)
    assert (tmp_path / "summary.csv").read_text() == before


def test_a_damaged_file_is_named_and_can_be_redone(tmp_path):
    expected = run(out=tmp_path).to_frame()
    path = tmp_path / "state" / "design-0001.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(fw.ForwhomError, match=r"design-0001\.npz is damaged"):
        run(out=tmp_path)
    path.unlink()
    pd.testing.assert_frame_equal(run(out=tmp_path).to_frame(), expected)


def test_the_time_left_weighs_the_methods_and_leaves_out_the_start(monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(display, "time", clock)
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)

    class Taking(Difference):
        def __init__(self, seconds):
            self.seconds = seconds

        def fit(self, trial):
            clock.now += self.seconds if clock.now else 600  # the first fit compiles
            super().fit(trial)

    methods = {"slow": Method(Taking(8), effort=4), "quick": Method(Taking(2))}
    with display.showing_progress():
        run([replace(DESIGN, methods=[m], labels={"m": m}) for m in methods], methods, 3)
        progress.listener().advance(1, 2)  # of other work
    left = re.findall(r"0:00:(\d+) left", capsys.readouterr().err)
    assert list(map(int, left)) == [8 + 3 * 2, 3 * 2, 2 * 2, 2, 0]


def test_a_chance_of_leaving_must_be_a_chance():
    with pytest.raises(fw.ForwhomError, match="dropout must give each patient a chance"):
        replace(DESIGN, visits=3, dropout=lambda X: 0.1 + 0.1 * X[:, 0]).draw()


def test_the_thesiss_tuning_reuses_the_mean_of_its_pilots():
    result = run(methods=["forest_tuned", "forest_retuned"], replicates=7)
    tally = result.store.load(0)
    assert (tally.settings[0, 0], list(tally.failures)) == (5, [0, 0])
    same_in_the_pilots = np.isclose(*tally.errors[:, 1]).all(axis=1)[:7]
    assert list(same_in_the_pilots) == [True] * 5 + [False] * 2
    model = NAMED["forest_tuned"].fresh(0, np.array([0.3, 4.9, 7.6, 0.6, 0.15, 0.1, 1.0]))
    assert (model.tune, model.mtry, model.min_node_size, model.prune_leaves) == (False, 4, 7, True)


def test_the_constant_method_reports_the_global_tests_rejections():
    design = replace(DESIGN, n=400, effect=lambda X: 2 * X[:, 0], randomized=True)
    summary = run(design, ["constant", "linear"], 3).to_frame()
    assert summary["test_rejection"][0] == 1
    assert np.isnan(summary["test_rejection"][1])


def test_the_thesis_has_its_scenarios_and_formulas():
    study = thesis()
    assert study.scenarios()["form"].value_counts().to_dict() == {
        "linear": 252,
        "sum": 48,
        "product": 48,
    }
    assert study.replicates == 2000
    for design in study.where("n == 500 and normal == 4 and nuisance == 10").designs:
        (X, effect), scenario = design.standing(), design.scenario
        sigmoids = 1 + 1 / (1 + np.exp(-2 * (X[:, :4] - 1 / 4)))
        expected = {
            "linear": X[:, : 4 + scenario["bernoulli"]].sum(axis=1),
            "sum": sigmoids.sum(axis=1),
            "product": sigmoids.prod(axis=1),
        }
        np.testing.assert_allclose(effect, expected[scenario["form"]])
        assert design.draw().trial.X.shape == (250, 14 + scenario["bernoulli"])


def test_gongs_case_example_is_the_papers_equation():
    trial = gong().where("part == 'case'").designs[0].draw().trial
    (x1, x2), sign = trial.X[:, :2].T, 2 * trial.treatment - 1
    bracket = 0.8 + 1.6 * x1**5 - 0.64 * np.exp(x2) + 1.6 * x1 * x2
    noise = trial.y - 0.4 - 0.5 * trial.X.sum(axis=1) - bracket * sign
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5), abs=0.04)


def test_two_step_says_why_it_refuses_clusters():
    failures = run([replace(DESIGN, cluster_size=5)], ["two_step"]).failures()
    assert "ignore the clusters" in failures["message"][0]


def test_two_step_with_too_few_patients_keeps_the_first_columns():
    drawn = replace(DESIGN, n=40, covariates=Covariates(normal=50)).draw()
    trial, predictions = drawn.trial, []
    for rows in (trial.arm == 0, trial.arm == 1):
        fit = sm.OLS(trial.y[rows], sm.add_constant(trial.X[rows, :19])).fit()
        predictions.append(fit.predict(sm.add_constant(drawn.new[:, :19])))
    ours = NAMED["two_step"].fresh(0, None).fit(trial).predict(drawn.new)
    np.testing.assert_allclose(ours, predictions[1] - predictions[0], atol=1e-6)


@pytest.mark.parametrize(
    ("study", "where", "figures"),
    [
        ("thesis", "n == 500 and normal <= 1 and bernoulli == 0 and nuisance == 10", 10),
        ("gong", "model in ['IV', 'case'] or n == 250", 5),
    ],
)
def test_the_command_writes_a_papers_figures(command, tmp_path, monkeypatch, study, where, figures):
    for wait in ("_AT_ONCE", "_SECONDS_FOR_A_PACE"):  # these studies end before a pace is known
        monkeypatch.setattr(display, wait, 1e-9)
    flags = ["--replicates", 2, "--methods", "two_step,forest", "--jobs", 1, "--out", tmp_path]
    status, _, errors = command("simulate", study, "--where", where, *flags)
    assert status == 0
    assert "left" in errors
    assert len({path.name.split("-")[0] for path in (tmp_path / "figures").iterdir()}) == figures
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert (summary["replicates"] == 2).all()
    assert summary[["rmse", "rmse_mcse", "abs_bias"]].notna().all(axis=None)


STUDY_FILE = """
replicates = 4
methods = ["linear", {name = "robust", use = "forwhom:TwoStep", errors = "hc3"}]

[[design]]
name = "step"
n = [60, 100]
normal = 2
effect = "1 + size * (x1 > 0)"
noise = "1 + treatment"
parameters = {size = [0, 2]}
"""


def test_a_study_file_equals_the_same_study_in_python(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY_FILE)
    study = read_study(tmp_path / "study.toml")
    design = Design(
        n=100,
        covariates=Covariates(normal=2),
        effect=lambda X: 1 + 2 * (X[:, 0] > 0),
        noise=lambda random, X, treatment: (1 + treatment) * random.standard_normal(len(X)),
        labels={"name": "step", "n": 100, "size": 2},
    )
    assert len(study.designs) == 4
    pd.testing.assert_frame_equal(
        study.where("n == 100 and size == 2").run(n_jobs=1).to_frame(),
        run(design, {"linear": "linear", "robust": fw.TwoStep()}, 4).to_frame(),
    )


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("normal", "normals", [], "Did you mean 'normal'"),
        ("x1", "x3", [], "'x3' is unknown"),
        ('"linear"', '"linaer"', [], "Did you mean 'linear'"),
        ("forwhom:TwoStep", "forwhom:Trial", [], "not a class with fit and effects"),
        ("= 4", "= 0", [], "replicates"),
        ("= 4", "= ", [], "not valid TOML"),
        ("", "", ["--where", "n == 7"], "No design meets"),
        ("", "", ["--where", "n"], "not a condition"),
        ("", "", ["--methods", "forrest"], "Did you mean 'forest'"),
    ],
)
def test_a_bad_study_exits_with_2_and_writes_nothing(command, tmp_path, old, new, flags, message):
    (tmp_path / "study.toml").write_text(STUDY_FILE.replace(old, new, 1))
    out = tmp_path / "out"
    status, _, errors = command("simulate", tmp_path / "study.toml", "--out", out, *flags)
    assert (status, out.exists()) == (2, False)
    assert message in errors
