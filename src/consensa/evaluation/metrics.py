"""The metrics, each as a loss: zero is perfect, and NaN means that the rows cannot tell.

A target is `(rows,)`, numbers or class indexes; an output is `(rows,)` or `(rows, classes)`.
scikit-learn's versions check their input on every call, which costs more than the arithmetic
in the tens of thousands of calls that a large comparison makes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from consensa import losses
from consensa.errors import InputError

Loss = Callable[[np.ndarray, np.ndarray], float]


def _mean_of(loss: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Loss:
    return lambda target, output: float(loss(target, output).mean())


log_loss = _mean_of(losses.log_loss)
brier = _mean_of(losses.brier)
error = _mean_of(losses.zero_one)
mae = _mean_of(losses.absolute_error)


def balanced_error(target: np.ndarray, output: np.ndarray) -> float:
    counts = np.bincount(target)
    misses = np.bincount(target, weights=losses.zero_one(target, output))
    return float(np.mean(misses[counts > 0] / counts[counts > 0]))


def area_over_roc(target: np.ndarray, output: np.ndarray) -> float:
    """1 - AUC by the rank-sum formula, averaged over the classes present, each against the rest."""
    present, counts = np.unique(target, return_counts=True)
    if len(present) < 2:
        return np.nan
    rank_sums = (rankdata(output[:, present], axis=0) * (target[:, None] == present)).sum(axis=0)
    areas = (rank_sums - counts * (counts + 1) / 2) / (counts * (len(target) - counts))
    return float(1 - areas.mean())


def rmse(target: np.ndarray, output: np.ndarray) -> float:
    return float(np.sqrt(losses.squared_error(target, output).mean()))


@dataclass(frozen=True)
class Metric:
    name: str
    loss: Loss
    for_classes: bool = True
    higher_is_better: bool = False

    def score(self, loss: Any) -> Any:
        """A loss in the metric's own terms."""
        return 1 - loss if self.higher_is_better else loss


METRICS = {
    metric.name: metric
    for metric in (
        Metric("log_loss", log_loss),
        Metric("brier", brier),
        Metric("error", error),
        Metric("accuracy", error, higher_is_better=True),
        Metric("balanced_accuracy", balanced_error, higher_is_better=True),
        Metric("auc", area_over_roc, higher_is_better=True),
        Metric("rmse", rmse, for_classes=False),
        Metric("mae", mae, for_classes=False),
    )
}


def find_metric(name: str, *, classify: bool) -> Metric:
    usable = [key for key, metric in METRICS.items() if metric.for_classes == classify]
    if name not in usable:
        kind = "classes" if classify else "numbers"
        raise InputError(f"{name!r} is not a metric for {kind}. Use one of: {', '.join(usable)}.")
    return METRICS[name]
