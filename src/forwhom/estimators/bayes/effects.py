"""Per-patient effects with intervals that allow for not knowing the effect's form."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from forwhom import seeds, threads
from forwhom.arrays import Floats, slices
from forwhom.errors import ForwhomError, ForwhomWarning, require_between, require_count
from forwhom.estimators.base import Estimator
from forwhom.estimators.bayes.anchor import Anchor
from forwhom.estimators.bayes.discrepancy import Discrepancy
from forwhom.estimators.bayes.draws import summarize
from forwhom.estimators.bayes.extrapolation import Extrapolation
from forwhom.estimators.bayes.groups import (
    GroupEffects,
    labels_all,
    membership,
    with_least_variance,
)
from forwhom.estimators.bayes.hurdle import Hurdle
from forwhom.estimators.bayes.regression import Regression
from forwhom.estimators.bayes.residuals import Residuals
from forwhom.estimators.bayes.rows import Rows
from forwhom.estimators.bayes.sampling import Run
from forwhom.estimators.bayes.settings import CORRECTION, SAMPLING
from forwhom.estimators.bayes.views import ROWS_PER_BLOCK, Seen, Views
from forwhom.inference.sample import Sample
from forwhom.nuisance.overlap import warn_of_poor_overlap
from forwhom.results import EFFECT_COLUMNS

_MOST_SWEEPS, _FEWEST_ROWS, _MOST_ROWS = 10**6, 1000, 10**9


@dataclass(kw_only=True, eq=False)
class BayesianEffects(Estimator):
    """The CATE, or average effect among patients with the same covariates, over many models.

    Each model is a sum of lines, curves, steps and their products, in covariates or in linear
    indices of them, for the baseline and for the effect. Chains of reversible jumps (Green, 1995)
    average over models, and each draw gets one more term, for what the trial could have missed. It
    assumes that treatment is as good as random given the covariates. Its intervals are built to
    cover on average over patients, which is no promise for each one. `convergence_` says how long
    the chains ran, how well they agree and how many independent draws they are worth.

    Args:
        sweeps: Each chain's least length, rounded up to a multiple of 150. Chains that disagree
            run up to 21 times as long; above 5,000 patients, less.
        prior_scale: Multiplies the prior SD of the effect's terms. Try 0.5 and 2 to see how much
            rests on the prior; coverage is measured at 1.
        max_rows: Learn from a random sample of so many patients, for speed. The intervals are
            then as wide as for a trial of that size.
        random_state: The seed. The same seed gives the same numbers on any number of threads.
        n_jobs: Threads; by default all cores.

    Example:
        >>> model = fw.BayesianEffects().fit(trial)
        >>> model.effects(new_patients)
    """

    _STORED: ClassVar = {
        "swapped": "_swapped",
        "views": "_views",
        "assignment": "_assignment",
        "outcome": "_outcome",
        "anchor": "_anchor",
        "discrepancy": "_discrepancy",
        "unseen": "_extrapolation",
        "convergence": "convergence_",
    }
    _CHAINS: ClassVar[int] = SAMPLING.chains

    sweeps: int = SAMPLING.sweeps
    prior_scale: float = 1.0
    max_rows: int | None = None
    random_state: int | None = None
    n_jobs: int | None = None

    def _fit(self, sample: Sample) -> None:
        require_count("sweeps", self.sweeps, SAMPLING.sweeps, _MOST_SWEEPS)
        require_between("prior_scale", self.prior_scale, 0.01, 100, inclusive=True)
        if self.max_rows is not None:
            sample = self._at_most(self.max_rows, sample)
        rows, kept, wide = Rows.of(sample), sample.weights > 0, sample.widened
        self._swapped = rows.swapped
        self._views = Views.learn(wide.X[kept], wide.encoding.owner, sample.X.shape[1])
        seen = self._views.see(wide.X[kept])
        with threads.using(self.n_jobs):
            self._assignment = self._model_assignment(sample, rows, seen)
            self._propensity = self._own_propensity(sample)
            propensity = self._propensity[kept]
            seen = seen if self._assignment is None else seen.with_propensity(propensity)
            seed = seeds.derive(self.random_state, "outcome")
            how = Run(seed, self.sweeps, self.prior_scale, self._CHAINS)
            kind = Hurdle if Hurdle.suits(rows) else Regression
            self._outcome = kind.fit(rows, seen.columns, how)
            bound = CORRECTION.least_propensity if sample.propensity is None else 0
            residuals = Residuals.of(self._outcome, seen, rows, propensity.clip(bound, 1 - bound))
            self._correct(residuals, seen, seeds.generator(seed))
        self.convergence_ = self._outcome.convergence
        if not self.convergence_.converged:
            warnings.warn(
                f"The Bayesian model's chains found different forms for the effect (R-hat "
                f"{self.convergence_.r_hat:.2f} after {self.convergence_.sweeps} sweeps). Its "
                "intervals span them all, but other forms may fit too: compare with another seed, "
                "or with more sweeps.",
                ForwhomWarning,
                stacklevel=3,
            )

    def _at_most(self, size: int, sample: Sample) -> Sample:
        """The others lose their weight. Those that are left must pass as a trial of their own."""
        require_count("max_rows", size, _FEWEST_ROWS, _MOST_ROWS)
        if np.count_nonzero(sample.weights) <= size:
            return sample
        chosen = seeds.at_most(size, sample.weights > 0, self.random_state)
        try:
            sample.trial.analyzed.subset(chosen)
        except ForwhomError as error:
            raise ForwhomError(f"Raise max_rows. In a sample of {size:,}: {error}") from error
        return replace(sample, weights=sample.weights * chosen)

    def _correct(self, residuals: Residuals, seen: Seen, random: np.random.Generator) -> None:
        self._anchor = anchor = Anchor.learn(residuals, self._outcome.additive, random)
        leverage, draws = self._outcome.leverage(seen), len(anchor.level)
        self._discrepancy = Discrepancy.learn(
            residuals, seen.columns, leverage, self.prior_scale, random
        )
        self._extrapolation = Extrapolation.learn(leverage, anchor.error, draws, random)

    def outcomes(self, new: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Each patient's expected outcome, or risk, as `control` and as `treated`.

        Each has `_lower` and `_upper` beside it. They bound the expectation, not one's outcome.
        """
        X, index = self._patients(new)

        def of_arms(seen: Seen, _rows: slice) -> Floats:
            arms = self._outcome.outcomes(seen)
            noise = self._outcome.noise(seen, arms.mean(axis=1))
            arms += np.multiply.outer([-0.5, 0.5], self._corrections(seen, noise))
            arms = arms[::-1] if self._swapped else arms
            return np.hstack([summarize(draws, level)[:, [0, 2, 3]] for draws in arms])

        table = np.vstack(self._by_block(X, of_arms, baseline=True))
        names = [arm + end for arm in ("control", "treated") for end in ("", "_lower", "_upper")]
        return pd.DataFrame(table.clip(*self._about.bounds), index, names)

    def probability_above(self, threshold: float = 0.0, new: Any = None) -> pd.Series[float]:
        """For each patient, the probability that the effect is greater than `threshold`."""
        if np.ndim(threshold):
            raise ForwhomError("The threshold is one number. Give patients as new=.")
        require_between("threshold", threshold, -np.inf, np.inf)
        X, index = self._patients(new)
        parts = self._by_block(X, lambda seen, _: np.mean(self._draws(seen) > threshold, axis=0))
        return pd.Series(np.concatenate(parts), index, name="probability")

    def group_effects(
        self, groups: Any = None, new: Any = None, level: float = 0.95
    ) -> GroupEffects:
        """The average effect of each group's patients.

        `groups` is a covariate's name, or a label for each patient; by default all are one group.
        Without `new`, the patients are all of the trial's, with its weights, whether or not they
        had an outcome. A small group's interval allows for its differing in ways of its own.
        """
        X, index = self._patients(new)
        weights: Floats = np.ones(len(index))
        if X is None:
            trial, weights = self.sample_.trial, self.sample_.weights
            if len(trial) > len(index) and labels_all(groups, trial.index):
                X, index, weights = trial.X, trial.index, trial.weights
        counts, shares, sizes = membership(
            self._about.encoding, self.sample_.X if X is None else X, index, groups, weights
        )
        parts = self._by_block(X, lambda seen, rows: shares[:, rows] @ self._draws(seen).T)
        draws = np.sum(parts, axis=0).T
        draws = with_least_variance(draws, sizes, self._anchor.error, self.prior_scale)
        summary = summarize(draws, level)
        table = pd.DataFrame(summary, counts.index, list(EFFECT_COLUMNS))
        return GroupEffects(pd.concat([counts, table], axis="columns"), self._about.effect_label)

    def _table(self, X: Floats | None, level: float) -> Floats:
        return np.vstack(self._by_block(X, lambda seen, _: summarize(self._draws(seen), level)))

    def _estimate_with_se(self, X: Floats | None) -> tuple[Floats, Floats]:
        table = self._table(X, 0.95)
        return table[:, 0], table[:, 1]

    def _draws(self, seen: Seen) -> Floats:
        model = self._outcome
        if isinstance(model, Regression) and model.additive:
            draws, noise = model.effects(seen), model.noise(seen)
        else:
            arms = model.outcomes(seen)
            draws, noise = arms[1] - arms[0], model.noise(seen, arms.mean(axis=1))
        draws += self._corrections(seen, noise)
        return -draws if self._swapped else draws

    def _corrections(self, seen: Seen, noise: Floats) -> Floats:
        noise = noise / self._anchor.typical
        draws = self._anchor.draws(noise) + self._extrapolation.draws(seen)
        if self._discrepancy is not None:  # a model of format 1 has none
            draws += self._discrepancy.draws(seen, noise)
        return draws

    def _restored(self, state: dict[str, Any]) -> Self:
        return super()._restored({"discrepancy": None} | state)

    def _by_block(
        self, X: Floats | None, task: Callable[[Seen, slice], Floats], *, baseline: bool = False
    ) -> list[Floats]:
        """The propensity is in the baseline alone, which cancels from a continuous effect."""
        patients = self.sample_.X if X is None else X
        adjusters = len(self._about.wide_encoding.owner) - patients.shape[1]  # averaged over

        def run(rows: slice) -> Floats:
            seen = self._views.see(
                np.pad(patients[rows], [(0, 0), (0, adjusters)], constant_values=np.nan)
            )
            if self._assignment is not None and (baseline or not self._outcome.additive):
                known = X is None and not adjusters
                own = self._propensity[rows] if known else self._predict_propensity(seen)
                seen = seen.with_propensity(own)
            return task(seen, rows)

        with threads.using(self.n_jobs):
            return threads.run_each(run, slices(max(len(patients), 1), ROWS_PER_BLOCK))

    def _model_assignment(self, sample: Sample, rows: Rows, seen: Seen) -> Regression | None:
        """Even a propensity known for each of the trial's patients is not known for new ones."""
        if sample.one_chance_for_all:
            return None
        seed = seeds.derive(self.random_state, "propensity")
        assigned = replace(rows, y=rows.arm.astype(float), arm=0 * rows.arm)
        how = Run(seed, chains=2, doublings=0)  # enough for a mean
        return Regression.fit(assigned, seen.columns, how)

    def _own_propensity(self, sample: Sample) -> Floats:
        if sample.propensity is not None:
            return 1 - sample.propensity if self._swapped else sample.propensity
        X = sample.widened.X

        def of_block(rows: slice) -> Floats:
            return self._predict_propensity(self._views.see(X[rows]))

        propensity = np.concatenate(threads.run_each(of_block, slices(len(X), ROWS_PER_BLOCK)))
        warn_of_poor_overlap(propensity[sample.weights > 0], stacklevel=4)
        return propensity

    def _predict_propensity(self, seen: Seen) -> Floats:
        assert self._assignment is not None
        return np.asarray(self._assignment.outcomes(seen)[0].mean(axis=0))
