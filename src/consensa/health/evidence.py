"""Add up the evidence that a member has changed, and stop at the first alarm.

Each row gives a step: the log-likelihood ratio of a change against none. The evidence is Page's
cumulative sum of the steps, which never falls below zero ("Continuous inspection schemes"). Each
member has two such sums: one for its distance from its peers, and one for silence and repeats.
Steps are multiples of a power of two, so that sums are exact however the rows are cut.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import (
    WIDTH,
    absolute,
    any_above,
    fill,
    high_bits,
    if_above,
    larger,
    last,
    running_min,
    running_sum,
    smaller,
)
from consensa._simd.tiles import entry, get, lines, load, put, shelf, store, take
from consensa.health.distance import Peers, centre, measure
from consensa.health.outliers import Limits, mask_outliers
from consensa.health.units import Units, embed

ALARM = 12.5  # nats: healthy rows that are independent get there once in over 250,000
RESET = 1024.0  # a step that outweighs any evidence
GRAIN = 1 / 64  # of a step
DISTANCE, OUTPUT, DIGEST = range(3)  # a stream's state: the two sums, and the last output's digest
UNSEEN = 1e30  # the digest before the first output
# A distance over what is excused falls in a bin of half an octave. Two bins stand for no distance.
BINS = 32
NO_EVIDENCE, INVALID, FIRST_BIN = range(3)
USUAL_BIN = 12  # where a distance is just what is excused
FLOOR = 0.1  # distances under this share of the usual one are all alike
CHUNK = 49_152  # values that are scanned at a time, so that the arrays stay in cache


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


@kernel
def grade(
    distance: np.ndarray,
    spread: np.ndarray,
    strata: np.ndarray,
    answered: np.ndarray,
    scales: Scales,
    tables: np.ndarray,
) -> np.ndarray:
    """Look up each distance in its line's table. It is excused by what is usual in that stratum,
    and by the peers' spread: a hard row makes everyone disagree, and a fault singles one out."""
    count, rows = distance.shape
    width = scales.per_distance.shape[1]
    steps = lines(count, rows)
    for k in range(count):
        steady = scales.steady[k]
        foretold = scales.foretold[k]
        for i in range(0, rows, WIDTH):
            n = rows - i
            stratum = load(strata, i, n)
            per_distance = take(scales.per_distance, k * width, width, stratum)
            per_spread = take(scales.per_spread, k * width, width, stratum)
            ratio = load(distance, k * rows + i, n) * per_distance + FLOOR
            excused = steady + foretold * load(spread, k * rows + i, n) * per_spread
            store(steps, k * rows + i, n, ratio / excused)
        for i in range(0, rows, WIDTH):
            n = rows - i
            half_octaves = high_bits(load(steps, k * rows + i, n), 22) - (2 * 127 - USUAL_BIN)
            place = smaller(larger(half_octaves, FIRST_BIN), BINS - 1)
            place = if_above(0, load(distance, k * rows + i, n), NO_EVIDENCE, place)
            if k < len(answered):
                place *= load(answered, k * rows + i, n)
            store(steps, k * rows + i, n, take(tables, k * BINS, BINS, place))
    return steps


