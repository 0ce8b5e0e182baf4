"""Minimise the log-loss of a softmax whose scores are linear in its coefficients."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import shelf
from consensa.methods.solvers.scores import log_loss, softmax


class Part(NamedTuple):
    """Some rows. Their scores are `coef @ features + table @ [1, *inputs]`, or just the first
    term where the table has no columns."""

    features: np.ndarray  # (coefficients, classes, rows), float32
    inputs: np.ndarray  # (inputs, rows), float32
    labels: np.ndarray
    weight: np.ndarray

    def probabilities(self, coef: np.ndarray, table: np.ndarray) -> np.ndarray:
        """(rows, classes)."""
        size, classes, rows = self.features.shape
        scores = (coef.astype(np.float32) @ self.features.reshape(size, -1)).reshape(classes, rows)
        scores += table[:, :1].sum(1, np.float32, keepdims=True)
        if table[:, 1:].any():
            scores += table[:, 1:].astype(np.float32) @ self.inputs
        out = np.empty((rows, classes))
        softmax(scores, out)
        return out


def widen(p: np.ndarray) -> np.ndarray:
    """Softer probabilities, (classes, rows), at which to measure the curvature for subsets.

    Rows that all members together get right would carry no weight, though they are the ones that
    a subset gets wrong. This halves the loss against a refit with three members out.
    """
    p = p**0.6
    return p / p.sum(0)


def curvature(features: np.ndarray, p: np.ndarray, weight: np.ndarray, bias: bool) -> np.ndarray:
    """The log-loss's Hessian at probabilities `p`, (classes, rows); class offsets come last."""
    p = p.astype(features.dtype, order="C")
    if len(p) == 2:  # only the difference between the classes counts
        root = np.sqrt(p[0] * p[1] * weight, dtype=np.float64)
        flat = (features[:, 1] - features[:, 0]) * root
        cross = np.outer(flat @ root, [-1, 1])
    else:
        root = np.sqrt(p * weight.astype(features.dtype))
        centred = features - np.einsum("dcn,cn->dn", features, p)[:, None]
        centred *= root
        flat = centred.reshape(len(features), -1).astype(np.float64)
        cross = np.einsum("dcn,cn->dc", centred, root, dtype=np.float64) if bias else root
    if not bias:
        return flat @ flat.T
    p = p / p.sum(0, dtype=np.float64)
    offsets = np.diag(p @ weight) - (p * weight) @ p.T
    return np.block([[flat @ flat.T, cross], [cross.T, offsets]])


def minimise(
    parts: Callable[[], Iterable[Part]],
    guide: list[Part],
    scale: float,
    centre: np.ndarray,
    precision: np.ndarray,
    scales: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    rounds: int,
    tolerance: float = 2e-5,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the table under Gaussian priors: one with the given centre and
    precision, and one with a deviation in `scales` for each column.

    L-BFGS runs in coordinates whitened by the curvature on `guide`, a sample that is `scale` times
    smaller than the data, so that it needs few passes.
    """
    size, shape = len(centre), start[1].shape
    hessian, input_hessian = precision.copy(), np.diag(scales**-2.0)
    for part in guide:
        p = part.probabilities(*start)
        hessian += scale * curvature(part.features, p.T, part.weight, bias=False)
        doubt = part.weight * (1 - np.einsum("nc,nc->n", p, p)) / (shape[0] - 1)
        inputs = np.vstack([np.ones((min(len(scales), 1), len(p)), np.float32), part.inputs])
        inputs *= np.sqrt(doubt.clip(0), dtype=np.float32)
        input_hessian += scale * (inputs @ inputs.T)
    left, right = whiten(hessian), whiten(input_hessian)
    padded = np.zeros((len(guide[0].inputs), shape[0] + -shape[0] % 5), np.float32)
    sums = shelf(size + (len(padded) + 1) * shape[0]).reshape(-1, WIDTH)

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return start[0] + x[:size] @ left, start[1] + x[size:].reshape(shape) @ right

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        coef, table = unpack(x)
        slope, table_slope = precision @ (coef - centre), table / scales**2
        loss = (slope @ (coef - centre) + (table * table_slope).sum()) / 2
        padded[:, : shape[0]], sums[:] = table[:, 1:].T, 0
        arrays = coef.astype(np.float32), table[:, :1].sum(1), padded, sums
        for part in parts():
            loss -= np.log(log_loss(*part, *arrays)) @ part.weight
        found = sums @ np.ones(WIDTH, np.float32)
        slope += found[:size]
        table_slope += found[size:].reshape(-1, shape[0])[: shape[1]].T
        return loss, np.r_[left @ slope, (table_slope @ right.T).ravel()]

    options = {"maxiter": rounds, "ftol": tolerance, "gtol": 0.02, "maxcor": 20}
    zero = np.zeros(size + start[1].size)
    return unpack(descend(objective, zero, options))


def descend(objective: Callable[[np.ndarray], Any], start: np.ndarray, options: Any) -> np.ndarray:
    """L-BFGS, for an objective that returns its gradient too."""
    from scipy.optimize import minimize

    # NumPy and SciPy each bring a pool of spinning threads. Taking turns between them on such
    # small products is three times slower than one thread.
    with _pools().limit(limits=1, user_api="blas"):
        return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def whiten(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors / np.sqrt(np.maximum(values, 1e-14 * values.max(initial=0)))).T
