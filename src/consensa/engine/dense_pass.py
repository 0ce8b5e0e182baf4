"""A pass over blocks, in which every member has a place on every row."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import zip_longest
from typing import Self

import numpy as np

from consensa._jit import kernel
from consensa.engine.mixing import Mixed
from consensa.engine.passes import Pass
from consensa.health.monitor import Screened, Stretch
from consensa.methods.abstention import with_abstentions
from consensa.methods.solvers.subsets import group_rows
from consensa.panel.gather import same_on_all_rows
from consensa.panel.invalid import Invalid

THREADED_VALUES = 4_000_000  # below this, a second thread costs as much as it saves
AHEAD = 3  # blocks that it may read ahead, or lag behind


@kernel
def _count(mask: np.ndarray) -> np.ndarray:
    """`mask.sum(1)`, which NumPy does many times slower."""
    counts = np.empty(len(mask), np.int64)
    for k in range(len(mask)):
        line = mask[k]
        count = 0
        for i in range(len(line)):
            count += line[i]
        counts[k] = count
    return counts


@kernel
def _complete(answered: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`used` with a row's last answers, which are never dropped, and the rows that have any."""
    members, rows = used.shape
    anyone = np.zeros(rows, np.bool_)
    served = np.zeros(rows, np.bool_)
    complete = np.empty_like(used)
    for k in range(members):
        for i in range(rows):
            anyone[i] |= answered[k, i]
            served[i] |= used[k, i]
    for k in range(members):
        for i in range(rows):
            complete[k, i] = used[k, i] | (answered[k, i] & ~served[i])
    return complete, anyone


def _spans(stretches: list[Stretch], rows: int) -> list[tuple[slice, Stretch]]:
    stops = [*(each.start for each in stretches[1:]), rows]
    return [(slice(each.start, stop), each) for each, stop in zip(stretches, stops, strict=True)]


@cache
def prepare_for_gaps() -> None:
    """Load the kernels that only a gap calls for, so that the first outage does not wait."""
    used = np.ones((1, 1), bool)
    _complete(used, used)
    _count(used)
    same_on_all_rows(used)
    group_rows(used)


class DensePass(Pass):
    def run(self, judge: Callable[..., Screened]) -> Self:
        """`judge` gets each span of the rows, in order, and what `Panel.screened` gives for it."""
        spans = self.panel.spans()
        dtype = self.method.precision
        if len(spans) == 1 or not self._gains_by_a_thread():
            for rows in spans:
                block, answered, invalid = self.panel.screened(rows, dtype)
                self.combine(rows, judge(rows, block, answered, invalid), invalid)
            return self
        # Judging must go row by row. A second thread reads ahead of it and combines behind it.
        with ThreadPoolExecutor(1) as helper:
            reads = deque(helper.submit(self.panel.screened, rows, dtype) for rows in spans[:AHEAD])
            writes: deque[Future[None]] = deque()
            for rows, ahead in zip_longest(spans, spans[AHEAD:]):
                block, answered, invalid = reads.popleft().result()
                screened = judge(rows, block, answered, invalid)
                writes.append(helper.submit(self.combine, rows, screened, invalid))
                if ahead is not None:
                    reads.append(helper.submit(self.panel.screened, ahead, dtype))
                while len(writes) > (0 if rows is spans[-1] else AHEAD):
                    writes.popleft().result()
        return self

    def _gains_by_a_thread(self) -> bool:
        large = self.output.size * len(self.panel.members) >= THREADED_VALUES
        return large and os.environ.get("OMP_NUM_THREADS") != "1" and os.cpu_count() != 1

    def combine(self, rows: slice, screened: Screened, invalid: Invalid | None) -> None:
        block, answered, used, whole, stretches = screened
        out = self.output[rows]
        spans = _spans(stretches, len(out)) if stretches else []
        silent = None
        if whole:
            self.method.combine(block, used, out)
        else:
            used, anyone = _complete(answered, used)
            self.count("set_aside", _count(answered & ~used))
            silent = self._count_gaps(rows, answered, anyone, invalid)
            empty = self._allow_empty(rows, anyone)
            if len(empty):
                block = block.copy()
                block[..., empty] = 1 / block.shape[1]
                used |= ~anyone
            for span, stretch in spans:
                silent[~stretch.serving, span] = False
            self.method.combine(block, with_abstentions(self.method, used, silent), out)
            out[empty] = np.nan
        in_doubt = (
            Mixed(self.method, block, used & answered, silent, span, stretch.mixture)
            for span, stretch in spans
            if stretch.mixture is not None
        )
        mixed = [each for each in in_doubt if len(each.rows)]
        for each in mixed:
            each.combine(out)
        if self.recorder is not None:
            self.recorder.add_block(self.method, block, answered, used, out)
            for each in mixed:
                self.recorder.add_mixed(each)

    def _count_gaps(
        self, rows: slice, answered: np.ndarray, anyone: np.ndarray, invalid: Invalid | None
    ) -> np.ndarray:
        """Returns where a member was asked and sent nothing, on rows that have some answer."""
        silent = anyone & ~answered
        if self.asked is not None:
            silent &= self.asked[:, rows]
        if invalid is not None:
            self.count("invalid", _count(invalid.mask & ~answered))
            silent &= ~invalid.mask
        self.count("missing", _count(silent))
        return silent
