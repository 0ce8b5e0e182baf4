"""Confidences and promises where hard labels are few, or few of their members are left."""

import numpy as np
import pytest

from consensa import BlendClassifier


def independent(rows, members, accuracy, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    wrong = rng.random((rows, members)) > accuracy
    return (y[:, None] + wrong * rng.integers(1, 3, wrong.shape)) % 3, y


@pytest.mark.parametrize("labels", [0, 100])
def test_the_last_of_many_members_is_about_as_sure_as_it_is_right(labels):
    gaps = []
    for seed in range(4):
        votes, y = independent(1000, 15, accuracy=0.7, seed=seed)
        blend = BlendClassifier().fit(*((votes[:labels], y[:labels]) if labels else (votes,)))
        for last in range(5):
            live = blend.live()
            for name in np.delete(blend.members_, last):
                live.retire(name)
            gaps.append(live.answer(votes).confidence.mean() - 0.7)
    assert abs(np.mean(gaps)) < 0.1


def test_a_promise_near_the_error_of_the_surest_rows_still_accepts_most():
    shares = []
    for seed in range(10):
        votes, y = independent(1400, 5, accuracy=0.8, seed=seed)
        y = np.where(np.arange(len(y)) % 20, y, (y + 1) % 3)  # errors that nobody can foresee
        answer = BlendClassifier(max_error_rate=0.1).fit(votes[:400], y[:400]).answer(votes[400:])
        shares.append(answer.accepted.mean())
    assert np.mean(np.greater(shares, 0.5)) >= 0.7, shares
