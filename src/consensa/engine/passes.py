"""One pass of a method over a panel."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from consensa._simd.jit import kernel
from consensa.engine.trace import NO_ANSWER, WILD, Trace
from consensa.errors import InputError
from consensa.health import Health
from consensa.health.cases import Log
from consensa.methods import Method
from consensa.methods.solvers.averaging import plain_mean
from consensa.methods.solvers.subsets import group_rows
from consensa.panel import Panel, answers
from consensa.panel.answers import Answers
from consensa.panel.gather import same_on_all_rows

THREADED_VALUES = 4_000_000  # below this, a second thread costs as much as it saves


@kernel
def _complete(answered: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`used` with a row's last answers, which are never dropped; the rows that have any; and by
    member, how many of these it did not answer, and how many of its answers are left out."""
    members, rows = used.shape
    anyone, served = np.zeros(rows, np.bool_), np.zeros(rows, np.bool_)
    complete, missed = np.empty_like(used), np.empty((2, members), np.int64)
    for k in range(members):
        for i in range(rows):
            anyone[i] |= answered[k, i]
            served[i] |= used[k, i]
    for k in range(members):
        given, chosen, line, silent, dropped = answered[k], used[k], complete[k], 0, 0
        for i in range(rows):
            line[i] = chosen[i] | (given[i] & ~served[i])
            silent, dropped = silent + (anyone[i] & ~given[i]), dropped + (given[i] & ~line[i])
        missed[0, k], missed[1, k] = silent, dropped
    return complete, anyone, missed


@cache
def prepare_for_gaps() -> None:
    """Load the kernels that only a gap calls for, so that the first outage does not wait."""
    used = np.ones((1, 1), bool)
    _complete(used, used)
    same_on_all_rows(used)
    group_rows(used)


class Pass:
    """Collects the predictions for a panel, block by block."""

    def __init__(self, panel: Panel, method: Method, on_empty: str, traced: bool) -> None:
        self.panel, self.method, self.on_empty = panel, method, on_empty
        if traced:
            panel.check_spread(200_000_000, "an explanation")
        self.output = np.empty((panel.length, panel.width))
        self.missed: Any = 0  # by member: rows without an answer, and answers left out
        self.parts: list[tuple[np.ndarray, ...]] | None = [] if traced else None

    def run(self, judge: Callable[..., Any]) -> "Pass":
        """`judge` gets each block and who answered, in order, and returns what `combine` needs."""
        spans, dtype = self.panel.spans(), self.method.precision
        small = self.output.size * len(self.panel.members) < THREADED_VALUES
        if small or os.environ.get("OMP_NUM_THREADS") == "1" or os.cpu_count() == 1:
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
        return self.parts is None and self.method.averages and plain_mean(self.panel, self.output)

    def combine(
        self, rows: slice, block: np.ndarray, answered: np.ndarray, used: np.ndarray, whole: bool
    ) -> None:
        """`whole` says that every member is used on every row."""
        out, empty = self.output[rows], None
        if not whole:
            used, anyone, missed = _complete(answered, used)
            self.missed += missed
            if not anyone.all():
                empty = self._allow_empty(rows, anyone)
                block, used = block.copy(), used | ~anyone
                block[..., empty] = 1 / block.shape[1]
        self.method.combine(block, used, out)
        if empty is not None:
            out[empty] = np.nan
        if self.parts is not None:
            shares = self.method.shares(block, used) * answered
            self.parts.append((shares.T, answered.T, (used & answered).T))

    def _allow_empty(self, rows: slice, anyone: np.ndarray) -> np.ndarray:
        empty = np.flatnonzero(~anyone)
        if len(empty) and self.on_empty == "raise":
            raise InputError(
                f"no member answered row {rows.start + empty[0]}. "
                "Pass on_empty='missing' to get a missing value for such rows."
            )
        return empty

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
        log = log or [(first_row, dict.fromkeys(range(len(members)), Health()))]
        return Trace(members, self.result(), shares, answered, used, log, first_row)


class CrowdPass(Pass):
    """The same over a crowd's answers, where it is no news that a member gave none."""

    def run(self, judge: Callable[..., Any]) -> "Pass":
        """`judge` gets each stretch's answers, and returns those that count and which to use."""
        members = len(self.panel.members)
        for rows, everything in answers.read(self.panel):
            given, used = judge(everything)
            empty = self._allow_empty(rows, given.counts > 0)
            if not used.all():
                used |= (given.keep(used).counts == 0)[given.rows]  # a row's last answers stay
                self.missed += np.outer([0, 1], np.bincount(given.who[~used], None, members))
            self.method.combine_answers(given.keep(used), self.output[rows])
            self.output[rows][empty] = np.nan
            if self.parts is not None:
                self.parts.append(self._spread(given, used))
        return self

    def _spread(self, given: Answers, used: np.ndarray) -> tuple[np.ndarray, ...]:
        shape, kept = (len(given.counts), len(self.panel.members)), given.keep(used)
        shares, answered, counted = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool)
        shares[kept.rows, kept.who] = self.method.answer_shares(kept)
        answered[given.rows, given.who], counted[given.rows, given.who] = True, used
        return shares, answered, counted

    def average_plainly(self) -> bool:
        return False


def choose_labels(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The most probable class of each row, and None where nobody answered."""
    labels, empty = classes[probabilities.argmax(1)], np.isnan(probabilities[:, 0])
    return np.where(empty, np.array(None), labels.astype(object)) if empty.any() else labels
