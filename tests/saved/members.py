"""Members, and a method, whose pickles do not depend on the version of scikit-learn."""

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from consensa.methods import Method


class Centroids(ClassifierMixin, BaseEstimator):
    """Hard labels, from one feature."""

    def __init__(self, feature=0):
        self.feature = feature

    def fit(self, X, y):
        self.classes_, own = np.unique(y), np.asarray(X)[:, self.feature]
        self.centres_ = np.array([own[y == each].mean() for each in self.classes_])
        return self

    def decision_function(self, X):
        return -((np.asarray(X)[:, [self.feature]] - self.centres_) ** 2)

    def predict(self, X):
        return self.classes_[self.decision_function(X).argmax(1)]


class SoftCentroids(Centroids):
    def predict_proba(self, X):
        return softmax(self.decision_function(X), 1)


class Line(RegressorMixin, BaseEstimator):
    def __init__(self, feature=0):
        self.feature = feature

    def fit(self, X, y):
        self.coef_ = np.polyfit(np.asarray(X)[:, self.feature], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.coef_, np.asarray(X)[:, self.feature])


class InverseError(Method):
    """A user's own method, as in the manual."""

    def __init__(self, *, power=2):
        self.power = power

    def fit(self, examples):
        examples = examples.labelled()
        errors = np.abs(examples.outputs() - examples.target[:, None])
        self.weights_ = np.nanmean(errors, axis=0) ** -self.power
        return self
