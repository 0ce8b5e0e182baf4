"""Set what counts as evidence against each member, and the thresholds of its alarms."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from consensa._utils.order import median
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration, Reading, calibrate
from consensa.health.cusum import exact
from consensa.health.evidence import ALARM, DIGEST, DISTANCE, INVALID, OUTPUT, RESET, UNSEEN, Rules
from consensa.health.incidents import Incident, Verdict
from consensa.health.likelihood import steps, tolerating
from consensa.health.outliers import ABSURD, margin
from consensa.health.scan import ALL_ASKED, ALL_FAIR, Scanner
from consensa.health.units import Units
from consensa.panel import Panel

MOST_REHEARSED = 100_000  # rows
HEADROOM = 1.3  # a threshold over the most evidence that healthy rows gave
SILENT_STEP = 1.625  # eight rows without an answer raise an alarm, at the soonest
REPEAT_STEP = 3.5  # and so do four repeats
TIMES_LONGEST = 3  # a run of repeats must be so much longer than any at fitting
ANOTHER_ROW = 0.3  # of the median move between rows: less may be noise on the same request
FLAKY_SHARE = 0.25  # of bad rows, which a member that is out must show that it does not have
CLEARED = {Verdict.PENDING: ALARM / 2, Verdict.BROKEN: ALARM}  # evidence of agreement, to return


def _healthy_rules(baseline: Baseline) -> Rules:
    answered = baseline.answered
    everyone = np.ones(len(answered), bool)
    calibration = calibrate(baseline, everyone)
    digests = Reading(baseline.z, answered, answered, calibration.peers).digests
    moves = np.abs(digests - np.roll(digests, 1, 1)) * answered
    # Gaps come in runs, so each counts for half of what it would if they were independent.
    silent = (-0.5 * np.log(baseline.absence + 1e-300)).clip(0, SILENT_STEP)
    rules = Rules(
        tables=calibration.steps,
        silent=exact(silent),
        repeated=np.ones(len(answered), np.float32),
        fresh=np.full(len(answered), -RESET, np.float32),
        least_move=ANOTHER_ROW * median(moves.max(0)),
        thresholds=baseline.thresholds.astype(np.float32),
        usable=everyone,
        audible=everyone,
        leeway=np.zeros(len(answered)),
    )
    sample = [(baseline.values.astype(np.float64 if baseline.numbers else np.float32), answered)]
    standard = replace(baseline, units=Units.plain(len(answered)))
    longest = _peaks(standard, calibration, rules, sample, 0)[OUTPUT, :-1]
    return rules._replace(
        repeated=exact(np.minimum(ALARM / (TIMES_LONGEST * longest + 1), REPEAT_STEP))
    )


def _peaks(
    baseline: Baseline,
    calibration: Calibration,
    rules: Rules,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    least: float,
) -> np.ndarray:
    """The most evidence that distances and repeats give on these rows, and `least` at least."""
    peaks = np.full_like(rules.thresholds, least)
    unlimited = np.full_like(rules.leeway, np.inf)  # the blocks come without their wild numbers
    rules = rules._replace(silent=0 * rules.silent, thresholds=peaks, leeway=unlimited)
    scanner = Scanner(baseline, calibration, rules)
    state = np.zeros((3, peaks.shape[1]), np.float32)
    state[DIGEST] = UNSEEN
    for block, heard in blocks:
        masks = heard, heard, ALL_ASKED, ALL_FAIR, np.empty_like(heard)
        scanner.scan(block, masks, 0, heard.shape[1], state, rehearsal=True)
    return peaks


def rules_for(
    baseline: Baseline,
    calibration: Calibration,
    incidents: dict[int, Incident],
    trusted: np.ndarray,
) -> Rules:
    """What counts as evidence, given what each member is watched for."""
    healthy = baseline.recall("rules", lambda: _healthy_rules(baseline))
    healthy = healthy._replace(tables=calibration.steps, leeway=np.where(trusted, np.inf, 0))
    rules = Rules._make(map(copy.copy, healthy))
    for k, incident in incidents.items():
        if incident.outvoted:
            rules.tables[k] = -steps(calibration.ratios[[k]], np.ones(1), FLAKY_SHARE)
            rules.thresholds[DISTANCE, k] = CLEARED[incident.verdict]
        elif not incident.reviewed:
            rules.tables[k] = 0
        elif incident.allowance is not None:
            ratios = tolerating(calibration.ratios[[k]], incident.allowance)
            rules.tables[k] = steps(ratios, calibration.independence[[k]], share=1)
            rules.tables[k, INVALID] = 0  # left to its reviews
        if k == len(trusted):  # the panel's line
            continue
        rules.usable[k] = incident.usable
        if incident.verdict is Verdict.DOUBTFUL or (
            incident.verdict is Verdict.SOUND and not incident.peer
        ):
            # It may be the one that is right, so only its absurd numbers are wild.
            rules.leeway[k] += margin(ABSURD, baseline.units, baseline.limits)
        if incident.health.status == "excluded":
            rules.audible[k] = False
            rules.silent[k] = 0
            rules.fresh[k] = RESET if incident.verdict in (Verdict.SILENT, Verdict.STUCK) else 0
            rules.repeated[k] = -RESET if incident.verdict is Verdict.STUCK else 0
        elif incident.peer and incident.allowance is not None:
            rules.repeated[k] = 0  # left to its reviews
        elif not incident.peer and rules.repeated[k] < REPEAT_STEP:
            rules.repeated[k] = 0
    return rules


def rehearse(baseline: Baseline, panel: Panel) -> Baseline:
    """Watch the fitting rows in their order, and raise each threshold until they give no alarm.
    The baseline's sample is too short to show a healthy member's longest bad spell."""
    nobody = np.zeros(len(panel.members), bool)
    calibration = calibrate(baseline, ~nobody)
    rules = rules_for(baseline, calibration, {}, nobody)
    spans = panel.spans()
    latest = spans[-(1 + MOST_REHEARSED * len(spans) // len(panel)) :]
    blocks = (panel.block(rows, np.float32) for rows in latest)
    heard = ((block, baseline.mask_outliers(block, answered)) for block, answered in blocks)
    peaks = _peaks(baseline, calibration, rules, heard, ALARM / HEADROOM).astype(float)
    return replace(baseline, thresholds=np.maximum(HEADROOM * peaks, ALARM))
