"""Whether a candidate does better on held-out rows than what it would replace."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from consensa.forecast.holdout import ENOUGH_ORIGINS, Holdout
from consensa.forecast.quantiles import interval_score
from consensa.forecast.table import Forecasts, Lookup, ratio
from consensa.losses import Loss
from consensa.stats.gain import Gain

T = TypeVar("T")

# Confidences of one-sided tests. Weights keep the blend among its members, so they risk little,
# while a correction can take it anywhere.
AHEAD, LIKELY, SIGNIFICANT = 0.5, 0.9, 0.95
LEAST_GAIN = 0.002  # A smaller share of the loss is not worth another step.
POINT_ROWS = 50_000  # So many rows are enough to see such a gain.
WORST_LOSS = 1e6  # A loss of more times the present one could overflow a variance.
RECENCY = 0.97  # An origin counts this much beside the next, since members change.
LEAST_ORIGINS = 3  # Where series move together, two origins are often alike by chance.
LEAST_TRUTHS = 3  # A figure that is saved for a group with fewer would give its truths away.


class Measure(NamedTuple):
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of truths and predictions, for each row
    degree: int  # 2 if it is in squared units

    @classmethod
    def of_quantiles(cls, levels: np.ndarray, first: int = 0) -> "Measure":
        return cls(lambda truth, slots: interval_score(truth, slots[:, first:], levels), 1)


@dataclass(frozen=True)
class TrainingSet:
    """Forecasts with their truths, as each step of a fit needs them."""

    forecasts: Forecasts
    holdout: Holdout
    size: np.ndarray  # how large errors are on each row; 0 where there is nothing to learn
    loss: Loss  # of the points: squared or absolute error
    together: bool  # whether much of the error is common to the series of an origin
    wave: bool  # whether, besides, the series rose or fell together, as in an epidemic
    independence: float  # how much of an independent piece of evidence each origin is

    @property
    def degree(self) -> int:
        return 2 if self.loss.name == "squared_error" else 1

    def trial(self, *, common: bool = False) -> "Trial":
        return Trial(self, [Measure(self.loss, self.degree)], self._sample, common=common)

    @cached_property
    def _sample(self) -> np.ndarray:
        return self.holdout.sample(POINT_ROWS)

    def kept(self, by: str, table: np.ndarray) -> Lookup:
        """From figures (folds, groups, ...), those of the last fold, which has seen all rows."""
        labels, codes = self.forecasts.grouped(by)
        enough = np.bincount(codes, minlength=len(labels)) >= LEAST_TRUTHS
        return Lookup(by, labels, (table[-1].T * enough).T)


class Trial:
    """A clustered test of predictive accuracy (see `stats.gain`) on `rows`, which are held out.

    Losses are divided by each row's size, so that large series do not decide. A cluster is a path,
    or else a whole origin: where origins are many, where the series' errors move together, and for
    a `common` correction, which moves many series alike as a holiday does.
    """

    def __init__(
        self, data: TrainingSet, measures: Sequence[Measure], rows: np.ndarray, common: bool = False
    ) -> None:
        holdout = data.holdout
        self.rows = rows
        self.fold = holdout.fold[rows]
        self._truth = data.forecasts.truth[rows]
        self._measures = measures
        origins = np.count_nonzero(np.bincount(holdout.origin[rows]))
        serial = holdout.rolling and origins >= ENOUGH_ORIGINS
        by_origin = serial or data.together or common
        self._independence = data.independence if data.together and holdout.rolling else 1.0
        cluster = (holdout.origin if by_origin else holdout.cluster)[rows]
        clusters, self._cluster = np.unique(cluster, return_inverse=True)
        self.clusters = len(clusters)
        self._can_be_sure = self.clusters >= (LEAST_ORIGINS if data.together else 2)
        self._recency = RECENCY ** (serial * (self.fold.max(initial=0) - self.fold))
        self._weights = [ratio(self._recency, data.size[rows] ** each.degree) for each in measures]

    def choose(
        self, present: np.ndarray, candidates: Iterable[tuple[T, np.ndarray]], confidence: float
    ) -> T | None:
        """The best candidate whose predictions really beat the present ones, if there is one."""
        if not self.clusters or (confidence == SIGNIFICANT and not self._can_be_sure):
            return None
        before = self._costs(present)
        best, best_gain = None, LEAST_GAIN
        for candidate, predicted in candidates:
            shares = ratio(before - self._costs(predicted), before.sum(1, keepdims=True))
            gain = self._gain(np.maximum(shares, -WORST_LOSS).mean(0))
            if gain.total > best_gain and gain.is_real(confidence):
                best, best_gain = candidate, gain.total
        return best

    def total(self, values: np.ndarray) -> Gain:
        """The sum of the rows' values, with its standard error."""
        total = self._gain(np.bincount(self._cluster, values * self._recency))
        return total if self._can_be_sure else total._replace(error=np.inf)

    def saved(self, plain: np.ndarray, predicted: np.ndarray) -> float:
        """The share of the plain rule's loss that is saved, at the rows' own sizes."""
        before, after = (self._costs(each).sum(1) for each in (plain, predicted))
        return float(1 - ratio(after, before, 1.0).mean())

    def _gain(self, sums: np.ndarray) -> Gain:
        return Gain.of(sums).discounted(self._independence)

    def _costs(self, predicted: np.ndarray) -> np.ndarray:
        """(measures, clusters)."""
        costs = []
        for measure, weights in zip(self._measures, self._weights, strict=True):
            losses = np.fmax(measure.loss(self._truth, predicted), 0)  # 0 for no prediction
            costs.append(np.bincount(self._cluster, losses * weights, self.clusters))
        return np.array(costs)
