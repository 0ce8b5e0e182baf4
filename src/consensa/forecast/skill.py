"""Weights from the members' recent skill: overall, then within groups, horizons and series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from consensa.forecast import pooling
from consensa.forecast.gaps import middles
from consensa.forecast.pooling import CONSENSUS, MEAN, MEDIAN, ROBUST, Pool, Ranked
from consensa.forecast.table import ALL, POINT, Groups, Lookup, ratio
from consensa.forecast.trial import EVEN, LIKELY, SURE, Lesson, Measure, Trial, interval_score

TRIMS = (MEAN, 0.1, ROBUST, CONSENSUS, MEDIAN)
POWERS = (12.0, 4.0, 30.0)  # log-weight for each unit of relative score; the usual first
FINER_POWERS = (2.0, 8.0)
# A record is shrunk as if it also held rows of average skill: a share of the longest record's,
# which holds back newcomers, and a fixed number, which holds back short fits.
NEWCOMER_PRIOR = 0.05
PRIOR_ROWS = 20
PRIOR_ORIGINS = 5  # where series move together, few origins are short however many rows they have
GROUP_PRIOR = 4.0  # a group's is shrunk to the overall one, by this many blocks of its rows
WORST_SCORE = 4.0  # on one row, so that one blunder does not decide a record
TRIAL_VALUES = 250_000
LEAST_TRIAL_ROWS = 600


class Weighting(NamedTuple):
    """Log-weights for each fold, (folds, groups, members)."""

    by: str
    groups: Groups
    fade: float
    logs: np.ndarray

    def at(self, fold: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return self.logs[fold, self.groups.codes[rows]]


class Search:
    """Takes each step that held-out rows bear out, starting from the pool of equals.

    `present` has the predictions (rows, slots) for the rows of `trial`, after the steps so far.
    """

    def __init__(self, lesson: Lesson) -> None:
        values = lesson.forecasts.values
        most_rows = max(TRIAL_VALUES // values[0].size, LEAST_TRIAL_ROWS)
        self.lesson = lesson
        self.trial = Trial(lesson, _measures(lesson), lesson.holdout.sample(most_rows))
        self.sample = Ranked(values[self.trial.rows])
        self.trim = ROBUST
        self.present = self.sample.pool(self.trim)
        self._weightings: list[Weighting] = []
        self._logs = np.zeros((len(self.trial.rows), values.shape[2]), np.float32)

    def run(self, plain: np.ndarray) -> Pool:
        """`plain` has the equal pool's point for each row."""
        has_quantiles = self.lesson.forecasts.has_quantiles
        scores = _relative_scores(self.lesson, plain)
        if not has_quantiles:
            self._try_trims(TRIMS, LIKELY)
        for by in self.lesson.forecasts.groupings():
            self._try_skill(by, scores)
        if has_quantiles:
            # Members' outer quantiles are often far out, so some trimming always stays.
            self._try_trims(TRIMS[1:], SURE)
        elif self._weightings:
            # Once poor members weigh little, trimming removes them altogether.
            self._try_trims((ROBUST,), EVEN)
            self._try_trims(TRIMS, LIKELY)
        kept = (Lookup(w.by, w.groups.labels, w.logs[-1].copy()) for w in self._weightings)
        return Pool(self.trim, tuple(kept))

    def held_out(self, points: Ranked) -> np.ndarray:
        """The pooled point of every row, with the weights of its own fold."""
        pooled = np.empty(len(points.values))
        for rows in pooling.chunks(points.values):
            part = points.take(rows)
            logs = np.zeros(part.values[:, POINT].shape, np.float32)
            for weighting in self._weightings:
                logs += weighting.at(self.lesson.holdout.fold[rows], rows)
            pooled[rows] = part.pool(self.trim, pooling.weights_from(logs))[:, POINT]
        return pooled

    def _try_trims(self, trims: tuple[float, ...], sureness: float) -> None:
        weights = pooling.weights_from(self._logs)
        pooled = {trim: self.sample.pool(trim, weights) for trim in trims if trim != self.trim}
        chosen = self.trial.choose(self.present, pooled.items(), sureness)
        if chosen is not None:
            self.trim = chosen
            self.present = pooled[chosen]

    def _try_skill(self, by: str, scores: np.ndarray) -> None:
        groups = self.lesson.forecasts.grouped(by)
        sums = self.lesson.holdout.sums(groups.codes, len(groups.labels), scores)
        if by == ALL:
            candidates = self._overall(groups, *np.split(sums, 2, axis=2))
            tried = ((each, self._pool(each)) for each in candidates)
            chosen = self.trial.choose_or_first(self.present, tried, self._overall_sureness())
        else:
            candidates = self._within(by, groups, *np.split(sums, 2, axis=2))
            tried = ((each, self._pool(each)) for each in candidates)
            chosen = self.trial.choose_if_promising(self.present, tried, SURE)
        if chosen is not None:
            self.present = self._pool(chosen)
            self._logs += chosen.at(self.trial.fold, self.trial.rows)
            self._weightings.append(chosen)

    def _overall_sureness(self) -> float:
        """Overall weights are already shrunk by the evidence, so they need only be ahead. Points
        have a second chance in stacking, which seldom suits quantiles."""
        return EVEN if self.lesson.forecasts.has_quantiles or self.trial.lone else LIKELY

    def _pool(self, weighting: Weighting) -> np.ndarray:
        logs = self._logs + weighting.at(self.trial.fold, self.trial.rows)
        return self.sample.pool(self.trim, pooling.weights_from(logs))

    def _overall(self, groups: Groups, sums: np.ndarray, rows: np.ndarray) -> Iterator[Weighting]:
        holdout = self.lesson.holdout
        for fade in holdout.fades:
            counts = holdout.learnt(rows, fade)
            prior = NEWCOMER_PRIOR * counts.max(2, keepdims=True) + PRIOR_ROWS
            record = holdout.learnt(sums, fade) / (counts + prior)
            if self.lesson.together:
                origins = holdout.origins_learnt(fade)[:, None, None]
                record *= origins / (origins + PRIOR_ORIGINS)
            for power in POWERS if fade == holdout.fades[0] else POWERS[:1]:
                yield Weighting(ALL, groups, fade, (-power * record).astype(np.float32))

    def _within(
        self, by: str, groups: Groups, sums: np.ndarray, rows: np.ndarray
    ) -> Iterator[Weighting]:
        """How much better a member did in each group than it did in all of them."""
        holdout = self.lesson.holdout
        fade = self._weightings[0].fade if self._weightings else holdout.fades[0]
        answered = rows.sum(2)
        prior = GROUP_PRIOR * ratio(answered.sum(), np.count_nonzero(rows), 1.0)
        scores = holdout.learnt(sums, fade)
        counts = holdout.learnt(rows, fade)
        overall = ratio(scores.sum(1, keepdims=True), counts.sum(1, keepdims=True))
        record = ((scores - counts * overall) / (counts + prior)).astype(np.float32)
        return (Weighting(by, groups, fade, -power * record) for power in FINER_POWERS)


