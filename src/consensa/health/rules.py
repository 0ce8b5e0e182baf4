"""Set what counts as evidence against each member, and the thresholds of its alarms."""

import copy
from dataclasses import replace

import numpy as np

from consensa._utils.order import median
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration, calibrate, read
from consensa.health.evidence import (
    ALARM,
    DISTANCE,
    INVALID,
    OUTPUT,
    RESET,
    UNSEEN,
    Rules,
    output_steps,
    path,
)
from consensa.health.incidents import TREATMENTS, Incident, Stage, Watch
from consensa.health.likelihood import exact, steps, tolerating
from consensa.health.outliers import ABSURD, margin
from consensa.panel import Panel

MOST_REHEARSED = 100_000  # rows
HEADROOM = 1.3  # a threshold over the most evidence that healthy rows gave
SILENT_STEP = 1.625  # eight rows without an answer raise an alarm, at the soonest
REPEAT_STEP = 3.5  # and so do four repeats
TIMES_LONGEST = 3  # a run of repeats must be so much longer than any at fitting
ANOTHER_ROW = 0.3  # of the median move between rows: less may be noise on the same request
FLAKY_SHARE = 0.25  # of bad rows, which a member that is out must show that it does not have
CLEARED = {"suspect": ALARM / 2, "excluded": ALARM}  # the evidence of agreement that takes one back


def _healthy_rules(baseline: Baseline) -> Rules:
    answered = baseline.answered
    everyone = np.ones(len(answered), bool)
    calibration = calibrate(baseline, everyone)
    digests = read(baseline.z, answered, answered, calibration.peers).digests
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
    longest = _repeats(digests, answered, rules).max(1)
    return rules._replace(
        repeated=exact(np.minimum(ALARM / (TIMES_LONGEST * longest + 1), REPEAT_STEP))
    )


def _repeats(
    digests: np.ndarray,
    answered: np.ndarray,
    rules: Rules,
    before: np.ndarray | float = UNSEEN,
    start: np.ndarray | float = 0,
) -> np.ndarray:
    """The evidence that each member's repeats give after each row. `before` is the digest of its
    last earlier answer, and `digests` are left holding that for each row."""
    last = np.full(len(answered), before, np.float32)
    rules = rules._replace(silent=0 * rules.silent)
    return path(output_steps(digests, last, answered, ~answered, rules), start)


def rules_for(
    baseline: Baseline,
    calibration: Calibration,
    incidents: dict[int, Incident],
    trusted: np.ndarray,
) -> Rules:
    """What counts as evidence, given what each member is watched for."""
    healthy = baseline.recall("rules", lambda: _healthy_rules(baseline))
    healthy = healthy._replace(tables=calibration.steps, leeway=np.where(trusted, np.inf, 0))
    rules = copy.deepcopy(healthy)
    for k, incident in incidents.items():
        treatment = TREATMENTS[incident.stage]
        if treatment.watch is Watch.WORSENING:
            ratios = tolerating(calibration.ratios[[k]], incident.allowance)
            rules.tables[k] = steps(ratios, calibration.independence[[k]], share=1)
            rules.tables[k, INVALID] = 0  # left to its reviews
        elif treatment.watch is Watch.AGREEMENT:
            rules.tables[k] = -steps(calibration.ratios[[k]], np.ones(1), FLAKY_SHARE)
            rules.thresholds[DISTANCE, k] = CLEARED[treatment.status]
        elif treatment.watch is not Watch.FAULT:
            rules.tables[k] = 0
        if k == len(trusted):  # the panel's line
            continue
        rules.usable[k] = treatment.used
        rules.leeway[k] += treatment.lenient * margin(ABSURD, baseline.units, baseline.limits)
        if treatment.status == "excluded":
            rules.audible[k] = False
            rules.silent[k] = 0
            rules.fresh[k] = RESET if treatment.watch is Watch.FRESH_ANSWER else 0
            rules.repeated[k] = -RESET if incident.stage is Stage.STUCK else 0
        elif incident.stage is Stage.EXCUSED or (
            rules.repeated[k] < REPEAT_STEP and not treatment.peer
        ):
            rules.repeated[k] = 0  # left to its reviews
    return rules


def rehearse(baseline: Baseline, panel: Panel) -> Baseline:
    """Watch the fitting rows in their order, and raise each threshold until they give no alarm.
    The baseline's sample is too short to show a healthy member's longest bad spell."""
    nobody = np.zeros(len(panel.members), bool)
    calibration = calibrate(baseline, ~nobody)
    rules = rules_for(baseline, calibration, {}, nobody)
    peaks = np.zeros_like(baseline.thresholds)
    evidence = np.zeros((peaks.shape[1], 1))
    repeats = np.zeros((len(nobody), 1))
    digests = np.full((len(nobody), 1), UNSEEN)
    spans = panel.spans()
    for rows in spans[-(1 + MOST_REHEARSED * len(spans) // len(panel)) :]:
        block, answered = panel.block(rows, np.float32)
        heard = baseline.mask_outliers(block, answered)
        reading = read(baseline.units.embed(block), heard, heard, calibration.peers)
        evidence = path(reading.graded(calibration.scales, rules.tables), evidence[:, -1])
        peaks[DISTANCE] = np.maximum(peaks[DISTANCE], evidence.max(1))
        repeats = _repeats(reading.digests, heard, rules, digests[:, -1], repeats[:, -1])
        digests = reading.digests
        peaks[OUTPUT, :-1] = np.maximum(peaks[OUTPUT, :-1], repeats.max(1))
    return replace(baseline, thresholds=np.maximum(HEADROOM * peaks, ALARM))
