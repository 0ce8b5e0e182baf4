"""The methods' row loops. Rows are the last axis.

`weights` have one column, or one for each row; or, with `which`, the one that it names for each.
"""

from typing import Any

import numpy as np

from consensa.jit import helper, kernel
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
from consensa.tiles import entry, get, lines, load, load_wide, prefetch, put, shelf, store

f32 = np.float32
FLOOR = 1e-4  # added to a probability before its logarithm, so that no member has a veto


@helper
def _exp(x: Any) -> Any:
    """An exponential of lanes that are at most 0, good to 1e-5."""
    power = larger(x, -80) * 1.44269504
    whole = floor(power + 0.5)
    r = (power - whole) * 0.69314718
    series = 1 + r * (1 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return series * power_of_two(whole)


@helper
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
def group_rows(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each subset of members, and each row's subset."""
    members, rows = used.shape
    words, digests = np.zeros(((members + 63) // 64, rows), np.uint64), np.zeros(rows, np.uint64)
    for k in range(members):
        word, on = words[k // 64], used[k]
        for i in range(rows):
            word[i] |= np.uint64(on[i]) << np.uint64(k % 64)
    for word in words:
        for i in range(rows):
            digests[i] = (digests[i] + word[i]) * np.uint64(0x9E3779B97F4A7C15)
    bits = int(np.log2(rows)) + 2
    slots, first, which = (
        np.full(1 << bits, -1, np.int32),
        np.empty(rows, np.intp),
        np.empty(rows, np.int32),
    )
    count = 0
    for i in range(rows):
        slot = np.intp(digests[i] >> np.uint64(64 - bits))
        while slots[slot] >= 0:
            same = True
            for w in range(len(words)):
                same &= words[w, i] == words[w, first[slots[slot]]]
            if same:
                break
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot], first[count], count = count, i, count + 1
        which[i] = slots[slot]
    return first[:count], which


@kernel
def weighted_sum(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    members, classes, rows = block.shape
    total, weight = np.zeros((classes, rows)), np.empty(rows)
    for k in range(members):
        _spread(weights[k], weight)
        for c in range(classes):
            line, own = total[c], block[k, c]
            for i in range(rows):
                line[i] += weight[i] * (own[i] if weight[i] else 0.0)  # it may be infinite
    return total


@kernel
def average(block: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    total = weighted_sum(block, weights)
    for i in range(out.shape[0]):
        for c in range(out.shape[1]):
            out[i, c] = total[c, i]


@helper
def _exponentiate(scores: np.ndarray, classes: int) -> Any:
    """Replace shelved scores by exponentials of which the largest is 1, and return their sum."""
    top, total = get(scores, 0), widen(0)
    for c in range(1, classes):
        top = larger(top, get(scores, c))
    for c in range(classes):
        put(scores, c, _exp(get(scores, c) - top))
        total += get(scores, c)
    return total


@helper
def _normalise(scores: np.ndarray, work: np.ndarray, i: int, out: np.ndarray) -> None:
    """The softmax of one tile's shelved scores, into the rows of `out` from `i` on."""
    rows, classes = out.shape
    scale = 1 / _exponentiate(scores, classes)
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


@helper
def _add_tables(
    tables: np.ndarray, inputs: np.ndarray, first: int, count: int, sums: np.ndarray
) -> None:
    """Add the product of shelved inputs and a table, (inputs, classes padded to a multiple of
    five), to shelved sums. Five sums at a time hide each other's latency."""
    padded = tables.shape[-1]
    for c in range(0, padded if count else 0, 5):
        a0 = a1 = a2 = a3 = a4 = fill(0)
        for d in range(count):
            x, e = get(inputs, first + d), d * padded + c
            a0, a1 = a0 + entry(tables, e) * x, a1 + entry(tables, e + 1) * x
            a2, a3 = a2 + entry(tables, e + 2) * x, a3 + entry(tables, e + 3) * x
            a4 += entry(tables, e + 4) * x
        for j, total in enumerate((a0, a1, a2, a3, a4)):
            put(sums, c + j, get(sums, c + j) + total)


@kernel
def log_loss(
    features: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    coef: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    slopes: np.ndarray,
) -> np.ndarray:
    """The probability of each row's label, where scores are `coef @ features`, the offsets and the
    table's product. Adds the loss's slope in these three, in that order, to the shelf `slopes`."""
    (size, classes, rows), count = features.shape, len(inputs)
    scores, errors, kept = shelf(classes + 4), shelf(4 * classes), shelf(4 * count)
    chances = np.empty(rows)
    scores[:] = 0
    for first in range(0, rows, 4 * WIDTH):
        for tile in range(4):
            i = first + tile * WIDTH
            n, chance = rows - i, fill(0)
            for c in range(classes):
                total = fill(offsets[c])
                for d in range(size):
                    total += entry(coef, d) * load(features, (d * classes + c) * rows + i, n)
                    prefetch(features, (d * classes + c) * rows + i + WIDTH)
                put(scores, c, total)
            for d in range(count):
                put(kept, tile * count + d, load(inputs, d * rows + i, n))
            _add_tables(table, kept, tile * count, count, scores)
            scale = fill(1 / _exponentiate(scores, classes))
            label, counted = load(labels, i, n), load(weight, i, n)
            for c in range(classes):
                p, hit = get(scores, c) * scale, if_above(0.5, (label - c) * (label - c), 1, 0)
                chance, error = chance + hit * p, (p - hit) * counted
                put(errors, 4 * c + tile, error)
                put(slopes, size + c, get(slopes, size + c) + error)
            store(chances, i, n, chance)
            for d in range(size):
                total = get(slopes, d)
                for c in range(classes):
                    feature = load(features, (d * classes + c) * rows + i, n)
                    total += get(errors, 4 * c + tile) * feature
                put(slopes, d, total)
        for d in range(count):  # four tiles share the trip to each of the table's slopes
            x0, x1 = get(kept, d), get(kept, count + d)
            x2, x3 = get(kept, 2 * count + d), get(kept, 3 * count + d)
            for c in range(classes):
                at = size + (d + 1) * classes + c
                total = get(slopes, at) + x0 * get(errors, 4 * c) + x1 * get(errors, 4 * c + 1)
                put(slopes, at, total + x2 * get(errors, 4 * c + 2) + x3 * get(errors, 4 * c + 3))
    return chances


@helper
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
    features = lines(2 * members * classes, rows).reshape(2, members, classes, rows)
    for i in range(0, block.size, WIDTH):
        n = min(block.size - i, WIDTH)
        p = load(block, i, n)
        store(features, i, n, _log(p))
        store(features, block.size + i, n, sqrt(p))
    return features


@helper
def _lay_weights(
    weights: np.ndarray, which: np.ndarray, i: int, held: int, laid: np.ndarray
) -> int:
    """Put the weights of one tile's rows on a shelf, unless it holds them: all those of the subset
    `held`. Returns the subset that it then holds, or -1 for several."""
    count, subsets = weights.shape
    n = min(len(which) - i, WIDTH)
    subset = which[i] if n > 0 else 0
    for lane in range(1, n):
        subset = subset if which[i + lane] == subset else -1
    for d in range(count if subset < 0 or subset != held else 0):
        if subset >= 0:
            store(laid, d * WIDTH, WIDTH, widen(entry(weights, d * subsets + subset)))
        for lane in range(n if subset < 0 else 0):
            laid[np.uint64(d * WIDTH + lane)] = entry(weights, d * subsets + entry(which, i + lane))
    return subset


@kernel
def pool(
    block: np.ndarray, weights: np.ndarray, which: np.ndarray, tables: np.ndarray, out: np.ndarray
) -> None:
    """The class formula of `Pool`. `tables` are (members + 1, class, class padded to a multiple of
    five), transposed. Unlike BLAS, this rounds a row the same way wherever the row stands."""
    members, classes, rows = block.shape
    own, last = (4 if len(tables) else 2) * members, members * classes
    coef, sums, roots = shelf(4 * members + classes), shelf(classes + 4), shelf(last + classes)
    work, held = np.empty(classes * WIDTH), -1
    entries = last + classes * weights[3 * members : own].any() if len(tables) else 0
    coef[:] = sums[:] = 0
    for i in range(0, rows, WIDTH):
        n, held = rows - i, _lay_weights(weights, which, i, held, coef)
        for c in range(classes):
            logs, linear, shared = get(coef, own + c), fill(0), fill(0)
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
        _add_tables(tables, roots, 0, entries, sums)
        _normalise(sums, work, i, out)


@helper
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
    which: np.ndarray,
    centre: float,
    unit: float,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    """The formula of `Pool` for numbers."""
    (members, rows), coef, held = used.shape, np.zeros(len(weights) * WIDTH), -1
    for i in range(0, rows, WIDTH):
        held = _lay_weights(weights, which, i, held, coef)
        height, excess = _level(block, used, i, centre, unit, low, high)
        n, base, total = rows - i, centre + unit * excess, widen(0)
        for k in range(members):
            u, v = load_wide(coef, k * WIDTH, WIDTH), load_wide(coef, (members + k) * WIDTH, WIDTH)
            own = load_wide(block, k * rows + i, n) - base
            total += if_above(load(used, k * rows + i, n), 0, (u + v * height) * own, 0)
        store(out, i, n, base + unit * load_wide(coef, 2 * members * WIDTH, WIDTH) + total)


@kernel
def number_features(
    block: np.ndarray, used: np.ndarray, centre: float, unit: float, low: float, high: float
) -> np.ndarray:
    """What the coefficients of `pool_numbers` multiply, in standard units."""
    members, _, rows = block.shape
    features = np.empty((2 * members + 1, rows))
    features[-1] = 1
    for i in range(0, rows, WIDTH):
        height, excess = _level(block, used, i, centre, unit, low, high)
        for k in range(members):
            standard = (load_wide(block, k * rows + i, rows - i) - centre) * (1 / unit) - excess
            store(features, k * rows + i, rows - i, standard)
            store(features, (members + k) * rows + i, rows - i, standard * height)
    return features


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
