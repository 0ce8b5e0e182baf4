"""Follow coefficients through drift, with no rate to tune."""

import numpy as np

from consensa._simd.jit import kernel

# Variance that the coefficients gain in a row, as a share of their prior's. One Kalman filter runs
# for each rate. Their mixture with the fitted coefficients is learnt too, and beats any one.
RATES = np.array([0, 1e-4, 2e-3, 4e-2])
FIRST_MIX = np.array([0.55, 0.15, 0.06, 0.02, 0.22])  # the fitted coefficients come last
STRIDE = 16
CAP = 10.0  # deviations at which an error stops counting; fewer would bias a skewed target
STEP = 0.15  # of the mixture
FADE = 0.998  # of the memory of its gradients, in a stride
SHARE = 1e-3  # of the first mixture, kept so that no filter is lost for good


class Tracker:
    """A bank of Kalman filters. Updates replace its arrays, so a shallow copy is independent."""

    def __init__(
        self,
        coef: np.ndarray,
        uncertainty: np.ndarray,
        prior: np.ndarray,
        variance: float,
        worth: float,
    ) -> None:
        self.means = np.tile(coef, (len(FIRST_MIX), 1))
        # The filters count each row in full, so the fit's rows are put on the same footing.
        self.covariances = np.tile(uncertainty * worth, (len(RATES), 1, 1))
        self.prior, self.variance, self.rows = prior, variance, 0
        # Labels come late, so the mixture is judged on the means of one to two strides ago. Fresh
        # ones would win on errors that neighbouring rows share, which is no use in service.
        self.recent = self.stale = self.means
        self.mix, self.gradient, self.energy = FIRST_MIX, np.zeros(len(coef)), 0.0
        self.anchor = coef

    def update(
        self, features: np.ndarray, offset: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> None:
        """Take rows up to the end of the present stride."""
        self.means, self.covariances = self.means.copy(), self.covariances.copy()
        self.gradient = self.gradient.copy()
        self.variance = _filter(
            np.ascontiguousarray(features.T),
            np.ascontiguousarray(offset.T),
            target,
            weight,
            self.means,
            self.covariances,
            self.mix @ self.stale,
            self.gradient,
            self.prior,
            self.variance,
            self.rows,
        )
        self.rows += len(target)
        if self.rows % STRIDE == 0:
            self._remix()

    def _remix(self) -> None:
        """A step of exponentiated gradient, scaled by the size of the recent ones."""
        gains = (self.stale - self.mix @ self.stale) @ self.gradient
        self.energy = FADE * self.energy + float(self.mix @ gains**2)
        mix = self.mix * np.exp((STEP * gains / np.sqrt(1 + self.energy)).clip(-1, 1))
        self.mix = (1 - SHARE) * mix / mix.sum() + SHARE * FIRST_MIX
        self.stale, self.recent, self.gradient = self.recent, self.means, 0 * self.gradient
        self.anchor = self.estimate()

    def estimate(self) -> np.ndarray:
        return self.mix @ self.means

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
    weight: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    served: np.ndarray,
    served_gradient: np.ndarray,
    prior: np.ndarray,
    variance: float,
    seen: int,
) -> float:
    rows, classes, size = features.shape
    residual, gradient, gain = np.empty(classes), np.empty(size), np.empty(size)
    for i in range(rows):
        error = _residual(features[i], offset[i], target[i], served, residual)
        if classes == 1 and error**2 > 1e6 * variance:
            continue  # a label this far off is a mistake
        if classes == 1:
            error = min(max(error, -CAP * np.sqrt(variance)), CAP * np.sqrt(variance))
            residual[0] = error / variance
            variance = max(variance + (error**2 - variance) / min(seen + i + 100, 5000), 1e-14)
        for c in range(classes):
            for d in range(size):
                served_gradient[d] += weight[i] * residual[c] * features[i, c, d]
        for r in range(len(RATES)):
            mean, covariance = means[r], covariances[r]
            result = _residual(features[i], offset[i], target[i], mean, residual)
            # The row's Hessian is `curvature` times the gradient's outer product. An outlier's
            # `step` is bounded: by Huber's weight, or by the log-loss itself.
            if classes == 1:
                curvature = min(1.0, CAP * np.sqrt(variance) / (abs(result) + 1e-300)) / variance
                step, residual[0] = curvature * result, 1.0
            else:
                curvature, step = max(result, 0.05) / max(1 - result, 1e-9), 1.0
            curvature *= weight[i]
            step *= weight[i]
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
                damping += curvature * gain[d] * gradient[d]
            for d in range(size):
                mean[d] += step / damping * gain[d]
            # Drift stops adding doubt at ten priors, or directions that no row informs would
            # grow without bound.
            room = 1.0
            for d in range(size):
                room = min(room, max(10 - covariance[d, d] / prior[d, d], 0.0))
            shrink, drift = curvature / damping, RATES[r] * room
            for d in range(size):
                for e in range(size):
                    covariance[d, e] += drift * prior[d, e] - gain[d] * gain[e] * shrink
    return variance
