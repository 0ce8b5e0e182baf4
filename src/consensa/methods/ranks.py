"""Plain averages of each row's answers. Blocks are (members, classes, rows)."""

from functools import cache
from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, fill, floor, if_above, larger, smaller, widen
from consensa._simd.tiles import entry, load, load_wide, shelf, store


def trimmed_means(block: np.ndarray, used: np.ndarray, share: float) -> np.ndarray:
    """The mean, (classes, rows), without this share of the answers at either end, rounded down.
    The middle one or two always stay."""
    return _trim_tiles(block, used, _network(len(block)), share)


def means(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return (block * used[:, None]).sum(0) / used.sum(0)


def medians(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return trimmed_means(block, used, 0.5)


def clipped(block: np.ndarray, used: np.ndarray, clip: float) -> np.ndarray:
    """Each number, drawn to within `clip` median deviations of its row's median."""
    if clip == np.inf:
        return block
    return _clip_tiles(block, used, _network(len(block)), float(clip))


@cache
def _network(size: int) -> np.ndarray:
    """Pairs of places that sort any values when put in order in turn: Batcher's merge exchange."""
    pairs = []
    top = 1 << (size - 1).bit_length() >> 1
    bit = top
    while bit:
        reach, wanted, gap = top, 0, bit
        while gap:
            pairs += [(i, i + gap) for i in range(size - gap) if i & bit == wanted]
            reach, wanted, gap = reach >> 1, bit, reach - bit
        bit >>= 1
    return np.array(pairs, np.intp).reshape(-1, 2) * WIDTH


@helper
def _count(used: np.ndarray, i: int) -> Any:
    members, rows = used.shape
    count = fill(0)
    for k in range(members):
        count += load(used, k * rows + i, rows - i)
    return count


@helper
def _shelve(values: Any, used: np.ndarray, k: int, i: int, tile: np.ndarray) -> None:
    """No answer sorts last."""
    rows = used.shape[1]
    on = load(used, k * rows + i, rows - i)
    store(tile, k * WIDTH, WIDTH, if_above(on, 0, values, np.inf))


@helper
def _trim(tile: np.ndarray, members: int, pairs: np.ndarray, count: Any, share: float) -> Any:
    """Sort the shelved answers, and average the inner ones."""
    for j in range(len(pairs)):
        first = entry(pairs, 2 * j)
        second = entry(pairs, 2 * j + 1)
        a = load_wide(tile, first, WIDTH)
        b = load_wide(tile, second, WIDTH)
        store(tile, first, WIDTH, smaller(a, b))
        store(tile, second, WIDTH, larger(a, b))
    # The small term keeps a whole product, such as 0.2 of 5, from rounding down.
    cut = floor(smaller(count * share + 1e-4, (count - 1) * 0.5))
    low = widen(cut)
    high = widen(count - cut)
    place = total = widen(0)
    for k in range(members):
        own = if_above(high, place, load_wide(tile, k * WIDTH, WIDTH), 0)
        total += if_above(low, place, 0, own)
        place += 1
    return total / (high - low)


@kernel
def _trim_tiles(block: np.ndarray, used: np.ndarray, pairs: np.ndarray, share: float) -> np.ndarray:
    members, classes, rows = block.shape
    result = np.empty((classes, rows))
    tile = shelf(2 * members).view(np.float64)
    for i in range(0, rows, WIDTH):
        count = _count(used, i)
        for c in range(classes):
            for k in range(members):
                _shelve(load_wide(block, (k * classes + c) * rows + i, rows - i), used, k, i, tile)
            store(result, c * rows + i, rows - i, _trim(tile, members, pairs, count, share))
    return result


@kernel
def _clip_tiles(block: np.ndarray, used: np.ndarray, pairs: np.ndarray, clip: float) -> np.ndarray:
    members, rows = used.shape
    result = np.empty((members, 1, rows))
    tile = shelf(2 * members).view(np.float64)
    for i in range(0, rows, WIDTH):
        n = rows - i
        count = _count(used, i)
        for k in range(members):
            _shelve(load_wide(block, k * rows + i, n), used, k, i, tile)
        middle = _trim(tile, members, pairs, count, 0.5)
        for k in range(members):
            gap = load_wide(block, k * rows + i, n) - middle
            _shelve(larger(gap, 0 - gap), used, k, i, tile)
        reach = clip * _trim(tile, members, pairs, count, 0.5)
        for k in range(members):
            own = load_wide(block, k * rows + i, n)
            store(result, k * rows + i, n, smaller(larger(own, middle - reach), middle + reach))
    return result
