"""From alarms and reviews to findings. `incidents.TRANSITIONS` says what follows from each."""

from typing import TYPE_CHECKING

import numpy as np

from consensa.health.calibration import calibrate
from consensa.health.cusum import path
from consensa.health.evidence import ALARM, DISTANCE, OUTPUT
from consensa.health.explanations import GROSS, Comparison
from consensa.health.incidents import DISAGREES, DISPUTE, VERDICT, Finding, Stage, Verdict, Watch
from consensa.health.repair import Repair
from consensa.health.rules import REPEAT_STEP
from consensa.health.trials import find_repair
from consensa.health.window import APART, MOSTLY, Window

if TYPE_CHECKING:
    from consensa.health.monitor import Monitor

PROOF = 0.6  # of its threshold, which evidence must keep on distinct rows and against sound peers
MOST_PROOF = 12 * ALARM  # a window holds little more, however high a bad spell at fitting set it
LATELY = 100  # rows without a doubt, after which an incident is closed
SPELL = 6  # independent rows, past which straying is more than one bad spell
TURNING = 0.45  # of the weight of a member's peers must have moved, for them to be to blame
MOST_HEARD = 4  # alarms at a time, while the monitor is crowded with incidents
MOST_ROUNDS = 4  # of alarms and reviews on one row, each of which may call for another

_AGREES = Verdict(Finding.AGREES)
_UNPROVEN = Verdict(Finding.UNPROVEN)
_STRAYS = Verdict(Finding.STRAYS, DISAGREES)
_NO_MAJORITY = Verdict(Finding.NO_MAJORITY, DISPUTE)
_STUCK = "it is stuck on one answer"


def decide(monitor: "Monitor", answered: np.ndarray, distances: bool) -> None:
    """Act on the last row's alarms, and hold the reviews that are due. `answered` is that row's."""
    for k in monitor.alarms(OUTPUT):
        _hear_output_alarm(monitor, k, answered[k])
    for _ in range(MOST_ROUNDS if distances else 0):
        for line in monitor.alarms(DISTANCE)[: MOST_HEARD if monitor.crowded else None]:
            if line in monitor.alarms(DISTANCE):  # it may have been due to the one before
                _hear_distance_alarm(monitor, line)
        for line in list(monitor.incidents):
            if 0 <= monitor.incident(line).due <= monitor.rows:
                _review(monitor, line)
        if monitor.crowded:
            break
    if monitor.crowded:
        return
    # A review that keeps blaming a member who is then cleared would else recur on every row.
    for line, incident in monitor.incidents.items():
        if incident.stage is Stage.EXCUSED and incident.due <= monitor.rows:
            monitor.record(line, _UNPROVEN)


def _hear_output_alarm(monitor: "Monitor", k: int, answered: bool) -> None:
    if monitor.treatment(k).watch is Watch.FRESH_ANSWER:
        return _restore(monitor, k)
    window = monitor.window()
    since = window.unchanged_since(k) if len(window) else monitor.rows - 1
    if not answered:
        monitor.record(k, Verdict(Finding.SILENT, "it has stopped answering"), since)
        return
    run = window.since(since)
    parted = len(run) > 1 and run.is_stuck(k, monitor.peers | monitor.in_doubt())
    # Where most members repeat themselves, the request may be doing so.
    alone = len(run) <= 1 or 2 * run.constant.sum() < monitor.members
    unheard_of = monitor.rules.repeated[k] == REPEAT_STEP and (parted or alone)  # as at fitting
    if unheard_of and not window.gave_before(k, since):
        monitor.record(k, Verdict(Finding.STUCK, _STUCK), since)
    else:
        verdict = Verdict(Finding.STRAYS, _STUCK) if parted or unheard_of else _UNPROVEN
        monitor.record(k, verdict, since)
    if len(run) and not monitor.peers[k]:
        monitor.judge_again(run.distinct())


