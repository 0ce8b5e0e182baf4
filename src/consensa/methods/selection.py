"""Methods that choose members by their loss: the best one, or a greedy mixture."""

from collections.abc import Callable
from typing import Self

import numpy as np

from consensa.errors import InputError
from consensa.methods.base import Method
from consensa.methods.examples import Batch, Examples, fill_gaps

MEMORY = 2_000  # labelled rows over which a live blend forgets


def _outcomes(batch: Batch) -> np.ndarray:
    """(members, rows): the error of a number, or the probability given to the true class."""
    if batch.block.shape[1] == 1:
        own = batch.block[:, 0] - batch.target
    else:
        own = batch.block[:, batch.target.astype(int), np.arange(len(batch.target))]
    return fill_gaps(own[:, None], batch.used)[:, 0]


def _loss(outcomes: np.ndarray, numbers: bool) -> np.ndarray:
    return outcomes**2 if numbers else -np.log(np.maximum(outcomes, 1e-15))


def _blend_in(old: np.ndarray, seen: float, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """A fading average after more `rows` (the last axis), and the rows that it now stands for."""
    for row in np.moveaxis(rows, -1, 0):
        seen = min(seen + 1, MEMORY)
        # One outlier must not decide the next thousand rows.
        excess = np.abs(row).max() / (100 * np.abs(old).max() + 1e-300)
        old = old + (row / max(excess, 1) - old) / seen
    return old, seen


class Best(Method):
    """The one member with the lowest log-loss or squared error, among those that answered."""

    name = "best"

    def fit(self, examples: Examples) -> Self:
        examples = examples.labelled()
        total = sum(self._losses(batch) @ batch.weight for batch in examples.batches())
        self.seen_ = float(examples.weight.sum())
        self._keep(np.asarray(total) / self.seen_)
        return self

    def learn(self, batch: Batch) -> None:
        losses, self.seen_ = _blend_in(self.losses_, self.seen_, self._losses(batch))
        self._keep(losses)

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        chosen = np.where(subsets, self.losses_, np.inf).argmin(1)
        return (chosen[:, None] == np.arange(subsets.shape[1])).astype(float)

    def _keep(self, losses: np.ndarray) -> None:
        self.losses_ = losses
        self.weights_ = self.solve(np.ones((1, len(losses)), bool))[0]

    @staticmethod
    def _losses(batch: Batch) -> np.ndarray:
        losses = _loss(_outcomes(batch), batch.block.shape[1] == 1)
        return fill_gaps(losses[:, None], batch.used)[:, 0]


class Greedy(Method):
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

        self.seen_ = float(examples.weight.sum())
        self.weights_ = self.anchor_ = _select(everyone, self.rounds, trials)[0]
        errors = ((self._errors(own, numbers), weight) for own, weight in parts)
        self.gram_ = np.asarray(sum((e * weight) @ e.T for e, weight in errors)) / self.seen_
        return self

    def learn(self, batch: Batch) -> None:
        errors = self._errors(_outcomes(batch), batch.block.shape[1] == 1)
        for row in errors.T:
            self.gram_, self.seen_ = _blend_in(
                self.gram_, self.seen_, np.outer(row, row)[..., None]
            )
        self.weights_ = self._reselect(np.ones((1, len(errors)), bool))[0]

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        weights = np.tile(self.weights_, (len(subsets), 1))
        short = (~subsets & (self.weights_ > 0)).any(1)
        if short.any():
            weights[short] = self._reselect(subsets[short])
        return weights

    def _errors(self, outcomes: np.ndarray, numbers: bool) -> np.ndarray:
        if numbers:
            return outcomes
        # -log(r) is (r - 2)**2 / 2 plus a constant near r = 1. The mixture that r is measured
        # against leans towards equal weights, since subsets lie away from the fitted one.
        mixture = (0.5 * self.anchor_ + 0.5 / len(outcomes)) @ outcomes
        return (outcomes + 1e-9) / (mixture + 1e-9) - 2

    def _reselect(self, subsets: np.ndarray) -> np.ndarray:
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
