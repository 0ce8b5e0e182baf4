"""The row loops of self-correction. Arrays are (members[, classes], rows).

Each row, every member is compared with a mixture of its witnesses, the trusted members closest to
it. The distance, over what the witnesses' own disagreement excuses, updates the odds that it is
broken. Nothing here decides: `scan` stops where some odds leave the band that the caller gave.
"""

import numpy as np

from consensa.jit import kernel
from consensa.lanes import WIDTH, fill, if_above, larger, load, smaller, store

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


@kernel
def embed(block: np.ndarray, start: int, stop: int, units: np.ndarray) -> np.ndarray:
    """Where distances are measured: standard units, or square roots of probabilities."""
    members, classes, _ = block.shape
    z = np.empty((members, classes, stop - start), f32)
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


@kernel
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


@kernel
def tame(z: np.ndarray, used: np.ndarray, units: np.ndarray) -> int:
    """Take wild numbers out of `used`, each row by itself, and count them.

    A number is wild if it lies much further from the row's median than that member ever did, and
    than the others do on this row.
    """
    members, _, rows = z.shape
    work, odd = np.zeros((2, rows), f32), np.zeros(rows, np.bool_)
    total, count = work[0], work[1]
    for k in range(members):
        own, on = z[k, 0], used[k]
        for i in range(rows):
            total[i] += own[i] if on[i] else f32(0)
            count[i] += f32(on[i])
    for k in range(members):
        own, on, limit = z[k, 0], used[k], f32(units[k, LIMIT] / 3)
        for i in range(rows):
            odd[i] |= on[i] & (abs(own[i] * count[i] - total[i]) > limit * count[i])
    values, wild, found = np.empty(members), np.empty(members, np.bool_), 0
    for i in range(rows):
        if not odd[i]:
            continue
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


