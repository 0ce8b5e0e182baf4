"""What each subset of the members would have said about rows that the method was not fitted on."""

from dataclasses import replace

import numpy as np

from consensa import losses
from consensa.engine import Model
from consensa.methods import Method
from consensa.methods.examples import Examples
from consensa.panel import Kind, Panel, Task
from consensa.panel.codebook import credited
from consensa.planning import exchange
from consensa.planning.subsets import combine, last_answers, verdicts
from consensa.stats import logistic
from consensa.stats.folds import FOLDS
from consensa.stats.logistic import counts_of

# Each row goes through up to 63 stages, so a sample stands in for a large table. It holds at most
# so many rows and values, but never fewer rows than the cells need.
MOST_ROWS = 20_000
MOST_VALUES = 1_500_000
LEAST_KEPT_ROWS = 2_000
SHUFFLED_ROWS = 4_000  # Exchangeable members' rows are copied up to this, which fills the cells.
# The share of the labels in what a regret is measured against. The rest is the answer of everyone,
# which is far less noisy, and is wrong only where the blend is.
LABEL_SHARE = 0.1
# A little log-loss in the aim of few errors, so that spare money buys better probabilities.
LOSS_SHARE = 0.1
# Without labels, the confidences of open-ended answers are cautious on purpose. They would hide
# what a plan loses by stopping early, so its errors are reckoned with the odds at this power.
SHARPNESS = 2.0


