"""How errors grow with the size of a row."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.methods.ranks import medians

MOST_BANDS = 10
BAND_ROWS = 10  # the fewest rows from which the errors at one size are measured
LEAST_GROWTH = 2.0  # from the smallest band to the largest; less is not worth weighing rows for


class Sizes(NamedTuple):
    """On a row of size `m`, errors are `((floor + m) / (floor + typical)) ** power` times as large
    as on a typical row. The power is 0 for temperatures, near 1/2 for counts, and 1 where errors
    are a percentage."""

    power: float = 0.0
    floor: float = 1.0
    typical: float = 0.0

    @classmethod
    def fit(cls, size: np.ndarray, error: np.ndarray) -> "Sizes":
        """The median slope, in logarithms, between bands of rows of like size."""
        order = np.argsort(size, kind="stable")[np.count_nonzero(size == 0) :]
        bands = min(len(order) // BAND_ROWS + 1, MOST_BANDS, len(order))
        if bands < 2:
            return cls()
        edges = np.arange(bands + 1) * len(order) // bands
        centres = size[order[(edges[:-1] + edges[1:]) // 2]]
        floor = centres[0] / 2
        errors = np.add.reduceat(np.abs(error[order]), edges[:-1]) / np.diff(edges)
        x = np.log(floor + centres)
        y = np.log(errors + 1e-300)
        apart = np.subtract.outer(x, x) > np.ptp(x) / 3
        if not apart.any():
            return cls()
        slopes = np.subtract.outer(y, y)[apart] / np.subtract.outer(x, x)[apart]
        power = min(median(slopes), 1.0)
        if power * np.ptp(x) < np.log(LEAST_GROWTH):
            return cls()
        return cls(power, float(floor), median(centres))

    def of(self, size: np.ndarray) -> np.ndarray:
        return ((self.floor + size) / (self.floor + self.typical)) ** self.power

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """To a scale on which errors are alike at all sizes: the integral of one over `of`."""
        if not self.power:
            return values
        exponent, factor = self._box_cox()
        grown = np.expm1(exponent * np.log1p(np.abs(values) / self.floor))
        return np.copysign(factor * grown, values)

    def restore(self, values: np.ndarray) -> np.ndarray:
        if not self.power:
            return values
        exponent, factor = self._box_cox()
        grown = np.expm1(np.log1p(np.abs(values) / factor) / exponent)
        return np.copysign(self.floor * grown, values)

    def _box_cox(self) -> tuple[float, float]:
        exponent = max(1 - self.power, 1e-6)  # at 0 the power would be a logarithm
        return exponent, self.floor / exponent * (1 + self.typical / self.floor) ** self.power


def row_sizes(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The median magnitude of each row's answers, so that a wild one does not excuse itself."""
    return medians(np.abs(block), used)[0]
