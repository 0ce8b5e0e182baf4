"""How large errors are, and intervals around points from the held-out errors."""

from dataclasses import dataclass

import numpy as np

from consensa.engine.intervals.histogram import Histogram
from consensa.forecast import bias, quantiles
from consensa.forecast.table import SERIES, Forecasts, Lookup, places, ratio
from consensa.forecast.trial import LIKELY, Measure, TrainingSet, Trial
from consensa.stats.sizes import LARGEST_RATIO, fit_log_scale

TRIAL_LEVELS = np.array([0.05, 0.25, 0.75, 0.95])  # A scale is judged by these quantiles.
SAMPLE_ROWS = 20_000  # More rows would hardly change a few slopes, or a histogram.
LEAST_ERRORS = 4  # Fewer say nothing of a distribution.
# The chance of a zero is tabulated at these heights of the point, in scales.
HEIGHTS = np.array([0, 0.3, 0.6, 0.9, 1.2, 1.6, 2, 2.5, 3, 4, 6])
ZERO_PRIOR = 5  # So many rows that are not zero are added at each height, since some are rare.
PATH_WORTH = 5  # The errors of one path are alike, and count as no more than this many.
LEAST_SPREAD = 0.002  # This share of the level stands in where the members happen to agree.
# With few errors, the scale is the geometric mean of the spread and the level, times a constant.
PRIOR_SLOPES = np.array([0.0, 0.5, 0.5, 0.0])
PRIOR_ROWS = np.array([0.0, 3.0, 3.0, 3.0])


@dataclass(frozen=True)
class ErrorLaw:
    """An error is a scale times a draw from one distribution. The scale is log-linear in the
    members' spread, the level and the horizon, with a factor for each group that needs one.

    It is the locally weighted conformal interval of Lei et al., "Distribution-free predictive
    inference for regression", with a lump at zero for intermittent demand.
    """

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


def error_sizes(forecasts: Forecasts, point: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How large errors are on each row: `c * level^(1 - a) * spread^a * steps^b`, in any units.

    Only `a`, `b` and `c` are fitted. A size that followed the row's own truth would discount the
    large truths of lumpy demand, and every step would then find that the forecasts are too high.
    """
    one, log_spread, log_level, log_steps = _features(forecasts, point, spread, least=np.nan)
    features, level = np.vstack([one, log_spread - log_level, log_steps]), np.exp(log_level)
    rows = np.flatnonzero(level > 0)
    rows = rows[:: len(rows) // SAMPLE_ROWS + 1]
    relative = np.abs(forecasts.truth[rows] - point[rows]) / level[rows]
    slopes = _fit_slopes(features[:, rows], relative, np.delete(PRIOR_SLOPES, 2))
    return np.nan_to_num(level * _scale(features, slopes))


def fit_errors(data: TrainingSet, point: np.ndarray, spread: np.ndarray) -> ErrorLaw | None:
    """From held-out points. None if there are too few."""
    forecasts, holdout = data.forecasts, data.holdout
    if len(forecasts) < LEAST_ERRORS:
        return None
    errors = forecasts.truth - point
    trial = Trial(data, [Measure.of_quantiles(TRIAL_LEVELS)], holdout.sample(SAMPLE_ROWS))
    rows = trial.rows if len(trial.rows) >= LEAST_ERRORS else np.arange(len(forecasts))
    floors = spread[rows] + LEAST_SPREAD * np.abs(point[rows])
    least = float(np.quantile(floors[floors > 0], 0.05)) if floors.any() else 1.0
    features = _features(forecasts, point, spread, least)
    slopes = _fit_slopes(features[:, rows], np.abs(errors[rows]), PRIOR_SLOPES)
    scale = of_new_series = _scale(features, slopes)

    def bounds(scale: np.ndarray) -> np.ndarray:
        scaled = np.quantile(errors[rows] / scale[rows], TRIAL_LEVELS)
        return point[rows, None] + scale[rows, None] * scaled

    factors = []
    for by in forecasts.groupings() if rows is trial.rows and not forecasts.has_quantiles else ():
        groups = forecasts.grouped(by)
        surplus = np.minimum(ratio(np.abs(errors), scale), LARGEST_RATIO) - 1
        table = bias.shrunk_slopes(holdout, groups, np.ones(len(scale)), surplus)
        rescaled = scale * (1 + table[holdout.fold, groups.codes])
        if trial.choose(bounds(scale), [(True, bounds(rescaled))], LIKELY):
            factors.append(data.kept(by, table))
            scale, of_new_series = rescaled, of_new_series if by == SERIES else rescaled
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
    return zeros / (counts + ZERO_PRIOR)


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


def _fit_slopes(features: np.ndarray, sizes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    relative = sizes / _scale(features, prior)
    if not relative.any():
        return prior
    return prior + fit_log_scale(features, relative, np.ones(len(sizes)), PRIOR_ROWS[: len(prior)])


def _quantiles(histogram: Histogram, levels: np.ndarray) -> list[float]:
    intervals = [histogram.bounds(quantiles.coverage(level)) for level in quantiles.inner(levels)]
    return [
        low if level < 0.5 else high if level > 0.5 else (low + high) / 2
        for level, (low, high) in zip(levels, intervals, strict=True)
    ]
