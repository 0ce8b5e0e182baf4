"""What the models of a crowd share. Nothing in them is the size of members squared."""

import numpy as np

from consensa.methods.base import Method
from consensa.methods.examples import Examples
from consensa.methods.solvers.scores import softmax_rows
from consensa.panel.answers import Answers
from consensa.stats import logistic
from consensa.stats.logistic import MOST_OFFSETS, Design

# A member that is reset keeps this many answers' worth of its record, which is soon outweighed.
KEPT = 5.0
# The priors of the calibration are weak: the scale is 1 give or take 1, and each class's offset is
# 0 give or take a half.
SCALE_PRECISION = 1.0
OFFSET_PRECISION = 4.0


class Crowd(Method):
    """Answers are independent given the truth, so a row's scores are a sum over its answers.

    The fitted names are those of `Consensus`. Labels also set `scale_` and `offsets_` of scores.
    """

    loadings_: np.ndarray
    noise_: np.ndarray
    factor_std_: float = 1.0
    scale_: float = 1.0
    offsets_: np.ndarray

    def scores(self, answers: Answers) -> np.ndarray:
        """(rows, classes)."""
        raise NotImplementedError

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        self.combine_answers(Answers.of(block, used), out)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        scores = self.scale_ * self.scores(answers) + self.offsets_
        if out.shape[1] == 1:
            out[:] = scores
        else:
            softmax_rows(scores, out)

    def answer_shares(self, answers: Answers) -> np.ndarray:
        parts, rows = self.weights_[answers.who], answers.rows
        return parts / np.bincount(rows, parts)[rows]

    def _set_weights(self, parts: np.ndarray) -> None:
        parts = np.abs(parts) + 1e-12
        self.weights_ = parts / parts.sum()

    def _calibrate(self, examples: Examples) -> None:
        """Fit an inverse temperature and the classes' offsets to the labels (Guo et al., "On
        calibration of modern neural networks")."""
        width = examples.panel.width
        self.offsets_, labelled = np.zeros(width), examples.labelled()
        if width == 1 or not len(labelled):
            return
        sample = labelled.sample_answers(1e6)
        design = Design(self.scores(sample.joined()).T[None], offsets=width <= MOST_OFFSETS)
        precision = np.r_[SCALE_PRECISION, np.full(width * design.offsets, OFFSET_PRECISION)]
        counts = logistic.counts_of(sample.target, sample.weight, width)
        coef = logistic.fit(design, counts, precision, centre=np.eye(len(precision))[0])
        self.scale_ = float(coef[0])
        if design.offsets:
            self.offsets_ = coef[1:]
