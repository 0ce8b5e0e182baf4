"""`consensus` for a crowd that gives hard labels. `label_fit` gives the model."""

from dataclasses import replace
from typing import Self

import numpy as np

from consensa.methods.classes import hedging, holdout, label_fit
from consensa.methods.classes.ballots import Ballots, Evidence, weighted_sum
from consensa.methods.classes.latent_class import LatentClass
from consensa.methods.examples import Examples
from consensa.methods.solvers.crowd import KEPT, Crowd
from consensa.methods.solvers.scores import softmax_rows
from consensa.panel.answers import Answers


class LabelCrowd(Crowd):
    """Scores are `scale_` times the evidence of a latent class, to whose counts labels add, plus a
    fixed `correction_` that turns this into what the fit chose. `hedge_` of the result is the vote.
    """

    latent_: LatentClass
    correction_: Evidence
    hedge_: float
    labelled_: float  # rows, at fitting and since

    def __init__(self, safeguards: bool = True) -> None:
        self.safeguards = safeguards

    def fit(self, examples: Examples) -> Self:
        folds = holdout.folds(examples.target, examples.weight)
        found = label_fit.fit(examples, folds, self.safeguards)
        self.latent_, self.scale_ = found.model, found.scale
        self.correction_ = weighted_sum((1, -found.scale), (found.evidence, found.model.evidence()))
        self.hedge_, self.labelled_, self.choice_ = found.hedge, found.labelled, found.choice
        self.derive()
        return self

    def derive(self) -> None:
        model = self.latent_
        self.evidence_ = weighted_sum((self.scale_, 1), (model.evidence(), self.correction_))
        self.silence_ = model.silence(self.evidence_)
        self.loadings_, self.noise_ = model.loadings, model.noise
        # Accuracy says little of a specialist, whose one label is right or wrong with the class.
        strength = np.where(model.specialists, np.abs(model.strength).mean(), model.strength)
        self._set_weights(model.votes * strength)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        ballots = Ballots.of(answers, len(self.weights_))
        softmax_rows(ballots.scores(self.evidence_), out)
        if self.hedge_:
            out += self.hedge_ * (ballots.shares(self.latent_.votes) - out)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        truth = weight[:, None] * (target[:, None] == np.arange(self.latent_.width))
        self.latent_ = self.latent_.with_rows(Ballots.of(answers, len(self.weights_)), truth)
        self.hedge_, self.labelled_ = hedging.fade(self.hedge_, self.labelled_, weight)
        self.derive()

    def forget(self, member: int) -> None:
        counts, table = self.latent_.counts.copy(), self.correction_.table.copy()
        kept = KEPT / max(counts[member].sum(), KEPT)
        counts[member] *= kept
        table[member] *= kept
        self.latent_ = replace(self.latent_, counts=counts)
        self.correction_ = self.correction_._replace(table=table)
        self.derive()
