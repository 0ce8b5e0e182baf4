"""Which truths each row of a fit may learn from, so that every choice is made on held-out rows.

The origin rolls where it can (Tashman, "Out-of-sample tests of forecasting accuracy").
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from consensa.forecast.table import Forecasts, group_means, ratio
from consensa.stats import folds

# Where the origin cannot roll there are this many folds. Each costs only a subtraction of sums.
STATIC_FOLDS = 10
ENOUGH_ORIGINS = 6  # With so many, a gain is judged by how it varies between origins.
LONG_PATH = 50  # The stretches of a path with more times can stand in for origins.
LEAST_TESTED = 0.2  # Rolling origins that test a smaller share of the rows say less than folds do.
# The first third of the origins, up to 20, have learnt too little to show what a whole fit can do.
BURN_IN, MOST_BURN_IN = 1 / 3, 20
# Sums are kept for each origin and series, so the origins before these limits count as one.
MOST_ORIGINS, MOST_CELLS = 500, 1_000_000


@dataclass(frozen=True)
class Holdout:
    """Rows fall into blocks, and each fold learns from some of the blocks: from the earlier ones
    if the origin rolls, and otherwise from all but its own. The last fold learns from all, and is
    what the fit keeps."""

    block: np.ndarray  # for each row
    fold: np.ndarray  # for each row, the fold that predicts it
    count: int  # of blocks, and of folds
    rolling: bool
    tested: np.ndarray  # the rows whose fold has something to learn from
    cluster: np.ndarray  # for each row; errors in different clusters are nearly independent
    origin: np.ndarray  # for each row; the coarser clusters, for errors that series have in common

    def sample(self, most: int) -> np.ndarray:
        """Some of the tested rows, the same ones in every fit on these forecasts."""
        if len(self.tested) <= most:
            return self.tested
        return np.sort(np.random.default_rng(0).choice(self.tested, most, replace=False))

    def sums(self, codes: np.ndarray, groups: int, values: np.ndarray) -> np.ndarray:
        """Of the rows' values, as (blocks, groups, ...)."""
        cells = self.block * groups + codes
        if values.ndim == 1:
            return np.bincount(cells, values, self.count * groups).reshape(self.count, groups)
        ones = np.ones(len(cells), values.dtype)
        shape = (self.count * groups, len(cells))
        summing = sparse.csc_array((ones, cells, np.arange(len(cells) + 1)), shape)
        return (summing @ values).reshape(self.count, groups, -1)

    def learnt(self, sums: np.ndarray, fade: float) -> np.ndarray:
        """From sums for each block, the sums that each fold may use. `fade` is what one more
        origin leaves of a truth's weight."""
        if not self.rolling:
            return sums.sum(0) - sums
        faded = sums.astype(float)
        for previous, block in pairwise(faded.reshape(self.count, -1)):
            block += fade * previous
        return faded

    def origins_learnt(self, fade: float) -> np.ndarray:
        """How many origins each fold learns from, after fading."""
        if not self.rolling:
            return np.full(self.count, len(np.unique(self.origin)))
        return self.learnt(np.bincount(self.block, minlength=self.count) > 0, fade)

    def independence(self, errors: np.ndarray) -> float:
        """What one origin is worth beside an independent one: `(1 - r) / (1 + r)`, where `r` is the
        mean error's autocorrelation. Ten weeks of one rising epidemic are one event."""
        means = group_means(errors, self.block, self.count)
        means = means[~np.isnan(means)]
        centred = means - means.mean()
        correlation = float(ratio(centred[1:] @ centred[:-1], centred @ centred))
        correlation += (1 + 3 * correlation) / len(means)  # the estimate's bias in a short series
        correlation = min(max(correlation, 0), 1)
        return (1 - correlation) / (1 + correlation)

    def blocks(self) -> Iterator[np.ndarray]:
        """The rows of each block."""
        order = np.argsort(self.block.astype(np.int16), kind="stable")
        yield from np.split(order, np.cumsum(np.bincount(self.block, minlength=self.count))[:-1])


def split(forecasts: Forecasts) -> Holdout:
    """By a rolling origin where that is possible, else by series, else by stretches of time."""
    holdout = _rolling(forecasts)
    if len(holdout.tested) >= LEAST_TESTED * len(forecasts):
        return holdout
    if len(forecasts.keys) >= STATIC_FOLDS:
        fold = forecasts.series % STATIC_FOLDS
        cluster = forecasts.series
        origin = holdout.origin
    else:
        moments, rank = np.unique(forecasts.time, return_inverse=True)
        fold = cluster = folds.blocked(len(moments), STATIC_FOLDS)[rank]
        origin = fold if len(moments) >= LONG_PATH else holdout.origin
    tested = np.arange(len(fold) if np.ptp(fold) else 0)
    return Holdout(fold, fold, STATIC_FOLDS + 1, False, tested, cluster, origin)


class Origins(NamedTuple):
    cutoffs: np.ndarray  # ascending
    of_row: np.ndarray
    known_until: np.ndarray  # the last time whose truth was known at each


def origins(cutoff: np.ndarray, time: np.ndarray) -> Origins:
    """Truths are known up to the cutoff, unless a time that early was still being forecast."""
    distinct = np.unique(cutoff)
    origin = np.searchsorted(distinct, cutoff)
    first_time = np.full(len(distinct), np.inf)
    np.minimum.at(first_time, origin, time)
    known_until = np.minimum(distinct, np.nextafter(first_time, -np.inf))
    return Origins(distinct, origin, np.minimum.accumulate(known_until[::-1])[::-1])


def _rolling(forecasts: Forecasts) -> Holdout:
    cutoff, time = _common_clock(forecasts)
    _, origin, known_until = origins(cutoff, time)
    block = np.searchsorted(known_until, time)
    kept = np.clip(MOST_CELLS // len(forecasts.keys), ENOUGH_ORIGINS, MOST_ORIGINS)
    dropped = max(len(known_until) - kept, 0)
    block = np.maximum(block - dropped, 0)
    fold = np.maximum(origin - dropped, 0)
    tested = np.flatnonzero((origin >= dropped) & (fold >= block.min()))
    tested = tested[fold[tested] >= min(BURN_IN * fold.max(), MOST_BURN_IN) // 1]
    return Holdout(
        block, fold, int(len(known_until) - dropped + 1), True, tested, forecasts.path, fold
    )


def _common_clock(forecasts: Forecasts) -> tuple[np.ndarray, np.ndarray]:
    """Cutoffs and times. Series that end at different times, as those of a competition do, are
    counted back from their own last cutoff."""
    last = forecasts.last_cutoffs()
    if 2 * np.unique(last, return_counts=True)[1].max() >= len(last):
        return forecasts.cutoff, forecasts.time
    steps = -forecasts.calendar.steps(forecasts.cutoff, last[forecasts.series]).astype(float)
    return steps, steps + forecasts.horizon