def _measures(lesson: Lesson) -> list[Measure]:
    """Of predictions (rows, slots): the loss of the points and the score of the quantiles."""
    forecasts = lesson.forecasts
    points = Measure(lambda y, slots: lesson.loss(y, slots[:, POINT]), lesson.degree)
    bounds = Measure(lambda y, slots: interval_score(y, slots[:, 1:], forecasts.levels), 1)
    if not forecasts.has_quantiles:
        return [points]
    return [points, bounds] if forecasts.has_points else [bounds]


def _relative_scores(lesson: Lesson, plain: np.ndarray) -> np.ndarray:
    """(rows, twice the members): how much worse each member did than the others who answered the
    row, free of the row's scale; and then whether each answered."""
    forecasts = lesson.forecasts
    scores = np.empty((len(forecasts), 2, len(forecasts.members)), np.float32)
    for rows in pooling.chunks(forecasts.values):
        truth = forecasts.truth[rows]
        if forecasts.has_quantiles:
            own = interval_score(truth, forecasts.values[rows, 1:], forecasts.levels)
            usual = middles(own).mean(0)[:, None]
            unit = (own + usual) / 2
        else:
            # A point's loss on one row is too noisy to serve as its own unit.
            own = lesson.loss(truth[:, None], forecasts.points[rows])
            usual = lesson.loss(truth, plain[rows])[:, None]
            unit = lesson.size[rows, None] ** lesson.degree
        known = ~np.isnan(own)
        relative = np.where(known, ratio(own - usual, unit).clip(-WORST_SCORE, WORST_SCORE), 0)
        mean = ratio(relative.sum(1), known.sum(1))
        scores[rows, 0] = (relative - mean[:, None]) * known
        scores[rows, 1] = known
    return scores.reshape(len(scores), -1)
