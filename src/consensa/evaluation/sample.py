"""The rows that a comparison can use, and how to fit and score on a part of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from consensa.model import Model
from consensa.panel import Panel


@dataclass(frozen=True)
class Sample:
    """Labelled rows that someone answered. `target` holds numbers, or class indexes."""

    panel: Panel
    target: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.panel.take(rows), self.target[rows])

    def member(self, name: str) -> np.ndarray:
        return self.panel.select([name]).values()[:, 0]

    def base_rate(self) -> np.ndarray:
        """The prediction of someone with no member: the mean, or the classes' frequencies."""
        if self.panel.classes is None:
            return self.target.mean()
        # Half a row for each class keeps an unseen one from an infinite log-loss.
        counts = np.bincount(self.target, minlength=len(self.panel.classes)) + 0.5
        return counts / counts.sum()

    def fit(self, method: Any, random_state: int | None) -> "Fitted":
        classes = self.panel.classes
        model = Model.fit(
            self.panel,
            self.target if classes is None else classes[self.target],
            classify=classes is not None,
            method=method,
            self_correct=False,
            on_empty="missing",
            random_state=random_state,
        )
        return Fitted(model, self.base_rate())


@dataclass(frozen=True)
class Fitted:
    model: Model
    base_rate: np.ndarray

    def predict(self, sample: Sample, members: Sequence[str] | None = None) -> np.ndarray:
        """Blend `members` alone, if given. The model reweights from its stored statistics."""
        if members is not None and not members:
            return np.broadcast_to(self.base_rate, (len(sample.target), *self.base_rate.shape))
        panel = sample.panel if members is None else sample.panel.select(list(members))
        return fill_gaps(self.model.predict_rows(panel)[0], self.base_rate)


def fill_gaps(output: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Everything is scored on the same rows, or declining the hard ones would look like skill."""
    return np.where(np.isnan(output), base_rate, output)
