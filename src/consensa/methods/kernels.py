"""The methods' row loops. Rows are the last axis, and `weights` has one column or one per row."""

import numpy as np

from consensa.jit import kernel

f32 = np.float32
FLOOR = 1e-4  # added to a probability before its logarithm, so that no member has a veto


@kernel
def _log(x: np.float32) -> np.float32:
    """A logarithm good to 1e-6 that, unlike the library's, runs on vector instructions."""
    bits = np.int32(f32(x).view(np.int32) - 0x3F3504F3)
    exponent = np.int32(bits >> 23)
    mantissa = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(f32)
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    series = f32(2) + t * t * (f32(0.66655850) + t * t * f32(0.41199458))
    return f32(exponent) * f32(0.69314718) + t * series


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
def _views(p: np.float32) -> tuple[np.float32, np.float32]:
    """The two forms in which a pool reads a probability."""
    return _log(p + f32(FLOOR)), np.sqrt(p)


@kernel
def pool_features(block: np.ndarray) -> np.ndarray:
    """(2, members, classes, rows): logarithms and square roots."""
    features = np.empty((2, block.size), f32)
    flat, logs, roots = block.ravel(), features[0], features[1]
    for i in range(len(flat)):
        logs[i], roots[i] = _views(flat[i])
    return features.reshape((2, *block.shape))


@kernel
def _add_product(table: np.ndarray, roots: np.ndarray, scores: np.ndarray) -> None:
    """`scores += table @ roots`, in pieces of two by four that stay in registers. Unlike BLAS, it
    rounds a row the same way wherever that row stands."""
    for c in range(0, len(table), 2):
        first, second = scores[c], scores[c + 1]
        for d in range(0, table.shape[1], 4):
            a0, a1, a2, a3 = table[c, d], table[c, d + 1], table[c, d + 2], table[c, d + 3]
            b0, b1 = table[c + 1, d], table[c + 1, d + 1]
            b2, b3 = table[c + 1, d + 2], table[c + 1, d + 3]
            r0, r1, r2, r3 = roots[d], roots[d + 1], roots[d + 2], roots[d + 3]
            for i in range(len(first)):
                x0, x1, x2, x3 = r0[i], r1[i], r2[i], r3[i]
                first[i] = first[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                second[i] = second[i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3


@kernel
def pool(block: np.ndarray, weights: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """The class formula of `Pool`. `tables` are padded with zeros to multiples of two by four."""
    members, classes, rows = block.shape
    scores, roots = np.zeros((classes + 1, rows), f32), np.zeros((2, classes + 3, rows), f32)
    work, views = np.zeros((4, rows), f32), 4 if len(tables) else 2
    u, v, s, t = work[0], work[1], work[2], work[3]
    for c in range(len(weights) - views * members):
        _spread(weights[views * members + c], scores[c])
    lent = False
    for k in range(members):
        for j in range(views):
            _spread(weights[j * members + k], work[j])
        for c in range(classes):
            score, scaled, own = scores[c], roots[0, c], block[k, c]
            for i in range(rows):
                log, root = _views(own[i])
                score[i] += u[i] * log + v[i] * root
                scaled[i] = s[i] * root
        if len(tables):
            _add_product(tables[k], roots[0], scores)
            if weights.shape[1] > 1 or t[0] != 0:
                lent = True
                for c in range(classes):
                    mixed, own = roots[1, c], block[k, c]
                    for i in range(rows):
                        mixed[i] += t[i] * np.sqrt(own[i])
    if lent:
        _add_product(tables[members], roots[1], scores)
    softmax(scores[:classes], out)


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
