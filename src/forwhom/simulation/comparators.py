"""Methods that the studies compare with, but that no analysis should use."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from forwhom.arrays import Floats
from forwhom.errors import ForwhomError
from forwhom.estimators.base import Estimator
from forwhom.estimators.causal_forest import CausalForest
from forwhom.estimators.linear import TwoStep
from forwhom.inference.average import average_effect
from forwhom.inference.heterogeneity import heterogeneity_test
from forwhom.inference.sample import Sample
from forwhom.learners.least_squares import LeastSquares, independent_columns
from forwhom.learners.terms import Terms


@dataclass(kw_only=True, eq=False)
class TwoStepLikeR(TwoStep):
    """With too few patients, each arm keeps its first independent terms, as R's `lm` does."""

    def _fit(self, sample: Sample) -> None:
        try:
            super()._fit(sample)
        except ForwhomError:
            if sample.clustered:  # which was the reason
                raise
            terms = self._terms.expand(sample.X)
            difference = np.zeros(terms.shape[1])
            for sign, rows in ((-1, sample.arm == 0), (1, sample.arm == 1)):
                kept = independent_columns(terms[rows])
                fit = LeastSquares.fit(terms[rows][:, kept], sample.y[rows], sample.weights[rows])
                difference[kept] += sign * fit.coefficients
            self._coefficients, self._modifying = difference, np.ones(len(difference), bool)
            # An exact fit leaves no residuals from which to estimate errors.
            self._covariance = np.full((len(difference), len(difference)), np.nan)


@dataclass(kw_only=True, eq=False)
class TwoStepLasso(Estimator):
    """A lasso in each arm, with its penalty chosen by five-fold cross-validation. No intervals."""

    def _fit(self, sample: Sample) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LassoCV

        self._terms = Terms.learn(sample.X, sample.encoding)
        terms = self._terms.expand(sample.X)
        penalties = sample.y.std() * np.geomspace(1, 0.01, 25)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._control, self._treated = (
                LassoCV(alphas=penalties, cv=5, tol=1e-3).fit(terms[rows], sample.y[rows])
                for rows in (sample.arm == 0, sample.arm == 1)
            )

    def _estimate_with_se(self, X: Floats | None) -> tuple[Floats, Floats]:
        terms = self._terms.expand(self.sample_.X if X is None else X)
        estimate = self._treated.predict(terms) - self._control.predict(terms)
        return estimate, np.full(len(terms), np.nan)


@dataclass(kw_only=True, eq=False)
class UnadjustedForest(CausalForest):
    """A causal forest that is told, rightly or not, that every patient's propensity is 0.5."""

    def _fit(self, sample: Sample) -> None:
        super()._fit(replace(sample, propensity=np.full(len(sample), 0.5)))


@dataclass(kw_only=True, eq=False)
class ConstantEffect(Estimator):
    """The average effect for everyone. `p_value_` is the global test of that assumption."""

    random_state: int | None = None

    def _fit(self, sample: Sample) -> None:
        self._average = average_effect(sample.trial, random_state=self.random_state)
        self.p_value_ = heterogeneity_test(sample.trial, random_state=self.random_state).p_value

    def _estimate_with_se(self, X: Floats | None) -> tuple[Floats, Floats]:
        ones = np.ones(len(self.sample_.X if X is None else X))
        return self._average.estimate * ones, self._average.se * ones
