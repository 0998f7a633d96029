import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from patsy import build_design_matrices, dmatrix

import forwhom as fw
from tests.conftest import make_patients, make_trial

TERMS = "age + marker + smoker + site"
NEW = make_patients(30, seed=1)


def statsmodels_effects(patients, weights=1.0, **errors):
    fit = smf.wls(f"y ~ arm * ({TERMS})", patients, weights=weights).fit(**errors)
    layout = dmatrix(f"arm * ({TERMS})", patients).design_info
    treated, control = (build_design_matrices([layout], NEW.assign(arm=a))[0] for a in (1, 0))
    test = fit.t_test(np.asarray(treated - control))
    return np.column_stack([test.effect, test.sd])


def assert_matches(model, trial, expected):
    effects = model.fit(trial).effects(NEW)[["estimate", "se"]]
    np.testing.assert_allclose(effects, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "cov_type"),
    [
        (fw.LinearInteraction(), "HC3"),
        (fw.TwoStep(), "HC3"),
        (fw.LinearInteraction(errors="classical"), "nonrobust"),
    ],
)
def test_matches_statsmodels(patients, model, cov_type, weighted):
    patients["w"] = np.random.default_rng(0).gamma(2, size=400) if weighted else 1.0
    expected = statsmodels_effects(patients, patients["w"], cov_type=cov_type)
    assert_matches(model, make_trial(patients, weights="w" if weighted else None), expected)


@pytest.mark.parametrize("model", [fw.LinearInteraction(), fw.TwoStep()])
def test_cluster_errors_match_statsmodels(patients, model):
    patients["ward"] = np.random.default_rng(0).integers(100, size=400)
    expected = statsmodels_effects(
        patients, cov_type="cluster", cov_kwds={"groups": patients["ward"]}
    )
    assert_matches(model, make_trial(patients, cluster="ward"), expected)


def test_a_few_large_clusters_among_many_get_the_jackknife(patients):
    patients["ward"] = np.where(patients.index < 300, patients.index // 60, patients.index)
    patients["age"] = patients.groupby("ward")["age"].transform("first")
    sandwich = statsmodels_effects(
        patients, cov_type="cluster", cov_kwds={"groups": patients["ward"]}
    )
    ours = fw.LinearInteraction().fit(make_trial(patients, cluster="ward")).effects(NEW)
    assert ours["se"].mean() > 1.05 * sandwich[:, 1].mean()


def test_rare_terms_that_are_tied_within_an_arm_do_not_break_the_fit():
    X = np.column_stack([np.arange(100) < 2, np.arange(100) < 1])
    trial = fw.Trial.from_arrays(X, np.random.default_rng(0).normal(size=100), np.arange(100) % 2)
    with pytest.warns(fw.ForwhomWarning, match="not to vary"):
        assert np.isfinite(fw.LinearInteraction().fit(trial).effects()).all(axis=None)


def test_with_few_clusters_errors_are_those_of_leaving_each_out(patients):
    patients["ward"] = np.random.default_rng(0).integers(10, size=400)
    whole = statsmodels_effects(patients)[:, 0]
    without = [statsmodels_effects(patients[patients["ward"] != w])[:, 0] for w in range(10)]
    se = np.sqrt(np.sum((np.array(without) - whole) ** 2, axis=0))
    trial = make_trial(patients, cluster="ward")
    assert_matches(fw.LinearInteraction(), trial, np.column_stack([whole, se]))


def test_classical_two_step_is_two_separate_regressions(patients):
    control, treated = (
        smf.ols(f"y ~ {TERMS}", arm).fit().get_prediction(NEW) for _, arm in patients.groupby("arm")
    )
    estimate = treated.predicted_mean - control.predicted_mean
    expected = np.column_stack([estimate, np.hypot(treated.se_mean, control.se_mean)])
    assert_matches(fw.TwoStep(errors="classical"), make_trial(patients), expected)


def test_redundant_and_offset_columns_change_nothing(patients):
    def padded(table):
        return table.assign(age=table["age"] + 1e6, twice=2 * table["marker"], one=0.1)

    trial = make_trial(padded(patients), covariates=[*TERMS.split(" + "), "twice", "one"])
    effects = fw.LinearInteraction().fit(trial).effects(padded(NEW))[["estimate", "se"]]
    np.testing.assert_allclose(effects, statsmodels_effects(patients, cov_type="HC3"), atol=1e-8)


@pytest.mark.parametrize("model", [fw.LinearInteraction(), fw.TwoStep()])
def test_a_term_seen_in_one_arm_only_does_not_become_an_effect(patients, model):
    rare = patients.index.isin(patients.index[patients["arm"] == 1][:3])
    trial = make_trial(patients.assign(smoker=rare, y=patients["y"] + 50 * rare))
    with pytest.warns(fw.ForwhomWarning, match="'smoker'"):
        effects = model.fit(trial).effects()
    assert (effects["estimate"] - patients["effect"]).abs().max() < 1


def test_a_patient_alone_in_a_cell_still_counts_as_noisy(patients):
    alone = patients.index.isin(patients.groupby("arm").head(1).index)
    effects = fw.LinearInteraction().fit(make_trial(patients.assign(smoker=alone))).effects()
    np.testing.assert_allclose(effects["se"][alone], np.sqrt(2), rtol=0.15)


@pytest.mark.parametrize("model", [fw.LinearInteraction(), fw.TwoStep()])
@pytest.mark.parametrize("columns", [30, 45, 3000])
def test_more_terms_than_patients_is_refused(model, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, columns))).add_prefix("gene")
    trial = fw.Trial.from_arrays(X, rng.normal(size=60), np.arange(60) % 2)
    with pytest.raises(fw.ForwhomError, match=r"More linear terms.*'gene0'.*CausalForest"):
        model.fit(trial)
