"""The scores of a backtest, for the blend, the plain rules and each member."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from consensa import losses
from consensa.errors import InputError
from consensa.forecast import quantiles
from consensa.forecast.backtest import Backtest
from consensa.forecast.pooling import MEAN, MEDIAN, Ranked
from consensa.forecast.table import POINT, Forecasts, ratio

PLAIN_RULES = {"mean": MEAN, "median": MEDIAN}


def score(backtest: Backtest, name: str) -> list[dict[str, Any]]:
    """A line for each model. Members answer different rows, so the relative scores are the ones
    to compare: each is over the median's on the same rows, with every series at its own scale."""
    rows = backtest.scored
    if not len(rows):
        raise InputError("a backtest needs truths, and no row that was answered has one.")
    forecasts = backtest.forecasts.take(rows)
    blend = np.column_stack([backtest.point[rows], backtest.bounds[rows]])
    ranked = Ranked(forecasts.values)
    median = _losses(forecasts, backtest, _at(forecasts, ranked.pool(MEDIAN), backtest.levels))

    def models() -> Iterator[tuple[str, str, np.ndarray]]:
        yield name, "blend", blend
        for rule, trim in PLAIN_RULES.items():
            yield rule, "rule", _at(forecasts, ranked.pool(trim), backtest.levels)
        for k, member in enumerate(forecasts.members):
            slots = _at(forecasts, forecasts.values[:, :, k], backtest.levels)
            if not forecasts.gives_quantiles[k]:
                slots[:, 1:] = np.nan
            yield member, "member", slots

    lines = []
    for model, kind, slots in models():
        errors, intervals = _losses(forecasts, backtest, slots)
        line = {
            "model": model,
            "kind": kind,
            "rows": int(np.count_nonzero(~np.isnan(errors))),
            "mae": _mean(errors),
            "rmse": _mean(errors**2) ** 0.5,
            "bias": _mean(slots[:, POINT] - forecasts.truth),
            "relative_mae": _relative(forecasts, errors, median[0]),
            "wis": _mean(intervals),
            "relative_wis": _relative(forecasts, intervals, median[1]),
        }
        for percent in backtest.percents:
            hits = covered(forecasts.truth, slots[:, 1:], backtest.levels, percent)
            line[f"coverage_{percent:g}"] = _mean(hits)
        lines.append(line)
    return lines


def covered(
    truth: np.ndarray, bounds: np.ndarray, levels: np.ndarray, percent: float
) -> np.ndarray:
    """1 or 0 for each row, and NaN where there is no interval."""
    low, high = bounds[:, np.searchsorted(levels, quantiles.bounds_of(percent))].T
    return np.where(np.isnan(low + high), np.nan, (low <= truth) & (truth <= high))


def _at(forecasts: Forecasts, slots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The point, and quantiles at these levels."""
    bounds = np.full((len(slots), len(levels)), np.nan)
    if forecasts.has_quantiles:
        bounds = quantiles.interpolate(slots[:, 1:], forecasts.levels, levels)
    return np.column_stack([slots[:, POINT], bounds])


def _losses(
    forecasts: Forecasts, backtest: Backtest, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Absolute errors and interval scores, which use the members' own levels if they have any."""
    levels = forecasts.levels if forecasts.has_quantiles else backtest.levels
    bounds = slots[:, 1 + np.searchsorted(backtest.levels, levels)]
    errors = losses.absolute_error(forecasts.truth, slots[:, POINT])
    return errors, quantiles.interval_score(forecasts.truth, bounds, levels)


def _mean(values: np.ndarray) -> float:
    return float(ratio(np.nansum(values), np.count_nonzero(~np.isnan(values)), np.nan))


def _relative(forecasts: Forecasts, own: np.ndarray, plain: np.ndarray) -> float:
    weight = ratio(1, forecasts.series_means(plain))[forecasts.series]
    both = ~np.isnan(own + plain)
    return float(ratio((own * weight)[both].sum(), (plain * weight)[both].sum(), np.nan))
