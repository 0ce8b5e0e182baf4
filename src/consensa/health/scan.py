"""Run the row loops over a block, until some odds leave their band. Nothing here decides."""

import numpy as np

from consensa._simd.jit import kernel
from consensa._simd.lanes import WIDTH
from consensa.health.distance import grade, measure
from consensa.health.layout import OUTLIER, USUAL_BIN
from consensa.health.odds import weigh

f32 = np.float32
CHUNK = 16_384  # answers that `scan` takes at a time, so that its arrays stay in cache


@kernel
def scan(
    values: np.ndarray,
    tamed: np.ndarray,
    roots: bool,
    answered: np.ndarray,
    asked: np.ndarray,
    start: int,
    stop: int,
    usable: np.ndarray,
    witnesses: np.ndarray,
    dials: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    scales: np.ndarray,
    tables: np.ndarray,
    bands: np.ndarray,
    storm_limit: float,
    state: np.ndarray,
    first_row: int,
    used: np.ndarray,
) -> tuple[int, bool]:
    """Advance `state` over some rows of a block, and say in `used` whom to use on them.

    With `roots`, `values` is the block itself; without, those rows embedded. `tamed` is `answered`
    without wild numbers, on the rows of `values`.

    Returns the first row that needs a decision, counted from `start`, or -1; and whether any answer
    was left out. After such a row `state` is spoilt: scan again, up to that row.
    """
    members = len(values)
    step, gaps, nothing = (CHUNK // (WIDTH * members) | 1) * WIDTH, False, np.empty((0, 0, 0), f32)
    for first in range(start, stop, step):
        rows, place = min(step, stop - first), first if roots else first - start
        present, heard = np.empty((members, rows), np.bool_), np.empty((members, rows), np.bool_)
        for k in range(members):
            given, sane, allowed = answered[k, first:], tamed[k, place:], usable[k]
            mine, line = present[k], heard[k]
            for i in range(rows):
                mine[i] = given[i]
                line[i] = sane[i] & allowed
        found, stratum = measure(
            values, place, roots, heard, witnesses, dials, offsets, edges, nothing
        )
        bins, storm = grade(found, stratum, present, dials, scales, state)
        wanted = present.copy()
        for k in range(members):
            for i in range(rows):
                wanted[k, i] = asked[k, first + i] if asked.size else True
        row = first_row + first - start
        event = weigh(bins, found, present, wanted, dials, tables, bands, state, row)
        for i in range(rows if event < 0 else event):
            if storm[i] > storm_limit:
                event = i
                break
        for k in range(members):
            line, on, graded, distance = used[k, first:], heard[k], bins[k], found[0, k]
            limit = dials[k, OUTLIER]
            for i in range(rows):
                line[i] = on[i] & ((distance[i] < limit) | (graded[i] < USUAL_BIN + 8))
                gaps |= not line[i]
        if event >= 0:
            return first - start + event, gaps
    return -1, gaps
