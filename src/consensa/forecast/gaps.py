"""How far each member's path lies from the members' median: the evidence of a fault."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from consensa._jit import kernel
from consensa.forecast import pooling
from consensa.forecast.table import Forecasts

_STATISTICS = 8  # `_measure` fills this many of the first fields of `Gaps`.


@dataclass(frozen=True)
class Gaps:
    """Each but the last two is (paths, members), with NaN where a member gave nothing."""

    mean: np.ndarray  # of the absolute distances from the centre
    largest: np.ndarray
    factor: np.ndarray  # the member's magnitude over the centre's
    error: np.ndarray  # the member's mean absolute error, less the centre's
    # The variance of the distances if the member is moved back or on by a period, over what it
    # is as it stands.
    if_late: np.ndarray
    if_early: np.ndarray
    magnitude: np.ndarray  # the centre's mean absolute value
    answers: np.ndarray  # how many rows the member gave
    centre: np.ndarray  # for each row
    spread: np.ndarray  # for each path, the gap of a typical member

    @classmethod
    def measure(cls, forecasts: Forecasts, centre: np.ndarray) -> Self:
        shape = (_STATISTICS, len(forecasts.path_starts), len(forecasts.members))
        found = np.full(shape, np.nan)
        edges = np.append(forecasts.path_starts, len(forecasts))
        _measure(forecasts.values, centre, forecasts.truth, edges, found)
        mean, largest, factor, error, if_late, if_early, magnitude, answers = found
        if forecasts.has_quantiles:
            widths = forecasts.values[:, -1] - forecasts.values[:, 1]
            widths -= 3 * middles(widths)[0][:, None]
            np.fmax(largest, np.fmax.reduceat(widths, forecasts.path_starts), out=largest)
        spread = middles(mean)[0]
        return cls(
            mean, largest, factor, error, if_late, if_early, magnitude, answers, centre, spread
        )


def middles(values: np.ndarray) -> np.ndarray:
    """The lower and the upper median of each row's values that are not NaN."""
    found = np.empty((2, len(values)))
    for rows in pooling.chunks(values):
        ordered = np.sort(values[rows])
        count = np.count_nonzero(~np.isnan(ordered), axis=1)
        found[:, rows] = ordered[np.arange(len(ordered)), [(count - 1) // 2, count // 2]]
    return found


def series_medians(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The lower median of each series' paths, which are in order of series."""
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    counts = np.bincount(series, ~np.isnan(values)).astype(np.intp)
    return values[np.lexsort([values, series])][starts + np.maximum(counts - 1, 0) // 2]


@kernel
def _measure(
    values: np.ndarray, centre: np.ndarray, truth: np.ndarray, edges: np.ndarray, found: np.ndarray
) -> None:
    for path in range(len(edges) - 1):
        start = edges[path]
        end = edges[path + 1]
        for member in range(values.shape[2]):
            answers = labelled = pairs = 0
            total = largest = own = magnitude = error = 0.0
            plain = plain_squares = late = late_squares = early = early_squares = 0.0
            for row in range(start, end):
                value = values[row, 0, member]
                if np.isnan(value):
                    continue
                distance = value - centre[row]
                answers += 1
                total += abs(distance)
                largest = max(largest, abs(distance))
                own += abs(value)
                magnitude += abs(centre[row])
                plain += distance
                plain_squares += distance**2
                if not np.isnan(truth[row]):
                    labelled += 1
                    error += abs(value - truth[row]) - abs(centre[row] - truth[row])
                if row > start and not np.isnan(values[row - 1, 0, member]):
                    pairs += 1
                    behind = value - centre[row - 1]
                    late += behind
                    late_squares += behind**2
                    ahead = values[row - 1, 0, member] - centre[row]
                    early += ahead
                    early_squares += ahead**2
            if answers == 0:
                continue
            variance = (plain_squares - plain**2 / answers) / (answers - 1)
            found[0, path, member] = total / answers
            found[1, path, member] = largest
            found[2, path, member] = own / magnitude
            found[3, path, member] = error / labelled
            found[4, path, member] = (late_squares - late**2 / pairs) / (pairs - 1) / variance
            found[5, path, member] = (early_squares - early**2 / pairs) / (pairs - 1) / variance
            found[6, path, member] = magnitude / answers
            found[7, path, member] = answers
