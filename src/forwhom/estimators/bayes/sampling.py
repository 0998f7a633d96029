"""Run several chains, for longer where they disagree."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from forwhom import progress, seeds, threads
from forwhom.errors import ForwhomError
from forwhom.estimators.bayes import diagnostics
from forwhom.estimators.bayes import draws as drawn
from forwhom.estimators.bayes.chain import Chain
from forwhom.estimators.bayes.settings import SAMPLING
from forwhom.kernels.bayes.layout import Columns, Draws, Observed
from forwhom.schema import stored

_MOST_SWEEPS_AT_ONCE, _ROWS_AT_ONCE = 10, 400_000  # between chances to interrupt, or to adapt


@stored("convergence", "chains sweeps r_hat ess")
@dataclass(frozen=True)
class Convergence:
    """Rank-normalized split R-hat and bulk effective sample size, averaged over patients' effects.

    `sweeps` is each chain's length, with its warm-up.
    """

    chains: int
    sweeps: int
    r_hat: float
    ess: float = np.nan  # a model of format 1 has none

    @property
    def converged(self) -> bool:
        return self.r_hat <= SAMPLING.acceptable


@dataclass(frozen=True)
class Run:
    """How to sample."""

    seed: int
    sweeps: int = SAMPLING.sweeps
    prior_scale: float = 1.0
    chains: int = SAMPLING.chains
    doublings: int = SAMPLING.most_doublings


def sample(columns: Columns, observed: Observed, how: Run) -> tuple[Draws, Convergence]:
    """Each doubling discards all that came before it as warm-up."""
    rows = len(observed.outcome)
    doublings = int(np.clip(np.log2(SAMPLING.doubled_rows / rows), 0, how.doublings))
    running = [
        Chain(columns, observed, seeds.derive(how.seed, number), how.prior_scale)
        for number in range(how.chains)
    ]
    probes = columns._replace(values=columns.values[:, :: -(-rows // SAMPLING.probes)].copy())

    def run(draws: int, thinning: int, *, adapting: bool) -> list[Draws]:
        at_once = max(min(_MOST_SWEEPS_AT_ONCE, _ROWS_AT_ONCE // rows) // thinning, 1)
        steps = [
            partial(Chain.advance, count=min(at_once, left), thinning=thinning, adapting=adapting)
            for left in range(draws, 0, -at_once)
        ]
        parts = []
        for step in steps:
            queue = sorted(running, key=Chain.effort, reverse=True)  # so that threads end together
            with progress.listening(progress.Listener()):  # a step's chains are no measure of it
                parts.append(dict(zip(queue, threads.run_each(step, queue), strict=True)))
            threads.advance(len(parts), len(steps))
        return [drawn.joined([part[chain] for part in parts]) for chain in running]

    thinning = math.ceil(how.sweeps / SAMPLING.sweeps)
    run(SAMPLING.warm_up, thinning, adapting=True)
    done = SAMPLING.warm_up * thinning
    for doubled in range(doublings + 1):
        if doubled:
            threads.run_each(partial(Chain.advance, count=4, thinning=1, adapting=True), running)
        draws = drawn.joined(run(SAMPLING.draws, thinning << doubled, adapting=False))
        done += SAMPLING.draws * (thinning << doubled)
        effects = drawn.evaluate(draws, probes, drawn.DIFFERENCE)[0]
        if not np.isfinite(effects).all():
            raise ForwhomError("The Bayesian model's sampler broke down. Use CausalForest.")
        effects = effects.reshape(how.chains, SAMPLING.draws, -1)
        r_hat = float(diagnostics.r_hat(effects).mean())
        early = doubled < SAMPLING.doublings_to_settle
        if r_hat <= (SAMPLING.settled if early else SAMPLING.acceptable):
            break
    ess = float(diagnostics.effective_size(effects).mean())
    return draws, Convergence(how.chains, done, r_hat, ess)
