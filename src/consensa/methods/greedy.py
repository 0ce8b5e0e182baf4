"""A greedy mixture of members."""

from collections.abc import Callable
from typing import Self

import numpy as np

from consensa.errors import InputError
from consensa.methods.examples import Batch, Examples
from consensa.methods.solvers.selection import Selection, member_outcomes
from consensa.panel import Task


class Greedy(Selection):
    """Ensemble selection with replacement (Caruana et al., "Ensemble Selection from Libraries of
    Models"): each round adds the member that lowers the loss most, and the best round is kept.

    For subsets the same selection runs on `w @ gram_ @ w`. That is the squared error itself, or a
    quadratic approximation of any other loss.
    """

    name = "greedy"
    crossed = True

    def __init__(self, *, rounds: int = 25) -> None:
        self.rounds = rounds

    def fit(self, examples: Examples) -> Self:
        if self.rounds < 1:
            raise InputError(f"rounds is {self.rounds}; it must be at least 1.")
        examples = self._labelled(examples)
        parts = [(member_outcomes(batch), _labels(batch)) for batch in examples.batches()]
        everyone = np.ones((1, len(examples.panel.members)), bool)

        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            losses = (
                self._losses((counts @ own + own) / size, batch) @ batch.weight
                for own, batch in parts
            )
            return np.asarray(sum(losses))[None]

        self.weights_ = self.anchor_ = _select(everyone, self.rounds, trials)[0]
        self._measure(examples)
        return self

    def _errors(self, batch: Batch) -> np.ndarray:
        outcomes = member_outcomes(batch)
        if batch.task is Task.REGRESSION:
            residuals = self.loss_.transform(batch.target) - self.loss_.transform(outcomes)
            return self.loss_.as_squares(residuals, self.weights_)
        # -log(r) is (r - 2)**2 / 2 plus a constant near r = 1. The mixture that r is measured
        # against leans towards equal weights, since subsets lie away from the fitted one.
        mixture = (0.5 * self.anchor_ + 0.5 / len(outcomes)) @ outcomes
        return (outcomes + 1e-9) / (mixture + 1e-9) - 2

    def _choose(self, subsets: np.ndarray) -> np.ndarray:
        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            products = counts @ self.gram_
            return (
                (products * counts).sum(1)[:, None] + 2 * products + self.gram_.diagonal()
            ) / size**2

        return _select(subsets, self.rounds, trials)


def _labels(batch: Batch) -> Batch:
    """Without the answers, which need not be kept."""
    return batch._replace(block=batch.block[:0].copy(), used=batch.used[:0].copy())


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
