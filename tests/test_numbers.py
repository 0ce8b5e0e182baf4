"""What holds for blends of numbers, on generated rows of many sizes and shapes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pages import run
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, mean_squared_log_error

import consensa
from consensa import BlendRegressor

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")

draw = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/shapes.py"))["draw"]
METHODS = [name for name, method in consensa.methods.NAMES.items() if method.takes_numbers]
DEFAULTS = [("auto", True), ("consensus", True), ("auto", False)]
EVERY_FIT = [(name, True) for name in METHODS] + [("auto", False)]
LOSSES = {
    "absolute_error": ({}, mean_absolute_error),
    "squared_log_error": ({}, mean_squared_log_error),
    "quantile": ({"quantile": 0.9}, lambda y, found: mean_pinball_loss(y, found, alpha=0.9)),
}


def fit(X, y, method="auto", labelled=True, **options):
    return BlendRegressor(method, self_correct=False, **options).fit(X, y if labelled else None)


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def over_plain(found, X, loss):
    return loss(found) / min(loss(np.nanmean(X, 1)), loss(np.nanmedian(X, 1)))


@pytest.mark.parametrize(("method", "labelled"), DEFAULTS)
@pytest.mark.parametrize(
    "shape", ["sizes", "both signs", "many zeros", "heavy tails", "weak signal", "crowd"]
)
def test_the_plain_rule_is_the_floor(shape, method, labelled):
    new, truth, size = draw(shape, 4000, seed=9)
    ratios = []
    for seed, rows in enumerate((60, 300, 1500)):
        found = fit(*draw(shape, rows, seed)[:2], method, labelled).predict(new)
        ratios.append(over_plain(found, new, lambda each: rmse((each - truth) / size)))
    assert np.mean(ratios) < 1.03


@pytest.mark.parametrize(("method", "labelled"), EVERY_FIT)
@pytest.mark.parametrize("shape", ["sizes", "many zeros"])
def test_nothing_negative_comes_of_what_is_not(shape, method, labelled):
    X, y, _ = draw(shape, 500)
    live = fit(X + 2, y, method, labelled).live()  # which calls for a negative offset
    new, truth, _ = draw(shape, 500, seed=1)
    new[np.random.default_rng(0).random(new.shape) < 0.3] = 0
    assert live.predict(new).min() >= 0
    assert live.learn(new + 2, truth).predict(new).min() >= 0


@pytest.mark.parametrize("shape", ["sizes", "crowd"])
def test_a_negative_label_allows_negative_results(shape):
    X, y, _ = draw(shape, 800)
    X, y = np.log1p(X), np.log1p(y)
    assert fit(X, y - 3).predict(X).min() < -1


@pytest.mark.parametrize(("method", "labelled"), DEFAULTS)
@pytest.mark.parametrize("shape", ["sizes", "crowd"])
def test_a_small_row_is_not_moved_by_what_large_ones_taught(shape, method, labelled):
    X, y, size = draw(shape, 3000)
    large = size > 500
    fitted = fit(X[large], y[large] + 100, method, labelled)
    small = X[size < 5]
    assert_allclose(fitted.predict(small), np.nanmean(small, 1), rtol=0.6)
    assert_array_equal(fitted.predict(0 * small), 0)


@pytest.mark.parametrize(("method", "labelled"), EVERY_FIT)
def test_a_change_of_units_changes_nothing_else(method, labelled):
    X, y, _ = draw("sizes", 300)
    found = fit(X * 1e-6, y * 1e-6, method, labelled).predict(X * 1e-6)
    assert_allclose(found * 1e6, fit(X, y, method, labelled).predict(X), rtol=1e-4)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("shape", "scale", "shift"), [("sizes", 1000, 0), ("heavy tails", 1.8, 32), ("sizes", -1, 0)]
)
def test_a_member_in_other_units_is_put_to_use(labelled, shape, scale, shift):
    (X, y, _), (new, truth, size) = draw(shape, 500), draw(shape, 2000, seed=1)
    plain = fit(X, y, labelled=labelled).predict(new)
    for answers in (X, new):
        answers[:, 0] = scale * answers[:, 0] + shift
    fitted = fit(X, y, labelled=labelled)
    assert rmse((fitted.predict(new) - truth) / size) < 1.03 * rmse((plain - truth) / size)
    assert "converted" in fitted.method_.choice_.chosen


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("rows", [15, 40])
def test_a_member_far_ahead_is_followed_from_few_rows(rows, loss):
    ratios = []
    for rng in map(np.random.default_rng, range(6)):
        y = rng.normal(50, 10, 1000)
        X = y[:, None] + rng.normal(0, [1, 6, 6, 6, 6], (1000, 5))
        X[:, 1:] += rng.normal(0, 5, (1000, 1))
        found = fit(X[:rows], y[:rows], loss=loss).predict(X)
        ratios.append(rmse(found - y) / rmse(X[:, 0] - y))
    assert np.mean(ratios) < 1.03


@pytest.mark.parametrize("method", ["auto", "greedy", "best"])
@pytest.mark.parametrize("height", [60, 2000])
def test_spikes_that_one_member_gets_right_are_kept(method, height):
    rng = np.random.default_rng(0)
    usual = rng.normal(100, 20, 6000)
    y = usual + (rng.random(6000) < 0.01) * height * rng.uniform(0.5, 1.5, 6000)
    X = np.c_[y, usual, usual, usual, usual] + rng.normal(0, 4, (6000, 5))
    found = BlendRegressor(method).fit(X[:3000], y[:3000]).predict(X[3000:])
    assert rmse(found - y[3000:]) < 1.03 * rmse(X[:, 0] - y)


def test_a_bias_is_corrected_if_steady_and_not_if_it_comes_and_goes():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 10, 1600)
    X = y[:, None] + rng.normal(0, 2, (1600, 4))
    assert np.mean(fit(X + 3, y).predict(X + 3) - y) == pytest.approx(0, abs=0.1)
    wandering = 3 + 3 * np.sin(np.arange(1600) / 170)[:, None]
    assert rmse(fit(X + wandering, y).predict(X) - y) < 1.1 * rmse(X.mean(1) - y)


def test_the_choice_tells_the_gain_on_new_rows():
    rng = np.random.default_rng(0)
    y = rng.normal(size=8000)
    X = y[:, None] + rng.normal(0, [0.3, 0.5, 0.6, 0.8], (8000, 4))
    fitted = fit(X[:4000], y[:4000])
    gain = 1 - over_plain(fitted.predict(X[4000:]), X[4000:], lambda p: rmse(p - y[4000:]) ** 2)
    assert fitted.method_.choice_.gain == pytest.approx(gain, abs=0.04)
    assert fit(X, y, labelled=False).method_.choice_.gain is None


def test_a_few_labels_do_not_undo_what_many_unlabelled_rows_show():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    X = y[:, None] + rng.normal(0, [0.2, 0.3, 0.6, 0.8, 1], (2000, 5))
    few = np.where(np.arange(2000) < 4, y, np.nan)
    assert rmse(fit(X, few).predict(X) - y) < 1.05 * rmse(fit(X, y, labelled=False).predict(X) - y)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_is_fitted_as_well_as_by_quantile_regression(level):
    rng = np.random.default_rng(0)
    centre = rng.normal(100, 20, 4000)
    X = centre[:, None] + rng.normal(0, [2, 4, 6], (4000, 3))
    y = centre + rng.exponential(10, 4000)
    ours = fit(X[:600], y[:600], loss="quantile", quantile=level)
    peer = QuantileRegressor(quantile=level, alpha=0).fit(X[:600], y[:600])
    losses = [mean_pinball_loss(y[600:], m.predict(X[600:]), alpha=level) for m in (ours, peer)]
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("method", ["auto", "consensus"])
@pytest.mark.parametrize("shape", ["sizes", "both signs", "crowd"])
def test_a_quantile_holds_on_small_rows_and_large(shape, method):
    fitted = fit(*draw(shape, 2000)[:2], method, loss="quantile", quantile=0.9)
    new, truth, size = draw(shape, 4000, seed=1)
    below = truth < fitted.predict(new)
    for half in (size < np.median(size), size > np.median(size)):
        assert below[half].mean() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("shape", ["sizes", "crowd"])
def test_a_stream_learns_its_quantile(shape):
    X, y, _ = draw(shape, 3000)
    live = fit(X, y, labelled=False, loss="quantile", quantile=0.8).live()
    for rows in np.split(np.arange(3000), 30):
        live.learn(X[rows], y[rows])
    new, truth, _ = draw(shape, 3000, seed=1)
    assert np.mean(truth < live.predict(new)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("method", ["auto", "greedy", "best"])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_is_served_in_fit_and_learn_and_after_saving(loss, method, tmp_path):
    """The members forecast the mean, the median, the log-mean and the 0.9 quantile."""
    options, score = LOSSES[loss]
    rng = np.random.default_rng(0)
    level = rng.uniform(50, 100, 4000)
    skewed = np.where(
        rng.random(4000) < 0.3, rng.lognormal(2.5, 0.2, 4000), rng.uniform(1, 2, 4000)
    )
    marks = (
        skewed.mean(),
        np.median(skewed),
        np.exp(np.log(skewed).mean()),
        np.quantile(skewed, 0.9),
    )
    X, y = level[:, None] * marks * rng.lognormal(0, 0.02, (4000, 4)), level * skewed
    lowest = min(score(y, answers) for answers in X.T)
    fitted = fit(X[:2000], y[:2000], method, loss=loss, **options)
    assert score(y, fitted.predict(X)) < 1.02 * lowest < score(y, fit(X, y, method).predict(X))
    fitted.live().save(tmp_path / "state")
    restored = consensa.load(tmp_path / "state")
    assert_array_equal(restored.predict(X), fitted.predict(X))
    assert score(y, restored.learn(X[2000:], y[2000:]).predict(X)) < 1.05 * lowest


@pytest.mark.parametrize("method", ["auto", "greedy", "best"])
def test_the_weights_of_labels_count_in_learning(method):
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    first = rng.random(3000) < 0.7  # the rows on which the first member is the good one
    X = y[:, None] + rng.normal(size=(3000, 2)) * np.where(first[:, None], [0.1, 0.5], [0.5, 0.1])
    fitted = fit(X[:100], y[:100], method)
    plain = fitted.live().learn(X, y).method_.weights_
    weighted = fitted.live().learn(X, y, sample_weight=np.where(first, 1, 10)).method_.weights_
    assert plain[0] > 0.6 > 0.4 > weighted[0]


@pytest.mark.parametrize("method", ["auto", "greedy", "best"])
def test_a_negative_label_has_no_logarithm(method):
    X, y, _ = draw("sizes", 50)
    with pytest.raises(consensa.InputError, match="labels of 0 or more"):
        fit(X, y - 10, method, loss="squared_log_error")
    live = fit(X, y, method, loss="squared_log_error").live()
    before = live.predict(X)
    with pytest.raises(consensa.InputError, match="labels of 0 or more"):
        live.learn(X, y - 10)
    assert_array_equal(live.predict(X), before)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "squared_log_error"])
@pytest.mark.parametrize(("method", "labelled"), DEFAULTS)
def test_degenerate_rows_give_finite_results(method, labelled, loss):
    X, y, _ = draw("sizes", 40)
    crowd, truth, _ = draw("crowd", 40)
    cases = [
        (X[:1], y[:1]),
        (X[:2, :1], y[:2]),
        (X[:9], y[:9]),
        (0 * X, 0 * y),
        (0 * X, y),
        (X, 0 * y),
        (0 * X + 7, 0 * y + 7),
        (np.c_[y, y, y], y),
        (np.c_[X, np.full(40, np.nan)], y),
        (X * 1e60, y * 1e60),
        (X * 1e-60, y * 1e-60),
        (X, np.where(np.arange(40) < 1, y, np.nan)),
        (crowd[:1], truth[:1]),
        (0 * crowd, 0 * truth),
        (crowd, np.where(np.arange(40) < 2, truth, np.nan)),
    ]
    for answers, labels in cases:
        live = fit(answers, labels, method, labelled, loss=loss).live()
        assert np.isfinite(live.predict(answers)).all()
        assert np.isfinite(live.learn(answers, labels).predict(answers)).all()


def test_the_page_on_numbers():
    names = run("numbers.md")
    assert names["blend"].method_.choice_.gain > 0.3
    assert names["enough"].mean() == pytest.approx(0.9, abs=0.02)


def _censored(rng, rows, members):
    """A target that piles up at zero. Only the first member knows that it stops there."""
    latent = rng.normal(60, 45, rows)
    X = latent[:, None] + rng.normal(0, 4, (rows, members))
    X[:, 0] = X[:, 0].clip(0)
    return X, latent.clip(0)


def _as_crowd(rng, X):
    return np.where(rng.random(X.shape).argsort(1) < 3, X, np.nan) if X.shape[1] > 10 else X


@pytest.mark.parametrize("members", [3, 60])
def test_labels_that_pile_up_at_zero_bound_results_until_one_is_negative(members, tmp_path):
    rng = np.random.default_rng(0)
    X, y = _censored(rng, 1000, members)
    X = _as_crowd(rng, X)
    fit(X, y).live().save(tmp_path / "saved")
    live = consensa.load(tmp_path / "saved")
    assert live.predict(X).min() == live.predict_interval(X).min() == 0
    assert live.learn(X[:1], [-1.0]).predict(X).min() < 0
    assert fit(X[y > 0], y[y > 0]).predict(X).min() < 0


@pytest.mark.parametrize("members", [3, 60])
def test_labels_of_zero_and_one_bound_results_but_not_those_of_plain_counts(members):
    rng = np.random.default_rng(0)
    chance = rng.uniform(-0.2, 1.2, 1000)
    X = _as_crowd(rng, chance[:, None] + rng.normal(0, 0.05, (1000, members)))
    fitted = fit(X, 1.0 * (rng.random(1000) < chance))
    for found in (fitted.predict(X), fitted.predict_interval(X)):
        assert (found.min(), found.max()) == (0, 1)
    assert fitted.predict(X + 50).min() > 30


@pytest.mark.parametrize(
    ("scale", "shift"), [(100, 0), (1.8, 32), (0.01, 0), (1, 500), (-1, 0), (2, 0)]
)
def test_a_crowd_is_fitted_to_labels_in_other_units(scale, shift):
    rng = np.random.default_rng(0)
    y = rng.normal(15, 8, 1500)
    X = _as_crowd(rng, y[:, None] + rng.normal(0, 4, (1500, 60)))
    found = fit(X[:700], scale * y[:700] + shift).predict(X[700:])
    assert rmse((found - shift) / scale - y[700:]) < 1.05 * rmse(np.nanmean(X, 1) - y)


def test_a_label_that_is_a_mistake_and_a_wild_member_move_nothing():
    rng = np.random.default_rng(0)
    y = rng.normal(50, 10, 1000)
    X = y[:, None] + rng.normal(0, [1, 2, 2, 3, 3], (1000, 5))
    marked = np.where(np.arange(1000) % 400, y, -9999)
    assert rmse(fit(X, marked).predict(X) - y) < 1.01 * rmse(fit(X, y).predict(X) - y)
    wild = np.c_[X, y + rng.normal(0, 300, 1000)]
    assert rmse(fit(wild, y, labelled=False).predict(wild) - y) < rmse(X.mean(1) - y)


def test_the_page_on_methods():
    assert run("methods.md")["blend"].method_.weights_.tolist() == [0.75, 0.25]


def test_a_quantile_holds_near_zero_where_errors_grow_only_slightly():
    rng = np.random.default_rng(0)
    centre = rng.normal(0, 3, 4000)
    y = centre + np.sqrt(1 + np.abs(centre) / 3) * rng.normal(size=4000)
    X = centre[:, None] + rng.normal(0, 0.2, (4000, 3))
    below = y < fit(X[:2000], y[:2000], loss="quantile", quantile=0.9).predict(X)
    assert below[np.abs(centre) < 2].mean() == pytest.approx(0.9, abs=0.04)
