"""From class scores to probabilities: `softmax(s)[c] = exp(s[c]) / sum(exp(s))`."""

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
    if classes == 2:  # With the stride known, this vectorises.
        pairs = out.reshape(-1)
        for i in range(rows):
            pairs[np.uint64(2 * i)] = odds[0, i] * scale[i]
            pairs[np.uint64(2 * i + 1)] = odds[1, i] * scale[i]
        return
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
