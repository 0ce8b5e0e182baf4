"""Plans: what a budget buys, that it holds, and that a broken member is found and gone round."""

import pickle
import zipfile
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from priced import PRICES, Vendors, classes, down, numbers, stream
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import consensa
from consensa import BlendClassifier, BlendRegressor, InputError

ROWS = 6000
NEW, TRUTH = classes(ROWS, seed=1)


@pytest.fixture(scope="module")
def blend():
    return BlendClassifier(costs=PRICES).fit(*classes(4000))


def line(blend, plan):
    return blend.tradeoff_.row(by_predicate=pl.col("plan") == plan, named=True)


def test_the_tradeoff_is_what_new_rows_show(blend):
    table = blend.tradeoff_
    assert table.columns == ["plan", "cost", "loss", "error"]
    for name, price in PRICES.items():
        assert line(blend, name)["cost"] == price
        assert line(blend, name)["loss"] == pytest.approx(log_loss(TRUTH, NEW[name]), rel=0.12)
    budgets = table.filter(pl.col("plan").str.starts_with("budget="), pl.col("cost") > 0.3)
    for _, cost, loss, error in budgets.gather_every(5).rows():
        vendors = Vendors(NEW)
        found = stream(blend.connect(vendors, budget=cost).predict_proba, 0, ROWS, 1000)
        assert vendors.bill() / ROWS <= 1.01 * cost
        assert np.mean(found.argmax(1) != TRUTH) == pytest.approx(error, abs=0.015)
        assert log_loss(TRUTH, found) == pytest.approx(loss, rel=0.15)


def test_a_plan_beats_spending_the_same_money_at_random(blend):
    found = blend.connect(Vendors(NEW), budget=2.0).predict(np.arange(ROWS))
    lucky = np.arange(ROWS) % 7 == 0  # as many rows as the budget could put to everyone
    at_random = np.where(lucky, blend.predict(NEW), NEW["local"].argmax(1))
    assert np.mean(found != TRUTH) < 0.5 * np.mean(at_random != TRUTH)


def test_named_budgets_keep_their_promise_for_less(blend):
    vendors = Vendors(NEW)
    found = blend.connect(vendors, budget="auto").predict_proba(np.arange(ROWS))
    assert log_loss(TRUTH, found) < 1.04 * log_loss(TRUTH, blend.predict_proba(NEW))
    assert vendors.bill() / ROWS == pytest.approx(line(blend, "auto")["cost"], rel=0.1)
    assert vendors.bill() / ROWS < 0.9 * sum(PRICES.values())
    vendors = Vendors(NEW)
    found = blend.connect(vendors, budget="best_member").predict(np.arange(ROWS))
    assert np.mean(found != TRUTH) < np.mean(NEW["dear"].argmax(1) != TRUTH) + 0.01
    assert vendors.bill() / ROWS < 0.35 * PRICES["dear"]


@pytest.mark.parametrize("method", ["auto", "mean"])
def test_probabilities_are_calibrated_whoever_was_asked(method):
    def boastful(outputs):
        return outputs | {"local": outputs["local"] ** 3 / (outputs["local"] ** 3).sum(1)[:, None]}

    outputs, y = classes(4000)
    blend = BlendClassifier(method, costs=PRICES).fit(boastful(outputs), y)
    answer = blend.connect(Vendors(boastful(NEW)), budget=1.0).answer(np.arange(ROWS))
    counts = sum(answer.asked.values())
    for rows in (counts == 1, counts == 2):
        right = np.mean(answer.prediction[rows] == TRUTH[rows])
        assert answer.probabilities[rows].max(1).mean() == pytest.approx(right, abs=0.025)


def test_each_member_is_called_once_a_batch_and_the_books_agree(blend):
    vendors = Vendors(NEW)
    service = blend.connect(vendors, budget=3.0)
    answer = service.answer(np.arange(2000))
    assert sorted(name for name, _ in vendors.calls) == sorted(PRICES)
    for name, rows in vendors.calls:
        assert_array_equal(np.flatnonzero(answer.asked[name]), rows)
        assert service.usage()[name]["cost"] == PRICES[name] * len(rows)
    assert not any(sum(counts.values()) for counts in service.left_out().values())
    lines = service.explain(np.arange(2000, 2100)).filter(pl.col("reason") == "it was not asked")
    assert set(lines["status"]) == {"healthy"} and set(lines["share"]) == {0}


