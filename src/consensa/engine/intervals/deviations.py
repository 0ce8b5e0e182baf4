"""How far the members lie from the blend on each row, which tells how hard the row is."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from consensa.panel.answers import Answers

# Deviations are cut off here, so that sums of them stay finite.
LARGEST = 1e100


class Deviations(NamedTuple):
    """Each is (rows,), but for the last two, which are (leading members, rows)."""

    prediction: np.ndarray
    spread: np.ndarray  # the members' mean distance from the prediction
    lean: np.ndarray  # the same with signs
    share: np.ndarray  # of the weight that is in use
    answers: np.ndarray  # how many are in use
    distances: np.ndarray
    used: np.ndarray


@dataclass(frozen=True)
class MemberScales:
    """How much each member's deviation counts. One that joined after the fit has no weight."""

    weights: np.ndarray  # adding up to one at fitting
    usual: np.ndarray  # each member's distance, over the median member's
    leading: np.ndarray  # the members that count one by one, and not only in the means

    def of_block(self, block: np.ndarray, used: np.ndarray, prediction: np.ndarray) -> Deviations:
        signed = np.where(used, block[:, 0] - prediction, 0).clip(-LARGEST, LARGEST)
        signed /= self.usual[:, None]
        distances = np.abs(signed)
        share = np.maximum(self.weights @ used, self._least_share)
        return Deviations(
            prediction,
            self.weights @ distances / share,
            self.weights @ signed / share,
            share,
            np.maximum(used[self.weights > 0].sum(0), 1),
            distances[self.leading],
            used[self.leading],
        )

    def of_answers(self, given: Answers, prediction: np.ndarray) -> Deviations:
        """A crowd has no leading members."""
        rows, size = given.rows, len(prediction)
        weights = self.weights[given.who]
        signed = (given.values[0] - prediction[rows]).clip(-LARGEST, LARGEST)
        share = np.maximum(np.bincount(rows, weights, size), self._least_share)
        return Deviations(
            prediction,
            np.bincount(rows, weights * np.abs(signed), size) / share,
            np.bincount(rows, weights * signed, size) / share,
            share,
            np.maximum(np.bincount(rows, weights > 0, size), 1),
            np.empty((0, size)),
            np.empty((0, size), bool),
        )

    @cached_property
    def _least_share(self) -> float:
        """A row that only newcomers answered counts as one that the least member answered."""
        return float(self.weights.min(where=self.weights > 0, initial=1))

    def with_member(self) -> "MemberScales":
        return MemberScales(np.r_[self.weights, 0], np.r_[self.usual, 1], self.leading)
