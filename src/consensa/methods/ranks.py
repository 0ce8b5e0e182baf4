"""Plain averages of each row's answers. Blocks are (members, classes, rows)."""

from functools import cache

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import clip, larger, smaller

CHUNK_ROWS = 192  # So many rows are sorted at a time, which keeps them in the cache.


def trimmed_means(block: np.ndarray, used: np.ndarray, share: float) -> np.ndarray:
    """The mean, (classes, rows), without this share of the answers at either end, rounded down.
    The middle one or two always stay."""
    return _trimmed_means(block, used, _network(len(block)), share)


def means(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return (block * used[:, None]).sum(0) / used.sum(0)


def medians(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    return trimmed_means(block, used, 0.5)


def clipped(block: np.ndarray, used: np.ndarray, deviations: float) -> np.ndarray:
    """Each number, drawn to within so many median deviations of its row's median."""
    if deviations == np.inf:
        return block
    middle = medians(block, used)
    return _draw_in(block, middle[0], float(deviations) * medians(np.abs(block - middle), used)[0])


@cache
def _network(size: int) -> np.ndarray:
    """Pairs of places that sort any values when put in order in turn, so that all rows take the
    same steps. It is Batcher's merge exchange (Knuth, "The Art of Computer Programming", 5.2.2)."""
    pairs = []
    top = 1 << (size - 1).bit_length() >> 1
    bit = top
    while bit:
        reach, wanted, gap = top, 0, bit
        while gap:
            pairs += [(i, i + gap) for i in range(size - gap) if i & bit == wanted]
            reach, wanted, gap = reach >> 1, bit, reach - bit
        bit >>= 1
    return np.array(pairs, np.intp).reshape(-1, 2)


@helper
def _sort(values: np.ndarray, pairs: np.ndarray) -> None:
    """Sort each column."""
    for j in range(len(pairs)):
        low, high = values[pairs[j, 0]], values[pairs[j, 1]]
        for i in range(len(low)):
            low[i], high[i] = smaller(low[i], high[i]), larger(low[i], high[i])


@kernel
def _trimmed_means(
    block: np.ndarray, used: np.ndarray, pairs: np.ndarray, share: float
) -> np.ndarray:
    members, classes, length = block.shape
    result = np.zeros((classes, length))
    for first in range(0, length, CHUNK_ROWS):
        rows = min(CHUNK_ROWS, length - first)
        count, cut, values = np.zeros(rows), np.empty(rows), np.empty((members, rows))
        for k in range(members):
            on = used[k, first:]
            for i in range(rows):
                count[i] += 1.0 if on[i] else 0.0
        for i in range(rows):
            # The small term keeps a whole product, such as 0.2 of 5, from rounding down.
            cut[i] = np.floor(smaller(count[i] * share + 1e-4, (count[i] - 1) / 2))
        for c in range(classes):
            for k in range(members):
                x, on = block[k, c, first:], used[k, first:]
                for i in range(rows):
                    answer = x[i]
                    values[k, i] = answer if on[i] else np.inf  # No answer sorts last.
            _sort(values, pairs)
            mean = result[c, first:]
            for k in range(members):
                for i in range(rows):
                    value = values[k, i]
                    mean[i] += value if (cut[i] <= k) & (k < count[i] - cut[i]) else 0.0
            for i in range(rows):
                mean[i] /= count[i] - 2 * cut[i]
    return result


@kernel
def _draw_in(block: np.ndarray, middle: np.ndarray, reach: np.ndarray) -> np.ndarray:
    members, _, rows = block.shape
    result = np.empty((members, 1, rows))
    for k in range(members):
        for i in range(rows):
            result[k, 0, i] = clip(block[k, 0, i], middle[i] - reach[i], middle[i] + reach[i])
    return result
