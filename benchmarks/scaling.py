"""How time grows with the rows, and the default forest on a million."""

import resource
import time
from functools import partial

import forwhom as fw
from benchmarks.timing import patients, sample, seconds, trial
from validation.samples import interval_accuracy

_COLUMNS = 15
_ESTIMATORS = {
    "LinearInteraction": fw.LinearInteraction(),
    "TwoStep": fw.TwoStep(),
    "CausalForest": fw.CausalForest(),
    "CausalForest(tune=True)": fw.CausalForest(tune=True),
    "CausalForest(local_linear=True)": fw.CausalForest(local_linear=True),
    "BayesianEffects": fw.BayesianEffects(),
    "SLearner": fw.SLearner(),
    "TLearner": fw.TLearner(),
    "XLearner": fw.XLearner(),
    "RLearner": fw.RLearner(),
    "DRLearner": fw.DRLearner(),
}


def run(rows):
    steps = {name: partial(_effects, model) for name, model in _ESTIMATORS.items()}
    steps["analyze, without the trust check"] = partial(fw.analyze, trust_replicates=0)
    steps["analyze"] = fw.analyze
    small, large = (partial(trial, patients(n, _COLUMNS)) for n in (rows, 10 * rows))
    print(f"\nSeconds at {rows:,} and {10 * rows:,} rows × {_COLUMNS}, and their ratio")
    for name, step in steps.items():
        few, many = seconds(step, small), seconds(step, large)
        print(f"{name:34}{few:8.3f}{many:9.3f}{many / few:6.1f}", flush=True)


def _effects(model, fitted_on):
    return model.fit(fitted_on).effects()


def run_million():
    """Run it alone: the memory is the whole process's, the simulated data included."""
    known, new = sample(1_000_000, 30), sample(1_000_000, 30, replicate=1)
    start = time.perf_counter()
    forest = fw.CausalForest().fit(known.trial())
    fitted = time.perf_counter()
    effects = forest.effects(new.X)
    done, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    accuracy = interval_accuracy(effects, new.effect)
    print(
        f"\n1,000,000 × 30: {fitted - start:.0f} s to fit, {done - fitted:.0f} s to predict as "
        f"many with intervals; {peak / 1e9:.2f} GB at most; {accuracy}"
    )
