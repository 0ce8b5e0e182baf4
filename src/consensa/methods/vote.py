"""The vote."""

import numpy as np

from consensa.methods.rule import WeightedRule
from consensa.methods.solvers import kernels


class Vote(WeightedRule):
    """Each class's share of the members' first choices.

    `weights` is each member's number of votes, 0 or more, in their order or by name.
    """

    name = "vote"
    takes_numbers = False

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        # Votes are added up before they are divided, so that a tie is exact.
        parts = used * self.given_[:, None]
        parts = np.where(parts.any(0), parts, used)
        cells = kernels.top_class(block) + np.arange(0, out.size, out.shape[1])
        votes = np.bincount(cells.ravel(), parts.ravel(), out.size).reshape(out.shape)
        np.divide(votes, parts.sum(0)[:, None], out=out)

    def _counted(self, values: np.ndarray) -> np.ndarray:
        return np.arange(len(values))[:, None] == values.argmax(0)
