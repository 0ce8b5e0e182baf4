"""`consensus` for a crowd that gives numbers or probabilities."""

from typing import Self

import numpy as np

from consensa._utils.order import winsorize
from consensa.methods.classes import pooling
from consensa.methods.examples import Examples
from consensa.methods.solvers import crowd_factor
from consensa.methods.solvers.crowd import KEPT, Crowd
from consensa.methods.solvers.crowd_factor import Members
from consensa.panel.answers import Answers

ABSURD = 20  # deviations between a label and its row's answers
LABEL_FREEDOM = 100.0  # of their prior, since labels need not resemble the workers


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
        self.freedom_ = np.r_[np.ones(members), LABEL_FREEDOM]
        if len(values) == 1:
            self._find_label_units(answers, examples.target)
        everyone = self._with_labels(answers, examples.target)
        model, self.sums_ = crowd_factor.fit(everyone, examples.weight, self.freedom_)
        self.fitted_ = tuple(model)
        self.derive()
        self._calibrate(examples)
        return self

    def _find_label_units(self, answers: Answers, target: np.ndarray) -> None:
        """Where the labels plainly follow the answers in units of their own."""
        known = ~np.isnan(target) & (answers.counts > 0)
        if known.sum() < 5:
            return
        means, labels = winsorize(np.stack([_means(answers)[known], target[known]]))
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

    def derive(self) -> None:
        model = crowd_factor.estimate(self.sums_, Members(*self.fitted_), self.freedom_)
        self.current_ = tuple(model)
        self.factor_std_ = float(model.typical[0] * self.unit_)
        self.loadings_ = model.loadings[:-1] / model.typical[0]
        self.noise_ = np.sqrt(model.variances[:-1]) * self.unit_
        self._set_weights((model.loadings / model.variances)[:-1])

    def scores(self, answers: Answers) -> np.ndarray:
        model = Members(*self.current_)
        factors = model.factors(self._standard(answers))[0]
        if len(self.centre_) > 1:
            return self.centre_.T + self.factor_std_ * factors
        found = self.centre_ + self.unit_ * (model.offsets[-1] + model.loadings[-1] * factors)
        return self.label_units_[0] * found + self.label_units_[1]

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        # The rows are read by the model as fitted, so their order and batches do not matter.
        everyone = self._with_labels(answers, target)
        self.sums_ = self.sums_ + Members(*self.fitted_).sums(everyone, weight)
        self.derive()

    def forget(self, member: int) -> None:
        self.sums_ = self.sums_.copy()
        self.sums_[member] *= KEPT / max(self.sums_[member, crowd_factor.COUNT], KEPT)
        self.derive()


def _means(answers: Answers) -> np.ndarray:
    counts = answers.counts
    return np.bincount(answers.rows, answers.values[0], len(counts)) / np.maximum(counts, 1)


def _features(values: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return values
    logs = np.log(values + pooling.FLOOR)
    return logs - logs.mean(0)
