"""Record grf's results for the tests and the validation: python -m validation.record_grf"""

from functools import partial

import numpy as np

from validation import grf, real_covariates, recordings, thesis_agreement
from validation.forest_designs import COMPARISONS
from validation.inference_designs import POWER_TRIALS, SAME_SCORES, SHAPES, priorities
from validation.samples import accuracy


def forest_accuracy(comparison):
    options, rows = comparison.options, []
    for replicate in range(comparison.replicates):
        sample = comparison.recipe.draw(replicate)
        if comparison.out_of_bag:
            scored, result = sample, grf.run_on("out_of_bag", sample, replicate, 2, **options)
        else:
            scored = comparison.recipe.new_patients(replicate)
            result = grf.run_on("effects", sample, replicate, 2, new=scored.X, **options)
        row = accuracy(result["estimate"], result["se"], scored.effect)
        rows.append(row | {"importance": np.round(result.get("importance", [])[:8], 4).tolist()})
    return rows


def calibration_p_values(recipe):
    return [
        round(grf.run_on("calibration", recipe.draw(replicate), replicate)["p_value"][0], 5)
        for replicate in range(POWER_TRIALS)
    ]


def inference(recipe):
    """grf's predictions on one trial, and all that it infers from them."""
    sample = recipe.draw(0)
    result = grf.run_on("inference", sample, 0, priorities=priorities(recipe, sample))
    return {name: values.tolist() for name, values in result.items()}


def main():
    for name, recipe in SAME_SCORES.items():
        recordings.record("inference", name, partial(inference, recipe))
    for name, comparison in COMPARISONS.items():
        recordings.record("forest", name, partial(forest_accuracy, comparison))
    for name, recipe in SHAPES.items():
        recordings.record("power", name, partial(calibration_p_values, recipe))
    for name in thesis_agreement.SCENARIOS:
        recordings.record("thesis", name, partial(thesis_agreement.grf_accuracy, name))
    for name in real_covariates.available():
        recordings.record("real", name, partial(real_covariates.grf_accuracy, name))


if __name__ == "__main__":
    main()
