"""Quantile levels, and quantiles at levels other than those that were given."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from consensa._utils import order
from consensa.engine.intervals import check_level

DIGITS = 7  # levels that agree this far are one, even if one of them was stored as a float32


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


def interpolate(values: np.ndarray, levels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Quantiles along the last axis, at other levels. They are taken to be linear in the normal
    score between two levels and beyond the outermost two, which is exact for a normal law."""
    known = ndtri(levels)
    scores = ndtri(wanted)
    above = np.clip(np.searchsorted(known, scores), 1, len(known) - 1)
    along = (scores - known[above - 1]) / (known[above] - known[above - 1])
    low = values[..., above - 1]
    high = values[..., above]
    between = np.where(along == 0, low, low + along * (high - low))
    return np.where(along == 1, high, between)


def complete(values: np.ndarray, levels: np.ndarray) -> int:
    """Give each member that answers a row a point and every level, so that all are blended and
    scored alike. Works in place, and returns how many forecasts had crossed quantiles."""
    if not len(levels):
        return 0
    points = values[:, 0]
    bounds = values[:, 1:]
    middle = int(np.searchsorted(levels, 0.5))
    crossed = _sort_crossed(bounds)
    _median_from_point(points, bounds, middle)
    counts = len(levels) - np.isnan(bounds).sum(1, dtype=np.int32)
    partial = (counts > 0) & (counts < len(levels))
    for member in np.flatnonzero(partial.any(0)):
        rows = np.flatnonzero(partial[:, member] & (counts[:, member] > 1))
        bounds[rows, :, member] = _fill_levels(bounds[rows, :, member], levels)
    _borrow_shape(bounds, middle, partial & (counts == 1))
    np.copyto(points, bounds[:, middle], where=np.isnan(points))
    return crossed


def _sort_crossed(bounds: np.ndarray) -> int:
    highest = bounds[:, 0].copy()
    crossed = np.zeros(highest.shape, bool)
    for slot in range(1, bounds.shape[1]):
        crossed |= bounds[:, slot] < highest
        np.fmax(highest, bounds[:, slot], out=highest)
    rows, members = np.nonzero(crossed)
    given = bounds[rows, :, members]
    ordered = np.sort(given)
    given[~np.isnan(given)] = ordered[~np.isnan(ordered)]
    bounds[rows, :, members] = given
    return len(rows)


def _median_from_point(points: np.ndarray, bounds: np.ndarray, middle: int) -> None:
    lacking = np.isnan(bounds[:, middle]) & ~np.isnan(points)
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
    rows = np.flatnonzero(single.any(1))
    if bounds.shape[1] == 1 or not len(rows):
        return
    peers = np.where(single[rows], np.nan, bounds[rows, middle])
    slots = range(bounds.shape[1])
    shape = np.column_stack([order.quantiles(bounds[rows, slot] - peers, 0.5) for slot in slots])
    for member in np.flatnonzero(single.any(0)):
        own = single[rows, member] & ~np.isnan(shape[:, middle])
        centre = np.fmax.reduce(bounds[rows[own], :, member] - shape[own], axis=1, keepdims=True)
        bounds[rows[own], :, member] = centre + shape[own]
