"""The global test's power beside grf's, and what is flagged: python -m validation.power"""

import sys

import numpy as np
import pandas as pd

import forwhom as fw
from validation import recordings
from validation.inference_designs import GONG_IV, POWER_TRIALS, SHAPES
from validation.replicates import repeat

SEEDS = 8


def rejections(name, replicate):
    sample = SHAPES[name].draw(replicate)
    return {
        f"propensity {how}": fw.heterogeneity_test(
            sample.trial(randomized=how == "known"), random_state=replicate
        ).p_value
        < 0.05
        for how in ("known", "estimated")
    }


def spread_over_seeds(name, replicate):
    trial = SHAPES[name].draw(replicate).trial(randomized=True)
    p_values = [fw.heterogeneity_test(trial, random_state=seed).p_value for seed in range(SEEDS)]
    return {"factor": max(p_values) / min(p_values)}


def exactly_the_five(recipe, replicate):
    trial = recipe.draw(replicate).trial(randomized=True)
    table = fw.variable_importance(trial, random_state=replicate).to_frame()
    truth = np.arange(len(table)) < 5
    flagged = {"p_adjusted": table["p_adjusted"] < 0.05, "threshold": table["passes_threshold"]}
    return {method: np.array_equal(flags, truth) for method, flags in flagged.items()}


def main():
    power = pd.DataFrame({name: repeat(rejections, name, POWER_TRIALS).mean() for name in SHAPES}).T
    power["grf"] = [np.mean(np.array(recordings.load("power", name)) < 0.05) for name in SHAPES]
    power.loc["mean"] = power.mean()
    ratios = power.loc["mean"].drop("grf") / power.loc["mean", "grf"]
    print(f"Power at the 5% level, {POWER_TRIALS} trials a shape\n{power.round(3)}")
    print(f"\nTimes grf's\n{ratios.round(2).to_string()}", flush=True)

    factors = pd.concat([repeat(spread_over_seeds, name, 10) for name in SHAPES])["factor"]
    print(
        f"\nLargest over smallest p-value across {SEEDS} seeds, on {len(factors)} trials: "
        f"median {factors.median():.2f}, most {factors.max():.2f}",
        flush=True,
    )
    exact = repeat(exactly_the_five, GONG_IV, 50).mean()
    print(
        f"\nGong's model IV, share of 50 trials with exactly the five flagged\n{exact.to_string()}"
    )
    return 0 if ratios.min() >= 1.75 and factors.max() < 3 and exact["p_adjusted"] > 0.5 else 1


if __name__ == "__main__":
    sys.exit(main())
