"""Calibrate what a subset of the members says.

A method reweighs a subset by an approximation around its fit to everyone, which is poor when few
are left. So each stage gets a correction. With `p` the method's probabilities it is::

    softmax((1 + a) log p + b sqrt(p) + offsets)

A quantile must lie further out when fewer members have answered, so it gets an offset for each
range of the prediction. Other numbers need no correction.

This is temperature scaling with offsets, from Guo and others, "On calibration of modern neural
networks", with one more term, which lets sure and unsure answers be corrected differently.
"""

import numpy as np

from consensa.stats import logistic

SHAPES = 2  # `a` and `b`, which come before the offsets
# The prior is centred on no correction. It lets the temperature move by about a half, and lets
# `sqrt(p)`, whose range is far smaller than that of `log p`, have a larger coefficient.
SHAPE_VARIANCES = (0.25, 4.0)
OFFSET_VARIANCE = 0.05  # There is an offset for each class, with few rows behind it.
LEAST_PROBABILITY = 1e-9  # This keeps the logarithm of a probability of 0 finite.


def apply(output: np.ndarray, coef: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`output` is (rows, classes), and `coef` has each row's correction."""
    if output.shape[1] == 1:
        return output + np.take_along_axis(coef, np.searchsorted(bounds, output), 1)
    log, root = _features(output)
    return logistic.softmax((1 + coef[:, 0]) * log + coef[:, 1] * root + coef[:, SHAPES:].T).T


def fit_quantile(
    output: np.ndarray, target: np.ndarray, weight: np.ndarray, bounds: np.ndarray, quantile: float
) -> np.ndarray:
    """The quantile of the residuals in each range, or 0 where there are no rows."""
    groups = np.searchsorted(bounds, output[:, 0])
    residuals = target - output[:, 0]
    offsets = np.zeros(len(bounds) + 1)
    for group in np.unique(groups):
        own = groups == group
        offsets[group] = np.quantile(
            residuals[own], quantile, weights=weight[own], method="inverted_cdf"
        )
    return offsets


def fit_probabilities(probabilities: np.ndarray, counts: np.ndarray, alike: bool) -> np.ndarray:
    """The most probable correction. `counts`, (classes, rows), are weighted labels, or shares.
    Classes that are all `alike` get no offsets."""
    features = _features(probabilities)
    classes = len(counts)
    offsets = classes if classes <= logistic.MOST_OFFSETS and not alike else 0
    design = logistic.Design(features, base=features[0], offsets=bool(offsets))
    variances = np.r_[SHAPE_VARIANCES, np.full(offsets, OFFSET_VARIANCE)]
    return np.r_[logistic.fit(design, counts, 1 / variances), np.zeros(classes - offsets)]


def _features(probabilities: np.ndarray) -> np.ndarray:
    """(2, classes, rows), since sums over a short last axis are slow."""
    by_class = np.ascontiguousarray(probabilities.T)
    return np.stack([np.log(by_class + LEAST_PROBABILITY), np.sqrt(by_class)])
