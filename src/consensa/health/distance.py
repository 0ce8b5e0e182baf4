"""Compare each member, on each row, with what its peers imply.

Results have a line for each member and a last one for the panel as a whole, whose distance is the
scatter of all peers. Several faults at once excuse each other, and show only there.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place, one_or
from consensa._simd.lanes import WIDTH, fill, if_above, larger, smaller
from consensa._simd.tiles import count_tiles, entry, get, put
from consensa.health.chunks import WEIGHTS, Chunk, Room, gaps_size, marks, record_size

NEAREST = 4  # peers that have a weight of their own
CROWD_WEIGHT = 0.05  # for all peers together, who take over where the nearest gave no answer
LEVELS = 16  # strata of a single channel; with more channels, the leading class is the stratum
UNJUDGED = -1.0  # the distance where a member, or too many of its peers, gave no answer
NOTHING = -0.0  # unlike 0.0, adding this to a float takes no instruction
TINY = 1e-9  # keeps a division from zero
# A member's weights, after those of its nearest peers: its own in the crowd's mean; that of the
# crowd and of itself among its peers; and how far those who answered exceed its quorum.
SHARE, REST, AWAY, SURPLUS = range(NEAREST, WEIGHTS)


class Peers(NamedTuple):
    nearest: np.ndarray  # (members, NEAREST)
    weights: np.ndarray  # of those
    voices: np.ndarray  # each member's weight in the crowd, 0 if it is no peer
    quorum: np.ndarray  # the weight of its peers that must answer for a member to be judged
    # A member's habits are no disagreement: it has offsets, and a slope between `low` and `high`.
    offsets: np.ndarray  # (members, channels)
    slopes: np.ndarray
    low: float
    high: float


@in_place
def measure(
    answered: np.ndarray,
    heard: np.ndarray,
    chunk: Chunk,
    peers: Peers,
    room: Room,
    expected: np.ndarray | None,
) -> None:
    """From `room.z`, find each member's squared distance from what its peers imply, the peers' own
    spread, the strata and the digests. What the peers imply goes to `expected`, if there is one."""
    tiles = count_tiles(chunk.rows)
    run = tiles if chunk.steady else 1
    for first in range(0, tiles, run):
        if not chunk.as_before:
            _weigh(answered, heard, chunk, first, peers, room.weights)
        _centre(first, first + run, chunk.channels, peers, room)
        _compare(first, first + run, chunk.channels, peers, room, expected)


@helper
def _weigh(
    answered: np.ndarray, heard: np.ndarray, chunk: Chunk, t: int, peers: Peers, weights: np.ndarray
) -> None:
    """Share out the weights among those who are heard on a tile's rows."""
    members = len(heard)
    total = fill(0)
    for k in range(members):
        put(weights, k * WEIGHTS + SHARE, marks(heard, k, chunk, t) * entry(peers.voices, k))
        total += get(weights, k * WEIGHTS + SHARE)
    per_total = 1 / larger(total, TINY)
    put(weights, members * WEIGHTS + SURPLUS, total - entry(peers.quorum, members))
    for k in range(members):
        own = k * WEIGHTS
        voice = get(weights, own + SHARE)
        rest = cover = if_above(total - voice, 1000 * TINY, CROWD_WEIGHT, 0)
        for j in range(NEAREST):
            peer = entry(peers.nearest, k * NEAREST + j)
            weight = marks(heard, peer, chunk, t) * entry(peers.weights, k * NEAREST + j)
            put(weights, own + j, weight)
            cover += weight
        per_cover = 1 / larger(cover, TINY)
        for j in range(NEAREST):
            put(weights, own + j, get(weights, own + j) * per_cover)
        rest *= per_cover / larger(total - voice, TINY)
        put(weights, own + SHARE, voice * per_total)
        put(weights, own + REST, rest * total)
        # All is measured from the crowd's mean, so the rest of the crowd lies opposite to k.
        put(weights, own + AWAY, 0 - rest * voice)
        put(weights, own + SURPLUS, cover * marks(answered, k, chunk, t) - entry(peers.quorum, k))


