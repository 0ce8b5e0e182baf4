"""Choose members by their loss, from statistics that a live blend can keep up."""

from typing import ClassVar

import numpy as np

from consensa import losses
from consensa._jit import kernel
from consensa.methods.base import Method
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.panel import Task

# A live blend forgets over the first number of labelled rows, which is enough to rank members.
# An average over the second runs beside it, to notice a change soon.
MEMORY, SHORT_MEMORY = 2_000, 200
# The past is dropped once one member's squared error has changed by this factor against another's.
CHANGE = 2.0
# A row counts as at most this many times the usual squared errors, so that no outlier decides.
LARGEST_ROW = 30.0
# Answers are cut off here, which keeps the products of errors finite.
LARGEST = 1e100


def member_outcomes(batch: Batch) -> np.ndarray:
    """(members, rows): a number, or the probability given to the true class."""
    if batch.task is Task.REGRESSION:
        own = batch.block[:, 0].clip(-LARGEST, LARGEST)
    else:
        own = batch.block[:, batch.target.astype(int), np.arange(len(batch.target))]
    return fill_gaps(own[:, None], batch.used)[:, 0]


@kernel
def _follow(
    errors: np.ndarray,
    weight: np.ndarray,
    gram: np.ndarray,
    recent: np.ndarray,
    mean_weights: np.ndarray,
    seen: float,
    crossed: bool,
) -> float:
    """Fade `errors`, (members, rows), into a long and a short average of their products, or only of
    their squares unless `crossed`. Where the two rank the members differently enough, the past has
    stopped holding and is dropped. `mean_weights` are the same two averages of the rows' weights.
    """
    members, rows = errors.shape
    for i in range(rows):
        seen = min(seen + 1, MEMORY)
        lately = min(seen, SHORT_MEMORY)
        mean_weights[0] += (weight[i] - mean_weights[0]) / seen
        mean_weights[1] += (weight[i] - mean_weights[1]) / lately
        slow = weight[i] / (seen * mean_weights[0])
        fast = weight[i] / (lately * mean_weights[1])
        size, usual = 0.0, 1e-300
        for k in range(members):
            size += errors[k, i] ** 2
            usual += recent[k, k]
        scale = min(1.0, LARGEST_ROW * usual / (size + 1e-300))
        low, high = np.inf, 0.0
        for k in range(members):
            for j in range(0 if crossed else k, members if crossed else k + 1):
                product = scale * errors[k, i] * errors[j, i]
                gram[k, j] += (product - gram[k, j]) * slow
                recent[k, j] += (product - recent[k, j]) * fast
            change = (recent[k, k] + 1e-300) / (gram[k, k] + 1e-300)
            low, high = min(low, change), max(high, change)
        if high > CHANGE * low:
            seen = SHORT_MEMORY
            mean_weights[0] = mean_weights[1]
            for k in range(members):
                for j in range(0 if crossed else k, members if crossed else k + 1):
                    gram[k, j] = recent[k, j]
    return seen


class Selection(Method):
    """Chooses by `gram_`, the mean products of the members' errors."""

    crossed: ClassVar[bool]  # whether the choice depends on more than the diagonal

    loss_ = losses.Loss()  # for numbers

    def _losses(self, outcomes: np.ndarray, batch: Batch) -> np.ndarray:
        if batch.task is Task.REGRESSION:
            return self.loss_(batch.target.clip(-LARGEST, LARGEST), outcomes)
        return losses.surprisal(outcomes)

    def _labelled(self, examples: Examples) -> Examples:
        """The rows to fit on. Also takes the loss."""
        self.loss_ = examples.loss
        self.loss_.check(examples.target)
        return examples.labelled()

    def _errors(self, batch: Batch) -> np.ndarray:
        raise NotImplementedError

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _measure(self, examples: Examples) -> None:
        self.seen_ = float(examples.weight.sum())
        self.mean_weights_ = np.ones(2)
        errors = ((self._errors(batch), batch.weight) for batch in examples.batches())
        self.gram_ = self.recent_ = np.asarray(sum((e * w) @ e.T for e, w in errors)) / self.seen_

    def _choose_among_all(self) -> np.ndarray:
        return self._choose(np.ones((1, len(self.gram_)), bool))[0]

    def learn(self, batch: Batch) -> None:
        self.loss_.check(batch.target)
        errors = np.ascontiguousarray(self._errors(batch))
        averages = self.gram_.copy(), self.recent_.copy(), self.mean_weights_.copy()
        weight = np.array(batch.weight, np.float64)
        self.seen_ = _follow(errors, weight, *averages, self.seen_, self.crossed)
        self.gram_, self.recent_, self.mean_weights_ = averages
        self.weights_ = self._choose_among_all()

    def forget(self, member: int) -> None:
        self.seen_ = min(self.seen_, SHORT_MEMORY)

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        weights = np.tile(self.weights_, (len(subsets), 1))
        short = (~subsets & (self.weights_ > 0)).any(1)
        if short.any():
            weights[short] = self._choose(subsets[short])
        return weights
