"""The metrics, each as a loss: zero is perfect, and NaN means that the rows cannot tell.

A target is `(rows,)`, numbers or class indexes; an output is `(rows,)` or `(rows, classes)`; and
`counts` says how many rows each stands for. scikit-learn's versions check their input on every
call, which costs more than the arithmetic in the thousands of calls of a large comparison.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from consensa import losses
from consensa.errors import InputError
from consensa.losses import Loss
from consensa.panel import Task

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _mean_of(loss: RowLoss, power: float = 1) -> Measure:
    return lambda target, output, counts: float(
        (loss(target, output) @ counts / counts.sum()) ** power
    )


def _balanced_error(target: np.ndarray, output: np.ndarray, counts: np.ndarray) -> float:
    totals = np.bincount(target, counts)
    misses = np.bincount(target, counts * losses.zero_one(target, output))
    return float(np.mean(misses[totals > 0] / totals[totals > 0]))


def _of_counts(share: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[Any, Any]]) -> Measure:
    """One less a score that `share` gives as a fraction, from each class's number of hits, of
    truths and of answers.

    With two classes the second is the positive one. More are averaged over those that occur as a
    truth or an answer, as in scikit-learn's "macro". A class that is never answered has a precision
    of zero.
    """

    def measure(target: np.ndarray, output: np.ndarray, counts: np.ndarray) -> float:
        classes, answer = output.shape[1], output.argmax(1)
        hits = np.bincount(target, counts * (answer == target), classes)
        truths, answers = (np.bincount(each, counts, classes) for each in (target, answer))
        scored = truths + answers > 0
        scored[0] &= classes > 2
        if not scored.any():
            return np.nan
        part, whole = share(hits[scored], truths[scored], answers[scored])
        return float(1 - np.mean(part / np.where(whole > 0, whole, 1)))

    return measure


_PRECISION = _of_counts(lambda hits, truths, answers: (hits, answers))
_RECALL = _of_counts(lambda hits, truths, answers: (hits, truths))
_F1 = _of_counts(lambda hits, truths, answers: (2 * hits, truths + answers))


def _area_over_roc(target: np.ndarray, output: np.ndarray, counts: np.ndarray) -> float:
    """1 - AUC, averaged over the classes present, each against the rest. A tie counts half."""
    present = np.unique(target)
    if len(present) < 2:
        return np.nan
    areas = []
    for c in present:
        ranks = np.unique(output[:, c], return_inverse=True)[1]
        own = np.bincount(ranks, counts * (target == c))
        others = np.bincount(ranks, counts * (target != c))
        areas.append(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))
    return float(1 - np.mean(areas))


@dataclass(frozen=True)
class Metric:
    """`loss(target, output, counts)` is lower for better outputs, whatever the metric."""

    name: str
    loss: Measure
    higher_is_better: bool = False
    smooth: bool = True  # counts of errors tie too often to steer a search
    needs_two_classes: bool = False  # among the rows that it is taken on

    def score(self, loss: Any) -> Any:
        """A loss in the metric's own terms."""
        return 1 - loss if self.higher_is_better else loss


BRIER = Metric("brier", _mean_of(losses.brier))
_FOR_CLASSES = (
    Metric("log_loss", _mean_of(losses.log_loss)),
    BRIER,
    Metric("error", _mean_of(losses.zero_one), smooth=False),
    Metric("accuracy", _mean_of(losses.zero_one), higher_is_better=True, smooth=False),
    Metric("balanced_accuracy", _balanced_error, higher_is_better=True, smooth=False),
    Metric("auc", _area_over_roc, higher_is_better=True, smooth=False, needs_two_classes=True),
    Metric("f1", _F1, higher_is_better=True, smooth=False, needs_two_classes=True),
    Metric("precision", _PRECISION, higher_is_better=True, smooth=False, needs_two_classes=True),
    Metric("recall", _RECALL, higher_is_better=True, smooth=False, needs_two_classes=True),
)
_FOR_NUMBERS = (
    Metric("rmse", _mean_of(losses.squared_error, 1 / 2)),
    Metric("mae", _mean_of(losses.absolute_error)),
    Metric("rmsle", _mean_of(losses.squared_log_error, 1 / 2)),
)
METRIC_OF_LOSS = {
    "squared_error": "rmse",
    "absolute_error": "mae",
    "squared_log_error": "rmsle",
    "quantile": "pinball",
}


def usable(task: Task, loss: Loss) -> dict[str, Metric]:
    metrics = _FOR_CLASSES if task is Task.CLASSIFICATION else _FOR_NUMBERS
    by_name = {metric.name: metric for metric in metrics}
    if loss.quantile is not None:
        by_name["pinball"] = Metric("pinball", _mean_of(loss))
    return by_name


def find_metric(name: str, task: Task, loss: Loss) -> Metric:
    metrics = usable(task, loss)
    if name not in metrics:
        kind = "classes" if task is Task.CLASSIFICATION else "numbers"
        raise InputError(f"{name!r} is not a metric for {kind}. Use one of: {', '.join(metrics)}.")
    return metrics[name]
