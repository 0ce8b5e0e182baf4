"""The methods' row loops. Rows are the last axis, and `weights` has one column or one per row."""

from typing import Any

import numpy as np

from consensa.jit import kernel
from consensa.lanes import (
    WIDTH,
    fill,
    floor,
    high_bits,
    if_above,
    larger,
    mantissa,
    power_of_two,
    smaller,
    sqrt,
    widen,
)
from consensa.tiles import entry, get, load, load_wide, prefetch, put, shelf, store

f32 = np.float32
FLOOR = 1e-4  # added to a probability before its logarithm, so that no member has a veto


@kernel
def _exp(x: Any) -> Any:
    """An exponential of lanes that are at most 0, good to 1e-5."""
    power = larger(x, -80) * 1.44269504
    whole = floor(power + 0.5)
    r = (power - whole) * 0.69314718
    series = 1 + r * (1 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return series * power_of_two(whole)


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
def _normalise(scores: np.ndarray, work: np.ndarray, i: int, out: np.ndarray) -> None:
    """The softmax of one tile's shelved scores, into the rows of `out` from `i` on."""
    (rows, classes), top, total = out.shape, get(scores, 0), widen(0)
    for c in range(1, classes):
        top = larger(top, get(scores, c))
    for c in range(classes):
        put(scores, c, _exp(get(scores, c) - top))
        total += get(scores, c)
    scale = 1 / total
    for c in range(classes):
        store(work, c * WIDTH, WIDTH, scale * get(scores, c))
        for lane in range(min(WIDTH, rows - i)):
            out[np.uint64(i + lane), c] = entry(work, c * WIDTH + lane)


@kernel
def softmax(scores: np.ndarray, out: np.ndarray) -> None:
    """From scores, (classes, rows), to `out`, (rows, classes)."""
    classes, rows = scores.shape
    tile, work = shelf(classes), np.empty(classes * WIDTH)
    for i in range(0, rows, WIDTH):
        for c in range(classes):
            put(tile, c, load(scores, c * rows + i, rows - i))
        _normalise(tile, work, i, out)


@kernel
def _log(p: Any) -> Any:
    """`log(p + FLOOR)` on lanes, good to 1e-4. A float's bits, read as a whole number, are nearly
    its logarithm, and a polynomial in the mantissa gives the rest."""
    m = mantissa(p + FLOOR)
    rest = -89.078325 + m * (2.1280295 + m * (-1.4699446 + m * (0.44718053 + m * -0.056572054)))
    return high_bits(p + FLOOR, 0) * (0.69314718 / 2**23) + rest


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
    rows = weights.shape[1]
    return widen(entry(weights, d)) if rows == 1 else load_wide(weights, d * rows + i, n)


@kernel
def pool(block: np.ndarray, weights: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """The class formula of `Pool`. `tables` are (members + 1, class, class padded to a multiple of
    five), transposed. Unlike BLAS, this rounds a row the same way wherever the row stands."""
    members, classes, rows = block.shape
    own, padded, last = (4 if len(tables) else 2) * members, tables.shape[2], members * classes
    coef, sums, roots = shelf(4 * members + classes), shelf(classes + 4), shelf(last + classes)
    work, entries = np.empty(classes * WIDTH), last + classes * weights[3 * members : own].any()
    coef[:] = sums[:] = 0
    for i in range(0, rows, WIDTH):
        n = rows - i
        for d in range(len(weights) if i == 0 or weights.shape[1] > 1 else 0):
            place = d if d < own else d - own + 4 * members
            store(coef, place * WIDTH, WIDTH, _weight(weights, d, i, n))
        for c in range(classes):
            logs, linear, shared = get(coef, 4 * members + c), fill(0), fill(0)
            for k in range(members):
                d = k * classes + c
                p = load(block, d * rows + i, n)
                prefetch(block, d * rows + i + WIDTH)
                root = sqrt(p)
                logs += get(coef, k) * _log(p)
                linear += get(coef, members + k) * root
                put(roots, d, get(coef, 2 * members + k) * root)
                shared += get(coef, 3 * members + k) * root
            put(sums, c, logs + linear)
            prefetch(out, i * classes + c * WIDTH)
            prefetch(out, i * classes + c * WIDTH + WIDTH // 2)
            put(roots, last + c, shared)
        for c in range(0, classes if len(tables) else 0, 5):  # five sums hide each other's latency
            a0 = a1 = a2 = a3 = a4 = fill(0)
            for d in range(entries):
                root, e = get(roots, d), d * padded + c
                a0, a1 = a0 + entry(tables, e) * root, a1 + entry(tables, e + 1) * root
                a2, a3 = a2 + entry(tables, e + 2) * root, a3 + entry(tables, e + 3) * root
                a4 += entry(tables, e + 4) * root
            for j, total in enumerate((a0, a1, a2, a3, a4)):
                put(sums, c + j, get(sums, c + j) + total)
        _normalise(sums, work, i, out)


@kernel
def _level(
    block: np.ndarray, used: np.ndarray, i: int, centre: float, unit: float, low: float, high: float
) -> tuple[Any, Any]:
    """From each row's average in standard units: its height, which is kept within two, and how far
    it lies outside `low` to `high`."""
    (members, rows), total, count = used.shape, widen(0), fill(0)
    for k in range(members):
        on = load(used, k * rows + i, rows - i)
        total += if_above(on, 0, load_wide(block, k * rows + i, rows - i), 0)
        count += on
    average = (total / count - centre) * (1 / unit)
    return smaller(larger(average, -2), 2), average - smaller(larger(average, low), high)


@kernel
def levels(
    block: np.ndarray, used: np.ndarray, centre: float, unit: float, low: float, high: float
) -> np.ndarray:
    """Each row's height and excess."""
    rows = block.shape[2]
    result = np.empty((2, rows))
    for i in range(0, rows, WIDTH):
        height, excess = _level(block, used, i, centre, unit, low, high)
        store(result, i, rows - i, height)
        store(result, rows + i, rows - i, excess)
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
    for i in range(0, rows, WIDTH):
        height, excess = _level(block, used, i, centre, unit, low, high)
        n, base, total = rows - i, centre + unit * excess, widen(0)
        for k in range(members):
            weight = _weight(weights, k, i, n) + _weight(weights, members + k, i, n) * height
            total += weight * (load_wide(block, k * rows + i, n) - base)
        store(out, i, n, base + unit * _weight(weights, 2 * members, i, n) + total)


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