@kernel
def measure(
    z: np.ndarray,
    heard: np.ndarray,
    witnesses: np.ndarray,
    dials: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Four values for each member and row, and each row's stratum (its class, or its level).

    The four are the squared distance from what the witnesses imply, the witnesses' own spread, the
    weight of those who were `heard`, and a digest of the output. What they imply goes to
    `expected`, unless that is empty.
    """
    members, classes, rows = z.shape
    found, strata = np.empty((4, members, rows), f32), np.empty(rows, f32)
    crowd, plane = np.empty(classes * WIDTH, f32), classes * rows
    for i in range(0, rows, WIDTH):
        n, voices, top, stratum = rows - i, fill(0), fill(0), fill(0)
        for c in range(classes):
            store(crowd, c * WIDTH, WIDTH, fill(0))
        for k in range(members):
            voice = load(heard, k * rows + i, n) * dials[k, VOICE]
            voices += voice
            for c in range(classes):
                part = voice * load(z, k * plane + c * rows + i, n)
                store(crowd, c * WIDTH, WIDTH, load(crowd, c * WIDTH, WIDTH) + part)
        for c in range(classes):
            total = load(crowd, c * WIDTH, WIDTH)
            stratum, top = if_above(total, top, c, stratum), larger(total, top)
        for edge in edges:
            stratum += if_above(load(crowd, 0, WIDTH), edge * voices, 1, 0)
        store(strata, i, n, stratum)
        for k in range(members):
            j0, j1, j2, j3 = witnesses[k, 0], witnesses[k, 1], witnesses[k, 2], witnesses[k, 3]
            w0 = load(heard, j0 * rows + i, n) * dials[k, 0]
            w1 = load(heard, j1 * rows + i, n) * dials[k, 1]
            w2 = load(heard, j2 * rows + i, n) * dials[k, 2]
            w3 = load(heard, j3 * rows + i, n) * dials[k, 3]
            # Everyone else is a last witness, who takes over where the others gave no answer.
            voice = load(heard, k * rows + i, n) * dials[k, VOICE]
            rest = if_above(voices - voice, 1e-6, dials[k, CROWD], 0)
            cover = w0 + w1 + w2 + w3 + rest
            whole = 1 / larger(cover, 1e-9)
            w0, w1, w2, w3 = w0 * whole, w1 * whole, w2 * whole, w3 * whole
            rest = rest * whole / larger(voices - voice, 1e-6)
            bend, low, high = dials[k, SLOPE] - f32(1), dials[k, LOW], dials[k, HIGH]
            distance, spread, digest = fill(0), fill(0), fill(0)
            for c in range(classes):
                at = c * rows + i
                own, z0, z1 = (
                    load(z, k * plane + at, n),
                    load(z, j0 * plane + at, n),
                    load(z, j1 * plane + at, n),
                )
                z2, z3 = load(z, j2 * plane + at, n), load(z, j3 * plane + at, n)
                m = rest * (load(crowd, c * WIDTH, WIDTH) - voice * own) + w0 * z0 + w1 * z1
                m += w2 * z2 + w3 * z3
                z0, z1, z2, z3 = z0 - m, z1 - m, z2 - m, z3 - m
                spread += w0 * z0 * z0 + w1 * z1 * z1 + (w2 * z2 * z2 + w3 * z3 * z3)
                # The member's slope holds in the fitted range; past it, members move together.
                m += offsets[k, c] + bend * smaller(larger(m, low), high)
                distance += (own - m) * (own - m)
                digest += own * (c + 1)
                if expected.size:
                    store(expected, k * plane + at, n, m)
            store(found, k * rows + i, n, distance)
            store(found, (members + k) * rows + i, n, spread)
            store(found, (2 * members + k) * rows + i, n, cover)
            store(found, (3 * members + k) * rows + i, n, digest)
    return found, strata.astype(np.uint32)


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
    _, members, rows = found.shape
    bins, storm = np.empty((members, rows), np.uint8), np.zeros(rows, f32)
    work, trusted = np.empty((3, rows), f32), 0
    ratio, unrest, weather = work[0], work[1], work[2]
    for k in range(members):
        trusted += dials[k, VOICE] > 0
    for k in range(members):
        distance, spread, cover, on = found[0, k], found[1, k], found[2, k], answered[k]
        per_distance, per_spread = scales[k, 0], scales[k, 1]
        recent = f32(state[k, WEATHER])
        for i in range(rows):
            ratio[i] = distance[i] * per_distance[stratum[i]] + f32(FLOOR)
            unrest[i] = spread[i] * per_spread[stratum[i]]
            # The small constant keeps calm weather clear of subnormal numbers, which are slow.
            gust = min(unrest[i], f32(100)) * f32(1 / 8) + f32(1e-12)
            recent = weather[i] = recent * f32(7 / 8) + gust
        state[k, WEATHER] = recent
        steady, least, line = dials[k, STEADY], dials[k, COVER], bins[k]
        share = f32(1 / trusted if dials[k, VOICE] > 0 else 0)
        for i in range(rows):
            excused = steady * max(weather[i], f32(1)) + (f32(1) - steady) * unrest[i]
            place = np.int32(np.int32(f32(ratio[i] / excused).view(np.int32) >> 22) - FIRST_BIN)
            place = min(max(place, np.int32(1)), np.int32(BINS - 1))
            line[i] = place if on[i] & (cover[i] > least) else 0
            storm[i] += share * weather[i]
    return bins, storm


@kernel
def _weigh_own_faults(
    bins: np.ndarray,
    distance: np.ndarray,
    digest: np.ndarray,
    answered: np.ndarray,
    anyone: np.ndarray,
    dials: np.ndarray,
    state: np.ndarray,
    odds: np.ndarray,
) -> None:
    """Write each row's odds that one member is silent or stuck."""
    rows, output, before = len(bins), f32(state[OUTPUT]), f32(state[DISTANCE])
    stuck, silent, gaps, repeats = state[STUCK], state[SILENT], 0, int(digest[0] == output)
    # Where repeats are common, one counts only if the member is also further off than usual.
    later, least = digest[1:], 1 if dials[REPEAT] > 10 else USUAL_BIN + 2
    for i in range(rows):
        odds[i], gaps = 0, gaps + (not answered[i])
    for i in range(rows - 1):
        repeats += later[i] == digest[i]
    if not gaps and not (repeats and dials[REPEAT] > 0):
        stuck, silent, output, before = 0.0, 0.0, digest[rows - 1], distance[rows - 1]
        rows = 0
    for i in range(rows):
        if answered[i]:
            if digest[i] != output or dials[REPEAT] == 0:
                stuck = 0.0
            elif bins[i] >= least and abs(np.sqrt(distance[i]) - np.sqrt(before)) > dials[STEP]:
                stuck = min((stuck + ONSET_RATE) * dials[REPEAT], 1e12)
            silent, output, before = 0.0, digest[i], distance[i]
        elif anyone[i]:
            silent = min((silent + ONSET_RATE) * dials[SILENCE], 1e12)
        odds[i] = stuck + silent
    state[STUCK], state[SILENT], state[OUTPUT], state[DISTANCE] = stuck, silent, output, before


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
    anyone, own_odds, event = np.zeros(rows, np.bool_), np.empty(rows), rows
    for k in range(members):
        on = answered[k]
        for i in range(rows):
            anyone[i] |= on[i]
    for k in range(members):
        own, table, line = state[k], tables[k], bins[k]
        _weigh_own_faults(
            line, found[0, k], found[3, k], answered[k], anyone, dials[k], own, own_odds
        )
        flaky, unrelated, far, peak, quiet = own[FLAKY], own[UNRELATED], own[FAR], own[PEAK], -1
        low, high = bands[k, 0], bands[k, 1]
        for i in range(min(event + 1, rows)):
            if line[i]:
                a, b, c = table[line[i], FLAKY], table[line[i], UNRELATED], table[line[i], FAR]
                flaky, unrelated = flaky * a + ONSET_RATE * a, unrelated * b + ONSET_RATE * b
                far = far * c + ONSET_RATE * c
            if flaky + unrelated + far < QUIET and own_odds[i] == 0 and low < 0:
                quiet = i
                continue
            if line[i] and flaky + unrelated + far > 1:
                broken = RECOVERY_RATE * (unrelated + far)
                share = 1 / (1 + broken + FLAKY_RECOVERY_RATE * flaky)
                flaky, unrelated, far = (flaky + broken) * share, unrelated * share, far * share
            odds = flaky + unrelated + far + own_odds[i]
            peak = max(peak, odds)
            if odds < low or odds > high:
                event = i
                break
        own[FLAKY], own[UNRELATED], own[FAR], own[PEAK] = flaky, unrelated, far, peak
        if quiet >= 0:
            own[ONSET] = first_row + quiet + 1
    return event if event < rows else -1


@kernel
def scan(
    z: np.ndarray,
    answered: np.ndarray,
    start: int,
    usable: np.ndarray,
    units: np.ndarray,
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
) -> tuple[int, int]:
    """Advance `state` over the rows of `z`, which begin at column `start` of `answered` and `used`.

    Returns the first row that needs a decision, or -1, and how many answers were left out of
    `used`. After such a row `state` is spoilt: scan again, up to that row.
    """
    members, classes, rows = z.shape
    present, heard = np.empty((members, rows), np.bool_), np.empty((members, rows), np.bool_)
    for k in range(members):
        given, mine, line, allowed = answered[k, start:], present[k], heard[k], usable[k]
        for i in range(rows):
            mine[i] = given[i]
            line[i] = given[i] & allowed
    if classes == 1:
        tame(z, heard, units)
    found, stratum = measure(z, heard, witnesses, dials, offsets, edges, np.empty((0, 0, 0), f32))
    bins, storm = grade(found, stratum, present, dials, scales, state)
    event, gaps = weigh(bins, found, present, dials, tables, bands, state, first_row), 0
    for i in range(rows if event < 0 else event):
        if storm[i] > storm_limit:
            event = i
            break
    for k in range(members):
        line, on, graded, distance = used[k, start:], heard[k], bins[k], found[0, k]
        limit = dials[k, OUTLIER]
        for i in range(rows):
            line[i] = on[i] & ((distance[i] < limit) | (graded[i] < USUAL_BIN + 8))
            gaps += not line[i]
    return event, gaps
