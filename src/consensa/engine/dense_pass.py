"""A pass over blocks, in which every member has a place on every row."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from consensa._simd.jit import kernel
from consensa.engine.passes import Pass
from consensa.engine.recorder import Recorder
from consensa.methods import Method
from consensa.methods.solvers.averaging import plain_mean
from consensa.methods.solvers.subsets import group_rows
from consensa.panel import Panel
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


class DensePass(Pass):
    def __init__(
        self,
        panel: Panel,
        method: Method,
        on_empty: str,
        recorder: Recorder | None,
        asked: np.ndarray | None = None,
    ) -> None:
        super().__init__(panel, method, on_empty, recorder)
        self.asked = asked

    def run(self, judge: Callable[..., Any]) -> Self:
        """`judge` gets each span, its block and who answered, and returns what `combine` needs."""
        spans, dtype = self.panel.spans(), self.method.precision
        small = self.output.size * len(self.panel.members) < THREADED_VALUES
        if small or os.environ.get("OMP_NUM_THREADS") == "1" or os.cpu_count() == 1:
            for rows in spans:
                self.combine(rows, *judge(rows, *self.panel.block(rows, dtype)))
            return self
        # Judging must go row by row. A second thread reads ahead of it and combines behind it.
        with ThreadPoolExecutor(1) as helper:
            reads = deque(helper.submit(self.panel.block, rows, dtype) for rows in spans[:3])
            writes: deque[Future[None]] = deque()
            for rows, ahead in zip_longest(spans, spans[3:]):
                writes.append(
                    helper.submit(self.combine, rows, *judge(rows, *reads.popleft().result()))
                )
                if ahead is not None:
                    reads.append(helper.submit(self.panel.block, ahead, dtype))
                while len(writes) > (0 if rows is spans[-1] else 4):
                    writes.popleft().result()
        return self

    def average_plainly(self) -> bool:
        """Take the method's short way, if it has one for this panel."""
        return (
            self.recorder is None and self.method.averages and plain_mean(self.panel, self.output)
        )

    def combine(
        self, rows: slice, block: np.ndarray, answered: np.ndarray, used: np.ndarray, whole: bool
    ) -> None:
        """`whole` says that every member is used on every row."""
        out, empty = self.output[rows], None
        if not whole:
            used, anyone, missed = _complete(answered, used)
            if self.asked is not None:
                missed[0] = (self.asked[:, rows] & anyone & ~answered).sum(1)
            self.count("missing", missed[0])
            self.count("set_aside", missed[1])
            if not anyone.all():
                empty = self._allow_empty(rows, anyone)
                block, used = block.copy(), used | ~anyone
                block[..., empty] = 1 / block.shape[1]
        self.method.combine(block, used, out)
        if empty is not None:
            out[empty] = np.nan
        if self.recorder is not None:
            self.recorder.add_block(self.method, block, answered, used, out)
