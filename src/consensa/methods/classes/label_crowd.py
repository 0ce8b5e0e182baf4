"""`consensus` for a crowd that gives hard labels."""

import copy
from typing import Self

import numpy as np

from consensa.methods.classes import latent_class
from consensa.methods.examples import Examples
from consensa.methods.solvers.crowd import KEPT, Crowd
from consensa.panel.answers import Answers

MOST_COMPARED = 200  # the busiest members, among which copies are looked for


class LabelCrowd(Crowd):
    """A latent class. `counts_` are the confusions that it expects, and labels add to them."""

    def __init__(self, safeguards: bool = True) -> None:
        self.safeguards = safeguards

    def fit(self, examples: Examples) -> Self:
        members, width = len(examples.panel.members), examples.panel.width
        tables = members * width**2 <= latent_class.MOST_ENTRIES
        model = latent_class.fit(examples, tables, MOST_COMPARED * self.safeguards, crowd=True)
        self.counts_, self.totals_, self.votes_ = model.counts, model.totals, model.votes
        self.derive()
        self._calibrate(examples)
        return self

    def derive(self) -> None:
        model, width = latent_class.estimate(self.counts_, self.totals_, True), len(self.totals_)
        model = model._replace(votes=self.votes_)
        self.evidence_, self.prior_ = model.evidence(), model.prior
        self.loadings_ = (model.accuracy - 1 / width) / (1 - 1 / width)
        self.noise_ = 1 - model.accuracy
        self._set_weights(model.votes * model.strength())

    def scores(self, answers: Answers) -> np.ndarray:
        labels = latent_class.labels(answers)
        return latent_class.add_up(*labels, self.evidence_, np.log(self.prior_))

    def _unseen_scores(self, rows: Examples) -> np.ndarray:
        answers, without = rows.joined(), copy.copy(self)
        without._add(answers, rows.target, -rows.weight)
        return without.scores(answers)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        self._add(answers, target, weight)

    def _add(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        truth = weight[:, None] * (target[:, None] == np.arange(len(self.totals_)))
        layout = len(self.counts_), self.counts_.shape[1] > 1
        counts = self.counts_ + latent_class.count(*latent_class.labels(answers), truth, *layout)
        self.counts_, self.totals_ = counts.clip(0), (self.totals_ + truth.sum(0)).clip(0)
        self.derive()

    def forget(self, member: int) -> None:
        self.counts_ = self.counts_.copy()
        self.counts_[member] *= KEPT / max(self.counts_[member].sum(), KEPT)
        self.derive()
