"""Quantiles that held-out errors bear out: around points, and from the members' own quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from consensa.engine.intervals.histogram import Histogram
from consensa.engine.intervals.scale import CAP, fit_log_scale
from consensa.forecast import bias, quantiles
from consensa.forecast.bias import Slopes
from consensa.forecast.table import SERIES, Forecasts, Lookup, places, ratio
from consensa.forecast.trial import CERTAIN, LIKELY, SURE, Lesson, Trial, quantile_measure

WIDTHS = (0.5, 0.7, 0.85, 1.2, 1.4, 1.7, 2.0, 3.0, 5.0)  # factors for the members' intervals
TRIAL_LEVELS = np.array([0.05, 0.25, 0.75, 0.95])
TRIAL_ROWS = 20_000
LEAST_ERRORS = 4
HEIGHTS = np.array([0, 0.3, 0.6, 0.9, 1.2, 1.6, 2, 2.5, 3, 4, 6])  # of a point above 0, in scales
ZERO_PRIOR = 5  # rows at each height that are not zero
PATH_WORTH = 5  # the errors of one path are alike, and count as no more than this many
LEAST_SPREAD = 0.002  # of the level, for rows on which the members happen to agree
# With few errors, the scale is the geometric mean of the spread and the level, times a constant.
PRIOR_SLOPES = np.array([0.0, 0.5, 0.5, 0.0])
PRIOR_ROWS = np.array([0.0, 3.0, 3.0, 3.0])


def fit_width(lesson: Lesson, bounds: np.ndarray, rows: np.ndarray) -> float:
    """By how much to widen the held-out quantiles of some rows about their median. One factor
    serves all rows: factors for each horizon chase the last turn of a series."""
    levels = lesson.forecasts.levels
    trial = Trial(lesson, [quantile_measure(levels)], rows, common=True)
    median = bounds[:, levels == 0.5]
    candidates = ((width, widen(bounds, median, width)) for width in WIDTHS)
    return trial.choose(bounds, candidates, CERTAIN if trial.serial else SURE) or 1.0


def widen(bounds: np.ndarray, median: np.ndarray, width: float) -> np.ndarray:
    return bounds if width == 1 else median + width * (bounds - median)


@dataclass(frozen=True)
class ErrorLaw:
    """An error is a scale times a draw from one distribution. The scale is log-linear in the
    members' spread, the level and the horizon, with a factor for each group that needs one."""

    least: float  # stands in for a spread and level of zero
    slopes: np.ndarray
    factors: tuple[Lookup, ...]
    known: Histogram  # of the scaled errors
    new: Histogram  # the same without each series' own factor, which a new series lacks
    zeros: np.ndarray  # how often the truth is exactly zero, at each of HEIGHTS

    def bounds(
        self,
        forecasts: Forecasts,
        point: np.ndarray,
        spread: np.ndarray,
        levels: np.ndarray,
        at_least_zero: np.ndarray,
    ) -> np.ndarray:
        """Quantiles of the truth, (rows, levels)."""
        scale = _scale(_features(forecasts, point, spread, self.least), self.slopes)
        is_new = np.zeros(len(forecasts), np.intp)
        for factor in self.factors:
            scale *= 1 + factor.of_rows(forecasts, 0.0)
            if factor.by == SERIES:
                unseen = places(forecasts.keys.labels.tolist(), factor.labels.tolist()) < 0
                is_new += unseen[forecasts.series]
        scaled = np.array([_quantiles(each, levels) for each in (self.known, self.new)])
        bounds = point[:, None] + scale[:, None] * scaled[is_new]
        chance_of_zero = np.interp(point / scale, HEIGHTS, self.zeros) * at_least_zero
        return np.where(levels < chance_of_zero[:, None], 0, bounds)


