"""Whether a candidate does better on held-out rows than what it would replace."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import stdtrit

from consensa.forecast.holdout import Holdout
from consensa.forecast.table import Forecasts, ratio
from consensa.losses import Loss, pinball

T = TypeVar("T")

# How sure a gain must be. Weights keep the blend among its members, so they risk little. A
# correction can take it anywhere.
LIKELY = 0.8
SURE = 0.95
HARMFUL = 0.9  # this sure of a loss in raw units, a gain at the rows' own sizes is not taken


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
    """Scores predictions for `rows`, a sample of the tested rows."""

    def __init__(self, lesson: Lesson, measures: Sequence[Measure], most_rows: int) -> None:
        rows = lesson.holdout.tested
        if len(rows) > most_rows:
            rows = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
        self.rows = rows
        self.fold = lesson.holdout.fold[rows]
        self._truth = lesson.forecasts.truth[rows]
        self._measures = measures
        self._scaling = [ratio(1, lesson.size[rows]) ** measure.degree for measure in measures]
        clusters, self._cluster = np.unique(lesson.holdout.cluster[rows], return_inverse=True)
        self._clusters = len(clusters)

    def choose(
        self, present: np.ndarray, candidates: Iterable[tuple[T, np.ndarray]], sureness: float
    ) -> T | None:
        """The best candidate whose predictions surely beat the present ones, if there is one."""
        if self._clusters < 2:
            return None
        before = self._costs(present)
        unit = ratio(1, before.sum(2, keepdims=True))
        best = None
        best_gain = 0.0
        for candidate, predicted in candidates:
            scaled, raw = ((before - self._costs(predicted)) * unit).mean(0)
            gain = scaled.sum()
            if gain > best_gain and _positive(scaled, sureness) and not _positive(-raw, HARMFUL):
                best = candidate
                best_gain = gain
        return best

    def gain(self, plain: np.ndarray, predicted: np.ndarray) -> float:
        """The share of the plain rule's loss that is saved, at the rows' own sizes."""
        before, after = (self._costs(each)[:, 0].sum(1) for each in (plain, predicted))
        return float(1 - ratio(after, before, 1.0).mean())

    def _costs(self, predicted: np.ndarray) -> np.ndarray:
        """(measures, scaled and raw, clusters)."""
        costs = []
        for measure, scaling in zip(self._measures, self._scaling, strict=True):
            raw = measure.loss(self._truth, predicted)
            raw[np.isnan(raw)] = 0
            both = (raw * scaling, raw)
            costs.append([np.bincount(self._cluster, each, self._clusters) for each in both])
        return np.array(costs)


def _positive(gains: np.ndarray, sureness: float) -> bool:
    """Student's one-sided test of their mean."""
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stdtrit(len(gains) - 1, sureness) * error)
