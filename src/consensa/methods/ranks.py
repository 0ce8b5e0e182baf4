"""Plain averages of each row's answers. Blocks are (members, classes, rows)."""

from functools import cache

import numpy as np

from consensa._simd.jit import kernel
from consensa._simd.lanes import WIDTH, fill, floor, if_above, larger, smaller, widen
from consensa._simd.tiles import load, load_wide, store


def trimmed_means(block: np.ndarray, used: np.ndarray, share: float) -> np.ndarray:
    """The mean, (classes, rows), without this share of the answers at either end, rounded down.
    The middle one or two always stay."""
    return _trim_tiles(block, used, _network(len(block)), share)


def means(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return (block * used[:, None]).sum(0) / used.sum(0)


def medians(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return trimmed_means(block, used, 0.5)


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


@kernel
def _trim_tiles(block: np.ndarray, used: np.ndarray, pairs: np.ndarray, share: float) -> np.ndarray:
    members, classes, rows = block.shape
    result = np.empty((classes, rows))
    tile = np.empty(members * WIDTH)
    for i in range(0, rows, WIDTH):
        n = rows - i
        count = fill(0)
        for k in range(members):
            count += load(used, k * rows + i, n)
        # The small term keeps a whole product, such as 0.2 of 5, from rounding down.
        cut = floor(smaller(count * share + 1e-4, (count - 1) * 0.5))
        for c in range(classes):
            for k in range(members):
                own = load_wide(block, (k * classes + c) * rows + i, n)
                store(tile, k * WIDTH, WIDTH, if_above(load(used, k * rows + i, n), 0, own, np.inf))
            for j in range(len(pairs)):
                a = load_wide(tile, pairs[j, 0], WIDTH)
                b = load_wide(tile, pairs[j, 1], WIDTH)
                store(tile, pairs[j, 0], WIDTH, smaller(a, b))
                store(tile, pairs[j, 1], WIDTH, larger(a, b))
            total = widen(0)
            for k in range(members):
                inside = smaller(k + 1 - cut, count - cut - k)
                total += if_above(inside, 0, load_wide(tile, k * WIDTH, WIDTH), 0)
            store(result, c * rows + i, n, total / (count - 2 * cut))
    return result
