"""A review of the last rows. Its steps, in order:

1. Find the members that have parted from the largest camp, by the evidence that alarms use.
2. Leave out those that are plainly broken: their answers are invalid or constant.
3. Repair those whose fault can be undone.
4. Weigh the hypotheses of which of the rest are sound; `hypotheses` has the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa.health import hypotheses
from consensa.health.calibration import Calibration, calibrate
from consensa.health.comparison import GROSS, Comparison
from consensa.health.cusum import path
from consensa.health.evidence import ALARM, DISTANCE
from consensa.health.hypotheses import Mixture
from consensa.health.incidents import DISAGREES, NO_INCIDENT, VERDICT_ROWS, Incident, Verdict
from consensa.health.labels import Testimony
from consensa.health.repair import Repair
from consensa.health.trials import FEWEST, find_repair
from consensa.health.window import MOSTLY, WINDOW, Window

PROOF = 0.6  # of its threshold, which evidence must keep on distinct rows and against sound peers
MOST_PROOF = 12 * ALARM  # a window holds little more, however high a bad spell at fitting set it
LATELY = 100  # rows of agreement, after which a member that is in use has rejoined its peers
# Penalties in nats. Labels outweigh all other evidence. A member that broke well before the latest
# change stays out, although the rows that showed its fault have left the window.
REFUTED, BROKE_EARLIER = 12.0, 6.0
# A repair copies the habits of the likeliest camp, which must be at least this likely to be sound.
SURE_REFERENCE = 0.75
MOST_TRIALS = 12  # members for which one review seeks a repair, which bounds its cost
# The share of a change in the mix of classes that counts as a shift, since traffic has them often.
MIX_WEIGHT = 0.25
# By this much a member's shift must be less than a camp's, for the camp to be what has moved.
MOVED_LESS = 0.1

STUCK = "it is stuck on one answer"
DISPUTE = "the members disagree, and no majority can tell which of them changed"


class Cure(NamedTuple):
    repair: Repair | None  # None where the fault that a repair undid has ended


def _members(mask: np.ndarray) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _shift(window: Window) -> np.ndarray:
    """Neighbouring rows are often alike, so the shift of a few counts only in part."""
    return (window.shift.level + MIX_WEIGHT * window.shift.mix) * min(len(window) / VERDICT_ROWS, 1)


class Review:
    """One review. It changes nothing that it is given: `conclude` returns what it found.

    `changed` is the row of the latest change that raised an alarm. `incidents` has a line for each
    member that has one and, after the members, for the panel as a whole.
    """

    def __init__(
        self,
        recent: Window,
        incidents: dict[int, Incident],
        changed: int,
        row: int,
        trusted: np.ndarray,
        testimony: Testimony,
        classes: list[str],
    ) -> None:
        self.recent = recent
        self.baseline = recent.baseline
        self.row = row
        self.trusted = trusted
        self.testimony = testimony
        self.classes = classes
        self.panel = incidents.get(len(trusted), NO_INCIDENT)
        self.before = [incidents.get(k, NO_INCIDENT) for k in range(len(trusted))]
        self.found = list(self.before)
        self.open = np.array([each.reviewed for each in self.before])  # those yet to be judged
        self.peers = np.array([each.peer for each in self.before])
        self.abrupt = np.array([each.abrupt for each in self.before])
        self.earlier = np.array(
            [e.verdict is Verdict.BROKEN and e.since < changed - WINDOW // 2 for e in self.before]
        )
        self.since = np.array([changed if e is NO_INCIDENT else e.since for e in self.before])
        unsettled = np.array([each.verdict is not Verdict.SOUND for each in self.before])
        self.onset = self.since[unsettled & self.open & ~self.earlier].min(initial=changed)
        self.window = recent.since(self.onset).distinct()

    def conclude(self, mixture: Mixture | None) -> tuple[dict[int, Incident], Mixture | None]:
        """The incident of every line, and the hypotheses, which stay if the rows say nothing."""
        rows = len(self.window)
        # A few rows that come over and over are a few pieces of evidence.
        varied = rows >= VERDICT_ROWS or 2 * rows > len(self.recent.since(self.onset))
        if varied and (self.open & self.window.answered.any(1)).any():
            parted = self._find_parted()
            self._judge_own_outputs(parted)
            if (self.open & self.window.answered.any(1)).any():
                mixture = self._judge_camps(parted & self.open)
        return self._with_allowances(), mixture

    def _find_parted(self) -> np.ndarray:
        """The members against which the evidence holds, with the largest camp of peers as theirs.
        If all peers are one camp, the one with the most evidence against it is tried."""
        heard = self.open & self.window.answered.any(1)
        pool = next(mask for mask in (heard & self.peers, heard) if mask.any())
        core = self.window.camps(pool)[0]
        parted = self._proven_against(core)
        if not (parted & self.peers).any() and core.sum() > 1:
            evidence = path(self.window.steps(calibrate(self.baseline, self.peers)))[:-1, -1]
            worst = np.where(pool, evidence, -1).argmax()
            if evidence[worst] > self._needed[worst]:
                parted = self._proven_against(pool & (np.arange(len(pool)) != worst))
        return parted

    @property
    def _needed(self) -> np.ndarray:
        return np.minimum(PROOF * self.baseline.thresholds[DISTANCE, :-1], MOST_PROOF)

    def _proven_against(self, core: np.ndarray) -> np.ndarray:
        """It takes proof to part a peer from the core, and agreement to bring another back."""
        calibration = calibrate(self.baseline, core)
        steps = self.window.steps(calibration, in_hindsight=True)[:-1]
        evidence = path(steps)
        parted = (evidence[:, -1] > self._needed) & ~core
        for k in _members(parted & self.peers):
            if self.before[k].verdict is Verdict.SOUND:
                self.since[k] = self.window.onset(evidence[k])
        for k in _members(self.open & ~self.peers & ~core):
            lately = steps[k, self.window.place(self.since[k]) :][-LATELY:]
            calm = np.count_nonzero(lately) >= FEWEST and self.baseline.is_calm(k, lately[None])[0]
            parted[k] = self.before[k].verdict is Verdict.BROKEN or not calm
        return parted & self.open

    def _judge_own_outputs(self, parted: np.ndarray) -> None:
        """Close the cases that are no matter of agreement: invalid and constant answers."""
        core = self.open & ~parted
        accused = np.array([each is not NO_INCIDENT for each in self.before]) & self.open
        for k in _members(parted | accused):
            window = self._since_onset(k)
            calibration = calibrate(self.baseline, core)
            invalid = window.invalid[k].sum() * parted[k]
            if invalid and (cure := self._find_cure(k, calibration, exact=True)):
                self._adopt(k, cure.repair)
                parted[k] = False
                continue
            if invalid > MOSTLY * window.rows.given[k].sum():
                verdict, cause, reason = Verdict.BROKEN, "invalid", "its answers are not valid"
            elif window.last(LATELY).is_stuck(k, self.open):
                verdict, cause, reason = Verdict.BROKEN, "stuck", STUCK
            elif invalid and Comparison(window.last(LATELY), calibration, k).is_calm():
                verdict, cause = Verdict.DOUBTFUL, "invalid"
                reason = "some of its answers are not valid"
            else:
                continue
            if verdict is Verdict.BROKEN and window.rows.given[k].sum() < VERDICT_ROWS:
                verdict = Verdict.DOUBTFUL if self.trusted[k] else Verdict.PENDING
            self._record(k, verdict, cause, reason)
            self.open[k] = False

    def _judge_camps(self, parted: np.ndarray) -> Mixture:
        """Repair whom it can, weigh the hypotheses, and give each member its verdict."""
        camps = self._camps(parted)
        mixture = self._weigh(camps)
        repaired = self._try_repairs(camps, mixture)
        if repaired.any():
            camps = self._camps(self.open & ~mixture.sound[0] & ~repaired)
            mixture = self._weigh(camps)
        leader, refuted = mixture.sound[0], self._refuted(camps)
        rivals = [camp for camp in camps if not (camp & leader).any()]
        drifting = self._find_drifting(leader, [c for c in rivals if not refuted[c].any()])
        disputed = (mixture.chances @ mixture.sound > 0) & (len(mixture.sound) > 1)
        if drifting.sum() > 1:  # They bear each other out, so nothing is against either side.
            disputed = leader | drifting
            mixture = Mixture(disputed[None], np.ones(1))
        # One member's drift is slow to raise an alarm. A quick one was a step, however small.
        slow = ~self.peers | (self.row - self.since >= VERDICT_ROWS)
        drifting &= slow & [each.usable for each in self.before]

        calibration = calibrate(self.baseline, leader)
        outsiders = _members(np.any([leader, *rivals], axis=0) & ~mixture.sound[0])
        outside = _members(self.open & ~mixture.sound[0])
        compared = {k: Comparison(self._since_onset(k), calibration, k) for k in outside}
        accounts = {k: compared[k].innocence(drifting[k]) for k in outsiders if not refuted[k]}
        borne_out = self.testimony.borne_out & ~refuted & ~disputed
        chances = np.zeros(len(leader))
        for k, (chance, _) in accounts.items():
            chances[k] = max(chance, borne_out[k])
        mixture = hypotheses.admit(mixture, chances)

        for k in _members(self.open):
            reason = accounts[k][1] if k in accounts else ""
            if disputed[k]:
                self._record(k, Verdict.DOUBTFUL, "disputed", DISPUTE, bool(leader[k]))
            elif leader[k] or borne_out[k]:
                self._record(k, Verdict.SOUND, "disagrees" if reason else None, peer=leader[k])
            elif mixture.sound[:, k].any() or self.trusted[k]:
                self._record(k, Verdict.DOUBTFUL, "disagrees", reason or DISAGREES)
            else:
                self._leave_out(compared[k], refuted[k])
        return Mixture(mixture.sound | self.trusted | ~self.open, mixture.chances)

    def _find_drifting(self, leader: np.ndarray, rivals: list[np.ndarray]) -> np.ndarray:
        """The members that parted gradually from the leader and keep in step with it. They have
        lost no information, and may only differ in how far they follow a real trend."""
        drifting = np.zeros_like(leader)
        for camp in rivals if self.baseline.numbers else ():
            if self.recent.parted_at_once(leader, camp, self.onset):
                self.abrupt |= leader | camp
            elif not self.abrupt[camp].any() and self.window.in_step(leader, camp):
                drifting |= camp
        return drifting

    def _since_onset(self, k: int) -> Window:
        return self.window.since(self.since[k])

    def _camps(self, parted: np.ndarray) -> list[np.ndarray]:
        """The members that have not parted, and the camps among those that have."""
        core = self.open & ~parted
        groups = parted & ~self.earlier, parted & self.earlier
        camps = [camp for group in groups for camp in self.window.camps(group)]
        return [core, *camps] if core.any() else camps

    def _weigh(self, camps: list[np.ndarray]) -> Mixture:
        rows = len(self.window)
        # Members that have agreed lately agree, whatever went before.
        apart = np.minimum(self.window.apart, self.window.last(LATELY).apart)
        # Distances on a few rows are uncertain, so they are shrunk towards those at fitting.
        apart = apart ** (rows / (rows + VERDICT_ROWS))
        penalty = REFUTED * self._refuted(camps) + BROKE_EARLIER * self.earlier
        shift = _shift(self.window)
        if len(camps) > 1:
            penalty = penalty + hypotheses.cut_off(camps, shift, self.window.covariances)
        return hypotheses.weigh(camps, apart, shift, penalty)

    def _refuted(self, camps: list[np.ndarray]) -> np.ndarray:
        """Labels come late, so they count only against a member that is still at odds with an
        accurate one. Members are not broken because one that may know more does better."""
        accurate, refuted, borne_out = self.testimony
        informed = np.array([each.usable and each.cause == "disagrees" for each in self.found])
        unrepaired = np.array([each.repair is None for each in self.found])
        witnesses = accurate & unrepaired & self.open & ~(informed & borne_out)
        at_odds = np.any([camp & (witnesses & ~camp).any() for camp in camps], axis=0)
        return refuted & unrepaired & at_odds

    def _try_repairs(self, camps: list[np.ndarray], mixture: Mixture) -> np.ndarray:
        """Repair members that have parted from the likeliest camp, and refine the repairs that
        there are. Returns the members that now agree with that camp."""
        leader, agree = mixture.sound[0], np.zeros(len(self.open), bool)
        repaired = np.array([each.repair is not None for each in self.found]) & self.open
        reference = leader & ~repaired if (leader & ~repaired).any() else leader
        outside, refuted = self.open & ~leader & ~self.trusted, self._refuted(camps)
        shift = _shift(self.window)
        # No member is made to copy a camp whose outputs have moved more than its own.
        moved = refuted | (shift > shift[reference].mean() - MOVED_LESS)
        wanted = _members((outside & moved | repaired) & ~reference)
        if mixture.chances[0] < SURE_REFERENCE or not len(wanted):
            return agree
        calibration = calibrate(self.baseline, reference)
        # An offset or a lean that most members share may be a real change, unless labels deny it.
        exact = ~refuted & ~repaired & (outside.sum() >= leader.sum())
        # The order turns from one review to the next, so that every member is tried.
        tried = sorted(np.roll(wanted, self.row).tolist(), key=lambda k: repaired[k])[:MOST_TRIALS]
        cures = {k: self._find_cure(k, calibration, exact[k]) for k in tried}
        for camp in camps:
            cured = {k: cure for k, cure in cures.items() if camp[k] and cure}
            # A camp has one cause. If few of its members can be repaired, that is by chance.
            if 2 * len(cured) > camp[tried].sum() or (camp & leader).any():
                for k, cure in cured.items():
                    self._adopt(k, *cure)
                    agree[k] = True
        return agree

    def _find_cure(self, k: int, calibration: Calibration, exact: bool) -> Cure | None:
        """What makes a member agree with its peers again, if anything does."""
        window = self.recent.mending(k, None).since(self.since[k]).distinct()
        plain = Comparison(window.last(LATELY), calibration, k)
        invalid = plain.window.invalid[k].any()
        if self.found[k].repair and plain.rows >= FEWEST and plain.is_calm() and not invalid:
            return Cure(None)
        if not (invalid or plain.is_conclusive(self.row - self.since[k], GROSS**2)):
            return None
        repair = find_repair(self.recent, calibration, k, self.since[k], self.classes)
        return Cure(repair) if repair is not None and (repair.exact or not exact) else None

    def _adopt(self, k: int, repair: Repair | None) -> None:
        if not self.found[k].repair or not repair:  # Its earlier answers were of another kind.
            self.recent = self.recent.blank(k, self.since[k])
        self.found[k] = replace(self.found[k], repair=repair)
        self.recent = self.recent.mending(k, repair)
        self.window = self.recent.since(self.onset).distinct()

    def _leave_out(self, comparison: Comparison, refuted: bool) -> None:
        k = comparison.member
        if refuted:
            reason = "labels show that its answers have gone wrong"
            self._record(k, Verdict.BROKEN, "inaccurate", reason)
        elif comparison.is_conclusive(self.row - self.since[k], GROSS):
            self.found[k] = replace(self.found[k], repair=None)  # it no longer helps
            self._record(k, Verdict.BROKEN, "disagrees", comparison.describe())
        elif self.before[k].verdict is not Verdict.BROKEN:
            self._record(k, Verdict.PENDING, "disagrees", DISAGREES)

    def _record(
        self,
        k: int,
        verdict: Verdict,
        cause: str | None = None,
        reason: str = "",
        peer: bool = False,
    ) -> None:
        repair = self.found[k].repair
        if verdict is Verdict.SOUND and peer and not repair and self.before[k] is NO_INCIDENT:
            return
        since, abrupt = int(self.since[k]), bool(self.abrupt[k])
        self.found[k] = Incident(verdict, since, cause, reason, bool(peer), repair, abrupt=abrupt)

    def _with_allowances(self) -> dict[int, Incident]:
        """Close the incidents of sound peers that have been calm lately, or have just rejoined.
        Tolerate the present distance of the other lines that are in use and have an incident."""
        incidents = dict(enumerate([*self.found, self.panel]))
        calibration = calibrate(self.baseline, np.array([each.peer for each in self.found]))
        window = self.recent.since(self.onset)
        for line, incident in incidents.items():
            sound = incident.verdict is Verdict.SOUND
            if incident is NO_INCIDENT or not (incident.reviewed and incident.usable):
                continue
            if sound and incident.peer and incident.repair:
                continue
            if sound and incident.peer and len(window):
                lately = window.last(LATELY)
                rejoined = not self.peers[line : line + 1].all()
                calm = rejoined or path(lately.steps(calibration)[[line]])[0, -1] <= 0
                if calm and not lately.constant[line : line + 1].any():
                    incidents[line] = NO_INCIDENT
                    continue
            allowance = window.allowance(calibration, line, incident.since)
            incidents[line] = replace(incident, allowance=allowance)
        return incidents
