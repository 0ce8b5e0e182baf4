"""Coefficients for a pool of numbers from sums over folds: one set without each fold, and last one
from all rows. No fit here visits the rows again."""

import numpy as np

from consensa.methods.numbers.holdout import Holdout, leave_out

NEWTON_STEPS = 5
EQUAL_ROWS = 4.0  # the evidence for equal weights that non-negative least squares starts from


class LeastSquares:
    """Weighted by each row's size. A loss that is not quadratic is replaced by its quadratic
    approximation at a loose fit on all rows."""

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
        coef = np.zeros_like(self.products)
        for fold, (gram, products) in enumerate(zip(self.gram, self.products, strict=True)):
            errors = gram[own, own] - products[own, None] - products[own] + self.squares[fold]
            biases = offset * (gram[own, -1] - products[-1]) / (gram[-1, -1] + 1e-300)
            covariance = errors - gram[-1, -1] * np.outer(biases, biases)
            noise = 1e-12 * (gram.diagonal()[own] + self.squares[fold]) + 1e-300  # of rounding
            coef[fold, own] = _on_simplex(covariance + np.diag(noise), self.rows[fold])
            coef[fold, -1] = -coef[fold, own] @ biases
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


def _on_simplex(covariance: np.ndarray, rows: float) -> np.ndarray:
    """Minimising w'Aw over the simplex is this least-squares problem, up to scale."""
    from scipy.optimize import nnls

    scaled = covariance / covariance.diagonal().min()
    ridge = EQUAL_ROWS / max(rows, 1) + 1e-9 * scaled.diagonal()
    root = np.linalg.cholesky(scaled + np.diag(ridge))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return weights / weights.sum()
