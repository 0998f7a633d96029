"""What the runner adds to the methods' own time, and how it scales."""

import tempfile
import time
from dataclasses import replace
from functools import partial

import numpy as np

import forwhom as fw
from benchmarks.contenders import CONTENDERS, missing
from validation.samples import Sample

_FOREST_SCENARIOS = "form == 'linear' and normal == 4 and bernoulli == 1 and nuisance in [0, 20]"


def run(ols_replicates):
    # Without the figures, whose cost is the same for any number of replicates.
    thesis = replace(fw.simulation.thesis(), figures=lambda result: [])
    forests = thesis.where(_FOREST_SCENARIOS).with_methods(["forest"])
    forests.adjusted(replicates=1).run(n_jobs=1)
    print(f"\nThe forest on {len(forests.designs)} scenarios of the thesis × 50 replicates")
    one, own = _seconds(forests.adjusted(replicates=50), 1)
    print(f"One core: {one:.1f} s, {one / own - 1:.1%} more than the method's own time")
    two, own = _seconds(forests.adjusted(replicates=50), 2)
    print(f"Two cores: {two:.1f} s, {2 * two / own - 1:.1%} more; {one / two:.2f} times one core")
    if ols_replicates:
        ols = fw.simulation.thesis(ols_replicates).with_methods(["linear"])
        seconds, _ = _seconds(ols, 2)
        print(f"OLS on all 348 scenarios × {ols_replicates:,} replicates: {seconds / 60:.1f} min")


def run_thesis_cost(threads):
    """From one replicate of every 29th scenario: 2,000 fits of each forest, and 100 tunings."""
    designs = fw.simulation.thesis().designs
    for name in ["forwhom"] if missing("grf") else ["forwhom", "grf"]:
        seconds = []
        for trial in (design.draw(0).trial for design in designs[::29]):
            sample = Sample(trial.X, trial.y, trial.treatment, None, None, None)
            fit = partial(CONTENDERS[name], sample, sample.X, 0, threads)
            seconds.append([fit()[0], fit(tune=True)[0]])
        default, tuning = len(designs) * np.mean(seconds, axis=0) / 3600
        print(
            f"The thesis with {name}, extrapolated: {2000 * default:.1f} hours for the default "
            f"forests, and {4000 * default + 100 * tuning:.1f} with the tuned ones"
        )


def _seconds(study, jobs):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = study.run(folder, n_jobs=jobs)
        return time.perf_counter() - start, result.seconds()["seconds"].sum()
