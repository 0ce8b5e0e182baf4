"""From class scores to probabilities: `softmax(s)[c] = exp(s[c]) / sum(exp(s))`, and to the
slopes of the log-loss."""

import numpy as np

from consensa._jit import kernel
from consensa._jit.maths import exp, larger


@kernel
def exponentiate(scores: np.ndarray) -> np.ndarray:
    """The odds of float32 scores, (classes, rows). A row's largest are 1, so none overflows."""
    classes, rows = scores.shape
    top = np.empty(rows, np.float32)
    top[:] = -np.inf
    for c in range(classes):
        for i in range(rows):
            top[i] = larger(scores[c, i], top[i])
    odds = np.empty((classes, rows), np.float32)
    for c in range(classes):
        for i in range(rows):
            odds[c, i] = exp(scores[c, i] - top[i])
    return odds


@kernel
def normalise(odds: np.ndarray, out: np.ndarray) -> None:
    """Write odds, (classes, rows), over their sum to the first rows of `out`, (rows, classes)."""
    classes, rows = odds.shape
    scale = np.zeros(rows)
    for c in range(classes):
        for i in range(rows):
            scale[i] += odds[c, i]
    for i in range(rows):
        scale[i] = 1 / scale[i]
    for c in range(classes):
        for i in range(rows):
            out[i, c] = odds[c, i] * scale[i]


def softmax(scores: np.ndarray, out: np.ndarray) -> None:
    """From scores, (classes, rows), to `out`, (rows, classes)."""
    normalise(exponentiate(np.ascontiguousarray(scores, np.float32)), out)


def softmax_rows(scores: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The same from scores that are (rows, classes)."""
    out = np.empty(scores.shape) if out is None else out
    softmax(scores.T, out)
    return out


@kernel
def _residuals(odds: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Replace odds by `weight * (probability - is the label)`. Returns each label's probability."""
    classes, rows = odds.shape
    total, chances = np.zeros(rows, np.float32), np.empty(rows)
    for c in range(classes):
        for i in range(rows):
            total[i] += odds[c, i]
    for i in range(rows):
        label = np.uint32(labels[i])
        chances[i] = odds[label, i] / total[i]
        odds[label, i] -= total[i]
        total[i] = np.float32(weight[i]) / total[i]
    for c in range(classes):
        for i in range(rows):
            odds[c, i] *= total[i]
    return chances


def log_loss(
    features: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    coef: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    slopes: np.ndarray,
) -> np.ndarray:
    """The probability of each row's label, where the scores, (classes, rows), are
    `coef @ features + offsets + table.T @ inputs`. Adds the weighted log-loss's slopes in `coef`,
    `offsets` and `table`, in that order, to `slopes`."""
    size, classes, rows = features.shape
    flat = features.reshape(size, classes * rows)
    scores = (coef @ flat).reshape(classes, rows)
    scores += offsets[:, None].astype(np.float32)
    if len(inputs):
        scores += table[:, :classes].T @ inputs
    residuals = exponentiate(scores)
    chances = _residuals(residuals, labels, weight)
    found = np.concatenate([flat @ residuals.ravel(), residuals.sum(1), *(inputs @ residuals.T)])
    slopes.reshape(len(slopes), -1)[: len(found), 0] += found
    return chances
