"""Compare each member, on each row, with a mixture of its witnesses: the trusted members closest
to it. The distance is graded by what the witnesses' own disagreement excuses.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, fill, high_bits, if_above, larger, smaller, sqrt
from consensa._simd.tiles import entry, get, lines, load, prefetch, put, shelf, store, take
from consensa.health.layout import (
    BINS,
    COVER,
    CROWD,
    FIRST_BIN,
    FLOOR,
    HIGH,
    LOW,
    SLOPE,
    STEADY,
    VOICE,
    WEATHER,
    WITNESSES,
)
from consensa.panel.gather import same_on_all_rows

f32 = np.float32


@helper
def _fetch(values: np.ndarray, place: int, count: int, roots: bool) -> Any:
    lanes = load(values, place, count)
    return sqrt(lanes) if roots else lanes


@helper
def _hear(
    heard: np.ndarray, i: int, witnesses: np.ndarray, dials: np.ndarray, weights: np.ndarray
) -> Any:
    """Shelve, for each member on one tile: the weights of its witnesses, that of everyone else,
    its own voice, and the weight that was heard at all. Returns the sum of the voices."""
    members, rows = heard.shape
    n, voices = rows - i, fill(0)
    for k in range(members):
        voices += load(heard, k * rows + i, n) * dials[k, VOICE]
    for k in range(members):
        # Everyone else is a last witness, who takes over where the others gave no answer.
        voice = load(heard, k * rows + i, n) * dials[k, VOICE]
        cover = rest = if_above(voices - voice, 1e-6, dials[k, CROWD], 0)
        for j in range(WITNESSES):
            weight = load(heard, witnesses[k, j] * rows + i, n) * dials[k, j]
            put(weights, 7 * k + j, weight)
            cover += weight
        whole = 1 / larger(cover, 1e-9)
        for j in range(WITNESSES):
            put(weights, 7 * k + j, get(weights, 7 * k + j) * whole)
        put(weights, 7 * k + 4, rest * whole / larger(voices - voice, 1e-6))
        put(weights, 7 * k + 5, voice)
        put(weights, 7 * k + 6, cover)
    return voices


@kernel
def measure(
    values: np.ndarray,
    start: int,
    roots: bool,
    heard: np.ndarray,
    witnesses: np.ndarray,
    dials: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Four values for each member and row of `heard`, and each row's stratum (class, or level).

    The rows begin at `start` in `values`, which are embedded, or probabilities if `roots` is set.
    The four are the squared distance from what the witnesses imply, the witnesses' own spread, the
    weight of those who were heard, and a digest of the output. What they imply goes to
    `expected`, unless that is empty.
    """
    (members, classes, length), rows = values.shape, heard.shape[1]
    found, strata = lines(4 * members, rows).reshape(4, members, rows), np.empty(rows, np.int32)
    size, steady = members * classes, same_on_all_rows(heard)
    z, crowd, weights = shelf(2 * size), shelf(classes), shelf(7 * members)
    for d in range(size):
        put(z, d, _fetch(values, d * length + start, rows, roots))
    here, voices = 0, fill(0)
    for i in range(0, rows, WIDTH):
        n, top, stratum = rows - i, fill(0), fill(0)
        if i == 0 or not steady:
            voices = _hear(heard, i, witnesses, dials, weights)
        for c in range(classes):
            total = fill(0)
            for k in range(members):
                total += get(weights, 7 * k + 5) * get(z, here + k * classes + c)
            put(crowd, c, total)
            stratum, top = if_above(total, top, c, stratum), larger(total, top)
        for edge in edges:
            stratum += if_above(get(crowd, 0), edge * voices, 1, 0)
        store(strata, i, n, stratum)
        for k in range(members):
            j0, j1 = here + witnesses[k, 0] * classes, here + witnesses[k, 1] * classes
            j2, j3 = here + witnesses[k, 2] * classes, here + witnesses[k, 3] * classes
            w0, w1, w2 = get(weights, 7 * k), get(weights, 7 * k + 1), get(weights, 7 * k + 2)
            w3, rest = get(weights, 7 * k + 3), get(weights, 7 * k + 4)
            voice = get(weights, 7 * k + 5)
            bend, low, high = dials[k, SLOPE] - f32(1), dials[k, LOW], dials[k, HIGH]
            distance = s0 = s1 = s2 = s3 = running = digest = fill(0)
            for c in range(classes):
                d = k * classes + c
                # The next tile is fetched here, where the arithmetic hides its wait and its roots.
                ahead = d * length + start + i + WIDTH
                put(z, size - here + d, _fetch(values, ahead, n - WIDTH, roots))
                prefetch(values, ahead + WIDTH)
                own, z0, z1 = get(z, here + d), get(z, j0 + c), get(z, j1 + c)
                z2, z3 = get(z, j2 + c), get(z, j3 + c)
                m = w0 * z0 + w1 * z1 + w2 * z2 + w3 * z3 + rest * (get(crowd, c) - voice * own)
                z0, z1, z2, z3 = z0 - m, z1 - m, z2 - m, z3 - m
                s0, s1, s2, s3 = s0 + z0 * z0, s1 + z1 * z1, s2 + z2 * z2, s3 + z3 * z3
                # The member's slope holds in the fitted range; past it, members move together.
                m += entry(offsets, d) + bend * smaller(larger(m, low), high)
                distance += (own - m) * (own - m)
                running += own
                digest += running
                if expected.size:
                    store(expected, d * rows + i, n, m)
            store(found, k * rows + i, n, distance)
            store(found, (members + k) * rows + i, n, w0 * s0 + w1 * s1 + w2 * s2 + w3 * s3)
            store(found, (2 * members + k) * rows + i, n, get(weights, 7 * k + 6))
            store(found, (3 * members + k) * rows + i, n, digest)
        here = size - here
    return found, strata


