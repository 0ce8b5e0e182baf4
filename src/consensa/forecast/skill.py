"""Weights from the members' recent skill: overall, then within groups, horizons and series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from consensa.forecast import pooling
from consensa.forecast.pooling import MEAN, MEDIAN, ROBUST, Pool, Ranked
from consensa.forecast.table import ALL, POINT, Groups, Lookup, ratio
from consensa.forecast.trial import EVEN, LIKELY, SURE, Lesson, Measure, Trial, interval_score

TRIMS = (MEAN, 0.1, ROBUST, 0.35, MEDIAN)
POWERS = (8.0, 3.0, 20.0)  # log-weight for each unit of relative score; the usual first
FINER_POWERS = (2.0, 8.0)
# A record is shrunk as if it also held this share of the longest record's rows, all average. A
# group's is shrunk towards the level above, by a multiple of a typical group's rows in one block.
NEWCOMER_PRIOR = 0.05
GROUP_PRIOR = 4.0
WORST_SCORE = 4.0  # on one row, so that one blunder does not decide a record
TRIAL_VALUES = 500_000
LEAST_TRIAL_ROWS = 1_000


class Weighting(NamedTuple):
    """Log-weights for each fold, (folds, groups, members)."""

    by: str
    groups: Groups
    logs: np.ndarray

    def at(self, fold: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return self.logs[fold, self.groups.codes[rows]]


def measures(lesson: Lesson) -> list[Measure]:
    """Of predictions (rows, slots): the loss of the points and the score of the quantiles."""
    forecasts = lesson.forecasts
    points = Measure(lambda y, slots: lesson.loss(y, slots[:, POINT]), lesson.degree)
    bounds = Measure(lambda y, slots: interval_score(y, slots[:, 1:], forecasts.levels), 1)
    if not forecasts.has_quantiles:
        return [points]
    return [points, bounds] if forecasts.has_points else [bounds]


def trial_of_slots(lesson: Lesson) -> Trial:
    most_rows = max(TRIAL_VALUES // lesson.forecasts.values[0].size, LEAST_TRIAL_ROWS)
    return Trial(lesson, measures(lesson), most_rows)


def fit(lesson: Lesson, ranked: Ranked, plain: np.ndarray) -> tuple[Pool, np.ndarray]:
    """The pool, and its held-out predictions (rows, slots). `plain` is the pool of equals."""
    search = _Search(lesson, ranked, plain)
    if not lesson.forecasts.has_quantiles:
        search.try_trims(TRIMS, EVEN)
    for by in lesson.forecasts.groupings():
        search.try_skill(by)
    if lesson.forecasts.has_quantiles:
        # Members' outer quantiles are often far out, so some trimming always stays.
        search.try_trims(TRIMS[1:], SURE)
    elif search.weightings:
        search.try_trims(TRIMS, EVEN)
    logs = np.zeros(lesson.forecasts.points.shape, np.float32)
    for weighting in search.weightings:
        logs += weighting.at(lesson.holdout.fold, slice(None))
    skills = (Lookup(by, groups.labels, each[-1].copy()) for by, groups, each in search.weightings)
    return Pool(search.trim, tuple(skills)), ranked.pool(search.trim, pooling.weights_from(logs))


class _Search:
    """Takes each step that held-out rows bear out, starting from the pool of equals."""

    def __init__(self, lesson: Lesson, ranked: Ranked, plain: np.ndarray) -> None:
        self.lesson = lesson
        self.trial = trial_of_slots(lesson)
        self.sample = ranked.take(self.trial.rows)
        self.scores, self.answered = _relative_scores(lesson, plain)
        self.trim = ROBUST
        self.weightings: list[Weighting] = []
        self.logs = np.zeros((len(self.trial.rows), self.scores.shape[1]), np.float32)
        self.fade = lesson.holdout.fades[0]
        self.present = plain[self.trial.rows]

    def try_trims(self, trims: tuple[float, ...], sureness: float) -> None:
        weights = pooling.weights_from(self.logs)
        pooled = {trim: self.sample.pool(trim, weights) for trim in trims if trim != self.trim}
        chosen = self.trial.choose(self.present, pooled.items(), sureness)
        if chosen is not None:
            self.trim = chosen
            self.present = pooled[chosen]

    def try_skill(self, by: str) -> None:
        groups = self.lesson.forecasts.grouped(by)
        candidates = self._overall(groups) if by == ALL else self._within(groups)
        tried = (
            ((fade, logs), self._pool(Weighting(by, groups, logs))) for fade, logs in candidates
        )
        chosen = self.trial.choose_or_first(self.present, tried, self._sureness(by))
        if chosen is not None:
            self.fade, logs = chosen
            weighting = Weighting(by, groups, logs)
            self.present = self._pool(weighting)
            self.logs += weighting.at(self.trial.fold, self.trial.rows)
            self.weightings.append(weighting)

    def _sureness(self, by: str) -> float:
        """Points have a second chance at weights, in stacking, which seldom suits quantiles."""
        if by != ALL:
            return SURE
        return EVEN if self.lesson.forecasts.has_quantiles else LIKELY

    def _pool(self, weighting: Weighting) -> np.ndarray:
        logs = self.logs + weighting.at(self.trial.fold, self.trial.rows)
        return self.sample.pool(self.trim, pooling.weights_from(logs))

    def _sums(self, groups: Groups) -> list[np.ndarray]:
        sums = self.lesson.holdout.sums
        return [sums(groups.codes, len(groups.labels), x) for x in (self.scores, self.answered)]

    def _overall(self, groups: Groups) -> Iterator[tuple[float, np.ndarray]]:
        holdout = self.lesson.holdout
        sums = self._sums(groups)
        for fade in holdout.fades:
            scores, counts = (holdout.learnt(each, fade) for each in sums)
            record = ratio(scores, counts + NEWCOMER_PRIOR * counts.max(2, keepdims=True))
            yield from ((fade, (-power * record).astype(np.float32)) for power in POWERS)

    def _within(self, groups: Groups) -> Iterator[tuple[float, np.ndarray]]:
        """How much better a member did in each group than it did in all of them."""
        sums = self._sums(groups)
        rows = sums[1].max(2)
        prior = GROUP_PRIOR * rows[rows > 0].mean() if rows.any() else 1.0
        scores, counts = (self.lesson.holdout.learnt(each, self.fade) for each in sums)
        overall = ratio(scores.sum(1, keepdims=True), counts.sum(1, keepdims=True))
        record = ((scores - counts * overall) / (counts + prior)).astype(np.float32)
        return ((self.fade, -power * record) for power in FINER_POWERS)


def _relative_scores(lesson: Lesson, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much worse each member did on each row than the others who answered it, free of the
    row's scale; and whether it answered. Both are (rows, members)."""
    forecasts = lesson.forecasts
    scores = np.empty(forecasts.points.shape, np.float32)
    answered = np.empty_like(scores)
    for rows in pooling.chunks(forecasts.values):
        truth = forecasts.truth[rows]
        if forecasts.has_quantiles:
            own = interval_score(truth, forecasts.values[rows, 1:], forecasts.levels)
            usual = interval_score(truth, plain[rows, 1:], forecasts.levels)[:, None]
            unit = (own + usual) / 2
        else:
            # A point's loss on one row is too noisy to serve as its own unit.
            own = lesson.loss(truth[:, None], forecasts.points[rows])
            usual = lesson.loss(truth, plain[rows, POINT])[:, None]
            unit = lesson.size[rows, None] ** lesson.degree
        known = ~np.isnan(own)
        relative = np.where(known, ratio(own - usual, unit).clip(-WORST_SCORE, WORST_SCORE), 0)
        mean = ratio(relative.sum(1), known.sum(1))
        scores[rows] = (relative - mean[:, None]) * known
        answered[rows] = known
    return scores, answered
