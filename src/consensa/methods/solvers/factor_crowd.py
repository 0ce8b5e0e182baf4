"""`consensus` for a crowd that gives numbers or probabilities."""

import copy
from typing import Self

import numpy as np

from consensa.methods.classes import floor
from consensa.methods.examples import Examples
from consensa.methods.solvers import crowd_factor
from consensa.methods.solvers.crowd import KEPT, Crowd
from consensa.methods.solvers.crowd_factor import Members
from consensa.panel.answers import Answers

# A fit reads at most this many answers, which bounds its memory.
FITTED_VALUES = 2e7
# The first guess at the variance of workers' loadings is that they differ by about a seventh.
LOADING_SPREAD = 0.02
# A label this many standard deviations from its row's answers is a mistake.
ABSURD = 20
# The labels' prior is this many times wider than a worker's, since they need not resemble one.
LABEL_FREEDOM = 100.0


class FactorCrowd(Crowd):
    """One factor behind numbers, or the logarithms of probabilities. Labels are one more member,
    the last; for numbers, the prediction is what that member is expected to say."""

    # The scale and offset from the members' units to the labels'. Only files of earlier releases
    # have any, since `NumberCrowd` now converts the answers.
    label_units_ = 1.0, 0.0
    least_floor_ = floor.FLOOR  # for probabilities

    def fit(self, examples: Examples) -> Self:
        """For probabilities. `NumberCrowd` fits numbers."""
        examples = examples.sample_answers(FITTED_VALUES)
        answers = examples.joined()
        self.least_floor_ = floor.least(examples.sample(1e6))
        self.fit_answers(answers, examples.target, examples.weight, len(examples.panel.members))
        self._calibrate(examples)
        return self

    def fit_answers(
        self,
        answers: Answers,
        target: np.ndarray,
        weight: np.ndarray,
        members: int,
        loading_spread: float = LOADING_SPREAD,
    ) -> Self:
        values = self._features(answers)
        self.centre_ = values.mean(1, keepdims=True)
        self.unit_ = float((values - self.centre_).std()) or 1.0
        self.freedom_ = np.r_[np.ones(members), LABEL_FREEDOM]
        everyone = self._with_labels(answers, target)
        model, self.sums_ = crowd_factor.fit(everyone, weight, self.freedom_, loading_spread)
        self.fitted_ = tuple(model)
        self.offsets_ = np.zeros(len(values))
        self.derive()
        return self

    def held_out(
        self, answers: Answers, target: np.ndarray, weight: np.ndarray, folds: list[np.ndarray]
    ) -> np.ndarray:
        """The numbers expected on each fold's rows, by a fit without that fold's sums."""
        parts = []
        for rows in folds:
            own = _take(answers, rows)
            rest = copy.copy(self)
            rest.learn_answers(own, target[rows], -weight[rows])
            parts.append(rest.scores(own)[:, 0])
        return np.concatenate(parts)

    def _features(self, answers: Answers) -> np.ndarray:
        if len(answers.values) == 1:
            return answers.values
        under = floor.under(row_means(answers), self.least_floor_)
        logs = np.log(answers.values + under[:, answers.rows])
        return logs - logs.mean(0)

    def _standard(self, answers: Answers) -> Answers:
        return answers._replace(values=(self._features(answers) - self.centre_) / self.unit_)

    def _with_labels(self, answers: Answers, target: np.ndarray) -> Answers:
        known, width = ~np.isnan(target), len(answers.values)
        if width == 1:
            target = (target - self.label_units_[1]) / self.label_units_[0]
            known = np.abs(target - row_means(answers)[0]) < ABSURD * self.unit_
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


def row_means(answers: Answers) -> np.ndarray:
    """(classes, rows)."""
    rows, counts = answers.rows, answers.counts
    totals = np.array([np.bincount(rows, own, len(counts)) for own in answers.values])
    return totals / np.maximum(counts, 1)


def _take(answers: Answers, rows: np.ndarray) -> Answers:
    counts = answers.counts[rows]
    starts = np.r_[0, counts.cumsum()]
    places = np.arange(starts[-1]) + (answers.starts[rows] - starts[:-1]).repeat(counts)
    return Answers(starts, answers.who[places], answers.values.take(places, 1))
