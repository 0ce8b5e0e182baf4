"""Each loss once: what fits minimise, and what comparisons and reports score.

Every function gives a loss for each row. Probabilities have their classes on the last axis, and
targets are numbers or class indexes that broadcast against the other axes.
"""

import numpy as np

SMALLEST_PROBABILITY = float(np.finfo(float).eps)  # keeps the log-loss finite, as in scikit-learn


def squared_error(target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.square(predicted - target)


def absolute_error(target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(predicted - target)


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
