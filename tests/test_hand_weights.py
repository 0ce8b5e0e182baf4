"""Weights set by hand, and greedy selection by any metric."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

import consensa
from consensa import BlendClassifier, BlendRegressor, InputError
from consensa.methods import Greedy, Mean, Vote


@pytest.mark.parametrize(("members", "silent"), [(4, 0.2), (80, 0.95)])
def test_a_weighted_mean_is_numpys_over_those_who_answered(members, silent):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, members)), rng.uniform(0.1, 3, members)
    X[rng.random(X.shape) < silent] = np.nan
    X = X[~np.isnan(X).all(1)]
    blend = BlendRegressor(Mean(weights=weights), self_correct=False).fit(X)
    assert_allclose(blend.predict(X), np.ma.average(np.ma.masked_invalid(X), 1, weights))


@pytest.mark.parametrize(("members", "silent"), [(4, 0.0), (80, 0.95)])
def test_a_weighted_vote_counts_votes(members, silent):
    rng = np.random.default_rng(0)
    X, votes = rng.integers(3, size=(600, members)) * 1.0, rng.integers(1, 4, members)
    X[rng.random(X.shape) < silent] = np.nan
    X = X[~np.isnan(X).all(1)]
    counts = np.stack([(c == X) @ votes for c in range(3)], 1)
    blend = BlendClassifier(Vote(weights=votes), self_correct=False).fit(X)
    assert_allclose(blend.predict_proba(X), counts / counts.sum(1, keepdims=True))


def test_weights_by_name_are_saved_and_a_zero_is_a_last_resort(tmp_path):
    X = {"a": [1.0, np.nan], "b": [5.0, np.nan], "c": [9.0, 7.0]}
    weights = {"c": 0, "b": 3, "a": 1}
    blend = BlendRegressor(Mean(weights=weights), self_correct=False).fit(X)
    blend.save(tmp_path / "saved")
    for each in (blend, consensa.load(tmp_path / "saved"), pickle.loads(pickle.dumps(blend))):
        assert_array_equal(each.predict(X), [4, 7])
        assert clone(each).method.weights == weights


@pytest.mark.parametrize(
    ("weights", "problem"),
    [
        ([1, 2], "3 numbers"),
        ("abc", "3 numbers"),
        (2, "3 numbers"),
        ([1, -1, 2], "member 'b'"),
        ([1, 2, np.nan], "member 'c'"),
        ([1, "2", 3], "member 'b'"),
        ([0, 0, 0], "all weights"),
        ({"a": 1, "b": 1}, "member 'c'"),
        ({"a": 1, "b": 1, "c": 1, "d": 1}, "'d', which is no member"),
    ],
)
def test_bad_weights_are_refused(weights, problem):
    with pytest.raises(InputError, match=problem):
        BlendRegressor(Mean(weights=weights)).fit({name: [1.0, 2.5] for name in "abc"})


SCORES = {
    "f1": lambda y, p: metrics.f1_score(y, p > 0.5),
    "recall": lambda y, p: metrics.recall_score(y, p > 0.5),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5),
    "auc": metrics.roc_auc_score,
}


@pytest.mark.parametrize("metric", SCORES)
def test_greedy_optimises_its_metric_and_keeps_to_it(metric, tmp_path):
    """The calibrated member has the best log-loss, and the eager one finds the rare class."""
    rng = np.random.default_rng(0)
    z = rng.normal(-3, 1.5, 3000)
    y = (rng.logistic(size=3000) < z).astype(int)
    logits = {"calibrated": z + rng.normal(0, 0.5, 3000), "eager": 3 * (z + 1.5), "noise": z[::-1]}
    P = {name: 1 / (1 + np.exp(-np.outer(own, [-1, 1]))) for name, own in logits.items()}
    blend = BlendClassifier(Greedy(metric=metric), self_correct=False).fit(P, y)
    usual = BlendClassifier("greedy", self_correct=False).fit(P, y).predict_proba(P)[:, 1]
    found = blend.predict_proba(P)
    score = SCORES[metric](y, found[:, 1])
    assert score > SCORES[metric](y, usual)
    assert score >= max(SCORES[metric](y, own[:, 1]) for own in P.values()) - 1e-9
    blend.live().save(tmp_path / "saved")
    assert_array_equal(consensa.load(tmp_path / "saved").learn(P, y).predict_proba(P), found)


def test_greedy_takes_a_metric_for_numbers_and_refuses_one_for_classes():
    rng = np.random.default_rng(0)
    y = rng.exponential(size=500)
    X = rng.normal([1, np.log(2)], 0.01, (500, 2))  # the mean and the median
    for metric, best in (("mae", np.median(y)), ("rmse", min(y.mean(), 1))):
        found = BlendRegressor(Greedy(metric=metric)).fit(X, y).predict(X)
        assert found.mean() == pytest.approx(best, abs=0.03)
    with pytest.raises(InputError, match="not a metric for numbers"):
        BlendRegressor(Greedy(metric="f1")).fit(X, y)
