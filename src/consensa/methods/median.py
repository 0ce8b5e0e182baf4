"""The median."""

from functools import cache

import numpy as np

from consensa._simd.jit import kernel
from consensa._simd.lanes import WIDTH, fill, if_above, larger, smaller
from consensa._simd.tiles import load, load_wide, store
from consensa.methods.rule import Rule


class Median(Rule):
    """The median of the answers; for probabilities, class by class and rescaled to add up to 1."""

    name = "median"

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        low, high = _middle_pair(block, used)
        middle = (low + high) / 2
        if block.shape[1] > 1:
            # Where no class has half of the members behind it, every median is zero.
            split = np.flatnonzero(middle.sum(0) == 0)
            middle[:, split] = (block.take(split, 2) * used[:, None, split]).sum(0)
            middle /= middle.sum(0)
        out[:] = middle.T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        low, high = _middle_pair(block, used)
        return (((block == low) | (block == high)) * (np.abs(low + high) + 1e-12)).sum(1)


def _middle_pair(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return _sort_tiles(block, used, _network(len(block)))


@cache
def _network(size: int) -> np.ndarray:
    """Pairs of places that sort any values when put in order in turn: Batcher's merge exchange."""
    pairs, top = [], 1 << (size - 1).bit_length() >> 1
    bit = top
    while bit:
        reach, wanted, gap = top, 0, bit
        while gap:
            pairs += [(i, i + gap) for i in range(size - gap) if i & bit == wanted]
            reach, wanted, gap = reach >> 1, bit, reach - bit
        bit >>= 1
    return np.array(pairs, np.intp).reshape(-1, 2) * WIDTH


@kernel
def _sort_tiles(block: np.ndarray, used: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The lower and the upper middle answer, (2, classes, rows)."""
    members, classes, rows = block.shape
    middle, tile = np.empty((2, classes, rows)), np.empty(members * WIDTH)
    for i in range(0, rows, WIDTH):
        n, count = rows - i, fill(0)
        for k in range(members):
            count += load(used, k * rows + i, n)
        for c in range(classes):
            for k in range(members):
                own = load_wide(block, (k * classes + c) * rows + i, n)
                store(tile, k * WIDTH, WIDTH, if_above(load(used, k * rows + i, n), 0, own, np.inf))
            for j in range(len(pairs)):
                a, b = load_wide(tile, pairs[j, 0], WIDTH), load_wide(tile, pairs[j, 1], WIDTH)
                store(tile, pairs[j, 0], WIDTH, smaller(a, b))
                store(tile, pairs[j, 1], WIDTH, larger(a, b))
            low = high = load_wide(tile, 0, WIDTH)
            for k in range(1, members // 2 + 1):
                own = load_wide(tile, k * WIDTH, WIDTH)
                low, high = if_above(count, 2 * k, own, low), if_above(count, 2 * k - 1, own, high)
            store(middle, c * rows + i, n, low)
            store(middle, (classes + c) * rows + i, n, high)
    return middle
