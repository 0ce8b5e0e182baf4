"""A hundred members, on rows that come in long spells of one kind."""

import numpy as np
from numpy.testing import assert_array_equal

import consensa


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
