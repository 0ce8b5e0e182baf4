"""What people use today, as functions from a panel to predictions for its test half."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeCV

from benchmarks.panels import Panel, loss


def greedy(panel: Panel) -> np.ndarray:
    """Ensemble selection. The tests hold consensa's to its definition."""
    weights = panel.fit(method="greedy", self_correct=False).method_.weights_
    return np.tensordot(panel.Q, weights, (1, 0))


def tempered(panel: Panel) -> np.ndarray:
    """Ensemble selection, then temperature scaling."""
    if panel.kind == "numbers":
        return greedy(panel)
    weights = panel.fit(method="greedy", self_correct=False).method_.weights_
    old, new = (np.log(np.tensordot(x, weights, (1, 0)) + 1e-6) for x in (panel.P, panel.Q))
    power = minimize_scalar(lambda t: loss(softmax(t * old, 1), panel.y), bounds=(0.1, 10)).x
    return softmax(power * new, 1)


def stacking(panel: Panel) -> np.ndarray:
    """The last step of scikit-learn's stacking."""
    old, new = (x.reshape(len(x), -1) for x in (panel.P, panel.Q))
    if panel.kind == "numbers":
        return RidgeCV().fit(old, panel.y).predict(new)
    model, result = (
        LogisticRegression(max_iter=1000).fit(old, panel.y),
        np.zeros_like(panel.Q[:, 0]),
    )
    result[:, model.classes_] = model.predict_proba(new)
    return result


def best_member(panel: Panel) -> np.ndarray:
    return panel.Q[:, panel.ranking()[0]]


def mean(panel: Panel) -> np.ndarray:
    return panel.Q.mean(1)


def median(panel: Panel) -> np.ndarray:
    middle = np.nanmedian(panel.Q, 1)
    if panel.kind == "numbers":
        return middle
    return (middle + 1e-12) / (middle + 1e-12).sum(1, keepdims=True)
