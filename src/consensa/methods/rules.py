"""Fixed rules, which learn nothing: the mean, the median and the vote."""

from typing import Self

import numpy as np

from consensa.answers import Answers
from consensa.methods import kernels
from consensa.methods.base import Method
from consensa.methods.examples import Examples


class _Rule(Method):
    needs_labels = False
    weighs_members = False
    takes_crowds = True

    def fit(self, examples: Examples) -> Self:
        members = len(examples.panel.members)
        self.weights_ = np.full(members, 1 / members)
        return self

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        for rows, places, block in answers.blocks():
            part = np.empty((len(rows), out.shape[1]))
            self.combine(block, np.ones(places.shape, bool), part)
            out[rows] = part

    def answer_shares(self, answers: Answers) -> np.ndarray:
        shares = np.empty(len(answers.who))
        for _, places, block in answers.blocks():
            shares[places] = self.shares(block, np.ones(places.shape, bool))
        return shares


class Mean(_Rule):
    """The average of the answers; for probabilities, the sum rule."""

    name = "mean"
    averages = True


class Median(_Rule):
    """The median of the answers; for probabilities, class by class and rescaled to add up to 1."""

    name = "median"

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        low, high = _middle_pair(block, used)
        middle = (low + high) / 2
        if block.shape[1] > 1:
            # Where no class has half of the members behind it, every median is zero.
            middle = np.where(middle.any(0), middle, (block * used[:, None]).sum(0))
            middle /= middle.sum(0)
        out[:] = middle.T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        low, high = _middle_pair(block, used)
        return (((block == low) | (block == high)) * (np.abs(low + high) + 1e-12)).sum(1)


def _middle_pair(block: np.ndarray, used: np.ndarray) -> list[np.ndarray]:
    ordered = np.ascontiguousarray(np.where(used[:, None], block, np.inf).transpose(1, 2, 0))
    ordered.sort()
    count, rows = used.sum(0), np.arange(used.shape[1])
    return [ordered[:, rows, place] for place in ((count - 1) // 2, count // 2)]


class Vote(_Rule):
    """Each class's share of the members' first choices."""

    name = "vote"
    takes_numbers = False

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        cells = kernels.top_class(block) + np.arange(0, out.size, out.shape[1])
        votes = np.bincount(cells.ravel(), used.ravel(), out.size).reshape(out.shape)
        np.divide(votes, used.sum(0)[:, None], out=out)
