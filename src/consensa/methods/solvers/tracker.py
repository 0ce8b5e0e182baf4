"""Follow coefficients through drift, with no rate to tune."""

import numpy as np

from consensa.methods.solvers import filters
from consensa.methods.solvers.filters import FIRST_MIX, RATES

# Where the covariance is diagonal, this many directions keep a variance of their own. Members come
# in a few families, so what is left is nearly uncorrelated.
DIRECTIONS = 8
# A retrained member's coefficients gain this many times their prior variance, so that new labels
# soon outweigh the old.
LOOSENING = 4.0


class Tracker:
    """A bank of Kalman filters. Updates replace its arrays, so a shallow copy is independent.

    The coefficients follow a random walk whose steps have the prior's shape (West and Harrison,
    "Bayesian Forecasting and Dynamic Models"). Each filter assumes another step size, and their
    estimates are mixed by exponentiated gradient (Kivinen and Warmuth, "Exponentiated gradient
    versus gradient descent for linear predictors").

    A full covariance takes time as the square of the coefficients. Given `directions`, the
    orthonormal ones along which features vary most, the filters keep variances alone: one for each
    direction, and one for what is left of each feature, which is then nearly uncorrelated.
    """

    def __init__(
        self,
        coef: np.ndarray,
        uncertainty: np.ndarray,
        prior: np.ndarray,
        variance: float,
        directions: np.ndarray | None = None,
    ) -> None:
        self.directions = directions
        start = coef if directions is None else np.r_[coef, directions @ coef]
        self.means = np.tile(start, (len(FIRST_MIX), 1))
        self.covariances = np.tile(self.reduced(uncertainty), (len(RATES), 1, 1))
        self.prior = self.reduced(prior)
        self.variance = variance
        self.rows = 0
        # Labels come late, so the mixture is judged on the means of one to two strides ago. Fresh
        # ones would win on errors that neighbouring rows share, which is no use in service.
        self.recent = self.stale = self.means
        self.mix = FIRST_MIX
        self.gradient = np.zeros(len(start))
        self.energy = 0.0
        self.weight_sums = np.zeros(2)  # of the recent weights, and of their squares

    def reduced(self, covariance: np.ndarray) -> np.ndarray:
        """As the filters keep it: whole, or as one line of variances."""
        if self.directions is None:
            return covariance
        along = ((self.directions @ covariance) * self.directions).sum(1)
        return np.r_[covariance.diagonal(), along][None]

    def update(
        self, features: np.ndarray, offset: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """Scores are `offset`, (classes, rows), plus the coefficients times `features`. Returns
        each row's error, or the probability of its class, from before it was seen."""
        features = np.ascontiguousarray(features.T, np.float64)
        if self.directions is not None:
            flat = features.reshape(-1, features.shape[2])
            along = flat @ self.directions.T
            parts = flat - along @ self.directions, along
            features = np.hstack(parts).reshape(*features.shape[:2], -1)
        for name in _ARRAYS:
            setattr(self, name, getattr(self, name).copy())
        results = np.empty(len(target))
        self.variance, self.energy = filters.run(
            features,
            np.ascontiguousarray(offset.T, np.float64),
            np.array(target, np.float64),
            np.array(weight, np.float64),
            results,
            *(getattr(self, name) for name in _ARRAYS),
            self.prior,
            self.variance,
            self.energy,
            self.rows,
        )
        self.rows += len(target)
        return results

    def estimate(self) -> np.ndarray:
        return self._coefficients(self.mix @ self.means)

    @property
    def anchor(self) -> np.ndarray:
        """The estimate at the end of the last stride, which does not depend on how rows are cut."""
        return self._coefficients(self.mix @ self.recent)

    def loosen(self, coefficients: np.ndarray) -> None:
        if self.directions is None:
            columns = self.prior[:, coefficients]
            added = columns @ np.linalg.solve(columns[coefficients], columns.T)
        else:
            own = self.prior[0, : len(coefficients)] * coefficients
            added = np.r_[own, self.directions**2 @ own]
        self.covariances = self.covariances + LOOSENING * added

    def _coefficients(self, point: np.ndarray) -> np.ndarray:
        if self.directions is None:
            return point
        rest, along = np.split(point, [self.directions.shape[1]])
        return rest + (along - self.directions @ rest) @ self.directions


_ARRAYS = "means", "covariances", "recent", "stale", "mix", "gradient", "weight_sums"


def leading_directions(hessian: np.ndarray) -> np.ndarray:
    """Nearly its first eigenvectors, as rows, by subspace iteration."""
    directions = np.random.default_rng(0).normal(size=(len(hessian), DIRECTIONS))
    for _ in range(4):
        directions = np.linalg.qr(hessian @ directions)[0]
    return directions.T.copy()
