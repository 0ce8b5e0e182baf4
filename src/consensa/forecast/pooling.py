"""The weighted, trimmed mean of the members, for the point and for each quantile.

Jose and Winkler, "Simple robust averages of forecasts". Quantiles are averaged level by level, as
in Lichtendahl et al., "Is it better to average probabilities or quantiles?".
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from consensa._jit import kernel
from consensa.forecast.table import ALL, POINT, Forecasts, Lookup, pick, ratio

# A trim is the share of the weight that is cut from each end. The robust one is Wilcox's usual 20%.
# Without truths to show which members are poor, a third of them may be.
MEAN, ROBUST, CONSENSUS, MEDIAN = 0.0, 0.2, 0.35, 0.5 - 1e-7
WIDEST_LOG_WEIGHT = 15  # The worst member's weight stays above 0, so that it counts where alone.
CHUNK = 2**17  # So many values at a time keep temporary arrays in the processor's cache.


@dataclass(frozen=True)
class Pool:
    trim: float = CONSENSUS
    skills: tuple[Lookup, ...] = ()  # log-weights, (groups, members), which add up

    def weights(self, forecasts: Forecasts, columns: np.ndarray) -> np.ndarray:
        """(rows, members). `columns` has each member's place in the fit; a new one is average."""
        logs = np.zeros(forecasts.points.shape, np.float32)
        for skill in self.skills:
            logs += pick(skill.of_rows(forecasts, 0.0), columns, 0.0, axis=1)
        return weights_from(logs)

    def overall(self, members: int) -> np.ndarray:
        """The weights before any for a group, as shares."""
        logs = sum((skill.table[0] for skill in self.skills if skill.by == ALL), np.zeros(members))
        weights = weights_from(logs).astype(float)
        return weights / weights.sum()


def weights_from(logs: np.ndarray) -> np.ndarray:
    limit = WIDEST_LOG_WEIGHT
    return np.exp(np.clip(logs, -limit, limit), dtype=np.float32)


def temper(weights: np.ndarray, doubted: np.ndarray, points: np.ndarray) -> None:
    """A member earned its weight while it behaved as usual. Where it is in doubt, it gets no more
    than the others' mean. Works in place."""
    rows = np.flatnonzero(doubted.any(1))
    others = ~doubted[rows] & ~np.isnan(points[rows])
    ordinary = ratio((weights[rows] * others).sum(1), others.sum(1), np.inf)
    weights[rows] = np.minimum(weights[rows], np.where(doubted[rows], ordinary[:, None], np.inf))


def chunks(values: np.ndarray) -> Iterator[slice]:
    step = max(CHUNK // int(np.prod(values.shape[1:])), 1)
    return (slice(start, start + step) for start in range(0, len(values), step))


class Ranked:
    """Values (rows, slots, members) that are sorted once, to be pooled in many ways."""

    def __init__(self, values: np.ndarray, order: np.ndarray | None = None) -> None:
        self.values = values
        self.order = _order(values) if order is None else order

    def take(self, rows: slice) -> "Ranked":
        return Ranked(self.values[rows], self.order[rows])

    @classmethod
    def of_points(cls, forecasts: Forecasts) -> "Ranked":
        return cls(np.ascontiguousarray(forecasts.values[:, : POINT + 1]))

    def pool(self, trim: float, weights: np.ndarray | None = None) -> np.ndarray:
        """(rows, slots), with NaN where nobody answered. Without weights, all are equal."""
        return self._run(trim, weights, np.empty((0, 0)))

    def shares(self, trim: float, weights: np.ndarray) -> np.ndarray:
        """Each member's part in the pooled point, (rows, members)."""
        shares = np.zeros(weights.shape)
        self._run(trim, weights, shares)
        return shares

    def _run(self, trim: float, weights: np.ndarray | None, shares: np.ndarray) -> np.ndarray:
        if weights is None:
            weights = np.ones((1, self.values.shape[2]), np.float32)
        pooled = np.empty(self.values.shape[:2])
        _trimmed_means(self.values, self.order, weights, trim, pooled, shares)
        return pooled


def _order(values: np.ndarray) -> np.ndarray:
    order = np.empty(values.shape, np.int16)
    for rows in chunks(values):
        part = values[rows]
        order[rows] = np.where(np.isnan(part), np.inf, part).argsort()  # NaN would slow the sort
    return order


@kernel
def _trimmed_means(
    values: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    trim: float,
    pooled: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Lay the members' weights end to end in the order of their values, and average what lies
    between the two cuts. `weights` may have one row for all, and `shares` none."""
    rows, slots, members = values.shape
    for row in range(rows):
        line = min(row, len(weights) - 1)
        for slot in range(slots):
            total = 0.0
            count = 0
            while count < members and not np.isnan(values[row, slot, order[row, slot, count]]):
                total += weights[line, order[row, slot, count]]
                count += 1
            low = trim * total
            high = total - low
            start = 0.0
            anchor = np.nan  # summing distances from it leaves equal values exactly as they are
            distance = 0.0
            for rank in range(count):
                member = order[row, slot, rank]
                end = start + weights[line, member]
                kept = min(end, high) - max(start, low)
                start = end
                if kept > 0:
                    if np.isnan(anchor):
                        anchor = values[row, slot, member]
                    distance += kept * (values[row, slot, member] - anchor)
                    if slot == POINT and len(shares):
                        shares[row, member] = kept / (high - low)
                    if end >= high:
                        break
            pooled[row, slot] = anchor + distance / (high - low)


def spread(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The members' mean distance from a centre, for each row."""
    out = np.empty(len(points))
    for rows in chunks(points):
        distances = np.abs(points[rows] - centre[rows, None])
        answers = np.count_nonzero(~np.isnan(distances), axis=1)
        out[rows] = np.fmax(distances, 0).sum(1) / np.maximum(answers, 1)
    return out
