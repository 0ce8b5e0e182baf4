"""The row loop of `Tracker`: a mixture of Kalman filters over a pool's coefficients.

Each filter takes the coefficients to follow a random walk, whose steps have `rate` times the
prior's covariance. With `g` a row's gradient and `h` its curvature, it updates its mean `m` and
covariance `P` as the extended Kalman filter does::

    gain = P g
    m   += step * gain / (1 + h g'gain)
    P   += rate * prior - h gain gain' / (1 + h g'gain)

The coefficients in service are a mixture of the filters' and the fitted ones. Its weights follow
Kivinen and Warmuth, "Exponentiated gradient versus gradient descent for linear predictors", with
the fixed share of Herbster and Warmuth, "Tracking the best expert".
"""

import numpy as np

from consensa._jit import helper, kernel

# One filter runs for each of these rates. Their learnt mixture beats any one of them.
RATES = np.array([0, 1e-4, 2e-3, 4e-2])
FIRST_MIX = np.array([0.55, 0.15, 0.06, 0.02, 0.22])  # The fitted coefficients come last.
STRIDE = 16  # The mixture takes a step once in so many rows.
STEP = 0.15  # This is the mixture's learning rate, for gradients of their recent size.
FADE = 0.998  # Past gradients fade by this factor in a stride, and past weights in a row.
SHARE = 1e-3  # This share of the first mixture is kept, so that no filter is lost for good.
CAP = 10.0  # An error counts up to so many deviations. Fewer would bias a skewed target.
# Drift adds variance up to so many times the prior's. Without a cap, the variance of an unobserved
# direction is unbounded.
MOST_PRIORS = 10.0


@helper
def _combine(weights: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    """`out = weights @ lines`."""
    for e in range(len(out)):
        out[e] = weights[0] * lines[0, e]
    for d in range(len(weights) - 1):
        weight = weights[d + 1]
        for e in range(len(out)):
            out[e] += weight * lines[d + 1, e]


@helper
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for d in range(len(a)):
        total += a[d] * b[d]
    return total


@helper
def _residual(
    features: np.ndarray, offset: np.ndarray, target: float, coef: np.ndarray, out: np.ndarray
) -> float:
    """Write truth minus prediction to `out`; return a number's error or the truth's probability."""
    top = -np.inf
    for c in range(len(out)):
        out[c] = offset[c] + _dot(features[c], coef)
        top = max(top, out[c])
    if len(out) == 1:
        out[0] = target - out[0]
        return out[0]
    total = 0.0
    for c in range(len(out)):
        out[c] = np.exp(out[c] - top)
        total += out[c]
    for c in range(len(out)):
        out[c] = (c == target) - out[c] / total
    return 1 - out[int(target)]


@helper
def _narrow(
    covariance: np.ndarray, gain: np.ndarray, shrink: float, prior: np.ndarray, rate: float
) -> None:
    """Take a row's information out of a covariance, and add a row's drift."""
    lines, size = covariance.shape
    if lines < size:
        for d in range(size):
            drift = rate * prior[0, d] * (covariance[0, d] < MOST_PRIORS * prior[0, d])
            covariance[0, d] += drift - shrink * gain[d] * gain[d]
        return
    room = 1.0
    for d in range(size if rate else 0):
        if covariance[d, d] > (MOST_PRIORS - 1) * prior[d, d]:
            room = min(room, max(MOST_PRIORS - covariance[d, d] / prior[d, d], 0.0))
    # Both halves of the matrix get the same product, so that it stays exactly symmetric.
    for d in range(size):
        own = gain[d]
        for e in range(size):
            covariance[d, e] += rate * room * prior[d, e] - shrink * (own * gain[e])


@helper
def _remix(
    mix: np.ndarray, stale: np.ndarray, served: np.ndarray, gradient: np.ndarray, energy: float
) -> float:
    """A step of exponentiated gradient, scaled by the size of the recent ones, which it returns."""
    gains = np.empty(len(mix))
    energy *= FADE
    for r in range(len(mix)):
        gains[r] = _dot(stale[r], gradient) - _dot(served, gradient)
        energy += mix[r] * gains[r] * gains[r]
    total = 0.0
    for r in range(len(mix)):
        mix[r] *= np.exp(min(max(STEP * gains[r] / np.sqrt(1 + energy), -1.0), 1.0))
        total += mix[r]
    for r in range(len(mix)):
        mix[r] = (1 - SHARE) * mix[r] / total + SHARE * FIRST_MIX[r]
    return energy


@kernel
def run(
    features: np.ndarray,
    offset: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    results: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    recent: np.ndarray,
    stale: np.ndarray,
    mix: np.ndarray,
    served_gradient: np.ndarray,
    weight_sums: np.ndarray,
    prior: np.ndarray,
    variance: float,
    energy: float,
    seen: int,
) -> tuple[float, float]:
    """Changes the arrays from `results` to `weight_sums`. Returns the variance and the energy."""
    rows, classes, size = features.shape
    residual = np.empty(classes)
    gradient = np.empty(size)
    gain = np.empty(size)
    served = np.empty(size)
    _combine(mix, stale, served)
    for i in range(rows):
        # A row that stands for a hundred is still one row's evidence (Kish's effective size).
        weight_sums[0] = FADE * weight_sums[0] + weight[i]
        weight_sums[1] = FADE * weight_sums[1] + weight[i] * weight[i]
        counted = weight[i] / max(weight_sums[1] / (weight_sums[0] + 1e-300), 1.0)
        error = results[i] = _residual(features[i], offset[i], target[i], served, residual)
        mistaken = classes == 1 and error * error > 1e6 * variance  # a label this far off is wrong
        if classes == 1 and not mistaken:
            error = min(max(error, -CAP * np.sqrt(variance)), CAP * np.sqrt(variance))
            residual[0] = error / variance
            change = min(counted, 1.0) * (error * error - variance) / min(seen + i + 100, 5000)
            variance = max(variance + change, 1e-14)
        _combine(residual, features[i], gradient)
        for d in range(0 if mistaken else size):
            served_gradient[d] += counted * gradient[d]
        for r in range(0 if mistaken else len(RATES)):
            mean, covariance = means[r], covariances[r]
            result = _residual(features[i], offset[i], target[i], mean, residual)
            # The row's Hessian is `curvature` times the gradient's outer product. An outlier's
            # `step` is bounded: by Huber's weight, or by the log-loss itself.
            if classes == 1:
                huber = min(1.0, CAP * np.sqrt(variance) / (abs(result) + 1e-300))
                curvature = counted * huber / variance
                step = curvature * result
                residual[0] = 1.0
            else:
                curvature = counted * max(result, 0.05) / max(1 - result, 1e-9)
                step = counted
            _combine(residual, features[i], gradient)
            if len(covariance) < size:
                for d in range(size):
                    gain[d] = covariance[0, d] * gradient[d]
            else:
                _combine(gradient, covariance, gain)
            damping = 1 + curvature * _dot(gain, gradient)
            for d in range(size):
                mean[d] += step / damping * gain[d]
            _narrow(covariance, gain, curvature / damping, prior, RATES[r] * min(counted, 1.0))
        if (seen + i + 1) % STRIDE == 0:
            energy = _remix(mix, stale, served, served_gradient, energy)
            for d in range(size):
                served_gradient[d] = 0
                for r in range(len(mix)):
                    stale[r, d] = recent[r, d]
                    recent[r, d] = means[r, d]
            _combine(mix, stale, served)
    return variance, energy
