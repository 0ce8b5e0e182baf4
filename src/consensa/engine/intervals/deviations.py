"""How far the members lie from the blend on each row, which tells how hard the row is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa.panel.answers import Answers

LARGEST = 1e100  # of a deviation, so that sums of them stay finite


class Deviations(NamedTuple):
    """Each is (rows,), but for the last two, which are (leading members, rows)."""

    prediction: np.ndarray
    spread: np.ndarray  # the members' mean distance from the prediction
    lean: np.ndarray  # the same with signs
    share: np.ndarray  # of the weight that is in use
    answers: np.ndarray  # how many are in use
    distances: np.ndarray
    used: np.ndarray

    def take(self, rows: np.ndarray) -> "Deviations":
        return Deviations(*(each[..., rows] for each in self))


@dataclass(frozen=True)
class Ruler:
    weights: np.ndarray  # of the members, adding up to one
    usual: np.ndarray  # each member's distance, over the median member's
    leading: np.ndarray  # the members that count one by one, and not only in the means

    def of_block(self, block: np.ndarray, used: np.ndarray, prediction: np.ndarray) -> Deviations:
        signed = np.where(used, block[:, 0] - prediction, 0).clip(-LARGEST, LARGEST)
        signed /= self.usual[:, None]
        distances = np.abs(signed)
        share = self.weights @ used
        return Deviations(
            prediction,
            self.weights @ distances / share,
            self.weights @ signed / share,
            share,
            used.sum(0),
            distances[self.leading],
            used[self.leading],
        )

    def of_answers(self, given: Answers, prediction: np.ndarray) -> Deviations:
        """A crowd has no leading members."""
        rows, size = given.rows, len(prediction)
        weights = self.weights[given.who]
        signed = (given.values[0] - prediction[rows]).clip(-LARGEST, LARGEST)
        share = np.bincount(rows, weights, size) + 1e-300
        return Deviations(
            prediction,
            np.bincount(rows, weights * np.abs(signed), size) / share,
            np.bincount(rows, weights * signed, size) / share,
            share,
            np.maximum(given.counts, 1),
            np.empty((0, size)),
            np.empty((0, size), bool),
        )
