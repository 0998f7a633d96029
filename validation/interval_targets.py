"""BayesianEffects' figures from the studies' summaries: python -m validation.interval_targets"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parents[1] / "docs" / "results"
_SCENARIO = ["form", "n", "normal", "bernoulli", "nuisance"]
_CONSTANT = "no effect|constant|model I$"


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


def main():
    thesis = _by_method(["thesis.csv", "thesis-bayes.csv"], _SCENARIO)
    designs = _by_method(["benchmark.csv"], ["family", "design"])
    grid, others = thesis["bayes"], designs["bayes"]
    null = "normal + bernoulli == 0"
    rmse, widths = (_ratio(thesis, metric).to_frame("ratio") for metric in ("rmse", "width"))
    benchmark_rmse, benchmark_widths = _ratio(designs, "rmse"), _ratio(designs, "width")
    constant = benchmark_widths.index.get_level_values("design").str.contains(_CONSTANT)
    constant_widths = [*widths.query(null)["ratio"], *benchmark_widths[constant]]
    figures = {  # each with its upper limit
        "Linear and sum scenarios under 0.92": (
            len(_short(grid.drop("product", level="form"), 0.92)),
            0,
        ),
        "Product scenarios under 0.90": (len(_short(grid.loc["product"], 0.90)), 0),
        "Benchmark designs under 0.90": (len(_short(others, 0.90)), 0),
        "Width over RMSE, benchmark": (_geometric_mean(others["width"] / others["rmse"]), 5),
        "Width over RMSE, thesis": (_geometric_mean(grid["width"] / grid["rmse"]), 5),
        "Width over the forest's, constant effect": (_geometric_mean(constant_widths), 1.3),
        "That width, at most": (max(constant_widths), 1.3),
        "RMSE over the forest's, trial-like": (_geometric_mean(benchmark_rmse["trial"]), 0.6),
        "That RMSE, thesis with modifiers": (
            _geometric_mean(rmse.query(f"not {null}")["ratio"]),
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
