"""Data and members that the tests of ensembles share."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, CODES = load_iris(return_X_y=True)
X = StandardScaler().fit_transform(X)
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]
XR, YR = load_diabetes(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(YR))


def classifiers():
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    return [("linear", LogisticRegression()), ("bayes", GaussianNB()), ("tree", tree)]


def regressors():
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    return [("ridge", Ridge(alpha=0.1)), ("tree", tree)]


def assert_same_blend(model, reference, X):
    call = "predict_proba" if hasattr(model, "classes_") else "predict"
    outputs = {name: getattr(member, call)(X) for name, member in model.named_estimators_.items()}
    assert_allclose(getattr(model, call)(X), getattr(reference, call)(outputs), rtol=1e-6)


class Spy(RegressorMixin, BaseEstimator):
    """Records the first column of what it is fitted on, and of what it then predicts."""

    calls = []

    def fit(self, X, y, note=None):
        self.seen_, self.note_, self.mean_ = set(X[:, 0]), note, np.mean(y)
        return self

    def predict(self, X):
        Spy.calls.append((self.seen_, set(X[:, 0]), self.note_))
        return self.mean_ + X[:, 1]
