"""BayesianEffects beside a Bayesian causal forest: python -m validation.stochtree_comparison"""

import importlib.util
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import forwhom as fw

REPLICATES = 3


class BayesianCausalForest:
    """With its default priors, and a longer chain than its default of 100 draws."""

    random_state = 0

    def fit(self, trial):
        from stochtree import BCFModel

        self._model = BCFModel()
        options = {"random_seed": self.random_state % 2**31, "num_threads": 1}
        with warnings.catch_warnings(action="ignore"):
            self._model.sample(
                np.array(trial.X),
                np.array(trial.treatment),
                np.array(trial.y),
                num_gfr=10,
                num_mcmc=400,
                general_params=options,
            )

    def effects(self, new):
        draws = self._model.predict(np.array(new), np.ones(len(new)), terms="cate")
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
        columns = {"estimate": draws.mean(axis=1), "se": draws.std(axis=1)}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper})


def main():
    if not importlib.util.find_spec("stochtree"):
        print("stochtree is absent, and was not compared. To install it: pip install stochtree")
        return 0
    methods = {"bayes": "bayes", "stochtree": BayesianCausalForest()}
    summary = replace(fw.simulation.benchmark(REPLICATES), methods=methods).run().to_frame()
    table = summary.pivot(index="design", columns="method", values=["rmse", "coverage"])
    ratios, coverage = table["rmse", "bayes"] / table["rmse", "stochtree"], table["coverage"].mean()
    ratio = np.exp(np.log(ratios).mean())
    print(
        f"{table.round(3).to_string()}\nRMSE {ratio:.2f} times stochtree's (geometric mean), and "
        f"lower on {(ratios < 1).sum()} of {ratios.count()} designs.\n"
        f"Mean coverage:\n{coverage.round(3)}"
    )
    return 0 if ratio < 1 and coverage["bayes"] > coverage["stochtree"] else 1


if __name__ == "__main__":
    sys.exit(main())
