"""The best single member."""

from typing import Self

import numpy as np

from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.solvers.selection import Selection, member_outcomes


class Best(Selection):
    """The one member with the lowest loss, among those that answered."""

    name = "best"
    crossed = False

    def fit(self, examples: Examples) -> Self:
        self._measure(self._labelled(examples))
        self.weights_ = self._choose_among_all()
        return self

    def _errors(self, batch: Batch) -> np.ndarray:
        losses = self._losses(member_outcomes(batch), batch)
        return np.sqrt(np.abs(fill_gaps(losses[:, None], batch.used)[:, 0]))

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        chosen = np.where(subsets, self.gram_.diagonal(), np.inf).argmin(1)
        return (chosen[:, None] == np.arange(subsets.shape[1])).astype(float)
