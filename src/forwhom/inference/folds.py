"""Deal a trial's units into folds."""

import numpy as np

from forwhom.arrays import Integers
from forwhom.data.trial import Trial


def deal(trial: Trial, count: int, random: np.random.Generator) -> Integers:
    """Each row's fold. A cluster stays whole, and each fold gets its share of both arms."""
    treated_share = np.bincount(trial.unit, trial.arm) / np.bincount(trial.unit)
    order = np.lexsort((random.permutation(trial.n_units), treated_share))
    fold = np.empty(trial.n_units, int)
    fold[order] = np.arange(trial.n_units) % count
    return fold[trial.unit]