@helper
def _centre(first: int, stop: int, count: int | None, peers: Peers, room: Room) -> None:
    """Find the crowd's mean on these tiles, and each member's gap from it.

    `room.gaps` gets a record for each tile and member: see `record_size`. The panel's holds the
    mean in each channel, and the weighted mean of the sums of squares.
    """
    members = len(room.z)
    channels = one_or(count)
    record = record_size(channels)
    tiles = room.z.shape[2] // WIDTH
    low = fill(peers.low)
    per_level = fill(LEVELS / (peers.high - peers.low))
    surplus = get(room.weights, members * WEIGHTS + SURPLUS)
    for t in range(first, stop):
        tile = t * gaps_size(members, channels)
        crowd = tile + members * record
        top = stratum = scatter = mean = fill(0)
        for c in range(channels):
            mean = fill(0)
            for k in range(members):
                own = get(room.z, (k * channels + c) * tiles + t)
                mean += get(room.weights, k * WEIGHTS + SHARE) * own
            put(room.gaps, crowd + c, mean)
            stratum = if_above(mean, top, c, stratum)
            top = larger(mean, top)
        if count is None:
            stratum = smaller(larger((mean - low) * per_level, 0), LEVELS - 1)
        for k in range(members):
            square = running = digest = fill(NOTHING)
            for c in range(channels):
                own = get(room.z, (k * channels + c) * tiles + t)
                gap = own - (mean if count is None else get(room.gaps, crowd + c))
                put(room.gaps, tile + k * record + c, gap)
                square += gap * gap
                running += own
                digest += running
            if count is not None:  # a single channel is its own digest
                put(room.gaps, tile + k * record + channels, square)
                put(room.digests, k * tiles + t, digest)
            scatter += get(room.weights, k * WEIGHTS + SHARE) * square
        put(room.gaps, crowd + channels, scatter)
        put(room.strata, t, stratum)
        put(room.steps, members * tiles + t, if_above(surplus, 0, scatter, UNJUDGED))
        put(room.spread, members * tiles + t, fill(0))


@helper
def _compare(
    first: int,
    stop: int,
    count: int | None,
    peers: Peers,
    room: Room,
    expected: np.ndarray | None,
) -> None:
    members = len(room.z)
    channels = one_or(count)
    record = record_size(channels)
    tiles = room.z.shape[2] // WIDTH
    low = fill(peers.low)
    high = fill(peers.high)
    for k in range(members):
        places = (
            entry(peers.nearest, k * NEAREST) * record,
            entry(peers.nearest, k * NEAREST + 1) * record,
            entry(peers.nearest, k * NEAREST + 2) * record,
            entry(peers.nearest, k * NEAREST + 3) * record,
            k * record,
        )
        own = k * WEIGHTS
        weights = (
            get(room.weights, own),
            get(room.weights, own + 1),
            get(room.weights, own + 2),
            get(room.weights, own + 3),
            get(room.weights, own + AWAY),
        )
        rest = get(room.weights, own + REST)
        surplus = get(room.weights, own + SURPLUS)
        extra_slope = fill(entry(peers.slopes, k)) - 1
        for t in range(first, stop):
            tile = t * gaps_size(members, channels)
            crowd = tile + members * record
            distance = reach = fill(NOTHING)
            for c in range(channels):
                mean = get(room.gaps, crowd + c)
                implied = _mix(room.gaps, tile + c, places, weights, False)
                reach += implied * implied
                inside = smaller(larger(mean + implied, low), high)
                implied += extra_slope * inside + entry(peers.offsets, k * channels + c)
                miss = get(room.gaps, tile + k * record + c) - implied
                distance += miss * miss
                if expected is not None:
                    put(expected, (k * channels + c) * tiles + t, mean + implied)
            moment = _mix(room.gaps, tile + record - 1, places, weights, channels == 1)
            moment += rest * get(room.gaps, crowd + channels)
            put(room.steps, k * tiles + t, if_above(surplus, 0, distance, UNJUDGED))
            put(room.spread, k * tiles + t, larger(moment - reach, 0))


@helper
def _mix(gaps: np.ndarray, at: int, places: tuple, weights: tuple, squared: bool) -> Any:
    """The weighted sum of four peers' entries or of their squares, and the member's own."""
    total = fill(NOTHING)
    for j in range(NEAREST + 1):
        value = get(gaps, at + places[j])
        total += weights[j] * (value * value if squared else value)
    return total
