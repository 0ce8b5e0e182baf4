"""From class scores to probabilities, and to the log-loss's slopes. Rows are the last axis."""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import (
    WIDTH,
    fill,
    floor,
    if_above,
    interleave,
    larger,
    power_of_two,
    widen,
)
from consensa._simd.tiles import entry, get, load, prefetch, put, shelf, store


@helper
def _exp(x: Any) -> Any:
    """An exponential of lanes that are at most 0, good to 1e-5."""
    power = larger(x, -80) * 1.44269504
    whole = floor(power + 0.5)
    r = (power - whole) * 0.69314718
    series = 1 + r * (1 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return series * power_of_two(whole)


@helper
def exponentiate(scores: np.ndarray, classes: int) -> Any:
    """Replace shelved scores by exponentials of which the largest is 1, and return their sum."""
    top, total = get(scores, 0), widen(0)
    for c in range(1, classes):
        top = larger(top, get(scores, c))
    for c in range(classes):
        put(scores, c, _exp(get(scores, c) - top))
        total += get(scores, c)
    return total


@helper
def normalise(
    scores: np.ndarray, classes: int, total: Any, work: np.ndarray, i: int, out: np.ndarray
) -> None:
    """One tile's shelved values over their total, into the rows of `out` from `i` on."""
    rows = len(out)
    scale = 1 / total
    if classes == 2:
        early, late = interleave(scale * get(scores, 0), scale * get(scores, 1))
        store(out, 2 * i, 2 * (rows - i), early)
        store(out, 2 * i + WIDTH, 2 * (rows - i) - WIDTH, late)
        return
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
        normalise(tile, classes, exponentiate(tile, classes), work, i, out)


def softmax_rows(scores: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The same from scores that are (rows, classes)."""
    out = np.empty(scores.shape) if out is None else out
    softmax(scores.T.astype(np.float32, order="C"), out)
    return out


@helper
def add_tables(
    tables: np.ndarray, inputs: np.ndarray, first: int, count: int, classes: int, sums: np.ndarray
) -> None:
    """Add the product of shelved inputs and a table, (inputs, classes padded to a multiple of
    five), to shelved sums. Five sums at a time hide each other's latency."""
    padded = tables.shape[-1]
    for c in range(0, classes if count else 0, 5):
        a0 = a1 = a2 = a3 = a4 = fill(0)
        for d in range(count):
            x, e = get(inputs, first + d), d * padded + c
            a0, a1 = a0 + entry(tables, e) * x, a1 + entry(tables, e + 1) * x
            a2, a3 = a2 + entry(tables, e + 2) * x, a3 + entry(tables, e + 3) * x
            a4 += entry(tables, e + 4) * x
        for j, total in enumerate((a0, a1, a2, a3, a4)):
            if c + j < classes:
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
    scores, errors, kept = shelf(classes), shelf(4 * classes), shelf(4 * count)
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
            add_tables(table, kept, tile * count, count, classes, scores)
            scale = fill(1 / exponentiate(scores, classes))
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
