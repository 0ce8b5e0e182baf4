"""What one pass of a method over a panel gives: predictions, and who was left out."""

from typing import Any

import numpy as np

from consensa.engine.trace import NO_ANSWER, WILD, Trace
from consensa.errors import InputError
from consensa.health import Health
from consensa.health.cases import Log
from consensa.methods import Method
from consensa.panel import Panel, Task


class Pass:
    def __init__(self, panel: Panel, method: Method, on_empty: str, traced: bool) -> None:
        self.panel = panel
        self.method = method
        self.on_empty = on_empty
        if traced:
            panel.check_spread(200_000_000, "an explanation")
        self.output = np.empty((panel.length, panel.width))
        self.missed: Any = 0  # by member: rows without an answer, and answers left out
        self.parts: list[tuple[np.ndarray, ...]] | None = [] if traced else None

    def _allow_empty(self, rows: slice, anyone: np.ndarray) -> np.ndarray:
        empty = np.flatnonzero(~anyone)
        if len(empty) and self.on_empty == "raise":
            raise InputError(
                f"no member answered row {rows.start + empty[0]}. "
                "Pass on_empty='missing' to get a missing value for such rows.",
                row=int(rows.start + empty[0]),
            )
        return empty

    def result(self) -> np.ndarray:
        return self.output[:, 0] if self.panel.task is Task.REGRESSION else self.output

    def notes(self) -> dict[str, str]:
        """The members that were left out of some rows, and why."""
        notes: dict[str, str] = {}
        for k in np.flatnonzero(np.any(self.missed, axis=0)) if np.any(self.missed) else ():
            counts = zip((NO_ANSWER, WILD), self.missed[:, k], strict=True)
            parts = [
                f"{why} on {count:,} of {len(self.panel):,} rows" for why, count in counts if count
            ]
            notes[self.panel.members[k]] = ", and ".join(parts)
        return notes

    def trace(self, log: Log | None = None, first_row: int = 0) -> Trace:
        assert self.parts is not None
        shares, answered, used = map(np.concatenate, zip(*self.parts, strict=True))
        members = self.panel.members
        log = log or [(first_row, dict.fromkeys(range(len(members)), Health()))]
        return Trace(members, self.result(), shares, answered, used, log, first_row)


def choose_labels(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The most probable class of each row, and None where nobody answered."""
    labels, empty = classes[probabilities.argmax(1)], np.isnan(probabilities[:, 0])
    return np.where(empty, np.array(None), labels.astype(object)) if empty.any() else labels