@pytest.mark.parametrize(("size", "rows"), [(1, 700), (50, 3000), (3000, 3000)])
def test_the_budget_holds_when_the_traffic_gets_harder(blend, size, rows):
    vendors = Vendors(classes(rows, seed=2, ease=0.4)[0])
    stream(blend.connect(vendors, budget=1.5).predict, 0, rows, size)
    assert 0.9 < vendors.bill() / rows / 1.5 < 1.05


def test_a_calm_stream_blames_nobody_and_labels_do_no_harm(blend):
    changes = []
    service = blend.connect(Vendors(NEW), budget=1.5, on_change=lambda _, h: changes.append(h))

    def predict_and_learn(rows):
        found = service.predict_proba(rows)
        service.learn(rows, TRUTH[rows])
        return found

    learning = stream(predict_and_learn, 0, ROWS, 200)
    frozen = stream(blend.connect(Vendors(NEW), budget=1.5).predict_proba, 0, ROWS, 200)
    assert not [each for each in changes if each.status in ("excluded", "repaired")]
    assert log_loss(TRUTH, learning) < 1.05 * log_loss(TRUTH, frozen)


def sure_and_random(output):
    return 0.001 + 0.997 * np.eye(3)[(output[:, 0] * 1e6).astype(int) % 3]


def wrong_when_sure(output):
    return np.where(output.max(1, keepdims=True) > 0.8, sure_and_random(output), output)


@pytest.mark.parametrize("fault", [sure_and_random, wrong_when_sure, lambda p: np.roll(p, 1, 1)])
@pytest.mark.parametrize("budget", [1.5, "best_member"])
def test_a_first_member_that_turns_wrong_is_found_and_gone_round(blend, fault, budget):
    vendors = Vendors(NEW)
    service = blend.connect(vendors, budget=budget)
    stream(service.predict, 0, 1000)
    vendors.faults["local"] = fault
    stream(service.predict, 1000, 3000)
    assert service.health()["local"].status in ("excluded", "repaired")
    assert np.mean(stream(service.predict, 3000, ROWS) != TRUTH[3000:]) < 0.18  # "cheap": 0.17
    assert budget == "best_member" or vendors.bill() / ROWS < 1.03 * budget


@pytest.mark.parametrize("fault", [sure_and_random, down])
@pytest.mark.parametrize("budget", [None, 3.0])
def test_a_broken_member_is_only_probed_and_is_taken_back(blend, fault, budget):
    vendors = Vendors(NEW)
    service = blend.connect(vendors, budget=budget)
    vendors.faults["cheap"] = fault
    stream(service.predict, 0, 1500, 50)
    assert service.usage()["cheap"]["status"] == "excluded"
    vendors.calls.clear()
    stream(service.predict, 1500, 3000, 50)
    assert vendors.rows_of("cheap") < 150
    assert sum(name == "cheap" for name, _ in vendors.calls) < 10
    vendors.faults.clear()
    stream(service.predict, 3000, ROWS, 25)
    assert service.health()["cheap"].status == "healthy"


def test_the_plan_goes_on_without_a_member_that_fails(blend):
    vendors = Vendors(NEW)
    vendors.faults["local"] = down
    found = blend.connect(vendors, budget=2.0).predict(np.arange(2000))
    assert np.mean(found != TRUTH[:2000]) < 0.12
    assert vendors.bill() / 2000 < 2.05


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_numbers_are_bought_where_they_are_uncertain(loss):
    blend = BlendRegressor(loss=loss, costs=PRICES).fit(*numbers(3000))
    outputs, truth = numbers(3000, seed=1)
    vendors = Vendors(outputs)
    answer = blend.connect(vendors, budget=2.5).answer(np.arange(3000))
    assert answer.probabilities is None and vendors.bill() / 3000 < 2.53
    assert answer.asked["dear"][truth > 170].mean() > 5 * answer.asked["dear"][truth < 140].mean()
    assert np.std(answer.prediction - truth) < np.std(outputs["fair"] - truth)
    low, high = blend.connect(vendors, budget=2.5).predict_interval(np.arange(3000), 80).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.74


