"""The row loops of `NumberPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one. `frame` is a `pool.Frame` as a plain tuple.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, fill, if_above, larger, smaller, widen
from consensa._simd.tiles import entry, line_start, load, load_wide, prefetch, shelf, store
from consensa.methods.solvers.subsets import lay_weights

AHEAD = 256  # rows
UNIT = 1  # its place in a frame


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
def levels(block: np.ndarray, used: np.ndarray, frame: tuple) -> np.ndarray:
    """Each row's height, origin and reach."""
    members, rows = used.shape
    result = np.empty((3, rows))
    for i in range(0, rows, WIDTH):
        total = widen(0)
        count = fill(0)
        for k in range(members):
            on = load(used, k * rows + i, rows - i)
            total += if_above(on, 0, load_wide(block, k * rows + i, rows - i), 0)
            count += on
        height, origin, reach = _level(total / count, frame)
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
    """The formula of `NumberPool`. Says whether any result is NaN, or is below `least` though none
    of its row's answers is."""
    members, rows = used.shape
    coef = shelf(2 * len(weights)).view(np.float64)
    starts = np.empty(members, np.intp)
    for k in range(members):
        starts[k] = line_start(block, addresses, k, rows)
    unusual = False
    stop = 0
    while stop < rows:
        first = stop
        stop = lay_weights(weights, which, first, rows, coef)
        count = all_u = all_v = widen(0)
        for k in range(members):
            on = load(used, k * rows + first, rows - first)
            count += on
            all_u += on * load_wide(coef, k * WIDTH, WIDTH)
            all_v += on * load_wide(coef, (members + k) * WIDTH, WIDTH)
        everyone = not any_above(members, count)
        offset = frame[UNIT] * load_wide(coef, 2 * members * WIDTH, WIDTH)
        for i in range(first, stop, WIDTH):
            n = rows - i
            total = by_u = by_v = lowest = widen(0)
            for k in range(members):
                own = load_wide(block, entry(starts, k) + i, n)
                prefetch(block, entry(starts, k) + i + AHEAD)
                prefetch(block, entry(starts, k) + i + AHEAD + WIDTH // 2)
                if not everyone:
                    own = if_above(load(used, k * rows + i, n), 0, own, 0)
                total += own
                lowest = smaller(own, lowest)
                by_u += load_wide(coef, k * WIDTH, WIDTH) * own
                by_v += load_wide(coef, (members + k) * WIDTH, WIDTH) * own
            height, origin, reach = _level(total / count, frame)
            result = (by_u - all_u * origin) + height * (by_v - all_v * origin)
            result += origin + reach * offset
            store(out, i, n, result)
            if n < WIDTH:
                result = load_wide(out, i, n)
            unusual |= any_above(if_above(least, lowest, -np.inf, widen(least)), result)
    return unusual
