"""The row loops of `NumberPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import (
    WIDTH,
    fill,
    if_above,
    larger,
    smaller,
    widen,
)
from consensa._simd.tiles import load, load_wide, store
from consensa.methods.solvers.subsets import lay_weights


@helper
def _level(
    block: np.ndarray, used: np.ndarray, i: int, centre: float, unit: float, low: float, high: float
) -> tuple[Any, Any]:
    """From each row's average in standard units: its height, which is kept within two, and how far
    it lies outside `low` to `high`."""
    (members, rows), total, count = used.shape, widen(0), fill(0)
    for k in range(members):
        on = load(used, k * rows + i, rows - i)
        total += if_above(on, 0, load_wide(block, k * rows + i, rows - i), 0)
        count += on
    average = (total / count - centre) * (1 / unit)
    return smaller(larger(average, -2), 2), average - smaller(larger(average, low), high)


@kernel
def levels(
    block: np.ndarray, used: np.ndarray, centre: float, unit: float, low: float, high: float
) -> np.ndarray:
    """Each row's height and excess."""
    rows = block.shape[2]
    result = np.empty((2, rows))
    for i in range(0, rows, WIDTH):
        height, excess = _level(block, used, i, centre, unit, low, high)
        store(result, i, rows - i, height)
        store(result, rows + i, rows - i, excess)
    return result


@kernel
def pool_numbers(
    block: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    centre: float,
    unit: float,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    """The formula of `NumberPool`."""
    (members, rows), coef, held = used.shape, np.zeros(len(weights) * WIDTH), -1
    for i in range(0, rows, WIDTH):
        held = lay_weights(weights, which, i, held, coef)
        height, excess = _level(block, used, i, centre, unit, low, high)
        n, base, total = rows - i, centre + unit * excess, widen(0)
        for k in range(members):
            u, v = load_wide(coef, k * WIDTH, WIDTH), load_wide(coef, (members + k) * WIDTH, WIDTH)
            own = load_wide(block, k * rows + i, n) - base
            total += if_above(load(used, k * rows + i, n), 0, (u + v * height) * own, 0)
        store(out, i, n, base + unit * load_wide(coef, 2 * members * WIDTH, WIDTH) + total)


@kernel
def number_features(
    block: np.ndarray, used: np.ndarray, centre: float, unit: float, low: float, high: float
) -> np.ndarray:
    """What the coefficients of `pool_numbers` multiply, in standard units."""
    members, _, rows = block.shape
    features = np.empty((2 * members + 1, rows))
    features[-1] = 1
    for i in range(0, rows, WIDTH):
        height, excess = _level(block, used, i, centre, unit, low, high)
        for k in range(members):
            standard = (load_wide(block, k * rows + i, rows - i) - centre) * (1 / unit) - excess
            store(features, k * rows + i, rows - i, standard)
            store(features, (members + k) * rows + i, rows - i, standard * height)
    return features
