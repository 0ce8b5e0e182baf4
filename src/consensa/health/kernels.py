"""The row loops of self-correction. Arrays are (members[, classes], rows).

Each row, every member is compared with a mixture of its witnesses, the trusted members closest to
it. The distance, over what the witnesses' own disagreement excuses, updates the odds that it is
broken. Nothing here decides: `scan` stops where some odds leave the band that the caller gave.
"""

import numpy as np

from consensa.jit import kernel

f32 = np.float32

WITNESSES = 4
# Columns of `dials`, after one weight for each witness.
CROWD, VOICE, SLOPE, LOW, HIGH, COVER, STEADY, REPEAT, STEP, SILENCE, OUTLIER, DIALS = range(4, 16)
# Columns of `units`.
CENTRE, SCALE, LIMIT, REACH, UNITS = range(5)
# Columns of `state`: the odds of five kinds of fault, and what else is carried between rows.
FLAKY, UNRELATED, FAR, STUCK, SILENT, WEATHER, OUTPUT, DISTANCE, ONSET, PEAK, STATE = range(11)

BINS = 40  # half an octave each; bin 0 stands for no evidence
FIRST_BIN = 2 * (127 - 7)  # the float32 exponent of 2**-7, in half octaves
FLOOR = 0.1  # distances under this share of the usual one are all alike
ONSET_RATE = 3e-6  # the chance on any row that a fault of one kind begins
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
    found = np.zeros((4, members, rows), f32)
    crowd, work = np.zeros((classes, rows), f32), np.zeros((9, rows), f32)
    w0, w1, w2, w3, rest, own_part, voices, top, implied = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6], work[7], work[8],
    )  # fmt: skip
    for k in range(members):
        on, voice = heard[k], dials[k, VOICE]
        for i in range(rows):
            w0[i] = voice if on[i] else f32(0)
            voices[i] += w0[i]
        for c in range(classes):
            line, own = crowd[c], z[k, c]
            for i in range(rows):
                line[i] += w0[i] * own[i]
    stratum = np.zeros(rows, np.uint32)
    for c in range(classes):
        line = crowd[c]
        for i in range(rows):
            stratum[i] = np.uint32(c) if line[i] > top[i] else stratum[i]
            top[i] = max(top[i], line[i])
    for edge in edges:
        line = crowd[0]
        for i in range(rows):
            stratum[i] += np.uint32(line[i] > edge * voices[i])
    for k in range(members):
        distance, spread, cover, digest = found[0, k], found[1, k], found[2, k], found[3, k]
        for j in range(WITNESSES):
            line, on, weight = work[j], heard[witnesses[k, j]], dials[k, j]
            for i in range(rows):
                line[i] = weight if on[i] else f32(0)
                cover[i] += line[i]
        # Everyone else is a last witness, who takes over where the others gave no answer.
        on, voice, weight = heard[k], dials[k, VOICE], dials[k, CROWD]
        for i in range(rows):
            mine = voice if on[i] else f32(0)
            others = voices[i] - mine
            share = weight if others > f32(1e-6) else f32(0)
            cover[i] += share
            rest[i] = share / (max(others, f32(1e-6)) * max(cover[i], f32(1e-9)))
            own_part[i] = rest[i] * mine
        for j in range(WITNESSES):
            line = work[j]
            for i in range(rows):
                line[i] /= max(cover[i], f32(1e-9))
        bend, low, high = dials[k, SLOPE] - f32(1), dials[k, LOW], dials[k, HIGH]
        for c in range(classes):
            z0, z1 = z[witnesses[k, 0], c], z[witnesses[k, 1], c]
            z2, z3 = z[witnesses[k, 2], c], z[witnesses[k, 3], c]
            own, line, offset, salt = z[k, c], crowd[c], offsets[k, c], f32(c + 1)
            for i in range(rows):
                m = rest[i] * line[i] - own_part[i] * own[i]
                implied[i] = m + w0[i] * z0[i] + w1[i] * z1[i] + w2[i] * z2[i] + w3[i] * z3[i]
            for i in range(rows):
                m = implied[i]
                a, b, d, e = z0[i] - m, z1[i] - m, z2[i] - m, z3[i] - m
                spread[i] += w0[i] * a * a + w1[i] * b * b + w2[i] * d * d + w3[i] * e * e
            for i in range(rows):
                # The member's slope holds in the fitted range; past it, members move together.
                implied[i] += offset + bend * min(max(implied[i], low), high)
                distance[i] += (own[i] - implied[i]) * (own[i] - implied[i])
                digest[i] += salt * own[i]
            if expected.size:
                line = expected[k, c]
                for i in range(rows):
                    line[i] = implied[i]
    return found, stratum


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
        for i in range(rows):
            ratio[i] = distance[i] * per_distance[stratum[i]] + f32(FLOOR)
            unrest[i] = spread[i] * per_spread[stratum[i]]
        for i in range(rows):
            weather[i] = min(unrest[i], f32(100)) * f32(1 / 8)
        recent = f32(state[k, WEATHER])
        for i in range(rows):
            recent = weather[i] = recent * f32(7 / 8) + weather[i] + f32(0)
        state[k, WEATHER] = max(recent, 1e-20) if recent < 1e-30 else recent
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
    anyone, event = np.zeros(rows, np.bool_), rows
    for k in range(members):
        on = answered[k]
        for i in range(rows):
            anyone[i] |= on[i]
    for k in range(members):
        own, table, line, on = state[k], tables[k], bins[k], answered[k]
        distance, digest, low, high = found[0, k], found[3, k], bands[k, 0], bands[k, 1]
        flaky, unrelated, far = own[FLAKY], own[UNRELATED], own[FAR]
        stuck, silent, onset, peak = own[STUCK], own[SILENT], own[ONSET], own[PEAK]
        output, before = f32(own[OUTPUT]), f32(own[DISTANCE])
        for i in range(min(event + 1, rows)):
            if on[i]:
                silent = 0.0
                if digest[i] != output:
                    stuck = 0.0
                elif line[i] and abs(np.sqrt(distance[i]) - np.sqrt(before)) > dials[k, STEP]:
                    stuck = min((stuck + ONSET_RATE) * dials[k, REPEAT], 1e12)
                repeated, output, before = digest[i] == output, digest[i], distance[i]
            else:
                repeated = False
                if anyone[i]:
                    silent = min((silent + ONSET_RATE) * dials[k, SILENCE], 1e12)
            if line[i]:
                flaky = (flaky + ONSET_RATE) * table[line[i], FLAKY]
                unrelated = (unrelated + ONSET_RATE) * table[line[i], UNRELATED]
                far = (far + ONSET_RATE) * table[line[i], FAR]
                if flaky + unrelated + far > 1:
                    broken = RECOVERY_RATE * (unrelated + far)
                    share = 1 / (1 + broken + FLAKY_RECOVERY_RATE * flaky)
                    flaky, unrelated, far = (flaky + broken) * share, unrelated * share, far * share
            odds = flaky + unrelated + far + stuck + silent
            peak = max(peak, odds)
            if odds < 40 * ONSET_RATE and silent == 0 and not (repeated and stuck > 0):
                onset = first_row + i + 1
            if odds < low or odds > high:
                event = i
                break
        own[FLAKY], own[UNRELATED], own[FAR] = flaky, unrelated, far
        own[STUCK], own[SILENT], own[ONSET], own[PEAK] = stuck, silent, onset, peak
        own[OUTPUT], own[DISTANCE] = output, before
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
            line[i] = on[i] & ((distance[i] < limit) | (graded[i] < 22))
            gaps += not line[i]
    return event, gaps
