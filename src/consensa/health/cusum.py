"""Page's cumulative sum, which never falls below zero ("Continuous inspection schemes").

Steps are multiples of a power of two, so that sums are exact however the rows are cut.
"""

import numpy as np

from consensa._simd.jit import helper, in_place
from consensa._simd.lanes import (
    WIDTH,
    any_above,
    fill,
    larger,
    last,
    previous,
    running_min,
    running_sum,
    smaller,
)
from consensa._simd.tiles import count_tiles, entry, store, turn

GRAIN = 1 / 64  # of a step
SHORTEST_LEAP = 24  # rows; fewer are sooner taken one by one
LONGEST_LEAP = WIDTH * WIDTH


def exact(steps: np.ndarray) -> np.ndarray:
    """Rounded down, so that a step that says nothing lets the evidence fade."""
    return (np.floor(steps / GRAIN) * GRAIN).astype(np.float32)


def path(steps: np.ndarray) -> np.ndarray:
    """The evidence after each row, (lines, rows), from none."""
    found = np.array(steps, np.float32, order="C")
    accumulate(found, found.shape[1], *np.zeros((2, 1, len(found)), np.float32), True)
    return found


@in_place
def accumulate(
    steps: np.ndarray, rows: int, evidence: np.ndarray, thresholds: np.ndarray, rehearsal: bool
) -> int:
    """Turn steps into the evidence after each row, and advance `evidence`, up to the first row on
    which a line passes its threshold. Returns that row, or `rows`. A `rehearsal` raises the
    threshold instead, and goes on. `evidence` and `thresholds` are read as flat arrays."""
    for i in range(rows):
        alarmed = False
        for k in range(len(steps)):
            level = max(evidence.flat[k] + steps[k, i], np.float32(0))
            evidence.flat[k] = steps[k, i] = level
            alarmed |= level > thresholds.flat[k]
            if rehearsal:
                thresholds.flat[k] = max(thresholds.flat[k], level)
        if alarmed and not rehearsal:
            return i
    return rows


@helper
def leap(
    steps: np.ndarray,
    rows: int,
    evidence: np.ndarray,
    thresholds: np.ndarray,
    shelf: np.ndarray,
) -> bool:
    """Advance `evidence` over these rows, if a bound shows that no line passes its threshold.

    Each lane sums up a stretch of its own, and only these summaries are joined in order. The lines
    of `steps` are whole tiles long, and another tile must follow the last.
    """
    stretch = count_tiles(rows)
    length = steps.shape[1]
    for k in range(len(steps) if rows % WIDTH else 0):
        store(steps, k * length + rows, -rows % WIDTH, fill(0))
    excess = fill(0)
    for k in range(len(steps)):
        total = lowest = rise = fill(0)
        for i, step in enumerate(turn(steps, k * length, stretch)):
            if i < stretch:
                total += step
                lowest = smaller(total, lowest)
                rise = larger(total - lowest, rise)
        sums = running_sum(total)
        ends = sums + larger(0 - running_min(sums - total + lowest), entry(evidence, k))
        peaks = previous(entry(evidence, k), ends) + rise
        excess = larger(peaks - entry(thresholds, k), excess)
        store(shelf, k, 1, last(ends))
    if any_above(excess, 0):
        return False
    for k in range(len(steps)):
        evidence.flat[k] = entry(shelf, k)
    return True
