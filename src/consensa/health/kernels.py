"""The row loops of self-correction. Arrays are (members[, classes], rows).

Each row, every member is compared with a mixture of its witnesses, the trusted members closest to
it. The distance, over what the witnesses' own disagreement excuses, updates the odds that it is
broken. Nothing here decides: `scan` stops where some odds leave the band that the caller gave.
"""

from typing import Any

import numpy as np

from consensa.jit import helper, kernel
from consensa.lanes import (
    WIDTH,
    any_above,
    fill,
    high_bits,
    if_above,
    larger,
    quad_sums,
    smaller,
    sqrt,
)
from consensa.tiles import entry, get, lines, load, prefetch, put, quads, shelf, store, take

f32 = np.float32

WITNESSES = 4
# Columns of `dials`, after one weight for each witness.
CROWD, VOICE, SLOPE, LOW, HIGH, COVER, STEADY, REPEAT, STEP, SILENCE, OUTLIER, DIALS = range(4, 16)
# Columns of `units`.
CENTRE, SCALE, LIMIT, REACH, UNITS = range(5)
# Columns of `state`: the odds of five kinds of fault, and what else is carried between rows.
FLAKY, UNRELATED, FAR, STUCK, SILENT, WEATHER, OUTPUT, DISTANCE, ONSET, PEAK, STATE = range(11)

BINS = 40  # half an octave each; bin 0 stands for no evidence
USUAL_BIN = 14  # where a distance is just what is excused
FIRST_BIN = 2 * 127 - USUAL_BIN  # as a float32 exponent, in half octaves
FLOOR = 0.1  # distances under this share of the usual one are all alike
ONSET_RATE = 3e-6  # the chance on any row that a fault of one kind begins
QUIET = 40 * ONSET_RATE  # a fault is dated from the last row with lower odds
RECOVERY_RATE = 1e-4
FLAKY_RECOVERY_RATE = 1e-7  # lower, since a flaky member looks well for long stretches
CHUNK = 16_384  # answers that `scan` takes at a time, so that its arrays stay in cache

# `weigh` gives each member four lanes: flaky, unrelated, far, and one that is spare.
_FIRST = np.tile(np.array([1, 0, 0, 0], f32), 4)
_BROKEN = np.tile(np.array([0, RECOVERY_RATE, RECOVERY_RATE, 0], f32), 4)


@kernel
def embed(block: np.ndarray, start: int, stop: int, units: np.ndarray) -> np.ndarray:
    """Where distances are measured: standard units, or square roots of probabilities."""
    members, classes, _ = block.shape
    z = lines(members * classes, stop - start).reshape(members, classes, stop - start)
    for k in range(members):
        centre, scale = units[k, CENTRE], 1 / units[k, SCALE]
        for c in range(classes):
            line, own = z[k, c], block[k, c, start:stop]
            if classes == 1:
                for i in range(len(line)):
                    line[i] = min(max((own[i] - centre) * scale, -1e12), 1e12)
            else:
                for i in range(len(line)):
                    line[i] = np.sqrt(f32(own[i]))
    return z