def _hear_distance_alarm(monitor: "Monitor", line: int) -> None:
    window = monitor.window()
    incident = monitor.incident(line)
    if monitor.treatment(line).watch is Watch.AGREEMENT:
        # Peers that disagree among themselves excuse anything, and so can clear nobody.
        lately = window.last(2 * VERDICT)
        apart = monitor.peers.any() and np.median(lately.apart[line, monitor.peers]) > APART**2
        if apart or lately.is_stuck(line, monitor.peers):
            monitor.drop_evidence(line)
        else:
            _restore(monitor, line)
    elif incident.stage is Stage.DISPUTED or (
        incident.stage is Stage.HELD and monitor.trusted[line]
    ):
        _review(monitor, line)
    else:
        evidence = path(window.steps(monitor.calibration, monitor.rules.tables))[line]
        _accuse(
            monitor,
            line,
            max(window.onset(evidence), min(incident.entered, window.rows.numbers[-1])),
        )


def _restore(monitor: "Monitor", k: int) -> None:
    """Use a member as before its incident: with its repair, if it had one."""
    repair = monitor.incident(k).repair
    monitor.record(k, _AGREES if repair is None else _repairable(repair))


def _repairable(repair: Repair) -> Verdict:
    return Verdict(Finding.REPAIRABLE, repair.reason, repair)


def _accuse(monitor: "Monitor", line: int, onset: int) -> None:
    """Find who is behind an alarm, quarantine them, and judge the rest again without them."""
    everything = monitor.window().since(onset)
    window = everything.distinct()
    needed = np.minimum(PROOF * monitor.baseline.thresholds[DISTANCE], MOST_PROOF)
    candidates = []
    if 2 * len(window) > len(everything) or len(window) >= VERDICT:  # not a few rows over and over
        candidates = [window.wild(monitor.peers), window.strays(monitor.peers)]
        candidates.append([line] if line < monitor.members else [])
    for suspects in filter(None, candidates):
        core = monitor.peers.copy()
        core[suspects] = False
        evidence = path(window.steps(calibrate(monitor.baseline, core), in_hindsight=True))
        proven = evidence[:, -1] > needed
        for k in np.compress(proven[suspects], suspects).tolist():
            # One peer's word is no majority, unless it is plainly this member that moved.
            alone = core.sum() == 1 and not window.moved_more[k, core.argmax()]
            verdict = _NO_MAJORITY if alone and window.answered[k].any() else _STRAYS
            monitor.record(k, verdict, window.onset(evidence[k]))
        if proven[suspects].any():
            monitor.judge_again(window)
            if line in suspects and proven[line] or line not in monitor.alarms(DISTANCE):
                return
    monitor.record(line, _UNPROVEN, onset)


def _review(monitor: "Monitor", line: int) -> None:
    incident = monitor.incident(line)
    whole = monitor.window()
    window = whole.since(incident.since)
    if not len(window):
        monitor.record(line, _UNPROVEN)
    elif monitor.treatment(line).status == "healthy":
        lately = window.last(LATELY)
        repeats = line < monitor.members and lately.constant[line]
        if path(lately.steps(monitor.calibration))[line, -1] <= 0 and not repeats:
            monitor.record(line, _AGREES)
        elif incident.stage is Stage.EXCUSED and repeats and lately.is_stuck(line, monitor.peers):
            monitor.record(line, Verdict(Finding.STRAYS, _STUCK))
        elif incident.stage is Stage.EXCUSED and not monitor.crowded:
            _accuse(monitor, line, incident.since)
        else:
            monitor.record(line, _UNPROVEN)
    elif monitor.others(line).any():
        monitor.record(line, _examine(monitor, whole, line))
    elif monitor.treatment(line).status == "suspect":  # and nobody is left to disagree with
        _restore(monitor, line)
    else:
        monitor.record(line, _UNPROVEN)


def _examine(monitor: "Monitor", whole: Window, k: int) -> Verdict:
    """The first account that fits a member's rows since its onset."""
    incident = monitor.incident(k)
    window = whole.mending(k, None).since(incident.since).distinct()
    comparison = Comparison(window, monitor.calibration, k)
    repair = find_repair(whole, monitor.calibration, k, incident.since, monitor.classes)
    invalid = window.invalid[k].sum()
    if repair is not None and invalid:
        return _repairable(repair)
    if comparison.rows + invalid < VERDICT:
        return _UNPROVEN
    if invalid > MOSTLY * (comparison.rows + invalid):
        return Verdict(Finding.UNUSABLE, "its answers are not valid")
    if window.is_stuck(k, monitor.peers):
        return Verdict(Finding.UNUSABLE, _STUCK)
    if monitor.treatment(k).status != "excluded":
        lately = Comparison(window.last(LATELY), monitor.calibration, k)
        if lately.rows and lately.is_calm():
            some_invalid = Verdict(Finding.MAY_KNOW, "some of its answers are not valid")
            return some_invalid if lately.window.invalid[k].any() else _AGREES

    allies = monitor.in_doubt() & window.allies(k, monitor.others(k))  # itself among them
    if incident.stage is not Stage.CONVICTED:
        if _turn_tables(monitor, whole, window, k, allies):
            return _AGREES
        if not _can_be_blamed(monitor, comparison, allies, repair):
            return _NO_MAJORITY
    return _explain(monitor, comparison, allies, repair)


