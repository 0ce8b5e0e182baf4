"""The scale on which outputs are compared. Blocks are (members, classes, rows).

Numbers are standardised, after a logarithm if the members' scatter grows with a row's size.
Probabilities become square roots, whose distance is Hellinger's, and two classes need only the
difference of their roots.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import EXPONENT_BIAS, LOG_2, MANTISSA_BITS, ONE, ZERO, bits, clip, mantissa
from consensa._utils.order import median, quantiles
from consensa.stats.sizes import Sizes

LARGEST = 1e12  # in standard units; its square still fits a float32
BULK = (0.02, 0.5, 0.98)  # quantiles that wild values leave alone
BULK_WIDTH = 4  # standard deviations of a normal law between the outer two
OWN_UNITS = 8  # a member whose spread differs by this factor from the others' has other units
FEWEST_ROWS = 20  # to say anything of a member's spread
LOGARITHM_GAIN = 0.1  # in log-likelihood a row, for which a logarithm is worth its cost
_ARTANH_SERIES = tuple(np.float32(2 / power) for power in (1, 3, 5, 7, 9))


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
        scatter = quantiles(np.abs(values - level).T, 0.7)
        sizes = Sizes.fit(np.abs(level), scatter, powers=(1.0,), least_gain=LOGARITHM_GAIN)
        knee = sizes.floor  # the size at which the logarithm sets in
        if not sizes.power:
            centre, scale = _centre_and_scale(values)
            return cls(origin + gain * centre, gain * scale)
        centre, scale = _centre_and_scale(np.sign(values) * np.log1p(np.abs(values) / knee))
        return cls(origin, gain * knee, 1 / scale, centre / scale)

    def embed(self, block: np.ndarray) -> np.ndarray:
        """A block on the common scale, as (members, channels, rows)."""
        return embed(np.ascontiguousarray(block), 0, block.shape[2], self)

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


@helper
def _signed_log(u: float) -> float:
    """`sign(u) * log(1 + |u|)`, good to 1e-6 and exact at 0, which `maths.log` is not. It adds the
    float's exponent to `log(m) = 2 artanh((m - 1) / (m + 1))` of its mantissa."""
    a, b, c, d, e = _ARTANH_SERIES
    x = abs(u) + ONE
    t = (mantissa(x) - ONE) / (mantissa(x) + ONE)
    s = t * t
    exponent = np.float32(np.int32((bits(x) >> MANTISSA_BITS) - EXPONENT_BIAS))
    size = exponent * LOG_2 + t * (a + s * (b + s * (c + s * (d + s * e))))
    return size if u > ZERO else -size


@kernel
def embed(block: np.ndarray, first: int, rows: int, units: Units) -> np.ndarray:
    """Some rows of a block on the common scale, as (members, channels, rows) in float32."""
    members, classes, _ = block.shape
    z = np.empty((members, 1 if classes == 2 else classes, rows), np.float32)
    stretch, shift, largest = (
        np.float32(units.stretch),
        np.float32(units.shift),
        np.float32(LARGEST),
    )
    for k in range(members):
        if classes == 1:
            x, centre, per_scale = block[k, 0, first:], units.centre[k], 1 / units.scale[k]
            for i in range(rows):
                z[k, 0, i] = clip(np.float32((x[i] - centre) * per_scale), -largest, largest)
            for i in range(rows if stretch else 0):
                z[k, 0, i] = stretch * _signed_log(z[k, 0, i]) - shift
        elif classes == 2:
            p, q = block[k, 1, first:], block[k, 0, first:]
            for i in range(rows):
                z[k, 0, i] = np.sqrt(np.float32(p[i])) - np.sqrt(np.float32(q[i]))
        else:
            for c in range(classes):
                p = block[k, c, first:]
                for i in range(rows):
                    z[k, c, i] = np.sqrt(np.float32(p[i]))
    return z