def fit_errors(lesson: Lesson, point: np.ndarray, spread: np.ndarray) -> ErrorLaw | None:
    """From held-out points. None if there are too few."""
    forecasts = lesson.forecasts
    if len(forecasts) < LEAST_ERRORS:
        return None
    errors = forecasts.truth - point
    trial = Trial(lesson, [quantile_measure(TRIAL_LEVELS)], lesson.holdout.sample(TRIAL_ROWS))
    rows = trial.rows if len(trial.rows) >= LEAST_ERRORS else np.arange(len(forecasts))
    floors = spread[rows] + LEAST_SPREAD * np.abs(point[rows])
    least = float(np.quantile(floors[floors > 0], 0.05)) if floors.any() else 1.0
    features = _features(forecasts, point, spread, least)
    slopes = _fit_slopes(features[:, rows], np.abs(errors[rows]))
    scale = of_new_series = _scale(features, slopes)
    factors = []
    for by in forecasts.groupings() if not forecasts.has_quantiles else ():
        chosen = _fit_factor(lesson, trial, by, point, scale)
        if chosen is not None:
            factors.append(chosen.kept(by))
            scale = scale * (1 + chosen.at(lesson.holdout.fold))
            of_new_series = of_new_series if by == SERIES else scale
    weight = np.ones(len(rows))
    worth = min(len(rows), PATH_WORTH * len(np.unique(forecasts.path[rows])))
    known, new = (
        Histogram(Histogram.of(errors[rows] / each[rows], weight).shares, worth)
        for each in (scale, of_new_series)
    )
    zeros = _zero_shares(point[rows] / scale[rows], forecasts.truth[rows])
    return ErrorLaw(least, slopes, tuple(factors), known, new, zeros)


def _zero_shares(heights: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Intermittent demand has a lump at zero, which no law of scaled errors puts in one place."""
    nearest = np.searchsorted((HEIGHTS[1:] + HEIGHTS[:-1]) / 2, heights)
    zeros, counts = (np.bincount(nearest, each, len(HEIGHTS)) for each in (truth == 0, None))
    return np.maximum.accumulate((zeros / (counts + ZERO_PRIOR))[::-1])[::-1]


def _features(
    forecasts: Forecasts, point: np.ndarray, spread: np.ndarray, least: float
) -> np.ndarray:
    """(features, rows). Each row is averaged with its path, since paths cross each other and 0."""
    level = np.abs(point)
    level = (level + forecasts.path_means(level)[forecasts.path]) / 2
    spread = (spread + forecasts.path_means(spread)[forecasts.path]) / 2 + LEAST_SPREAD * level
    spread[spread == 0] = least
    steps = 1 + np.maximum(forecasts.horizon, 0)
    return np.vstack([np.ones(len(point)), np.log([spread, level + spread, steps])])


def _scale(features: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return np.exp(np.einsum("fr,f->r", features, slopes))


def _fit_slopes(features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    relative = sizes / _scale(features, PRIOR_SLOPES)
    if not relative.any():
        return PRIOR_SLOPES
    return PRIOR_SLOPES + fit_log_scale(features, relative, np.ones(len(sizes)), PRIOR_ROWS)


def _quantiles(histogram: Histogram, levels: np.ndarray) -> list[float]:
    intervals = [histogram.bounds(quantiles.coverage(level)) for level in levels]
    return [
        low if level < 0.5 else high if level > 0.5 else (low + high) / 2
        for level, (low, high) in zip(levels, intervals, strict=True)
    ]


def _fit_factor(
    lesson: Lesson, trial: Trial, by: str, point: np.ndarray, scale: np.ndarray
) -> Slopes | None:
    if not len(trial.rows):
        return None
    errors = lesson.forecasts.truth - point
    surplus = np.minimum(ratio(np.abs(errors), scale), CAP) - 1
    present = scale[trial.rows]
    centre = point[trial.rows, None]
    sample = errors[trial.rows]

    def bounds(scale: np.ndarray) -> np.ndarray:
        return centre + scale[:, None] * np.quantile(sample / scale, TRIAL_LEVELS)

    def candidates() -> Iterator[tuple[Slopes, np.ndarray]]:
        groups = lesson.forecasts.grouped(by)
        for slopes in bias.shrunk_slopes(lesson.holdout, groups, np.ones(len(scale)), surplus):
            yield slopes, bounds(present * (1 + slopes.at(trial.fold, trial.rows)))

    return trial.choose_if_promising(bounds(present), candidates(), LIKELY)
