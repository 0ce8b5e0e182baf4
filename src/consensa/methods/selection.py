"""Methods that choose members by their loss: the best one, or a greedy mixture."""

from collections.abc import Callable
from typing import Self

import numpy as np

from consensa._simd.jit import kernel
from consensa.errors import InputError
from consensa.methods.base import Method
from consensa.methods.examples import Batch, Examples, fill_gaps

MEMORY, SHORT_MEMORY = 2_000, 200  # labelled rows over which a live blend forgets


def _outcomes(batch: Batch) -> np.ndarray:
    """(members, rows): the error of a number, or the probability given to the true class."""
    if batch.block.shape[1] == 1:
        own = (batch.block[:, 0] - batch.target).clip(-1e100, 1e100)
    else:
        own = batch.block[:, batch.target.astype(int), np.arange(len(batch.target))]
    return fill_gaps(own[:, None], batch.used)[:, 0]


def _loss(outcomes: np.ndarray, numbers: bool) -> np.ndarray:
    return outcomes**2 if numbers else -np.log(np.maximum(outcomes, 1e-15))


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


class _Selection(Method):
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


class Best(_Selection):
    """The one member with the lowest log-loss or squared error, among those that answered."""

    name = "best"

    def fit(self, examples: Examples) -> Self:
        self._measure(examples.labelled())
        self.weights_ = self._choose_among_all()
        return self

    def _errors(self, batch: Batch) -> np.ndarray:
        losses = _loss(_outcomes(batch), batch.block.shape[1] == 1)
        return np.sqrt(np.abs(fill_gaps(losses[:, None], batch.used)[:, 0]))

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        chosen = np.where(subsets, self.gram_.diagonal(), np.inf).argmin(1)
        return (chosen[:, None] == np.arange(subsets.shape[1])).astype(float)


class Greedy(_Selection):
    """Ensemble selection with replacement (Caruana et al., "Ensemble Selection from Libraries of
    Models"): each round adds the member that lowers the loss most, and the best round is kept.

    For subsets the same selection runs on `w @ gram_ @ w`. That is the squared error itself, or a
    second-order expansion of the log-loss.
    """

    name = "greedy"

    def __init__(self, *, rounds: int = 25) -> None:
        self.rounds = rounds

    def fit(self, examples: Examples) -> Self:
        if self.rounds < 1:
            raise InputError(f"rounds is {self.rounds}; it must be at least 1.")
        examples, numbers = examples.labelled(), examples.panel.classes is None
        parts = [(_outcomes(batch), batch.weight) for batch in examples.batches()]
        everyone = np.ones((1, len(examples.panel.members)), bool)

        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            losses = (_loss((counts @ own + own) / size, numbers) @ w for own, w in parts)
            return np.asarray(sum(losses))[None]

        self.weights_ = self.anchor_ = _select(everyone, self.rounds, trials)[0]
        self._measure(examples)
        return self

    def _errors(self, batch: Batch) -> np.ndarray:
        outcomes = _outcomes(batch)
        if batch.block.shape[1] == 1:
            return outcomes
        # -log(r) is (r - 2)**2 / 2 plus a constant near r = 1. The mixture that r is measured
        # against leans towards equal weights, since subsets lie away from the fitted one.
        mixture = (0.5 * self.anchor_ + 0.5 / len(outcomes)) @ outcomes
        return (outcomes + 1e-9) / (mixture + 1e-9) - 2

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            pull = counts @ self.gram_
            return ((pull * counts).sum(1)[:, None] + 2 * pull + self.gram_.diagonal()) / size**2

        return _select(subsets, self.rounds, trials)


def _select(
    subsets: np.ndarray, rounds: int, trials: Callable[[np.ndarray, int], np.ndarray]
) -> np.ndarray:
    """Select within each subset; `trials` gives the loss after adding each member once more."""
    counts, weights = np.zeros(subsets.shape), np.zeros(subsets.shape)
    lowest, each = np.full(len(subsets), np.inf), np.arange(len(subsets))
    for size in range(1, rounds + 1):
        losses = np.where(subsets, trials(counts, size), np.inf)
        chosen = losses.argmin(1)
        counts[each, chosen] += 1
        better = losses[each, chosen] < lowest
        lowest[better], weights[better] = losses[each, chosen][better], counts[better] / size
    return weights
