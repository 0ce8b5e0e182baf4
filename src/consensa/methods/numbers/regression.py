"""Fit a pool of numbers to labels, around the centre and within the prior that it is given."""

import numpy as np

from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.numbers.pool import NumberPool

HUBER = 3.0  # residuals count in full up to this many deviations


def residuals(pool: NumberPool, batch: Batch, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of numbers, (coefficients, rows), and the errors in standard units."""
    features = pool.features(fill_gaps(batch.block, batch.used, pool.mix_), batch.used)
    return features, (batch.target - pool.centre_) / pool.unit_ - coef @ features


def fit(
    pool: NumberPool, examples: Examples, centre: np.ndarray, prior: np.ndarray, worth: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients by ridge regression, and the rows' curvature. A row counts as `worth` rows.

    Huber's loss keeps a few hard rows from choosing between members. It would also drag a skewed
    target's forecast down, so the last pass sets the scale and offset by all but absurd rows.
    """
    precision, coef, deviation = np.linalg.inv(prior), centre, np.sqrt(pool.variance_)
    sizes = np.concatenate([residuals(pool, b, coef)[1] for b in examples.sample(1e5).batches()])
    absurd = max(30 * deviation, 5 * np.quantile(np.abs(sizes), 0.995, method="lower"))
    whole = np.zeros_like(prior)
    for turn, cap in enumerate((absurd, HUBER * deviation, HUBER * deviation, absurd)):
        lost, descent = np.zeros_like(prior), np.zeros_like(centre)
        for batch in examples.batches():
            features, residual = residuals(pool, batch, coef)
            descent += features @ (batch.weight * residual.clip(-cap, cap))
            # The rows' products are summed once. Later turns take out what Huber's loss discounts.
            far = np.flatnonzero(np.abs(residual) > cap)
            if len(far):
                lost += _products(
                    features[:, far], batch.weight[far] * (1 - cap / abs(residual[far]))
                )
            if turn == 0:
                whole += _products(features, batch.weight)
        gram, descent = (whole - lost) * worth / pool.variance_, descent * worth / pool.variance_
        if turn == 3:
            moves = np.c_[centre * (pool.owner_ >= 0), pool.owner_ < 0]
            hessian = moves.T @ gram @ moves
            step = np.linalg.solve(hessian + 1e-9 * np.eye(2), moves.T @ descent)
            # Only as much of it as chance does not explain.
            coef = coef + moves @ step * max(1 - 4 / (step @ hessian @ step + 1e-300), 0)
        else:
            coef = coef + np.linalg.solve(gram + precision, descent - precision @ (coef - centre))
    return coef, gram


def _products(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Overwrites `features`."""
    if (weight != 1).any():
        features *= np.sqrt(weight)
    return features @ features.T
