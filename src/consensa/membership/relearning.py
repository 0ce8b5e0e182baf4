"""Baselines and monitors that take a new member, or a new model under an old name."""

import copy
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from consensa._utils.order import median
from consensa.health.baseline import MOST_ROWS, Baseline, mean_over, pair_distances
from consensa.health.crowd import CrowdBaseline, CrowdMonitor
from consensa.health.evidence import DIGEST, UNSEEN
from consensa.health.monitor import Monitor
from consensa.health.outliers import Limits
from consensa.health.window import Rows

# Each member that is learnt adds its rows to the sample. Past this many, the oldest go.
MOST_KEPT = 2 * MOST_ROWS


def with_line(array: np.ndarray, k: int, value: object) -> np.ndarray:
    """A copy in which line `k` has this value. It may be a new last line."""
    changed = np.concatenate([array, np.zeros_like(array[:1])]) if k == len(array) else array.copy()
    changed[k] = value
    return changed


def widened(rows: Rows) -> Rows:
    """With one more member, which gave nothing on these rows."""
    k = len(rows.given)
    return Rows(with_line(rows.raw, k, 0), with_line(rows.given, k, False), rows.numbers)


def blank(baseline: Baseline, k: int) -> Baseline:
    """Of member `k`, which may be a new last one, nothing is known. It has the others' units, the
    error of their median, and the widest of their limits and thresholds."""
    units, limits, truth = baseline.units, baseline.limits, baseline.truth
    common, thresholds = units.common(), baseline.thresholds.T
    return Baseline(
        units._replace(
            centre=with_line(units.centre, k, common.centre[0]),
            scale=with_line(units.scale, k, common.scale[0]),
        ),
        limits._replace(stray=with_line(limits.stray, k, limits.stray.max())),
        with_line(baseline.values, k, 0),
        with_line(baseline.answered, k, False),
        with_line(baseline.absence, k, 1),
        truth._replace(
            errors=with_line(truth.errors, k, median(truth.errors)),
            covariances=with_line(truth.covariances, k, median(truth.covariances)),
        ),
        np.vstack([with_line(thresholds[:-1], k, thresholds[:-1].max(0)), thresholds[-1]]).T.copy(),
    )


def _learnt(baseline: Baseline, k: int, rows: Rows, absence: float) -> Baseline:
    """The sample gains these rows, and loses all that it had of member `k`."""
    baseline = blank(baseline, k)
    members = len(baseline.answered)
    values, heard = rows.raw[:members], np.ascontiguousarray(rows.given[:members])
    if baseline.numbers:
        raw, values, limits = values, baseline.units.embed(values), baseline.limits
        present = np.flatnonzero(heard.any(1))
        own = Limits.fit(np.where(heard, values[:, 0], np.nan)[present]).stray
        stray = max(limits.stray[k], own[np.searchsorted(present, k)])
        limits = limits._replace(stray=with_line(limits.stray, k, stray))
        baseline = replace(baseline, limits=limits)
        heard = baseline.mask_outliers(raw, heard)
        baseline = _imputed(baseline, k, values, heard)
    elif baseline.hard:
        baseline = _matched(baseline, k, values, heard)
    values = np.concatenate([baseline.values, np.where(heard[:, None], values, 0)], 2, dtype="f4")
    answered = np.hstack([baseline.answered, heard])
    kept = np.flatnonzero(answered.any(0))[-MOST_KEPT:]
    return replace(
        baseline,
        values=values.take(kept, 2),
        answered=answered.take(kept, 1),
        absence=with_line(baseline.absence, k, absence),
    )


