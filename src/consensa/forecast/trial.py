"""Whether a candidate does better on held-out rows than what it would replace."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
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
PROMISING = 0.65  # enough to try other constants
LIKELY = 0.8
SURE = 0.95
CERTAIN = 0.99
HARMFUL = 0.9  # this sure of a loss in raw units, a gain at the rows' own sizes is not taken
LEAST_GAIN = 0.002  # of the loss; less is not worth another step
POINT_ROWS = 50_000  # enough to see such a gain in a point's loss
WORST_LOSS = 1e6  # times the present cost; any more could overflow a variance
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
    together: bool  # whether much of the error is common to the series of an origin
    independence: float  # how much of an independent piece of evidence each origin is
    _trials: dict[bool, "Trial"] = field(default_factory=dict, init=False)

    @property
    def degree(self) -> int:
        return 2 if self.loss.name == "squared_error" else 1

    def point_trial(self, *, common: bool = False) -> "Trial":
        if common not in self._trials:
            measure = Measure(self.loss, self.degree)
            self._trials[common] = Trial(
                self, [measure], self.holdout.sample(POINT_ROWS), common=common
            )
        return self._trials[common]


def interval_score(truth: np.ndarray, bounds: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Twice the mean pinball loss along the second axis. For levels in pairs about the median it is
    the weighted interval score of Bracher, Ray, Gneiting and Reich, "Evaluating epidemic forecasts
    in an interval format"."""
    truth = truth.reshape(-1, *(1,) * (bounds.ndim - 2))
    total = sum(pinball(truth, bounds[:, k], level) for k, level in enumerate(levels))
    return np.multiply(total, 2 / len(levels))


def quantile_measure(levels: np.ndarray) -> Measure:
    return Measure(lambda truth, bounds: interval_score(truth, bounds, levels), 1)


class Trial:
    """Scores predictions for `rows`, a sample of the tested rows.

    `common` is for corrections that move many series alike. A holiday or a wave moves them alike
    too, so each origin is then one piece of evidence, however many series it has. So it is for
    any candidate, where the series' errors move together.
    """

    def __init__(
        self, lesson: Lesson, measures: Sequence[Measure], rows: np.ndarray, *, common: bool = False
    ) -> None:
        holdout = lesson.holdout
        self.rows = rows
        self.fold = holdout.fold[rows]
        self._truth = lesson.forecasts.truth[rows]
        self._measures = measures
        self._together = lesson.together
        origins = np.count_nonzero(np.bincount(holdout.origin[rows]))
        self.serial = bool(holdout.rolling and origins >= ENOUGH_ORIGINS)
        by_origin = self.serial or lesson.together or (common and origins > 1)
        self._independence = lesson.independence if by_origin and holdout.rolling else 1.0
        cluster = (holdout.origin if by_origin else holdout.cluster)[rows]
        clusters, self._cluster = np.unique(cluster, return_inverse=True)
        self._clusters = len(clusters)
        self.lone = len(clusters) == 1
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
        if not self._can_tell(sureness):
            return None
        scored = ((candidate, self._costs(predicted)) for candidate, predicted in candidates)
        return self._best(self._costs(present), scored, sureness)[0]

    def choose_or_first(
        self,
        present: np.ndarray,
        candidates: Iterable[tuple[T, np.ndarray]],
        sureness: float,
        hopeless: float = 0.0,
    ) -> T | None:
        """Likewise, but the first candidate has the usual constants, and gives way only to one
        that surely beats it. Among near equals, the best on a few origins is the luckiest.

        The rest are not tried if the first is not even `hopeless` sure to gain.
        """
        if not self._can_tell(sureness):
            return None
        scored = ((candidate, self._costs(predicted)) for candidate, predicted in candidates)
        first = next(scored, None)
        before = self._costs(present)
        if first is None:
            return None
        if hopeless and not self._positive(_gains(before, first[1])[0], hopeless):
            return None
        rival = self._best(first[1], scored, SURE)
        return self._best(before, [first if rival[0] is None else rival], sureness)[0]

    def choose_if_promising(
        self, present: np.ndarray, candidates: Iterable[tuple[T, np.ndarray]], sureness: float
    ) -> T | None:
        return self.choose_or_first(present, candidates, sureness, PROMISING)

    def _can_tell(self, sureness: float) -> bool:
        """One cluster shows which is ahead, but not how surely."""
        return self._clusters >= (1 if sureness == EVEN else 2)

    def _best(
        self, before: np.ndarray, scored: Iterable[tuple[T | None, np.ndarray]], sureness: float
    ) -> tuple[T | None, np.ndarray]:
        best: tuple[T | None, np.ndarray] = (None, before)
        best_gain = LEAST_GAIN
        for candidate, costs in scored:
            scaled, raw = _gains(before, costs)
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
        if len(gains) == 1:
            return sureness == EVEN and bool(gains[0] > 0)
        count = max(len(gains) * self._independence, 2)
        if self._together and count < 3 and sureness == SURE:
            sureness = CERTAIN  # two gains are often alike by chance
        error = gains.std(ddof=1) / np.sqrt(count)
        return bool(gains.mean() > stdtrit(count - 1, sureness) * error)


def _gains(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(scaled and raw, clusters), as shares of the whole cost, averaged over the measures."""
    shares = ratio(before - after, before.sum(2, keepdims=True))
    return np.maximum(shares, -WORST_LOSS).mean(0)
