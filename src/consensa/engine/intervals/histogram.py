"""The distribution of standardised errors, which gives a bound for any level."""

from dataclasses import dataclass

import numpy as np

# Bins are 0.01 wide near zero and 4% wide further out, up to ten thousand usual errors.
EDGES = np.sinh(np.linspace(-11.32, 11.32, 567)) / 4
# A live blend forgets over this many labelled rows, which keeps 90% coverage within a point or two.
MEMORY = 500


@dataclass(frozen=True)
class Histogram:
    shares: np.ndarray  # of each bin, adding up to one
    rows: float  # how many stand behind them

    @classmethod
    def of(cls, errors: np.ndarray, weight: np.ndarray) -> "Histogram":
        return cls(_counts(errors, weight) / weight.sum(), weight.sum() ** 2 / (weight @ weight))

    def updated(self, errors: np.ndarray, weight: np.ndarray) -> "Histogram":
        """Fade by each row in turn, so that the result does not depend on batches. The weights
        average 1."""
        kept = np.minimum(weight / MEMORY, 1 / 2)
        remaining = np.r_[np.cumprod(1 - kept[::-1])[::-1], 1.0]
        shares = remaining[0] * self.shares + _counts(errors, kept * remaining[1:])
        return Histogram(shares, min(self.rows + len(errors), max(self.rows, MEMORY)))

    def bounds(self, level: float) -> tuple[float, float]:
        """The ends of the central interval that holds `level` percent of new errors."""
        tail = (1 - level / 100) / 2
        return -self._upper(self.shares[::-1], tail), self._upper(self.shares, tail)

    def _upper(self, shares: np.ndarray, tail: float) -> float:
        # As in conformal prediction, a new error takes one of rows + 1 ranks.
        ranks = tail * (self.rows + 1)
        above = np.r_[np.cumsum(shares[::-1])[::-1], 0]
        seen = float(np.interp(-(max(ranks, 1) - 0.5) / self.rows, -above, EDGES))
        # Beyond the largest error that was seen, the tail is taken to be exponential.
        return seen + abs(seen) * np.log(1 / min(ranks, 1)) / np.log(self.rows + 1)


def _counts(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(EDGES[1:-1], errors), weight, len(EDGES) - 1)
