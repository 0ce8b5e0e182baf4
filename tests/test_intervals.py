"""Prediction intervals, against data whose error law is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pages import run
from scipy.stats import norm

import consensa
from consensa import BlendRegressor, InputError

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def even(rng, rows, noise=1.0):
    signal = rng.normal(0, 10, rows)
    outputs = signal[:, None] + rng.normal(size=(rows, 5)) * [0.5, 2, 2, 2, 3]
    return outputs, signal + noise * rng.normal(size=rows)


def hard_rows(rng, rows):
    signal, size = rng.normal(280, 10, rows), rng.lognormal(0, 0.8, rows)
    outputs = signal[:, None] + size[:, None] * rng.normal(size=(rows, 6))
    return outputs, signal + size * rng.normal(size=rows)


def many_sizes(rng, rows):
    size = rng.lognormal(4, 3, rows)
    return size[:, None] * rng.lognormal(0, 0.15, (rows, 4)), size * rng.lognormal(0, 0.3, rows)


def skewed(rng, rows):
    signal = rng.normal(0, 5, rows)
    return signal[:, None] + rng.normal(size=(rows, 3)), signal + rng.lognormal(0, 1, rows)


def gappy(rng, rows, members=8, answered=0.4):
    signal = rng.normal(0, 10, rows)
    outputs = signal[:, None] + rng.normal(0, 3, (rows, members))
    silent = rng.random(outputs.shape) > answered
    silent[np.arange(rows), rng.integers(members, size=rows)] = False
    return np.where(silent, np.nan, outputs), signal


def crowd(rng, rows):
    return gappy(rng, rows, members=60, answered=0.04)


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.parametrize("method", ["auto", "mean", "best"])
@pytest.mark.parametrize("source", [even, hard_rows, many_sizes, skewed, gappy, crowd])
def test_every_level_covers_what_it_says(source, method):
    rng = np.random.default_rng(0)
    blend, (new, y) = BlendRegressor(method).fit(*source(rng, 4000)), source(rng, 6000)
    inner = None
    for level, slack in ((50, 0.035), (90, 0.02), (99, 0.008)):
        bounds = blend.predict_interval(new, level=level)
        assert covered(bounds, y).mean() == pytest.approx(level / 100, abs=slack)
        if inner is not None:
            assert (bounds[:, 0] <= inner[:, 0]).all() and (inner[:, 1] <= bounds[:, 1]).all()
        inner = bounds


def test_the_width_is_that_of_the_true_law():
    rng = np.random.default_rng(0)
    bounds = BlendRegressor().fit(*even(rng, 6000)).predict_interval(even(rng, 2000)[0])
    deviation = np.sqrt(1 + 1 / np.sum(np.array([0.5, 2, 2, 2, 3]) ** -2.0))
    assert np.median(np.diff(bounds)) == pytest.approx(2 * norm.ppf(0.95) * deviation, rel=0.05)


@pytest.mark.parametrize("source", [hard_rows, many_sizes, gappy])
def test_easy_and_hard_rows_are_covered_alike(source):
    rng = np.random.default_rng(1)
    blend, (new, y) = BlendRegressor("mean").fit(*source(rng, 4000)), source(rng, 8000)
    bounds = blend.predict_interval(new)
    quarters = np.array_split(np.argsort(np.diff(bounds)[:, 0]), 4)
    assert np.diff(bounds[quarters[-1]]).mean() > 1.4 * np.diff(bounds[quarters[0]]).mean()
    for rows in quarters:
        assert covered(bounds[rows], y[rows]).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("rows", [12, 40, 150])
def test_few_rows_do_not_make_intervals_too_narrow(rows):
    rng = np.random.default_rng(0)
    new, y = even(rng, 500)
    blends = (BlendRegressor().fit(*even(rng, rows)) for _ in range(30))
    assert 0.87 < np.mean([covered(each.predict_interval(new), y) for each in blends]) < 0.97


@pytest.mark.parametrize("out", [[0], [0, 1], [0, 1, 2, 3]])
def test_intervals_widen_when_members_are_out(out):
    rng = np.random.default_rng(0)
    blend, (new, y) = BlendRegressor().fit(*even(rng, 4000)), even(rng, 4000)
    whole = blend.predict_interval(new)
    new[:, out] = np.nan
    bounds = blend.predict_interval(new)
    assert np.diff(bounds).mean() > 1.2 * np.diff(whole).mean()
    assert covered(bounds, y).mean() == pytest.approx(0.9, abs=0.04)


def test_bounds_keep_to_zero_where_the_labels_do():
    rng = np.random.default_rng(0)
    rate = rng.gamma(0.5, 2, 3000)
    outputs = rate[:, None] * rng.lognormal(0, 0.3, (3000, 4))
    assert BlendRegressor().fit(outputs, rng.poisson(rate)).predict_interval(outputs).min() == 0


@pytest.mark.parametrize("noise", [0.1, 5])
def test_late_labels_are_followed_in_any_batches_and_through_a_file(noise, tmp_path):
    rng = np.random.default_rng(0)
    blend, (new, y) = BlendRegressor().fit(*even(rng, 2000)), even(rng, 5000, noise)
    whole, cut = blend.live().learn(new[:2000], y[:2000]), blend.live()
    for rows in np.array_split(np.arange(2000), 7):
        cut.learn(new[rows], y[rows]).save(tmp_path / "state")
        cut = consensa.load(tmp_path / "state")
    bounds = whole.predict_interval(new[2000:])
    assert_allclose(cut.predict_interval(new[2000:]), bounds, rtol=1e-5, atol=1e-5)
    assert covered(bounds, y[2000:]).mean() == pytest.approx(0.9, abs=0.035)
    assert abs(covered(blend.predict_interval(new), y).mean() - 0.9) > 0.08


def test_one_call_gives_predictions_and_bounds_and_counts_rows_once(tmp_path):
    rng = np.random.default_rng(0)
    blend, new = BlendRegressor(on_empty="missing").fit(*even(rng, 500)), even(rng, 50)[0]
    new[7] = np.nan
    blend.save(tmp_path / "blend")
    live = consensa.load(tmp_path / "blend").live()
    predictions, bounds = live.predict_with_intervals(new, [80, 95])
    assert live.rows == 50 and np.isnan(bounds[:, 7]).all()
    assert_array_equal(predictions, blend.predict(new))
    assert_allclose(bounds[1], blend.predict_interval(new, 95))


def test_members_that_are_always_right_give_intervals_without_width():
    y = np.arange(100.0)
    outputs = np.c_[y, y, y]
    assert_allclose(
        BlendRegressor("mean").fit(outputs, y).predict_interval(outputs), np.c_[y, y], atol=1e-6
    )


@pytest.mark.parametrize("level", [0.9, 1, 100, -5, "90", None, np.nan])
def test_a_level_is_a_percentage(level):
    outputs, y = even(np.random.default_rng(0), 50)
    with pytest.raises(InputError, match="percentage"):
        BlendRegressor().fit(outputs, y).predict_interval(outputs, level)


def test_intervals_need_labels():
    outputs, _ = even(np.random.default_rng(0), 50)
    with pytest.raises(InputError, match="labels"):
        BlendRegressor().fit(outputs).predict_interval(outputs)


def test_the_page_on_intervals():
    names = run("intervals.md")
    bounds = np.c_[names["low"], names["high"]]
    assert covered(bounds, names["truth"]).mean() == pytest.approx(0.9, abs=0.02)


def test_intervals_cover_while_the_members_are_in_dispute(monkeypatch):
    """Half of the members answer for the row before, so each half agrees with itself."""
    rng = np.random.default_rng(0)
    y = rng.normal(0, 10, 3000)
    X = y[:, None] + rng.normal(size=(3000, 4))
    blend = BlendRegressor().fit(X[:1500], y[:1500])
    X[1800:, :2] = X[1799:-1, :2].copy()
    bounds = blend.predict_interval(X[1500:])[500:]
    assert covered(bounds, y[2000:]).mean() > 0.88
    monkeypatch.delattr("consensa.engine.intervals.BoundsRecorder.add_mixed")
    assert np.diff(bounds).mean() > 1.05 * np.diff(blend.predict_interval(X[1500:])[500:]).mean()
