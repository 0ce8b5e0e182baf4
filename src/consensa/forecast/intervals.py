"""Quantiles that held-out errors bear out: around points, and from the members' own quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from consensa.forecast import bias, quantiles
from consensa.forecast.bias import Slopes
from consensa.forecast.table import SERIES, Forecasts, Lookup, places, ratio
from consensa.forecast.trial import CERTAIN, LIKELY, SURE, Lesson, Trial, quantile_measure

WIDTHS = (0.5, 0.7, 0.85, 1.2, 1.4, 1.7, 2.0, 3.0, 5.0)  # factors for the members' intervals
LEVELS = ndtr(np.linspace(-3, 3, 49))  # at which the scaled errors' quantiles are kept
TRIAL_LEVELS = np.array([0.05, 0.25, 0.75, 0.95])
TRIAL_ROWS = 10_000
LEAST_ERRORS = 4
LARGEST_ERROR = 10.0  # in scales; beyond it, one error would decide a scale
LEAST_SPREAD = 0.002  # of the level, for rows on which the members happen to agree
# With few errors, the scale is the geometric mean of the spread and the level, times a constant.
PRIOR_SLOPES = np.array([0.0, 0.5, 0.5, 0.0])
PRIOR_ROWS = np.array([0.0, 3.0, 3.0, 3.0])
NEWTON_STEPS = 12


def fit_width(lesson: Lesson, bounds: np.ndarray) -> float:
    """By how much to widen held-out quantiles about their median. One factor serves all rows:
    factors for each horizon chase the last turn of a series."""
    levels = lesson.forecasts.levels
    trial = Trial(lesson, [quantile_measure(levels)], TRIAL_ROWS, common=True)
    sample = bounds[trial.rows]
    median = sample[:, levels == 0.5]
    candidates = ((width, widen(sample, median, width)) for width in WIDTHS)
    return trial.choose(sample, candidates, CERTAIN if trial.serial else SURE) or 1.0


def widen(bounds: np.ndarray, median: np.ndarray, width: float) -> np.ndarray:
    return bounds if width == 1 else median + width * (bounds - median)


@dataclass(frozen=True)
class ErrorLaw:
    """An error is a scale times a draw from one distribution. The scale is log-linear in the
    members' spread, the level and the horizon, with a factor for each group that needs one."""

    least: float  # stands in for a spread and level of zero
    slopes: np.ndarray
    factors: tuple[Lookup, ...]
    levels: np.ndarray
    scaled: np.ndarray  # quantiles at `levels`: for series of the fit, and for new ones

    def errors(
        self, forecasts: Forecasts, point: np.ndarray, spread: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """Their quantiles, (rows, levels)."""
        scale = _scale(_features(forecasts, point, spread, self.least), self.slopes)
        is_new = np.zeros(len(forecasts), np.intp)
        for factor in self.factors:
            scale *= 1 + factor.of_rows(forecasts, 0.0)
            if factor.by == SERIES:
                unseen = places(forecasts.keys.labels.tolist(), factor.labels.tolist()) < 0
                is_new += unseen[forecasts.series]
        return scale[:, None] * quantiles.interpolate(self.scaled, self.levels, levels)[is_new]


def fit_errors(lesson: Lesson, point: np.ndarray, spread: np.ndarray) -> ErrorLaw | None:
    """From held-out points. None if there are too few."""
    forecasts = lesson.forecasts
    if len(forecasts) < LEAST_ERRORS:
        return None
    errors = forecasts.truth - point
    trial = Trial(lesson, [quantile_measure(TRIAL_LEVELS)], TRIAL_ROWS)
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
    # Weibull's positions are those of a further error, as in conformal prediction.
    levels = LEVELS[np.minimum(LEVELS, 1 - LEVELS) >= 1 / (len(rows) + 1)]
    scaled = [errors[rows] / each[rows] for each in (scale, of_new_series)]
    table = np.quantile(scaled, levels, axis=1, method="weibull").T
    return ErrorLaw(least, slopes, tuple(factors), levels, table)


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
    """A gamma regression of the errors' sizes with a log link, by Fisher scoring."""
    slopes = PRIOR_SLOPES.copy()
    relative = (sizes / _scale(features, slopes))[sizes > 0]
    if not len(relative):
        return slopes
    slopes[0] = np.log(np.median(relative))
    hessian = features @ features.T + np.diag(PRIOR_ROWS)
    for _ in range(NEWTON_STEPS):
        surplus = np.minimum(sizes / _scale(features, slopes), LARGEST_ERROR) - 1
        gradient = features @ surplus - PRIOR_ROWS * (slopes - PRIOR_SLOPES)
        step = np.linalg.solve(hessian, gradient)
        slopes += step / max(1.0, np.sqrt(np.mean((step @ features) ** 2)))
    return slopes


def _fit_factor(
    lesson: Lesson, trial: Trial, by: str, point: np.ndarray, scale: np.ndarray
) -> Slopes | None:
    if not len(trial.rows):
        return None
    errors = lesson.forecasts.truth - point
    surplus = np.minimum(ratio(np.abs(errors), scale), LARGEST_ERROR) - 1
    present = scale[trial.rows]
    centre = point[trial.rows, None]
    sample = errors[trial.rows]

    def bounds(scale: np.ndarray) -> np.ndarray:
        return centre + scale[:, None] * np.quantile(sample / scale, TRIAL_LEVELS)

    def candidates() -> Iterator[tuple[Slopes, np.ndarray]]:
        groups = lesson.forecasts.grouped(by)
        for slopes in bias.shrunk_slopes(lesson.holdout, groups, np.ones(len(scale)), surplus):
            yield slopes, bounds(present * (1 + slopes.at(trial.fold, trial.rows)))

    return trial.choose_or_first(bounds(present), candidates(), LIKELY)
