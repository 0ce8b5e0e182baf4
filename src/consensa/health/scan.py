"""Take rows through every stage, a chunk at a time, and stop at the first alarm."""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place, kernel
from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import count_tiles
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration
from consensa.health.chunks import Chunk, Room, make_room, one_or, several
from consensa.health.cusum import LONGEST_LEAP, SHORTEST_LEAP, accumulate, leap
from consensa.health.distance import Peers, measure
from consensa.health.evidence import (
    DIGEST,
    OUTPUT,
    Rules,
    Scales,
    charge_invalid,
    grade,
    is_uneventful,
    keep_fair,
    output_steps,
)
from consensa.health.outliers import Limits, mask_outliers
from consensa.health.units import Units, embed

CHUNK_VALUES = 768  # of one member, enough to dwarf the cost of starting on it
ALL_ASKED = np.empty((0, 0), bool)
ALL_FAIR = np.empty(0, bool)


class Masks(NamedTuple):
    """Each is (members, rows), but `fair`, which is (rows,)."""

    answered: np.ndarray
    given: np.ndarray  # with the invalid answers
    asked: np.ndarray  # this and `fair` are empty if all true
    fair: np.ndarray
    used: np.ndarray


def settings(baseline: Baseline, calibration: Calibration, rules: Rules) -> tuple:
    """What `scan` goes by, as plain tuples: named ones take a fifth of a one-row call to pass."""
    parts = map(tuple, (baseline.units, calibration.peers, calibration.scales, rules))
    limits = tuple(baseline.limits) if baseline.numbers else None
    return (*parts, limits, several(calibration.peers.offsets.shape[1]))


@kernel
def scan(
    block: np.ndarray,
    masks: tuple,
    start: int,
    stop: int,
    settings: tuple,
    state: np.ndarray,
    rehearsal: bool,
) -> tuple[int, bool, bool]:
    """Advance `state` over some rows of a block, and say in `masks.used` whom to use on them.
    A `rehearsal` raises the thresholds where it would raise an alarm.

    Returns the row after the last one scanned; whether that one raised an alarm; and whether every
    member was used on every row.
    """
    units, peers, scales, rules, limits, channels = settings
    size = min(
        count_tiles(CHUNK_VALUES // one_or(channels) + 1) * WIDTH, LONGEST_LEAP, stop - start
    )
    return _scan(
        block, Masks(*masks), start, stop, size,
        Units(*units), Peers(*peers), Scales(*scales), Rules(*rules), limits, channels,
        state, rehearsal, make_room(len(block), one_or(channels), size),
    )  # fmt: skip


@in_place
def _scan(
    block: np.ndarray,
    masks: Masks,
    start: int,
    stop: int,
    size: int,
    units: Units,
    peers: Peers,
    scales: Scales,
    rules: Rules,
    limits: tuple | None,
    channels: int | None,
    state: np.ndarray,
    rehearsal: bool,
    room: Room,
) -> tuple[int, bool, bool]:
    answered, given, asked, fair, used = masks
    members = len(block)
    complete, whole = _admit(answered, rules.usable, start, stop, used)
    steady = False
    for first in range(start, stop, size):
        rows = min(size, stop - first)
        embed(block, first, rows, units, room.z)
        wild = False
        if limits is not None:  # for classes this is not even compiled
            wild = mask_outliers(
                room.z,
                used,
                Chunk(first, rows, None, False, False),
                units,
                Limits(*limits),
                rules.leeway,
                room.shelf,
            )
        whole &= not wild
        before = steady
        steady = not wild and (
            complete or _is_steady(answered, max(first - 1, start), first + rows)
        )
        chunk = Chunk(first, rows, channels, steady, steady and before)
        measure(answered, used, chunk, peers, room, None)
        grade(chunk, scales, rules.tables, room)
        full = steady
        for k in range(0 if complete else members):
            full &= answered[k, first]
        if not full:
            charge_invalid(given, answered, used, chunk, rules, room)
        if fair.size:
            keep_fair(fair, chunk, room)
        lines = members + 1
        if full and is_uneventful(state, chunk, rules, room):
            state[OUTPUT] = 0
        else:
            output_steps(given, answered, asked, state[DIGEST], chunk, rules, room)
            lines += members

        steps = room.steps[:lines]
        alarm = rows
        if rows < SHORTEST_LEAP or not leap(steps, rows, state, rules.thresholds, room.shelf):
            alarm = accumulate(steps, rows, state, rules.thresholds, rehearsal)
        for k in range(members):
            state[DIGEST, k] = room.digests[k, min(alarm, rows - 1)]
        if alarm < rows:
            return first + alarm + 1, True, whole
    return stop, False, whole


@helper
def _admit(
    answered: np.ndarray, usable: np.ndarray, start: int, stop: int, used: np.ndarray
) -> tuple[bool, bool]:
    """Use the usable members' answers. Says whether all answered, and whether all are used."""
    complete = everyone = True
    for k in range(len(used)):
        source = answered[k, start:]
        line = used[k, start:]
        admitted = usable[k]
        everyone &= admitted
        for i in range(stop - start):
            line[i] = source[i] & admitted
            complete &= source[i]
    return complete, complete and everyone


@helper
def _is_steady(mask: np.ndarray, start: int, stop: int) -> bool:
    changes = False
    for k in range(len(mask)):
        line = mask[k, start:]
        for i in range(stop - start):
            changes |= line[i] ^ line[0]
    return not changes
