"""The rows that a comparison can use, and how to fit and score on a part of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from consensa import engine
from consensa.engine.model import Model
from consensa.panel import Panel, Task


@dataclass(frozen=True)
class Sample:
    """Labelled rows that someone answered. `target` holds numbers, or class indexes."""

    panel: Panel
    target: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.panel.take(rows), self.target[rows])

    @cached_property
    def blocks(self) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        """The panel, read once for the hundreds of subsets that are scored on it."""
        return list(self.panel.blocks())

    def base_rate(self) -> np.ndarray:
        """What stands in for no answer: the mean, or the classes' frequencies.

        Everything is scored on the same rows, or declining the hard ones would look like skill.
        """
        if self.panel.task is Task.REGRESSION:
            return self.target.mean()
        # Half a row for each class keeps an unseen one from an infinite log-loss.
        counts = np.bincount(self.target, minlength=self.panel.width) + 0.5
        return counts / counts.sum()

    def fit(self, method: Any, random_state: int | None) -> "Fitted":
        classes = self.panel.classes
        options = engine.Options(
            method, self_correct=False, random_state=random_state, intervals=False
        )
        y = self.target if classes is None else classes[self.target]
        model = engine.fit(self.panel.task, options, self.panel, y)
        return Fitted(model, self.base_rate())


@dataclass(frozen=True)
class Fitted:
    model: Model
    base_rate: np.ndarray

    def predict(self, sample: Sample, members: Sequence[int] | None = None) -> np.ndarray:
        """Blend only the members at these positions, reweighted from the stored statistics."""
        panel = sample.panel
        wanted = np.zeros((len(panel.members), 1), bool)
        wanted[slice(None) if members is None else list(members)] = True
        output = np.empty((len(panel), panel.width))
        for rows, block, answered in sample.blocks:
            used = answered & wanted
            empty = ~used.any(axis=0)
            if empty.any():
                used |= answered & empty  # A method needs someone on every row.
            self.model.method.combine(block, used, output[rows])
            output[rows][empty] = self.base_rate
        return output[:, 0] if panel.task is Task.REGRESSION else output
