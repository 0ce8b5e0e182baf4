"""`consensus` for crowds: the same two models, with nothing the size of members squared."""

import copy
from typing import Self

import numpy as np

from consensa.methods import pooling
from consensa.methods.base import Method
from consensa.methods.classes import latent_class
from consensa.methods.examples import Examples
from consensa.methods.pool import MOST_OFFSETS
from consensa.methods.solvers import crowd_factor, logistic
from consensa.methods.solvers.crowd_factor import Members
from consensa.methods.solvers.logistic import Part
from consensa.methods.solvers.scores import softmax
from consensa.methods.supervised import tamed
from consensa.panel.answers import Answers

MOST_COMPARED = 200  # the busiest members, among which copies are looked for
ABSURD = 20  # deviations between a label and its row's answers
FOLDS = 10
KEPT = 5.0  # answers' worth of what was known about a member that is reset


class Crowd(Method):
    """Answers are independent given the truth, so a row's scores are a sum over its answers.

    The fitted names are those of `Consensus`. Labels also set `scale_` and `offsets_` of scores.
    """

    name = "consensus"
    needs_labels = False
    takes_crowds = True

    loadings_: np.ndarray
    noise_: np.ndarray
    factor_std_: float = 1.0
    scale_: float = 1.0
    offsets_: np.ndarray

    def __init__(self, *, safeguards: bool = True) -> None:
        self.safeguards = safeguards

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
            softmax(scores.T.astype(np.float32, order="C"), out)

    def answer_shares(self, answers: Answers) -> np.ndarray:
        parts, rows = self.weights_[answers.who], answers.rows
        return parts / np.bincount(rows, parts)[rows]

    def _set_weights(self, parts: np.ndarray) -> None:
        parts = np.abs(parts) + 1e-12
        self.weights_ = parts / parts.sum()

    def _unseen_scores(self, rows: Examples) -> np.ndarray:
        """The scores of labelled rows, had the fit not known their labels."""
        return self.scores(rows.joined())

    def _calibrate(self, examples: Examples) -> None:
        """Let labels set how bold the probabilities are, and the classes' rates."""
        width = examples.panel.width
        self.offsets_, labelled = np.zeros(width), examples.labelled()
        if width == 1 or not len(labelled):
            return
        sample = labelled.sample_answers(1e6)
        parts = []
        for fold in range(min(FOLDS, len(sample))):
            rows = sample.take(np.arange(fold, len(sample), FOLDS))
            scores = self._unseen_scores(rows).T.astype(np.float32, order="C")[None]
            parts.append(Part(scores, scores[0, :0], rows.target, rows.weight))
        scales = np.full(int(width <= MOST_OFFSETS), 0.5)
        start = np.ones(1), np.zeros((width, len(scales)))
        scale, table = logistic.minimise(
            lambda: parts, parts, 1.0, start[0], np.eye(1), scales, start, 100
        )
        self.scale_, self.offsets_ = float(scale[0]), table.sum(1)


