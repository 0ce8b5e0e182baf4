"""A hundred members, on rows that come in long spells of one kind."""

import numpy as np
from numpy.testing import assert_array_equal

import consensa
from consensa.health import Monitor


def spells(rows=16_000, members=100, length=8_000):
    """In each spell other members are weak, and one class is far commoner."""
    rng = np.random.default_rng(0)
    spell = np.arange(rows) // length
    y = rng.random(rows) < np.where(spell % 2, 0.5, 0.001)
    weak = rng.random((spell.max() + 1, members)) < 0.2
    wrong = rng.random((rows, members)) < np.where(weak[spell], 0.4, 0.001)
    return (y[:, None] ^ wrong).astype(np.int8)


def test_the_fitting_rows_raise_no_alarm_however_long_their_spells():
    votes, changes = spells(), []
    votes[6_000:, :3] = 0  # callers that never call anything in one region
    consensa.BlendClassifier().fit(votes).live(lambda *change: changes.append(change)).predict(
        votes
    )
    assert changes == []


def test_many_incidents_at_once_do_not_depend_on_batches_or_a_restart(tmp_path):
    votes = spells(6_500, 80, 2_000)
    blend = consensa.BlendClassifier().fit(votes[:2_000])
    whole, cut, parts = blend.live(), blend.live(), []
    expected = whole.predict_proba(votes[2_000:4_500])
    assert sum(each.status != "healthy" for each in whole.health().values()) > 12
    for batch in np.array_split(votes[2_000:4_500], 3):
        parts.append(cut.predict_proba(batch))
        cut.save(tmp_path / "state")
        cut = consensa.load(tmp_path / "state")
    assert_array_equal(np.concatenate(parts), expected)
    assert cut.health() == whole.health()


def test_reviews_do_not_recur_on_every_row(monkeypatch):
    """On these sorted rows, a review blames a member whose own review clears it at once."""
    rng = np.random.default_rng(1305)
    members = rng.choice([5, 8, 12, 30])
    y = np.r_[rng.random(2_000) < 0.1, np.arange(2_000) < 1_000, rng.random(1_000) < 0.5]
    rates = rng.beta(0.5, 3, (members, 2))
    shared = rng.random((5_000, 3))[:, rng.integers(3, size=members)]
    wrong = (shared + rng.random((5_000, members))) / 2 < 1.3 * rates.T[y * 1]
    votes = (y[:, None] ^ wrong).astype(np.int8)
    reviews, review = [], Monitor._review
    monkeypatch.setattr(Monitor, "_review", lambda *case: reviews.append(review(*case)))
    consensa.BlendClassifier().fit(votes[:2_000]).live().predict(votes[2_000:])
    assert 0 < len(reviews) < 200
