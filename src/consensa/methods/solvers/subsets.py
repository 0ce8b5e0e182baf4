"""Which members are in use on which rows, and the weights that follow for a tile."""

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, widen
from consensa._simd.tiles import entry, store


def group_rows(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each subset of members, and each row's subset."""
    members, rows = used.shape
    # Allocating here, and not in the kernel, halves its time to compile.
    words = np.zeros(((members + 63) // 64, rows), np.uint64)
    bits = rows.bit_length() + 1
    slots = np.full(1 << bits, -1, np.int32)
    first = np.empty(rows, np.intp)
    which = np.empty(rows, np.int32)
    count = _group(used, words, np.zeros(rows, np.uint64), bits, slots, first, which)
    return first[:count], which


@kernel
def _group(
    used: np.ndarray,
    words: np.ndarray,
    digests: np.ndarray,
    bits: int,
    slots: np.ndarray,
    first: np.ndarray,
    which: np.ndarray,
) -> int:
    """A hash table of each row's members, packed into `words`. Returns the number of subsets."""
    members, rows = used.shape
    for k in range(members):
        word, on = words[k // 64], used[k]
        for i in range(rows):
            word[i] |= np.uint64(on[i]) << np.uint64(k % 64)
    for word in words:
        for i in range(rows):
            digests[i] = (digests[i] + word[i]) * np.uint64(0x9E3779B97F4A7C15)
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
    return count


@helper
def lay_weights(weights: np.ndarray, which: np.ndarray, i: int, rows: int, laid: np.ndarray) -> int:
    """Put the weights of the tile that begins at row `i` on a shelf. Returns the row up to which
    they hold, in whole tiles or to the end: all those tiles have the same members in use."""
    count, subsets = weights.shape
    subset = entry(which, i) if len(which) else 0
    stop = i if len(which) else rows
    while stop < rows and entry(which, stop) == subset:
        stop += 1
    if stop < min(i + WIDTH, rows):
        for d in range(count):
            for lane in range(min(rows - i, WIDTH)):
                own = entry(weights, d * subsets + entry(which, i + lane))
                laid[np.uint64(d * WIDTH + lane)] = own
        return min(i + WIDTH, rows)
    for d in range(count):
        store(laid, d * WIDTH, WIDTH, widen(entry(weights, d * subsets + subset)))
    return stop if stop == rows else stop - stop % WIDTH
