"""The latent models, on data simulated from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulate import blend, loss, members, predict
from sklearn.decomposition import FactorAnalysis

from consensa import BlendClassifier, BlendRegressor
from consensa.methods import Consensus
from consensa.panel import Sparse

LOADINGS, NOISE = np.array([0.7, 0.9, 1.0, 1.2, 1.5]), np.array([0.3, 1.0, 0.5, 0.8, 1.5])


def factor_data(rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=rows) * 2
    return 5 + factor[:, None] * LOADINGS + NOISE * rng.normal(size=(rows, 5)), 5 + factor


@pytest.mark.parametrize("missing", [0, 0.3])
def test_it_recovers_the_model(missing):
    X, _ = factor_data()
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    method = BlendRegressor().fit(X).method_
    weights = LOADINGS**2 / NOISE**2
    assert_allclose(method.loadings_, LOADINGS, rtol=0.03)
    assert_allclose(method.noise_, NOISE, rtol=0.06)
    assert_allclose(method.weights_, 0.85 * weights / weights.sum() + 0.15 / 5, atol=0.03)


def test_without_safeguards_it_is_factor_analysis():
    X = factor_data(3000)[0]
    X[:, 1] += 0.3 * X[:, 4]  # so that the model does not hold exactly
    method = BlendRegressor(Consensus(safeguards=False)).fit(X).method_
    reference = FactorAnalysis(1, tol=1e-9, max_iter=20_000, svd_method="lapack").fit(X)
    assert_allclose(method.loadings_ * method.factor_std_, np.abs(reference.components_[0]), 1e-3)
    assert_allclose(method.noise_**2, reference.noise_variance_, 5e-3)


def test_the_majority_sets_sign_and_scale_and_labels_overrule_it():
    X, factor = factor_data(4000)
    X[:, 0] = 1000 - 50 * X[:, 0]
    assert np.polyfit(factor, BlendRegressor().fit(X).predict(X), 1)[0] == pytest.approx(
        1.1, abs=0.1
    )
    y = np.where(np.arange(4000) < 200, 100 - 3 * factor, np.nan)
    assert loss(BlendRegressor("consensus").fit(X, y).predict(X), 100 - 3 * factor) < 1.2


@pytest.mark.parametrize("copies", [1, 5])
def test_copies_of_a_weak_member_do_not_capture_the_factor(copies):
    (X, factor), rng = factor_data(4000), np.random.default_rng(2)
    crowded = np.c_[X, X[:, [4] * copies] + 0.02 * rng.normal(size=(4000, copies))]
    naive = Consensus(safeguards=False)
    plain, guarded, captured = (
        1 - np.corrcoef(BlendRegressor(method).fit(x).predict(x), factor)[0, 1]
        for method, x in (("auto", X), ("auto", crowded), (naive, crowded))
    )
    assert guarded < 1.05 * plain < captured


@pytest.mark.parametrize("seed", range(5))
def test_close_members_are_not_taken_for_copies_beside_pure_noise(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=1000)
    X = np.c_[truth[:, None] + 0.1 * rng.normal(size=(1000, 14)), rng.normal(size=(1000, 6))]
    assert loss(BlendRegressor().fit(X).predict(X), truth) < 0.04


def test_two_members_count_equally():
    outputs, _ = members("numbers", 500, noise=(0.5, 0.5))
    mean = (outputs["m0"] + outputs["m1"]) / 2
    assert_allclose(BlendRegressor().fit(outputs).predict(outputs), mean, atol=0.2)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_it_beats_the_mean_and_median_on_new_rows(kind):
    noise = (0.4, 0.6, 1.0, 2.0, 3.0)
    outputs, (new, truth) = members(kind, 2000, noise=noise)[0], members(kind, 4000, 1, noise)
    ours, *rules = (
        loss(predict(blend(kind, method).fit(outputs), new), truth)
        for method in ("auto", "mean", "median")
    )
    assert ours < 0.98 * min(rules)


def votes(accuracies, rows, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=rows)
    wrong = (truth[:, None] + rng.integers(1, 3, (rows, len(accuracies)))) % 3
    return np.where(rng.random(wrong.shape) < accuracies, truth[:, None], wrong), truth


def test_hard_labels_give_each_members_error_rate():
    accuracies = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4])
    X, truth = votes(accuracies, 6000)
    fitted = BlendClassifier().fit(X)
    assert_allclose(fitted.method_.noise_, 1 - accuracies, atol=0.025)
    assert (
        fitted.score(X, truth)
        > BlendClassifier("vote", self_correct=False).fit(X).score(X, truth) + 0.03
    )


def test_voters_that_copy_each_other_share_one_vote():
    X, truth = votes(np.array([0.8, 0.8, 0.8, 0.8, 0.65]), 4000)
    crowded = np.c_[X, X[:, [4] * 2]]
    naive = BlendClassifier(Consensus(safeguards=False)).fit(crowded).score(crowded, truth)
    assert BlendClassifier().fit(crowded).score(crowded, truth) > max(naive, 0.91)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("size", [12, 40, 300])
def test_a_sparse_crowd(labelled, size):
    rng = np.random.default_rng(0)
    X, truth = votes(np.resize([0.4, 0.9], size), 3000)
    asked = rng.random(X.shape).argsort(1) < 5
    crowd = {k: Sparse(np.flatnonzero(asked[:, k]), X[asked[:, k], k], 3000) for k in range(size)}
    fitted = BlendClassifier().fit(crowd, truth if labelled else None)
    assert (
        fitted.score(crowd, truth) > BlendClassifier("vote").fit(crowd).score(crowd, truth) + 0.04
    )
    assert_allclose(fitted.predict_proba(crowd), fitted.predict_proba(np.where(asked, X, np.nan)))


@pytest.mark.parametrize("labelled", [True, False])
def test_a_sparse_crowd_of_numbers(labelled):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=3000)
    X = truth[:, None] + np.resize([0.2, 1.0], 100) * rng.normal(size=(3000, 100))
    X[rng.random(X.shape).argsort(1) >= 6] = np.nan
    fitted = BlendRegressor().fit(X, truth if labelled else None)
    assert loss(fitted.predict(X), truth) < 0.75 * loss(np.nanmean(X, 1), truth)
