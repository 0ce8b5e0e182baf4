"""What is on record against a member, and what follows from it."""

from dataclasses import dataclass
from enum import StrEnum, auto

from consensa.health.repair import Repair
from consensa.health.status import HEALTHY, Health

# No member is excluded or repaired on fewer distinct rows: a healthy one has bad spells of a few.
VERDICT_ROWS = 20
DISAGREES = "it disagrees with the others"


class Verdict(StrEnum):
    """The values are those of the saved format."""

    SOUND = auto()  # under every hypothesis, if need be after a repair
    DOUBTFUL = auto()  # sound under some hypotheses
    PENDING = auto()  # sound under none, but on too few rows to exclude it
    BROKEN = auto()  # out until it agrees with its peers again
    SILENT = auto()  # until its next answer, which counts
    STUCK = auto()  # until its next new answer
    BARRED = auto()  # until it is reset


@dataclass(frozen=True)
class Incident:
    verdict: Verdict
    since: int  # the row on which the trouble began
    cause: str | None = None
    reason: str = ""
    peer: bool = False  # whether others are compared with it
    repair: Repair | None = None
    # Its present distance from its peers, in bins, where that is tolerated. Only a further rise
    # then raises an alarm.
    allowance: int | None = None
    abrupt: bool = False  # whether it parted from others in one step, as no trend does

    @property
    def usable(self) -> bool:
        return self.verdict in (Verdict.SOUND, Verdict.DOUBTFUL, Verdict.SILENT)

    @property
    def outvoted(self) -> bool:
        """Whether it is left out on the word of the others, so that agreement brings it back."""
        return self.verdict in (Verdict.PENDING, Verdict.BROKEN)

    @property
    def reviewed(self) -> bool:
        """Whether reviews judge it. The other faults show in a member's own outputs."""
        return self.verdict not in (Verdict.SILENT, Verdict.STUCK, Verdict.BARRED)

    @property
    def health(self) -> Health:
        if self.verdict is Verdict.SOUND:
            if self.repair is None:
                return HEALTHY
            return Health("repaired", self.repair.reason, self.since, "transformed")
        status = "suspect" if self.verdict in (Verdict.DOUBTFUL, Verdict.PENDING) else "excluded"
        return Health(status, self.reason, self.since, self.cause, self.verdict is Verdict.DOUBTFUL)


NO_INCIDENT = Incident(Verdict.SOUND, 0, peer=True)
