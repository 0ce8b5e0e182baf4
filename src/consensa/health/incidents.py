"""A member's stages, the findings that move it between them, and the table of transitions."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from consensa.health.repair import Repair

VERDICT = 20  # distinct rows after an onset, before a member is excluded or repaired
LONGEST_WAIT = 65_536  # rows between two reviews
LONGEST_WAIT_IN_DOUBT = 1_024  # for a member that disagrees and is still in use


class Stage(StrEnum):
    """The values are those of the saved format."""

    HEALTHY = auto()
    EXCUSED = auto()  # an alarm came to nothing, as on repeated or hard rows
    VOUCHED = auto()  # it disagrees, and labels bear it out
    QUARANTINED = auto()  # out until there are rows enough for a verdict
    HELD = auto()  # it disagrees, and may know something
    DISPUTED = auto()  # it disagrees, and no majority can say who changed: all are suspect
    REPAIRED = auto()
    SILENT = auto()
    STUCK = auto()
    EXCLUDED = auto()
    CONVICTED = auto()  # by labels
    BARRED = auto()  # until it is reset


class Watch(Enum):
    """What the evidence on a member is evidence of."""

    FAULT = auto()
    WORSENING = auto()  # its present distance is allowed
    AGREEMENT = auto()  # with its peers, again
    FRESH_ANSWER = auto()
    NOTHING = auto()


class Treatment(NamedTuple):
    status: str
    used: bool  # in the output
    peer: bool  # others are compared with it
    watch: Watch
    lenient: bool = False  # only its absurd numbers are wild


TREATMENTS = {
    Stage.HEALTHY: Treatment("healthy", True, True, Watch.FAULT),
    Stage.EXCUSED: Treatment("healthy", True, True, Watch.WORSENING),
    Stage.VOUCHED: Treatment("healthy", True, False, Watch.WORSENING, lenient=True),
    Stage.QUARANTINED: Treatment("suspect", False, False, Watch.AGREEMENT),
    Stage.HELD: Treatment("suspect", True, False, Watch.WORSENING, lenient=True),
    Stage.DISPUTED: Treatment("suspect", True, False, Watch.WORSENING, lenient=True),
    Stage.REPAIRED: Treatment("repaired", True, True, Watch.FAULT),
    Stage.SILENT: Treatment("excluded", True, False, Watch.FRESH_ANSWER),  # so that one counts
    Stage.STUCK: Treatment("excluded", False, False, Watch.FRESH_ANSWER),
    Stage.EXCLUDED: Treatment("excluded", False, False, Watch.AGREEMENT),
    Stage.CONVICTED: Treatment("excluded", False, False, Watch.AGREEMENT),
    Stage.BARRED: Treatment("excluded", False, False, Watch.NOTHING),
}


class Finding(Enum):
    AGREES = auto()
    UNPROVEN = auto()  # the evidence does not stand on distinct rows, or against sound peers
    STRAYS = auto()  # and it is too early to say why
    MAY_KNOW = auto()
    NO_MAJORITY = auto()
    TWO_CAMPS = auto()  # others drift with it
    REPAIRABLE = auto()
    BROKEN = auto()
    UNUSABLE = auto()  # constant or invalid, which is no matter of agreement
    SILENT = auto()
    STUCK = auto()
    BORNE_OUT = auto()  # by labels
    REFUTED = auto()  # by labels


_IN_GOOD_STANDING = {Stage.HEALTHY, Stage.EXCUSED, Stage.REPAIRED}
_OPEN = {Stage.QUARANTINED, Stage.HELD, Stage.DISPUTED, Stage.REPAIRED, Stage.EXCLUDED}
_ANY = set(Stage) - {Stage.BARRED}

# A finding moves a member from any of these stages to that one. In other stages it stays.
TRANSITIONS: dict[Finding, tuple[set[Stage], Stage]] = {
    Finding.AGREES: (_ANY, Stage.HEALTHY),
    Finding.UNPROVEN: ({Stage.HEALTHY, Stage.EXCUSED}, Stage.EXCUSED),
    Finding.STRAYS: (_IN_GOOD_STANDING | {Stage.HELD, Stage.VOUCHED}, Stage.QUARANTINED),
    Finding.MAY_KNOW: (_IN_GOOD_STANDING | _OPEN, Stage.HELD),
    Finding.NO_MAJORITY: (_IN_GOOD_STANDING | _OPEN - {Stage.EXCLUDED}, Stage.DISPUTED),
    Finding.TWO_CAMPS: (_OPEN, Stage.DISPUTED),
    Finding.REPAIRABLE: (_ANY - {Stage.VOUCHED}, Stage.REPAIRED),
    Finding.BROKEN: (_OPEN, Stage.EXCLUDED),
    Finding.UNUSABLE: (_OPEN, Stage.EXCLUDED),
    Finding.SILENT: (_ANY, Stage.SILENT),
    Finding.STUCK: (_ANY, Stage.STUCK),
    Finding.BORNE_OUT: (_OPEN - {Stage.REPAIRED} | {Stage.CONVICTED}, Stage.VOUCHED),
    Finding.REFUTED: (_OPEN | {Stage.HEALTHY, Stage.EXCUSED, Stage.VOUCHED}, Stage.CONVICTED),
}
# A trusted member is never left out for these. They count as `MAY_KNOW`.
DISAGREEMENTS = {Finding.STRAYS, Finding.BROKEN, Finding.REFUTED}
# These do not yet say whether the fault that a repair undoes has ended.
KEEP_THE_REPAIR = {Finding.STRAYS, Finding.SILENT, Finding.STUCK}

DISAGREES = "it disagrees with the others"
DISPUTE = "the members disagree, and no majority can tell which of them changed"


_CAUSES = {
    Stage.DISPUTED: "disputed",
    Stage.REPAIRED: "transformed",
    Stage.SILENT: "silent",
    Stage.CONVICTED: "inaccurate",
    Stage.BARRED: "unfit",
}


class Verdict(NamedTuple):
    finding: Finding
    reason: str = ""
    repair: Repair | None = None


@dataclass(frozen=True)
class Incident:
    stage: Stage
    since: int  # the row on which the trouble began
    reason: str = ""
    entered: int = 0  # the row on which it came to this stage
    due: int = -1  # the row of the next review
    repair: Repair | None = None
    allowance: int = 0  # bins of distance, while it is watched for worsening

    @property
    def cause(self) -> str:
        if "stuck" in self.reason:
            return "stuck"
        if "not valid" in self.reason:
            return "invalid"
        return _CAUSES.get(self.stage, "disagrees")

    def after(self, verdict: Verdict, since: int | None, row: int, trusted: bool) -> "Incident":
        """The incident once a verdict has come on this row, with the date of its next review."""
        finding = verdict.finding
        if trusted and finding in DISAGREEMENTS:
            finding = Finding.MAY_KNOW
        sources, stage = TRANSITIONS[finding]
        new = self
        if self.stage in sources:
            repair = self.repair if finding in KEEP_THE_REPAIR else verdict.repair
            new = replace(self, stage=stage, reason=verdict.reason, repair=repair)
        if new.stage is not self.stage:
            new = replace(new, entered=row, since=self.since if since is None else since)
        return replace(new, due=new._next_review(row, fresh=new.stage is not self.stage))

    def _next_review(self, row: int, fresh: bool) -> int:
        """Reviews come at growing intervals, the first when there are rows enough for a verdict."""
        treatment = TREATMENTS[self.stage]
        longest = LONGEST_WAIT_IN_DOUBT if treatment.watch is Watch.WORSENING else LONGEST_WAIT
        if self.stage is Stage.HEALTHY or treatment.watch in (Watch.FRESH_ANSWER, Watch.NOTHING):
            return -1
        if self.stage is Stage.EXCUSED:  # a row or two more may show who is to blame
            return row + min(1 + (row - self.since) // 2, longest)
        if row < self.since + VERDICT or (fresh and self.stage is Stage.QUARANTINED):
            return max(self.since + VERDICT, row)
        return row + min(max(row - self.entered, VERDICT), longest)


NO_INCIDENT = Incident(Stage.HEALTHY, 0)
