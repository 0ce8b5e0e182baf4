"""Calibrate the kernels for one set of trusted members, on the reference rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from consensa.health import kernels as kn
from consensa.health.kernels import BINS, WITNESSES
from consensa.health.reference import Reference

LEVELS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]  # quantiles that part numbers into strata
BEYOND = np.array([0.5, 1, 2, 3])  # further edges, in standard units past the outer ones
FLAKY_SHARE = 0.12  # of a flaky member's rows, those that are bad
MOST_EVIDENCE = 3e4  # from one row, so that one row alone never changes a status
NO_BANDS = np.array([[-1.0, np.inf]])


class Reading(NamedTuple):
    found: np.ndarray
    stratum: np.ndarray
    expected: np.ndarray


@dataclass
class Gauge:
    """What `kernels.scan` needs. `scales` are one over the usual distance and spread by stratum,
    and `tables` give each bin's likelihood ratio under each kind of fault."""

    witnesses: np.ndarray
    dials: np.ndarray
    offsets: np.ndarray
    edges: np.ndarray
    scales: np.ndarray
    tables: np.ndarray
    usual: np.ndarray  # each member's mean distance
    storm: float  # the most weather that healthy members made

    def read(self, z: np.ndarray, heard: np.ndarray) -> Reading:
        expected = np.empty_like(z)
        arrays = self.witnesses, self.dials, self.offsets, self.edges
        return Reading(*kn.measure(z, heard, *arrays, expected), expected)

    def replay(self, reading: Reading, answered: np.ndarray, first_row: int = 0) -> np.ndarray:
        """The state after these rows, had everyone been well before them."""
        state = fresh_state(len(answered), first_row)
        bins = self._grade(reading.found, reading.stratum, answered, state)[0]
        self._weigh(bins, reading.found, answered, state, first_row)
        return state

    def _grade(
        self, found: np.ndarray, stratum: np.ndarray, answered: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return kn.grade(found, stratum, answered, self.dials, self.scales, state)

    def _weigh(
        self, bins: np.ndarray, found: np.ndarray, answered: np.ndarray, state: np.ndarray, row: int
    ) -> None:
        bands = NO_BANDS.repeat(len(bins), 0)
        kn.weigh(bins, found, answered, self.dials, self.tables, bands, state, row)


def fresh_state(members: int, row: int = 0) -> np.ndarray:
    state = np.zeros((members, kn.STATE))
    state[:, kn.WEATHER], state[:, kn.OUTPUT], state[:, kn.ONSET] = 1, np.inf, row
    return state


def calibrate(reference: Reference, trusted: np.ndarray) -> Gauge:
    z, answered = reference.z, reference.answered
    members, width, rows = z.shape
    gauge = _choose_witnesses(reference, trusted)
    dials = gauge.dials
    found, stratum, mixture = gauge.read(z, answered & trusted[:, None])
    cover = (found[2] * answered).sum(1) / np.maximum(answered.sum(1), 1)
    dials[:, kn.COVER] = np.maximum(0.6 * cover, 1e-6)
    valid = answered & (found[2] > dials[:, kn.COVER, None])
    share = (valid / np.maximum(valid.sum(1, keepdims=True), 1)).astype(np.float32)

    # Each member's own slope and offsets, so that its habits are no disagreement.
    own_mean, mean = (np.einsum("kcn,kn->kc", values, share) for values in (z, mixture))
    mixture -= mean[..., None]
    weighted = mixture * share[:, None]
    variance = np.einsum("kcn,kcn->k", weighted, mixture) + 1e-12
    slope = (np.einsum("kcn,kcn->k", weighted, z) + 1e-12) / variance
    dials[:, kn.SLOPE], gauge.offsets[:] = slope, own_mean - slope[:, None] * mean
    mixture *= slope[:, None, None]
    mixture += own_mean[..., None]
    found[0] = _distance(z, mixture)

    strata = len(gauge.edges) + 1 if width == 1 else width
    gauge.usual = _fit_scales(gauge, found, stratum, valid, strata)
    _fit_rare_events(gauge, reference, found, stratum, valid)
    _fit_tables(gauge, reference, Reading(found, stratum, mixture), valid)
    return gauge


def _distance(z: np.ndarray, expected: np.ndarray) -> np.ndarray:
    gap = z - expected
    return np.einsum("kcn,kcn->kn", gap, gap)


def _choose_witnesses(reference: Reference, trusted: np.ndarray) -> Gauge:
    members, width, _ = reference.z.shape
    apart = np.where(trusted & ~np.eye(members, dtype=bool), reference.distances, np.inf)
    apart = np.pad(apart, ((0, 0), (0, WITNESSES)), constant_values=np.inf)
    witnesses = np.argsort(apart, axis=1, kind="stable")[:, :WITNESSES]
    nearest = np.take_along_axis(apart, witnesses, 1)
    # No witness outweighs the second, or a copy's fault would seem to be its twin's as well.
    floor = np.where(np.isfinite(nearest[:, 1:2]), nearest[:, 1:2], nearest[:, :1])
    floor = np.maximum(floor, 0.02 * np.median(reference.distances))
    weights = np.maximum(nearest, floor) ** -1.5
    dials = np.zeros((members, kn.DIALS), np.float32)
    dials[:, :WITNESSES] = 0.95 * weights / (weights.sum(1, keepdims=True) + 1e-300)
    dials[:, kn.CROWD], dials[:, kn.SLOPE] = 0.05, 1
    voice = 1 / np.maximum(np.median(reference.distances, axis=1), 1e-12)
    voice = np.clip(voice / np.median(voice), 0.1, 2) * trusted
    dials[:, kn.VOICE] = voice / max(voice.sum(), 1e-300)
    edges = np.empty(0, np.float32)
    dials[:, kn.HIGH] = 1
    if width == 1:
        level = reference.z[:, 0].sum(0) / np.maximum(reference.answered.sum(0), 1)
        edges = np.quantile(level, LEVELS)
        edges = np.r_[edges[0] - BEYOND[::-1], edges, edges[-1] + BEYOND].astype(np.float32)
        dials[:, kn.LOW], dials[:, kn.HIGH] = (
            -reference.units[:, kn.REACH],
            reference.units[:, kn.REACH],
        )
    witnesses = np.minimum(witnesses, members - 1).astype(np.int32)
    offsets, empty = np.zeros((members, width), np.float32), np.empty(0, np.float32)
    return Gauge(witnesses, dials, offsets, edges, empty, empty, empty, np.inf)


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
        mean = np.maximum(mean, 0.01 * np.median(mean) + 1e-10)
        # A stratum with few rows is taken to be a hard one.
        usual = (sums + 8 * mean[:, None]) / (counts + 4)
        if len(gauge.edges):
            # Models part ways on levels that they have not seen, the more so the further out.
            far, growth = len(BEYOND), (1 + BEYOND) ** 2
            low, high = (np.maximum(usual[:, [s]], mean[:, None]) for s in (far, -far - 1))
            usual[:, :far] = np.maximum(usual[:, :far], low * growth[::-1])
            usual[:, -far:] = np.maximum(usual[:, -far:], high * growth)
        gauge.scales[:, column] = 1 / np.maximum(usual, 0.2 * mean[:, None])
        overall.append(mean)
    ratio = found[0] * gauge.scales[:, 0][:, stratum] + np.float32(kn.FLOOR)
    unrest = found[1] * gauge.scales[:, 1][:, stratum]
    choices = np.array([0.05, 0.15, 0.35, 0.6], np.float32)
    costs = []
    for steady in choices:
        excused = steady + (1 - steady) * unrest
        mean = (ratio / excused * valid).sum(1) / np.maximum(valid.sum(1), 1)
        costs.append((np.log(excused) * valid).sum(1) + valid.sum(1) * np.log(mean + 1e-9))
    gauge.dials[:, kn.STEADY] = choices[np.argmin(costs, axis=0)]
    return overall[0]


def _fit_rare_events(
    gauge: Gauge, reference: Reference, found: np.ndarray, stratum: np.ndarray, valid: np.ndarray
) -> None:
    """What a repeated output, a missing one and an outlying one each say."""
    dials, distance, digest = gauge.dials, found[0], found[3]
    dials[:, kn.SILENCE] = 1 / np.clip(np.sqrt(reference.absence), 0.2, 1)
    dials[:, kn.STEP] = 0.3 * np.sqrt(gauge.usual)
    # Numbers have `tame`, which needs no gauge.
    outlier = 6 * np.maximum((distance * valid).max(1), 20 * gauge.usual)
    dials[:, kn.OUTLIER] = np.inf if reference.numbers else outlier
    # The chance of a repeat is highest when like rows come together: in time, or sorted.
    chance = np.zeros(len(valid))
    for order in (slice(None), np.argsort(stratum, kind="stable")):
        same = (np.diff(digest[:, order]) == 0) & valid[:, order][:, 1:]
        chance = np.maximum(chance, (same.sum(1) + 1) / (valid.sum(1) + 1))
    dials[:, kn.REPEAT] = np.where(chance < 0.2, np.clip(0.2 / chance, 1, 30), 0)


def _independence(residuals: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """How much of a row's evidence is new, given that a forecaster's errors run on."""
    residuals = residuals * valid[:, None]
    lagged = np.einsum("kcn,kcn->k", residuals[..., 1:], residuals[..., :-1])
    carried = (lagged / (np.einsum("kcn,kcn->k", residuals, residuals) + 1e-30)).clip(0, 1) ** 2
    return np.maximum((1 - carried) / (1 + carried), 0.25)


def _smoother(width: float, tail: float) -> np.ndarray:
    """Spreads each bin's count over its neighbours, with a power-law tail upwards."""
    gap = np.arange(BINS) - np.arange(BINS)[:, None]
    spread = np.exp(-0.5 * (gap / width) ** 2)
    spread /= spread.sum(1, keepdims=True)
    return spread + tail * np.exp(-0.7 * np.abs(gap))


def _fit_tables(gauge: Gauge, reference: Reference, reading: Reading, valid: np.ndarray) -> None:
    """Compare how healthy distances fall with how they would under simulated faults."""
    (found, stratum, expected), z, answered = reading, reference.z, reference.answered
    members, _, rows = z.shape
    seen = np.maximum(valid.sum(1, keepdims=True), 1)
    smoother = _smoother(max(0.7, 4 * rows**-0.25), 0.01 + 2 / rows)

    def binned(distance: np.ndarray, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trial = found.copy()
        trial[0] = distance
        return gauge._grade(trial, stratum, on, fresh_state(members))

    def density(bins: np.ndarray) -> np.ndarray:
        cells = bins + BINS * np.arange(members)[:, None]
        counts = np.bincount(cells.ravel(), minlength=members * BINS).reshape(members, BINS)
        counts[:, 0] = 0
        smooth = counts @ smoother + 1e-30
        return smooth / smooth.sum(1, keepdims=True)

    bins, storm = binned(found[0], answered)
    healthy = density(bins)
    shuffle = np.random.default_rng(0).permutation(rows)
    shuffled = _distance(z[..., shuffle], expected)
    unrelated = density(binned(shuffled, answered & answered[:, shuffle])[0])
    usual = gauge.usual[:, None].astype(np.float32)
    far = (
        sum(
            density(binned(found[0] + size * usual * _SIZES[:rows], answered)[0])
            for size in (6, 40)
        )
        / 2
    )
    ratios = np.stack([(unrelated + far) / 2, unrelated, far], -1) / healthy[..., None]
    # Further is never more innocent, however thinly the sample covers the tail.
    peak = healthy.argmax(1)[:, None, None]
    places = np.arange(BINS)[:, None]
    at_peak = np.take_along_axis(ratios, peak, 1)
    ratios = np.where(places < peak, np.minimum(ratios, at_peak), ratios)
    ratios = np.maximum.accumulate(ratios, axis=1)
    ratios[..., kn.FLAKY] = 1 - FLAKY_SHARE + FLAKY_SHARE * ratios[..., kn.FLAKY]
    ratios **= _independence(z - expected, valid)[:, None, None]
    ratios = (0.98 * ratios).clip(0.02, MOST_EVIDENCE).astype(np.float32)
    ratios[seen[:, 0] < 20] = 0.5  # too few rows to say what is healthy
    gauge.storm = 1.5 * max(float(storm.max()), 2.0)

    # Neighbouring rows can err alike, in time or when sorted by the target. Widen each member's
    # tolerance until the reference rows raise no alarm in either order.
    order = np.argsort(
        np.where(np.isnan(reference.target), stratum, reference.target), kind="stable"
    )
    sorted_bins = np.ascontiguousarray(bins[:, order])
    quiet = replace(gauge, dials=gauge.dials.copy())
    quiet.dials[:, [kn.REPEAT, kn.SILENCE]] = 0
    tolerance = np.round(2 * np.log2(1 + reference.negligible / gauge.usual)).astype(int)
    for _ in range(12):
        places = np.maximum(np.arange(BINS) - tolerance[:, None], 1)
        gauge.tables = quiet.tables = np.take_along_axis(ratios, places[..., None], 1)
        peaks = np.zeros(members)
        for each in (bins, sorted_bins):
            state = fresh_state(members)
            quiet._weigh(each, found, answered, state, 0)
            peaks = np.maximum(peaks, state[:, kn.PEAK])
        if not (peaks > 0.3).any():
            break
        tolerance += peaks > 0.3


_SIZES = np.random.default_rng(0).chisquare(3, 2000).astype(np.float32) / 3
