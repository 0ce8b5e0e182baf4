"""The scale on which outputs are compared. Blocks are (members, classes, rows).

Numbers are standardised, after a logarithm if the members' scatter grows with a row's size.
Probabilities become square roots, whose distance is Hellinger's, and two classes need only the
difference of their roots.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place
from consensa._simd.lanes import (
    WIDTH,
    absolute,
    fill,
    high_bits,
    if_above,
    larger,
    mantissa,
    smaller,
    sqrt,
    widen,
)
from consensa._simd.tiles import WITHIN, aligned, line_start, load, load_wide, prefetch, store
from consensa._utils.order import median, quantiles

LARGEST = 1e12  # in standard units; its square still fits a float32
BULK = (0.02, 0.5, 0.98)  # quantiles that wild values leave alone
BULK_WIDTH = 4  # standard deviations of a normal law between the outer two
OWN_UNITS = 8  # a member whose spread differs by this factor from the others' has other units
FEWEST_ROWS = 20  # to say anything of a member's spread
KNEES = (0.02, 0.1, 0.3, 0.6)  # quantiles of the rows' sizes, at which the logarithm may set in
KNEE_GAIN = 0.1  # in log-likelihood a row, for which a logarithm is worth its cost


class Units(NamedTuple):
    """`u = (x - centre) / scale` is the standard value, unless `stretch` is set. Then it is
    `stretch * sign(u) * log(1 + |u|) - shift`."""

    centre: np.ndarray
    scale: np.ndarray
    stretch: float = 0.0
    shift: float = 0.0

    @classmethod
    def plain(cls, members: int) -> "Units":
        return cls(np.zeros(members), np.ones(members))

    @classmethod
    def fit(cls, values: np.ndarray) -> "Units":
        """From numbers, (members, rows), with NaN for no answer."""
        level = quantiles(values.T, 0.5)
        origin, gain = _own_units(values, level)
        values = (values - origin[:, None]) / gain[:, None]
        knee = _knee(np.abs(level), quantiles(np.abs(values - level).T, 0.7))
        if knee is None:
            centre, scale = _centre_and_scale(values)
            return cls(origin + gain * centre, gain * scale)
        centre, scale = _centre_and_scale(np.sign(values) * np.log1p(np.abs(values) / knee))
        return cls(origin, gain * knee, 1 / scale, centre / scale)

    def embed(self, block: np.ndarray) -> np.ndarray:
        """A block on the common scale, as (members, channels, rows)."""
        members, classes, rows = block.shape
        channels = 1 if classes == 2 else classes
        z = aligned((members * channels, rows), np.float32).reshape(members, channels, rows)
        embed(np.ascontiguousarray(block), WITHIN, 0, rows, self, z)
        return z

    def restore(self, z: np.ndarray, member: int) -> np.ndarray:
        """The number with which a member would have given this standard value."""
        if self.stretch:
            logarithm = (z + self.shift) / self.stretch
            z = np.sign(logarithm) * np.expm1(np.abs(logarithm))
        return z * self.scale[member] + self.centre[member]

    def common(self, count: int = 1) -> "Units":
        """The units that most members have, for so many lines of a block."""
        centre = np.full(count, median(self.centre))
        return self._replace(centre=centre, scale=np.full(count, median(self.scale)))


def _centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    low, middle, high = quantiles(values[~np.isnan(values).all(1)], BULK)
    centre = median(middle)
    return centre, median(high - low) / BULK_WIDTH or abs(centre) or 1.0


def _own_units(values: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each member's origin and gain: 0 and 1, unless it is plainly unlike the rows' median."""
    gaps = np.isnan(values)
    low, middle, high = quantiles(values, BULK)
    # A member that answers only the large rows is compared on those.
    their_low, their_middle, their_high = quantiles(np.where(gaps, np.nan, level), BULK)
    with np.errstate(all="ignore"):
        gain = (high - low) / (their_high - their_low)
        other = np.abs(np.log(gain)) > np.log(OWN_UNITS)
        other |= np.abs(middle - their_middle) > their_high - their_low
        other &= np.isfinite(np.log(gain)) & ((~gaps).sum(1) >= FEWEST_ROWS)
        return np.where(other, middle - gain * their_middle, 0), np.where(other, gain, 1)


def _knee(sizes: np.ndarray, scatter: np.ndarray) -> float | None:
    """The `knee` for which scatter is most nearly proportional to `knee + size`, by the likelihood
    of a Laplace law. None if a constant scatter fits about as well."""
    informative = (scatter > 0) & (sizes > 0)
    if informative.sum() < FEWEST_ROWS:
        return None
    knees = quantiles(sizes[informative], KNEES)
    expected = np.vstack([knees[:, None] + sizes[informative], np.ones(informative.sum())])
    ratios = scatter[informative] / expected
    ratios = np.minimum(ratios, quantiles(ratios, BULK[-1])[:, None])
    *costs, constant = np.log(expected).mean(1) + np.log(ratios.mean(1))
    return float(knees[np.argmin(costs)]) if min(costs) < constant - KNEE_GAIN else None


@helper
def _signed_log(u: Any) -> Any:
    """`sign(u) * log(1 + |u|)`: the float's exponent, and the series of artanh for the rest."""
    x = absolute(u) + 1
    t = (mantissa(x) - 1) / (mantissa(x) + 1)
    square = t * t
    series = t * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9)))))
    size = (high_bits(x, 23) - 127) * np.log(2) + series
    return if_above(u, 0, size, 0 - size)


@in_place
def embed(
    block: np.ndarray, addresses: np.ndarray, first: int, rows: int, units: Units, z: np.ndarray
) -> None:
    """Write some rows of a block to the start of `z`, on the common scale."""
    _, classes, length = block.shape
    members, channels, room = z.shape
    for line in range(members * channels):
        source = line_start(block, addresses, 2 * line if classes == 2 else line, length) + first
        if classes == 1:
            per_scale = widen(1 / units.scale[line])
            shift = per_scale * units.centre[line]
            for i in range(0, rows, WIDTH):
                u = fill(load_wide(block, source + i, rows - i) * per_scale - shift)
                u = smaller(larger(u, -LARGEST), LARGEST)
                if units.stretch:
                    u = _signed_log(u) * units.stretch - units.shift
                store(z, line * room + i, room - i, u)
        else:
            for i in range(0, rows, WIDTH):
                prefetch(block, source + rows + i)
                root = sqrt(load(block, source + i, rows - i))
                if classes == 2:
                    prefetch(block, source + length + rows + i)
                    root = sqrt(load(block, source + length + i, rows - i)) - root
                store(z, line * room + i, room - i, root)
