"""Make the gauge for one set of trusted members, from the reference rows."""

import copy
from dataclasses import replace

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.health import layout, likelihood
from consensa.health.baseline import Baseline
from consensa.health.gauge import Gauge, Reading, fresh_state
from consensa.health.layout import WITNESSES
from consensa.panel import Panel

LEVELS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]  # quantiles that part numbers into strata
BEYOND = np.array([0.5, 1, 2, 3])  # further edges, in standard units past the outer ones
MOST_REHEARSED = 300_000  # rows


def calibrate(reference: Baseline, trusted: np.ndarray) -> Gauge:
    """Streams share the result, so it must not be changed."""
    return reference.recall(("gauge", trusted.tobytes()), lambda: _calibrate(reference, trusted))


def _calibrate(reference: Baseline, trusted: np.ndarray) -> Gauge:
    z, answered = reference.z, reference.answered
    members, width, rows = z.shape
    gauge = _choose_witnesses(reference, trusted)
    dials = gauge.dials
    found, stratum, mixture = gauge.read(z, answered & trusted[:, None])
    cover = (found[2] * answered).sum(1) / np.maximum(answered.sum(1), 1)
    dials[:, layout.COVER] = np.maximum(0.6 * cover, 1e-6)
    valid = answered & (found[2] > dials[:, layout.COVER, None])
    share = (valid / np.maximum(valid.sum(1, keepdims=True), 1)).astype(np.float32)

    # Each member's own slope and offsets, so that its habits are no disagreement.
    own_mean, mean = (np.einsum("kcn,kn->kc", values, share) for values in (z, mixture))
    mixture -= mean[..., None]
    weighted = mixture * share[:, None]
    variance = np.einsum("kcn,kcn->k", weighted, mixture) + 1e-12
    slope = (np.einsum("kcn,kcn->k", weighted, z) + 1e-12) / variance
    dials[:, layout.SLOPE], gauge.offsets[:] = slope, own_mean - slope[:, None] * mean
    mixture *= slope[:, None, None]
    mixture += own_mean[..., None]
    found[0] = _distance(z, mixture)

    strata = len(gauge.edges) + 1 if width == 1 else width
    gauge.usual = _fit_scales(gauge, found, stratum, valid, strata)
    reading = Reading(found, stratum, mixture)
    _fit_rare_events(gauge, reference, reading, valid)
    _fit_tables(gauge, reference, reading, valid)
    return gauge


def _distance(z: np.ndarray, expected: np.ndarray) -> np.ndarray:
    gap = z - expected
    return np.einsum("kcn,kcn->kn", gap, gap)


def _choose_witnesses(reference: Baseline, trusted: np.ndarray) -> Gauge:
    members, width, _ = reference.z.shape
    apart = np.where(trusted & ~np.eye(members, dtype=bool), reference.distances, np.inf)
    apart = np.pad(apart, ((0, 0), (0, WITNESSES)), constant_values=np.inf)
    witnesses = np.argsort(apart, axis=1, kind="stable")[:, :WITNESSES]
    nearest = np.take_along_axis(apart, witnesses, 1)
    # No witness outweighs the second, or a copy's fault would seem to be its twin's as well.
    floor = np.where(np.isfinite(nearest[:, 1:2]), nearest[:, 1:2], nearest[:, :1])
    floor = np.maximum(floor, 0.02 * median(reference.distances))
    weights = np.maximum(nearest, floor) ** -1.5
    dials = np.zeros((members, layout.DIALS), np.float32)
    dials[:, :WITNESSES] = 0.95 * weights / (weights.sum(1, keepdims=True) + 1e-300)
    dials[:, layout.CROWD], dials[:, layout.SLOPE] = 0.05, 1
    voice = 1 / np.maximum(quantiles(reference.distances, 0.5), 1e-12)
    voice = np.clip(voice / median(voice), 0.1, 2) * trusted
    dials[:, layout.VOICE] = voice / max(voice.sum(), 1e-300)
    edges = np.empty(0, np.float32)
    dials[:, layout.HIGH] = 1
    if width == 1:
        level = reference.middle[0]
        edges = quantiles(level, LEVELS)
        edges = np.r_[edges[0] - BEYOND[::-1], edges, edges[-1] + BEYOND].astype(np.float32)
        dials[:, layout.LOW], dials[:, layout.HIGH] = (
            -reference.units[:, layout.REACH],
            reference.units[:, layout.REACH],
        )
    witnesses = np.minimum(witnesses, members - 1).astype(np.int32)
    return Gauge(witnesses, dials, np.zeros((members, width), np.float32), edges)


def _fit_scales(
    gauge: Gauge, found: np.ndarray, stratum: np.ndarray, valid: np.ndarray, strata: int
) -> np.ndarray:
    """The usual distance and spread in each stratum, and how far one foretells the other."""
    members = len(valid)
    cells = (np.arange(members)[:, None] * strata + stratum)[valid]
    counts = np.bincount(cells, minlength=members * strata).reshape(members, strata)
    gauge.scales, overall = np.empty((members, 2, strata), np.float32), []
    for column in range(2):
        sums = np.bincount(cells, found[column][valid], counts.size).reshape(counts.shape)
        mean = sums.sum(1) / np.maximum(counts.sum(1), 1)
        mean = np.maximum(mean, 0.01 * median(mean) + 1e-10)
        # A stratum with few rows is taken to be a hard one.
        usual = (sums + 8 * mean[:, None]) / (counts + 4)
        if len(gauge.edges) and column == 0:
            # Models part ways on levels that they have not seen, the more so the further out.
            far, growth = len(BEYOND), (1 + BEYOND) ** 2
            low, high = (np.maximum(usual[:, [s]], mean[:, None]) for s in (far, -far - 1))
            usual[:, :far] = np.maximum(usual[:, :far], low * growth[::-1])
            usual[:, -far:] = np.maximum(usual[:, -far:], high * growth)
        gauge.scales[:, column] = 1 / np.maximum(usual, 0.2 * mean[:, None])
        overall.append(mean)
    ratio = found[0] * gauge.scales[:, 0][:, stratum] + np.float32(layout.FLOOR)
    unrest = found[1] * gauge.scales[:, 1][:, stratum]
    choices = np.array([0.05, 0.15, 0.35, 0.6], np.float32)
    costs = []
    for steady in choices:
        excused = steady + (1 - steady) * unrest
        mean = (ratio / excused * valid).sum(1) / np.maximum(valid.sum(1), 1)
        costs.append((np.log(excused) * valid).sum(1) + valid.sum(1) * np.log(mean + 1e-9))
    gauge.dials[:, layout.STEADY] = choices[np.argmin(costs, axis=0)]
    return overall[0]


