"""Record grf's results for the tests and the validation: python -m validation.record_grf"""

from functools import partial

import numpy as np

from validation import grf, recordings
from validation.forest_designs import COMPARISONS
from validation.samples import accuracy

_GRF_NAMES = {"prune_leaves": "honesty_prune_leaves"}


def forest_accuracy(comparison):
    options = {_GRF_NAMES.get(name, name): value for name, value in comparison.options.items()}
    rows = []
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


def main():
    for name, comparison in COMPARISONS.items():
        recordings.record("forest", name, partial(forest_accuracy, comparison))


if __name__ == "__main__":
    main()