def test_a_quantile_stays_one_whoever_was_asked(tmp_path):
    fitted = BlendRegressor(loss="quantile", quantile=0.9, costs=PRICES).fit(*numbers(3000))
    fitted.save(tmp_path / "blend")
    outputs, truth = numbers(3000, seed=1)
    for budget in (0, 3):
        service = consensa.load(tmp_path / "blend").connect(Vendors(outputs), budget=budget)
        assert np.mean(service.predict(np.arange(3000)) >= truth) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("costs", [np.ones(30), np.arange(30) // 3], ids=["equal", "some free"])
def test_thirty_members(costs):
    prices = {f"m{k}": float(cost) for k, cost in enumerate(costs)}
    made = {"skills": np.linspace(1.0, 1.8, 30), "names": prices}
    blend = BlendClassifier(costs=prices).fit(*classes(1500, **made))
    outputs, truth = classes(2000, seed=1, **made)
    vendors = Vendors(outputs)
    found = blend.connect(vendors, budget=costs.sum() / 5).predict(np.arange(2000))
    assert vendors.bill(prices) / 2000 < 1.02 * costs.sum() / 5
    assert np.mean(found != truth) < np.mean(blend.predict(outputs) != truth) + 0.015


@pytest.mark.parametrize("prices", [{"a": 0, "b": 0}, {"a": 2}, {"a": 1, "b": 1, "c": 1e9}])
@pytest.mark.parametrize("rows", [12, 400])
def test_small_and_odd_panels_with_gaps(prices, rows):
    outputs, y = classes(rows, skills=[2] * len(prices), names=prices, width=2)
    if len(prices) > 1:
        outputs["a"][::3] = np.nan
    blend = BlendClassifier(costs=prices).fit(outputs, y)
    for budget in ("auto", "best_member", min(prices.values()), np.inf):
        found = blend.connect(Vendors(outputs), budget=budget).predict_proba(np.arange(rows))
        assert_allclose(found.sum(1), 1, rtol=1e-5)


def test_with_few_labels_a_budget_that_affords_the_best_member_does_no_worse(tmp_path):
    prices = {"rough": 1.0, "fair": 2.0, "middling": 5.0, "best": 10.0}

    def labels(rows, seed):
        outputs, y = classes(rows, seed, (1.0, 1.4, 1.6, 3.0), prices)
        return {name: own.argmax(1) for name, own in outputs.items()}, y

    new, truth = labels(1000, 99)
    for seed in range(3):
        BlendClassifier(costs=prices).fit(*labels(80, seed)).save(tmp_path / "blend")
        vendors = Vendors(new)
        found = stream(
            consensa.load(tmp_path / "blend").connect(vendors, budget=11).predict, 0, 1000
        )
        assert np.mean(found != truth) < np.mean(new["best"] != truth) + 0.005
        assert vendors.bill(prices) <= 11 * 1000


def test_without_labels_samples_of_one_model_stop_once_the_answer_is_settled():
    rng = np.random.default_rng(0)
    truth, skill = rng.integers(4, size=1150), rng.beta(2, 0.6, 1150)
    wrong = (truth + rng.integers(1, 4, (16, 1150))) % 4
    said = np.where(rng.random(wrong.shape) < skill, truth, wrong)
    samples = {f"sample{k}": own for k, own in enumerate(said)}
    blend = BlendClassifier(costs=dict.fromkeys(samples, 1)).fit(
        {name: own[:150] for name, own in samples.items()}
    )
    answer = blend.connect(Vendors(samples), budget="auto").answer(np.arange(150, 1150))
    votes = np.eye(4)[said[:, 150:]].sum(0)
    used = sum(answer.asked.values())
    assert used.mean() < 8 and used[votes.max(1) == 16].mean() < 0.5 * used[votes.max(1) < 8].mean()
    assert (
        np.mean(answer.prediction != truth[150:]) < np.mean(votes.argmax(1) != truth[150:]) + 0.02
    )


def test_without_labels_plans_follow_the_consensus():
    blend = BlendClassifier(costs=PRICES).fit(classes(1500)[0])
    vendors = Vendors(NEW)
    found = blend.connect(vendors, budget=4.0).predict(np.arange(ROWS))
    assert vendors.bill() / ROWS < 4.05 and np.mean(found != blend.predict(NEW)) < 0.03
    blend = BlendRegressor(costs=PRICES).fit(numbers(1000)[0])
    outputs, truth = numbers(2000, seed=1)
    for budget in (2.5, "auto"):
        vendors = Vendors(outputs)
        found = blend.connect(vendors, budget=budget).predict(np.arange(2000))
        assert np.std(found - truth) < np.std(outputs["fair"] - truth)
        assert vendors.bill() / 2000 < (13 if budget == "auto" else 2.55)


def test_the_error_rate_is_kept_when_a_budget_leaves_members_unasked():
    blend = BlendClassifier(costs=PRICES, max_error_rate=0.03).fit(*classes(3000))
    shares = []
    for budget in (1.5, 3.0, None):
        service = blend.connect(Vendors(NEW), budget=budget)
        answer = service.answer(np.arange(ROWS))
        assert np.mean((answer.prediction != TRUTH)[answer.accepted]) < 0.04
        assert service.status().status == "healthy"
        shares.append(answer.accepted.mean())
    assert shares[0] < shares[1] < shares[2] and shares[1] > 0.4


def test_plans_are_saved_and_checked(blend, tmp_path):
    blend.save(tmp_path / "good")
    loaded = consensa.load(tmp_path / "good")
    assert loaded.costs == PRICES and loaded.tradeoff_.equals(blend.tradeoff_)
    for budget in (1.5, "auto"):
        services = (each.connect(Vendors(NEW), budget=budget) for each in (loaded, blend))
        assert_allclose(*(each.predict_proba(np.arange(500)) for each in services), atol=1e-6)
    good = zipfile.ZipFile(tmp_path / "good")
    arrays = [name for name in good.namelist() if name.endswith(".npy")]
    blend_only = BlendClassifier().fit(*classes(4000))
    blend_only.save(tmp_path / "plain")
    assert len(arrays) > len(zipfile.ZipFile(tmp_path / "plain").namelist()) + 10
    for name in arrays:
        array = np.load(BytesIO(good.read(name)))
        assert 4000 not in array.shape
        if "plans" not in name or "prices" in name or not array.size:
            continue
        with zipfile.ZipFile(tmp_path / "bad", "w") as bad:
            for other in good.namelist():
                with bad.open(other, "w") as entry:
                    np.save(entry, array[1:]) if other == name else entry.write(good.read(other))
        with pytest.raises(InputError):
            consensa.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"local": 0}, "'cheap' has no cost"),
        (PRICES | {"other": 1}, "'other', which is no member"),
        (PRICES | {"dear": -1}, "'dear' costs -1"),
        (PRICES | {"dear": np.nan}, "'dear' costs nan"),
        ("time", "ensemble"),
    ],
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(InputError, match=message):
        BlendClassifier(costs=costs).fit(*classes(50))


