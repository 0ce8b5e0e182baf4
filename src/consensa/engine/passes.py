"""What one pass of a method over a panel gives: predictions, and who was left out."""

import numpy as np

from consensa._jit import kernel
from consensa.engine.recorder import Recorder
from consensa.engine.trace import NO_ANSWER, WILD
from consensa.errors import InputError
from consensa.methods import Method
from consensa.panel import Panel

# Why a member's value did not count: it gave none, it gave one that is no valid output, or
# self-correction left a valid one out. These are the lines of `Pass.left_out`.
REASONS = ("missing", "invalid", "set_aside")
_NOTES = (NO_ANSWER, "its answer was not valid", WILD)


class Pass:
    def __init__(
        self,
        panel: Panel,
        method: Method,
        on_empty: str,
        recorder: Recorder | None,
        asked: np.ndarray | None = None,
    ) -> None:
        self.panel = panel
        self.method = method
        self.on_empty = on_empty
        self.recorder = recorder
        self.asked = asked  # (members, rows), in a service
        self.output = np.empty((panel.length, panel.width))
        self.left_out: np.ndarray | None = None  # (reasons, members); None while there are none

    def count(self, reason: str, values: np.ndarray) -> None:
        """Add to each member's number of values that were left out."""
        if self.left_out is None:
            self.left_out = np.zeros((len(REASONS), len(self.panel.members)), np.int64)
        self.left_out[REASONS.index(reason)] += values

    def _allow_empty(self, rows: slice, anyone: np.ndarray) -> np.ndarray:
        empty = np.flatnonzero(~anyone)
        # Input that begins without one valid answer is the caller's mistake. A later stretch of it
        # may be so, and so may what a service's members replied.
        first = rows.start if self.panel.index is None else self.panel.index[rows.start]
        senseless = first == 0 and self.asked is None and not anyone.any()
        if len(empty) and (self.on_empty == "raise" or senseless):
            self.panel.check_row(int(rows.start + empty[0]))  # names an answer that is not valid
        if len(empty) and self.on_empty == "raise":
            raise InputError(
                f"no member answered row {rows.start + empty[0]}. "
                "Pass on_empty='missing' to get a missing value for such rows.",
                row=int(rows.start + empty[0]),
            )
        return empty

    def result(self) -> np.ndarray:
        return self.output[:, 0] if self.panel.classes is None else self.output

    def notes(self) -> dict[str, str]:
        """The members that were left out of some rows, and why."""
        notes: dict[str, str] = {}
        if self.left_out is None:
            return notes
        for k in np.flatnonzero(self.left_out.any(0)):
            counts = zip(_NOTES, self.left_out[:, k], strict=True)
            parts = [
                f"{why} on {count:,} of {len(self.panel):,} rows" for why, count in counts if count
            ]
            notes[self.panel.members[k]] = ", and ".join(parts)
        return notes


def choose_labels(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The most probable class of each row, and None where nobody answered."""
    leaders = np.empty(len(probabilities), np.intp)
    if not _find_leaders(np.ascontiguousarray(probabilities, np.float64), leaders):
        return classes.take(leaders)
    return np.where(np.isnan(probabilities[:, 0]), np.array(None), classes[leaders].astype(object))


@kernel
def _find_leaders(probabilities: np.ndarray, leaders: np.ndarray) -> bool:
    """`argmax(1)`, for which NumPy makes a call on each row. Says whether any row is NaN."""
    rows, classes = probabilities.shape
    empty = False
    for i in range(rows):
        top = probabilities[i, 0]
        empty |= np.isnan(top)
        leader = 0
        for c in range(1, classes):
            chance = probabilities[i, np.uint64(c)]
            leader += (c - leader) * (chance > top)  # a branch here could not be predicted
            top = max(top, chance)
        leaders[i] = leader
    return empty
