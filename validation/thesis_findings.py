"""The figures in docs/thesis.md, from its summaries: python -m validation.thesis_findings"""

import pandas as pd

from validation.interval_targets import RESULTS, SCENARIO, UNMODIFIED


def _read(file):
    """A row for each scenario, and a column for each metric and method."""
    return pd.read_csv(RESULTS / file).pivot(index=SCENARIO, columns="method")


def _show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}")


def _defaults(grid):
    coverage, se = grid["coverage"], grid["se"]
    linear, modified = coverage.loc["linear"], coverage.query(f"not {UNMODIFIED}")
    print(f"{grid['replicates'].min().min()} replicates, {grid['failures'].sum().sum()} failures")
    _show("Median absolute mean bias", grid["bias"].abs().median())
    _show("Absolute bias", grid["abs_bias"].loc["linear"].query("normal == 8").mean())
    _show("Coverage, linear", linear.agg(["mean", "min", "max"]))
    errors = (linear["linear"] - 0.95) / grid["coverage_mcse", "linear"].loc["linear"]
    print(f"OLS is over three errors from 0.95 in {(errors.abs() > 3).sum()} of {len(errors)}")
    _show("Coverage, no modifiers", coverage.query(UNMODIFIED).agg(["mean", "min", "max"]))
    for label in ("normal", "nuisance", "n"):
        _show(f"Coverage with modifiers, by {label}", modified.groupby(["form", label]).mean())
    _show("Highest, 8 normal modifiers", coverage.query("normal == 8").groupby("form").max())
    better = (coverage["forest"] > coverage["linear"]).xs(4000, level="n")
    _show("Share in which the forest covers better at 4,000", better.groupby("form").mean())
    ratio = (se["linear"] / se["forest"]).loc["linear"].groupby(["n", "nuisance"]).mean()
    _show("OLS's standard error over the forest's, linear", ratio.unstack())
    for metric in ("bias_spread", "se"):
        _show(f"Highest {metric} of OLS", grid[metric, "linear"].groupby("form").max())


def _tuned(grid):
    coverage, rmse = grid["coverage"], grid["rmse"].query(f"not {UNMODIFIED}")
    gain = coverage.query(f"not {UNMODIFIED}").eval("forest_tuned - forest")
    _show("Tuned, no modifiers", coverage.query(UNMODIFIED).agg(["mean", "min", "max"]))
    _show("Tuned, 8 normal", coverage.query("normal == 8").groupby("form").agg(["mean", "max"]))
    _show("Coverage gained by tuning", gain.groupby(["form", "normal"]).mean())
    print(f"In all {gain.mean():.3f}, and above 0 in {(gain > 0).mean():.0%}")
    print(f"RMSE over the default's: {rmse.eval('forest_tuned / forest').mean():.3f}")


if __name__ == "__main__":
    _defaults(_read("thesis.csv"))
    _tuned(_read("thesis-tuned.csv"))
