"""Whether a candidate does better on held-out rows than what it would replace."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import stdtrit

from consensa.forecast.holdout import ENOUGH_ORIGINS, Holdout
from consensa.forecast.table import Forecasts, group_means, ratio
from consensa.losses import Loss, pinball

T = TypeVar("T")

# How sure a gain must be. Weights keep the blend among its members, so they risk little, while a
# correction can take it anywhere.
EVEN = 0.5
LIKELY = 0.8
SURE = 0.95
CERTAIN = 0.99
HARMFUL = 0.9  # this sure of a loss in raw units, a gain at the rows' own sizes is not taken
LEAST_GAIN = 0.002  # of the loss; less is not worth another step
POINT_ROWS = 50_000  # enough to see such a gain in a point's loss
RECENCY = 0.97  # how much an origin counts beside the next


class Measure(NamedTuple):
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of truths and predictions, for each row
    degree: int  # 2 if it is in squared units


@dataclass(frozen=True)
class Lesson:
    """Forecasts with their truths, as each step of a fit needs them."""

    forecasts: Forecasts
    holdout: Holdout
    size: np.ndarray  # how large errors are on each row; 0 where there is nothing to learn
    loss: Loss  # of the points: squared or absolute error
    independence: float  # how much of an independent piece of evidence each origin is

    @property
    def degree(self) -> int:
        return 2 if self.loss.name == "squared_error" else 1

    def point_measure(self) -> Measure:
        return Measure(self.loss, self.degree)


def interval_score(truth: np.ndarray, bounds: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Twice the mean pinball loss along the second axis. For levels in pairs about the median it is
    the weighted interval score of Bracher, Ray, Gneiting and Reich, "Evaluating epidemic forecasts
    in an interval format"."""
    trailing = (1,) * (bounds.ndim - 2)
    each = pinball(truth.reshape(-1, 1, *trailing), bounds, levels.reshape(-1, *trailing))
    return each.sum(1) * (2 / len(levels))


def quantile_measure(levels: np.ndarray) -> Measure:
    return Measure(lambda truth, bounds: interval_score(truth, bounds, levels), 1)


class Trial:
    """Scores predictions for `rows`, a sample of the tested rows.

    `common` is for corrections that move many series alike. A holiday or a wave moves them alike
    too, so each origin is then one piece of evidence, however many series it has.
    """

    def __init__(
        self, lesson: Lesson, measures: Sequence[Measure], most_rows: int, *, common: bool = False
    ) -> None:
        holdout = lesson.holdout
        rows = holdout.tested
        if len(rows) > most_rows:
            rows = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
        self.rows = rows
        self.fold = holdout.fold[rows]
        self._truth = lesson.forecasts.truth[rows]
        self._measures = measures
        origins = np.count_nonzero(np.bincount(self.fold)) if holdout.rolling else 0
        self.serial = bool(origins >= ENOUGH_ORIGINS)
        self._independence = lesson.independence if self.serial else 1.0
        by_origin = self.serial or (common and origins > 1)
        cluster = self.fold if by_origin else holdout.cluster[rows]
        clusters, self._cluster = np.unique(cluster, return_inverse=True)
        self._clusters = len(clusters)
        self._weights = [self._weigh(lesson.size[rows] ** each.degree) for each in measures]

    def _weigh(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight at its own size, and in raw units."""
        if not self.serial:
            return ratio(1, sizes), np.ones(len(sizes))
        recency = RECENCY ** (self.fold.max() - self.fold)
        # No origin counts more because all series were high then.
        usual = group_means(sizes, self._cluster, self._clusters)[self._cluster]
        return ratio(recency, sizes), ratio(recency, usual)

    def choose(
        self, present: np.ndarray, candidates: Iterable[tuple[T, np.ndarray]], sureness: float
    ) -> T | None:
        """The best candidate whose predictions surely beat the present ones, if there is one."""
        if self._clusters < 2:
            return None
        scored = ((candidate, self._costs(predicted)) for candidate, predicted in candidates)
        return self._best(self._costs(present), scored, sureness)[0]

    def choose_or_first(
        self, present: np.ndarray, candidates: Iterable[tuple[T, np.ndarray]], sureness: float
    ) -> T | None:
        """Likewise, but the first candidate has the usual constants, and gives way only to one
        that surely beats it. Among near equals, the best on a few origins is the luckiest."""
        if self._clusters < 2:
            return None
        scored = ((candidate, self._costs(predicted)) for candidate, predicted in candidates)
        first = next(scored, None)
        if first is None:
            return None
        rival = self._best(first[1], scored, SURE)
        winner = first if rival[0] is None else rival
        return self._best(self._costs(present), [winner], sureness)[0]

    def _best(
        self, before: np.ndarray, scored: Iterable[tuple[T | None, np.ndarray]], sureness: float
    ) -> tuple[T | None, np.ndarray]:
        unit = ratio(1, before.sum(2, keepdims=True))
        best: tuple[T | None, np.ndarray] = (None, before)
        best_gain = LEAST_GAIN
        for candidate, costs in scored:
            scaled, raw = ((before - costs) * unit).mean(0)
            gain = scaled.sum()
            helps = gain > best_gain and self._positive(scaled, sureness)
            if helps and not self._positive(-raw, HARMFUL):
                best = (candidate, costs)
                best_gain = gain
        return best

    def gain(self, plain: np.ndarray, predicted: np.ndarray) -> float:
        """The share of the plain rule's loss that is saved, at the rows' own sizes."""
        before, after = (self._costs(each)[:, 0].sum(1) for each in (plain, predicted))
        return float(1 - ratio(after, before, 1.0).mean())

    def _costs(self, predicted: np.ndarray) -> np.ndarray:
        """(measures, scaled and raw, clusters)."""
        costs = []
        for measure, weights in zip(self._measures, self._weights, strict=True):
            losses = np.fmax(measure.loss(self._truth, predicted), 0)  # 0 for no prediction
            costs.append([np.bincount(self._cluster, losses * w, self._clusters) for w in weights])
        return np.array(costs)

    def _positive(self, gains: np.ndarray, sureness: float) -> bool:
        """Student's one-sided test of their mean."""
        count = max(len(gains) * self._independence, 2)
        error = gains.std(ddof=1) / np.sqrt(count)
        return bool(gains.mean() > stdtrit(count - 1, sureness) * error)
