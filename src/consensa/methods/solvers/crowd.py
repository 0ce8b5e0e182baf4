"""What the models of a crowd share. Nothing in them is the size of members squared."""

import numpy as np

from consensa.methods.base import Method
from consensa.methods.classes.pool import MOST_OFFSETS
from consensa.methods.examples import Examples
from consensa.methods.solvers import logistic
from consensa.methods.solvers.logistic import Part
from consensa.methods.solvers.scores import softmax_rows
from consensa.panel.answers import Answers

KEPT = 5.0  # answers' worth of what was known about a member that is reset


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
        """Let labels set how bold the probabilities are, and the classes' rates."""
        width = examples.panel.width
        self.offsets_, labelled = np.zeros(width), examples.labelled()
        if width == 1 or not len(labelled):
            return
        sample = labelled.sample_answers(1e6)
        scores = self.scores(sample.joined()).T.astype(np.float32, order="C")[None]
        parts = [Part(scores, scores[0, :0], np.array(sample.target), np.array(sample.weight))]
        scales = np.full(int(width <= MOST_OFFSETS), 0.5)
        start = np.ones(1), np.zeros((width, len(scales)))
        prior = logistic.Prior(start[0], np.eye(1), scales)
        whitened = logistic.precondition(parts, 1.0, prior, start)
        scale, table = logistic.minimise(lambda: parts, prior, start, whitened)
        self.scale_, self.offsets_ = float(scale[0]), table.sum(1)
