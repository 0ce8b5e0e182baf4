"""Minimise the log-loss of a softmax whose scores are linear in its coefficients."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import shelf
from consensa.methods.solvers.scores import log_loss, softmax

Solution = tuple[np.ndarray, np.ndarray]  # something for the coefficients, and for the table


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


def widen(p: np.ndarray, power: float = 0.6) -> np.ndarray:
    """Softer probabilities, (classes, rows), at which to measure the curvature for subsets.

    Rows that all members together get right would carry no weight, though they are the ones that
    a subset gets wrong. This halves the loss against a refit with three members out.
    """
    p = p**power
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


class Prior(NamedTuple):
    """Gaussian, for the coefficients and for the table."""

    centre: np.ndarray
    precision: np.ndarray
    scales: np.ndarray  # a deviation for each of the table's columns, which are centred on zero


def precondition(guide: list[Part], scale: float, prior: Prior, start: Solution) -> Solution:
    """Matrices that whiten the curvature at `start`, in which a search needs few passes. `guide`
    is a sample that is `scale` times smaller than the data."""
    hessian = prior.precision.copy()
    input_hessian = np.diag(prior.scales**-2.0)
    for part in guide:
        p = part.probabilities(*start)
        hessian += scale * curvature(part.features, p.T, part.weight, bias=False)
        doubt = part.weight * (1 - np.einsum("nc,nc->n", p, p)) / (p.shape[1] - 1)
        ones = np.ones((min(len(prior.scales), 1), len(p)), np.float32)
        inputs = np.vstack([ones, part.inputs]) * np.sqrt(doubt.clip(0), dtype=np.float32)
        input_hessian += scale * (inputs @ inputs.T)
    return whiten(hessian), whiten(input_hessian)


def minimise(
    parts: Callable[[], Iterable[Part]],
    prior: Prior,
    start: Solution,
    whitened: Solution,
    rounds: int = 100,
    tolerance: float = 2e-5,
) -> Solution:
    """The most probable coefficients and table, by L-BFGS in the coordinates of `precondition`."""
    centre, precision, scales = prior
    left, right = whitened
    size, shape = len(centre), start[1].shape
    padded = np.zeros((max(len(scales) - 1, 0), shape[0] + -shape[0] % 5), np.float32)
    sums = shelf(size + (len(padded) + 1) * shape[0]).reshape(-1, WIDTH)

    def unpack(x: np.ndarray) -> Solution:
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
