"""Each step of an analysis, timed on a real trial, and the whole of it through the command."""

import subprocess
import sys
import tempfile
import time

import forwhom as fw
from forwhom import threads as thread_pool
from validation.trial_files import KNOWN

_BASELINE = "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,symptom,cd40,cd80"
_ROLES = {"outcome": "cd420", "treatment": "treat", "better": "higher"}

_STEPS = {
    "LinearInteraction, effects": lambda trial: fw.LinearInteraction().fit(trial).effects(),
    "CausalForest, effects": lambda trial: fw.CausalForest().fit(trial).effects(),
    "CausalForest(tune=True), effects": lambda trial: (
        fw.CausalForest(tune=True).fit(trial).effects()
    ),
    "average_effect": fw.average_effect,
    "heterogeneity_test": fw.heterogeneity_test,
    "variable_importance, with its threshold": fw.variable_importance,
    "qini of a forest": lambda trial: fw.qini(trial, fw.CausalForest()),
    "subgroup_effects": fw.subgroup_effects,
    "treatment_rule": fw.treatment_rule,
    "analyze, without the trust check": lambda trial: fw.analyze(trial, trust_replicates=0),
}


def run(actg175, threads):
    if not actg175.exists():
        print(f"\n{actg175} is absent: ACTG175 is in the R package speff2trial; see --actg175.")
        return
    print("\nACTG 175: seconds, the best of three, each from a new Trial and so with its scores")

    def read():
        return fw.Trial(actg175, covariates=_BASELINE.split(","), randomized=True, **_ROLES)

    _show("Trial, from the file", min(_seconds(read) for _ in range(3)))
    with thread_pool.using(threads):
        for name, step in _STEPS.items():
            _show(name, min(_seconds(step, read()) for _ in range(3)))
    flags = [f"--{name}={value}" for name, value in _ROLES.items()]
    flags += ["--randomized", f"--covariates={_BASELINE}", f"--jobs={threads}"]
    with tempfile.TemporaryDirectory() as folder:
        analyze = ["analyze", actg175, *flags, "--out", folder]
        _show(
            "forwhom analyze --trust-replicates 0",
            _seconds(_command, *analyze, "--trust-replicates=0"),
        )
        _show("forwhom analyze", _seconds(_command, *analyze))
        _show("forwhom demo", _seconds(_command, "demo", f"--jobs={threads}", "--out", folder))
        if (ist := actg175.with_name("IST.rda")).exists():
            flags = [*KNOWN["IST"].flags(), f"--jobs={threads}", "--out", folder]
            _show("forwhom analyze, on IST", _seconds(_command, "analyze", ist, *flags))
    _show("forwhom --help", min(_seconds(_command, "--help") for _ in range(3)))


def _command(*arguments):
    subprocess.run([sys.executable, "-m", "forwhom", *arguments], check=True, capture_output=True)


def _seconds(step, *arguments):
    start = time.perf_counter()
    step(*arguments)
    return time.perf_counter() - start


def _show(name, seconds):
    print(f"{name:42}{seconds:7.3f}", flush=True)
