"""Each loss once: what fits minimise, and what comparisons and reports score.

Every function gives a loss for each row. Probabilities have their classes on the last axis, and
targets are numbers or class indexes that broadcast against the other axes.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from consensa._utils.order import quantiles
from consensa.errors import InputError

SMALLEST_PROBABILITY = float(np.finfo(float).eps)  # keeps the log-loss finite, as in scikit-learn


def squared_error(target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.square(predicted - target)


def absolute_error(target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(predicted - target)


def squared_log_error(target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A negative prediction counts as zero."""
    return squared_error(np.log1p(target), np.log1p(np.maximum(predicted, 0)))


def pinball(target: np.ndarray, predicted: np.ndarray, quantile: float | np.ndarray) -> np.ndarray:
    miss = target - predicted
    return np.maximum(quantile * miss, (quantile - 1) * miss)


def true_probability(target: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The probability given to each row's true class."""
    index = np.asarray(target, np.intp)[..., None]
    return np.take_along_axis(probabilities, index, -1)[..., 0]


def surprisal(probability: np.ndarray) -> np.ndarray:
    """The log-loss, from the probability of the true class."""
    return -np.log(np.maximum(probability, SMALLEST_PROBABILITY))


def log_loss(target: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return surprisal(true_probability(target, probabilities))


def brier(target: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Squared error summed over classes; halved for two classes, as is usual."""
    squares = np.square(probabilities).sum(-1) - 2 * true_probability(target, probabilities) + 1
    return squares / 2 if probabilities.shape[-1] == 2 else squares


def zero_one(target: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(-1) != target


_SYMMETRIC = {
    "squared_error": squared_error,
    "absolute_error": absolute_error,
    "squared_log_error": squared_log_error,
}
NUMBER_LOSSES = (*_SYMMETRIC, "quantile")


@dataclass(frozen=True)
class Loss:
    """What a blend of numbers minimises."""

    name: str = "squared_error"
    quantile: float | None = None

    def __post_init__(self) -> None:
        if self.name not in NUMBER_LOSSES:
            raise InputError(
                f"loss is {self.name!r}; it must be one of {', '.join(NUMBER_LOSSES)}."
            )
        if self.name != "quantile" and self.quantile is not None:
            raise InputError(f"quantile goes with loss='quantile', and loss is {self.name!r}.")
        if self.name == "quantile" and not (
            isinstance(self.quantile, Real) and 0 < float(self.quantile) < 1
        ):
            raise InputError(f"quantile is {self.quantile!r}; it must lie between 0 and 1.")

    def __call__(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if self.quantile is not None:
            return pinball(target, predicted, self.quantile)
        return _SYMMETRIC[self.name](target, predicted)

    @property
    def logarithmic(self) -> bool:
        return self.name == "squared_log_error"

    @property
    def level(self) -> float | None:
        """The quantile of the target that minimises this loss, or None for its mean."""
        return 0.5 if self.name == "absolute_error" else self.quantile

    @property
    def degree(self) -> int:
        """The power of a residual's size by which its loss grows."""
        return 2 if self.level is None else 1

    def check(self, target: np.ndarray) -> None:
        if self.logarithmic and (target < 0).any():
            raise InputError(
                f"loss='squared_log_error' needs labels of 0 or more, and one is "
                f"{np.nanmin(target):g}."
            )

    def transform(self, values: np.ndarray) -> np.ndarray:
        """To the scale on which the loss depends on the residual alone. Residuals below are the
        target less the prediction, on that scale."""
        return np.log1p(np.maximum(values, 0)) if self.logarithmic else values

    def restore(self, values: np.ndarray) -> np.ndarray:
        return np.expm1(values) if self.logarithmic else values

    def of_residual(self, residual: np.ndarray) -> np.ndarray:
        return np.square(residual) if self.logarithmic else self(residual, np.zeros(()))

    def descent(self, residual: np.ndarray) -> np.ndarray:
        """How fast the loss falls as the prediction rises, up to a constant factor."""
        if self.level is None:
            return residual
        return self.level * (residual > 0) + (self.level - 1) * (residual < 0)

    def as_squares(self, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Errors, (members, rows), such that the square of an average of them stands in for the
        loss of that average. For a quantile it is the parabola that touches the loss from above at
        the average by `weights`, as in iteratively reweighted least squares."""
        if self.level is None:
            return residuals
        least = 0.02 * np.abs(residuals).mean(0) + 1e-300  # or one exact row would decide
        touch = np.maximum(np.abs(weights @ residuals), least)
        return (residuals + (2 * self.level - 1) * touch) / np.sqrt(touch)

    def step_size(self, residual: np.ndarray) -> float:
        """The factor from `descent` to a Newton step, so that least squares can fit any loss.

        For a quantile it is one over the residuals' density there, which is read off the
        distance between two quantiles on either side.
        """
        if self.level is None:
            return 1.0
        reach = min(self.level, 1 - self.level) / 2
        low, high = quantiles(residual, [self.level - reach, self.level + reach])
        return float(high - low) / (2 * reach)
