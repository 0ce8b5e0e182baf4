"""The record of who counted on each row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from consensa.health import STATUSES, Health
from consensa.health.cases import Log

NO_ANSWER, WILD = "it gave no answer", "its answer was wild"


@dataclass
class Trace:
    """Predictions with their reasons. The arrays after `output` are (rows, members)."""

    members: tuple[str, ...]
    output: np.ndarray
    shares: np.ndarray
    answered: np.ndarray
    used: np.ndarray
    log: Log
    first_row: int

    def _spans(self) -> np.ndarray:
        """For each row, the entry of `log` that holds."""
        starts = np.array([row for row, _ in self.log]) - self.first_row
        return np.searchsorted(starts, np.arange(len(self.output)), side="right") - 1

    def _lookup(self, code: Callable[[Health], int], dtype: Any) -> np.ndarray:
        """A code of each member's health, (rows, members)."""
        table = np.empty((len(self.log), len(self.members)), dtype)
        for entry, (_, changes) in enumerate(self.log):
            table[entry] = table[entry - 1]  # the first entry has everyone
            table[entry, list(changes)] = list(map(code, changes.values()))
        return table[self._spans()]

    @property
    def status(self) -> np.ndarray:
        """Each member's health, as an index into `STATUSES`."""
        return self._lookup(lambda health: STATUSES.index(health.status), np.int8)

    def frame(self, like: Any = None) -> Any:
        """A line for each row and member: pandas if `like` holds pandas, otherwise Polars."""
        members, status = len(self.members), self.status
        reasons = {NO_ANSWER: 0, WILD: 1}
        reason = self._lookup(lambda health: reasons.setdefault(health.reason, len(reasons)), int)
        well = status == STATUSES.index("healthy")
        wild, silent = well & self.answered & ~self.used, well & ~self.answered
        reason[wild], status[wild] = reasons[WILD], STATUSES.index("suspect")
        reason[silent], status[silent] = reasons[NO_ANSWER], STATUSES.index("excluded")
        parts = like.values() if isinstance(like, dict) else [like]
        pandas = any(type(part).__module__.partition(".")[0] == "pandas" for part in parts)
        backend: Any = "pandas" if pandas else "polars"

        def text(names: Any, codes: np.ndarray) -> Any:
            return nw.new_series("", list(names), nw.String, backend=backend)[codes.ravel()]

        columns = {
            "row": np.arange(len(status)).repeat(members) + self.first_row,
            "member": text(self.members, np.tile(np.arange(members), len(status))),
            "share": self.shares.ravel(),
            "status": text(STATUSES, status.astype(np.intp)),
            "reason": text(reasons, reason),
        }
        fresh = {
            name: nw.maybe_reset_index(c) if isinstance(c, nw.Series) else c
            for name, c in columns.items()
        }
        return nw.from_dict(fresh, backend=backend).to_native()
