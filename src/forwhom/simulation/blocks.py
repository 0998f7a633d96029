"""The unit of work: every method on some consecutive replicates of one design."""

import time
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from forwhom import progress, seeds, threads
from forwhom.arrays import Floats
from forwhom.errors import ForwhomError, ForwhomWarning
from forwhom.estimators import own_predictions
from forwhom.estimators.base import fit_any
from forwhom.io.reading import as_frame
from forwhom.results import EFFECT_COLUMNS
from forwhom.simulation.designs import Design, Replicate
from forwhom.simulation.methods import Method, chosen_settings
from forwhom.simulation.tally import COMPARED, Tally


@dataclass(frozen=True, eq=False)
class Block:
    design: Design
    methods: dict[str, Method]
    replicates: range
    seed: int
    piloted: list[Floats] | None  # for each method; None in the pilot replicates themselves

    def run(self) -> Tally:
        """On one thread: the runner gives each core a block of its own."""
        draw = self.design.drawer(self.seed)
        tally = Tally.empty(len(self.methods), self.design.n_standing)
        with (
            threads.using(1),
            _native_pools().limit(limits=1),
            progress.listening(progress.Listener()),
            own_predictions.apart(),
            # Not the caller's filters, or a warning could be a failure in one process alone.
            warnings.catch_warnings(action="default"),
        ):
            for category in (ForwhomWarning, DeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", category)
            for number in self.replicates:
                compared = np.full((len(self.methods), len(COMPARED)), np.nan)
                try:
                    replicate = draw(number)
                except ForwhomError as error:  # such as an arm that came out too small
                    for position in range(len(self.methods)):
                        tally.fail(position, f"Replicate {number} could not be drawn. {error}")
                else:
                    for position, method in enumerate(self.methods.values()):
                        compared[position] = self._try(position, method, replicate, tally)
                tally.end_replicate(compared)
        return tally

    def _try(self, position: int, method: Method, replicate: Replicate, tally: Tally) -> Any:
        seed = seeds.derive(self.seed, self.design.key, "method", replicate.number)
        start = time.perf_counter()
        try:
            model = method.fresh(seed, None if self.piloted is None else self.piloted[position])
            fit_any(model, replicate.trial)
            table = model.effects(replicate.new)
            tally.seconds[position] += time.perf_counter() - start
            effects = _as_array(table, len(replicate.new))
            p_value = float(getattr(model, "p_value_", np.nan))
        except Exception as error:  # whatever a method raises is a result of the study
            tally.fail(position, f"Replicate {replicate.number}: {type(error).__name__}: {error}")
            return np.nan
        if method.pilots and self.piloted is None:
            tally.settings[position] += [1, *chosen_settings(model)]
        return tally.add(position, replicate, effects, p_value)


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_array(table: Any, rows: int) -> Floats:
    """(4, patients). A method without intervals may leave out all but `estimate`."""
    frame = table if isinstance(table, pd.DataFrame) else as_frame(table)
    absent = np.full(len(frame), np.nan)
    effects = np.array([frame.get(name, absent) for name in EFFECT_COLUMNS], float)
    if effects.shape != (4, rows) or not np.isfinite(effects[0]).all():
        raise ValueError(f"effects must give a finite `estimate` for each of the {rows} patients")
    return effects
