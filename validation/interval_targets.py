"""BayesianEffects' figures from the studies' summaries: python -m validation.interval_targets"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from forwhom.simulation.studies.strength import pooled
from validation.record_release import RECORDED

RESULTS = Path(__file__).parents[1] / "docs" / "results"
SCENARIO = ["form", "n", "normal", "bernoulli", "nuisance"]
UNMODIFIED = "normal + bernoulli == 0"


def _geometric_mean(values):
    return np.exp(np.log(values).mean())


def _by_method(files, index):
    summary = pd.concat(pd.read_csv(RESULTS / file) for file in files).set_index(index)
    return dict(list(summary.groupby("method")))


def _ratio(methods, metric, other="forest"):
    return (methods["bayes"][metric] / methods[other][metric]).dropna()


def _short(table, floor):
    """The designs whose coverage is more than two Monte Carlo errors under the floor."""
    return table["coverage"][table["coverage"] + 2 * table["coverage_mcse"] < floor]


def _over_the_release(table, study):
    released = pd.read_csv(RECORDED / f"{study}.csv").set_index(table.index.names)
    return _geometric_mean(table["rmse"] / released["rmse"])


def _strength_figures():
    summary = pd.read_csv(RESULTS / "strength.csv")
    by_strength, by_shape = pooled(summary, ["strength"]), pooled(summary, ["strength", "shape"])
    print(f"{by_strength.round(3).to_string()}\n\n{by_shape['coverage'].unstack(0).round(3)}\n")
    released = pd.read_csv(RECORDED / "strength.csv")
    metrics = released[["rmse", "width"]].div(released["average_se"], axis=0)
    before = metrics.groupby(released["strength"]).mean()
    rmse, width = (by_strength[metric] / before[metric] for metric in before)
    return {
        "Shapes and strengths under 0.92": (len(_short(by_shape, 0.92)), 0),
        "Unusual patients missed, at most": (1 - by_strength["unusual_coverage"].min(), 0.2),
        "Width under a constant effect": (by_strength["width"][0], 11),
        "Width over release 0.1's, strength 8": (width[8], 1.25),
        "RMSE over release 0.1's, strength 0": (rmse[0], 1.2),
        "That RMSE at other strengths, at most": (rmse.drop(0).max(), 1.05),
    }


def main():
    thesis = _by_method(["thesis.csv", "thesis-bayes.csv"], SCENARIO)
    designs = _by_method(["benchmark.csv"], ["family", "design"])
    grid, others = thesis["bayes"], designs["bayes"]
    rmse, benchmark_rmse = _ratio(thesis, "rmse").to_frame("ratio"), _ratio(designs, "rmse")
    figures = _strength_figures() | {  # each with its upper limit
        "That RMSE, on the benchmark": (_over_the_release(others, "benchmark"), 1.05),
        "That RMSE, on the thesis's grid": (_over_the_release(grid, "thesis"), 1.05),
        "Linear and sum scenarios under 0.92": (
            len(_short(grid.drop("product", level="form"), 0.92)),
            0,
        ),
        "Product scenarios under 0.90": (len(_short(grid.loc["product"], 0.90)), 0),
        "Benchmark designs under 0.90": (len(_short(others, 0.90)), 0),
        "RMSE over the forest's, trial-like": (_geometric_mean(benchmark_rmse["trial"]), 0.6),
        "That RMSE, thesis with modifiers": (
            _geometric_mean(rmse.query(f"not {UNMODIFIED}")["ratio"]),
            0.5,
        ),
        "That RMSE, at most": (max(rmse["ratio"].max(), benchmark_rmse.max()), 1.1),
        "RMSE over OLS's, linear grid": (
            _geometric_mean(_ratio(thesis, "rmse", "linear")["linear"]),
            1,
        ),
    }
    table = pd.DataFrame(figures, ["measured", "limit"]).T
    print(table.assign(met=table["measured"] <= table["limit"]).round(2).to_string())
    for summary in (grid, others):
        print(f"\n{summary.nsmallest(6, 'coverage')[['coverage', 'coverage_mcse']].round(3)}")
    return 0 if (table["measured"] <= table["limit"]).all() else 1


if __name__ == "__main__":
    sys.exit(main())
