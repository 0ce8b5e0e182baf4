"""How the size of an error depends on its row.

One model serves everywhere: an error is `exp(coef @ features)` times a draw from a law that all
rows share. `fit_log_scale` fits it for any features. `Sizes` is the case of one feature, the
logarithm of the row's size, in which the model can be inverted to make all errors alike.
"""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median, quantiles

# An error counts as at most this many times its expected size, so that no outlier decides a fit.
LARGEST_RATIO = 8.0
# Fisher scoring starts from least squares on the logarithms, and has settled after this many steps.
SCORING_STEPS = 8

# Errors that are a percentage of the row's size have the power 1, and counts have 1/2.
POWERS = (0.25, 0.5, 0.75, 1.0)
# Errors stop shrinking with the row at one of these quantiles of the sizes.
FLOOR_QUANTILES = (0.02, 0.1, 0.3, 0.6)
# The gain in log-likelihood must pay for the power and the floor, as in Akaike's criterion.
PARAMETERS = 2
# The share of the errors that count in full. The largest are capped, since they may be wild.
UNCAPPED = 0.98
# More rows than this would no longer change which of the few candidates is best.
MOST_ROWS = 4_000


def fit_log_scale(
    features: np.ndarray, errors: np.ndarray, weight: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Coefficients for which `exp(coef @ features)` is the mean of the absolute `errors`.

    This is a gamma regression with a log link, by Fisher scoring (McCullagh and Nelder,
    "Generalized Linear Models", chapter 8), with a ridge `penalty` for each coefficient.
    `features` are (coefficients, rows), and the first is the constant 1.
    """
    weighted = features * weight
    inverse = np.linalg.inv(weighted @ features.T + np.diag(penalty + 1e-9))
    positive = errors[errors > 0]
    least = quantiles(positive, 0.05) if len(positive) else 1.0  # zero has no logarithm
    coef = inverse @ (weighted @ np.log(np.maximum(errors, least)))
    for _ in range(SCORING_STEPS):
        ratios = np.minimum(errors * np.exp(-coef @ features), LARGEST_RATIO)
        coef = coef + inverse @ (weighted @ (ratios - 1) - penalty * coef)
    return coef


class Sizes(NamedTuple):
    """On a row of size `m`, errors are this many times as large as on a typical row::

        ((floor + m) / (floor + typical)) ** power

    It is the power-of-the-mean model of Carroll and Ruppert, "Transformation and Weighting in
    Regression". The power is 0 for temperatures, near 1/2 for counts, and 1 for prices.
    """

    power: float = 0.0
    floor: float = 1.0
    typical: float = 0.0

    @classmethod
    def fit(
        cls,
        size: np.ndarray,
        error: np.ndarray,
        powers: tuple[float, ...] = POWERS,
        least_gain: float = 0.0,
    ) -> "Sizes":
        """The power and floor with the highest likelihood, where errors follow a Laplace law.

        With `s` a row's relative scale, the loss to minimise is `mean(log s) + log mean(|e| / s)`.
        The power is 0 unless that beats a constant scale by Akaike's criterion, and by `least_gain`
        a row on top of that. Rows with no size or no error, or with NaN, are left out.
        """
        error = np.abs(error)
        informative = np.flatnonzero((size > 0) & (error > 0))
        if len(informative) <= PARAMETERS:
            return cls()
        rows = informative[:: len(informative) // MOST_ROWS + 1]
        size, error = size[rows], error[rows]
        floors = quantiles(size, FLOOR_QUANTILES)
        growth = np.multiply.outer(powers, np.log(floors[:, None] + size)).reshape(-1, len(size))
        log_scales = np.vstack([growth, np.zeros(len(size))])
        ratios = error * np.exp(-log_scales)
        ratios = np.minimum(ratios, quantiles(ratios, UNCAPPED)[:, None])
        losses = log_scales.mean(1) + np.log(ratios.mean(1))
        best = int(losses[:-1].argmin())
        if not losses[-1] - losses[best] > least_gain + PARAMETERS / len(size):
            return cls()
        power, floor = divmod(best, len(floors))
        return cls(powers[power], float(floors[floor]), median(size))

    def of(self, size: np.ndarray) -> np.ndarray:
        """How large errors are at these sizes, beside those on a typical row."""
        return ((self.floor + size) / (self.floor + self.typical)) ** self.power

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """To a scale on which errors are alike at all sizes. That is the integral of one over
        `of`, a shifted Box-Cox transformation."""
        if not self.power:
            return values
        exponent, factor = self._box_cox()
        grown = np.expm1(exponent * np.log1p(np.abs(values) / self.floor))
        return np.copysign(factor * grown, values)

    def restore(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `stabilise`."""
        if not self.power:
            return values
        exponent, factor = self._box_cox()
        grown = np.expm1(np.log1p(np.abs(values) / factor) / exponent)
        return np.copysign(self.floor * grown, values)

    def _box_cox(self) -> tuple[float, float]:
        exponent = max(1 - self.power, 1e-6)  # The limit at 0 is the logarithm.
        return exponent, self.floor / exponent * (1 + self.typical / self.floor) ** self.power
