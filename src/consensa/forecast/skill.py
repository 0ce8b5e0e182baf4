"""Weights from the members' recent skill: overall, then within groups, horizons and series.

A member's score on a row is its loss less the mean of those who answered, free of the row's scale.
Its weight is `exp(-POWER * record)`, where the record is a discounted and shrunk mean of its
scores. See Ray et al., "Comparing trained and untrained probabilistic ensemble forecasts of
COVID-19 cases and deaths in the United States".
"""

from typing import NamedTuple

import numpy as np

from consensa.forecast import pooling
from consensa.forecast.gaps import middles
from consensa.forecast.pooling import MEAN, MEDIAN, ROBUST, Pool, Ranked
from consensa.forecast.quantiles import interval_score
from consensa.forecast.table import ALL, POINT, Groups, ratio
from consensa.forecast.trial import AHEAD, LIKELY, SIGNIFICANT, Measure, TrainingSet, Trial

TRIMS = (MEAN, MEDIAN)  # These may replace the robust trim, for points.
POWER = 12.0  # A record that is 6% better doubles a weight.
GROUP_POWER = 2.0  # A group's own record is noisier, and counts less.
# One more origin leaves this much of a score's weight. Skill lasts, so the first is the default.
FADES = (0.97, 0.8, 0.5)
# A record is shrunk as if it also held rows of average skill: a share of the longest record's,
# which holds back newcomers, and a fixed number, which holds back short fits.
NEWCOMER_PRIOR, PRIOR_ROWS = 0.05, 20
PRIOR_ORIGINS = 5  # Where series move together, few origins are short however many their rows.
GROUP_PRIOR = 4.0  # A group's record is shrunk to the overall one by this many blocks of its rows.
WORST_SCORE = 4.0  # No row scores worse, so that one blunder does not decide a record.
# Each candidate pools the trial's values anew, so they are kept few, but fill at least some rows.
TRIAL_VALUES, LEAST_TRIAL_ROWS = 250_000, 600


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

    def __init__(self, data: TrainingSet) -> None:
        values = data.forecasts.values
        most_rows = max(TRIAL_VALUES // values[0].size, LEAST_TRIAL_ROWS)
        self.data = data
        self.trial = Trial(data, _measures(data), data.holdout.sample(most_rows))
        self.sample = Ranked(values[self.trial.rows])
        self.trim = ROBUST
        self.present = self.sample.pool(self.trim)
        self._weightings: list[Weighting] = []
        self._logs = np.zeros((len(self.trial.rows), values.shape[2]), np.float32)

    def run(self, plain: np.ndarray) -> Pool:
        """`plain` has the equal pool's point for each row."""
        forecasts = self.data.forecasts
        scores = _relative_scores(self.data, plain)
        for by in forecasts.groupings():
            groups = forecasts.grouped(by)
            sums = np.split(self.data.holdout.sums(groups.codes, len(groups.labels), scores), 2, 2)
            chosen = self._overall(groups, *sums) if by == ALL else self._within(by, groups, *sums)
            if chosen is not None:
                self.present = self._pool(chosen)
                self._logs += chosen.at(self.trial.fold, self.trial.rows)
                self._weightings.append(chosen)
        if not forecasts.has_quantiles:  # Outer quantiles are often wild, so they stay trimmed.
            weights = pooling.weights_from(self._logs)
            pooled = {trim: self.sample.pool(trim, weights) for trim in TRIMS}
            if (trim := self.trial.choose(self.present, pooled.items(), LIKELY)) is not None:
                self.trim, self.present = trim, pooled[trim]
        return Pool(self.trim, tuple(self.data.kept(w.by, w.logs) for w in self._weightings))

    def held_out(self, points: Ranked) -> np.ndarray:
        """The pooled point of every row, with the weights of its own fold."""
        pooled = np.empty(len(points.values))
        for rows in pooling.chunks(points.values):
            part = points.take(rows)
            logs = np.zeros(part.values[:, POINT].shape, np.float32)
            for weighting in self._weightings:
                logs += weighting.at(self.data.holdout.fold[rows], rows)
            pooled[rows] = part.pool(self.trim, pooling.weights_from(logs))[:, POINT]
        return pooled

    def _pool(self, weighting: Weighting) -> np.ndarray:
        logs = self._logs + weighting.at(self.trial.fold, self.trial.rows)
        return self.sample.pool(self.trim, pooling.weights_from(logs))

    def _choose(self, present: np.ndarray, tried: list[Weighting], sure: float) -> Weighting | None:
        return self.trial.choose(present, ((each, self._pool(each)) for each in tried), sure)

    def _overall(self, groups: Groups, sums: np.ndarray, rows: np.ndarray) -> Weighting | None:
        holdout = self.data.holdout
        candidates = []
        for fade in FADES if holdout.rolling else FADES[:1]:
            counts = holdout.learnt(rows, fade)
            prior = NEWCOMER_PRIOR * counts.max(2, keepdims=True) + PRIOR_ROWS
            record = holdout.learnt(sums, fade) / (counts + prior)
            if self.data.together:
                origins = holdout.origins_learnt(fade)[:, None, None]
                record *= origins / (origins + PRIOR_ORIGINS)
            candidates.append(Weighting(ALL, groups, fade, (-POWER * record).astype(np.float32)))
        # Among near equals, the best on a few origins is the luckiest. So the default has priority.
        best = self._choose(self._pool(candidates[0]), candidates[1:], SIGNIFICANT) or candidates[0]
        # These weights are already shrunk. Points have a second chance in stacking.
        lenient = self.data.forecasts.has_quantiles or self.trial.clusters == 1
        return self._choose(self.present, [best], AHEAD if lenient else LIKELY)

    def _within(
        self, by: str, groups: Groups, sums: np.ndarray, rows: np.ndarray
    ) -> Weighting | None:
        """How much better a member did in each group than it did in all of them."""
        fade = self._weightings[0].fade if self._weightings else FADES[0]
        prior = GROUP_PRIOR * ratio(rows.sum(), np.count_nonzero(rows), 1.0)
        scores, counts = (self.data.holdout.learnt(each, fade) for each in (sums, rows))
        overall = ratio(scores.sum(1, keepdims=True), counts.sum(1, keepdims=True))
        logs = (-GROUP_POWER * (scores - counts * overall) / (counts + prior)).astype(np.float32)
        return self._choose(self.present, [Weighting(by, groups, fade, logs)], SIGNIFICANT)


def _measures(data: TrainingSet) -> list[Measure]:
    """Of predictions (rows, slots): the loss of the points and the score of the quantiles."""
    points = Measure(lambda y, slots: data.loss(y, slots[:, POINT]), data.degree)
    bounds = Measure.of_quantiles(data.forecasts.levels, first=1)
    if not data.forecasts.has_quantiles:
        return [points]
    return [points, bounds] if data.forecasts.has_points else [bounds]


def _relative_scores(data: TrainingSet, plain: np.ndarray) -> np.ndarray:
    """(rows, twice the members): how much worse each member did than the others who answered the
    row, free of the row's scale; and then whether each answered."""
    forecasts = data.forecasts
    scores = np.empty((len(forecasts), 2, len(forecasts.members)), np.float32)
    for rows in pooling.chunks(forecasts.values):
        truth = forecasts.truth[rows]
        if forecasts.has_quantiles:
            own = interval_score(truth, forecasts.values[rows, 1:], forecasts.levels)
            usual = middles(own).mean(0)[:, None]
            unit = (own + usual) / 2
        else:
            # A point's loss on one row is too noisy to serve as its own unit. Squares
            # differ twice as much as errors do, so their unit is larger.
            own = data.loss(truth[:, None], forecasts.points[rows])
            usual = data.loss(truth, plain[rows])[:, None]
            unit = (data.degree * data.size[rows, None]) ** data.degree
        known = ~np.isnan(own)
        relative = np.where(known, ratio(own - usual, unit).clip(-WORST_SCORE, WORST_SCORE), 0)
        mean = ratio(relative.sum(1), known.sum(1))
        scores[rows, 0] = (relative - mean[:, None]) * known
        scores[rows, 1] = known
    return scores.reshape(len(scores), -1)
