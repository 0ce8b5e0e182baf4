"""A greedy mixture of members."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from consensa.errors import InputError
from consensa.losses import Loss
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.solvers.selection import Selection, member_outcomes
from consensa.metrics import BRIER, METRIC_OF_LOSS, find_metric
from consensa.panel import Task

# A metric needs every class's probability at once, so it is taken on a sample of this many.
METRIC_VALUES = 5_000_000
# Counts of errors often tie. The Brier score then decides, with a weight below any one row's.
TIE_BREAK = 1e-9

_LOSS_OF_METRIC = {metric: loss for loss, metric in METRIC_OF_LOSS.items() if loss != "quantile"}
# From each subset's counts of members so far, and the next size, the loss after adding each member.
Trials = Callable[[np.ndarray, int], np.ndarray]


class Greedy(Selection):
    """Ensemble selection with replacement (Caruana et al., "Ensemble Selection from Libraries of
    Models"): each round adds the member that lowers the loss most, and the best round is kept.

    `metric` is any that `compare` takes. By default it is the log-loss, or for numbers the blend's
    `loss`. Where members are absent, and in `learn`, the same selection runs on `w @ gram_ @ w`.
    That is the squared error itself, or a quadratic approximation of the loss. The other metrics
    for classes have no such form, so their weights stay as fitted, and an absent member's weight is
    shared out in proportion.
    """

    name = "greedy"
    crossed = True

    def __init__(self, *, rounds: int = 25, metric: str | None = None) -> None:
        self.rounds = rounds
        self.metric = metric

    def fit(self, examples: Examples) -> Self:
        if self.rounds < 1:
            raise InputError(f"rounds is {self.rounds}; it must be at least 1.")
        if self.metric is not None:
            find_metric(self.metric, examples.panel.task, examples.loss)
        if self.metric in _LOSS_OF_METRIC:
            examples = replace(examples, loss=Loss(_LOSS_OF_METRIC[self.metric]))
        examples = self._labelled(examples)
        trials = self._metric_trials(examples) if self._stays else self._loss_trials(examples)
        everyone = np.ones((1, len(examples.panel.members)), bool)
        self.weights_ = self.anchor_ = _select(everyone, self.rounds, trials)[0]
        self._measure(examples)
        return self

    @property
    def _stays(self) -> bool:
        """Whether the metric is one that `gram_` does not stand for."""
        return self.metric not in (None, "log_loss", *METRIC_OF_LOSS.values())

    def _loss_trials(self, examples: Examples) -> Trials:
        parts = [(member_outcomes(batch), _labels(batch)) for batch in examples.batches()]

        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            losses = (
                self._losses((counts @ own + own) / size, batch) @ batch.weight
                for own, batch in parts
            )
            return np.asarray(sum(losses))[None]

        return trials

    def _metric_trials(self, examples: Examples) -> Trials:
        metric = find_metric(str(self.metric), examples.panel.task, examples.loss)
        sample = examples.sample(METRIC_VALUES)
        blocks = [fill_gaps(batch.block, batch.used) for batch in sample.batches()]
        outputs = np.concatenate(blocks, -1).swapaxes(1, 2)
        target, weight = sample.target.astype(np.intp), sample.weight

        def loss(output: np.ndarray) -> float:
            own = np.nan_to_num(metric.loss(target, output, weight))
            return own + TIE_BREAK * BRIER.loss(target, output, weight)

        def trials(counts: np.ndarray, size: int) -> np.ndarray:
            total = np.tensordot(counts[0], outputs, 1)
            return np.array([[loss((total + own) / size) for own in outputs]])

        return trials

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        weights, left = super().solve(subsets), subsets * self.weights_
        if self._stays:
            some = left.any(1)
            weights[some] = left[some] / left[some].sum(1, keepdims=True)
        return weights

    def _choose_among_all(self) -> np.ndarray:
        return self.weights_ if self._stays else super()._choose_among_all()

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


def _select(subsets: np.ndarray, rounds: int, trials: Trials) -> np.ndarray:
    """Select within each subset."""
    counts, weights = np.zeros(subsets.shape), np.zeros(subsets.shape)
    lowest, each = np.full(len(subsets), np.inf), np.arange(len(subsets))
    for size in range(1, rounds + 1):
        losses = np.where(subsets, trials(counts, size), np.inf)
        chosen = losses.argmin(1)
        counts[each, chosen] += 1
        better = losses[each, chosen] < lowest
        lowest[better], weights[better] = losses[each, chosen][better], counts[better] / size
    return weights
