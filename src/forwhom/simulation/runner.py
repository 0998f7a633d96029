"""Cut a study into blocks, run those not yet done, and add each to its design's tally.

Blocks are cut without regard to the workers and are added in order, so the sums are the same to
the last digit wherever they ran and however often the run was interrupted.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any

import numpy as np

import forwhom
from forwhom import progress
from forwhom.errors import ForwhomError, ForwhomWarning
from forwhom.estimators.bayes.effects import BayesianEffects
from forwhom.simulation.blocks import Block
from forwhom.simulation.designs import Design, Replicate
from forwhom.simulation.methods import Method, pilot_replicates
from forwhom.simulation.store import Store
from forwhom.simulation.tally import Tally
from forwhom.simulation.workers import Workers

# The fewest and the most replicates. Setting up and storing a block takes five quick fits' time.
_BLOCK, _QUICK_BLOCK = (1, 10), (10, 250)
_MOST_PROBES = 20
_FEWEST_BLOCKS = 64  # in a study, so that a small one still fills the cores


@dataclass(frozen=True, eq=False)
class Job:
    """One design, and the methods that run on it."""

    design: Design
    methods: dict[str, Method]


class Runner:
    def __init__(
        self, jobs: list[Job], replicates: int, seed: int, store: Store, intervals: str
    ) -> None:
        self._jobs, self._replicates, self._seed, self._store = jobs, replicates, seed, store
        probes = {job.design.key: _probe(job, seed) for job in jobs}
        self._cost = [cost for _, cost in probes.values()]
        self._settings = {
            "forwhom": forwhom.__version__,
            "seed": seed,
            "intervals": intervals,
            "pilot_replicates": pilot_replicates(replicates),
            "methods": {name: m.describe() for job in jobs for name, m in job.methods.items()},
            "designs": {key: fingerprint for key, (fingerprint, _) in probes.items()},
        }

    def run(self, workers: Workers) -> None:
        # A study that is extended keeps the pilots and the intervals that it began with.
        self.pilots, intervals = self._store.open(self._settings)
        self._sampling = intervals == "sampling"
        tallies = map(self._store.load, range(len(self._jobs)))
        self._done = [tally.replicates if tally else 0 for tally in tallies]
        if max(self._done) > self._replicates:
            raise ForwhomError(
                f"The study in {self._store.folder.parent} already has {max(self._done):,} "
                "replicates. Ask for at least as many, or choose another folder with --out."
            )
        if self._store.of_first_release and min(self._done) < self._replicates:
            self._warn_of_pooling()
        piloted = [any(method.pilots for method in job.methods.values()) for job in self._jobs]
        ends = [min(self.pilots, self._replicates) * flag for flag in piloted]
        self._run_to(ends, workers, piloting=True)
        self._run_to([self._replicates] * len(self._jobs), workers, piloting=False)

    def _warn_of_pooling(self) -> None:
        models = (method.model for job in self._jobs for method in job.methods.values())
        if any(isinstance(model, BayesianEffects) for model in models):
            warnings.warn(
                "Release 0.1 began this study, and BayesianEffects has changed since, so its rows "
                "will pool two models. To measure today's alone, choose another folder with --out.",
                ForwhomWarning,
                stacklevel=4,
            )

    def _run_to(self, ends: list[int], workers: Workers, *, piloting: bool) -> None:
        left = [range(done, end) for done, end in zip(self._done, ends, strict=True)]
        if not (replicates := sum(map(len, left))):
            return
        total = sum(len(span) * cost for span, cost in zip(left, self._cost, strict=True))
        spans, ahead = tee(
            (position, span[start : start + size])
            for position, span in enumerate(left)
            for size in [self._block_size(self._jobs[position], sum(ends))]
            for start in range(0, len(span), size)
        )
        doing = "Tuning in" if piloting else "Running"
        progress.listener().stage(f"{doing} {replicates:,} replicates")
        done, current, tally = 0, -1, None
        results = zip(spans, workers.run(self._blocks(ahead, piloting)), strict=True)
        for count, ((position, span), result) in enumerate(results, 1):
            if position != current:
                current, tally = position, self._store.load(position)
            if tally is None:
                tally = result
            else:
                tally.absorb(result)
            if self._store.lasting or span.stop == ends[position]:
                self._store.save(position, tally)
            self._done[position] = span.stop
            done += len(span) * self._cost[position]
            if count % workers.at_once == 0:  # blocks end in waves, and part of one gives no pace
                progress.listener().advance(done, total, timed=True)

    def _blocks(self, spans: Iterator[tuple[int, range]], piloting: bool) -> Iterator[Block]:
        current, piloted = -1, None
        for position, span in spans:
            job = self._jobs[position]
            if position != current and not piloting:
                tally = self._store.load(position) or Tally.empty(len(job.methods), 0)
                current, piloted = position, [tally.piloted(m) for m in range(len(job.methods))]
            methods = {name: replace(m, sampling=self._sampling) for name, m in job.methods.items()}
            yield Block(job.design, methods, span, self._seed, piloted)

    def _block_size(self, job: Job, replicates_in_all: int) -> int:
        quick = all(method.quick for method in job.methods.values())
        fewest, most = _QUICK_BLOCK if quick else _BLOCK
        return min(max(replicates_in_all // _FEWEST_BLOCKS, fewest), most)


def _probe(job: Job, seed: int) -> tuple[dict[str, Any], int]:
    """A design's fingerprint, and the relative cost of a replicate, for the time left.

    Functions cannot be compared, so a design is known by what it draws.
    """
    design = job.design
    replicate = _first_drawn(design, seed)
    trial = replicate.trial.analyzed
    drawn = (trial.X, trial.outcome.recorded, replicate.truth, design.chances(trial.X))
    fingerprint = {
        "options": [int(design.n), design.split, design.randomized, list(job.methods)],
        "probe": [float(np.nansum(np.abs(values))) for values in drawn],
    }
    # As timed from 200 to 3,200 patients. The constants stand for what any fit costs.
    size = (len(trial) + 500) * (min(trial.X.shape[1], 60) + 20)
    return fingerprint, round(size * sum(method.cost for method in job.methods.values()))


def _first_drawn(design: Design, seed: int) -> Replicate:
    """A draw may fail by luck, as by having no events, and that must not stop the study."""
    draw = design.drawer(seed)
    for number in range(_MOST_PROBES):
        with suppress(ForwhomError):
            return draw(number)
    return draw(0)
