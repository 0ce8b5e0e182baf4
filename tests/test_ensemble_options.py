"""What an ensemble hands to its blend: the loss, trust, warn mode, intervals and label weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from consensa import EnsembleRegressor, InputError

RNG = np.random.default_rng(0)
ALL_X = RNG.normal(size=(3000, 2))
ALL_Y = ALL_X @ [3, 1] + RNG.normal(size=3000)
X, NEW = np.split(ALL_X, 2)
Y, NEW_Y = np.split(ALL_Y, 2)
MEMBERS = [
    ("linear", LinearRegression()),
    ("ridge", Ridge(100)),
    ("near", KNeighborsRegressor(10)),
    ("far", KNeighborsRegressor(30)),
]

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def fitted(**options):
    return EnsembleRegressor(MEMBERS, cv=3, **options).fit(X, Y)


def broken(**options):
    model = fitted(**options)
    model.named_estimators_["linear"].coef_ = np.array([0.0, -3.0])
    return model


def outputs_of(model, rows):
    return {name: member.predict(rows) for name, member in model.named_estimators_.items()}


def test_a_quantile():
    predicted = fitted(loss="quantile", quantile=0.9).predict(NEW)
    assert np.mean(predicted >= NEW_Y) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("options", [{"loss": "hinge"}, {"self_correct": "loudly"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match="hinge|loudly"):
        fitted(**options)


@pytest.mark.parametrize("level", [50, 90])
def test_intervals_hold_their_share_of_the_truth(level):
    model = fitted()
    bounds = model.predict_interval(NEW, level)
    inside = (bounds[:, 0] <= NEW_Y) & (bounds[:, 1] >= NEW_Y)
    assert 100 * inside.mean() == pytest.approx(level, abs=4)
    assert_allclose(model.predict_interval(NEW[-1:], level), bounds[-1:])
    expected = model.blend_.live().predict_interval(outputs_of(model, NEW), level)
    assert_array_equal(model.live().predict_interval(NEW, level), expected)


def test_warn_mode_reports_but_answers_as_without_self_correction():
    model = broken(self_correct="warn")
    plain = broken(self_correct=False).predict(NEW)
    live = model.live()
    assert_allclose(model.predict(NEW), plain, atol=1e-6)
    assert_allclose(live.predict(NEW), plain, atol=1e-6)
    assert live.health()["linear"].status != "healthy"


@pytest.mark.parametrize("trusted", [None, ["linear"]])
def test_a_trusted_member_stays_in_use(trusted):
    live = broken(trusted=trusted).live()
    live.predict(NEW)
    assert (live.health()["linear"].status == "excluded") == (trusted is None)


def test_late_labels_take_weights():
    model = fitted()
    weights = np.where(np.arange(300) % 2, 9.0, 1.0)
    labels = NEW_Y[:300] + np.where(weights > 1, 2, -2)
    blend = model.blend_.live().learn(outputs_of(model, NEW[:300]), labels, weights)
    got = model.live().learn(NEW[:300], labels, sample_weight=weights).predict(NEW)
    assert_array_equal(got, blend.predict(outputs_of(model, NEW)))
    assert got.mean() > model.live().learn(NEW[:300], labels).predict(NEW).mean() + 0.2
