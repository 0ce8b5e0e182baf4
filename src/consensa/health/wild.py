"""Put outputs in common units, and find wild numbers. Arrays are (members[, classes], rows)."""

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, fill, if_above, larger
from consensa._simd.tiles import lines, load, put, shelf
from consensa.health.layout import CENTRE, LIMIT, REACH, SCALE

f32 = np.float32


@kernel
def embed(block: np.ndarray, start: int, stop: int, units: np.ndarray) -> np.ndarray:
    """Where distances are measured: standard units, or square roots of probabilities."""
    members, classes, _ = block.shape
    z = lines(members * classes, stop - start).reshape(members, classes, stop - start)
    for k in range(members):
        centre, scale = units[k, CENTRE], 1 / units[k, SCALE]
        for c in range(classes):
            line, own = z[k, c], block[k, c, start:stop]
            if classes == 1:
                for i in range(len(line)):
                    line[i] = min(max((own[i] - centre) * scale, -1e12), 1e12)
            else:
                for i in range(len(line)):
                    line[i] = np.sqrt(f32(own[i]))
    return z


@helper
def _middle(values: np.ndarray, count: int) -> float:
    """The median of the first values, or the middle one nearer zero. Sorts them in place."""
    for a in range(1, count):
        value, b = values[a], a
        while b and values[b - 1] > value:
            values[b] = values[b - 1]
            b -= 1
        values[b] = value
    low, high = values[(count - 1) // 2], values[count // 2]
    return low if abs(low) < abs(high) else high


@helper
def _odd_rows(z: np.ndarray, used: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rows on which someone is far from the mean, and beyond its limit from half the rest."""
    (members, rows), lanes, size = used.shape, shelf(1), 0
    found = np.empty(rows, np.intp)
    for i in range(0, rows, WIDTH):
        n, total, count, odd = rows - i, fill(0), fill(0), fill(0)
        for k in range(members):
            on = load(used, k * rows + i, n)
            total, count = total + on * load(z, k * rows + i, n), count + on
        for k in range(members):
            own, limit = load(z, k * rows + i, n), f32(units[k, LIMIT])
            gap = (own * count - total) * load(used, k * rows + i, n)
            gap, least = larger(gap, 0 - gap), count * (limit * f32(1 / 3))
            if any_above(gap, least):
                above = below = fill(0)
                for j in range(members):
                    on, apart = load(used, j * rows + i, n), load(z, j * rows + i, n) - own
                    above += if_above(apart, limit, on, 0)
                    below += if_above(-limit, apart, on, 0)
                odd += if_above(gap, least, if_above(count, 2 * larger(above, below), 0, 1), 0)
        if any_above(odd, 0):
            put(lanes, 0, odd)
            for lane in range(min(n, WIDTH)):
                if lanes[lane]:
                    found[size], size = i + lane, size + 1
    return found[:size]


@kernel
def mask_outliers(z: np.ndarray, used: np.ndarray, units: np.ndarray) -> None:
    """Take wild numbers out of `used`, each row by itself.

    A number is wild if it lies much further from the row's median than that member ever did, and
    than the others do on this row.
    """
    members = len(z)
    values, wild = np.empty(members), np.empty(members, np.bool_)
    for i in _odd_rows(z, used, units):
        answers = 0
        for k in range(members):
            values[answers] = z[k, 0, i]
            answers += used[k, i]
        middle = _middle(values, answers)
        for a in range(answers):
            values[a] = abs(values[a] - middle)
        spread, strays = _middle(values, answers), 0
        for k in range(members):
            # Healthy members part ways on levels that they have not seen.
            limit = units[k, LIMIT] * min(max(1 + abs(middle) - units[k, REACH] / 1.5, 1), 6)
            wild[k] = used[k, i] and abs(z[k, 0, i] - middle) > max(limit, 5 * spread)
            strays += wild[k]
        for k in range(members):
            # Without a believable majority, only a value far outside the fitted range is wild.
            reach = units[k, REACH]
            believed = 2 * strays < answers and abs(middle) < 10 * reach
            if wild[k] and (believed or abs(z[k, 0, i]) > 2 * max(reach, abs(middle))):
                used[k, i] = False
