"""Columns of a wide table that are no forecasts, such as a price or a flag for promotions.

A forecast rises and falls with the truth or with the best member, by Spearman's correlation. A flat
one of a single series does neither, but it still lies at its series' level.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from consensa.forecast.gaps import middles
from consensa.forecast.table import Forecasts, ratio

SAMPLE_ROWS, LEAST_ROWS = 5_000, 20  # More rows add nothing, and fewer show no correlation.
RELATED = 0.5  # A column with this correlation is a member, even in other units.
# Among many series, the worst model still tells the large from the small. So a correlation below
# this marks a column even at the right level, if the others show that there is much to tell.
UNRELATED, MANY_SERIES = 0.1, 10
MARGIN = 0.25  # A level is right if it is within this share of the truths' range.


def leave_out(forecasts: Forecasts, trusted: Collection[str]) -> Forecasts:
    points, truth = forecasts.points, forecasts.truth
    rows = np.flatnonzero(~np.isnan(truth))
    if len(rows) < LEAST_ROWS:  # The median of three or more stands in for the truth.
        truth, rows = middles(points)[0], np.arange(len(points) if points.shape[1] > 2 else 0)
    if len(rows) < LEAST_ROWS:
        return forecasts
    rows = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE_ROWS), replace=False)
    ranks = rankdata(np.column_stack([truth[rows], points[rows]]), axis=0, nan_policy="omit")
    answered = ~np.isnan(ranks)
    centred = np.nan_to_num(ranks - (answered.sum(0) + 1) / 2)

    def correlation(column: int) -> np.ndarray:
        squares = centred[:, column] ** 2 @ answered * (answered[:, column] @ centred**2)
        return ratio(centred[:, column] @ centred, np.sqrt(squares))[1:]

    strength = np.maximum(correlation(0), correlation(1 + int(correlation(0).argmax())))
    found = (strength < RELATED) & (answered.sum(0)[1:] >= LEAST_ROWS) & ~forecasts.gives_quantiles
    found &= np.isin(forecasts.members, list(trusted), invert=True)
    telling = len(forecasts.keys) >= MANY_SERIES and np.count_nonzero(strength >= RELATED) > 1
    for member in np.flatnonzero(found & ~(telling & (strength < UNRELATED))):
        found[member] = _off_level(forecasts, points[:, member], truth)
    if not found.any() or found.all():
        return forecasts
    names = np.array(forecasts.members, object)
    return replace(
        forecasts,
        members=tuple(names[~found]),
        values=forecasts.values.compress(~found, 2),
        gives_quantiles=forecasts.gives_quantiles[~found],
        unrelated=tuple(names[found]),
    )


def _off_level(forecasts: Forecasts, values: np.ndarray, truth: np.ndarray) -> bool:
    starts = np.flatnonzero(np.diff(forecasts.series, prepend=-1))
    low, high = np.fmin.reduceat(truth, starts), np.fmax.reduceat(truth, starts)
    mean = forecasts.series_means(values)
    outside = np.maximum(low - MARGIN * np.abs(low) - mean, mean - high - MARGIN * np.abs(high))
    return bool(np.count_nonzero(outside > 0) > np.count_nonzero(outside <= 0))
