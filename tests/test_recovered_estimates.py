"""Labels from a member's fault stay in the window long after it has recovered."""

import numpy as np
import pytest
from priced import classes

from consensa import BlendClassifier


def test_estimates_stay_right_after_a_member_recovers():
    live = BlendClassifier().fit(*classes(2000)).live()
    new, y = classes(9000, seed=1)
    new["dear"][500:6000] = np.roll(new["dear"][500:6000], 1, axis=0)
    predicted = []
    for rows in np.arange(9000).reshape(-1, 100):
        predicted.append(live.predict({name: own[rows] for name, own in new.items()}))
        live.learn({name: own[rows[:10]] for name, own in new.items()}, y[rows[:10]])
    assert live.health()["dear"].status == "healthy"
    estimated = dict(live.performance().select("member", "estimated").iter_rows())
    said = {None: np.concatenate(predicted)} | {name: own.argmax(1) for name, own in new.items()}
    for name, labels in said.items():
        assert estimated[name] == pytest.approx(np.mean((labels != y)[-1000:]), abs=0.03)
