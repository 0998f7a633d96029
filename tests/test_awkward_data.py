"""Input that could be misread without anyone noticing."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import forwhom as fw
from tests.conftest import make_trial


def test_a_small_arm_with_no_events_is_no_proof_of_benefit():
    arm, y = np.arange(300) < 15, np.arange(300) >= 266
    trial = fw.Trial.from_arrays(np.random.default_rng(0).normal(size=300), y, arm, randomized=True)
    for target in ("all", "treated", "control", "overlap"):
        assert fw.average_effect(trial, target=target).p_value > 0.1  # Fisher's is 0.23
    assert "than 5 in an arm" in trial.warnings[0]


@pytest.mark.parametrize(
    ("status", "options", "message"),
    [
        (["Death", "Censored"], {"censored": "CNSR"}, "level that means censored"),
        (["Death", "Censored"], {"censored": "CNSR", "positive": "Death"}, "would count as events"),
        ([0, 1], {"event": "CNSR"}, "would count as events"),
        ([1, None], {"censored": "CNSR"}, "Write 0 or 1"),
    ],
)
def test_events_and_censorings_are_not_swapped(patients, status, options, message):
    data = patients.assign(y=patients["y"].abs(), CNSR=np.resize(status, 400))
    with pytest.raises(fw.ForwhomError, match=message):
        make_trial(data, horizon=5, **options)


def test_a_labelled_column_answers_to_its_codes_too(patients, tmp_path):
    data = patients.assign(
        arm=(patients["arm"] + 1).mask(patients.index < 9, 9), smoker=1 * patients["smoker"]
    )
    labels = {"arm": {1: "Old", 2: "New", 9: "Not randomized"}, "smoker": {0: "Never", 1: "Ever"}}
    pyreadstat.write_sav(data, tmp_path / "trial.sav", variable_value_labels=labels)
    by_code = make_trial(tmp_path / "trial.sav", missing="arm=9", control=1, where="smoker == 0")
    by_label = make_trial(
        tmp_path / "trial.sav", missing="Not randomized", control="old", where="smoker == 'never'"
    )
    assert by_code.arms == by_label.arms == ("Old", "New")
    assert len(by_code) == len(by_label) == (data["smoker"][9:] == 0).sum()


@pytest.mark.parametrize("codes", [(998, 999), (-9, -99), (888, 888)])
def test_missing_codes_do_not_hide_each_other_or_behind_decimals(patients, codes):
    patients.loc[:19, "y"] = np.resize(codes, 20)
    typed = patients.assign(y=patients["y"].map("{:.2f}".format))
    with pytest.raises(fw.ForwhomError, match="code for missing"):
        make_trial(typed)
    assert make_trial(typed, missing=list(codes)).n_excluded == 20
    with pytest.raises(fw.ForwhomError, match="or for all columns"):
        make_trial(typed, missing="y=88,77")


def test_a_scale_that_ends_at_nine_is_no_code(patients):
    assert len(make_trial(patients.assign(age=np.resize([6, 7, 8, 9, 9], 400)))) == 400


def test_patients_who_missed_the_visit_are_counted_by_arm(patients):
    visits = pd.concat([patients.assign(id=patients.index, visit=v) for v in (1, 2)])
    attended = visits[(visits["visit"] == 1) | (visits["id"] >= 40) | (visits["arm"] == 0)]
    trial = make_trial(attended, id="id", where="visit == 2")
    assert f"filter: {patients['arm'][:40].sum()} in '1'." in trial.warnings[0]


def test_matched_pairs_get_the_paired_error():
    rng, pair, arm = np.random.default_rng(0), np.arange(200) // 2, np.arange(200) % 2
    y = 3 * rng.normal(size=100)[pair] + arm + rng.normal(size=200)
    trial = fw.Trial.from_arrays(rng.normal(size=200), y, arm, strata=pair)
    paired = np.std(y[1::2] - y[::2], ddof=1) / 10
    assert fw.average_effect(trial).se == pytest.approx(paired, rel=0.15)


def test_one_impossible_contrast_does_not_block_the_others(patients):
    arms = np.resize(["placebo", "low", "high"], 400)
    trial = make_trial(patients.assign(arm=arms, y=(arms == "high") & (patients["y"] > 6)))
    analysis = fw.analyze(trial, trust_replicates=0)
    assert list(analysis.to_frame().index) == [("high", "placebo")]
    assert any("'low' cannot be compared" in line for line in analysis.warnings)


def test_a_merged_cell_holds_for_all_its_rows(patients, tmp_path):
    ordered = patients.sort_values("site", ignore_index=True)
    ordered.to_excel(tmp_path / "trial.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "trial.xlsx")
    for _, rows in ordered.groupby("site"):
        book.active.merge_cells(f"D{rows.index[0] + 2}:D{rows.index[-1] + 2}")
    book.save(tmp_path / "trial.xlsx")
    np.testing.assert_array_equal(make_trial(tmp_path / "trial.xlsx").X, make_trial(ordered).X)


def test_a_transport_file_cut_at_a_record_is_refused(patients, tmp_path):
    pyreadstat.write_xport(patients.astype({"smoker": int}), path := tmp_path / "trial.xpt")
    path.write_bytes(path.read_bytes()[: 80 * 151])
    with pytest.raises(fw.ForwhomError, match="cut short"):
        make_trial(path)


def test_a_survival_curve_ends_before_it_shows_single_patients(patients):
    data = patients.assign(y=np.exp(patients["y"] / 2), seen=1)
    horizon = data.groupby("arm")["y"].max().min()
    table = fw.survival_curves(make_trial(data, event="seen", horizon=horizon)).to_frame()
    assert table[["n_control", "n_treated"]].min(axis=None) >= 5
    assert table["control"].isna().any()