@helper
def _middle(values: np.ndarray, count: int) -> float:
    """The median of the first values, or the middle one nearer zero. Sorts them in place."""
    for a in range(1, count):
        value, b = values[a], a
        while b and values[b - 1] > value:
            values[b] = values[b - 1]
            b -= 1
        values[b] = value
    low, high = values[(count - 1) // 2], values[count // 2]
    return low if abs(low) < abs(high) else high


@helper
def _odd_rows(z: np.ndarray, used: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rows on which someone is far from the mean, and beyond its limit from half the rest."""
    (members, rows), lanes, size = used.shape, shelf(1), 0
    found = np.empty(rows, np.intp)
    for i in range(0, rows, WIDTH):
        n, total, count, odd = rows - i, fill(0), fill(0), fill(0)
        for k in range(members):
            on = load(used, k * rows + i, n)
            total, count = total + on * load(z, k * rows + i, n), count + on
        for k in range(members):
            own, limit = load(z, k * rows + i, n), f32(units[k, LIMIT])
            gap = (own * count - total) * load(used, k * rows + i, n)
            gap, least = larger(gap, 0 - gap), count * (limit * f32(1 / 3))
            if any_above(gap, least):
                above = below = fill(0)
                for j in range(members):
                    on, apart = load(used, j * rows + i, n), load(z, j * rows + i, n) - own
                    above += if_above(apart, limit, on, 0)
                    below += if_above(-limit, apart, on, 0)
                odd += if_above(gap, least, if_above(count, 2 * larger(above, below), 0, 1), 0)
        if any_above(odd, 0):
            put(lanes, 0, odd)
            for lane in range(min(n, WIDTH)):
                if lanes[lane]:
                    found[size], size = i + lane, size + 1
    return found[:size]


@kernel
def tame(z: np.ndarray, used: np.ndarray, units: np.ndarray) -> int:
    """Take wild numbers out of `used`, each row by itself, and count them.

    A number is wild if it lies much further from the row's median than that member ever did, and
    than the others do on this row.
    """
    members = len(z)
    values, wild, found = np.empty(members), np.empty(members, np.bool_), 0
    for i in _odd_rows(z, used, units):
        answers = 0
        for k in range(members):
            values[answers] = z[k, 0, i]
            answers += used[k, i]
        middle = _middle(values, answers)
        for a in range(answers):
            values[a] = abs(values[a] - middle)
        spread, strays = _middle(values, answers), 0
        for k in range(members):
            # Healthy members part ways on levels that they have not seen.
            limit = units[k, LIMIT] * min(max(1 + abs(middle) - units[k, REACH] / 1.5, 1), 6)
            wild[k] = used[k, i] and abs(z[k, 0, i] - middle) > max(limit, 5 * spread)
            strays += wild[k]
        for k in range(members):
            # Without a believable majority, only a value far outside the fitted range is wild.
            reach = units[k, REACH]
            believed = 2 * strays < answers and abs(middle) < 10 * reach
            if wild[k] and (believed or abs(z[k, 0, i]) > 2 * max(reach, abs(middle))):
                used[k, i] = False
                found += 1
    return found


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
    size, changes = members * classes, False
    z, crowd, weights = shelf(2 * size), shelf(classes), shelf(7 * members)
    for k in range(members):
        on = heard[k]
        for i in range(rows):
            changes |= on[i] ^ on[0]
    for d in range(size):
        put(z, d, _fetch(values, d * length + start, rows, roots))
    here, voices = 0, fill(0)
    for i in range(0, rows, WIDTH):
        n, top, stratum = rows - i, fill(0), fill(0)
        if changes or i == 0:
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


@helper
def _weigh_own_faults(
    bins: np.ndarray,
    distance: np.ndarray,
    digest: np.ndarray,
    answered: np.ndarray,
    anyone: np.ndarray,
    dials: np.ndarray,
    state: np.ndarray,
    odds: np.ndarray,
) -> bool:
    """Write each row's odds that one member is silent or stuck, or return False if all are zero."""
    rows, output, before = len(bins), f32(state[OUTPUT]), f32(state[DISTANCE])
    stuck, silent, gaps, repeats = state[STUCK], state[SILENT], False, digest[0] == output
    # Where repeats are common, one counts only if the member is also further off than usual.
    later, least = digest[1:], 1 if dials[REPEAT] > 10 else USUAL_BIN + 2
    for i in range(rows):
        gaps |= not answered[i]
    for i in range(rows - 1):
        repeats |= later[i] == digest[i]
    if not gaps and not (repeats and dials[REPEAT] > 0):
        stuck, silent, output, before = 0.0, 0.0, digest[rows - 1], distance[rows - 1]
        rows = 0
    for i in range(rows):
        if answered[i]:
            same = (digest[i] == output) & (dials[REPEAT] > 0)
            stuck *= same
            step = abs(np.sqrt(distance[i]) - np.sqrt(before))
            if same & (bins[i] >= least) & (step > dials[STEP]):
                stuck = min((stuck + ONSET_RATE) * dials[REPEAT], 1e12)
            silent, output, before = 0.0, digest[i], distance[i]
        elif anyone[i]:
            silent = min((silent + ONSET_RATE) * dials[SILENCE], 1e12)
        odds[i] = stuck + silent
    state[STUCK], state[SILENT], state[OUTPUT], state[DISTANCE] = stuck, silent, output, before
    return rows > 0


@kernel
def weigh(
    bins: np.ndarray,
    found: np.ndarray,
    answered: np.ndarray,
    dials: np.ndarray,
    tables: np.ndarray,
    bands: np.ndarray,
    state: np.ndarray,
    first_row: int,
) -> int:
    """Run each member's hidden Markov filter; return the first row that leaves a band, or -1."""
    members, rows = bins.shape
    anyone, own_odds, event = np.zeros(rows, np.bool_), np.zeros((5, rows + 3), f32), rows
    for k in range(members):
        on = answered[k]
        for i in range(rows):
            anyone[i] |= on[i]
    work, seats = np.zeros((3, WIDTH), f32), np.empty((3, 4), np.intp)
    leading, broken_rate = load(_FIRST, 0, WIDTH), load(_BROKEN, 0, WIDTH)
    for first in range(0, members if rows else 0, 4):
        own_faults = False
        for j in range(4):
            k = min(first + j, members - 1)  # the last member fills the seats that are left
            seats[0, j], seats[1, j] = k * rows, k * BINS * 4
            if k == first + j:
                faults = _weigh_own_faults(
                    bins[k], found[0, k], found[3, k], answered[k], anyone, dials[k], state[k],
                    own_odds[j],
                )  # fmt: skip
                own_faults, seat = own_faults | faults, (j if faults else 4) * (rows + 3)
            seats[2, j] = seat
            for kind in range(4):
                work[0, 4 * j + kind] = state[k, kind] if kind < STUCK else 0
                work[1, 4 * j + kind], work[2, 4 * j + kind] = bands[k, 0], bands[k, 1]
        x, low, high = get(work, 0), get(work, 1), get(work, 2)
        # Below `alarm` nothing but the products needs doing.
        alarm, calm = if_above(0, low, smaller(high, 1), -1), if_above(0, low, QUIET, 0)
        (b0, b1, b2, b3), (t0, t1, t2, t3), (o0, o1, o2, o3) = seats[0], seats[1], seats[2]
        peak, quiet, row, own = fill(0), fill(-1), fill(0), fill(0)
        for i in range(min(event + 1, rows)):
            ratio = quads(
                tables,
                t0 + 4 * entry(bins, b0 + i),
                t1 + 4 * entry(bins, b1 + i),
                t2 + 4 * entry(bins, b2 + i),
                t3 + 4 * entry(bins, b3 + i),
            )
            x = if_above(ratio, 0, x * ratio + ONSET_RATE * ratio, x)
            odds = unusual = quad_sums(x)
            if own_faults:
                own = quad_sums(quads(own_odds, o0 + i, o1 + i, o2 + i, o3 + i) * leading)
                odds, unusual = odds + own, if_above(own, 0, 1, odds)
            if any_above(odds, alarm):
                broken = quad_sums(x * broken_rate)
                share = 1 / (1 + broken + FLAKY_RECOVERY_RATE * quad_sums(x * leading))
                healed = if_above(quad_sums(x), 1, (x + broken * leading) * share, x)
                x = if_above(ratio, 0, healed, x)
                odds = quad_sums(x) + own
                if any_above(odds, high) or any_above(low, odds):
                    event = i
            peak, quiet, row = larger(odds, peak), if_above(calm, unusual, row, quiet), row + 1
            if event == i:
                break
        put(work, 0, x)
        put(work, 1, peak)
        put(work, 2, quiet)
        for k in range(first, min(first + 4, members)):
            lane = 4 * (k - first)
            for kind in range(STUCK):
                state[k, kind] = work[0, lane + kind]
            state[k, PEAK] = max(state[k, PEAK], work[1, lane])
            if work[2, lane] >= 0:
                state[k, ONSET] = first_row + int(work[2, lane]) + 1
    return event if event < rows else -1


@kernel
def scan(
    values: np.ndarray,
    tamed: np.ndarray,
    roots: bool,
    answered: np.ndarray,
    start: int,
    stop: int,
    usable: np.ndarray,
    witnesses: np.ndarray,
    dials: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    scales: np.ndarray,
    tables: np.ndarray,
    bands: np.ndarray,
    storm_limit: float,
    state: np.ndarray,
    first_row: int,
    used: np.ndarray,
) -> tuple[int, bool]:
    """Advance `state` over some rows of a block, and say in `used` whom to use on them.

    With `roots`, `values` is the block itself; without, those rows embedded. `tamed` is `answered`
    without wild numbers, on the rows of `values`.

    Returns the first row that needs a decision, counted from `start`, or -1; and whether any answer
    was left out. After such a row `state` is spoilt: scan again, up to that row.
    """
    members = len(values)
    step, gaps, nothing = (CHUNK // (WIDTH * members) | 1) * WIDTH, False, np.empty((0, 0, 0), f32)
    for first in range(start, stop, step):
        rows, place = min(step, stop - first), first if roots else first - start
        present, heard = np.empty((members, rows), np.bool_), np.empty((members, rows), np.bool_)
        for k in range(members):
            given, sane, allowed = answered[k, first:], tamed[k, place:], usable[k]
            mine, line = present[k], heard[k]
            for i in range(rows):
                mine[i] = given[i]
                line[i] = sane[i] & allowed
        found, stratum = measure(
            values, place, roots, heard, witnesses, dials, offsets, edges, nothing
        )
        bins, storm = grade(found, stratum, present, dials, scales, state)
        event = weigh(bins, found, present, dials, tables, bands, state, first_row + first - start)
        for i in range(rows if event < 0 else event):
            if storm[i] > storm_limit:
                event = i
                break
        for k in range(members):
            line, on, graded, distance = used[k, first:], heard[k], bins[k], found[0, k]
            limit = dials[k, OUTLIER]
            for i in range(rows):
                line[i] = on[i] & ((distance[i] < limit) | (graded[i] < USUAL_BIN + 8))
                gaps |= not line[i]
        if event >= 0:
            return first - start + event, gaps
    return -1, gaps
