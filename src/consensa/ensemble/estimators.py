"""`EnsembleClassifier` and `EnsembleRegressor`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from consensa.engine.passes import choose_labels
from consensa.ensemble.base import Ensemble


class EnsembleClassifier(ClassifierMixin, Ensemble):
    """Classifiers, combined by a blend that is fitted on their out-of-fold predictions.

    Parameters
    ----------
    estimators : list of (name, classifier), optional
        The members. One wrapped in `FrozenEstimator` is not refitted, and one without
        `predict_proba` gives hard labels. The default is the three of Do et al.: linear
        discriminant analysis, Gaussian naive Bayes and 5 nearest neighbours.
    cv : int, splitter or list of (train, test), default=5
        A number means shuffled folds, stratified by class, and grouped if `fit` gets `groups`.
    n_jobs : int, optional
        The size of the one joblib pool that runs every member on every fold.
    progress : bool, default=False
        Show a progress bar during `fit`.
    method, self_correct, on_empty, random_state
        As in `BlendClassifier`. `random_state` also seeds the folds, but not the members.

    Attributes
    ----------
    blend_ : BlendClassifier
    named_estimators_ : mapping from name to fitted member
    members_, classes_, method_ : as in `blend_`

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> EnsembleClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _classify = True

    def _default_members(self) -> list[tuple[str, Any]]:
        return [
            ("lda", LinearDiscriminantAnalysis()),
            ("bayes", GaussianNB()),
            ("knn", KNeighborsClassifier(5)),
        ]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Probabilities in the order of `classes_`. Each row stands alone."""
        return self._combine(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class. Each row stands alone."""
        return choose_labels(self._combine(X), self.classes_)


class EnsembleRegressor(RegressorMixin, Ensemble):
    """Regressors, combined by a blend that is fitted on their out-of-fold predictions.

    It takes the parameters of `EnsembleClassifier`. The default members are ridge regression,
    a decision tree and 5 nearest neighbours.
    """

    _classify = False

    def _default_members(self) -> list[tuple[str, Any]]:
        return [
            ("ridge", Ridge()),
            ("tree", DecisionTreeRegressor(min_samples_leaf=5, random_state=0)),
            ("knn", KNeighborsRegressor(5)),
        ]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The blended number. Each row stands alone."""
        return self._combine(X)