def _imputed(baseline: Baseline, k: int, values: np.ndarray, heard: np.ndarray) -> Baseline:
    """Member `k` differs on the old rows from its closest peer as it does on these.

    Levels drift. If only recent rows stood for one member, the others would seem to have moved
    and it would not, so a fault of its own could be blamed on them.
    """
    distances, shared = (each[k] for each in pair_distances(values, heard))
    eligible = (2 * shared > shared[k]) & (np.arange(len(heard)) != k)
    if not eligible.any():
        return baseline
    peer = np.where(eligible, distances, np.inf).argmin()
    gaps = (values[k, 0] - values[peer, 0])[heard[k] & heard[peer]]
    answered = baseline.answered[peer]
    own = (baseline.values[peer] + np.resize(gaps, len(answered))) * answered
    values, answered = with_line(baseline.values, k, own), with_line(baseline.answered, k, answered)
    return replace(baseline, values=values, answered=answered)


def _matched(baseline: Baseline, k: int, values: np.ndarray, heard: np.ndarray) -> Baseline:
    """On each old row, member `k` answers as on a new row whose other votes were most alike.

    Distances between votes take only a few values, and one more voter changes them all. So the
    others must be calibrated with it. This is hot-deck imputation, with ties broken at random.
    """
    peers = with_line(heard, k, False)
    old, new = mean_over(baseline.values, baseline.answered), mean_over(values, peers)
    gaps = cdist(old.T, new.T) + 1e-6 * np.random.default_rng(0).random((old.shape[1], len(new.T)))
    answered = baseline.answered.any(0)
    own = values[k][:, gaps.argmin(1)] * answered
    values, answered = with_line(baseline.values, k, own), with_line(baseline.answered, k, answered)
    return replace(baseline, values=values, answered=answered)


def set_aside(monitor: Monitor, k: int) -> None:
    """The monitor neither judges this member, nor any other by it."""
    monitor.bar(k, "unknown", "its behaviour is not yet known")


def admitted(monitor: Monitor, k: int, rows: Rows, absence: float) -> Monitor:
    """A monitor that watches member `k` like any other, and takes these rows as usual for it."""
    monitor = copy.copy(monitor)
    while monitor.members <= k:
        _grow(monitor)
    monitor.baseline = _learnt(monitor.baseline, k, rows, absence)
    monitor.forget(k)
    return monitor


def _grow(monitor: Monitor) -> None:
    """The new member takes the place of the panel's line, which moves on by one."""
    k, audit, mixture = monitor.members, monitor.audit, monitor.mixture
    monitor.recent = (widened(monitor.recent_rows),) if monitor.recent else ()
    monitor.baseline = blank(monitor.baseline, k)
    monitor.members, monitor.trusted = k + 1, with_line(monitor.trusted, k, False)
    monitor.state = np.insert(monitor.state, k, 0, 1)
    monitor.state[DIGEST, k] = UNSEEN
    sums, stride = (np.insert(each, k, 0, 1) for each in (audit.sums, audit.stride))
    monitor.audit = replace(audit, sums=sums, stride=stride)
    monitor.incidents = {line + (line == k): each for line, each in monitor.incidents.items()}
    if mixture is not None:
        monitor.mixture = mixture._replace(sound=np.insert(mixture.sound, k, True, 1))
    set_aside(monitor, k)


def average_in_crowd(baseline: CrowdBaseline, k: int) -> CrowdBaseline:
    """Member `k` is expected to answer as the crowd does on average, since one member's answers
    come too seldom to wait for. A new last member is nobody's peer."""
    voice = 0 if k == len(baseline.voices) else 1
    # The ratios have a member's own frequencies below the line, so those average harmonically.
    ratios = with_line(baseline.ratios, k, 1 / (1 / baseline.ratios).mean(0))
    return replace(baseline, voices=with_line(baseline.voices, k, voice), ratios=ratios)


def afresh_in_crowd(monitor: CrowdMonitor, baseline: CrowdBaseline, k: int) -> CrowdMonitor:
    monitor = copy.copy(monitor)
    monitor.baseline, monitor.state = baseline, with_line(monitor.state, k, 0)
    monitor.trusted = with_line(monitor.trusted, k, monitor.trusted[k : k + 1].any())
    monitor.forget(k)
    return monitor
