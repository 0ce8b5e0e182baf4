"""Follow coefficients through drift, with no rate to tune."""

import numpy as np

from consensa.jit import kernel

# Variance that the coefficients gain in a row, as a share of their prior's. One Kalman filter runs
# for each rate, and they are mixed by how well they have predicted lately.
RATES = np.array([0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
STRIDE = 32
FADE = 0.99  # of the filters' losses, in a stride
SHARPNESS = 0.25


class Tracker:
    """A bank of Kalman filters. Updates replace its arrays, so a shallow copy is independent."""

    def __init__(
        self, coef: np.ndarray, uncertainty: np.ndarray, prior: np.ndarray, variance: float
    ) -> None:
        self.means = np.tile(coef, (len(RATES), 1))
        self.covariances = np.tile(uncertainty, (len(RATES), 1, 1))
        self.prior, self.variance, self.rows = prior, variance, 0
        # Labels come late, so filters are judged by their means of one to two strides ago.
        # Fresh ones would win on errors that neighbouring rows share, which is no use in service.
        self.recent = self.stale = self.means
        self.losses = np.zeros(len(RATES))
        self.anchor = coef

    def update(self, features: np.ndarray, offset: np.ndarray, target: np.ndarray) -> None:
        """Take rows up to the end of the present stride."""
        self.means, self.covariances = self.means.copy(), self.covariances.copy()
        self.losses = self.losses.copy()
        self.variance = _filter(
            np.ascontiguousarray(features.T),
            np.ascontiguousarray(offset.T),
            target,
            self.means,
            self.covariances,
            self.stale,
            self.losses,
            self.prior,
            self.variance,
            self.rows,
        )
        self.rows += len(target)
        if self.rows % STRIDE == 0:
            self.stale, self.recent = self.recent, self.means
            self.losses = FADE * np.minimum(self.losses - self.losses.min(), 40 / SHARPNESS)
            self.anchor = self.estimate()

    def estimate(self) -> np.ndarray:
        odds = np.exp(SHARPNESS * (self.losses.min() - self.losses) - np.arange(len(RATES)))
        return odds @ self.means / odds.sum()

    def loosen(self, coefficients: np.ndarray) -> None:
        columns = self.prior[:, coefficients]
        self.covariances = self.covariances + 4 * columns @ np.linalg.solve(
            columns[coefficients], columns.T
        )


@kernel
def _residual(
    features: np.ndarray, offset: np.ndarray, target: float, coef: np.ndarray, out: np.ndarray
) -> float:
    """Write truth minus prediction to `out`; return a number's error or the truth's probability."""
    top, total = -np.inf, 0.0
    for c in range(len(out)):
        score = offset[c]
        for d in range(len(coef)):
            score += features[c, d] * coef[d]
        out[c], top = score, max(top, score)
    if len(out) == 1:
        out[0] = target - out[0]
        return out[0]
    for c in range(len(out)):
        out[c] = np.exp(out[c] - top)
        total += out[c]
    for c in range(len(out)):
        out[c] = (c == target) - out[c] / total
    return 1 - out[int(target)]


@kernel
def _filter(
    features: np.ndarray,
    offset: np.ndarray,
    target: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    stale: np.ndarray,
    losses: np.ndarray,
    prior: np.ndarray,
    variance: float,
    seen: int,
) -> float:
    rows, classes, size = features.shape
    residual, gradient, gain = np.empty(classes), np.empty(size), np.empty(size)
    for i in range(rows):
        smallest = np.inf
        for r in range(len(means)):
            mean, covariance = means[r], covariances[r]
            result = _residual(features[i], offset[i], target[i], stale[r], residual)
            if classes == 1:
                losses[r] += 5 * np.log1p(result**2 / variance / 10)
            else:
                losses[r] -= np.log(result + 1e-6)
            result = _residual(features[i], offset[i], target[i], mean, residual)
            # The row's curvature is `bend` times the gradient's outer product, and `pull` scales
            # its step. An outlier's pull is bounded: by Huber's weight, or by the log-loss itself.
            if classes == 1:
                smallest = min(smallest, result**2)
                bend = min(1.0, 3 * np.sqrt(variance) / (abs(result) + 1e-300)) / variance
                pull, residual[0] = bend * result, 1.0
            else:
                bend, pull = max(result, 0.05) / max(1 - result, 1e-9), 1.0
            gradient.fill(0)
            gain.fill(0)
            for c in range(classes):
                for d in range(size):
                    gradient[d] += residual[c] * features[i, c, d]
            for d in range(size):
                for e in range(size):
                    gain[e] += covariance[d, e] * gradient[d]
            damping = 1.0
            for d in range(size):
                damping += bend * gain[d] * gradient[d]
            for d in range(size):
                mean[d] += pull / damping * gain[d]
            # Drift stops adding doubt at ten priors, or directions that no row informs would
            # grow without bound.
            room = 1.0
            for d in range(size):
                room = min(room, max(10 - covariance[d, d] / prior[d, d], 0.0))
            shrink, drift = bend / damping, RATES[r] * room
            for d in range(size):
                for e in range(size):
                    covariance[d, e] += drift * prior[d, e] - gain[d] * gain[e] * shrink
        if classes == 1:
            variance += (min(smallest, 16 * variance) - variance) / min(seen + i + 10, 200)
            variance = max(variance, 1e-14)
    return variance