def _explain(
    monitor: "Monitor", comparison: Comparison, allies: np.ndarray, repair: Repair | None
) -> Verdict:
    """Whether a member that has changed broke, or may know something."""
    k = comparison.member
    incident = monitor.incident(k)
    # Where errors run on, a few rows are one bad spell.
    lasting = (monitor.rows - incident.since) * comparison.independence**2 > SPELL
    absurd = comparison.is_gross(GROSS**2)
    if repair is not None and (lasting or absurd) and not monitor.trusted[k]:
        return _repairable(repair)
    corroborated = allies.sum() > 1 and repair is None
    in_step = comparison.keeps_in_step() and not absurd
    if corroborated and (in_step or incident.stage is Stage.DISPUTED):
        return Verdict(Finding.TWO_CAMPS, DISPUTE)
    gradual = incident.stage is Stage.HELD or incident.entered - incident.since >= VERDICT
    if gradual and repair is None and incident.stage is not Stage.EXCLUDED and comparison.drifts():
        return Verdict(Finding.MAY_KNOW, "it drifts from the others, and may be following a trend")
    reason = comparison.innocent_reason(corroborated)
    if reason and not _broke_with_others(monitor, k, allies):
        return Verdict(Finding.MAY_KNOW, reason)
    if lasting or comparison.is_gross():
        return Verdict(Finding.BROKEN, comparison.describe())
    return _UNPROVEN


def _broke_with_others(monitor: "Monitor", k: int, allies: np.ndarray) -> bool:
    """Faults come together, as with a bad release. Insights do not wait for them."""
    since = monitor.incident(k).since
    broken = np.flatnonzero(~monitor.usable & ~allies).tolist()
    return any(abs(monitor.incident(j).since - since) < VERDICT for j in broken if j != k)


def _can_be_blamed(
    monitor: "Monitor", comparison: Comparison, allies: np.ndarray, repair: Repair | None
) -> bool:
    """Whether the peers' word stands against a member and those that agree with it."""
    k = comparison.member
    moved_more = comparison.window.moved_more
    others = monitor.others(k)
    if moved_more[others, k].mean() > 0.5:  # they may follow a real change, which it misses
        return comparison.is_unrelated()
    if others.sum() > max(allies.sum(), 1):
        return True
    if not moved_more[k, others].all():
        return False
    if repair is not None and repair.exact:
        return True
    return allies.sum() <= 1 and comparison.is_unrelated()


def _turn_tables(
    monitor: "Monitor", whole: Window, window: Window, k: int, allies: np.ndarray
) -> bool:
    """Quarantine the peers that moved, in place of a member that did not. A majority must have
    jumped to a constant or to an exact transform of the rest: anything else may be real."""
    since = monitor.incident(k).since
    movers = monitor.others(k) & window.moved_more[:, k] & (window.apart[k] > APART)
    stayers = (monitor.peers | allies) & ~movers
    if monitor.calibration.weights(k) @ movers < TURNING:
        return False

    def plainly_broken(j: int) -> bool:
        if window.is_stuck(j, stayers | movers):
            return True
        repair = find_repair(whole, calibrate(monitor.baseline, stayers), j, since, monitor.classes)
        return repair is not None and repair.exact

    accused = np.flatnonzero(movers).tolist()
    if movers.sum() > stayers.sum() and not all(map(plainly_broken, accused)):
        return False
    for j in np.flatnonzero(stayers & ~monitor.peers).tolist():
        _restore(monitor, j)
    for j in accused:
        monitor.record(j, _STRAYS, since)
    return True
