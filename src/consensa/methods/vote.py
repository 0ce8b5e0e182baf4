"""The vote."""

import numpy as np

from consensa.methods.rule import Rule
from consensa.methods.solvers import kernels


class Vote(Rule):
    """Each class's share of the members' first choices."""

    name = "vote"
    takes_numbers = False

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        cells = kernels.top_class(block) + np.arange(0, out.size, out.shape[1])
        votes = np.bincount(cells.ravel(), used.ravel(), out.size).reshape(out.shape)
        np.divide(votes, used.sum(0)[:, None], out=out)
