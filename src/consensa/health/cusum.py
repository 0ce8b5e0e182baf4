"""Page's cumulative sum (E. S. Page, "Continuous inspection schemes")::

    evidence[i] = max(evidence[i - 1] + step[i], 0)

An alarm is raised on the first row whose evidence passes a threshold.
"""

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import ZERO, larger

# Steps are multiples of this power of two, so that sums are exact however the rows are cut.
GRAIN = 1 / 64
# LLVM vectorises reads with a stride of up to this many values.
RUN = 8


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
    """Advance `evidence` over whole runs of rows, unless some line passes its threshold on the way.

    Over a run, evidence `e` becomes `max(e + total, end)`, where `end` is what it would become from
    none. Its peak has the same form. Runs need not wait for each other, so they vectorise.
    """
    lines, rows = steps.shape
    if rows % RUN:
        return False
    runs = np.empty((4, rows // RUN), np.float32)
    ends = np.empty(lines, np.float32)
    for k in range(lines):
        line = steps[k]
        for r in range(rows // RUN):
            total = highest = end = peak = ZERO
            for j in range(RUN):
                step = line[np.uint64(RUN * r + j)]
                total, end = total + step, larger(end + step, ZERO)
                highest, peak = larger(total, highest), larger(end, peak)
            runs[0, r], runs[1, r], runs[2, r], runs[3, r] = total, end, highest, peak
        level, peak = evidence[k], ZERO
        for r in range(rows // RUN):
            peak = larger(larger(level + runs[2, r], runs[3, r]), peak)
            level = larger(level + runs[0, r], runs[1, r])
        if peak > thresholds[k]:
            return False
        ends[k] = level
    for k in range(lines):
        evidence[k] = ends[k]
    return True
