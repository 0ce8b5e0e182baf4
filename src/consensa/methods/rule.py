"""What the fixed rules share. They learn nothing, and treat all members alike."""

from typing import Self

import numpy as np

from consensa.methods.base import Method
from consensa.methods.examples import Examples
from consensa.panel.answers import Answers


class Rule(Method):
    needs_labels = False
    weighs_members = False
    takes_crowds = True

    def fit(self, examples: Examples) -> Self:
        members = len(examples.panel.members)
        self.weights_ = np.full(members, 1 / members)
        return self

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        return subsets / subsets.sum(1, keepdims=True)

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
