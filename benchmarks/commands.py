"""The command, from start to exit: on real trials, on a first run, and when interrupted."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import forwhom as fw
from benchmarks.timing import patients, seconds, show
from validation.trial_files import KNOWN

_BASELINE = "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,symptom,cd40,cd80"
_ROLES = {"outcome": "cd420", "treatment": "treat", "better": "higher", "covariates": _BASELINE}
_SIMULATED = ["--outcome=y", "--treatment=arm", "--covariates=x*", "--randomized"]
_FORWHOM = [sys.executable, "-m", "forwhom"]


def run(actg175, threads):
    print("\nSeconds for each command")
    with tempfile.TemporaryDirectory() as folder:

        def timed(name, *arguments):
            out = Path(folder, arguments[0])
            show(name, seconds(partial(_run, *arguments, f"--jobs={threads}", "--out", out)))

        show("--help", seconds(partial(_run, "--help")))
        timed("demo", "demo")
        fw.demo_data(10_000).to_csv(new := Path(folder, "new.csv"))
        model, out = Path(folder, "demo/confidential/model.forwhom"), Path(folder, "effects.csv")
        show(
            "predict, 10,000 patients", seconds(partial(_run, "predict", model, new, "--out", out))
        )
        timed("power", "power", "--difference=5", "--noise=10")
        timed("simulate gong, 2 replicates", "simulate", "gong", "--replicates=2")
        if not actg175.exists():
            print(f"{actg175} is absent: ACTG175 is in the R package speff2trial; see --actg175.")
            return
        flags = [actg175, "--randomized", *(f"--{name}={value}" for name, value in _ROLES.items())]
        timed("analyze ACTG 175, no trust check", "analyze", *flags, "--trust-replicates=0")
        timed("analyze ACTG 175", "analyze", *flags)
        if (ist := actg175.with_name("IST.rda")).exists():
            timed("analyze IST", "analyze", ist, *KNOWN["IST"].flags())
    read = partial(
        fw.Trial, actg175, randomized=True, **_ROLES | {"covariates": _BASELINE.split(",")}
    )
    for step in (fw.heterogeneity_test, fw.variable_importance):
        show(f"In Python: {step.__name__}, ACTG 175", seconds(step, read))


def run_first():
    """A small analysis uses every kernel. An empty cache makes it a first run."""
    with tempfile.TemporaryDirectory() as folder:
        patients(300, 6).to_csv(file := Path(folder, "trial.csv"))
        command = ["analyze", file, *_SIMULATED, "--trust-replicates=0", f"--out={folder}/out"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        print("\nSeconds for a small analysis")
        for name in ("A first run, which compiles", "The next"):
            start = time.perf_counter()
            _run(*command, env=environment)
            show(name, time.perf_counter() - start)


def run_interrupts(rows=20_000):
    """Ctrl-C, a second after each stage of a large analysis begins."""
    with tempfile.TemporaryDirectory() as folder:
        patients(rows, 15).to_csv(file := Path(folder, "trial.csv"))
        analyze = ["analyze", file, *_SIMULATED, f"--out={folder}/out"]
        stages = ["Cross-fitting", "Testing", "Sampling", "Validating", "Checking"]
        cases = [(analyze, stage) for stage in stages]
        cases += [(["simulate", "thesis", f"--out={folder}/study"], "%")]
        print(f"\nSeconds from Ctrl-C to exit, at {rows:,} rows")
        for arguments, stage in cases:
            show(f"{arguments[0]}: {stage}", _seconds_to_stop(arguments, stage))


def _seconds_to_stop(arguments, stage):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*_FORWHOM, *arguments], start_new_session=True, **pipes) as process:
        next(line for line in process.stderr if stage in line)
        time.sleep(1)
        start = time.perf_counter()
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        process.wait()
        return time.perf_counter() - start


def _run(*arguments, env=None):
    subprocess.run([*_FORWHOM, *arguments], check=True, capture_output=True, env=env)
