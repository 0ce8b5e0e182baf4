"""The metrics that count answers, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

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
