"""Labels that come mostly for one class, as chargebacks do, must not move the base rate.

Labels can stray from the predictions for two reasons. If the world has changed, the labelled rows
still look like all the rows. If labels are selected by their class, they do not, until each class
is weighed so that the labels bear out the predictions. The explanation that fits better is taken.

The weights estimate the inverse of each class's chance to get a label, as in Manski and Lerman,
"The estimation of choice probabilities from choice based samples".
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa._jit import kernel
from consensa.methods.classes import floor
from consensa.methods.examples import Examples

# The sums rest on about so many labelled rows and served rows. That shows a selection of a class as
# rare as 1%, and still forgets one that has ended.
LABELLED_MEMORY, SERVED_MEMORY = 2_000, 20_000
# So many of one call's predictions give their mean well enough, and bound the cost to `predict`.
MOST_SUMMED = 2_000
# A class's labels must stray from its predictions by this many standard deviations. The test is
# repeated on every call, so a lower bar would often be met by chance.
STRAY_DEVIATIONS = 3.0
# This pseudo-count keeps the weight of a class without labels finite.
PRIOR_ROWS = 1e-4


@kernel
def _add_rows(total: np.ndarray, fading: float, probabilities: np.ndarray, step: int) -> None:
    """Each row that is read stands for `step` rows."""
    for c in range(len(total)):
        found = 0.0
        for i in range(0, len(probabilities), step):
            found += probabilities[i, c] if probabilities[i, c] >= 0 else 0.0
        total[c] = fading * total[c] + step * found


class Selection(NamedTuple):
    """Sums over the recent part of a stream. Arrays have an entry for each class."""

    served: np.ndarray  # of the predictions for all rows
    unlabelled: float  # rows that were served and have had no label
    rows: float  # that have had one, whatever their weights
    labels: np.ndarray
    predicted: np.ndarray  # of the predictions for labelled rows
    rightly: np.ndarray  # the part of those that went to the true class

    @classmethod
    def start(cls, width: int) -> "Selection":
        nothing = np.zeros(width)
        return cls(nothing, 0.0, 0.0, nothing, nothing, nothing)

    def serve(self, probabilities: np.ndarray) -> "Selection":
        """Take predictions, which are NaN where nobody answered."""
        rows = len(probabilities)
        served = self.served.copy()
        _add_rows(served, math.exp(-rows / SERVED_MEMORY), probabilities, 1 + rows // MOST_SUMMED)
        return Selection(served, self.unlabelled + rows, *self[2:])

    def reweigh(
        self, predict: Callable[[np.ndarray], np.ndarray], target: np.ndarray, weight: np.ndarray
    ) -> tuple["Selection", np.ndarray]:
        """Take rows to learn from, which `predict` takes by their places. Returns the new sums,
        and weights that are no larger than those given."""
        known = ~np.isnan(target)
        sums = self
        if self.unlabelled < len(target) and not known.all():  # They were served elsewhere.
            sums = self.serve(predict(np.arange(len(target))))
        if sums.unlabelled <= weight[known].sum():  # Every row has its label.
            return Selection.start(len(self.labels)), weight
        rows = np.flatnonzero(known)
        if not len(rows):
            return sums, weight
        probabilities = np.nan_to_num(predict(rows), nan=1 / len(self.labels))
        sums, factors = sums.label(probabilities, target[rows], weight[rows])
        weight = weight.copy()
        weight[rows] *= factors
        return sums, weight

    def label(
        self, probabilities: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple["Selection", np.ndarray]:
        """Take labelled rows. Returns the new sums, and a factor of at most 1 for each row."""
        width = len(self.labels)
        classes = target.astype(np.intp)
        right = probabilities[np.arange(len(classes)), classes]
        now = self._replace(
            unlabelled=max(self.unlabelled - float(weight.sum()), 0.0),
            rows=self.rows + len(classes),
            labels=self.labels + np.bincount(classes, weight, width),
            predicted=self.predicted + weight @ probabilities,
            rightly=self.rightly + np.bincount(classes, weight * right, width),
        )
        factors = now._factors()[classes]
        kept = min(LABELLED_MEMORY / now.rows, 1.0)
        return Selection._make(kept * value for value in now), factors

    def _factors(self) -> np.ndarray:
        """For each class's rows: 1, unless the labels are selected."""
        # Among several classes, one without labels should not stop all learning.
        prior = PRIOR_ROWS if (self.labels >= 1).sum() < 2 else 0.5
        # The probability that a class got on other classes' rows, and that which it lacked on its
        # own, are equal where predictions are right on the whole.
        wrongly = np.maximum(self.predicted - self.rightly, 0) + prior
        missed = np.maximum(self.labels - self.rightly, 0) + prior
        strays = (wrongly - missed) ** 2 > STRAY_DEVIATIONS**2 * (wrongly + missed) / 2
        # Selection cannot explain a gap that is far larger than the rows without a label.
        strays &= np.abs(wrongly - missed) < 4 * self.unlabelled
        labels = self.labels + prior
        # What one class gains the others lose, so with few classes a part of the ratio is enough.
        weights = (wrongly / missed) ** (1 - 1 / len(labels))
        # A class cannot have lost more labels than there are rows without one.
        weights = np.minimum(weights / weights.min(), 1 + self.unlabelled / labels)
        absent = strays & (self.labels < 1)
        if not absent.any() and not (strays.any() and self._look_selected(weights * labels)):
            return np.ones(len(labels))
        # Uneven weights hold less information, by Kish's effective sample size.
        return np.minimum(weights * (labels @ weights) / (labels @ weights**2), 1)

    def _look_selected(self, undone: np.ndarray) -> bool:
        """Whether labelled rows would look more like all rows if their classes had these sizes."""
        total = self.labels.sum()
        on_own = self.rightly / (self.labels + PRIOR_ROWS)
        on_others = (self.predicted - self.rightly) / (total - self.labels + PRIOR_ROWS)
        reweighted = on_others + undone / undone.sum() * (on_own - on_others)
        everyone = self.served / self.served.sum()
        gaps = reweighted - everyone, self.predicted / total - everyone
        return bool(np.linalg.norm(gaps[0]) < np.linalg.norm(gaps[1]))


def undo(probabilities: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For a fit: the weights of the labelled rows, given predictions for all rows."""
    known = ~np.isnan(target)
    if known.all():
        return weight
    sums = Selection.start(probabilities.shape[1])
    sums = sums._replace(served=weight @ probabilities, unlabelled=weight.sum())
    return weight[known] * sums.label(probabilities[known], target[known], weight[known])[1]


def labelled(examples: Examples) -> Examples:
    """The labelled rows, weighed so that a selection does not move the members' own base rate."""
    found = examples.labelled()
    if len(found) in (0, len(examples)):
        return found
    weight = undo(floor.plain_mean(examples), examples.target, examples.weight)
    return replace(found, weight=weight)
