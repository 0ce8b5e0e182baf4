"""Which members are in use on which rows, and the weights that follow."""

import numpy as np

from consensa._jit import helper, kernel

# Multiplying by 2**64 over the golden ratio spreads keys over the highest bits: Fibonacci hashing.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def group_rows(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each subset of members, and each row's subset."""
    members, rows = used.shape
    # Allocating here, and not in the kernel, halves its time to compile.
    words = np.zeros(((members + 63) // 64, rows), np.uint64)
    bits = rows.bit_length() + 1
    slots = np.full(1 << bits, -1, np.int32)
    first = np.empty(rows, np.intp)
    which = np.empty(rows, np.int32)
    with np.errstate(over="ignore"):  # The hash wraps around, which plain Python would warn of.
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
            digests[i] = (digests[i] + word[i]) * GOLDEN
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
def lay_weights(
    weights: np.ndarray, which: np.ndarray, first: int, rows: int, laid: np.ndarray
) -> None:
    """Give each row of a chunk its own column of weights in `laid`. `weights` have a column for
    each subset of members, and `which` names each row's. It is empty if there is only one subset,
    and then what was laid for the first chunk holds for all."""
    subsets = which[first:]
    for d in range(len(weights)):
        if len(which):
            for i in range(rows):
                laid[d, i] = weights[d, np.uint32(subsets[i])]
        elif first == 0:
            laid[d] = weights[d, 0]