@kernel
def grade(
    found: np.ndarray,
    stratum: np.ndarray,
    answered: np.ndarray,
    dials: np.ndarray,
    scales: np.ndarray,
    state: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each distance over what is excused, as a bin; and the trusted members' average weather.

    A member's weather is its witnesses' recent spread over their usual one. Hard or shifted rows
    raise it, and so does a broken witness, but the member's own fault does not.
    """
    (_, members, rows), strata = found.shape, scales.shape[2]
    bins, storm = np.empty((members, rows), np.uint8), np.zeros(rows, f32)
    unrest, weather = lines(4, rows), lines(4, rows)
    weather[members:] = 0
    recent, fade, trusted = np.zeros(4, f32), f32(7 / 8), 0
    for k in range(members):
        trusted += dials[k, VOICE] > 0
    for first in range(0, members, 4):  # four running averages hide each other's latency
        for k in range(first, min(first + 4, members)):
            recent[k - first] = state[k, WEATHER]
            for i in range(0, rows, WIDTH):
                n, at = rows - i, (k - first) * rows + i
                spread = load(found, (members + k) * rows + i, n)
                spread *= take(scales, (2 * k + 1) * strata, strata, load(stratum, i, n))
                store(unrest, at, n, spread)
                # The small constant keeps calm weather clear of subnormal numbers, which are slow.
                store(weather, at, n, smaller(spread, 100) * (1 / 8) + 1e-12)
        a, b, c, d = recent[0], recent[1], recent[2], recent[3]
        for i in range(rows):
            a = weather[0, i] = a * fade + weather[0, i]
            b = weather[1, i] = b * fade + weather[1, i]
            c = weather[2, i] = c * fade + weather[2, i]
            d = weather[3, i] = d * fade + weather[3, i]
        for k in range(first, min(first + 4, members)):
            state[k, WEATHER] = weather[k - first, rows - 1] if rows else state[k, WEATHER]
            steady, least = dials[k, STEADY], dials[k, COVER]
            share = f32(1 / trusted if dials[k, VOICE] > 0 else 0)
            for i in range(0, rows, WIDTH):
                n, at, mine = rows - i, (k - first) * rows + i, k * rows + i
                per_distance = take(scales, 2 * k * strata, strata, load(stratum, i, n))
                ratio, now = load(found, mine, n) * per_distance + FLOOR, load(weather, at, n)
                excused = steady * larger(now, 1) + (f32(1) - steady) * load(unrest, at, n)
                place = smaller(larger(high_bits(ratio / excused, 22) - FIRST_BIN, 1), BINS - 1)
                place = if_above(load(found, 2 * members * rows + mine, n), least, place, 0)
                store(bins, mine, n, place * load(answered, mine, n))
                store(storm, i, n, load(storm, i, n) + share * now)
    return bins, storm
