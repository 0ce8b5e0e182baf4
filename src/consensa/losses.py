"""Each loss once: what fits minimise, and what comparisons and reports score.

Every function gives a loss for each row. Probabilities have their classes on the last axis, and
targets are numbers or class indexes that broadcast against the other axes.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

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
