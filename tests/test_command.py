import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.conftest import make_patients

FLAGS = ["--outcome", "y", "--treatment", "arm", "--covariates", "age,marker", "--randomized"]
ACTG_BASELINE = (
    "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,symptom,cd40,cd80"
)


def read_results(folder):
    return json.loads((folder / "results.json").read_text())


def test_actg175(command, shared, tmp_path):
    flags = ["--outcome", "cd420", "--treatment", "treat", "--covariates", ACTG_BASELINE]
    flags += ["--trust-replicates", 0]
    status, *_ = command(
        "analyze", shared("ACTG175.txt"), *flags, "--randomized", "--out", tmp_path
    )
    results = read_results(tmp_path)
    (contrast,) = results["contrasts"]
    assert (status, results["n_analyzed"], results["n_excluded"]) == (0, 2139, 0)
    assert contrast["average_effect"]["estimate"] == pytest.approx(49.1, abs=1.5)
    assert contrast["average_effect"]["se"] == pytest.approx(5.2, abs=0.2)
    assert contrast["other_averages"]["Unadjusted difference"]["estimate"] == pytest.approx(
        46.8, 0.01
    )
    effects = pd.read_csv(tmp_path / "confidential" / "effects.csv")
    assert list(effects.columns) == [
        "row",
        "treated",
        "control",
        "estimate",
        "se",
        "lower",
        "upper",
    ]
    assert list(effects["row"]) == list(range(1, 2140))
    assert (
        (effects["lower"] < effects["estimate"]) & (effects["estimate"] < effects["upper"])
    ).all()
    page = (tmp_path / "report.html").read_text()
    assert "No reliable evidence of heterogeneity" in page
    assert "benefit" not in page.lower()


def test_the_demo_finds_its_modifier_and_says_that_it_is_simulated(command, tmp_path):
    status, output, errors = command("demo", "--trust-replicates", 2, "--out", tmp_path / "demo")
    assert status == 0
    assert read_results(tmp_path / "demo")["contrasts"][0]["modifiers"] == ["renin"]
    assert "Simulated" in output
    assert "Simulated" in (tmp_path / "demo" / "report.html").read_text()
    assert "Sampling per-patient effects" in errors


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda t: t, ["--covariates", "markr"], "Did you mean 'marker'"),
        (lambda t: t.assign(arm=1), [], "'arm' has only one arm"),
        (lambda t: t.assign(age=np.inf), [], "'age' has 400 infinite"),
        (lambda t: t.assign(y=1), [], "'y' is constant"),
        (lambda t: t[:10], [], "Too few patients"),
        (lambda t: t, ["--jobs", "0"], "jobs"),
        (lambda t: t, ["--propensity", "1.5"], "propensity"),
        (lambda t: t, ["--better", "up"], "--better"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(command, tmp_path, change, flags, message):
    change(make_patients()).to_csv(tmp_path / "trial.csv", index=False)
    status, output, errors = command(
        "analyze", tmp_path / "trial.csv", *FLAGS, *flags, "--out", tmp_path / "out"
    )
    assert (status, output) == (2, "")
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["trial.csv"]


def test_help_imports_no_numerical_library():
    check = "import sys, forwhom.cli.main; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
    shown = subprocess.run([sys.executable, "-m", "forwhom", "--help"], capture_output=True)
    assert b"analyze" in shown.stdout
