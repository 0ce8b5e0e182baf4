"""The row loops of `NumberPool`. `frame` is a `pool.Frame` as a plain tuple."""

import numpy as np

from consensa._jit import kernel
from consensa._jit.maths import clip, smaller
from consensa.methods.solvers.subsets import lay_weights

CHUNK_ROWS = 960  # So many rows are combined at a time, which keeps their sums in the cache.
MOST_HEIGHT = 2.0  # In standard units. Past it, the weights no longer change with the row.


@kernel
def levels(
    block: np.ndarray, used: np.ndarray, frame: tuple, first: int, rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For so many rows from `first` on, and from the mean of each one's answers: its height, the
    origin that its answers are measured from, and the share of the offset that it gets."""
    centre, unit, low, high, smallest = frame
    total, count = np.zeros(rows), np.zeros(rows)
    for k in range(len(used)):
        x, on = block[k, 0, first:], used[k, first:]
        for i in range(rows):
            answer = x[i]
            total[i] += answer if on[i] else 0.0
            count[i] += 1.0 if on[i] else 0.0
    height, origin, reach = np.empty(rows), np.empty(rows), np.empty(rows)
    for i in range(rows):
        mean = total[i] / count[i]
        standard = (mean - centre) * (1 / unit)
        height[i] = clip(standard, -MOST_HEIGHT, MOST_HEIGHT)
        reach[i] = smaller(abs(mean) * (1 / smallest), 1.0) if smallest else 1.0
        origin[i] = reach[i] * centre + unit * (standard - clip(standard, low, high))
    return height, origin, reach


@kernel
def pool_numbers(
    block: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    frame: tuple,
    out: np.ndarray,
) -> None:
    """The formula of `NumberPool`. See `lay_weights` for `weights` and `which`."""
    members, length = used.shape
    unit = frame[1]
    coef = np.empty((len(weights), min(CHUNK_ROWS, length)))
    for first in range(0, length, CHUNK_ROWS):
        rows = min(CHUNK_ROWS, length - first)
        lay_weights(weights, which, first, rows, coef)
        height, origin, reach = levels(block, used, frame, first, rows)
        total = np.zeros(rows)
        for k in range(members):
            x, on = block[k, 0, first:], used[k, first:]
            for i in range(rows):
                term = (coef[k, i] + coef[members + k, i] * height[i]) * (x[i] - origin[i])
                total[i] += term if on[i] else 0.0
        result = out.reshape(-1)[first:]
        for i in range(rows):
            result[i] = origin[i] + total[i] + unit * reach[i] * coef[2 * members, i]
