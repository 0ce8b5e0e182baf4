"""The metrics that count answers, in `compare` and against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from consensa import compare
from consensa.losses import Loss
from consensa.metrics import find_metric
from consensa.panel import Task


@pytest.mark.parametrize("name", ["f1", "precision", "recall"])
@pytest.mark.parametrize("classes", [2, 5])
def test_scores_are_those_of_scikit_learn(name, classes):
    rng, metric = np.random.default_rng(0), find_metric(name, Task.CLASSIFICATION, Loss())
    for rows in (6, 200):  # the few rows leave out some classes
        y, output = rng.integers(classes, size=rows), rng.random((rows, classes))
        counts = rng.uniform(0.5, 2, rows)
        expected = getattr(metrics, f"{name}_score")(
            y,
            output.argmax(1),
            average="binary" if classes == 2 else "macro",
            sample_weight=counts,
            zero_division=0,
        )
        assert metric.score(metric.loss(y, output, counts)) == pytest.approx(expected)


def test_compare_scores_f1_only_on_folds_that_hold_the_rare_class():
    rng = np.random.default_rng(0)
    y = (np.arange(200) % 67 == 0).astype(int)
    scores = {"right": 0.1 + 0.8 * y, "noise": rng.uniform(0.1, 0.6, 200)}
    P = {name: np.c_[1 - own, own] for name, own in scores.items()}
    result = compare(P, y, methods=["mean"], metric="f1", repeats=1)
    assert result.folds == 3
    assert dict(result.scores["name", "mean"].iter_rows())["right"] == 1
