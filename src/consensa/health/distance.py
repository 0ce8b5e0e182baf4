"""Compare each member, on each row, with what its peers imply.

With `z` the outputs on the common scale, and weights `w[k, j]` that add up to one over the peers
`j` of member `k` that answered the row::

    implied[k]  = sum_j w[k, j] z[j]
    expected[k] = implied[k] + offset[k] + (slope[k] - 1) clip(implied[k], low, high)
    distance[k] = |z[k] - expected[k]|^2
    spread[k]   = sum_j w[k, j] |z[j] - implied[k]|^2

A member's few nearest peers have most of the weight, and all other members share the rest. The sums
are taken over gaps from the panel's mean, in which that rest is one term, so that time grows with
the number of members and not with its square.

Results have a line for each member and a last one for the panel as a whole, whose distance is the
scatter of all peers. Several faults at once excuse each other, and show only there.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import ONE, ZERO, clip, larger

NEAREST = 4  # So many peers have a weight of their own. `measure` spells out the four terms.
CROWD_WEIGHT = 0.05  # All peers share this, so they take over where the nearest gave no answer.
LEVELS = 16  # A single channel has so many strata. With more, the leading class is the stratum.
UNJUDGED = np.float32(-1)  # The distance where a member, or too many of its peers, gave no answer.
_TINY = np.float32(1e-9)  # It keeps a division from zero.
_NOBODY = np.float32(1e-6)  # A total weight below this is only rounding.


class Peers(NamedTuple):
    nearest: np.ndarray  # (members, NEAREST)
    weights: np.ndarray  # of those
    voices: np.ndarray  # each member's weight in the panel's mean, 0 if it is no peer
    quorum: np.ndarray  # the weight of its peers that must answer for a member to be judged
    # A member's habits are no disagreement: it has offsets, and a slope between `low` and `high`.
    offsets: np.ndarray  # (members, channels)
    slopes: np.ndarray
    low: float
    high: float


class Weights(NamedTuple):
    """The weights of `Peers` on each row, shared out among the members that are heard there."""

    share: np.ndarray  # (members, rows): in the panel's mean
    near: np.ndarray  # (members, NEAREST, rows): of each nearest peer
    rest: np.ndarray  # (members, rows): of the panel's mean, among a member's peers
    judged: np.ndarray  # (members + 1, rows): whether the member and its quorum answered


@kernel
def weigh(answered: np.ndarray, heard: np.ndarray, peers: Peers) -> Weights:
    """`heard` are the answers that serve as peers."""
    members, rows = heard.shape
    share = np.empty((members, rows), np.float32)
    near = np.empty((members, NEAREST, rows), np.float32)
    rest = np.empty((members, rows), np.float32)
    judged = np.empty((members + 1, rows), np.bool_)
    total = np.zeros(rows, np.float32)
    cover = np.empty(rows, np.float32)
    crowd = np.float32(CROWD_WEIGHT)
    for k in range(members):
        voice = peers.voices[k]
        for i in range(rows):
            share[k, i] = voice if heard[k, i] else ZERO
            total[i] += share[k, i]
    quorum = peers.quorum[members]
    for i in range(rows):
        judged[members, i] = total[i] > quorum
    for k in range(members):
        for i in range(rows):
            cover[i] = crowd if total[i] - share[k, i] > _NOBODY else ZERO
            rest[k, i] = cover[i] * total[i] / larger(total[i] - share[k, i], _TINY)
            share[k, i] /= larger(total[i], _TINY)
        for j in range(NEAREST):
            peer, weight = peers.nearest[k, j], peers.weights[k, j]
            for i in range(rows):
                near[k, j, i] = weight if heard[peer, i] else ZERO
                cover[i] += near[k, j, i]
        quorum = peers.quorum[k]
        for i in range(rows):
            judged[k, i] = answered[k, i] & (cover[i] > quorum)
            cover[i] = larger(cover[i], _TINY)
            rest[k, i] /= cover[i]
        for j in range(NEAREST):
            for i in range(rows):
                near[k, j, i] /= cover[i]
    return Weights(share, near, rest, judged)


@kernel
def measure(
    z: np.ndarray, weights: Weights, peers: Peers, keep: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """What is expected of each member, in the shape of `z`; the distances and spreads,
    (members + 1, rows); and each row's stratum. Unless the first is to `keep`, its lines overwrite
    each other, which spares the cache."""
    members, channels, rows = z.shape
    share, near, rest, judged = weights
    low, high = np.float32(peers.low), np.float32(peers.high)
    mean, gaps, squares, scatter = _centre(z, share)
    expected = np.empty((members, channels, rows) if keep else (1, 1, rows), np.float32)
    distance = np.zeros((members + 1, rows), np.float32)
    spread = np.zeros((members + 1, rows), np.float32)
    for k in range(members):
        a, b, c, d = peers.nearest[k]
        extra_slope = peers.slopes[k] - ONE
        for h in range(channels):
            offset = peers.offsets[k, h]
            for i in range(rows):
                # The other members' mean lies opposite to this member's gap.
                gap = (
                    near[k, 0, i] * gaps[a, h, i]
                    + near[k, 1, i] * gaps[b, h, i]
                    + near[k, 2, i] * gaps[c, h, i]
                    + near[k, 3, i] * gaps[d, h, i]
                    - rest[k, i] * share[k, i] * gaps[k, h, i]
                )
                spread[k, i] -= gap * gap
                gap += offset + extra_slope * clip(mean[h, i] + gap, low, high)
                miss = gaps[k, h, i] - gap
                expected[k * keep, h * keep, i] = mean[h, i] + gap
                distance[k, i] += miss * miss
        for i in range(rows):
            mean_square = (
                near[k, 0, i] * squares[a, i]
                + near[k, 1, i] * squares[b, i]
                + near[k, 2, i] * squares[c, i]
                + near[k, 3, i] * squares[d, i]
                + rest[k, i] * (scatter[i] - share[k, i] * squares[k, i])
            )
            spread[k, i] = larger(spread[k, i] + mean_square, ZERO)
            found = distance[k, i]
            distance[k, i] = found if judged[k, i] else UNJUDGED
    for i in range(rows):
        found = scatter[i]
        distance[members, i] = found if judged[members, i] else UNJUDGED
    return expected, distance, spread, _strata(mean, low, high)


@helper
def _centre(z: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, ...]:
    """The panel's mean, each member's gaps from it, the sum of their squares, and the weighted
    mean of those sums."""
    members, channels, rows = z.shape
    mean = np.zeros((channels, rows), np.float32)
    gaps = np.empty((members, channels, rows), np.float32)
    squares = np.zeros((members, rows), np.float32)
    scatter = np.zeros(rows, np.float32)
    for h in range(channels):
        for k in range(members):
            for i in range(rows):
                mean[h, i] += share[k, i] * z[k, h, i]
        for k in range(members):
            for i in range(rows):
                gap = gaps[k, h, i] = z[k, h, i] - mean[h, i]
                squares[k, i] += gap * gap
    for k in range(members):
        for i in range(rows):
            scatter[i] += share[k, i] * squares[k, i]
    return mean, gaps, squares, scatter


@helper
def _strata(mean: np.ndarray, low: float, high: float) -> np.ndarray:
    """The level of the panel's mean, or its leading class."""
    channels, rows = mean.shape
    strata = np.zeros(rows, np.uint32)
    if channels == 1:
        per_level, last = np.float32(LEVELS) / (high - low), np.float32(LEVELS - 1)
        for i in range(rows):
            strata[i] = np.int32(clip((mean[0, i] - low) * per_level, ZERO, last))
        return strata
    top = np.zeros(rows, np.float32)
    for h in range(channels):
        for i in range(rows):
            leader = strata[i]
            strata[i] = np.uint32(h) if mean[h, i] > top[i] else leader
            top[i] = larger(mean[h, i], top[i])
    return strata
