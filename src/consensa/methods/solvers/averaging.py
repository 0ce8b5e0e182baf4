"""Average outputs where they lie, which is three times faster than by way of blocks."""

import numpy as np

from consensa._simd.jit import kernel
from consensa._simd.lanes import WIDTH, any_above, smaller, widen
from consensa._simd.tiles import load_wide, store
from consensa.panel import Panel
from consensa.panel.gather import Values

STEP_VALUES = 40_000  # of the output at a time, which then stay in cache


def plain_mean(panel: Panel, out: np.ndarray) -> bool:
    """Returns False, with `out` spoilt, if the panel is stored in some other way than row by row,
    or at anything that `gather.settle` would have to deal with."""
    (rows, width), members = out.shape, len(panel.members)
    pieces = [p for p in panel.pieces if isinstance(p, Values) and p.data.flags.c_contiguous]
    if not panel.is_plain or len(pieces) not in (1, members):
        return False
    channels = np.concatenate([piece.channels for piece in pieces])
    if not np.array_equal(channels, np.arange(members * width)):
        return False
    arrays = [piece.data for piece in pieces]
    step, share = max(STEP_VALUES // width, 1), 1 / members
    for start in range(0, rows, step):
        total, parts = out[start : start + step], [array[start : start + step] for array in arrays]
        if len(parts) < members:
            negatives = _add_within_rows(parts[0], share, total)
        else:
            negatives = False
            for k in range(0, members, 2):
                pair = parts[k], parts[min(k + 1, members - 1)]
                negatives |= _add_pair(*pair, share, share * (k + 1 < members), k > 0, total)
        if (negatives and width > 1) or not _adds_up(total, 1e-5 * share):
            return False
    return True


@kernel
def _add_pair(
    a: np.ndarray, b: np.ndarray, share_a: float, share_b: float, begun: bool, total: np.ndarray
) -> bool:
    """Two members at once, so that one is read while the other is awaited. Says whether any value
    is negative."""
    lowest = widen(0)
    for i in range(0, total.size, WIDTH):
        n = min(total.size - i, WIDTH)
        x, y = load_wide(a, i, n), load_wide(b, i, n)
        store(total, i, n, load_wide(total, i, n * begun) + share_a * x + share_b * y)
        lowest = smaller(lowest, smaller(x, y))
    return any_above(0, lowest)


@kernel
def _add_within_rows(array: np.ndarray, share: float, total: np.ndarray) -> bool:
    (rows, width), columns, lowest = total.shape, array.shape[1], widen(0)
    for i in range(rows):
        for c in range(0, width, WIDTH):
            found = widen(0)
            for first in range(i * columns + c, (i + 1) * columns, width):
                x = load_wide(array, first, width - c)
                found, lowest = found + share * x, smaller(lowest, x)
            store(total, i * width + c, width - c, found)
    return any_above(0, lowest)


@kernel
def _adds_up(means: np.ndarray, slack: float) -> bool:
    """Whether every row is finite and, for probabilities, sums to one."""
    rows, classes = means.shape
    tidy = True
    for i in range(rows):
        total = 0.0
        for c in range(classes):
            total += means[i, c]
        tidy &= abs(total - 1) < slack if classes > 1 else abs(total) < np.inf
    return tidy
