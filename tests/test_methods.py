"""The simple methods against NumPy, and `auto` against its peers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import trim_mean
from simulate import KINDS, blend, broken, loss, members, predict, rows
from sklearn.linear_model import LogisticRegression, RidgeCV

import consensa
from consensa.methods import Trimmed

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def stacked(outputs):
    return np.stack(list(outputs.values()), 1)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
@pytest.mark.parametrize(("method", "reference"), [("mean", np.nanmean), ("median", np.nanmedian)])
def test_mean_and_median(kind, method, reference):
    outputs = broken(members(kind, 300)[0], "m3", "silent", 100, 200)
    expected = reference(stacked(outputs), 1)
    if kind != "numbers":
        expected /= expected.sum(1, keepdims=True)
    fitted = blend(kind, method, self_correct=False).fit(outputs)
    assert_allclose(predict(fitted, outputs), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
@pytest.mark.parametrize("share", [0, 0.2, 0.34])
def test_the_trimmed_mean_is_scipys(kind, share):
    outputs = broken(members(kind, 60, noise=(1,) * 6)[0], "m3", "silent", 20, 40)
    answers = [row[~np.isnan(row.reshape(6, -1)).any(1)] for row in stacked(outputs)]
    expected = np.array([trim_mean(row, share) for row in answers])
    if kind != "numbers":
        expected /= expected.sum(1, keepdims=True)
    fitted = blend(kind, Trimmed(share=share), self_correct=False).fit(outputs)
    assert_allclose(predict(fitted, outputs), expected, rtol=1e-12)


def test_vote():
    outputs, _ = members("probabilities", 200)
    expected = np.eye(4)[stacked(outputs).argmax(2)].mean(1)
    assert_allclose(blend("labels", "vote").fit(outputs).predict_proba(outputs), expected)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_best_and_greedy_follow_their_definitions(kind):
    outputs, y = members(kind, 500, noise=(1.2, 0.9, 1.0, 2.0))
    columns = list(outputs.values())
    best = min(columns, key=lambda column: loss(column, y))
    assert_allclose(predict(blend(kind, "best").fit(outputs, y), outputs), best)
    chosen, rounds = [], []
    for _ in range(25):
        chosen.append(min(columns, key=lambda column: loss(np.mean([*chosen, column], 0), y)))
        rounds.append(np.mean(chosen, 0))
    expected = min(rounds, key=lambda mixture: loss(mixture, y))
    assert_allclose(predict(blend(kind, "greedy").fit(outputs, y), outputs), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [100, 3000])
def test_auto_is_level_with_its_best_peer_or_better(kind, size):
    ratios = []
    for seed in range(4):
        (outputs, y), (new, truth) = members(kind, size, seed), members(kind, 3000, seed + 10)
        ours, greedy = (predict(blend(kind, m).fit(outputs, y), new) for m in ("auto", "greedy"))
        fit_X, new_X = (
            (np.eye(4)[stacked(o)] if kind == "labels" else stacked(o)).reshape(len(o["m0"]), -1)
            for o in (outputs, new)
        )
        peer = (RidgeCV() if kind == "numbers" else LogisticRegression()).fit(fit_X, y)
        ratios.append([loss(ours, truth) / loss(p, truth) for p in (greedy, predict(peer, new_X))])
    assert np.mean(ratios, 0).max() < 1.01


def test_auto_is_calibrated_when_its_members_are_not():
    def overconfident(seed):
        outputs, y = members("probabilities", 6000, seed)
        return {name: p**3 / (p**3).sum(1, keepdims=True) for name, p in outputs.items()}, y

    new, truth = overconfident(1)
    p = consensa.BlendClassifier().fit(*overconfident(0)).predict_proba(new)
    for band in np.array_split(np.argsort(p.max(1)), 5):
        assert (p[band].argmax(1) == truth[band]).mean() == pytest.approx(
            p[band].max(1).mean(), abs=0.04
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["shuffled", "stuck"])
@pytest.mark.parametrize(("method", "labelled"), [("auto", True), ("auto", False), ("mean", False)])
def test_a_member_corrupt_at_fitting_gets_next_to_no_weight(kind, fault, method, labelled):
    outputs, y = members(kind, 1000)
    outputs = broken(outputs, "m0", fault, 0)
    table = blend(kind, method).fit(outputs, y if labelled else None).explain(outputs)
    assert table["share"].to_numpy()[::7].mean() < 0.01


@pytest.mark.parametrize("labelled", [True, False])
def test_a_wild_value_or_label_at_fitting_changes_little(labelled):
    (outputs, y), (new, truth) = members("numbers", 500), members("numbers", 1000, seed=1)
    clean = blend("numbers").fit(outputs, y if labelled else None)
    outputs["m0"][7], y[9] = 1e12, -1e9
    spoilt = blend("numbers").fit(outputs, y if labelled else None)
    assert loss(spoilt.predict(new), truth) < 1.02 * loss(clean.predict(new), truth)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e10)])
def test_units_do_not_matter(labelled, scale, offset):
    outputs, y = members("numbers", 500)
    moved = {name: output * scale + offset for name, output in outputs.items()}
    plain = blend("numbers").fit(outputs, y if labelled else None).predict(outputs)
    other = blend("numbers").fit(moved, y * scale + offset if labelled else None).predict(moved)
    assert_allclose((other - offset) / scale, plain, atol=1e-3)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
@pytest.mark.parametrize("method", ["auto", "consensus", "greedy"])
def test_whole_weights_count_as_repeated_rows(kind, method):
    (outputs, y), counts = members(kind, 600), np.arange(600) % 3 + 1
    index = np.arange(600).repeat(counts)
    weighted = blend(kind, method).fit(outputs, y, sample_weight=counts)
    repeated = blend(kind, method).fit(rows(outputs, index), y[index])
    assert_allclose(predict(weighted, outputs), predict(repeated, outputs), rtol=2e-3, atol=2e-2)


def test_members_that_share_a_wrong_scale_are_corrected_from_few_rows():
    (outputs, y), (new, truth) = members("numbers", 100), members("numbers", 1000, seed=1)
    plain = loss(blend("numbers").fit(outputs, y).predict(new), truth)
    assert loss(blend("numbers").fit(outputs, 3 * y - 7).predict(new), 3 * truth - 7) < 3.3 * plain


def test_many_classes():
    (outputs, y), (new, truth) = (members("probabilities", 400, s, classes=150) for s in (0, 1))
    fitted = consensa.BlendClassifier().fit(outputs, y)
    assert len(fitted.classes_) == 150
    assert loss(fitted.predict_proba(new), truth) < loss(new["m0"], truth)


@pytest.mark.parametrize(
    ("estimator", "labelled", "message"),
    [
        (consensa.BlendRegressor("confidence"), True, "for classes"),
        (consensa.BlendRegressor("vote"), True, "for classes"),
        (consensa.BlendRegressor("greedy"), False, "needs labels"),
        (consensa.BlendRegressor("stack"), True, "must be one of auto"),
        (consensa.BlendRegressor(Trimmed(share=20)), True, "between 0 and 0.5"),
        (consensa.BlendRegressor(on_empty="zero"), True, "on_empty"),
    ],
)
def test_options_that_do_not_fit_are_refused(estimator, labelled, message):
    outputs, y = members("numbers", 50)
    with pytest.raises(consensa.InputError, match=message):
        estimator.fit(outputs, y if labelled else None)


@pytest.mark.parametrize("method", ["auto", "consensus"])
def test_a_skewed_target_is_not_forecast_too_low(method):
    rng = np.random.default_rng(0)
    risk = 0.05 * np.exp(0.5 * rng.normal(size=20_000))
    claims = (rng.random(20_000) < risk) * rng.exponential(1000, 20_000)
    X = 1000 * risk[:, None] * np.exp(0.2 * rng.normal(size=(20_000, 4)) - 0.02)
    live = consensa.BlendRegressor(method).fit(X, claims).live()
    assert live.predict(X).mean() == pytest.approx(claims.mean(), rel=0.06)
    assert live.learn(X, claims).predict(X).mean() == pytest.approx(claims.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("method", "labelled"), [("auto", True), ("consensus", True), ("auto", False)]
)
def test_a_trend_does_not_carry_a_fitted_slope_away(method, labelled):
    rng = np.random.default_rng(0)
    trend = 0.1 * np.arange(5000)
    X, y = trend[:, None] + 2 * rng.normal(size=(5000, 5)), trend + 2 * rng.normal(size=5000)
    fitted = consensa.BlendRegressor(method).fit(X[:200], y[:200] if labelled else None)
    assert loss(fitted.predict(X[200:]), y[200:]) < 1.1 * loss(X[200:].mean(1), y[200:])


@pytest.mark.parametrize("method", ["auto", "consensus", "greedy"])
def test_a_member_unseen_at_fitting_can_answer_alone(method):
    outputs, y = members("numbers", 500)
    fitted = blend("numbers", method).fit(outputs | {"m0": None}, y)
    assert_allclose(fitted.predict({"m0": [40.0, 60.0]}), [40, 60], atol=1.5)


def test_many_members_do_not_overfit_their_tables():
    (outputs, y), (new, truth) = (
        members("probabilities", 2000, seed, noise=(1.0,) * 30, classes=10) for seed in (0, 1)
    )
    auto, few_weights = (
        loss(predict(blend("probabilities", method).fit(outputs, y), new), truth)
        for method in ("auto", "consensus")
    )
    assert auto < 1.04 * few_weights