def _fit_rare_events(
    gauge: Gauge, reference: Baseline, reading: Reading, valid: np.ndarray
) -> None:
    """What a repeated output, a missing one and an outlying one each say."""
    (found, stratum, expected), dials = reading, gauge.dials
    distance, digest = found[0], found[3]
    dials[:, layout.SILENCE] = 1 / np.clip(np.sqrt(reference.absence), 0.2, 1)
    dials[:, layout.STEP] = 0.3 * np.sqrt(gauge.usual)
    # Numbers have `mask_outliers`, which needs no gauge.
    outlier = 6 * np.maximum((distance * valid).max(1), 20 * gauge.usual)
    outlier = np.maximum(outlier, median(outlier))
    dials[:, layout.OUTLIER] = np.where(reference.numbers | (valid.sum(1) < 50), np.inf, outlier)
    # The chance of a repeat while the others move on is highest when like rows come together.
    chance = np.zeros(len(valid))
    for order in (np.arange(len(stratum)), _like_rows_together(reference, stratum)):
        before, now = order[:-1], order[1:]
        if_stuck = _distance(reference.z.take(before, 2), expected.take(now, 2))
        step = np.abs(np.sqrt(if_stuck) - np.sqrt(distance[:, before]))
        moved = (step > dials[:, layout.STEP, None]) & valid[:, before] & valid[:, now]
        repeats = (moved & (digest[:, before] == digest[:, now])).sum(1)
        chance = np.maximum(chance, (repeats + 2) / (moved.sum(1) + 2))
    gauge.repeats = np.where(chance < 0.5, np.minimum(0.6 / chance, 30), 0)


def _fit_tables(gauge: Gauge, reference: Baseline, reading: Reading, valid: np.ndarray) -> None:
    """Compare how healthy distances fall with how they would under simulated faults."""
    (found, stratum, expected), z, answered = reading, reference.z, reference.answered
    members, _, rows = z.shape

    def graded(distance: np.ndarray, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trial = found.copy()
        trial[0] = distance
        return gauge.grade(trial, stratum, on, fresh_state(members))

    bins, storm = graded(found[0], answered)
    rng = np.random.default_rng(0)
    shuffle = rng.permutation(rows)
    unrelated = graded(_distance(z[..., shuffle], expected), answered & answered[:, shuffle])[0]
    sizes = rng.chisquare(3, rows) / 3 * rng.choice([6, 40], rows)
    far = graded(found[0] + gauge.usual[:, None] * sizes, answered)[0]
    gauge.ratios = likelihood.ratios(bins, unrelated, far)
    # Too few rows, or no link to the others, leave nothing to hold a member to.
    gauge.ratios[(valid.sum(1) < 20) | (np.abs(gauge.dials[:, layout.SLOPE]) < 0.05)] = 0.5
    gauge.shift = np.round(2 * np.log2(1 + reference.negligible / gauge.usual)).astype(int)
    gauge.novelty = likelihood.novelty((z - expected) * valid[:, None])
    gauge.storm = max(1.5 * float(storm.max()), 3.0, reference.storm)
    gauge.set_patience(reference.patience)

    # A sorted file brings like rows together, and their errors with them.
    lenient = copy.copy(gauge)
    lenient.set_patience(reference.patience + 1)
    lenient.bear(
        bins.take(_like_rows_together(reference, stratum), 1), found, answered, fresh_state(members)
    )
    gauge.bear(bins, found, answered, fresh_state(members))
    gauge.leniency = np.maximum(
        lenient.patience + 2 * (lenient.patience > reference.patience + 1), gauge.patience
    )


def _like_rows_together(reference: Baseline, stratum: np.ndarray) -> np.ndarray:
    known = not np.isnan(reference.target).any()
    level = reference.middle[0] if reference.numbers else stratum
    return np.argsort(reference.target if known else level, kind="stable")


def rehearse(reference: Baseline, panel: Panel) -> Baseline:
    """Watch the fitting rows in their order, and note the patience that they call for.

    The reference sample is too short to show a healthy member's longest bad spell.
    """
    members = len(panel.members)
    gauge, state, storm = _calibrate(reference, np.ones(members, bool)), fresh_state(members), 0.0
    spans = panel.spans()
    for rows in spans[-(1 + MOST_REHEARSED * len(spans) // len(panel)) :]:
        block, answered = panel.block(rows, np.float32)
        heard = reference.mask_outliers(block, answered)
        found, stratum, _ = gauge.read(reference.embed(block), heard, expectations=False)
        bins, weather = gauge.grade(found, stratum, heard, state)
        state, storm = gauge.bear(bins, found, heard, state), max(storm, float(weather.max()))
    return replace(reference, patience=gauge.patience, storm=1.2 * storm)
