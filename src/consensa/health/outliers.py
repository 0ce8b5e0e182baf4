"""Find wild numbers, each row by itself. All values here are in standard units."""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, absolute, any_above, fill, if_above, larger
from consensa._simd.tiles import load, put, shelf
from consensa._utils.order import median, quantiles
from consensa.health.units import Units

RARE = 0.99  # the quantile of a member's distances from the median that its limit starts from
TIMES_RARE = 5  # a wild value lies so many times further out than that, and than the row's spread
TIMES_USUAL = 20  # caps the limit where wild rows are common enough to show in the quantile
CAP_FLOOR = 10  # a healthy member with a long tail stays under the cap
LEAST_LIMIT = 0.25  # however closely the members agree, a smaller gap does little harm
FEW_ANSWERS = 50  # a member with fewer borrows the others' quantile
MOST_GROWTH = 6  # of the limit, since healthy members part ways on levels that they have not seen
# How far outside the fitted range a value must lie, in widths of that range, to be dropped:
UNLIKELY = 2  # where no majority can say
ABSURD = 30  # against a majority that agrees with it
UNLEARNABLE = 2_000  # from what is learnt, even if it is a row's only answer


class Limits(NamedTuple):
    stray: np.ndarray  # how far each member may lie from a row's median
    low: float  # the fitted range of the rows' medians
    high: float

    @classmethod
    def fit(cls, z: np.ndarray) -> "Limits":
        """From (members, rows), with NaN for no answer."""
        level = quantiles(z.T, 0.5)
        strays = np.abs(z - level)
        answers = (~np.isnan(z)).sum(1)
        usual, rare = quantiles(strays, [0.5, RARE])
        if answers.min() < FEW_ANSWERS:
            rare = np.where(
                answers < FEW_ANSWERS, np.fmax(rare, quantiles(strays.ravel(), RARE)), rare
            )
        limit = TIMES_RARE * np.maximum(rare, median(rare))
        limit = np.fmin(limit, CAP_FLOOR + TIMES_USUAL * usual)
        low, high = quantiles(level, [1 - RARE, RARE])
        # Standard units span about -2 to 2, also where a few rows do not show it.
        return cls(np.maximum(limit, LEAST_LIMIT), min(float(low), -2.0), max(float(high), 2.0))


@helper
def margin(widths: float, units: Units, limits: Limits) -> float:
    """So many widths of the fitted range, in standard units."""
    if units.stretch:
        return np.log1p(widths) * units.stretch
    return widths * (limits.high - limits.low)


def heard(block: np.ndarray, answered: np.ndarray, units: Units, limits: Limits) -> np.ndarray:
    """`answered` without the wild numbers."""
    used = answered.copy()
    mask_outliers(units.embed(block), used, units, limits, np.zeros(len(used)))
    return used


def credible(
    block: np.ndarray,
    answered: np.ndarray,
    units: Units,
    limits: Limits,
    leeway: np.ndarray | None = None,
) -> np.ndarray:
    """What may be learnt from. A prediction must use a row's last answer, however absurd."""
    z = units.embed(block)
    used = answered.copy()
    mask_outliers(z, used, units, limits, np.zeros(len(used)) if leeway is None else leeway)
    room = margin(UNLEARNABLE, units, limits)
    return used & (z[:, 0] > limits.low - room) & (z[:, 0] < limits.high + room)


@helper
def _middle(values: np.ndarray, count: int) -> float:
    """The median of the first values, or the middle one nearer zero. Sorts them in place."""
    for a in range(1, count):
        value = values[a]
        b = a
        while b and values[b - 1] > value:
            values[b] = values[b - 1]
            b -= 1
        values[b] = value
    low = values[(count - 1) // 2]
    high = values[count // 2]
    return low if abs(low) < abs(high) else high


@helper
def _odd_rows(z: np.ndarray, used: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The rows on which someone is far from the mean, and beyond its limit from half the rest.
    Only these are worth a median."""
    members, rows = used.shape
    found = np.empty(rows, np.intp)
    lanes = shelf(1)
    size = 0
    for i in range(0, rows, WIDTH):
        n = rows - i
        total = count = odd = fill(0)
        for k in range(members):
            on = load(used, k * rows + i, n)
            total += on * load(z, k * rows + i, n)
            count += on
        for k in range(members):
            own = load(z, k * rows + i, n)
            gap = absolute(own * count - total) * load(used, k * rows + i, n)
            least = count * (limits[k] / 3)  # a stray pulls the mean towards itself
            if any_above(gap, least):
                above = below = fill(0)
                for j in range(members):
                    on = load(used, j * rows + i, n)
                    apart = load(z, j * rows + i, n) - own
                    above += if_above(apart, limits[k], on, 0)
                    below += if_above(-limits[k], apart, on, 0)
                odd += if_above(gap, least, if_above(count, 2 * larger(above, below), 0, 1), 0)
        if any_above(odd, 0):
            put(lanes, 0, odd)
            for lane in range(min(n, WIDTH)):
                if lanes[lane]:
                    found[size] = i + lane
                    size += 1
    return found[:size]


@helper
def _outside(value: float, limits: Limits) -> float:
    return max(value - limits.high, limits.low - value, 0.0)


@kernel
def mask_outliers(
    z: np.ndarray, used: np.ndarray, units: Units, limits: Limits, leeway: np.ndarray
) -> None:
    """Take wild numbers out of `used`. `leeway` is what each member is allowed on top.

    A number is wild if it lies much further from the row's median than that member ever did, and
    than the others do on this row. Without a believable majority, the fitted range decides.
    """
    members = len(z)
    values = np.empty(members)
    strays = np.empty(members, np.bool_)
    unlikely = margin(UNLIKELY, units, limits)
    absurd = margin(ABSURD, units, limits)
    for i in _odd_rows(z, used, limits.stray):
        answers = 0
        for k in range(members):
            values[answers] = z[k, 0, i]
            answers += used[k, i]
        middle = _middle(values, answers)
        for a in range(answers):
            values[a] = abs(values[a] - middle)
        spread = _middle(values, answers)
        growth = min(1 + _outside(middle, limits), MOST_GROWTH)
        count = 0
        anchored = False  # whether some answer lies in the fitted range
        for k in range(members):
            limit = max(limits.stray[k] * growth, TIMES_RARE * spread)
            # A majority that has left the fitted range is followed, without those left behind.
            if _outside(z[k, 0, i], limits) >= _outside(middle, limits) or leeway[k] == np.inf:
                limit += leeway[k]
            strays[k] = used[k, i] and abs(z[k, 0, i] - middle) > limit
            count += strays[k]
            anchored |= used[k, i] and _outside(z[k, 0, i], limits) < unlikely
        for k in range(members):
            outside = _outside(z[k, 0, i], limits) - leeway[k]
            if anchored and _outside(middle, limits) > absurd:
                used[k, i] &= outside < unlikely
            elif strays[k] and (2 * count < answers or outside > unlikely):
                used[k, i] = False
