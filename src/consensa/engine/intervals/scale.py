"""How large errors are, as a log-linear function of a row's features."""

import numpy as np

STEPS = 8
CAP = 8.0  # an error counts as at most this many times its expected size, so no outlier decides


def fit_log_scale(
    features: np.ndarray, sizes: np.ndarray, weight: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Coefficients for which `exp(coef @ features)` is the mean of `sizes`.

    This is a gamma regression with a log link, by Fisher scoring, with a ridge `penalty` for each
    coefficient. `features` are (coefficients, rows), and the first is the constant 1.
    """
    weighted = features * weight
    inverse = np.linalg.inv(weighted @ features.T + np.diag(penalty + 1e-9))
    # Least squares on the logarithms is a start from which steps are short, whatever the sizes.
    positive = sizes[sizes > 0]
    least = np.quantile(positive, 0.05) if len(positive) else 1.0
    coef = inverse @ (weighted @ np.log(np.maximum(sizes, least)))
    for _ in range(STEPS):
        ratios = np.minimum(sizes * np.exp(-coef @ features), CAP)
        coef = coef + inverse @ (weighted @ (ratios - 1) - penalty * coef)
    return coef
