"""Choose members by their loss, from statistics that a live blend can keep up."""

import numpy as np

from consensa import losses
from consensa._simd.jit import kernel
from consensa.methods.base import Method
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.panel import Task

MEMORY, SHORT_MEMORY = 2_000, 200  # labelled rows over which a live blend forgets


def member_outcomes(batch: Batch) -> np.ndarray:
    """(members, rows): the error of a number, or the probability given to the true class."""
    if batch.task is Task.REGRESSION:
        own = (batch.block[:, 0] - batch.target).clip(-1e100, 1e100)
    else:
        own = batch.block[:, batch.target.astype(int), np.arange(len(batch.target))]
    return fill_gaps(own[:, None], batch.used)[:, 0]


def outcome_losses(outcomes: np.ndarray, task: Task) -> np.ndarray:
    if task is Task.REGRESSION:
        return losses.squared_error(np.zeros(()), outcomes)
    return losses.surprisal(outcomes)


@kernel
def _follow(errors: np.ndarray, gram: np.ndarray, recent: np.ndarray, seen: float) -> float:
    """Fade `errors`, (members, rows), into a long and a short average of their products. Where the
    two rank the members differently enough, the past has stopped holding and is dropped."""
    members, rows = errors.shape
    for i in range(rows):
        seen, size, usual = min(seen + 1, MEMORY), 0.0, 1e-300
        for k in range(members):
            size, usual = size + errors[k, i] ** 2, usual + recent[k, k]
        scale = min(1.0, 30 * usual / (size + 1e-300))  # one outlier must not decide
        low, high = np.inf, 0.0
        for k in range(members):
            for j in range(members):
                product = scale * errors[k, i] * errors[j, i]
                gram[k, j] += (product - gram[k, j]) / seen
                recent[k, j] += (product - recent[k, j]) / min(seen, SHORT_MEMORY)
            change = (recent[k, k] + 1e-300) / (gram[k, k] + 1e-300)
            low, high = min(low, change), max(high, change)
        if high > 2 * low:
            seen = SHORT_MEMORY
            for k in range(members):
                for j in range(members):
                    gram[k, j] = recent[k, j]
    return seen


class Selection(Method):
    """Chooses by `gram_`, the mean products of the members' errors."""

    def _errors(self, batch: Batch) -> np.ndarray:
        raise NotImplementedError

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _measure(self, examples: Examples) -> None:
        self.seen_ = float(examples.weight.sum())
        errors = ((self._errors(batch), batch.weight) for batch in examples.batches())
        self.gram_ = self.recent_ = np.asarray(sum((e * w) @ e.T for e, w in errors)) / self.seen_

    def _choose_among_all(self) -> np.ndarray:
        return self._choose(np.ones((1, len(self.gram_)), bool))[0]

    def learn(self, batch: Batch) -> None:
        self.gram_, self.recent_ = self.gram_.copy(), self.recent_.copy()
        errors = np.ascontiguousarray(self._errors(batch))
        self.seen_ = _follow(errors, self.gram_, self.recent_, self.seen_)
        self.weights_ = self._choose_among_all()

    def forget(self, member: int) -> None:
        self.seen_ = min(self.seen_, SHORT_MEMORY)

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        weights = np.tile(self.weights_, (len(subsets), 1))
        short = (~subsets & (self.weights_ > 0)).any(1)
        if short.any():
            weights[short] = self._choose(subsets[short])
        return weights
