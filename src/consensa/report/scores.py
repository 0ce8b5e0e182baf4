"""Losses of the blend, the plain average and each member, summed over stretches of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from consensa.losses import absolute_error, brier, log_loss, squared_error, zero_one

BLEND, AVERAGE, FIRST_MEMBER = 0, 1, 2
CLASS_METRICS = ("log-loss", "Brier score", "error rate")
NUMBER_METRICS = ("RMSE", "MAE")
CLASS_LOSSES = (log_loss, brier, zero_one)
NUMBER_LOSSES = (squared_error, absolute_error)
BLOCKS = 20


@dataclass(frozen=True)
class Duel:
    """The blend against one member, on the labelled rows that this member answered."""

    member: int
    rows: int
    ours: float
    theirs: float
    clear: bool


class Scores:
    """Sums by stretch and contender: the blend, the plain average, then the members."""

    def __init__(self, stretches: int, members: int, *, classify: bool) -> None:
        self.metrics = CLASS_METRICS if classify else NUMBER_METRICS
        self.counts = np.zeros((stretches, FIRST_MEMBER + members), dtype=np.int64)
        self._losses = np.zeros((*self.counts.shape, len(self.metrics)))
        self._blend_losses = np.zeros_like(self._losses)  # on each contender's own rows

    def add(self, stretch: int, output: np.ndarray, values: np.ndarray, target: np.ndarray) -> None:
        """Count rows that have a label and a blended output. `values` is as in `Panel.values`."""
        answered = ~np.isnan(values)
        average = np.where(answered, values, 0).sum(axis=1) / answered.sum(axis=1)
        contenders = np.concatenate([output[:, None], average[:, None], values], axis=1)
        with np.errstate(over="ignore"):
            losses = _row_losses(contenders, target)
            scored = ~np.isnan(losses[..., :1])
            self._losses[stretch] += np.where(scored, losses, 0).sum(axis=0)
            self._blend_losses[stretch] += np.where(scored, losses[:, [BLEND]], 0).sum(axis=0)
        self.counts[stretch] += scored[..., 0].sum(axis=0)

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
            _is_clear(ours, theirs),
        )

    def _sums(self, metric: str) -> np.ndarray:
        return self._losses[..., self.metrics.index(metric)]


def _row_losses(contenders: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`(rows, contenders, metrics)`, with NaN in the first metric where there is no answer."""
    each = NUMBER_LOSSES if contenders.ndim == 2 else CLASS_LOSSES
    return np.stack([loss(target[:, None], contenders) for loss in each], axis=-1)


def _mean(metric: str, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        means = sums / counts
    return np.sqrt(means) if metric == "RMSE" else means


def _is_clear(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """A paired t-test at 5%, on long blocks of rows, since neighbours are seldom independent."""
    with np.errstate(invalid="ignore", over="ignore"):
        blocks = np.array_split(ours - theirs, min(BLOCKS, len(ours)))
        gaps = np.array([block.sum() for block in blocks])
        if len(gaps) < 2 or np.isclose(ours.sum(), theirs.sum(), rtol=1e-6, atol=0):
            return False
        margin = special.stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(len(gaps))
        return not abs(gaps.mean()) <= margin  # an infinite loss, which gives NaN, is clear too
