"""Effects that are linear in the covariates: one regression with interactions, or one per arm."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from forwhom.arrays import Flags, Floats
from forwhom.data.trial import Trial
from forwhom.errors import ForwhomError, ForwhomWarning, quote, require_choice
from forwhom.estimators.base import Estimator
from forwhom.least_squares import Errors, LeastSquares, independent_columns
from forwhom.terms import Terms

_MANY_CLUSTERS = 30  # with fewer, the plain cluster sandwich is too small


@dataclass(kw_only=True, eq=False)
class _LinearEffect(Estimator):
    errors: Literal["hc3", "classical"] = "hc3"

    def _prepare(self, trial: Trial) -> tuple[Floats, Flags]:
        """The terms that differ from one another, and which of them both arms can estimate."""
        require_choice("errors", self.errors, ("hc3", "classical"))
        if self.errors == "classical" and trial.clustered:
            raise ForwhomError(
                f"Classical errors ignore the clusters of {trial.cluster_name!r}. "
                "Leave errors at its default, which is cluster-robust."
            )
        self._terms = Terms.learn(trial.X, trial.encoding)
        terms = self._terms.expand(trial.X)
        counted = trial.weights > 0
        arms = [terms[counted & (trial.arm == arm)] for arm in (0, 1)]
        smaller = int(len(arms[1]) < len(arms[0]))
        _require_patients(int(np.ptp(terms, axis=0).astype(bool).sum()) // 2, trial, smaller, arms)
        distinct = in_both = independent_columns(*arms)
        if not in_both.all():
            distinct = independent_columns(terms[counted])
            in_both = distinct & in_both
        _require_patients(int(distinct.sum()), trial, smaller, arms)
        if (distinct != in_both).any():
            warnings.warn(
                f"The effect is taken not to vary with "
                f"{quote(np.array(self._terms.names)[distinct != in_both])}: "
                "one arm has no patients who differ in it.",
                ForwhomWarning,
                stacklevel=4,
            )
        self._modifying = in_both
        return terms[:, distinct], in_both[distinct]

    def _sandwich(self, trial: Trial) -> Errors:
        if self.errors == "classical":
            return "classical"
        return "cluster" if trial.clustered and trial.n_units >= _MANY_CLUSTERS else "jackknife"

    def _estimate_with_se(self, X: Floats | None) -> tuple[Floats, Floats]:
        terms = self._terms.expand(self.trial_.X if X is None else X)[:, self._modifying]
        variance = np.einsum("ij,ij->i", terms @ self._covariance, terms)
        return terms @ self._coefficients, np.sqrt(variance.clip(0))

    def _keep(self, coefficients: Floats, covariance: Floats) -> None:
        self._coefficients, self._covariance = coefficients, covariance


def _require_patients(terms: int, trial: Trial, smaller: int, arms: list[Floats]) -> None:
    if terms >= len(arms[smaller]):
        raise ForwhomError(
            f"More linear terms than patients: the {len(trial.covariates):,} covariates "
            f"({quote(trial.covariates, 3)}) need more than the {len(arms[smaller]):,} patients in "
            f"the arm {trial.arms[smaller]!r} of {trial.treatment_name!r}. Name fewer covariates, "
            "or use CausalForest."
        )


@dataclass(kw_only=True, eq=False)
class LinearInteraction(_LinearEffect):
    """Least squares on the covariates, the treatment and their products (Levoir 2025, §2.3).

    The intervals cover if the effect is linear in the covariates. A missing value takes its
    column's mean, with a term that marks it.

    Args:
        errors: "hc3", which is cluster-robust where the trial has clusters, or "classical",
            the thesis's, which assumes one noise variance for all patients.

    Example:
        >>> fw.LinearInteraction().fit(trial).effects(new_patients)
    """

    def _fit(self, trial: Trial) -> None:
        terms, modifying = self._prepare(trial)
        design = np.hstack([terms, terms[:, modifying] * trial.treatment[:, None]])
        fit = LeastSquares.fit(design, trial.y, trial.weights)
        effect = slice(terms.shape[1], None)
        covariance = fit.covariance(self._sandwich(trial), trial.unit)
        self._keep(fit.coefficients[effect], covariance[effect, effect])


@dataclass(kw_only=True, eq=False)
class TwoStep(_LinearEffect):
    """One least-squares fit per arm, and the difference of their predictions (Gong et al. 2021).

    Its estimates equal those of `LinearInteraction`. Its classical errors differ: each arm has
    a noise variance of its own.

    Args:
        errors: "hc3", which is cluster-robust where the trial has clusters, or "classical".

    Example:
        >>> fw.TwoStep().fit(trial).effects(new_patients)
    """

    def _fit(self, trial: Trial) -> None:
        terms, modifying = self._prepare(trial)
        treated = trial.treatment[:, None]
        own, shared = terms[:, modifying], terms[:, ~modifying]
        # Side by side in one design, so that a cluster with both arms links their errors.
        design = np.hstack([own * (1 - treated), own * treated, shared])
        fit = LeastSquares.fit(design, trial.y, trial.weights)
        if self.errors == "classical":
            covariance = fit.covariance_by_group(trial.arm)
        else:
            covariance = fit.covariance(self._sandwich(trial), trial.unit)
        identity = np.eye(own.shape[1])
        difference = np.hstack([-identity, identity, np.zeros((len(identity), shared.shape[1]))])
        self._keep(difference @ fit.coefficients, difference @ covariance @ difference.T)
