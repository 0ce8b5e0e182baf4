"""The rows that a comparison can use, and how to fit and score on a part of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from consensa import engine
from consensa.engine import Model, Options
from consensa.metrics import Metric
from consensa.panel import Panel, Task

Blocks = list[tuple[slice, np.ndarray, np.ndarray]]
# Where more than this share of the rows are distinct, merging the repeats saves too little.
MOST_DISTINCT = 1 / 3
# These fit the same on a row with a count as on its repeats. The others hold out blocks of rows.
TAKE_COUNTS = ("mean", "median", "trimmed", "vote", "best", "greedy", "confidence")


@dataclass(frozen=True)
class Sample:
    """Labelled rows that someone answered. `target` holds numbers, or class indexes."""

    panel: Panel
    target: np.ndarray
    counts: np.ndarray  # of the rows that each stands for
    patterns: np.ndarray | None  # the same number for rows with the same answers and label

    @classmethod
    def of(cls, panel: Panel, target: np.ndarray) -> "Sample":
        return cls(panel, target, np.ones(len(target)), _patterns(panel, target))

    def take(self, rows: np.ndarray) -> "Sample":
        patterns = None if self.patterns is None else self.patterns[rows]
        return Sample(self.panel.take(rows), self.target[rows], self.counts[rows], patterns)

    @cached_property
    def merged(self) -> "Sample":
        """With one row for all that repeat it. Hard labels repeat a great deal."""
        if self.patterns is None:
            return self
        _, first, group = np.unique(self.patterns, return_index=True, return_inverse=True)
        return replace(self.take(first), counts=np.bincount(group, self.counts), patterns=None)

    def base_rate(self) -> np.ndarray:
        """What stands in for no answer: the mean, or the classes' frequencies.

        Everything is scored on the same rows, or declining the hard ones would look like skill.
        """
        if self.panel.task is Task.REGRESSION:
            return self.target @ self.counts / self.counts.sum()
        # Half a row for each class keeps an unseen one from an infinite log-loss.
        totals = np.bincount(self.target, self.counts, self.panel.width) + 0.5
        return totals / totals.sum()

    def fit(self, options: Options) -> "Fitted":
        sample = self.merged if options.method in TAKE_COUNTS else self
        classes = self.panel.classes
        y = sample.target if classes is None else classes[sample.target]
        weight = None if sample is self else sample.counts
        model = engine.fit(self.panel.task, options, sample.panel, y, weight)
        return Fitted(model, sample.base_rate())


def _patterns(panel: Panel, target: np.ndarray) -> np.ndarray | None:
    if not panel.only_labels:
        return None
    # Random whole numbers this small add up exactly, and two rows' sums next to never collide.
    shape = len(panel.members) + 1, panel.width
    codes = np.random.default_rng(0).integers(2**41, size=shape).astype(float)
    sums = np.concatenate([np.tensordot(codes[1:], block) for _, block, _ in panel.blocks()])
    distinct, patterns = np.unique(sums + codes[0, target], return_inverse=True)
    return patterns if len(distinct) < MOST_DISTINCT * len(target) else None


@dataclass(frozen=True)
class Fitted:
    model: Model
    base_rate: np.ndarray

    def scorer(self, sample: Sample, metric: Metric) -> "Scorer":
        panel = self.model.schema.read(sample.panel)
        return Scorer(self, sample, metric, list(panel.blocks(self.model.method.precision)))


@dataclass(frozen=True)
class Scorer:
    """A fit's loss on some rows, which are read once for the many subsets that are scored."""

    fitted: Fitted
    sample: Sample
    metric: Metric
    blocks: Blocks = field(repr=False)

    def __call__(self, members: Sequence[int] | None = None) -> float:
        """Of only the members at these positions, reweighted from the stored statistics."""
        panel = self.sample.panel
        wanted = np.zeros((len(panel.members), 1), bool)
        wanted[slice(None) if members is None else list(members)] = True
        output: Any = np.empty((len(panel), panel.width))
        for rows, block, answered in self.blocks:
            used = answered & wanted
            empty = ~used.any(axis=0)
            if empty.any():
                used |= answered & empty  # A method needs someone on every row.
            self.fitted.model.method.combine(block, used, output[rows])
            output[rows][empty] = self.fitted.base_rate
        if panel.task is Task.REGRESSION:
            output = output[:, 0]
        return self.metric.loss(self.sample.target, output, self.sample.counts)
