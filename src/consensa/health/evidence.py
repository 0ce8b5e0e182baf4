"""What each row says about each member: a step, the log-likelihood ratio of a change against none.

The evidence is the cumulative sum of the steps. Each member has two such sums: one for its distance
from its peers, and one for silence and repeats. A distance is measured against what is usual in the
row's stratum, and against the peers' spread, since on a hard row everyone disagrees, while a fault
singles one member out::

    ratio = (distance / usual distance + FLOOR) / (steady + foretold * spread / usual spread)

The ratio falls in a bin of half an octave, and a table gives each bin's step.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import EXPONENT_BIAS, MANTISSA_BITS, ZERO, bits, clip, larger

ALARM = 12.5  # In nats. Healthy rows that are independent get there once in over 250,000.
RESET = 1024.0  # This step outweighs any evidence.
DISTANCE, OUTPUT, DIGEST = range(3)  # A stream's state: the two sums, and the last output's digest.
UNSEEN = 1e30  # The digest before the first output, and after silence.
FLOOR = 0.1  # Distances under this share of the usual one are all alike.

BINS = 32
NO_EVIDENCE, INVALID, FIRST_BIN = range(3)  # The first two bins stand for no distance.
USUAL_BIN = 12  # A ratio of 1 falls here.
_LEAST_RATIO = np.float32(2 ** ((FIRST_BIN - USUAL_BIN) / 2))
_MOST_RATIO = np.float32(2 ** ((BINS - USUAL_BIN) / 2) * 0.99)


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
def bins(
    distance: np.ndarray, spread: np.ndarray, strata: np.ndarray, scales: Scales
) -> np.ndarray:
    """The bin of each distance, (lines, rows), or `NO_EVIDENCE` where there is none."""
    lines, rows = distance.shape
    found = np.empty((lines, rows), np.uint32)
    per_distance, per_spread = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for k in range(lines):
        for i in range(rows):  # Look-ups have a loop of their own, as they do not vectorise.
            stratum = strata[i]
            per_distance[i] = scales.per_distance[k, stratum]
            per_spread[i] = scales.per_spread[k, stratum]
        steady, foretold = scales.steady[k], scales.foretold[k]
        for i in range(rows):
            excused = steady + foretold * spread[k, i] * per_spread[i]
            ratio = (distance[k, i] * per_distance[i] + np.float32(FLOOR)) / excused
            # A float's exponent and the first bit of its mantissa count half octaves.
            halves = bits(clip(ratio, _LEAST_RATIO, _MOST_RATIO)) >> MANTISSA_BITS - 1
            own = USUAL_BIN + halves - 2 * EXPONENT_BIAS
            found[k, i] = NO_EVIDENCE if distance[k, i] < ZERO else own
    return found


@helper
def distance_steps(found: np.ndarray, tables: np.ndarray, steps: np.ndarray) -> None:
    """Write the step of each bin that was found."""
    lines, rows = found.shape
    for k in range(lines):
        for i in range(rows):
            steps[k, i] = tables[k, found[k, i]]


@helper
def charge_invalid(
    given: np.ndarray, answered: np.ndarray, used: np.ndarray, rules: Rules, steps: np.ndarray
) -> None:
    """Give invalid answers their step, and wild ones too if they have no peers to be judged by."""
    members, rows = given.shape
    for k in range(members):
        valid = used[k] if rules.usable[k] else answered[k]
        charge = rules.tables[k, INVALID]
        for i in range(rows):
            step = steps[k, i]
            steps[k, i] = charge if given[k, i] & ~valid[i] & (step == ZERO) else step


@kernel
def digests(z: np.ndarray) -> np.ndarray:
    """One number for each output, (members, rows), by which repeats are found."""
    members, channels, rows = z.shape
    found = np.zeros((members, rows), np.float32)
    for k in range(members):
        for h in range(channels):
            weight = np.float32(channels - h)
            for i in range(rows):
                found[k, i] += weight * z[k, h, i]
    return found


@helper
def is_uneventful(digest: np.ndarray, state: np.ndarray, rules: Rules) -> bool:
    """Where everyone answered: whether all answers are fresh ones that leave no evidence."""
    members, rows = digest.shape
    for k in range(members):
        repeats = digest[k, 0] == state[DIGEST, k]
        for i in range(rows - 1):
            repeats |= digest[k, i + 1] == digest[k, i]
        if (repeats and rules.repeated[k] != 0) or state[OUTPUT, k] + rules.fresh[k] > 0:
            return False
    return True


@helper
def output_steps(
    digest: np.ndarray,
    answered: np.ndarray,
    silent: np.ndarray,
    state: np.ndarray,
    rules: Rules,
    steps: np.ndarray,
) -> None:
    """Write the steps that each member's own outputs give, which need no peers and so no majority.

    A repeat counts only if some other member moved, and silence only if some other answered. A
    member's last digest is carried, in `digest`, over invalid answers and rows that it was not
    asked about.
    """
    members, rows = digest.shape
    moves = np.empty((members, rows), np.float32)
    largest = np.zeros(rows, np.float32)
    anyone = np.zeros(rows, np.bool_)
    for k in range(members):
        last = state[DIGEST, k]
        for i in range(rows):
            if not answered[k, i]:
                digest[k, i] = UNSEEN if silent[k, i] else last
            moves[k, i] = abs(digest[k, i] - last)
            last = digest[k, i]
        audible = rules.audible[k]
        for i in range(rows):
            move = moves[k, i]
            largest[i] = larger(move if audible & answered[k, i] else ZERO, largest[i])
            anyone[i] |= answered[k, i]
    least_move = np.float32(rules.least_move)
    for k in range(members):
        fresh, repeated, unanswered = rules.fresh[k], rules.repeated[k], rules.silent[k]
        for i in range(rows):
            again = repeated if largest[i] > least_move else ZERO
            answer = again if (moves[k, i] == ZERO) & (repeated != ZERO) else fresh
            no_answer = unanswered if silent[k, i] & anyone[i] else ZERO
            steps[k, i] = answer if answered[k, i] else no_answer
