"""Follow a stream of rows, and say which members to use on each."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa.health import labels, policy
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration, calibrate
from consensa.health.cusum import path
from consensa.health.evidence import DIGEST, DISTANCE, OUTPUT, UNSEEN, Rules
from consensa.health.incidents import (
    DISPUTE,
    NO_INCIDENT,
    TREATMENTS,
    Incident,
    Stage,
    Treatment,
    Verdict,
    Watch,
)
from consensa.health.repair import mend
from consensa.health.rules import rules_for
from consensa.health.scan import ALL_ASKED, ALL_FAIR, Scanner
from consensa.health.status import HEALTHY, Health, Log
from consensa.health.window import Rows, Window, join, remember
from consensa.panel.invalid import Invalid

NEVER = 2**62
SPLIT = 0.25  # of the members are in a dispute, for all to be suspect
SPARE_BINS = 2  # twice the distance is allowed while few rows have shown how far a member strays
FIRST_REACH = 64  # rows that are repaired ahead after a decision, since decisions come in clusters
# Each change of peers costs a calibration. With more incidents open than this, it is rather the
# rows that have changed, and alarms about distance are heard together, a pause apart.
MOST_INCIDENTS = 12
PAUSE = 2_048


class Screened(NamedTuple):
    block: np.ndarray  # with its repairs
    answered: np.ndarray  # validly, or so after a repair
    used: np.ndarray
    whole: bool  # whether every member is used on every row
    serving: list[tuple[int, np.ndarray]]  # the members in service, from each of these rows on


class Monitor:
    """Decisions fall on rows that the evidence alone picks, never at the edge of a batch.

    Attributes are replaced and never changed, so a shallow copy is a snapshot. Line `members` of
    the evidence and of the incidents is the panel's as a whole.
    """

    calibration: Calibration  # these follow from the incidents: see `file`
    rules: Rules

    def __init__(self, baseline: Baseline, classes: list[str], trusted: np.ndarray) -> None:
        self.baseline = baseline
        self.classes = classes
        self.trusted = trusted
        self.members = len(trusted)
        self.rows = 0
        self.state = np.zeros((3, self.members + 1), np.float32)
        self.state[DIGEST] = UNSEEN
        self.recent: tuple[Rows, ...] = ()
        self.audit = labels.Audit(*np.zeros((2, labels.SUMS, self.members)))
        self.incidents: dict[int, Incident] = {}
        self.file({})

    def file(self, changes: dict[int, Incident]) -> None:
        """Open, change or close incidents, and bring all that follows from them up to date."""
        incidents = sorted((self.incidents | changes).items())
        self.incidents = {k: each for k, each in incidents if each.stage is not Stage.HEALTHY}
        self.peers = np.array([self.treatment(k).peer for k in range(self.members)])
        self.calibration = calibrate(self.baseline, self.peers)
        self.rules = rules_for(self.baseline, self.calibration, self.incidents, self.trusted)
        self.usable = self.rules.usable
        self.serving = self.rules.usable & self.rules.audible
        self.repairs = {k: each.repair for k, each in self.incidents.items() if each.repair}
        self.due = min(
            (each.due for each in self.incidents.values() if each.due >= 0), default=NEVER
        )
        scanned = self.rules
        self.crowded = sum(each.due >= 0 for each in self.incidents.values()) > MOST_INCIDENTS
        if self.crowded:
            self.due = (self.rows // PAUSE + 1) * PAUSE
            scanned = scanned._replace(thresholds=scanned.thresholds.copy())
            scanned.thresholds[DISTANCE] = np.inf
        self._scanner = Scanner(self.baseline, self.calibration, scanned)

    def incident(self, line: int) -> Incident:
        return self.incidents.get(line, NO_INCIDENT)

    def treatment(self, line: int) -> Treatment:
        return TREATMENTS[self.incident(line).stage]

    def others(self, k: int) -> np.ndarray:
        return self.peers & (np.arange(self.members) != k)

    def in_doubt(self) -> np.ndarray:
        """The members that have parted from the peers, and still answer."""
        watches = (self.treatment(k).watch for k in range(self.members))
        return ~self.peers & [watch in (Watch.AGREEMENT, Watch.WORSENING) for watch in watches]

    def health(self) -> list[Health]:
        disputes = [each.since for each in self.incidents.values() if each.stage is Stage.DISPUTED]
        split = len(disputes) >= SPLIT * self.members
        bystander = Health("suspect", DISPUTE, min(disputes), "disputed") if split else HEALTHY
        found = [bystander] * self.members
        for k, incident in self.incidents.items():
            if (status := self.treatment(k).status) != "healthy":
                cause, in_use = incident.cause, bool(self.serving[k])
                found[k] = Health(status, incident.reason, incident.since, cause, in_use)
        return found

    def dispute(self) -> int | None:
        """The row since which most members have been in dispute, if they are."""
        rows = [each.since for each in self.health() if each.cause == "disputed"]
        return min(rows) if 2 * len(rows) > self.members else None  # type: ignore[type-var]

    def alarms(self, kind: int) -> list[int]:
        """The lines whose evidence is past its threshold, the furthest first."""
        excess = self.state[kind] / self.rules.thresholds[kind]
        return sorted(np.flatnonzero(excess > 1).tolist(), key=lambda line: -excess[line])

    @property
    def recent_rows(self) -> Rows:
        return join(
            self.recent or (Rows(self.baseline.values[..., :0], self.baseline.answered[:, :0], ()),)
        )

    def window(self) -> Window:
        self.recent = (self.recent_rows,)
        return Window(self.baseline, self.recent[0], self.repairs)

    def step(
        self,
        block: np.ndarray,
        answered: np.ndarray,
        log: Log,
        invalid: Invalid | None = None,
        asked: np.ndarray = ALL_ASKED,
        fair: np.ndarray = ALL_FAIR,
    ) -> Screened:
        """Advance over a block's rows, and add each change of health to `log`."""
        raw, given = _as_they_came(block, answered, invalid)
        count = reach = answered.shape[1]
        used = np.empty(answered.shape, bool)
        serving = [(0, self.serving)]
        mended: set[int] = set()  # also those whose repair has ended, on rows that it reached
        whole = True
        start = 0
        while start < count:
            stop = count
            if self.due != NEVER:
                stop = min(count, start + max(self.due - self.rows, 1))
            if self.repairs or mended:
                if not mended:
                    block, answered = block.copy(), answered.copy()
                mended.update(self.repairs)
                stop = min(stop, start + reach)
                reach *= 4
                for k in mended:
                    span = np.s_[k : k + 1, ..., start:stop]
                    repairs = {0: self.repairs[k]} if k in self.repairs else {}
                    block[span], answered[span] = mend(raw[span], given[span], repairs)
            self.state = self.state.copy()
            masks = answered, given, asked, fair, used
            stop, alarmed, complete = self._scanner.scan(block, masks, start, stop, self.state)
            numbers = range(self.rows, self.rows + stop - start)
            new = Rows(raw, given, numbers)
            if stop - start < count:
                new = Rows(raw[..., start:stop], given[:, start:stop], numbers)
            self.recent = remember(self.recent, new.take(fair[start:stop]) if fair.size else new)
            self.rows = numbers.stop
            whole &= complete
            if alarmed or self.rows >= self.due:
                self._decide(answered[:, stop - 1], used[:, stop - 1], log)
                whole &= bool(used[:, stop - 1].all())
                serving.append((stop, self.serving))
                reach = FIRST_REACH
            start = stop
        return Screened(block, answered, used, whole, serving)

    def _decide(self, answered: np.ndarray, used: np.ndarray, log: Log) -> None:
        """A member is left out from the row that raised the alarm, and taken back from the next."""
        before = copy.copy(self)
        policy.decide(self, answered, distances=not self.crowded or self.rows % PAUSE == 0)
        if self.crowded:
            self.file({})  # for the date of the next hearing
        used &= self.usable
        used[list(self.repairs.keys() - before.repairs.keys())] = False  # it was read unrepaired
        if self.health() != before.health():
            at_once = (before.serving & ~self.serving) | (used & ~before.serving)
            log.append((self.rows - bool(at_once.any()), dict(enumerate(self.health()))))

    def record(self, line: int, verdict: Verdict, since: int | None = None) -> None:
        """Move a member, or the panel, as the table of transitions says."""
        old = self.incident(line)
        new = old.after(verdict, since, self.rows, line < self.members and self.trusted[line])
        watch = TREATMENTS[new.stage].watch
        if watch is Watch.WORSENING:
            allowance = self.window().since(new.since).allowance(self.calibration, line)
            young = self.rows - new.since < policy.LATELY and not TREATMENTS[new.stage].peer
            new = replace(new, allowance=allowance + young * SPARE_BINS)
        if new.stage is not old.stage:
            self.audit = replace(self.audit, until=self.audit.rows + self.rows)
            if new.stage is Stage.REPAIRED and not old.repair:
                self._blank(line, new.since)
            elif new.stage is Stage.HEALTHY and line < self.members:
                broken = old.repair or self.treatment(line).status == "excluded"
                self._blank(line, self.rows - (0 if broken else policy.LATELY))
        if new.stage is not old.stage or watch is not Watch.AGREEMENT:
            self.drop_evidence(line)
        self.file({line: new})

    def _blank(self, k: int, row: int) -> None:
        """Take a member's answers before this row out of the window: they were of another kind."""
        raw, given, numbers = self.recent_rows
        given[k] &= np.asarray(numbers) >= row
        self.recent = (Rows(raw, given, numbers),) if self.recent else ()

    def drop_evidence(self, line: int) -> None:
        self.state = self.state.copy()
        self.state[[DISTANCE, OUTPUT], line] = 0

    def judge_again(self, window: Window) -> None:
        """Replace the evidence against the peers by what these rows give, now that they changed."""
        evidence = path(window.steps(self.calibration, self.rules.tables))[:, -1]
        self.state = self.state.copy()
        np.copyto(self.state[DISTANCE], evidence, where=np.append(self.peers, True))

    def bar(self, k: int, reason: str) -> None:
        """Leave a member out until it is forgotten."""
        self.drop_evidence(k)
        self.file({k: Incident(Stage.BARRED, self.rows, reason)})

    def forget(self, k: int) -> None:
        """Drop all that is known about a member."""
        others = np.arange(self.members) != k
        self._blank(k, self.rows)
        audit = self.audit
        self.audit = replace(audit, sums=audit.sums * others, stride=audit.stride * others)
        self.drop_evidence(k)
        self.file({k: NO_INCIDENT})

    def screen(
        self, raw: np.ndarray, given: np.ndarray, invalid: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """A block with its repairs, and the answers that are fit to use and to learn from."""
        block, answered = (
            mend(raw, given, self.repairs) if self.repairs or invalid else (raw, given)
        )
        return block, self.baseline.credible(
            block, answered & self.usable[:, None], self.rules.leeway
        )

    def learn(
        self, block: np.ndarray, answered: np.ndarray, invalid: Invalid | None, target: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Hear labels. Yields stretches of the rows as `screen` gives them, and who serves."""
        everything = Rows(*_as_they_came(block, answered, invalid), range(len(target)))
        current = np.ones(len(target), bool)
        first = start = 0
        while first < len(target):
            before = copy.copy(self)
            while start < len(target) and self.incidents is before.incidents:
                stride = slice(start, start + labels.STRIDE - self.audit.rows % labels.STRIDE)
                begun = self.audit.rows % labels.STRIDE > 0
                if begun or self.audit.rows < self.audit.until or self.in_doubt().any():
                    window = Window(self.baseline, everything.take(stride), self.repairs)
                    current[stride] = labels.hear(self, window, target[stride])
                    start = stride.stop
                else:
                    start = len(target)
            rows = slice(first, start)
            raw, given, _ = everything.take(rows)
            repaired, used = before.screen(raw, given, invalid is not None)
            yield rows, repaired, used & current[rows], before.serving
            first = start


def _as_they_came(
    block: np.ndarray, answered: np.ndarray, invalid: Invalid | None
) -> tuple[np.ndarray, np.ndarray]:
    if invalid is None:
        return block, answered
    return np.where(invalid.mask[:, None], invalid.values, block), answered | invalid.mask
