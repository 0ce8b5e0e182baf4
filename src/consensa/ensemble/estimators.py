"""`EnsembleClassifier` and `EnsembleRegressor`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from consensa.blend import BlendClassifier, BlendRegressor
from consensa.ensemble.base import Ensemble
from consensa.panel import Task
from consensa.planning import Budget


class EnsembleClassifier(ClassifierMixin, Ensemble):
    """Classifiers, combined by a blend that is fitted on their out-of-fold predictions.

    `method`, `threshold`, `max_error_rate`, `self_correct`, `trusted`, `on_empty` and
    `random_state` are as in `BlendClassifier`. The last also seeds the folds, but not the members.

    Parameters
    ----------
    estimators : list of (name, classifier), optional
        The members. Each is asked through `predict_proba`, or else `decision_function`, or else
        `predict`. One wrapped in `FrozenEstimator` is not refitted. The default is the three of
        Do et al.: linear discriminant analysis, Gaussian naive Bayes and 5 nearest neighbours.
    cv : int, splitter, list of (train, test) or "prefit", default=5
        A number means shuffled folds, stratified by class, and grouped if `fit` gets `groups`.
        With "prefit" the members are fitted already, on other rows, and only the blend is fitted.
    costs : mapping from name to number, or "time", optional
        Each member's cost for one row. "time" measures their predictions, in seconds, at fit.
    budget : number, "auto" or "best_member", optional
        Ask costly members only about rows that are in doubt. It needs `costs`, and can be changed
        after the fit. The default is to ask everyone.
    n_jobs : int, optional
        The size of the one joblib pool that runs every member on every fold.
    progress : bool, default=False
        Show a progress bar during `fit`.

    Attributes
    ----------
    blend_ : BlendClassifier
    named_estimators_ : mapping from name to fitted member
    members_, classes_, method_, threshold_ : as in `blend_`

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> EnsembleClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _blend = BlendClassifier
    _task = Task.CLASSIFICATION

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        method: Any = "auto",
        threshold: float | str | None = None,
        max_error_rate: float | None = None,
        cv: Any = 5,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | Literal["time"] | None = None,
        budget: Budget = None,
        on_empty: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimators,
            method=method,
            cv=cv,
            self_correct=self_correct,
            trusted=trusted,
            costs=costs,
            budget=budget,
            on_empty=on_empty,
            n_jobs=n_jobs,
            progress=progress,
            random_state=random_state,
        )
        self.threshold = threshold
        self.max_error_rate = max_error_rate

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
        """The likeliest class, or the one that `threshold` gives. Each row stands alone."""
        probabilities = self._combine(X)
        return self.blend_.model_.labels(probabilities)


class EnsembleRegressor(RegressorMixin, Ensemble):
    """Regressors, combined by a blend that is fitted on their out-of-fold predictions.

    It takes the parameters of `EnsembleClassifier`, and `loss` and `quantile` as `BlendRegressor`
    does. These are the blend's: each member keeps its own loss. The default members are ridge
    regression, a decision tree and 5 nearest neighbours.
    """

    _blend = BlendRegressor
    _task = Task.REGRESSION

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        method: Any = "auto",
        loss: str = "squared_error",
        quantile: float | None = None,
        cv: Any = 5,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | Literal["time"] | None = None,
        budget: Budget = None,
        on_empty: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimators,
            method=method,
            cv=cv,
            self_correct=self_correct,
            trusted=trusted,
            costs=costs,
            budget=budget,
            on_empty=on_empty,
            n_jobs=n_jobs,
            progress=progress,
            random_state=random_state,
        )
        self.loss = loss
        self.quantile = quantile

    def _default_members(self) -> list[tuple[str, Any]]:
        return [
            ("ridge", Ridge()),
            ("tree", DecisionTreeRegressor(min_samples_leaf=5, random_state=0)),
            ("knn", KNeighborsRegressor(5)),
        ]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The blended number. Each row stands alone."""
        return self._combine(X)

    def predict_interval(self, X: Any, level: float = 90) -> NDArray[np.float64]:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        return self._combine(X, float(level))
