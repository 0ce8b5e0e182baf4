"""Compare each member, on each row, with what its peers imply.

Results have a line for each member and a last one for the panel as a whole, whose distance is the
scatter of all peers. Several faults at once excuse each other, and show only there.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import kernel
from consensa._simd.lanes import WIDTH, fill, floor, if_above, larger, smaller
from consensa._simd.tiles import entry, lines, load, store
from consensa.panel.gather import same_on_all_rows

NEAREST = 4  # peers that have a weight of their own
CROWD_WEIGHT = 0.05  # for all peers together, who take over where the nearest gave no answer
LEVELS = 16  # strata of a single channel; with more channels, the leading class is the stratum
UNJUDGED = -1.0  # the distance where too few peers answered
TINY = 1e-9  # keeps a division from zero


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


@kernel
def centre(
    z: np.ndarray, heard: np.ndarray, peers: Peers
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The crowd's weighted mean; each member's squared distance from it, and then their weighted
    sum; the weight that was heard; each row's stratum; and a digest of each output."""
    members, channels, rows = z.shape
    crowd = lines(channels, rows)
    squares = lines(members + 1, rows)
    digests = lines(members, rows)
    voices = lines(1, rows)[0]
    strata = lines(1, rows)[0]
    steady = same_on_all_rows(heard)
    shares = lines(members, WIDTH)
    total = per_total = fill(0)
    per_level = LEVELS / (peers.high - peers.low)
    for i in range(0, rows, WIDTH):
        n = rows - i
        if i == 0 or not steady:
            total = fill(0)
            for k in range(members):
                share = load(heard, k * rows + i, n) * entry(peers.voices, k)
                store(shares, k * WIDTH, WIDTH, share)
                total += share
            per_total = 1 / larger(total, TINY)
        top = stratum = scatter = mean = fill(0)
        for c in range(channels):
            mean = fill(0)
            for k in range(members):
                mean += load(shares, k * WIDTH, WIDTH) * load(z, (k * channels + c) * rows + i, n)
            mean *= per_total
            store(crowd, c * rows + i, n, mean)
            stratum = if_above(mean, top, c, stratum)
            top = larger(mean, top)
        if channels == 1:
            stratum = smaller(larger(floor((mean - peers.low) * per_level), 0), LEVELS - 1)
        for k in range(members):
            square = running = digest = fill(0)
            for c in range(channels):
                own = load(z, (k * channels + c) * rows + i, n)
                gap = own - load(crowd, c * rows + i, n)
                square += gap * gap
                running += own
                digest += running
            store(squares, k * rows + i, n, square)
            store(digests, k * rows + i, n, digest)
            scatter += load(shares, k * WIDTH, WIDTH) * square
        store(squares, members * rows + i, n, scatter)
        store(voices, i, n, total)
        store(strata, i, n, stratum)
    return crowd, squares, voices, strata, digests


@kernel
def measure(
    z: np.ndarray,
    heard: np.ndarray,
    crowd: np.ndarray,
    squares: np.ndarray,
    voices: np.ndarray,
    peers: Peers,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's squared distance from what its peers imply, and the peers' own spread.
    What they imply goes to `expected`, unless that is empty."""
    members, channels, rows = z.shape
    distance = lines(members + 1, rows)
    spread = lines(members + 1, rows)
    steady = same_on_all_rows(heard)
    size = channels * rows
    w0 = w1 = w2 = w3 = rest = voice = cover = fill(0)
    for k in range(members):
        j0, j1, j2, j3 = peers.nearest[k]
        extra_slope = peers.slopes[k] - np.float32(1)
        quorum = peers.quorum[k]
        for i in range(0, rows, WIDTH):
            n = rows - i
            if i == 0 or not steady:
                w0 = load(heard, j0 * rows + i, n) * peers.weights[k, 0]
                w1 = load(heard, j1 * rows + i, n) * peers.weights[k, 1]
                w2 = load(heard, j2 * rows + i, n) * peers.weights[k, 2]
                w3 = load(heard, j3 * rows + i, n) * peers.weights[k, 3]
                voice = load(heard, k * rows + i, n) * peers.voices[k]
                others = load(voices, i, n) - voice
                rest = if_above(others, 1000 * TINY, CROWD_WEIGHT, 0)
                cover = w0 + w1 + w2 + w3 + rest
                per_cover = 1 / larger(cover, TINY)
                w0, w1, w2, w3 = w0 * per_cover, w1 * per_cover, w2 * per_cover, w3 * per_cover
                rest *= per_cover / larger(others, TINY)
            # All is measured from the crowd's mean, so the rest of the crowd lies opposite to k.
            away = rest * voice
            total = length = fill(0)
            for c in range(channels):
                place = c * rows + i
                mean = load(crowd, place, n)
                own = load(z, k * size + place, n)
                step = w0 * (load(z, j0 * size + place, n) - mean) - away * (own - mean)
                step += w1 * (load(z, j1 * size + place, n) - mean)
                step += w2 * (load(z, j2 * size + place, n) - mean)
                step += w3 * (load(z, j3 * size + place, n) - mean)
                length += step * step
                implied = mean + step
                inside = smaller(larger(implied, peers.low), peers.high)
                implied += extra_slope * inside + entry(peers.offsets, k * channels + c)
                total += (own - implied) * (own - implied)
                if expected.size:
                    store(expected, k * size + place, n, implied)
            moment = rest * load(squares, members * rows + i, n)
            moment -= away * load(squares, k * rows + i, n)
            moment += w0 * load(squares, j0 * rows + i, n) + w1 * load(squares, j1 * rows + i, n)
            moment += w2 * load(squares, j2 * rows + i, n) + w3 * load(squares, j3 * rows + i, n)
            store(distance, k * rows + i, n, if_above(cover, quorum, total, UNJUDGED))
            store(spread, k * rows + i, n, larger(moment - length, 0))
    quorum = peers.quorum[members]
    for i in range(0, rows, WIDTH):
        n = rows - i
        cover = load(voices, i, n)
        total = load(squares, members * rows + i, n) / larger(cover, TINY)
        store(distance, members * rows + i, n, if_above(cover, quorum, total, UNJUDGED))
        store(spread, members * rows + i, n, fill(0))
    return distance, spread
