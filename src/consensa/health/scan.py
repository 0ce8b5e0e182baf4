"""Take rows through every test, and stop at the first alarm.

All tests run on one chunk of rows before the next begins, so that their arrays stay in the cache.
"""

import numpy as np

from consensa._jit import helper, kernel
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration
from consensa.health.cusum import accumulate, leap
from consensa.health.distance import Peers, measure, weigh
from consensa.health.evidence import (
    DIGEST,
    OUTPUT,
    Rules,
    Scales,
    bins,
    charge_invalid,
    digests,
    distance_steps,
    is_uneventful,
    output_steps,
)
from consensa.health.outliers import Limits, mask_outliers
from consensa.health.units import Units, embed

CHUNK_VALUES = 32_000  # A few float32 arrays of this size fit in the second-level cache.
MOST_ROWS = 1_984  # A longer chunk gains nothing, and an alarm wastes the rest of its chunk.
ALL_ASKED = np.empty((0, 0), bool)  # These masks are empty if they are all true.
ALL_FAIR = np.empty(0, bool)


class Scanner:
    """What a stream is scanned by. The kernel gets plain tuples, which are far quicker to pass."""

    def __init__(self, baseline: Baseline, calibration: Calibration, rules: Rules) -> None:
        # An odd multiple of 64 rows fills whole vectors, and spreads the lines over the cache.
        multiple = CHUNK_VALUES // (64 * calibration.peers.offsets.size) | 1
        self._chunk = min(64 * multiple, MOST_ROWS)
        parts = baseline.units, calibration.peers, calibration.scales, rules
        self._settings = tuple(map(tuple, parts))
        self._limits = tuple(baseline.limits) if baseline.numbers else None

    def scan(
        self,
        block: np.ndarray,
        masks: tuple[np.ndarray, ...],
        start: int,
        stop: int,
        state: np.ndarray,
        rehearsal: bool = False,
    ) -> tuple[int, bool, bool]:
        """Advance `state` over some rows of a block. A `rehearsal` raises the thresholds where it
        would raise an alarm.

        `masks` say who answered; who gave anything, even if invalid; who was asked; on which rows
        distances count; and, as a result, whom to use.

        Returns the row after the last one scanned; whether that one raised an alarm; and whether
        every member was used on every row.
        """
        return _scan(
            block, masks, start, stop, state, rehearsal, self._settings, self._limits, self._chunk
        )


@kernel
def _scan(
    block: np.ndarray,
    masks: tuple,
    start: int,
    stop: int,
    state: np.ndarray,
    rehearsal: bool,
    settings: tuple,
    limits: tuple | None,
    chunk: int,
) -> tuple[int, bool, bool]:
    units, peers = Units(*settings[0]), Peers(*settings[1])
    scales, rules = Scales(*settings[2]), Rules(*settings[3])
    all_answered, all_given, all_asked, fair, all_used = masks
    members = len(all_used)
    lines = members + 1
    evidence, thresholds = state.reshape(-1), rules.thresholds.reshape(-1)
    whole, was_ordinary = True, False
    for first in range(start, stop, chunk):
        rows = min(chunk, stop - first)
        z = embed(block, first, rows, units)
        answered, complete = _cut(all_answered, first, rows)
        used = _admit(answered, rules.usable)
        wild = False
        if limits is not None:  # For classes this is not even compiled.
            wild = mask_outliers(z, used, units, Limits(*limits), rules.leeway)
        whole &= _paste(used, all_used, first)

        # On an ordinary chunk everyone gives a sound answer, so the weights do not change.
        ordinary = complete and not wild
        if not (ordinary and was_ordinary):
            weights = weigh(answered, used, peers)
        was_ordinary = ordinary
        _, distance, spread, strata = measure(z, weights, peers, np.bool_(False))
        digest = digests(z)

        # The outputs' lines follow the distances', as they do in `state`.
        uneventful = ordinary and is_uneventful(digest, state, rules)
        steps = np.empty((lines if uneventful else lines + members, rows), np.float32)
        distance_steps(bins(distance, spread, strata, scales), rules.tables, steps)
        if uneventful:
            for k in range(members):
                state[OUTPUT, k] = 0
        else:
            given = _cut(all_given, first, rows)[0]
            charge_invalid(given, answered, used, rules, steps)
            silent = _silent(given, all_asked, first)
            output_steps(digest, answered, silent, state, rules, steps[lines:])
        for i in range(rows if len(fair) else 0):
            if not fair[first + i]:
                for k in range(lines):
                    steps[k, i] = 0

        alarm = rows
        if not leap(steps, evidence, thresholds):
            alarm = accumulate(steps, evidence, thresholds, rehearsal)
        for k in range(members):
            state[DIGEST, k] = digest[k, min(alarm, rows - 1)]
        if alarm < rows:
            return first + alarm + 1, True, whole
    return stop, False, whole


@helper
def _cut(mask: np.ndarray, first: int, rows: int) -> tuple[np.ndarray, bool]:
    """A chunk's part of a mask, and whether it is all true."""
    part = np.empty((len(mask), rows), np.bool_)
    everyone = True
    for k in range(len(mask)):
        line = mask[k, first:]
        for i in range(rows):
            part[k, i] = line[i]
            everyone &= line[i]
    return part, everyone


@helper
def _paste(part: np.ndarray, mask: np.ndarray, first: int) -> bool:
    """The reverse of `_cut`."""
    members, rows = part.shape
    everyone = True
    for k in range(members):
        line = mask[k, first:]
        for i in range(rows):
            line[i] = part[k, i]
            everyone &= part[k, i]
    return everyone


@helper
def _admit(answered: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable members' answers."""
    members, rows = answered.shape
    used = np.empty((members, rows), np.bool_)
    for k in range(members):
        admitted = usable[k]
        for i in range(rows):
            used[k, i] = answered[k, i] & admitted
    return used


@helper
def _silent(given: np.ndarray, all_asked: np.ndarray, first: int) -> np.ndarray:
    """Where a member was asked and gave nothing."""
    members, rows = given.shape
    silent = np.empty((members, rows), np.bool_)
    for k in range(members):
        for i in range(rows):
            silent[k, i] = not given[k, i]
        for i in range(rows if all_asked.size else 0):
            silent[k, i] &= all_asked[k, first + i]
    return silent
