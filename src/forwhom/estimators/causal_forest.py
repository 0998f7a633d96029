"""The causal forest as an estimator: its nuisance forests, tuning and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from forwhom import seeds, threads
from forwhom.arrays import Floats, Integers
from forwhom.errors import ForwhomError, require_choice, require_count
from forwhom.estimators.allowance import Calibrated
from forwhom.estimators.first_stage import FirstStage
from forwhom.estimators.local_linear_terms import LocalLinearTerms
from forwhom.inference.compliers import require_compliers
from forwhom.inference.sample import Sample, dose_moments
from forwhom.learners.forest.engine import Forest
from forwhom.learners.forest.local_linear import LocalLinear
from forwhom.learners.forest.settings import Settings
from forwhom.learners.forest.training import Training
from forwhom.learners.forest.tuning import Tuning, tune
from forwhom.learners.regressors import FittedForest
from forwhom.nuisance.overlap import warn_of_poor_overlap
from forwhom.schema import require

_FEWEST_TREES = 50
_MOSTLY_PREDICTED = 0.6  # of a dose's SD: a forest may leave this much of a smooth formula


@dataclass(kw_only=True, eq=False)
class CausalForest(Calibrated):
    """The CATE, from an honest causal forest (Athey, Tibshirani and Wager 2019).

    That is the average effect among patients like each one; for a dose, the slope per unit. It
    assumes that treatment is as good as random given the covariates. Its intervals are built to
    cover on average over patients. The other defaults are those of R's grf.

    Args:
        target: With "compliers", the effect of taking the treatment among those who take it only
            if assigned to it, from an instrumental forest. `average_effect` has its assumptions.
        intervals: "calibrated" allows for the forest's smoothing bias. "sampling" gives grf's
            intervals, which leave it out and cover less than stated where the effect varies.
        n_trees: Trees in the causal forest; each nuisance forest gets a quarter as many.
        ci_group_size: Trees that share a half-sample, for the standard errors.
        sample_fraction: The share of patients, or of clusters, that each tree sees.
        mtry: The mean number of columns tried at a split; by default √columns + 20.
        min_node_size: The least number of patients from each arm that a split leaves each side.
        honesty: Choose splits and fill leaves with different patients.
        honesty_fraction: The share of a tree's patients that chooses its splits.
        prune_leaves: Remove the splits that leave an honest leaf empty.
        alpha: The least share of a node's treatment variation that a split leaves each side.
        imbalance_penalty: A penalty on uneven splits, in the outcome's units squared.
        stabilize_splits: Apply the two bounds above to the arms, not merely to the rows.
        equalize_cluster_weights: Count each cluster alike, whatever its size.
        tune: Choose seven of these settings by out-of-bag error; `tuning_` says which.
        local_linear: Let the effect slope among each patient's neighbours, along these covariates
            or, if True, along the ten columns most split on. It helps where the effect is smooth.
        random_state: The seed. The same seed gives the same numbers on any number of threads.
        n_jobs: Threads; by default all cores.

    Example:
        >>> forest = fw.CausalForest(random_state=1).fit(trial)
        >>> forest.effects(new_patients)
    """

    _STORED: ClassVar = {
        "forest": "_forest",
        "bins": "_bins",
        "owner": "_owner",
        "tuning": "tuning_",
    }
    _TAKES_A_DOSE = True
    _correction = None

    target: Literal["all", "compliers"] = "all"
    n_trees: int = Settings.n_trees
    ci_group_size: int = Settings.ci_group_size
    sample_fraction: float = Settings.sample_fraction
    mtry: int | None = Settings.mtry
    min_node_size: int = Settings.min_node_size
    honesty: bool = Settings.honesty
    honesty_fraction: float = Settings.honesty_fraction
    prune_leaves: bool = Settings.prune_leaves
    alpha: float = Settings.alpha
    imbalance_penalty: float = Settings.imbalance_penalty
    stabilize_splits: bool = Settings.stabilize_splits
    equalize_cluster_weights: bool = False
    tune: bool = False
    local_linear: bool | Sequence[str] = False
    random_state: int | None = None
    n_jobs: int | None = None

    def _fit(self, sample: Sample) -> None:
        settings = self._settings()
        taken = self._taken(sample)
        self.tuning_: Tuning | None = None
        with threads.using(self.n_jobs):
            prepare = partial(Training.of, equalize_clusters=self.equalize_cluster_weights)
            training = prepare(sample)
            wide = prepare(sample.widened) if sample.trial.baseline.adjusters else training
            self.outcome_ = self._regress(wide, sample.y, settings, "outcome")
            if sample.propensity is None:
                self.propensity_ = self._regress(wide, sample.treatment, settings, "propensity")
                if not sample.trial.dosed:
                    warn_of_poor_overlap(self.propensity_, stacklevel=3)
            else:
                self.propensity_ = sample.propensity
            self._span = _span(sample, self.propensity_)
            outcome = sample.y - self.outcome_
            treatment = (sample.treatment - self.propensity_) / self._span
            if taken is not None:
                taken = taken - self._regress(wide, taken, settings, "uptake")
                self._first_stage = FirstStage.of(sample, treatment, taken)
            seed = seeds.derive(self.random_state, "effect")
            if self.tune:
                self.tuning_ = tune(training, outcome, treatment, settings, seed)
                settings = replace(settings, **self.tuning_.settings)
            self._forest = Forest.fit(training, outcome, treatment, settings, seed, taken)
            self._training, self._correction = training, None
            self._bins, self._owner = training.bins, training.owner
            if self.local_linear:
                chosen = LocalLinearTerms.choose(sample, self._forest, training, self.local_linear)
                self._local_terms, terms = chosen, chosen.terms(sample.X)
                self._correction = LocalLinear.fit(
                    self._forest, training, terms, chosen.importance, outcome, treatment
                )
            self._forest = replace(self._forest, scale=self._forest.scale / self._span)

    def split_importance(self) -> pd.Series[float]:
        """Each covariate's share of the splits in the top four levels, weighted by depth**-2.

        It favours covariates with many values and is no test: see `fw.variable_importance`.
        """
        covariates = pd.Index(self._about.encoding.names, name="covariate")
        return pd.Series(self._forest.split_importance(self._owner), covariates, name="importance")

    def _estimate(self, X: Floats | None) -> Floats:
        if self._correction is not None:
            return self._estimate_with_se(X)[0]
        with threads.using(self.n_jobs):
            return _require_answers(self._forest.predict(*self._coded(X)))

    def _estimate_with_se(self, X: Floats | None) -> tuple[Floats, Floats]:
        with threads.using(self.n_jobs):
            if self._correction is None:
                estimate, variance = self._forest.predict_with_variance(*self._coded(X))
            else:
                terms = self._local_terms.terms(self.sample_.X if X is None else X)
                estimate, variance = self._correction.predict(terms, *self._coded(X))
                estimate, variance = estimate / self._span, variance / self._span**2
        return _require_answers(estimate), np.sqrt(_require_answers(variance))

    def _chance_of_treatment(self) -> Floats:
        return self.propensity_

    def _regression(self) -> tuple[Floats, Floats]:
        if self.target == "all":
            outcome, treatment = super()._regression()
            return outcome / self._span, treatment / self._span
        return self._first_stage.as_regression(self.sample_, self.outcome_, self.random_state)

    def _label(self) -> str:
        return self.sample_.trial.label_on("difference", self.target)

    def _taken(self, sample: Sample) -> Floats | None:
        require_choice("target", self.target, ("all", "compliers"))
        if self.target == "all":
            return None
        if self.tune or self.local_linear:
            raise ForwhomError('A forest for "compliers" has no tune or local_linear. Omit them.')
        return require_compliers(sample.trial)[sample.rows]

    def _coded(self, X: Floats | None) -> tuple[Integers, ...]:
        if X is None:
            return self._training.codes, self._training.unit_of_row
        return (self._bins.code(X),)

    def _saved(self) -> dict[str, Any]:
        if self._correction is not None:
            raise ForwhomError(
                "A forest with local_linear cannot be saved: it predicts from the trial's own "
                "rows. Save one without it, or a BayesianEffects."
            )
        return super()._saved() | {"forest": self._forest.for_new_rows()}

    def _restored(self, state: dict[str, Any]) -> Self:
        super()._restored(state)
        FittedForest(self._bins, self._forest).check()
        require(np.array_equal(self._owner, self._about.encoding.owner[self._bins.origin]))
        return self

    def _settings(self) -> Settings:
        require_count("n_trees", self.n_trees, 1)
        if self.n_trees < _FEWEST_TREES:
            raise ForwhomError(
                f"n_trees is {self.n_trees}, too few for standard errors. "
                f"Use more trees: at least {_FEWEST_TREES}, and 2,000 for a report."
            )
        require_count("ci_group_size", self.ci_group_size, 2, 100)
        require_choice("tune", self.tune, (True, False))
        shared = {field.name for field in fields(Settings)}
        return Settings(**{k: value for k, value in self.get_params().items() if k in shared})

    def _regress(self, training: Training, target: Floats, given: Settings, role: str) -> Floats:
        """Out-of-bag predictions of `target` from a regression forest."""
        seed = seeds.derive(self.random_state, role)
        settings = Settings(
            n_trees=max(_FEWEST_TREES, given.n_trees // 4),
            ci_group_size=1,
            sample_fraction=given.sample_fraction,
            mtry=given.mtry,
            prune_leaves=given.prune_leaves,
            alpha=given.alpha,
            imbalance_penalty=given.imbalance_penalty,
        )
        if self.tune:
            settings = replace(settings, **tune(training, target, None, settings, seed).settings)
        forest = Forest.fit(training, target, None, settings, seed)
        return _require_answers(forest.out_of_bag(training))


def _span(sample: Sample, mean: Floats) -> float:
    """The dose that stands for one arm's gap to the other, so that no setting hangs on its unit."""
    if not sample.trial.dosed:
        return 1.0
    spread = float(np.std(sample.treatment - mean))
    if spread < _MOSTLY_PREDICTED * sample.treatment.std():
        dose_moments(sample.trial, seeds.resolve(None))  # which refuses one that a formula sets
    return 2 * spread


class NoAnswer(ForwhomError):
    pass


def _require_answers(values: Floats) -> Floats:
    if unanswered := np.count_nonzero(~np.isfinite(values)):
        raise NoAnswer(
            f"The forest has no answer for {unanswered:,} patients: it holds no other patients "
            "like them from both arms. Use more trees (n_trees), or leave out the covariates "
            "that separate the arms."
        )
    return values
