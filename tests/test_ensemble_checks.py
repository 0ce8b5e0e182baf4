"""scikit-learn's own estimator checks, with none marked as expected to fail."""

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.utils.estimator_checks import estimator_checks_generator

from consensa import EnsembleClassifier, EnsembleRegressor


class NamesWeights:
    """The checks on weights run only where `fit` names them, and need members that take them."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight=sample_weight)


class WeightedClassifier(NamesWeights, EnsembleClassifier):
    pass


class WeightedRegressor(NamesWeights, EnsembleRegressor):
    pass


EXACT = [
    (name, LogisticRegression(fit_intercept=intercept, tol=1e-12, max_iter=999))
    for name, intercept in (("a", True), ("b", False))
]
ESTIMATORS = [
    EnsembleClassifier(cv=3),
    EnsembleRegressor(cv=3),
    # The checks ask for seven digits, and `auto` works in single precision on classes.
    WeightedClassifier(EXACT, cv=2, method="greedy"),
    WeightedRegressor([("plain", LinearRegression()), ("ridge", Ridge(tol=1e-12))], cv=2),
]
CHECKS = [pair for model in ESTIMATORS for pair in estimator_checks_generator(model)]


def name_of(value):
    return getattr(getattr(value, "func", value), "__name__", type(value).__name__)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")  # members meet degenerate data
@pytest.mark.filterwarnings("ignore:These members take no sample_weight")
@pytest.mark.parametrize(("estimator", "check"), CHECKS, ids=name_of)
def test_estimator_checks(estimator, check):
    check(estimator)
