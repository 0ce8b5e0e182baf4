"""Losses of the blend, the plain average and each member, summed over stretches of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from consensa.losses import Loss, absolute_error, brier, log_loss, squared_error, zero_one
from consensa.panel import Task
from consensa.panel.answers import Answers
from consensa.panel.codebook import credited

BLEND, AVERAGE, FIRST_MEMBER = 0, 1, 2
BLOCKS = 20  # of rows, in the paired test
METRIC_OF_LOSS = {
    "squared_error": "RMSE",
    "absolute_error": "MAE",
    "squared_log_error": "RMSLE",
    "quantile": "pinball loss",
}
ROOTED = ("RMSE", "RMSLE")
Metrics = dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]


def metrics_for(task: Task, loss: Loss, open_ended: bool) -> Metrics:
    if open_ended:
        return {"error rate": zero_one}
    if task is Task.CLASSIFICATION:
        return {"log-loss": log_loss, "Brier score": brier, "error rate": zero_one}
    return {"RMSE": squared_error, "MAE": absolute_error, METRIC_OF_LOSS[loss.name]: loss}


@dataclass(frozen=True)
class Duel:
    """The blend against one member, on the labelled rows that this member answered."""

    member: int
    rows: int
    ours: float
    theirs: float
    p_value: float  # of so large a gap, either way, if the two were equally good


class Scores:
    """Sums by stretch and contender: the blend, the plain average, then the members."""

    def __init__(self, stretches: int, members: int, metrics: Metrics) -> None:
        self.metrics = tuple(metrics)
        self._functions = tuple(metrics.values())
        self.counts = np.zeros((stretches, FIRST_MEMBER + members), dtype=np.int64)
        self._losses = np.zeros((*self.counts.shape, len(self.metrics)))
        self._blend_losses = np.zeros_like(self._losses)  # on each contender's own rows

    def add(
        self,
        stretch: int,
        output: np.ndarray,
        tilted: np.ndarray,
        given: Answers,
        target: np.ndarray,
        right: np.ndarray,
    ) -> None:
        """Count the rows whose target is not NaN. Each of them has an output, and an answer.
        `tilted` is the output as any threshold decides it, and `right` is the panel's own."""
        scored = np.flatnonzero(~np.isnan(target))
        given = given.keep(~np.isnan(target)[given.rows])
        rows = given.rows
        totals = np.stack([np.bincount(rows, own, len(target)) for own in given.values], axis=1)
        average = totals[scored] / given.counts[scored, None]
        # One line for each row and contender that has a say on it.
        values = np.concatenate([output.reshape(len(target), -1)[scored], average, given.values.T])
        values = values.reshape(-1, *output.shape[1:])
        rows = np.r_[scored, scored, rows]
        who = np.r_[np.repeat([BLEND, AVERAGE], len(scored)), FIRST_MEMBER + given.who]
        size = self.counts.shape[1]
        self.counts[stretch] += np.bincount(who, None, size)
        blend_losses = np.zeros(len(target))
        for j, function in enumerate(self._functions):
            with np.errstate(over="ignore"):
                losses = function(credited(target[rows], right[rows], values), values)
                if function is zero_one and tilted is not output:
                    losses[: len(scored)] = zero_one(target[scored], tilted[scored])
                blend_losses[scored] = losses[: len(scored)]
                self._losses[stretch, :, j] += np.bincount(who, losses, size)
                self._blend_losses[stretch, :, j] += np.bincount(who, blend_losses[rows], size)

    def overall(self, metric: str) -> np.ndarray:
        """Each contender's score on the rows that it answered."""
        return _mean(metric, self._sums(metric).sum(axis=0), self.counts.sum(axis=0))

    def over_time(self, metric: str, starts: np.ndarray) -> np.ndarray:
        """`(runs, contenders)`, for the runs of stretches that begin at `starts`."""
        sums, counts = (np.add.reduceat(a, starts) for a in (self._sums(metric), self.counts))
        return _mean(metric, sums, counts)

    def duel(self, metric: str) -> Duel:
        """Against the best member among those that answered a fair part of the rows."""
        counts = self.counts.sum(axis=0)[FIRST_MEMBER:]
        eligible = np.flatnonzero(counts >= counts.max() / 2)
        member = int(eligible[self.overall(metric)[FIRST_MEMBER + eligible].argmin()])
        at = (slice(None), FIRST_MEMBER + member, self.metrics.index(metric))
        ours, theirs, rows = self._blend_losses[at], self._losses[at], counts[member]
        return Duel(
            member,
            int(rows),
            float(_mean(metric, ours.sum(), rows)),
            float(_mean(metric, theirs.sum(), rows)),
            _p_value(ours, theirs),
        )

    def _sums(self, metric: str) -> np.ndarray:
        return self._losses[..., self.metrics.index(metric)]


def _mean(metric: str, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        means = sums / counts
    return np.sqrt(means) if metric in ROOTED else means


def _p_value(ours: np.ndarray, theirs: np.ndarray) -> float:
    """A paired t-test on long blocks of rows, since neighbours are seldom independent."""
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        blocks = np.array_split(ours - theirs, min(BLOCKS, len(ours)))
        gaps = np.array([block.sum() for block in blocks])
        if len(gaps) < 2 or np.isclose(ours.sum(), theirs.sum(), rtol=1e-6, atol=0):
            return 1.0
        t = abs(gaps.mean()) / gaps.std(ddof=1) * np.sqrt(len(gaps))
        # An infinite loss, which gives NaN, leaves no doubt.
        return 0.0 if np.isnan(t) else float(2 * special.stdtr(len(gaps) - 1, -t))
