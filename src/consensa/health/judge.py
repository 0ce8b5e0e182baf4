"""Turn evidence into decisions.

A member whose odds of a fault pass 1 is doubted, and left out of the output. If they keep rising
it is benched: no longer a witness either, and the recent rows are judged again without it. Twenty
rows after the onset comes a verdict, which is reviewed at growing intervals.
"""

from dataclasses import replace

import numpy as np

from consensa.health import layout
from consensa.health.calibration import calibrate
from consensa.health.cases import DISPUTE, STAGES, Case
from consensa.health.evidence import WINDOW, Evidence, Storm
from consensa.health.inquiry import Inquiry

VERDICT = 20
LONGEST_WAIT = 16_384  # rows between two reviews
GROSS = 30  # times the excused distance
DISAGREES = "it disagrees with the others"
SILENT, STUCK = "it has stopped answering", "it is stuck on one answer"


def decide(e: Evidence) -> None:
    _close_cleared(e)
    if e.sorted_until == e.rows or (not e.sorted_until and (e.odds() > e.bands[:, 1]).any()):
        _check_order(e)
    if e.storm.due == e.rows if e.storm else e.weather() > 0.999 * e.storm_limit:
        _look_into_storm(e)
    for _ in range(2 * e.size):
        accused = np.where(e.odds() > e.bands[:, 1], e.odds(), 0)
        if not accused.any():
            break
        _accuse(e, int(accused.argmax()))
    for k in list(e.cases):
        if k in e.cases and e.cases[k].due == e.rows:
            _review(e, k)


def _check_order(e: Evidence) -> None:
    """In a sorted file a member's weak spots come in runs, so more is needed to accuse it."""
    was_sorted = e.sorted_until > 0
    e.sorted_until = e.rows + 2 * WINDOW if e.inquire(WINDOW).is_sorted() else 0
    e.file({})
    if e.sorted_until and not was_sorted:
        again, e.state = e.usable.copy(), e.state.copy()
        again[e.at("held", "disputed", "vouched")] = False
        replayed = e.inquire(WINDOW).replay()[again, : layout.STUCK]
        e.state[again, : layout.STUCK] = np.minimum(e.state[again, : layout.STUCK], replayed)


def _close_cleared(e: Evidence) -> None:
    """Members that agree with the others again go back to what they were."""
    cleared: dict[int, Case | None] = {}
    for k in np.flatnonzero(e.odds() < e.bands[:, 0]).tolist():
        case = e.cases[k]
        by_distance = case.stage in ("excluded", "convicted") and case.reason != SILENT
        if (
            by_distance and e.state[k, layout.WEATHER] > 6
        ):  # its witnesses are in no state to clear it
            e.state = e.state.copy()
            e.state[k, layout.FLAKY] = 1
        else:
            cleared[k] = _in_use(e, replace(case, since=case.repaired_since))
    if cleared:
        e.file(cleared)


def _next_review(e: Evidence, since: int) -> int:
    age = e.rows - since
    return since + VERDICT if age < VERDICT else e.rows + min(age, LONGEST_WAIT)


def _in_use(e: Evidence, case: Case) -> Case | None:
    """What is left of a case when its member is used again: the repair, if any."""
    if case.repair is None:
        return None
    due = _next_review(e, case.since)
    return Case("repaired", case.since, case.repair.reason, due, case.repair, case.since)


def _move(e: Evidence, k: int, stage: str, reason: str, since: int | None = None) -> Case:
    """A member's case at a new stage. It keeps its repair, and its onset while it is open."""
    old = e.cases.get(k)
    if old is not None and old.stage != "repaired":
        since = old.since
    elif since is None:
        since = min(int(e.state[k, layout.ONSET]), e.rows - 1)
    due = -1 if stage == "doubted" or reason == SILENT else _next_review(e, since)
    case = old or Case(stage, since, reason)
    return replace(case, stage=stage, since=since, reason=reason, due=due)


def plain_fault(e: Evidence, k: int) -> str | None:
    """A fault that shows in the member's own output, and needs no majority."""
    return (
        SILENT if e.state[k, layout.SILENT] > 1 else STUCK if e.state[k, layout.STUCK] > 1 else None
    )


