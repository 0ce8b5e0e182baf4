"""Page's cumulative sum (E. S. Page, "Continuous inspection schemes")::

    evidence[i] = max(evidence[i - 1] + step[i], 0)

An alarm is raised on the first row whose evidence passes a threshold.
"""

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import ZERO, larger, smaller

# Steps are multiples of this power of two, so that sums are exact however the rows are cut.
GRAIN = 1 / 64


def exact(steps: np.ndarray) -> np.ndarray:
    """Rounded down, so that a step that says nothing lets the evidence fade."""
    return (np.floor(steps / GRAIN) * GRAIN).astype(np.float32)


def path(steps: np.ndarray) -> np.ndarray:
    """The evidence after each row, (lines, rows), from none."""
    found = np.array(steps, np.float32, order="C")
    evidence, thresholds = np.zeros((2, len(found)), np.float32)
    accumulate(found, evidence, thresholds, True)
    return found


@kernel
def accumulate(
    steps: np.ndarray, evidence: np.ndarray, thresholds: np.ndarray, rehearsal: bool
) -> int:
    """Turn steps, (lines, rows), into the evidence after each row, and advance `evidence`, up to
    the first row on which a line passes its threshold. Returns that row, or the number of rows.
    A `rehearsal` raises the threshold instead, and goes on."""
    lines, rows = steps.shape
    # Each row waits for the one before it, so here the lines are innermost.
    for i in range(rows):
        alarmed = False
        for k in range(lines):
            level = larger(evidence[k] + steps[k, i], ZERO)
            evidence[k] = steps[k, i] = level
            if level > thresholds[k]:
                if rehearsal:
                    thresholds[k] = level
                else:
                    alarmed = True
        if alarmed:
            return i
    return rows


@helper
def leap(steps: np.ndarray, evidence: np.ndarray, thresholds: np.ndarray) -> bool:
    """Advance `evidence` over all the rows, unless some line passes its threshold on the way.

    The evidence is also the plain sum of the steps less its lowest value so far. That form takes
    half the instructions of `accumulate`.
    """
    lines, rows = steps.shape
    ends = np.empty(lines, np.float32)
    for k in range(lines):
        total, lowest, peak = np.float64(evidence[k]), 0.0, 0.0
        for i in range(rows):
            total += steps[k, i]
            lowest = smaller(total, lowest)
            peak = larger(total - lowest, peak)
        if peak > thresholds[k]:
            return False
        ends[k] = total - lowest
    for k in range(lines):
        evidence[k] = ends[k]
    return True
