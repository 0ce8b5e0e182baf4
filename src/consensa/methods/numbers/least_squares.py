"""Coefficients for a pool of numbers from sums over folds: one set without each fold, and last one
from all rows. No fit here visits the rows again."""

import numpy as np

from consensa.methods.numbers.holdout import Holdout
from consensa.stats.folds import leave_out

# The quadratic approximation of a quantile's loss has settled after this many steps.
NEWTON_STEPS = 5
# Non-negative least squares starts from this many rows' evidence for equal weights, which keeps it
# from choosing between near copies on a few rows.
EQUAL_ROWS = 4.0


class LeastSquares:
    """Minimises `sum(weight * ((target - coef @ features) / scale)**2)`.

    A loss that is not quadratic is replaced by its quadratic approximation at a loose fit on all
    rows, as in iteratively reweighted least squares.
    """

    def __init__(
        self,
        holdout: Holdout,
        features: np.ndarray,
        target: np.ndarray,
        start: np.ndarray,
        penalty: np.ndarray,
    ) -> None:
        """`penalty` is the prior's precision, times the variance of a residual."""
        self.members = len(features) // 2
        self.penalty = penalty
        self.rows = holdout.training_sums(holdout.weight)
        root = np.sqrt(holdout.weight) / holdout.scale
        design = features * root
        parts = [design[:, rows] for rows in holdout.folds]
        self.gram = leave_out(np.array([part @ part.T for part in parts]))
        first = start @ features
        residual = _working_target(holdout, features, target - first, self.gram[-1] + penalty)
        response = (first + residual) * root
        products = [part @ response[rows] for part, rows in zip(parts, holdout.folds, strict=True)]
        self.products = leave_out(np.array(products))
        self.squares = holdout.training_sums(response**2)

    def nonnegative(self, offset: bool) -> np.ndarray:
        """Weights of 0 or more that add up to one, alone or beside an offset."""
        own = slice(self.members)
        gram = self.gram[:, own, own]
        products = self.products[:, own]
        errors = gram - products[:, :, None] - products[:, None] + self.squares[:, None, None]
        ones = self.gram[:, -1, -1:] + 1e-300
        biases = offset * (self.gram[:, own, -1] - self.products[:, -1:]) / ones
        covariances = errors - (ones * biases)[:, :, None] * biases[:, None]
        rounding = 1e-12 * (gram + self.squares[:, None, None]) + 1e-300
        coef = np.zeros_like(self.products)
        coef[:, own] = _on_simplex(covariances + rounding * np.eye(self.members), self.rows)
        coef[:, -1] = -(coef[:, own] * biases).sum(1)
        return coef

    def ridge(self, centre: np.ndarray, strength: float) -> np.ndarray:
        """All coefficients, shrunk towards `centre` by this many times the prior."""
        slope = self.products[..., None] - self.gram @ centre[..., None]
        return centre + np.linalg.solve(self.gram + strength * self.penalty, slope)[..., 0]


def fit_lines(holdout: Holdout, features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The coefficients of a few features, with no prior."""
    weighted = features * (holdout.weight / holdout.scale**2)
    gram = holdout.training_sums(weighted[:, None] * features)
    gram += (1e-12 * np.trace(gram[-1]) + 1e-300) * np.eye(len(features))
    products = holdout.training_sums(
        weighted * _working_target(holdout, features, target, gram[-1])
    )
    return np.linalg.solve(gram, products[..., None])[..., 0]


def _working_target(
    holdout: Holdout, features: np.ndarray, target: np.ndarray, gram: np.ndarray
) -> np.ndarray:
    """The target whose least-squares fit is a Newton step on the loss, from near its minimum."""
    weight = holdout.weight / holdout.scale**2
    loss = holdout.loss
    if loss.level is None:
        return target
    working = target
    for _ in range(NEWTON_STEPS):
        fitted = np.linalg.solve(gram, features @ (weight * working)) @ features
        residual = (target - fitted) / holdout.scale
        # Far from a tail quantile a Newton step would overshoot, so the quantile is taken exactly.
        middle = np.quantile(residual, loss.level, weights=holdout.weight, method="inverted_cdf")
        step = middle + loss.step_size(residual) * loss.descent(residual - middle)
        working = fitted + holdout.scale * step
    return working


def _on_simplex(covariances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each covariance A, the w on the simplex with the least w'Aw. Up to scale, that is a
    problem of non-negative least squares."""
    from scipy.optimize import nnls

    variances = covariances.diagonal(axis1=1, axis2=2)
    least = variances.min(1, keepdims=True)
    ridges = EQUAL_ROWS / np.maximum(rows, 1)[:, None] + 1e-9 * variances / least
    identity = np.eye(variances.shape[1])
    roots = np.linalg.cholesky(covariances / least[..., None] + ridges[..., None] * identity)
    targets = np.linalg.solve(roots, np.ones_like(variances)[..., None])[..., 0]
    weights = np.array([nnls(root.T, each)[0] for root, each in zip(roots, targets, strict=True)])
    return weights / weights.sum(1, keepdims=True)