def test_budgets_that_cannot_work_are_refused(blend):
    outputs, y = classes(50)
    with pytest.raises(InputError, match="costs="):
        BlendClassifier().fit(outputs, y).connect(Vendors(NEW), budget=1)
    for budget in (-0.5, "cheap", np.nan, True):
        with pytest.raises(InputError, match="budget is"):
            blend.connect(Vendors(NEW), budget=budget)


class Counted(KNeighborsClassifier):
    asked = 0

    def predict_proba(self, X):
        self.asked += len(X)
        return super().predict_proba(X)


def test_an_ensemble_on_a_budget_still_answers_row_by_row():
    X, y = make_classification(2000, n_informative=6, class_sep=1.5, random_state=0)
    members = [("linear", LogisticRegression()), ("bayes", GaussianNB()), ("knn", Counted(15))]
    costs = {"linear": 1, "bayes": 1, "knn": 50}
    model = consensa.EnsembleClassifier(members, cv=3, costs=costs).fit(X[:1400], y[:1400])
    new, knn = X[1400:], model.named_estimators_["knn"]
    everyone = model.predict_proba(new)
    assert knn.asked == 600
    found = model.set_params(budget=20).predict_proba(new)
    assert 600 < knn.asked < 600 + 0.45 * 600
    assert log_loss(y[1400:], found) < 1.15 * log_loss(y[1400:], everyone)
    assert_allclose([model.predict_proba(row[None])[0] for row in new[:30]], found[:30], atol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(new), found)
    live = model.live()
    live.predict(new)
    asked = knn.asked
    live.learn(new, y[1400:])
    assert knn.asked == asked and live.usage()["knn"]["rows"] < 0.4 * 600
    live.learn(X[:10], y[:10])
    assert knn.asked == asked + 10 and live.skipped_labels == 0
    timed = model.set_params(costs="time", budget="auto").fit(X[:300], y[:300])
    assert (
        all(cost > 0 for cost in timed.blend_.costs.values()) and timed.score(new, y[1400:]) > 0.7
    )


def test_a_budget_at_which_no_row_can_be_accepted_is_warned_of():
    blend = BlendClassifier(costs=PRICES, max_error_rate=0.02).fit(*classes(600))
    members = {name: own.__getitem__ for name, own in NEW.items()}
    assert blend.connect(members).answer(np.arange(500)).accepted.any()
    with pytest.warns(UserWarning, match="no row can be answered"):
        service = blend.connect(members, budget=min(PRICES.values()))
    assert not service.answer(np.arange(500)).accepted.any()
