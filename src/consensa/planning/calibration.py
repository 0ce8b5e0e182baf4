"""Calibrate what a subset of the members says.

A method reweighs a subset by an approximation around its fit to everyone, which is poor when few
are left. So each stage gets a correction. With `p` the method's probabilities it is::

    softmax((1 + a) log p + b sqrt(p) + offsets)

A quantile must lie further out when fewer members have answered, so it gets an offset for each
level of the prediction. Other numbers need no correction.
"""

import numpy as np

from consensa.losses import surprisal

SHAPES = 2  # `a` and `b`, which come before the offsets
SHAPE_VARIANCES = (0.25, 4.0)  # of the prior, which is no correction
OFFSET_VARIANCE = 0.05
FLOOR = 1e-9
MOST_STEPS = 30
CLOSE_ENOUGH = 0.1  # a gradient, in standard errors of its coefficient


def apply(output: np.ndarray, coef: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`output` is (rows, classes), and `coef` has each row's correction."""
    if output.shape[1] == 1:
        return output + np.take_along_axis(coef, np.searchsorted(levels, output), 1)
    return _softmax(_features(output), coef.T).T


def fit_quantile(
    output: np.ndarray, target: np.ndarray, weight: np.ndarray, levels: np.ndarray, quantile: float
) -> np.ndarray:
    """The quantile of the residuals at each level, or 0 where there are no rows."""
    groups = np.searchsorted(levels, output[:, 0])
    residuals = target - output[:, 0]
    offsets = np.zeros(len(levels) + 1)
    for group in np.unique(groups):
        own = groups == group
        offsets[group] = np.quantile(
            residuals[own], quantile, weights=weight[own], method="inverted_cdf"
        )
    return offsets


def fit_probabilities(
    probabilities: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The most probable correction. Each coefficient is scaled by its curvature at the start,
    which lets L-BFGS finish in a few steps."""
    from scipy.optimize import minimize  # slow to import, and of no use to a loaded blend

    features = _features(probabilities)
    rows = np.arange(len(target))
    classes = probabilities.shape[1]
    precision = 1 / np.r_[SHAPE_VARIANCES, np.full(classes, OFFSET_VARIANCE)]
    observed = np.r_[features[:, target, rows] @ weight, np.bincount(target, weight, classes)]
    start = probabilities.T
    centred = features - (features * start).sum(1, keepdims=True)
    variances = np.r_[(centred**2 * start).sum(1), start * (1 - start)]
    scale = 1 / np.sqrt(variances @ weight + precision)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = scaled * scale
        fitted = _softmax(features, coef[:, None])
        loss = surprisal(fitted[target, rows]) @ weight + precision @ coef**2 / 2
        fitted *= weight
        expected = np.r_[features.reshape(SHAPES, -1) @ fitted.ravel(), fitted.sum(1)]
        return loss, (expected - observed + precision * coef) * scale

    options = {"maxiter": MOST_STEPS, "gtol": CLOSE_ENOUGH}
    found = minimize(objective, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options)
    return found.x * scale


def _features(probabilities: np.ndarray) -> np.ndarray:
    """(2, classes, rows), since sums over a short last axis are slow."""
    by_class = np.ascontiguousarray(probabilities.T)
    return np.stack([np.log(by_class + FLOOR), np.sqrt(by_class)])


def _softmax(features: np.ndarray, coef: np.ndarray) -> np.ndarray:
    scores = (1 + coef[0]) * features[0] + coef[1] * features[1] + coef[SHAPES:]
    scores = np.exp(scores - scores.max(0))
    return scores / scores.sum(0)
