"""The rows that a method is fitted on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from consensa import answers
from consensa.answers import Answers
from consensa.panel import Panel

MOST_KEPT = 500e6  # bytes


class Batch(NamedTuple):
    block: np.ndarray  # (members, classes, rows)
    used: np.ndarray  # (members, rows)
    target: np.ndarray  # numbers or class indexes, NaN where unknown
    weight: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        """The target in a member's shape, (classes, rows): the number itself, or one-hot."""
        width = self.block.shape[1]
        if width == 1:
            return self.target[None]
        return (np.arange(width)[:, None] == self.target).astype(self.block.dtype)


@dataclass
class Examples:
    """Rows that someone answered and that count for something."""

    panel: Panel
    target: np.ndarray
    weight: np.ndarray
    coverage: float  # the share of cells that hold an answer
    seed: int | None

    def __len__(self) -> int:
        return len(self.panel)

    def take(self, rows: np.ndarray) -> "Examples":
        taken = self.panel.take(rows), self.target[rows], self.weight[rows]
        return Examples(*taken, self.coverage, self.seed)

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

    def joined(self) -> Answers:
        return Answers.join([part for _, part in answers.read(self.panel)])

    def batches(self, dtype: Any = np.float64) -> Iterator[Batch]:
        return (self._batch(rows, dtype) for rows in self.panel.spans())

    def rereader(self, dtype: Any) -> Callable[[], Iterable[Batch]]:
        """`batches`, for many passes. It keeps the first of them, up to half the input's size."""
        spans, panel = self.panel.spans(), self.panel
        size = len(self) * len(panel.members) * (panel.width * np.dtype(dtype).itemsize + 1)
        count = int(len(spans) * min(min(panel.nbytes / 2, MOST_KEPT) / size, 1))
        kept = [self._batch(rows, dtype) for rows in spans[:count]]
        return lambda: chain(kept, (self._batch(rows, dtype) for rows in spans[count:]))

    def _batch(self, rows: slice, dtype: Any) -> Batch:
        return Batch(*self.panel.block(rows, dtype), self.target[rows], self.weight[rows])


def fill_gaps(values: np.ndarray, used: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Put the row's average where a member gave no answer; `values` is (..., members, C, rows)."""
    if used.all():
        return values
    share = used if weight is None else used * weight[:, None]
    share = (share / share.sum(0)).astype(values.dtype)
    average = np.einsum("...kcn,kn->...cn", np.where(used[:, None], values, 0), share)
    return np.where(used[:, None], values, average[..., None, :, :])
