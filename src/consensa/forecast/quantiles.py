"""Quantile levels, and quantiles at levels other than those that were given."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from consensa._jit import kernel
from consensa._utils import order
from consensa.engine.intervals import check_level
from consensa.losses import pinball

LARGEST = 1e100  # Beyond this a value is no forecast, and its square is near overflow.
DIGITS = 7  # Levels that agree this far are one, even if one of them was stored as a float32.
EXTREME = 1e-5  # This stands for the level 0. It is below any other level that is in use.


def bounds_of(percent: float) -> tuple[float, float]:
    """The levels of the ends of a central interval."""
    return round(0.5 - percent / 200, DIGITS), round(0.5 + percent / 200, DIGITS)


def coverage(level: float) -> float:
    """The percentage in the central interval that ends at this level."""
    return round(abs(level - 0.5) * 200, DIGITS - 2)


def with_median(levels: Sequence[float]) -> np.ndarray:
    return np.unique([*levels, 0.5]) if len(levels) else np.empty(0)


def asked_levels(level: Any) -> np.ndarray:
    """The quantile levels for the intervals that a user asks for, and the median."""
    percents = list(level) if isinstance(level, Iterable) else [level]
    for percent in percents:
        check_level(percent)
    return np.unique([0.5, *(end for percent in percents for end in bounds_of(float(percent)))])


def inner(levels: np.ndarray) -> np.ndarray:
    """The levels 0 and 1 are a sample's extremes, and no law without bounds has them."""
    return np.where(levels == 0, EXTREME, np.where(levels == 1, 1 - EXTREME, levels))


def interpolate(values: np.ndarray, levels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Quantiles along the last axis, at other levels. They are taken to be linear in the normal
    score between two levels and beyond the outermost two, which is exact for a normal law."""
    if len(levels) == 1:
        return np.where(wanted == levels, values, np.nan)
    known = ndtri(inner(levels))
    scores = ndtri(inner(wanted))
    above = np.clip(np.searchsorted(known, scores), 1, len(known) - 1)
    along = (scores - known[above - 1]) / (known[above] - known[above - 1])
    low = values[..., above - 1]
    high = values[..., above]
    between = np.where(along == 0, low, low + along * (high - low))
    return np.where(along == 1, high, between)


def interval_score(truth: np.ndarray, bounds: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Twice the mean pinball loss along the second axis. For levels in pairs about the median it is
    the weighted interval score of Bracher, Ray, Gneiting and Reich, "Evaluating epidemic forecasts
    in an interval format"."""
    truth = truth.reshape(-1, *(1,) * (bounds.ndim - 2))
    total = sum(pinball(truth, bounds[:, k], level) for k, level in enumerate(levels))
    return np.multiply(total, 2 / len(levels))


class Completed(NamedTuple):
    """What the members gave, before it was completed."""

    infinite: int  # values, which are dropped
    crossed: int  # forecasts, whose quantiles are sorted
    has_points: bool  # whether most forecasts had a point
    gives_quantiles: np.ndarray  # for each member


def complete(values: np.ndarray, levels: np.ndarray) -> Completed:
    """Give each member that answers a row a point and every level, so that all are blended and
    scored alike. Works in place."""
    points = values[:, 0]
    bounds = values[:, 1:]
    counts = np.zeros(points.shape, np.int16)
    crossed = np.zeros(points.shape, np.bool_)
    infinite = _survey(values, counts, crossed)
    if not len(levels):
        return Completed(infinite, 0, True, np.zeros(points.shape[1], bool))
    middle = int(np.searchsorted(levels, 0.5))
    _sort(bounds, crossed)
    has_point = ~np.isnan(points)
    has_median = ~np.isnan(bounds[:, middle])
    found = Completed(
        infinite,
        int(np.count_nonzero(crossed)),
        bool(2 * np.count_nonzero(has_point) > np.count_nonzero(has_point | (counts > 0))),
        np.asarray((counts > has_median).any(0)),
    )
    _median_from_point(points, bounds, middle, has_point & ~has_median)
    counts += has_point & ~has_median
    partial = (counts > 0) & (counts < len(levels))
    for member in np.flatnonzero(partial.any(0)):
        rows = np.flatnonzero(partial[:, member] & (counts[:, member] > 1))
        bounds[rows, :, member] = _fill_levels(bounds[rows, :, member], levels)
    _borrow_shape(bounds, middle, partial & (counts == 1))
    np.copyto(points, bounds[:, middle], where=~has_point)
    return found


@kernel
def _survey(values: np.ndarray, counts: np.ndarray, crossed: np.ndarray) -> int:
    """Count each forecast's quantiles and mark those that cross. Drop and count infinite values."""
    rows, slots, members = values.shape
    infinite = 0
    for row in range(rows):
        for member in range(members):
            highest = -np.inf
            for slot in range(slots):
                value = values[row, slot, member]
                if abs(value) > LARGEST:
                    values[row, slot, member] = np.nan
                    infinite += 1
                elif slot > 0 and not np.isnan(value):
                    counts[row, member] += 1
                    if value < highest:
                        crossed[row, member] = True
                    highest = value
    return infinite


def _sort(bounds: np.ndarray, crossed: np.ndarray) -> None:
    rows, members = np.divmod(np.flatnonzero(crossed), crossed.shape[1])
    given = bounds[rows, :, members]
    ordered = np.sort(given)
    given[~np.isnan(given)] = ordered[~np.isnan(ordered)]
    bounds[rows, :, members] = given


def _median_from_point(
    points: np.ndarray, bounds: np.ndarray, middle: int, lacking: np.ndarray
) -> None:
    if lacking.any():
        below = np.fmax.reduce(bounds[:, :middle], axis=1, initial=-np.inf)
        above = np.fmin.reduce(bounds[:, middle + 1 :], axis=1, initial=np.inf)
        np.copyto(bounds[:, middle], np.clip(points, below, above), where=lacking)


def _fill_levels(given: np.ndarray, levels: np.ndarray) -> np.ndarray:
    known = ~np.isnan(given)
    packed = np.packbits(known, axis=1)
    patterns = packed.view(f"V{packed.shape[1]}").ravel()
    for first in np.unique(patterns, return_index=True)[1]:
        rows = patterns == patterns[first]
        given[rows] = interpolate(given[rows][:, known[first]], levels[known[first]], levels)
    return given


def _borrow_shape(bounds: np.ndarray, middle: int, single: np.ndarray) -> None:
    """A member with one value takes the others' median distances between quantiles."""
    rows = np.flatnonzero(single.any(1) & (~single & ~np.isnan(bounds[:, middle])).any(1))
    if bounds.shape[1] == 1 or not len(rows):
        return
    peers = np.where(single[rows], np.nan, bounds[rows, middle])
    slots = range(bounds.shape[1])
    shape = np.column_stack([order.quantiles(bounds[rows, slot] - peers, 0.5) for slot in slots])
    for member in np.flatnonzero(single.any(0)):
        own = single[rows, member]
        centre = np.fmax.reduce(bounds[rows[own], :, member] - shape[own], axis=1, keepdims=True)
        bounds[rows[own], :, member] = centre + shape[own]
