"""The methods' row loops. Rows are the last axis, and `weights` has one column or one per row."""

from typing import Any

import numpy as np

from consensa.jit import kernel
from consensa.lanes import WIDTH, exponent, fill, load, mantissa, sqrt, store

f32 = np.float32
FLOOR = 1e-4  # added to a probability before its logarithm, so that no member has a veto


@kernel
def _exp(x: np.float32) -> np.float32:
    """An exponential of x <= 0, good to 1e-5."""
    power = max(x, f32(-80)) * f32(1.44269504)
    whole = np.floor(power + f32(0.5))
    r = (power - whole) * f32(0.69314718)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * f32(1 / 120))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
    return series * np.int32((np.int32(whole) + 127) << 23).view(f32)


@kernel
def _spread(weights: np.ndarray, line: np.ndarray) -> None:
    if len(weights) == 1:
        line.fill(weights[0])
    else:
        for i in range(len(line)):
            line[i] = weights[i]


@kernel
def same_on_all_rows(used: np.ndarray) -> bool:
    changes = 0
    for k in range(len(used)):
        line = used[k]
        first = line[0]
        for i in range(len(line)):
            changes |= line[i] ^ first
    return changes == 0


@kernel
def weighted_sum(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    members, classes, rows = block.shape
    total, weight = np.zeros((classes, rows)), np.empty(rows)
    for k in range(members):
        _spread(weights[k], weight)
        for c in range(classes):
            line, own = total[c], block[k, c]
            for i in range(rows):
                line[i] += weight[i] * own[i]
    return total


@kernel
def average(block: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    total = weighted_sum(block, weights)
    for i in range(out.shape[0]):
        for c in range(out.shape[1]):
            out[i, c] = total[c, i]


@kernel
def softmax(scores: np.ndarray, out: np.ndarray) -> None:
    """From float32 scores, (classes, rows), which it overwrites, to `out`, (rows, classes)."""
    classes, rows = scores.shape
    top, total = scores[0].copy(), np.zeros(rows)
    for c in range(1, classes):
        line = scores[c]
        for i in range(rows):
            top[i] = max(top[i], line[i])
    for c in range(classes):
        line = scores[c]
        for i in range(rows):
            line[i] = _exp(line[i] - top[i])
            total[i] += line[i]
    for i in range(rows):
        scale = 1 / total[i]
        for c in range(classes):
            out[i, c] = scores[c, i] * scale


@kernel
def _log(p: Any) -> Any:
    """`log(p + FLOOR)` on lanes, good to 2e-5."""
    t = mantissa(p + FLOOR) - 1
    tail = -0.49190896 + t * (0.28947478 + t * (-0.13606275 + t * 0.03215845))
    return exponent(p + FLOOR) * 0.69314718 + t * (0.99949556 + t * tail)


@kernel
def pool_features(block: np.ndarray) -> np.ndarray:
    """(2, members, classes, rows): logarithms and square roots."""
    members, classes, rows = block.shape
    features = np.empty((2, members, classes, rows), f32)
    for i in range(0, block.size, WIDTH):
        n = min(block.size - i, WIDTH)
        p = load(block, i, n)
        store(features, i, n, _log(p))
        store(features, block.size + i, n, sqrt(p))
    return features


@kernel
def _weight(weights: np.ndarray, d: int, i: int, n: int) -> Any:
    return (
        fill(weights[d, 0]) if weights.shape[1] == 1 else load(weights, d * weights.shape[1] + i, n)
    )


@kernel
def pool(block: np.ndarray, weights: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """The class formula of `Pool`. `tables` are (members + 1, class, class padded to a multiple of
    five), transposed. Unlike BLAS, this rounds a row the same way wherever the row stands."""
    members, classes, rows = block.shape
    scores, views = np.empty((classes, rows), f32), 4 if len(tables) else 2
    sums, roots = (
        np.zeros((classes + 4) * WIDTH, f32),
        np.empty((members + 1) * classes * WIDTH, f32),
    )
    entries = tables.reshape(len(tables) * classes, tables.shape[2])
    last, offsets = members * classes, len(weights) > views * members
    for i in range(0, rows, WIDTH):
        n = rows - i
        for c in range(classes):
            start = _weight(weights, views * members + c, i, n) if offsets else fill(0)
            store(sums, c * WIDTH, WIDTH, start)
            store(roots, (last + c) * WIDTH, WIDTH, fill(0))
        for k in range(members):
            u, v = _weight(weights, k, i, n), _weight(weights, members + k, i, n)
            s = _weight(weights, 2 * members + k, i, n) if len(tables) else fill(0)
            t = _weight(weights, 3 * members + k, i, n) if len(tables) else fill(0)
            for c in range(classes):
                p, at = load(block, (k * classes + c) * rows + i, n), (last + c) * WIDTH
                root = sqrt(p)
                store(sums, c * WIDTH, WIDTH, load(sums, c * WIDTH, WIDTH) + u * _log(p) + v * root)
                store(roots, (k * classes + c) * WIDTH, WIDTH, s * root)
                store(roots, at, WIDTH, load(roots, at, WIDTH) + t * root)
        for c in range(0, classes if len(tables) else 0, 5):  # five sums hide each other's latency
            a0, a1, a2, a3, a4 = fill(0), fill(0), fill(0), fill(0), fill(0)
            for d in range(len(entries)):
                root, e = load(roots, d * WIDTH, WIDTH), entries[d, c:]
                a0, a1 = a0 + e[0] * root, a1 + e[1] * root
                a2, a3 = a2 + e[2] * root, a3 + e[3] * root
                a4 += e[4] * root
            for j, total in enumerate((a0, a1, a2, a3, a4)):
                store(sums, (c + j) * WIDTH, WIDTH, load(sums, (c + j) * WIDTH, WIDTH) + total)
        for c in range(classes):
            store(scores, c * rows + i, n, load(sums, c * WIDTH, WIDTH))
    softmax(scores, out)


@kernel
def levels(
    block: np.ndarray, used: np.ndarray, centre: float, unit: float, low: float, high: float
) -> np.ndarray:
    """From each row's average in standard units: its height, which is kept within two, and how far
    it lies outside `low` to `high`."""
    members, _, rows = block.shape
    result = np.zeros((2, rows))
    total, count = result[0], result[1]
    for k in range(members):
        own, answered = block[k, 0], used[k]
        for i in range(rows):
            total[i] += own[i] if answered[i] else 0.0
            count[i] += answered[i]
    for i in range(rows):
        average = (total[i] / count[i] - centre) / unit
        total[i], count[i] = min(max(average, -2.0), 2.0), average - min(max(average, low), high)
    return result


@kernel
def pool_numbers(
    block: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    centre: float,
    unit: float,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    """The formula of `Pool` for numbers."""
    members, _, rows = block.shape
    found, work = levels(block, used, centre, unit, low, high), np.zeros((3, rows))
    height, base, u, v, total = found[0], found[1], work[0], work[1], work[2]
    for i in range(rows):
        base[i] = centre + unit * base[i]
    for k in range(members):
        _spread(weights[k], u)
        _spread(weights[members + k], v)
        own = block[k, 0]
        for i in range(rows):
            total[i] += (u[i] + v[i] * height[i]) * (own[i] - base[i])
    _spread(weights[2 * members], u)
    for i in range(rows):
        out[i, 0] = base[i] + unit * u[i] + total[i]


@kernel
def top_class(block: np.ndarray) -> np.ndarray:
    """Each member's most probable class, (members, rows); the first of a tie."""
    members, classes, rows = block.shape
    chosen = np.zeros((members, rows), np.int32)
    for k in range(members):
        top, best = block[k, 0].copy(), chosen[k]
        for c in range(1, classes):
            own = block[k, c]
            for i in range(rows):
                best[i] = c if own[i] > top[i] else best[i]
                top[i] = max(top[i], own[i])
    return chosen


@kernel
def look_up(block: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Replace each member's label by its column in the member's (classes, labels) table."""
    chosen, result = top_class(block), np.empty_like(block)
    for k in range(block.shape[0]):
        for c in range(block.shape[1]):
            line, table, labels = result[k, c], tables[k, c], chosen[k]
            for i in range(len(line)):
                line[i] = table[labels[i]]
    return result
