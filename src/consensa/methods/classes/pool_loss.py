"""The log-loss of a pool of probabilities on labelled rows, and its minimum.

The rows come in parts that stay in the processor's cache. A table has a coefficient for each
input and class, so its features are never written out.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from consensa._jit import kernel, maths
from consensa.methods.solvers.scores import softmax
from consensa.stats import logistic

Solution = tuple[np.ndarray, np.ndarray]  # something for the coefficients, and for the table


class Part(NamedTuple):
    """Some rows. Their scores are `coef @ features + table @ [1, *inputs]`, or just the first
    term where the table has no columns."""

    features: np.ndarray  # (coefficients, classes, rows), float32
    inputs: np.ndarray  # (inputs, rows), float32
    labels: np.ndarray
    weight: np.ndarray

    def scores(self, coef: np.ndarray, table: np.ndarray) -> np.ndarray:
        """(classes, rows), from float32 coefficients."""
        size, classes, rows = self.features.shape
        scores = (coef @ self.features.reshape(size, -1)).reshape(classes, rows)
        if table.shape[1]:
            scores += table[:, :1]
        if table.shape[1] > 1:
            scores += table[:, 1:] @ self.inputs
        return scores

    def probabilities(self, coef: np.ndarray, table: np.ndarray) -> np.ndarray:
        """(rows, classes)."""
        out = np.empty(self.features.shape[:0:-1])
        softmax(self.scores(coef.astype(np.float32), table.astype(np.float32)), out)
        return out


class Prior(NamedTuple):
    """Gaussian, for the coefficients and for the table."""

    centre: np.ndarray
    precision: np.ndarray
    scales: np.ndarray  # a deviation for each of the table's columns, which are centred on zero


def precondition(sample: list[Part], scale: float, prior: Prior, start: Solution) -> Solution:
    """Matrices that whiten the Hessian at `start`, from a sample that is `scale` times smaller
    than the data. For the table, all classes are taken to have the same variance on a row, so that
    one matrix over the inputs serves them all."""
    hessian = prior.precision.copy()
    input_hessian = np.diag(prior.scales**-2.0)
    for part in sample:
        p = part.probabilities(*start)
        hessian += scale * logistic.Design(part.features).information(p.T, part.weight)
        variance = part.weight * (1 - np.einsum("nc,nc->n", p, p)) / (p.shape[1] - 1)
        ones = np.ones((min(len(prior.scales), 1), len(p)), np.float32)
        inputs = np.vstack([ones, part.inputs]) * np.sqrt(variance.clip(0), dtype=np.float32)
        input_hessian += scale * (inputs @ inputs.T)
    return logistic.whiten(hessian), logistic.whiten(input_hessian)


def minimise(
    parts: Callable[[], Iterable[Part]],
    prior: Prior,
    start: Solution,
    whitening: Solution,
    rounds: int,
    tolerance: float,
) -> Solution:
    """The posterior mode, by `logistic.fit_large`."""

    def log_loss(coef: np.ndarray, table: np.ndarray) -> tuple[float, Solution]:
        loss, slope, table_slope = 0.0, np.zeros(coef.shape), np.zeros(table.shape)
        coef, table, offset_slope = coef.astype("f4"), table.astype("f4"), np.zeros(len(table))
        for part in parts():
            errors = part.scores(coef, table)
            chances = np.empty(len(part.labels))
            _to_errors(errors, part.labels, part.weight, chances)
            loss -= np.log(chances) @ part.weight
            slope += part.features.reshape(len(coef), -1) @ errors.ravel()
            if table.shape[1]:
                offset_slope += errors @ np.ones(errors.shape[1], np.float32)
            if table.shape[1] > 1:
                table_slope[:, 1:] += errors @ part.inputs.T
        table_slope[:, :1] = offset_slope[:, None]
        return loss, (slope, table_slope)

    blocks = [
        logistic.Block(start[0], prior.centre, prior.precision, whitening[0]),
        logistic.Block(start[1], 0.0, prior.scales**-2.0, whitening[1]),
    ]
    coef, table = logistic.fit_large(log_loss, blocks, rounds, tolerance)
    return coef, table


@kernel
def _to_errors(
    scores: np.ndarray, labels: np.ndarray, weight: np.ndarray, chances: np.ndarray
) -> None:
    """Replace scores, (classes, rows), by the loss's slope in them, which is
    `weight * (softmax(scores) - truth)`. `chances` gets the probability of each row's label."""
    classes, rows = scores.shape
    top, total = scores[0].copy(), np.zeros(rows, np.float32)
    for c in range(1, classes):
        for i in range(rows):
            top[i] = maths.larger(top[i], scores[c, i])
    for c in range(classes):
        for i in range(rows):
            scores[c, i] = maths.exp(scores[c, i] - top[i])
            total[i] += scores[c, i]
    for i in range(rows):
        label = int(labels[i])
        chances[i] = np.float64(scores[label, i]) / total[i]
        scores[label, i] -= total[i]
        total[i] = weight[i] / total[i]
    for c in range(classes):
        for i in range(rows):
            scores[c, i] *= total[i]