class LabelCrowd(Crowd):
    """A latent class. `counts_` are the confusions that it expects, and labels add to them."""

    def fit(self, examples: Examples) -> Self:
        members, width = len(examples.panel.members), examples.panel.width
        tables = members * width**2 <= latent_class.MOST_ENTRIES
        model = latent_class.fit(examples, tables, MOST_COMPARED * self.safeguards, crowd=True)
        self.counts_, self.totals_, self.votes_ = model.counts, model.totals, model.votes
        self._adopt()
        self._calibrate(examples)
        return self

    def _adopt(self) -> None:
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

    def learn_answers(self, answers: Answers, target: np.ndarray) -> None:
        self._add(answers, target, np.ones(len(target)))

    def _add(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        truth = weight[:, None] * (target[:, None] == np.arange(len(self.totals_)))
        layout = len(self.counts_), self.counts_.shape[1] > 1
        counts = self.counts_ + latent_class.count(*latent_class.labels(answers), truth, *layout)
        self.counts_, self.totals_ = counts.clip(0), (self.totals_ + truth.sum(0)).clip(0)
        self._adopt()

    def forget(self, member: int) -> None:
        self.counts_ = self.counts_.copy()
        self.counts_[member] *= KEPT / max(self.counts_[member].sum(), KEPT)
        self._adopt()


class FactorCrowd(Crowd):
    """One factor behind numbers, or the logarithms of probabilities. Labels are one more member,
    the last; for numbers, the prediction is what that member is expected to say."""

    label_units_ = 1.0, 0.0  # the scale and offset from the members' units to the labels'

    def fit(self, examples: Examples) -> Self:
        examples = examples.sample_answers(2e7)
        answers, members = examples.joined(), len(examples.panel.members)
        values = _features(answers.values)
        self.centre_ = values.mean(1, keepdims=True)
        self.unit_ = float((values - self.centre_).std()) or 1.0
        self.freedom_ = np.r_[np.ones(members), 100.0]  # labels need not resemble the workers
        if len(values) == 1:
            self._find_label_units(answers, examples.target)
        everyone = self._with_labels(answers, examples.target)
        model, self.sums_ = crowd_factor.fit(everyone, examples.weight, self.freedom_)
        self.fitted_ = tuple(model)
        self._adopt()
        self._calibrate(examples)
        return self

    def _find_label_units(self, answers: Answers, target: np.ndarray) -> None:
        """Where the labels plainly follow the answers in units of their own."""
        known = ~np.isnan(target) & (answers.counts > 0)
        if known.sum() < 5:
            return
        means, labels = tamed(np.stack([_means(answers)[known], target[known]]))
        (spread, link), (_, own_spread) = np.cov(means, labels)
        if link**2 * (known.sum() + 7) > 9 * spread * own_spread:  # three standard errors
            scale, gap = link / spread, abs(labels.mean() - means.mean())
            if not 0.4 < scale < 2.5 or gap > 2 * self.unit_:
                self.label_units_ = float(scale), float(labels.mean() - scale * means.mean())

    def _standard(self, answers: Answers) -> Answers:
        return answers._replace(values=(_features(answers.values) - self.centre_) / self.unit_)

    def _with_labels(self, answers: Answers, target: np.ndarray) -> Answers:
        known, width = ~np.isnan(target), len(answers.values)
        if width == 1:
            target = (target - self.label_units_[1]) / self.label_units_[0]
            known = np.abs(target - _means(answers)) < ABSURD * self.unit_
        truth = target[known][None] if width == 1 else np.arange(width)[:, None] == target[known]
        ends, last = answers.starts[1:][known], len(self.freedom_) - 1
        starts = answers.starts + np.r_[0, known.cumsum()]
        values = np.insert(answers.values, ends, truth, axis=1)
        return self._standard(Answers(starts, np.insert(answers.who, ends, last), values))

    def _adopt(self) -> None:
        model = crowd_factor.estimate(self.sums_, Members(*self.fitted_), self.freedom_)
        self.members_ = tuple(model)
        self.factor_std_ = float(model.typical[0] * self.unit_)
        self.loadings_ = model.loadings[:-1] / model.typical[0]
        self.noise_ = np.sqrt(model.variances[:-1]) * self.unit_
        self._set_weights((model.loadings / model.variances)[:-1])

    def scores(self, answers: Answers) -> np.ndarray:
        model = Members(*self.members_)
        factors = model.factors(self._standard(answers))[0]
        if len(self.centre_) > 1:
            return self.centre_.T + self.factor_std_ * factors
        found = self.centre_ + self.unit_ * (model.offsets[-1] + model.loadings[-1] * factors)
        return self.label_units_[0] * found + self.label_units_[1]

    def learn_answers(self, answers: Answers, target: np.ndarray) -> None:
        # The rows are read by the model as fitted, so their order and batches do not matter.
        everyone = self._with_labels(answers, target)
        self.sums_ = self.sums_ + Members(*self.fitted_).sums(everyone, np.ones(len(target)))
        self._adopt()

    def forget(self, member: int) -> None:
        self.sums_ = self.sums_.copy()
        self.sums_[member] *= KEPT / max(self.sums_[member, crowd_factor.COUNT], KEPT)
        self._adopt()


def _means(answers: Answers) -> np.ndarray:
    counts = answers.counts
    return np.bincount(answers.rows, answers.values[0], len(counts)) / np.maximum(counts, 1)


def _features(values: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return values
    logs = np.log(values + pooling.FLOOR)
    return logs - logs.mean(0)
