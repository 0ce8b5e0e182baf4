"""The shared statistics, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from consensa.stats import folds, logistic
from consensa.stats.gain import Gain


def labelled(classes, rows=300, size=3):
    rng = np.random.default_rng(classes)
    X = np.c_[rng.normal(size=(rows, size - 1)), np.ones(rows)]
    y = (X @ rng.normal(size=(size, classes)) + rng.gumbel(size=(rows, classes))).argmax(1)
    return X, y, rng.uniform(0.5, 2, rows)


def reference(X, y, weight):
    """Halving the weights doubles the default penalty, to the precision of 2 used below."""
    model = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    return model.fit(X, y, sample_weight=weight / 2).coef_


def test_two_classes_are_logistic_regression():
    X, y, weight = labelled(2)
    counts = logistic.counts_of(y, weight, 2)
    coef = logistic.fit(logistic.Design.binary(X.T), counts, np.full(3, 2.0))
    assert coef == pytest.approx(reference(X, y, weight)[0], abs=2e-3)


@pytest.mark.parametrize("classes", [3, 5])
def test_more_classes_are_softmax_regression_with_offsets(classes):
    X, y, weight = labelled(classes)
    features = np.einsum("nd,kc->dkcn", X[:, :2], np.eye(classes)).reshape(-1, classes, len(y))
    design = logistic.Design(features, offsets=True)
    coef = logistic.fit(design, logistic.counts_of(y, weight, classes), np.full(3 * classes, 2.0))
    assert coef == pytest.approx(reference(X, y, weight).T.ravel(), abs=2e-3)


@pytest.mark.parametrize("whitened", [True, False])
def test_the_large_fit_finds_the_same_mode(whitened):
    X, y, weight = labelled(4)
    counts = logistic.counts_of(y, weight, 4)

    def log_loss(slopes, offsets):
        p = special.softmax(slopes @ X[:, :2].T + offsets[:, None], 0)
        errors = p * weight - counts
        return -(counts * np.log(p)).sum(), (errors @ X[:, :2], errors.sum(1))

    whitening = logistic.whiten(np.array([[50, 9], [9, 40.0]])) if whitened else np.ones(2)
    blocks = [
        logistic.Block(np.ones((4, 2)), 0.0, 2 * np.eye(2), whitening),
        logistic.Block(np.zeros(4), 0.0, np.full(4, 2.0), logistic.whiten(np.full(4, 30.0))),
    ]
    found = np.column_stack(logistic.fit_large(log_loss, blocks, 200, 1e-12))
    assert found == pytest.approx(reference(X, y, weight), abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_rows_with_their_own_candidates_soft_labels_and_bounds(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(5, 4, 80)) + 2 * rng.normal(size=(4, 80))
    offered = np.arange(4)[:, None] < rng.integers(1, 5, 80)
    counts = rng.gamma(0.3, 2, (4, 80)) * offered
    centre, root = rng.normal(0, 3, 5), rng.normal(size=(5, 5))
    precision, lower = root @ root.T + np.eye(5), np.array([0, 0, 0.1, -0.2, -np.inf])

    def objective(coef):
        loss = (coef - centre) @ precision @ (coef - centre) / 2
        for i, own in enumerate(offered.T):
            scores = coef @ features[:, own, i]
            loss -= counts[own, i] @ (scores - np.logaddexp.reduce(scores))
        return loss

    best = optimize.minimize(objective, np.ones(5), bounds=[(low, None) for low in lower])
    design = logistic.Design(features, np.where(offered, 0, -np.inf))
    coef = logistic.fit(design, counts, precision, centre=centre, lower=lower)
    assert (coef >= lower).all()
    assert coef == pytest.approx(best.x, abs=3e-3)
    assert not design.probabilities(coef)[~offered].any()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_information_is_the_derivative_of_the_gradient(classes):
    rng = np.random.default_rng(0)
    design = logistic.Design(rng.normal(size=(2, classes, 30)), offsets=True)
    coef, weight = rng.normal(size=2 + classes), rng.random(30)
    slopes = optimize.approx_fprime(coef, lambda x: design.sums(design.probabilities(x) * weight))
    assert design.information(design.probabilities(coef), weight) == pytest.approx(slopes, abs=1e-5)


def test_blocked_folds_are_runs_of_even_length():
    for fold, (_, test) in enumerate(KFold(5).split(np.arange(40))):
        assert np.array_equal(np.flatnonzero(folds.blocked(40) == fold), test)
    assert folds.blocked(8, 2, runs=2).tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
    for rows in range(1, 50):
        firsts = np.unique(folds.blocked(rows, 16), return_index=True)[1]
        assert np.array_equal(folds.starts(rows, 16), firsts)


@pytest.mark.parametrize("period", [2, 5, 10])
def test_scattered_folds_are_even_within_any_period(period):
    assert np.ptp(np.bincount(folds.scattered(np.arange(0, 1000 * period, period)))) <= 6


def test_stratified_folds_share_out_each_class_of_a_sorted_file():
    target = np.repeat([0, 1, np.nan], [900, 20, 80])
    fold = folds.stratified(target, np.ones(1000), 4)
    for rows in np.split(fold, [900, 920]):
        assert np.bincount(rows).tolist() == [len(rows) / 4] * 4


def test_a_count_is_divided_as_its_repeats_would_be():
    target, weight = np.array([0, 0, 0, 1.0]), np.array([1, 30, 9, 20])
    repeats = folds.stratified(target.repeat(weight), np.ones(60), 4)
    expected = np.zeros((4, 4))
    np.add.at(expected, (repeats, np.arange(4).repeat(weight)), 1)
    assert np.array([*folds.stratified_weights(target, weight, 4)]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_gain_is_judged_by_the_paired_t_test(seed):
    gains = np.random.default_rng(seed).normal(0.5, 1, 7)
    confidence = 1 - stats.ttest_1samp(gains, 0, alternative="greater").pvalue
    gain = Gain.of(gains)
    assert gain.error == pytest.approx(7 * stats.sem(gains))
    assert gain.is_real(confidence - 1e-6)
    assert not gain.is_real(confidence + 1e-6)
    assert (-gain).is_real(1 - confidence - 1e-6)


def test_weights_are_counts_and_copies_in_a_cluster_add_no_evidence():
    gains, weight = np.array([1.0, -2, 4, 0.5]), np.array([3, 1, 2, 5])
    assert Gain.of(gains, weight) == pytest.approx(Gain.of(gains.repeat(weight)))
    copies = Gain.of(gains.repeat(10), cluster=2 * np.arange(4).repeat(10))
    assert copies == pytest.approx(Gain.of(10 * gains))
    assert Gain.of(gains.repeat(10)).discounted(0.1).clusters == 4


def test_one_cluster_shows_only_which_is_ahead():
    gain = Gain.of(np.array([1.0, 2]), cluster=np.zeros(2, int))
    assert gain.is_real(0.5)
    assert not gain.is_real(0.6)
    assert not gain.exceeds(0.1)