def _accuse(e: Evidence, k: int) -> None:
    plain, doubted = plain_fault(e, k), e.at("doubted")
    if plain is None and (
        e.trusted.sum() < 3 or (e.at("disputed") and e.inquire(WINDOW // 4).others_moved(k))
    ):
        e.file({k: _move(e, k, "disputed", DISPUTE)})
    elif e.odds()[k] <= STAGES["doubted"].high and (plain or not doubted):
        e.file({k: _move(e, k, "doubted", plain or DISAGREES)})
    elif plain == SILENT:
        e.file({k: _move(e, k, "excluded", SILENT)})
    else:
        # One fault makes its neighbours look bad too, so the worst goes first.
        k = max([k, *doubted], key=lambda j: (plain_fault(e, j) == STUCK, e.odds()[j]))
        _bench(e, {k: _move(e, k, "benched", plain_fault(e, k) or DISAGREES)})


def _bench(e: Evidence, cases: dict[int, Case]) -> None:
    """Take members out, then judge the recent rows again without their word."""
    e.file({**cases})
    since = min(e.cases[k].since for k in [*cases, *e.at("benched", "doubted")])
    replayed, state = e.inquire(e.rows - since + 8).replay(), e.state.copy()
    again = e.trusted.copy()
    again[e.at("held", "disputed", "vouched")] = False
    again[[k for k in e.at("benched") if k not in cases]] = True
    state[again, : layout.STUCK] = replayed[again, : layout.STUCK]
    fresh = again & ~state[:, layout.STUCK : layout.WEATHER].any(1)
    state[fresh, layout.ONSET] = replayed[fresh, layout.ONSET]
    state[:, layout.WEATHER] = replayed[:, layout.WEATHER]
    for k in cases:
        state[k, : layout.STUCK] = np.maximum(state[k, : layout.STUCK], replayed[k, : layout.STUCK])
    if e.trusted.sum() < 2:  # nobody is left to dispute with
        state[e.at("disputed"), : layout.STUCK] = 0
    e.state, e.storm = state, None
    _close_cleared(e)
    e.file({})
    for k, case in cases.items():
        if k in e.at("benched") and e.rows - case.since >= VERDICT:
            _review(e, k)


def _look_into_storm(e: Evidence) -> None:
    """Several faults at once excuse each other, as hard rows would. Look for a majority that
    still agrees, and judge the rest by it."""
    since = e.storm.since if e.storm else max(e.rows - 2, 0)
    age, e.storm = e.rows - since, None
    if e.weather() > 0.7 * e.gauge.storm:
        inquiry = e.inquire(min(age, 128))
        strays, split = inquiry.strays(e.trusted)
        e.storm = Storm(
            since,
            e.rows + min(age // 2 + 1, WINDOW),
            split and age * e.gauge.novelty.min() >= VERDICT,
        )
        if strays:
            rest = e.trusted & ~np.isin(np.arange(e.size), strays)
            gauge = calibrate(e.reference, rest)
            state = replace(inquiry, gauge=gauge, usable=e.usable & rest).replay()
            guilty = [k for k in strays if state[k, : layout.STUCK].sum() > 1]
            if guilty:
                e.state = e.state.copy()
                e.state[guilty, : layout.STUCK] = state[guilty, : layout.STUCK]
                onsets = state[:, layout.ONSET].astype(int).tolist()
                _bench(e, {k: _move(e, k, "benched", DISAGREES, onsets[k]) for k in guilty})
    e.file({})


def _review(e: Evidence, k: int) -> None:
    case, plain = e.cases[k], plain_fault(e, k)
    if case.stage == "vouched":  # no label has renewed it
        e.wipe(k)
        return e.file({k: None})
    if plain is not None:
        return e.file({k: _move(e, k, "excluded", plain)})
    age = e.rows - case.since
    inquiry = e.inquire(age - min(age // 4, 16))  # the onset may have been put too early
    settled = case.stage in ("convicted", "repaired")
    outnumbered = not settled and case.stage != "excluded" and e.trusted.sum() - e.trusted[k] < 2
    if outnumbered or (case.stage != "convicted" and inquiry.others_moved(k)):
        if case.repair is not None:
            e.wipe(k, odds=1e3)
        return e.file({k: replace(_move(e, k, "disputed", DISPUTE, case.since), repair=None)})
    doubt = None if settled else _benefit_of_doubt(e, k, inquiry)
    if doubt is not None:
        return e.file({k: _move(e, k, *doubt)})

    passes, repair = inquiry.find_repair(k, e.classes)
    # A repair must hold on more rows after one has failed, or if the others may have moved.
    failed_before = case.repair is not None and not settled and age < WINDOW / 2
    if repair and (failed_before or (case.stage == "benched" and inquiry.others_moved(k, 3))):
        e.file({k: _move(e, k, "benched", DISAGREES)})
    elif passes and (repair or case.repair):
        e.wipe(k)
        e.file({k: _in_use(e, replace(case, repair=repair))})
    elif settled:
        e.file({k: replace(case, due=_next_review(e, case.since))})
    else:
        e.file({k: replace(_move(e, k, "excluded", inquiry.describe(k)), repair=None)})


def _benefit_of_doubt(e: Evidence, k: int, inquiry: Inquiry) -> tuple[str, str] | None:
    """The stage and reason for a member that disagrees, but perhaps through no fault of its own."""
    case = e.cases[k]
    onsets = [e.cases[j].since for j in e.at("excluded") if j != k]
    incident = any(abs(onset - case.since) < VERDICT for onset in onsets)
    if case.repair is None and not incident and inquiry.may_be_right(k):
        return "held", "it strays from the others, but may be the one that is right"
    distance, hardship = inquiry.standing(k)
    if distance >= GROSS or case.stage == "excluded":
        return None
    if hardship > (2 if e.sorted_until and e.reference.numbers else 4):
        return "held", f"{DISAGREES}, but on rows unlike those at fitting"
    independent_rows = (e.rows - case.since) * e.gauge.novelty[k] ** 2
    if case.stage == "benched" and independent_rows < VERDICT / 2:  # a forecaster's bad day
        return "benched", DISAGREES
    return None
