"""Find wild numbers, each row by itself. All values here are in standard units."""

from typing import NamedTuple

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import larger, smaller
from consensa._utils.order import median, quantiles
from consensa.health.units import Units

RARE = 0.99  # the quantile of a member's distances from the median that its limit starts from
TIMES_RARE = 5  # a wild value lies so many times further out than that, and than the row's spread
TIMES_USUAL = 20  # caps the limit where wild rows are common enough to show in the quantile
CAP_FLOOR = 10  # a healthy member with a long tail stays under the cap
LEAST_LIMIT = 0.25  # however closely the members agree, a smaller gap does little harm
FEW_ANSWERS = 50  # a member with fewer borrows the others' quantile
MOST_GROWTH = 6  # of the limit, since healthy members part ways on levels that they have not seen
PULL = 3  # a stray draws the mean towards itself, and may lie so many times nearer to it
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
    return _without_wild(units.embed(block), answered, units, limits, None)


def _without_wild(
    z: np.ndarray, answered: np.ndarray, units: Units, limits: Limits, leeway: np.ndarray | None
) -> np.ndarray:
    used = answered.copy()
    mask_outliers(z, used, units, limits, np.zeros(len(z)) if leeway is None else leeway)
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
    used = _without_wild(z, answered, units, limits, leeway)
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
def _outside(value: float, limits: Limits) -> float:
    return larger(larger(value - limits.high, limits.low - value), 0.0)


@kernel
def mask_outliers(
    z: np.ndarray, used: np.ndarray, units: Units, limits: Limits, leeway: np.ndarray
) -> bool:
    """Take wild numbers out of `used`, and say whether there were any. `leeway` is what each
    member is allowed on top. Two quick tests spare most rows their median."""
    members, rows = used.shape
    low, high = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for i in range(rows):
        low[i], high[i] = np.inf, -np.inf
    least = np.inf
    for k in range(members):
        least = smaller(limits.stray[k], least)
        for i in range(rows):
            own, lowest, highest = z[k, 0, i], low[i], high[i]
            low[i] = own if used[k, i] & (own < lowest) else lowest
            high[i] = own if used[k, i] & (own > highest) else highest
    wide = False
    for i in range(rows):
        wide |= high[i] - low[i] > least
    if not wide:
        return False
    values = np.empty(members, np.float32)
    found = False
    for i in range(rows):
        if high[i] - low[i] > least and _has_stray(z[:, 0, i], used[:, i], limits):
            found |= _mask_row(z[:, 0, i], used[:, i], units, limits, leeway, values)
    return found


@helper
def _has_stray(z: np.ndarray, used: np.ndarray, limits: Limits) -> bool:
    """Whether some answer is far from the row's mean, and beyond its limit from half of them."""
    members = len(z)
    total, answers = 0.0, 0
    for k in range(members):
        total += z[k] * used[k]
        answers += used[k]
    for k in range(members):
        limit = limits.stray[k]
        if used[k] and PULL * abs(z[k] * answers - total) > limit * answers:
            above = below = 0
            for j in range(members):
                above += used[j] & (z[j] - z[k] > limit)
                below += used[j] & (z[k] - z[j] > limit)
            if 2 * above >= answers or 2 * below >= answers:
                return True
    return False


@helper
def _mask_row(
    z: np.ndarray,
    used: np.ndarray,
    units: Units,
    limits: Limits,
    leeway: np.ndarray,
    values: np.ndarray,
) -> bool:
    """A number is wild if it lies much further from the row's median than that member ever did, and
    than the others do on this row. Without a believable majority, the fitted range decides."""
    members = len(z)
    unlikely = margin(UNLIKELY, units, limits)
    answers = 0
    for k in range(members):
        values[answers] = z[k]
        answers += used[k]
    middle = _middle(values, answers)
    for a in range(answers):
        values[a] = abs(values[a] - middle)
    spread = _middle(values, answers)
    growth = smaller(1 + _outside(middle, limits), float(MOST_GROWTH))
    strays = values
    count = 0
    anchored = False  # whether some answer lies in the fitted range
    for k in range(members):
        limit = larger(limits.stray[k] * growth, TIMES_RARE * spread) + leeway[k]
        strays[k] = used[k] and abs(z[k] - middle) > limit
        count += strays[k] > 0
        anchored |= used[k] and _outside(z[k], limits) < unlikely
    left = 0
    for k in range(members):
        outside = _outside(z[k], limits) - leeway[k]
        if anchored and _outside(middle, limits) > margin(ABSURD, units, limits):
            used[k] &= outside < unlikely
        elif strays[k] and (2 * count < answers or outside > unlikely):
            used[k] = False
        left += used[k]
    return left < answers
