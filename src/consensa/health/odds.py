"""Turn graded distances into each member's odds of being broken."""

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, fill, if_above, larger, quad_sums, smaller
from consensa._simd.tiles import entry, get, load, put, quads
from consensa.health.layout import (
    BINS,
    DISTANCE,
    FLAKY_RECOVERY_RATE,
    ONSET,
    ONSET_RATE,
    OUTPUT,
    PEAK,
    QUIET,
    RECOVERY_RATE,
    REPEAT,
    SILENCE,
    SILENT,
    STEP,
    STUCK,
    USUAL_BIN,
)

f32 = np.float32
# `weigh` gives each member four lanes: flaky, unrelated, far, and one that is spare.
_FIRST = np.tile(np.array([1, 0, 0, 0], f32), 4)
_BROKEN = np.tile(np.array([0, RECOVERY_RATE, RECOVERY_RATE, 0], f32), 4)


@helper
def _weigh_own_faults(
    bins: np.ndarray,
    distance: np.ndarray,
    digest: np.ndarray,
    answered: np.ndarray,
    asked: np.ndarray,
    anyone: np.ndarray,
    dials: np.ndarray,
    state: np.ndarray,
    odds: np.ndarray,
) -> bool:
    """Write each row's odds that one member is silent or stuck, or return False if all are zero."""
    rows, output, before = len(bins), f32(state[OUTPUT]), f32(state[DISTANCE])
    stuck, silent, gaps, repeats = state[STUCK], state[SILENT], False, digest[0] == output
    # Where repeats are common, one counts only if the member is also further off than usual.
    later, least = digest[1:], 1 if dials[REPEAT] > 10 else USUAL_BIN + 2
    for i in range(rows):
        gaps |= not answered[i]
    for i in range(rows - 1):
        repeats |= later[i] == digest[i]
    if not gaps and not (repeats and dials[REPEAT] > 0):
        stuck, silent, output, before = 0.0, 0.0, digest[rows - 1], distance[rows - 1]
        rows = 0
    for i in range(rows):
        if answered[i]:
            same = (digest[i] == output) & (dials[REPEAT] > 0)
            stuck *= same
            step = abs(np.sqrt(distance[i]) - np.sqrt(before))
            if same & (bins[i] >= least) & (step > dials[STEP]):
                stuck = min((stuck + ONSET_RATE) * dials[REPEAT], 1e12)
            silent, output, before = 0.0, digest[i], distance[i]
        elif anyone[i] and asked[i]:
            silent = min((silent + ONSET_RATE) * dials[SILENCE], 1e12)
        odds[i] = stuck + silent
    state[STUCK], state[SILENT], state[OUTPUT], state[DISTANCE] = stuck, silent, output, before
    return rows > 0


@kernel
def weigh(
    bins: np.ndarray,
    found: np.ndarray,
    answered: np.ndarray,
    asked: np.ndarray,
    dials: np.ndarray,
    tables: np.ndarray,
    bands: np.ndarray,
    state: np.ndarray,
    first_row: int,
) -> int:
    """Run each member's hidden Markov filter; return the first row that leaves a band, or -1."""
    members, rows = bins.shape
    anyone, own_odds, event = np.zeros(rows, np.bool_), np.zeros((5, rows + 3), f32), rows
    for k in range(members):
        on = answered[k]
        for i in range(rows):
            anyone[i] |= on[i]
    work, seats = np.zeros((3, WIDTH), f32), np.empty((3, 4), np.intp)
    leading, broken_rate = load(_FIRST, 0, WIDTH), load(_BROKEN, 0, WIDTH)
    for first in range(0, members if rows else 0, 4):
        own_faults = False
        for j in range(4):
            k = min(first + j, members - 1)  # the last member fills the seats that are left
            seats[0, j], seats[1, j] = k * rows, k * BINS * 4
            if k == first + j:
                faults = _weigh_own_faults(
                    bins[k], found[0, k], found[3, k], answered[k], asked[k], anyone, dials[k],
                    state[k], own_odds[j],
                )  # fmt: skip
                own_faults, seat = own_faults | faults, (j if faults else 4) * (rows + 3)
            seats[2, j] = seat
            for kind in range(4):
                work[0, 4 * j + kind] = state[k, kind] if kind < STUCK else 0
                work[1, 4 * j + kind], work[2, 4 * j + kind] = bands[k, 0], bands[k, 1]
        x, low, high = get(work, 0), get(work, 1), get(work, 2)
        # Below `alarm` nothing but the products needs doing.
        alarm, calm = if_above(0, low, smaller(high, 1), -1), if_above(0, low, QUIET, 0)
        (b0, b1, b2, b3), (t0, t1, t2, t3), (o0, o1, o2, o3) = seats[0], seats[1], seats[2]
        peak, quiet, row, own = fill(0), fill(-1), fill(0), fill(0)
        for i in range(min(event + 1, rows)):
            ratio = quads(
                tables,
                t0 + 4 * entry(bins, b0 + i),
                t1 + 4 * entry(bins, b1 + i),
                t2 + 4 * entry(bins, b2 + i),
                t3 + 4 * entry(bins, b3 + i),
            )
            x = if_above(ratio, 0, x * ratio + ONSET_RATE * ratio, x)
            odds = unusual = quad_sums(x)
            if own_faults:
                own = quad_sums(quads(own_odds, o0 + i, o1 + i, o2 + i, o3 + i) * leading)
                odds, unusual = odds + own, if_above(own, 0, 1, odds)
            if any_above(odds, alarm):
                broken = quad_sums(x * broken_rate)
                share = 1 / (1 + broken + FLAKY_RECOVERY_RATE * quad_sums(x * leading))
                healed = if_above(quad_sums(x), 1, (x + broken * leading) * share, x)
                x = if_above(ratio, 0, healed, x)
                odds = quad_sums(x) + own
                if any_above(odds, high) or any_above(low, odds):
                    event = i
            peak, quiet, row = larger(odds, peak), if_above(calm, unusual, row, quiet), row + 1
            if event == i:
                break
        put(work, 0, x)
        put(work, 1, peak)
        put(work, 2, quiet)
        for k in range(first, min(first + 4, members)):
            lane = 4 * (k - first)
            for kind in range(STUCK):
                state[k, kind] = work[0, lane + kind]
            state[k, PEAK] = max(state[k, PEAK], work[1, lane])
            if work[2, lane] >= 0:
                state[k, ONSET] = first_row + int(work[2, lane]) + 1
    return event if event < rows else -1
