"""What is known about a member that is not simply healthy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa.health.repair import Repair

STATUSES = ("healthy", "suspect", "repaired", "excluded")
DISPUTE = "the members disagree, and no majority can tell which of them changed"


class Health(NamedTuple):
    """A member's status, the reason in plain words, and the row on which the trouble began."""

    status: str = "healthy"
    reason: str = ""
    since: int | None = None


Log = list[tuple[int, dict[int, Health]]]  # members' health, from each row on which it changed


class Stage(NamedTuple):
    status: str
    used: bool  # in the output
    trusted: bool  # as a witness
    low: float  # odds of a fault below which the case is closed
    high: float  # odds above which it is looked at again


CLEAR = Stage("healthy", True, True, -1, 1)
STAGES = {
    "doubted": Stage("suspect", False, True, 0.1, 300),
    "benched": Stage("suspect", False, False, 0.03, np.inf),
    "held": Stage("suspect", True, True, 0.01, np.inf),  # it may be the one who is right
    "disputed": Stage("suspect", True, True, 0.01, np.inf),  # held, and the rest are suspect too
    "vouched": Stage("healthy", True, True, -1, np.inf),  # labels bear it out, for a while
    "excluded": Stage("excluded", False, False, 0.003, np.inf),
    "convicted": Stage("excluded", False, False, 0.003, np.inf),  # by labels
    "repaired": Stage("repaired", True, True, -1, 1),
    "barred": Stage("excluded", False, False, -1, np.inf),  # until it is reset
}


@dataclass(frozen=True)
class Case:
    stage: str
    since: int
    reason: str
    due: int = -1  # the row of the next review
    repair: Repair | None = None
    repaired_since: int = 0  # when the fault that `repair` undoes began