class HeldOut:
    """A sample of the rows, in folds, each with a method fitted on all other rows.

    Without labels, the consensus of everyone takes their place: its number, or its probabilities.
    """

    def __init__(self, model: Model, examples: Examples, costs: np.ndarray) -> None:
        self.task = model.task
        self.open_ended = model.schema.open_ended
        self.number_loss = model.options.objective
        self.labelled = not np.isnan(examples.target).all()
        row_values = len(model.members) * examples.panel.width
        size = np.clip(MOST_VALUES // row_values, LEAST_KEPT_ROWS, MOST_ROWS)
        rng = np.random.default_rng(examples.seed)
        drawn = rng.permutation(len(examples))[:size]
        parts = [np.sort(part) for part in np.array_split(drawn, FOLDS)]
        rows = np.concatenate(parts)
        panel = examples.panel.take(rows)
        self.block, self.answered = panel.block(slice(0, len(rows)), model.method.precision)
        self.used = model.start().screen(self.block, self.answered)[1]
        self._stated = _stated_labels(panel) if self.labelled and not self.open_ended else {}
        self.groups = [] if self.labelled else exchange.groups(self.block, self.answered, costs)
        copies = max(min(SHUFFLED_ROWS, size) // len(rows), 1) if self.groups else 1
        self.origin = np.arange(len(rows)).repeat(copies)  # Copies of one row are not independent.
        if self.groups:
            self._shuffle(exchange.shuffles(self.groups, len(costs), len(self.origin), rng))
        rows = rows[self.origin]
        self.fold = np.arange(FOLDS).repeat([copies * len(part) for part in parts])
        self._right = panel.own_right()[self.origin]
        self.target = np.nan_to_num(examples.target[rows])
        self.weight = examples.weight[rows] / examples.weight[rows].mean()
        self._method = model.method
        self._folds = []
        for fold, part in enumerate(parts):
            method = _refit(model, examples, part)
            span = slice(*np.searchsorted(self.fold, [fold, fold + 1]))
            block = np.ascontiguousarray(self.block[..., span], method.precision)
            self._folds.append((method, block, span))
        self.everyone = self.output(np.ones(len(model.members), bool))
        if not self.labelled:
            self.target = verdicts(self.everyone).astype(float)
        self._chances = self.everyone
        if self.open_ended and not self.labelled:
            self._chances = logistic.soften(self.everyone.T, SHARPNESS).T
        self._least = self._expected_losses(self.everyone)

    def _shuffle(self, sources: np.ndarray) -> None:
        self.block = np.ascontiguousarray(self.block[sources, :, self.origin].swapaxes(1, 2))
        self.answered = self.answered[sources, self.origin]
        self.used = self.used[sources, self.origin]

    def in_use(self, members: np.ndarray) -> np.ndarray:
        return last_answers(self.used & members[:, None], self.answered & members[:, None])

    def output(self, members: np.ndarray, held_out: bool = True) -> np.ndarray:
        """(rows, classes), by the folds' methods or else by the model's own. Rows that none of
        these members answered get a guess."""
        used = self.in_use(members)
        parts = [
            combine(method if held_out else self._method, block, used[:, rows])
            for method, block, rows in self._folds
        ]
        return np.where(used.any(0, keepdims=True).T, np.concatenate(parts), self.guess)

    @property
    def guess(self) -> np.ndarray:
        """The answer without any member."""
        if self.task is Task.REGRESSION:
            return np.median(self.target, keepdims=True)
        counts = np.bincount(self.target.astype(int), minlength=self.block.shape[1]) + 1
        return counts / counts.sum()

    def scores_alone(self, member: int) -> np.ndarray:
        """The `scores` of a member's own output."""
        answered = self.answered[member, :, None]
        scores = self.scores(np.where(answered, self.block[member].T, self.guess))
        if member in self._stated:
            scores[0] = self._stated[member] != self.target
        return scores

    def class_shares(self, rows: np.ndarray) -> np.ndarray:
        """(classes, rows): the labels, one-hot, or else the probabilities of the consensus."""
        if not self.labelled:
            return self.everyone[rows].T
        return counts_of(self.target[rows], np.ones(len(rows)), self.everyone.shape[1])

    def scores(self, output: np.ndarray) -> np.ndarray:
        """(2, rows): the error and the loss. For numbers the error is the absolute one. Without
        labels both are what is expected beyond those of the consensus."""
        if self.task is Task.REGRESSION:
            predicted = output[:, 0]
            error = losses.absolute_error(self.target, predicted)
            return np.stack([error, self.number_loss(self.target, predicted)])
        if not self.labelled:
            return self._expected_losses(output) - self._least
        error = losses.zero_one(credited(self.target, self._right, output), output)
        if self.open_ended:  # No guess at such an answer is right.
            error = np.where(np.isclose(output, self.guess).all(1), 1.0, error)
        return np.stack([error, losses.log_loss(self.target, output)])

    def regret(self, output: np.ndarray) -> np.ndarray:
        """(aims, rows): how much worse than everyone's answer this is expected to be."""
        error, loss = self._expected_losses(output) - self._least
        return np.stack([loss if self.task is Task.REGRESSION else error + LOSS_SHARE * loss, loss])

    def _expected_losses(self, output: np.ndarray) -> np.ndarray:
        if self.task is Task.REGRESSION:
            # The squared log error takes no negative truth.
            everyone = np.maximum(self.everyone[:, 0], min(self.target.min(), 0))
            expected = np.stack([self.number_loss(everyone, output[:, 0])] * 2)
        else:
            error = 1 - losses.true_probability(output.argmax(1), self._chances)
            loss = np.einsum("ij,ij->i", self.everyone, losses.surprisal(output))
            expected = np.stack([error, loss])
        if not self.labelled:
            return expected
        return LABEL_SHARE * self.scores(output) + (1 - LABEL_SHARE) * expected


def _stated_labels(panel: Panel) -> dict[int, np.ndarray]:
    """The labels of members that give a confidence, or -1. Users know a member by these, and its
    calibrated probabilities may favour another class."""
    confident = [k for k, kind in enumerate(panel.kinds) if kind is Kind.CONFIDENCE]
    if not confident:
        return {}
    block, answered = panel.as_stated().block(slice(0, len(panel)), np.float32)
    return {k: np.where(answered[k], block[k].argmax(0), -1) for k in confident}


def _refit(model: Model, examples: Examples, without: np.ndarray) -> Method:
    rest = examples.take(np.delete(np.arange(len(examples)), without))
    if model.task is Task.REGRESSION:  # one wild value would decide a least-squares fit
        rest.panel = replace(rest.panel, censor=model.baseline.mask_outliers)
    return model.options.fit_method(rest.sample(2 * MOST_VALUES, least=LEAST_KEPT_ROWS))
