"""The bounds that labels show, which results and intervals keep to."""

from typing import NamedTuple

import numpy as np

# Labels pile up at a bound if at least this many, and this share of them, lie exactly on it. The
# lowest of some rounded temperatures may be zero too, but it is not that common.
PILE_LABELS = 3
PILE_SHARE = 0.01
# On a row where every answer is this high, the target is no share. The labels were then counts
# that happened to be small.
NO_SHARE = 2.0


class Bounds(NamedTuple):
    """How many labels fell in each part of the line.

    While none was negative, a result is negative only if one of its row's answers is, and never if
    labels pile up at zero. While all were from 0 to 1, and either pile up at 1 or are only those
    two values, no result is above 1. A single label beyond a bound lifts it.
    """

    negative: int = 0
    zero: int = 0
    between: int = 0
    one: int = 0
    above: int = 0

    def after(self, target: np.ndarray) -> "Bounds":
        """With these labels as well. NaN is no label."""
        parts = target < 0, target == 0, (target > 0) & (target < 1), target == 1, target > 1
        return Bounds(*(n + int(part.sum()) for n, part in zip(self, parts, strict=True)))

    def crossed(self, results: np.ndarray) -> bool:
        """Whether `clip` may have anything to do."""
        below = not self.negative and (results < 0).any()
        return bool(below or (self.capped and (results > 1).any()))

    def clip(self, results: np.ndarray, lowest: np.ndarray) -> np.ndarray:
        """`lowest` is the lowest answer on each result's row."""
        if not self.negative:
            results = np.where((results < 0) & ((lowest >= 0) | self.floored), 0.0, results)
        if self.capped:
            results = np.where((results > 1) & (lowest < NO_SHARE), 1.0, results)
        return results

    @property
    def floored(self) -> bool:
        return not self.negative and self._piles_up(self.zero)

    @property
    def capped(self) -> bool:
        return not (self.negative or self.above) and self._piles_up(self.one)

    def _piles_up(self, count: int) -> bool:
        binary = self.zero > 0 and self.one > 0 and self.zero + self.one == sum(self)
        return binary or count >= max(PILE_LABELS, PILE_SHARE * sum(self))
