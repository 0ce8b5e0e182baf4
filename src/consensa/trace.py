"""One pass of a method over a panel, and the record of who counted on each row."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.gather import plain_mean
from consensa.health import STATUSES, Health
from consensa.health.watch import Log
from consensa.methods import Method
from consensa.panel import Panel

NO_ANSWER, WILD = "it gave no answer", "its answer was wild"
Judge = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray, bool]]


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

    @property
    def status(self) -> np.ndarray:
        """Each member's health, as an index into `STATUSES`."""
        table = [[STATUSES.index(each.status) for each in health] for _, health in self.log]
        return np.array(table, np.int8)[self._spans()]

    def frame(self, like: Any = None) -> Any:
        """A line for each row and member: pandas if `like` holds pandas, otherwise Polars."""
        members, status = len(self.members), self.status
        reasons = [each.reason for _, health in self.log for each in health] + [NO_ANSWER, WILD]
        reason = self._spans()[:, None] * members + np.arange(members)
        well = status == STATUSES.index("healthy")
        wild, silent = well & self.answered & ~self.used, well & ~self.answered
        reason[wild], status[wild] = len(reasons) - 1, STATUSES.index("suspect")
        reason[silent], status[silent] = len(reasons) - 2, STATUSES.index("excluded")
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


class Pass:
    """Collects the predictions for a panel, block by block."""

    def __init__(self, panel: Panel, method: Method, on_empty: str, traced: bool) -> None:
        self.panel, self.method, self.on_empty = panel, method, on_empty
        self.output = np.empty((panel.length, panel.width))
        self.missed: Any = 0  # by member: rows without an answer, and answers left out
        self.parts: list[tuple[np.ndarray, ...]] | None = [] if traced else None

    def run(self, judge: Judge) -> "Pass":
        """`judge` gets each block and who answered, in order, and returns what `combine` needs."""
        spans, dtype = self.panel.spans(), self.method.precision
        if len(spans) < 8 or os.environ.get("OMP_NUM_THREADS") == "1" or os.cpu_count() == 1:
            for rows in spans:
                self.combine(rows, *judge(*self.panel.block(rows, dtype)))
            return self
        # Judging must go row by row. A second thread reads ahead of it and combines behind it.
        with ThreadPoolExecutor(1) as helper:
            reads = deque(helper.submit(self.panel.block, rows, dtype) for rows in spans[:3])
            writes: deque[Future[None]] = deque()
            for rows, ahead in zip_longest(spans, spans[3:]):
                writes.append(helper.submit(self.combine, rows, *judge(*reads.popleft().result())))
                if ahead is not None:
                    reads.append(helper.submit(self.panel.block, ahead, dtype))
                while len(writes) > (0 if rows is spans[-1] else 4):
                    writes.popleft().result()
        return self

    def average_plainly(self) -> bool:
        """Take the method's short way, if it has one for this panel."""
        arrays = self.panel.plain_arrays() if self.parts is None and self.method.averages else None
        return arrays is not None and plain_mean(arrays, self.output)

    def combine(
        self, rows: slice, block: np.ndarray, answered: np.ndarray, used: np.ndarray, whole: bool
    ) -> None:
        """`whole` says that every member is used on every row."""
        out, empty = self.output[rows], None
        if not whole:
            anyone = answered.any(0)
            used = used | (answered & ~used.any(0))  # a row's last answers are never dropped
            self.missed += np.count_nonzero([~answered & anyone, answered & ~used], axis=2)
            if not anyone.all():
                empty = np.flatnonzero(~anyone)
                if self.on_empty == "raise":
                    raise InputError(
                        f"no member answered row {rows.start + empty[0]}. "
                        "Pass on_empty='missing' to get a missing value for such rows."
                    )
                block, used = block.copy(), used | ~anyone
                block[..., empty] = 1 / block.shape[1]
            # An unused value times a weight of zero must be zero, however large it is.
            if block.shape[1] == 1:
                block = np.where(used[:, None], block, 0)
        self.method.combine(block, used, out)
        if empty is not None:
            out[empty] = np.nan
        if self.parts is not None:
            shares = self.method.shares(block, used) * answered
            self.parts.append((shares.T, answered.T, (used & answered).T))

    def result(self) -> np.ndarray:
        return self.output[:, 0] if self.panel.classes is None else self.output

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
        log = log or [(first_row, [Health()] * len(members))]
        return Trace(members, self.result(), shares, answered, used, log, first_row)


def choose_labels(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The most probable class of each row, and None where nobody answered."""
    labels, empty = classes[probabilities.argmax(1)], np.isnan(probabilities[:, 0])
    return np.where(empty, np.array(None), labels.astype(object)) if empty.any() else labels