@kernel
def accumulate(steps: np.ndarray, evidence: np.ndarray, thresholds: np.ndarray) -> int:
    """Turn steps into the evidence after each row. Returns the first row on which some line passes
    its threshold, or the number of rows."""
    count, rows = steps.shape
    tiles = -(-rows // WIDTH)
    sums = shelf(tiles)
    lows = shelf(tiles)
    alarm = rows
    for k in range(count):  # three short loops overlap in the processor far better than one
        for t in range(tiles):
            put(sums, t, running_sum(load(steps, k * rows + t * WIDTH, rows - t * WIDTH)))
        for t in range(tiles):
            put(lows, t, 0 - running_min(get(sums, t)))
        level = peak = fill(evidence[k])
        for t in range(tiles):
            after = get(sums, t) + larger(level, get(lows, t))
            store(steps, k * rows + t * WIDTH, rows - t * WIDTH, after)
            peak = larger(peak, after)
            level = last(get(sums, t)) + larger(level, last(get(lows, t)))
        if any_above(peak, thresholds[k]):
            for i in range(alarm):
                if steps[k, i] > thresholds[k]:
                    alarm = i
                    break
    return alarm


def path(steps: np.ndarray, start: np.ndarray | float = 0) -> np.ndarray:
    """The evidence after each row, (lines, rows); by default from none."""
    found = np.array(steps, np.float32, order="C")
    accumulate(
        found, np.full(len(found), start, np.float32), np.full(len(found), np.inf, np.float32)
    )
    return found


@helper
def _uneventful(digests: np.ndarray, before: np.ndarray, given: np.ndarray, rules: Rules) -> bool:
    """Whether every answer is a fresh one that wipes the evidence of silence and repeats."""
    members, rows = digests.shape
    eventful = False
    for k in range(members):
        line = digests[k]
        later = line[1:]
        answers = given[k]
        eventful |= rules.fresh[k] > 0
        for i in range(rows):
            eventful |= not answers[i]
        if rules.repeated[k]:
            eventful |= line[0] == before[k]
            for i in range(rows - 1):
                eventful |= later[i] == line[i]
    return not eventful


@kernel
def output_steps(
    digests: np.ndarray, before: np.ndarray, answered: np.ndarray, silent: np.ndarray, rules: Rules
) -> np.ndarray:
    """The steps that each member's own outputs give. They need no peers, and so no majority.
    A member's last digest is carried over the rows that it was not asked about."""
    members, rows = digests.shape
    steps = lines(members, rows)
    for k in range(members):
        previous = before[k]
        for i in range(rows):
            digest = digests[k, i] if answered[k, i] else previous
            steps[k, i] = digest - previous
            digests[k, i] = previous = UNSEEN if silent[k, i] else digest
    for i in range(0, rows, WIDTH):
        n = rows - i
        largest = anyone = fill(0)
        for k in range(members):
            on = load(answered, k * rows + i, n)
            move = absolute(load(steps, k * rows + i, n))
            largest = larger(largest, if_above(on * entry(rules.audible, k), 0, move, 0))
            anyone = larger(anyone, on)
        for k in range(members):
            step = fill(rules.fresh[k])
            if rules.repeated[k]:
                repeat = if_above(largest, rules.least_move, rules.repeated[k], 0)
                step = if_above(absolute(load(steps, k * rows + i, n)), 0, step, repeat)
            step *= load(answered, k * rows + i, n)
            step += anyone * load(silent, k * rows + i, n) * rules.silent[k]
            store(steps, k * rows + i, n, step)
    return steps


@kernel
def scan(
    block: np.ndarray,
    answered: np.ndarray,
    given: np.ndarray,
    asked: np.ndarray,
    fair: np.ndarray,
    start: int,
    stop: int,
    settings: tuple,
    limits: tuple | None,
    state: np.ndarray,
    used: np.ndarray,
) -> tuple[int, bool, bool]:
    """Advance `state` over some rows of a block, and say in `used` whom to use on them.

    `given` is `answered` with the invalid answers. `asked` and `fair` are empty if all true.
    `settings` and `limits` are plain tuples: named ones take a fifth of a one-row call to pass.
    Returns the row after the last one scanned; whether that one raised an alarm; and whether every
    member was used on every row.
    """
    units = Units(*settings[0])
    peers = Peers(*settings[1])
    scales = Scales(*settings[2])
    rules = Rules(*settings[3])
    members, classes, _ = block.shape
    chunk = (CHUNK // (WIDTH * members * classes) | 3) * WIDTH
    no_array = np.empty((0, 0, 0), np.float32)
    whole = True
    for first in range(start, stop, chunk):
        rows = min(chunk, stop - first)
        present = np.empty((members, rows), np.bool_)
        heard = np.empty((members, rows), np.bool_)
        for k in range(members):
            source, own, chosen, usable = answered[k, first:], present[k], heard[k], rules.usable[k]
            for i in range(rows):
                own[i] = source[i]
                chosen[i] = source[i] & usable
        z = embed(block, first, first + rows, units)
        if limits is not None:  # for classes this is not even compiled
            mask_outliers(z, heard, units, Limits(*limits), rules.leeway)
        for k in range(members):
            chosen, line = heard[k], used[k, first:]
            for i in range(rows):
                line[i] = chosen[i]
                whole &= chosen[i]

        crowd, squares, voices, strata, digests = centre(z, heard, peers)
        distance, spread = measure(z, heard, crowd, squares, voices, peers, no_array)
        steps = grade(distance, spread, strata, present, scales, rules.tables)
        for k in range(0 if whole else members):  # a wild answer that has no peers is as invalid
            source = given[k, first:]
            chosen = heard[k] if rules.usable[k] else present[k]
            line = steps[k]
            invalid = rules.tables[k, INVALID]
            for i in range(rows):
                line[i] += invalid * (source[i] & ~chosen[i] & (line[i] == 0))
        for k in range(members + 1 if fair.size else 0):
            for i in range(rows):
                steps[k, i] *= fair[first + i]
        alarm = accumulate(steps, state[DISTANCE], rules.thresholds[DISTANCE])

        if _uneventful(digests, state[DIGEST], present, rules):
            state[OUTPUT] = 0
        else:
            silent = np.empty((members, rows), np.bool_)
            for k in range(members):
                source, chosen = given[k, first:], silent[k]
                for i in range(rows):
                    chosen[i] = not source[i]
                for i in range(rows if asked.size else 0):
                    chosen[i] &= asked[k, first + i]
            own_steps = output_steps(digests, state[DIGEST], present, silent, rules)
            alarm = min(alarm, accumulate(own_steps, state[OUTPUT], rules.thresholds[OUTPUT]))
            for k in range(members):
                state[OUTPUT, k] = own_steps[k, min(alarm, rows - 1)]
        for k in range(members + 1):
            state[DISTANCE, k] = steps[k, min(alarm, rows - 1)]
        for k in range(members):
            state[DIGEST, k] = digests[k, min(alarm, rows - 1)]
        if alarm < rows:
            return first + alarm + 1, True, whole
    return stop, False, whole
