"""What each row says about each member: a step, the log-likelihood ratio of a change against none.

The evidence is the cumulative sum of the steps. Each member has two such sums: one for its distance
from its peers, and one for silence and repeats.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place, one_or
from consensa._simd.lanes import (
    WIDTH,
    absolute,
    any_above,
    fill,
    high_bits,
    if_above,
    larger,
    pick,
    pick_from_two,
    previous,
    smaller,
)
from consensa._simd.tiles import count_tiles, entry, get, load, put, take
from consensa.health.chunks import Chunk, Room, marks

ALARM = 12.5  # nats: healthy rows that are independent get there once in over 250,000
RESET = 1024.0  # a step that outweighs any evidence
DISTANCE, OUTPUT, DIGEST = range(3)  # a stream's state: the two sums, and the last output's digest
UNSEEN = 1e30  # the digest before the first output
# A distance over what is excused falls in a bin of half an octave. Two bins stand for no distance.
BINS = 32
NO_EVIDENCE, INVALID, FIRST_BIN = range(3)
USUAL_BIN = 12  # where a distance is just what is excused
FLOOR = 0.1  # distances under this share of the usual one are all alike
# A float's highest bits count half octaves. Times `LIFT`, they are a ratio's bin plus 8 * BINS.
LIFT = 2.0 ** ((8 * BINS + USUAL_BIN) // 2 - 127)
LEAST = LIFT * 2.0 ** ((FIRST_BIN - USUAL_BIN) // 2)
MOST = LIFT * 2.0 ** ((BINS - USUAL_BIN) // 2) * 0.99


class Scales(NamedTuple):
    """What is usual, for each line and stratum."""

    per_distance: np.ndarray
    per_spread: np.ndarray
    steady: np.ndarray  # the part of the usual distance that the peers' spread does not foretell
    foretold: np.ndarray  # and the part that it does


class Rules(NamedTuple):
    """What counts as evidence, given each member's present stage."""

    tables: np.ndarray  # (lines, BINS): the step of each bin
    silent: np.ndarray  # the step of no answer
    repeated: np.ndarray  # of the last answer again, on another row; 0 where that is no news
    fresh: np.ndarray  # of any other answer
    least_move: float  # of a digest, for a row to be another row
    thresholds: np.ndarray  # (2, lines)
    usable: np.ndarray
    audible: np.ndarray  # the members whose moves show that a row is another row
    leeway: np.ndarray  # see `mask_outliers`


@in_place
def grade(chunk: Chunk, scales: Scales, tables: np.ndarray, room: Room) -> None:
    """Replace each distance by its step, from its line's table. It is measured against what is
    usual in that stratum, and against the peers' spread: on a hard row everyone disagrees, while a
    fault singles one member out."""
    tiles = room.z.shape[2] // WIDTH
    width = scales.per_distance.shape[1]
    for k in range(len(tables)):
        steady = fill(entry(scales.steady, k)) * (1 / LIFT)
        foretold = fill(entry(scales.foretold, k)) * (1 / LIFT)
        per_distances = load(scales.per_distance, k * width, width)
        per_spreads = load(scales.per_spread, k * width, width) * foretold
        near = get(tables, 2 * k)
        far = get(tables, 2 * k + 1)
        for t in range(count_tiles(chunk.rows)):
            stratum = get(room.strata, t)
            per_distance = pick(per_distances, stratum)
            per_spread = pick(per_spreads, stratum)
            if one_or(chunk.channels) > WIDTH:
                per_distance = take(scales.per_distance, k * width, width, stratum)
                per_spread = take(scales.per_spread, k * width, width, stratum) * foretold
            distance = get(room.steps, k * tiles + t)
            excused = steady + get(room.spread, k * tiles + t) * per_spread
            ratio = (distance * per_distance + FLOOR) / excused
            step = pick_from_two(near, far, high_bits(smaller(larger(ratio, LEAST), MOST), 22))
            put(room.steps, k * tiles + t, if_above(0, distance, 0, step))


