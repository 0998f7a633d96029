"""Run a measurement on many simulated trials, one process to a core."""

import warnings

import pandas as pd
from joblib import Parallel, delayed

import forwhom as fw
from forwhom import threads


def _quietly(measure, *arguments):
    with threads.using(1), warnings.catch_warnings(action="ignore", category=fw.ForwhomWarning):
        return measure(*arguments)


def repeat(measure, design, count):
    """A row for each `measure(design, replicate)`."""
    tasks = (delayed(_quietly)(measure, design, replicate) for replicate in range(count))
    return pd.DataFrame(Parallel(n_jobs=-1)(tasks))
