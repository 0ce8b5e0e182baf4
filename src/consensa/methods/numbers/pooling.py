"""The row loops of `NumberPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one. `frame` is a `pool.Frame` as an array.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, fill, if_above, larger, smaller, widen
from consensa._simd.tiles import entry, load, load_wide, store
from consensa.methods.solvers.subsets import lay_weights

CENTRE, UNIT, LOW, HIGH, SMALLEST = range(5)


@helper
def _level(block: np.ndarray, used: np.ndarray, i: int, frame: np.ndarray) -> tuple[Any, Any, Any]:
    """The height, the origin and the reach of a tile's rows."""
    members, rows = used.shape
    total = widen(0)
    count = fill(0)
    for k in range(members):
        on = load(used, k * rows + i, rows - i)
        total += if_above(on, 0, load_wide(block, k * rows + i, rows - i), 0)
        count += on
    mean = total / count
    centre = entry(frame, CENTRE)
    unit = entry(frame, UNIT)
    standard = (mean - centre) * (1 / unit)
    excess = standard - smaller(larger(standard, entry(frame, LOW)), entry(frame, HIGH))
    reach = widen(1)
    if entry(frame, SMALLEST):
        reach = smaller(larger(mean, 0 - mean) * (1 / entry(frame, SMALLEST)), 1)
    return smaller(larger(standard, -2), 2), reach * centre + unit * excess, reach


@kernel
def levels(block: np.ndarray, used: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Each row's height, origin and reach."""
    rows = block.shape[2]
    result = np.empty((3, rows))
    for i in range(0, rows, WIDTH):
        height, origin, reach = _level(block, used, i, frame)
        store(result, i, rows - i, height)
        store(result, rows + i, rows - i, origin)
        store(result, 2 * rows + i, rows - i, reach)
    return result


@kernel
def pool_numbers(
    block: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    frame: np.ndarray,
    out: np.ndarray,
) -> bool:
    """The formula of `NumberPool`. Says whether any result is negative."""
    members, rows = used.shape
    coef = np.empty(len(weights) * WIDTH)
    held = -1
    lowest = widen(0)
    for i in range(0, rows, WIDTH):
        n = rows - i
        held = lay_weights(weights, which, i, held, coef)
        height, origin, reach = _level(block, used, i, frame)
        total = entry(frame, UNIT) * reach * load_wide(coef, 2 * members * WIDTH, WIDTH)
        for k in range(members):
            u = load_wide(coef, k * WIDTH, WIDTH)
            v = load_wide(coef, (members + k) * WIDTH, WIDTH)
            own = load_wide(block, k * rows + i, n) - origin
            total += if_above(load(used, k * rows + i, n), 0, (u + v * height) * own, 0)
        total += origin
        store(out, i, n, total)
        lowest = smaller(total, lowest)  # which skips the NaN of lanes past the last row
    return any_above(0, lowest)