@helper
def charge_invalid(
    given: np.ndarray,
    answered: np.ndarray,
    used: np.ndarray,
    chunk: Chunk,
    rules: Rules,
    room: Room,
) -> None:
    """Give invalid answers their step, and wild ones too if they have no peers to be judged by."""
    tiles = room.z.shape[2] // WIDTH
    for k in range(len(given)):
        valid = used if rules.usable[k] else answered
        charge = entry(rules.tables, k * BINS + INVALID)
        for t in range(count_tiles(chunk.rows)):
            step = get(room.steps, k * tiles + t)
            invalid = marks(given, k, chunk, t) - marks(valid, k, chunk, t)
            put(room.steps, k * tiles + t, if_above(absolute(step), 0, step, invalid * charge))


@helper
def keep_fair(fair: np.ndarray, chunk: Chunk, room: Room) -> None:
    """Distances count only on these rows."""
    tiles = room.z.shape[2] // WIDTH
    for t in range(count_tiles(chunk.rows)):
        counts = load(fair, chunk.first + t * WIDTH, chunk.rows - t * WIDTH)
        for k in range(len(room.spread)):
            put(room.steps, k * tiles + t, counts * get(room.steps, k * tiles + t))


@helper
def is_uneventful(state: np.ndarray, chunk: Chunk, rules: Rules, room: Room) -> bool:
    """Where everyone answered: whether all answers are fresh ones that leave no evidence."""
    tiles = room.z.shape[2] // WIDTH
    repeats = fill(0)
    for k in range(len(room.z)):
        if state[OUTPUT, k] + rules.fresh[k] > 0:
            return False
        earlier = fill(state[DIGEST, k])
        least = fill(1)
        for t in range(count_tiles(chunk.rows) if rules.repeated[k] else 0):
            digest = get(room.digests, k * tiles + t)
            least = smaller(absolute(digest - previous(earlier, digest)), least)
            earlier = digest
        repeats += if_above(least, 0, 0, 1)
    return not any_above(repeats, 0)


@helper
def output_steps(
    given: np.ndarray,
    answered: np.ndarray,
    asked: np.ndarray,
    before: np.ndarray,
    chunk: Chunk,
    rules: Rules,
    room: Room,
) -> None:
    """The steps that each member's own outputs give. They need no peers, and so no majority.
    A member's last digest is carried over invalid answers and rows that it was not asked about."""
    members = len(answered)
    tiles = room.z.shape[2] // WIDTH
    for t in range(count_tiles(chunk.rows)):
        largest = anyone = fill(0)
        for k in range(members):
            earlier = get(room.digests, k * tiles + t - 1) if t else fill(entry(before, k))
            on = marks(answered, k, chunk, t)
            silent = 1 - marks(given, k, chunk, t)
            if asked.size:
                silent *= marks(asked, k, chunk, t)
            digest = if_above(silent, 0, UNSEEN, get(room.digests, k * tiles + t))
            for _ in range(WIDTH if any_above(1, on + silent) else 0):
                digest = if_above(on + silent, 0, digest, previous(earlier, digest))
            move = absolute(digest - previous(earlier, digest))
            put(room.digests, k * tiles + t, digest)
            put(room.shelf, k, move)
            put(room.shelf, members + k, silent)
            largest = larger(largest, if_above(on * entry(rules.audible, k), 0, move, 0))
            anyone = larger(anyone, on)
        for k in range(members):
            step = fill(entry(rules.fresh, k))
            if entry(rules.repeated, k):
                repeat = if_above(largest, rules.least_move, entry(rules.repeated, k), 0)
                step = if_above(get(room.shelf, k), 0, step, repeat)
            step *= marks(answered, k, chunk, t)
            step += anyone * get(room.shelf, members + k) * entry(rules.silent, k)
            put(room.steps, (members + 1 + k) * tiles + t, step)
