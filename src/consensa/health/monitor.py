"""Follow a stream of rows, and say which members to use on each."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa.health import labels
from consensa.health.baseline import Baseline
from consensa.health.calibration import Calibration, calibrate
from consensa.health.camps import APART
from consensa.health.cusum import path
from consensa.health.evidence import DIGEST, DISTANCE, OUTPUT, UNSEEN, Rules
from consensa.health.hypotheses import Mixture
from consensa.health.incidents import DISAGREES, NO_INCIDENT, VERDICT_ROWS, Incident, Verdict
from consensa.health.repair import mend
from consensa.health.review import LATELY, STUCK, Review
from consensa.health.rules import REPEAT_STEP, rules_for
from consensa.health.scan import ALL_ASKED, ALL_FAIR, Scanner
from consensa.health.schedule import Schedule
from consensa.health.status import Health, Log
from consensa.health.window import Rows, Window, join, remember
from consensa.panel.invalid import Invalid

FIRST_REACH = 64  # rows that are repaired ahead after a decision, since decisions come in clusters
MOST_ROUNDS = 4  # of reviews on one row, each of which may uncover another alarm


class Stretch(NamedTuple):
    """How the members stand from one row of a block on."""

    start: int
    serving: np.ndarray  # the members in service
    mixture: Mixture | None = None  # while there are several hypotheses


class Screened(NamedTuple):
    block: np.ndarray  # with its repairs
    answered: np.ndarray  # validly, or so after a repair
    used: np.ndarray
    whole: bool  # whether every member is used on every row
    stretches: list[Stretch]  # empty if all members are simply in service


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
        self.mixture: Mixture | None = None
        self.schedule = Schedule()
        self.file({})

    def file(self, changes: dict[int, Incident]) -> None:
        """Open, change or close incidents, and bring all that follows from them up to date."""
        incidents = sorted((self.incidents | changes).items())
        self.incidents = {k: each for k, each in incidents if each is not NO_INCIDENT}
        members = [self.incident(k) for k in range(self.members)]
        self.peers = np.array([each.peer for each in members])
        self.in_doubt = any(each.reviewed and not each.peer for each in members)
        doubtful = np.array([each.verdict is Verdict.DOUBTFUL for each in members])
        if self.mixture is not None:  # the hypotheses differ only on the doubtful members
            sound = self.mixture.sound | ~doubtful
            self.mixture = None if sound.all() else Mixture(sound, self.mixture.chances)
        self.calibration = calibrate(self.baseline, self.peers)
        self.rules = rules_for(self.baseline, self.calibration, self.incidents, self.trusted)
        self.usable = self.rules.usable
        self.serving = self.rules.usable & self.rules.audible
        self.repairs = {k: each.repair for k, each in self.incidents.items() if each.repair}
        scanned = self.rules
        if self.rows < self.schedule.allowed:
            scanned = scanned._replace(thresholds=scanned.thresholds.copy())
            scanned.thresholds[DISTANCE] = np.inf
        self._scanner = Scanner(self.baseline, self.calibration, scanned)

    def incident(self, line: int) -> Incident:
        return self.incidents.get(line, NO_INCIDENT)

    def health(self) -> list[Health]:
        return [self.incident(k).health for k in range(self.members)]

    def dispute(self) -> int | None:
        """The row since which most members have been in dispute, if they are."""
        rows = [each.since for each in self.incidents.values() if each.cause == "disputed"]
        return min(rows) if 2 * len(rows) > self.members else None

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
        stretches = [Stretch(0, self.serving, self.mixture)] if self.incidents else []
        mended: set[int] = set()  # also those whose repair has ended, on rows that it reached
        whole = True
        start = 0
        while start < count:
            stop = min(count, start + max(self.schedule.due - self.rows, 1))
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
            if alarmed or self.rows >= self.schedule.due:
                self._decide(answered[:, stop - 1], used[:, stop - 1], log)
                whole &= bool(used[:, stop - 1].all())
                stretches.append(Stretch(stop, self.serving, self.mixture))
                reach = FIRST_REACH
            start = stop
        return Screened(block, answered, used, whole, stretches)

    def _decide(self, answered: np.ndarray, used: np.ndarray, log: Log) -> None:
        """A member is left out from the row that raised the alarm, and taken back from the next."""
        before = copy.copy(self)
        for k in self.alarms(OUTPUT):
            self._hear_output_alarm(k, answered[k])
        for _ in range(MOST_ROUNDS):
            if self.rows < self.schedule.allowed or not self._hear_distance_alarms():
                break
            self._review()
        used &= self.usable
        used[list(self.repairs.keys() - before.repairs.keys())] = False  # it was read unrepaired
        if self.health() != before.health():
            at_once = (before.serving & ~self.serving) | (used & ~before.serving)
            log.append((self.rows - bool(at_once.any()), dict(enumerate(self.health()))))

    def _hear_output_alarm(self, k: int, answered: bool) -> None:
        """Silence and repeats show in a member's own outputs, so they need no majority."""
        incident = self.incident(k)
        if incident.verdict in (Verdict.SILENT, Verdict.STUCK):
            return self._restore(k)
        window = self.window()
        since = window.unchanged_since(k) if len(window) else self.rows - 1
        self.schedule = replace(self.schedule, changed=since)
        if not answered:
            reason = "it has stopped answering"
            silent = Incident(Verdict.SILENT, since, "silent", reason, repair=incident.repair)
            return self._record({k: silent})
        run = window.since(since)
        heard = np.array([self.incident(j).reviewed for j in range(self.members)])
        parted = len(run) > 1 and run.is_stuck(k, heard)
        # Where most members repeat themselves, the request may be doing so.
        alone = len(run) <= 1 or 2 * run.constant.sum() < self.members
        unheard_of = self.rules.repeated[k] == REPEAT_STEP and (parted or alone)  # as at fitting
        if parted or unheard_of:
            sure = unheard_of and not window.gave_before(k, since)
            verdict = Verdict.STUCK if sure else Verdict.PENDING
            if self.trusted[k] and not sure:
                verdict = Verdict.DOUBTFUL
            self._record({k: Incident(verdict, since, "stuck", STUCK, repair=incident.repair)})
            if len(run):
                self._judge_again(run.distinct())
        else:
            self._note_alarm(k, since)
            self.schedule = self.schedule.asking(self.rows, self.rows)

    def _hear_distance_alarms(self) -> bool:
        """Take back the members that agree again. Returns whether a review is called for."""
        for line in self.alarms(DISTANCE):
            window = self.window()
            if not self.incident(line).outvoted:
                evidence = path(window.steps(self.calibration, self.rules.tables))[line]
                self._note_alarm(line, window.onset(evidence))
                return True
            # Peers that disagree among themselves excuse anything, and so can clear nobody.
            lately = window.last(2 * VERDICT_ROWS)
            apart = self.peers.any() and np.median(lately.apart[line, self.peers]) > APART**2
            if apart or lately.is_stuck(line, self.peers):
                self._drop_evidence(line)
            else:
                self._restore(line)
        return self.rows >= self.schedule.due

    def _note_alarm(self, line: int, onset: int) -> None:
        """Open an incident, which the next review will judge."""
        incident = self.incident(line)
        self.schedule = replace(self.schedule, changed=onset)
        if incident is NO_INCIDENT or not (incident.peer or incident.cause == "disputed"):
            self.incidents = self.incidents | {line: replace(incident, since=onset)}
        self._drop_evidence(line)

    def _restore(self, k: int) -> None:
        """Use a member as before its incident: with its repair, if it had one."""
        old = self.incident(k)
        repaired = replace(NO_INCIDENT, since=old.since, repair=old.repair)
        self._record({k: repaired if old.repair else NO_INCIDENT})

    def _review(self) -> None:
        peers = self.peers
        review = Review(
            self.window(),
            self.incidents,
            self.schedule.changed,
            self.rows,
            self.trusted,
            self._testimony(),
            self.classes,
        )
        incidents, self.mixture = review.conclude(self.mixture)
        self.recent = (review.recent.rows,)
        self.schedule = self.schedule.after_review(self.rows, self.members)
        self._record(incidents)
        if (self.peers != peers).any() and len(review.window):
            self._judge_again(self.window().since(review.onset).distinct())

    def _record(self, changes: dict[int, Incident]) -> None:
        """File incidents, drop the evidence that they outdate, and set the next review."""
        for line, new in changes.items():
            old = self.incident(line)
            if new.health.status != old.health.status:
                self.audit = replace(self.audit, until=self.audit.rows + self.rows)
                if new is NO_INCIDENT:
                    broken = old.repair or old.health.status == "excluded"
                    self._blank(line, self.rows - (0 if broken else LATELY))
            if new is not old and not (new.outvoted and new.verdict is old.verdict):
                self._drop_evidence(line)
        self.file(changes)
        due = self.schedule.next_review(self.incidents.values(), self.rows)
        self.schedule = self.schedule.asking(due, self.rows)

    def _testimony(self) -> labels.Testimony:
        return self.audit.testimony(self.baseline.truth.errors, self.peers)

    def _blank(self, k: int, row: int) -> None:
        if self.recent:
            self.recent = (self.window().blank(k, row).rows,)

    def _drop_evidence(self, line: int) -> None:
        self.state = self.state.copy()
        self.state[[DISTANCE, OUTPUT], line] = 0

    def _judge_again(self, window: Window) -> None:
        """Replace the evidence against the peers by what these rows give, now that they changed."""
        evidence = path(window.steps(self.calibration, self.rules.tables))[:, -1]
        self.state = self.state.copy()
        np.copyto(self.state[DISTANCE], evidence, where=np.append(self.peers, True))

    def bar(self, k: int, cause: str, reason: str) -> None:
        """Leave a member out until it is forgotten."""
        self._drop_evidence(k)
        self.file({k: Incident(Verdict.BARRED, self.rows, cause, reason)})

    def forget(self, k: int) -> None:
        """Drop all that is known about a member."""
        self._blank(k, self.rows)
        self.audit = self.audit.without(np.arange(self.members) == k)
        self._drop_evidence(k)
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
                if begun or self.audit.rows < self.audit.until or self.in_doubt:
                    window = Window(self.baseline, everything.take(stride), self.repairs)
                    current[stride] = self._hear_labels(window, target[stride])
                    start = stride.stop
                else:
                    start = len(target)
            rows = slice(first, start)
            raw, given, _ = everything.take(rows)
            repaired, used = before.screen(raw, given, invalid is not None)
            yield rows, repaired, used & current[rows], before.serving
            first = start

    def _hear_labels(self, window: Window, target: np.ndarray) -> np.ndarray:
        """Hold a review if labels have something new to say. Returns the rows to learn from."""
        earlier = self._testimony()
        self.audit, current = self.audit.hear(window, target, self.calibration, self.peers)
        accurate, refuted, borne_out = self._testimony()
        news = (refuted != earlier.refuted).any() or (borne_out != earlier.borne_out).any()
        if news and self.recent and self.rows >= self.schedule.allowed:
            # A member that is right as it came, while its peers are not, was repaired in error.
            wronged = [k for k in self.repairs if accurate[k] and refuted[self.peers].mean() > 0.5]
            for k in wronged:
                since = self.incident(k).since
                self._record({k: Incident(Verdict.PENDING, since, "disagrees", DISAGREES)})
            if self.in_doubt:
                self._review()
        return current


def _as_they_came(
    block: np.ndarray, answered: np.ndarray, invalid: Invalid | None
) -> tuple[np.ndarray, np.ndarray]:
    if invalid is None:
        return block, answered
    return np.where(invalid.mask[:, None], invalid.values, block), answered | invalid.mask
