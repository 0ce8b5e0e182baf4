"""Take rows through every stage, a chunk at a time, and stop at the first alarm."""

import numpy as np

from consensa._simd.jit import helper, in_place, one_or, several
from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import WITHIN, count_tiles, line_start, prefetch
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration
from consensa.health.chunks import Chunk, make_room, room_size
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
FETCHES = 3  # in a chunk; asked for all at once, the rows would hold up the processor
ALL_ASKED = np.empty((0, 0), bool)  # these masks are empty if all true
ALL_FAIR = np.empty(0, bool)


class Scanner:
    """What a stream is scanned by. The kernel gets plain tuples, which are far quicker to pass."""

    def __init__(self, baseline: Baseline, calibration: Calibration, rules: Rules) -> None:
        members, channels = calibration.peers.offsets.shape
        self._chunk = min(count_tiles(CHUNK_VALUES // channels + 1) * WIDTH, LONGEST_LEAP)
        self._space = room_size(members, channels, self._chunk)
        parts = baseline.units, calibration.peers, calibration.scales, rules
        self._settings = tuple(map(tuple, parts))
        self._limits = tuple(baseline.limits) if baseline.numbers else None
        self._channels = several(channels)

    def scan(
        self,
        block: np.ndarray,
        masks: tuple[np.ndarray, ...],
        start: int,
        stop: int,
        state: np.ndarray,
        addresses: np.ndarray = WITHIN,
        rehearsal: bool = False,
    ) -> tuple[int, bool, bool]:
        """Advance `state` over some rows of a block. A `rehearsal` raises the thresholds where it
        would raise an alarm. With `addresses` (see `line_start`), every mask must be all true,
        and the scan gives up at a wild number.

        `masks` say who answered; who gave anything, even if invalid; who was asked; which rows
        are fair; and, as a result, whom to use.

        Returns the row after the last one scanned; whether that one raised an alarm; and whether
        every member was used on every row.
        """
        space = np.empty(self._space, np.float32)
        return _scan(
            block, addresses, masks, start, stop, state, rehearsal,
            self._settings, self._limits, self._channels, self._chunk, space,
        )  # fmt: skip


@in_place
def _scan(
    block: np.ndarray,
    addresses: np.ndarray,
    masks: tuple,
    start: int,
    stop: int,
    state: np.ndarray,
    rehearsal: bool,
    settings: tuple,
    limits: tuple | None,
    channels: int | None,
    size: int,
    space: np.ndarray,
) -> tuple[int, bool, bool]:
    units = Units(*settings[0])
    peers = Peers(*settings[1])
    scales = Scales(*settings[2])
    rules = Rules(*settings[3])
    answered, given, asked, fair, used = masks
    members = len(used)
    room = make_room(space, members, one_or(channels), min(size, stop - start))
    complete = whole = True
    if not len(addresses):
        complete, whole = _admit(answered, rules.usable, start, stop, used)
    steady = False
    for first in range(start, stop, size):
        rows = min(size, stop - first)
        embed(block, addresses, first, rows, units, room.z)
        wild = False
        if limits is not None:  # for classes this is not even compiled
            part = Chunk(first, rows, None, False, False)
            ranges = Limits(*limits)
            wild = mask_outliers(room.z, used, part, units, ranges, rules.leeway, room.shelf)
        if wild and len(addresses):
            return first, False, False
        whole &= not wild
        before = steady
        steady = complete or _is_steady(answered, max(first - 1, start), first + rows)
        steady &= not wild
        full = steady
        for k in range(0 if complete else members):
            full &= answered[k, first]

        chunk = Chunk(first, rows, channels, steady, steady and before)
        _fetch(block, addresses, first + rows, rows, 0)
        measure(answered, used, chunk, peers, room, None)
        _fetch(block, addresses, first + rows, rows, 1)
        grade(chunk, scales, rules.tables, room)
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

        _fetch(block, addresses, first + rows, rows, 2)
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
def _fetch(block: np.ndarray, addresses: np.ndarray, first: int, rows: int, turn: int) -> None:
    """Ask memory for some members' next rows, which then arrive while a stage computes."""
    for k in range(turn, len(addresses), FETCHES):
        source = line_start(block, addresses, k, 0) + first
        for i in range(0, rows, WIDTH // 2):
            prefetch(block, source + i)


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
