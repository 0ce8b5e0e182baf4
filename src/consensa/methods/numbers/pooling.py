"""The row loops of `NumberPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one. `frame` is a `pool.Frame` as a plain tuple.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, fill, if_above, larger, smaller, widen
from consensa._simd.tiles import entry, line_start, load, load_wide, shelf, store
from consensa.methods.solvers.subsets import lay_weights

UNIT = 1  # its place in a frame


@kernel
def _starts(block: np.ndarray, addresses: np.ndarray, used: np.ndarray) -> np.ndarray:
    members, rows = used.shape
    starts = np.empty(members, np.intp)
    for k in range(members):
        starts[k] = line_start(block, addresses, k, rows)
    return starts


@helper
def _count(used: np.ndarray, i: int) -> Any:
    members, rows = used.shape
    count = fill(0)
    for k in range(members):
        count += load(used, k * rows + i, rows - i)
    return count


@helper
def _mean(block: np.ndarray, starts: np.ndarray, used: np.ndarray, i: int, count: Any, everyone: bool) -> Any:
    members, rows = used.shape
    total = widen(0)
    for k in range(members):
        own = load_wide(block, entry(starts, k) + i, rows - i)
        total += own if everyone else if_above(load(used, k * rows + i, rows - i), 0, own, 0)
    return total / count


@helper
def _level(mean: Any, frame: tuple) -> tuple[Any, Any, Any]:
    """The height, the origin and the reach of a tile's rows."""
    centre, unit, low, high, smallest = frame
    standard = (mean - centre) * (1 / unit)
    excess = standard - smaller(larger(standard, low), high)
    reach = widen(1)
    if smallest:
        reach = smaller(larger(mean, 0 - mean) * (1 / smallest), 1)
    return smaller(larger(standard, -2), 2), reach * centre + unit * excess, reach


@kernel
def levels(block: np.ndarray, addresses: np.ndarray, used: np.ndarray, frame: tuple) -> np.ndarray:
    """Each row's height, origin and reach."""
    rows = block.shape[2]
    starts = _starts(block, addresses, used)
    result = np.empty((3, rows))
    for i in range(0, rows, WIDTH):
        height, origin, reach = _level(_mean(block, starts, used, i, _count(used, i), False), frame)
        store(result, i, rows - i, height)
        store(result, rows + i, rows - i, origin)
        store(result, 2 * rows + i, rows - i, reach)
    return result


@kernel
def pool_numbers(
    block: np.ndarray,
    addresses: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    frame: tuple,
    least: float,
    out: np.ndarray,
) -> bool:
    """The formula of `NumberPool`. Says whether any result is NaN or below `least`."""
    members, rows = used.shape
    coef = shelf(2 * len(weights)).view(np.float64)
    starts = _starts(block, addresses, used)
    unusual = False
    stop = 0
    while stop < rows:
        first = stop
        stop = lay_weights(weights, which, first, rows, coef)
        count = _count(used, first)
        everyone = not any_above(members, count)
        offset = frame[UNIT] * load_wide(coef, 2 * members * WIDTH, WIDTH)
        for i in range(first, stop, WIDTH):
            n = rows - i
            height, origin, reach = _level(_mean(block, starts, used, i, count, everyone), frame)
            total = reach * offset
            for k in range(members):
                u = load_wide(coef, k * WIDTH, WIDTH)
                v = load_wide(coef, (members + k) * WIDTH, WIDTH)
                own = load_wide(block, entry(starts, k) + i, n) - origin
                if not everyone:
                    own = if_above(load(used, k * rows + i, n), 0, own, 0)
                total += (u + v * height) * own
            total += origin
            store(out, i, n, total)
            unusual |= any_above(least, total if n >= WIDTH else load_wide(out, i, n))
    return unusual
