"""The rows that a method is fitted on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from consensa._jit import kernel
from consensa.losses import Loss
from consensa.panel import Panel, Task, answers
from consensa.panel.answers import Answers
from consensa.stats.folds import FOLDS, blocked

# A piece holds about this many values, so that its features stay in the processor's cache.
PIECE_VALUES = 80_000
# A fit that passes over the rows many times keeps at most this many bytes of them.
MOST_KEPT = 500e6


class Batch(NamedTuple):
    block: np.ndarray  # (members, classes, rows)
    used: np.ndarray  # (members, rows)
    target: np.ndarray  # numbers or class indexes, NaN where unknown
    weight: np.ndarray

    def take(self, rows: slice) -> "Batch":
        return Batch(*(np.ascontiguousarray(array[..., rows]) for array in self))

    @property
    def task(self) -> Task:
        """A block has one channel for a number, and at least two for classes."""
        return Task.REGRESSION if self.block.shape[1] == 1 else Task.CLASSIFICATION

    @property
    def truth(self) -> np.ndarray:
        """The target in a member's shape, (classes, rows): the number itself, or one-hot."""
        if self.task is Task.REGRESSION:
            return self.target[None]
        return (np.arange(self.block.shape[1])[:, None] == self.target).astype(self.block.dtype)


@dataclass
class Examples:
    """Rows that someone answered and that count for something."""

    panel: Panel
    target: np.ndarray
    weight: np.ndarray
    coverage: float  # the share of cells that hold an answer
    seed: int | None
    loss: Loss = Loss()  # for numbers
    crowd: bool = False  # whether the method will be asked about lists of answers, and not blocks

    def __len__(self) -> int:
        return len(self.panel)

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(
            self, panel=self.panel.take(rows), target=self.target[rows], weight=self.weight[rows]
        )

    def outputs(self) -> np.ndarray:
        """A copy of what the members said, (rows, members[, classes]), with NaN for no answer."""
        return self.panel.values()

    def labelled(self) -> "Examples":
        unknown = np.isnan(self.target)
        return self.take(np.flatnonzero(~unknown)) if unknown.any() else self

    def sample(self, values: float, least: int = 500) -> "Examples":
        """Random rows that hold about this many values, in their first order."""
        rows = max(least, int(values) // (len(self.panel.members) * self.panel.width))
        if rows >= len(self):
            return self
        return self.take(np.sort(np.random.default_rng(self.seed).choice(len(self), rows, False)))

    def sample_answers(self, values: float) -> "Examples":
        """The same, counting only the values that were given."""
        return self.sample(values / self.coverage)

    def folds(self, count: int = FOLDS, runs: int = 1) -> np.ndarray:
        """The fold in which each row is held out, from 0 to `count - 1`.

        Neighbouring rows are seldom independent, so a fold is made of whole runs of rows. More
        `runs` to a fold suit rows that may be sorted by their label. With fewer rows than folds,
        each row is a fold. Samples keep their rows' order, so they can be cut in the same way.
        """
        return blocked(len(self), count, runs)

    def joined(self) -> Answers:
        return Answers.join([part for _, part in answers.read(self.panel)])

    def batches(self, dtype: Any = np.float64) -> Iterator[Batch]:
        return (self._batch(rows, dtype) for rows in self.panel.spans())

    def pieces(self, spans: list[slice]) -> Iterator[Batch]:
        """Batches of float32 that are small enough for their features to stay in cache."""
        # Lines of a length that is no multiple of 64 do not compete for one place in the cache.
        step = max(PIECE_VALUES // (len(self.panel.members) * self.panel.width * 64), 4) * 64 + 48
        for batch in (self._batch(rows, np.float32) for rows in spans):
            yield from (batch.take(slice(i, i + step)) for i in range(0, len(batch.target), step))

    def rereader(self) -> Callable[[], Iterable[Batch]]:
        """All `pieces`, for many passes. It keeps the first, up to half of the input's size."""
        spans, panel = self.panel.spans(), self.panel
        size = len(self) * 4 * len(panel.members) * panel.width
        count = int(len(spans) * min(min(panel.nbytes / 2, MOST_KEPT) / size, 1))
        kept = list(self.pieces(spans[:count]))
        return lambda: chain(kept, self.pieces(spans[count:]))

    def _batch(self, rows: slice, dtype: Any) -> Batch:
        return Batch(
            *self.panel.block(rows, dtype), *(np.array(a[rows]) for a in (self.target, self.weight))
        )


def fill_gaps(values: np.ndarray, used: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Put the row's average where a member gave no answer; `values` is (..., members, C, rows)."""
    if used.all():
        return values
    weight = np.ones(len(used)) if weight is None else weight
    views = np.ascontiguousarray(values).reshape(-1, *values.shape[-3:])
    return _fill(views, used, weight.astype(values.dtype)).reshape(values.shape)


@kernel
def _fill(values: np.ndarray, used: np.ndarray, weight: np.ndarray) -> np.ndarray:
    views, members, classes, rows = values.shape
    filled, work = np.empty_like(values), np.zeros((2, rows), values.dtype)
    total, mean, nothing = work[0], work[1], work[0, 0]
    for k in range(members):
        for i in range(rows):
            total[i] += weight[k] if used[k, i] else nothing
    for view in range(views):
        for c in range(classes):
            mean[:] = 0
            for k in range(members):
                own, on, share = values[view, k, c], used[k], weight[k]
                for i in range(rows):
                    mean[i] += share * own[i] if on[i] else nothing
            mean /= total
            for k in range(members):
                own, on, line = values[view, k, c], used[k], filled[view, k, c]
                for i in range(rows):
                    line[i] = own[i] if on[i] else mean[i]
    return filled
