"""Find wild numbers, each row by itself. All values here are in standard units."""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place
from consensa._simd.lanes import WIDTH, absolute, any_above, fill, if_above, larger, smaller
from consensa._simd.tiles import count_tiles, entry, get, load, put
from consensa._utils.order import median, quantiles
from consensa.health.chunks import Chunk, marks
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
    members, rows = answered.shape
    used = answered.copy()
    chunk = Chunk(0, rows, None, False, False)
    leeway = np.zeros(members) if leeway is None else leeway
    shelf = np.empty((2 * members + 1) * WIDTH, np.float32)
    mask_outliers(z, used, chunk, units, limits, leeway, shelf)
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
    return max(value - limits.high, limits.low - value, 0.0)


@in_place
def mask_outliers(
    z: np.ndarray,
    used: np.ndarray,
    chunk: Chunk,
    units: Units,
    limits: Limits,
    leeway: np.ndarray,
    shelf: np.ndarray,
) -> bool:
    """Take wild numbers out of `used`, and say whether there were any. `leeway` is what each
    member is allowed on top.

    A row is worth a median only if someone is far from its mean, and beyond its own limit from
    half the rest.
    """
    members, _, length = z.shape
    flags = shelf[members * WIDTH :]
    values = flags[WIDTH:]
    least = fill(np.inf)
    for k in range(members):
        least = smaller(least, entry(limits.stray, k))
    found = False
    for t in range(count_tiles(chunk.rows)):
        i = t * WIDTH
        n = chunk.rows - i
        low = high = load(z, i, n)
        for k in range(1, members):
            low = smaller(load(z, k * length + i, n), low)
            high = larger(load(z, k * length + i, n), high)
        if not any_above(high - low, least):
            continue
        total = count = odd = fill(0)
        for k in range(members):
            put(shelf, k, marks(used, k, chunk, t))
            total += get(shelf, k) * load(z, k * length + i, n)
            count += get(shelf, k)
        for k in range(members):
            own = load(z, k * length + i, n)
            limit = entry(limits.stray, k)
            gap = absolute(own * count - total) * get(shelf, k)
            least_gap = count * (limit / PULL)
            above = below = fill(0)
            for j in range(members if any_above(gap, least_gap) else 0):
                apart = load(z, j * length + i, n) - own
                above += if_above(apart, limit, get(shelf, j), 0)
                below += if_above(-limit, apart, get(shelf, j), 0)
            odd += if_above(gap, least_gap, if_above(count, 2 * larger(above, below), 0, 1), 0)
        put(flags, 0, odd)
        for lane in range(min(n, WIDTH) if any_above(odd, 0) else 0):
            if flags[lane]:
                row = used[:, chunk.first + i + lane]
                found |= _mask_row(z[:, 0, i + lane], row, units, limits, leeway, values)
    return found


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
    growth = min(1 + _outside(middle, limits), MOST_GROWTH)
    strays = values
    count = 0
    anchored = False  # whether some answer lies in the fitted range
    for k in range(members):
        limit = max(limits.stray[k] * growth, TIMES_RARE * spread)
        # A majority that has left the fitted range is followed, without those left behind.
        if _outside(z[k], limits) >= _outside(middle, limits) or leeway[k] == np.inf:
            limit += leeway[k]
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
