"""Estimated and measured losses, the blend's own status, thresholds and promised error rates."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pages import run
from scipy.signal import lfilter
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.datasets import make_classification

import consensa
from consensa import BlendClassifier, BlendRegressor, EnsembleClassifier, InputError

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
NAMES = "a", "b", "c", "d"


def classes(rows, seed=0, width=3, prior=0.0):
    """Members that see the same evidence through more and more noise."""
    rng = np.random.default_rng(seed)
    evidence = 2.5 * rng.normal(size=(rows, width)) + prior * (np.arange(width) == 0)
    y = (evidence + rng.gumbel(size=evidence.shape)).argmax(1)
    noise = rng.normal(size=(rows, 4, width)) * np.array([0.5, 1, 1.2, 1.5])[:, None]
    return softmax(evidence[:, None] + noise, 2), y


def numbers(rows, seed=0, carried=0.0):
    rng = np.random.default_rng(seed)
    signal = lfilter([np.sqrt(1 - carried**2)], [1, -carried], 3 * rng.normal(size=rows))
    outputs = signal[:, None] + rng.normal(size=(rows, 4)) * [0.5, 0.7, 0.8, 1.0]
    return outputs, signal + 0.5 * rng.normal(size=rows)


def named(outputs):
    return dict(zip(NAMES, outputs.swapaxes(0, 1), strict=True))


def in_batches(rows, size):
    return [slice(i, i + size) for i in range(0, rows, size)]


@pytest.fixture(scope="module")
def classifier():
    outputs, y = classes(3000)
    return BlendClassifier().fit(named(outputs), y)


@pytest.fixture(scope="module")
def regressor():
    outputs, y = numbers(3000)
    return BlendRegressor().fit(named(outputs), y)


def test_error_rates_are_estimated_without_labels(classifier):
    outputs, y = classes(4000, 1)
    table = classifier.performance(named(outputs))
    assert table.columns == ["member", "metric", "at_fit", "estimated", "measured", "labels"]
    assert table["member"].to_list() == [None, *NAMES]
    assert table["measured"].null_count() == 5 and table["labels"].sum() == 0
    true = [np.mean(classifier.predict(outputs) != y), *(outputs.argmax(2) != y[:, None]).mean(0)]
    assert table["estimated"].to_numpy() == pytest.approx(true, abs=0.025)
    assert table["at_fit"].to_numpy() == pytest.approx(true, abs=0.03)


def test_a_broken_member_cannot_vouch_for_itself(classifier, regressor):
    outputs, y = classes(1000, 1)
    outputs[:, 0] = outputs[::-1, 0]
    true = np.mean(outputs[:, 0].argmax(1) != y)
    assert classifier.performance(outputs)["estimated"][1] == pytest.approx(true, abs=0.04)
    outputs, y = numbers(1000, 1)
    outputs[:, 0] = outputs[::-1, 0]
    true = np.abs(outputs - y[:, None]).mean(0)
    assert regressor.performance(outputs)["estimated"][1:].to_numpy() == pytest.approx(true, 0.15)


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("accuracy", lambda y, p: sk.accuracy_score(y, p.argmax(1))),
        ("f1", lambda y, p: sk.f1_score(y, p.argmax(1), average="macro")),
        ("log_loss", sk.log_loss),
        ("auc", lambda y, p: sk.roc_auc_score(y, p, multi_class="ovr")),
    ],
)
def test_other_metrics_are_measured_and_estimated(classifier, name, score):
    outputs, y = classes(3000, 2)
    true = [score(y, each) for each in (classifier.predict_proba(outputs), *outputs.swapaxes(0, 1))]
    table = classifier.performance(outputs, y, name)
    assert table["measured"].to_numpy() == pytest.approx(true, 1e-4)
    assert table["estimated"].to_numpy() == pytest.approx(true, 1e-4)
    assert classifier.performance(outputs, metric=name)["estimated"].to_numpy() == pytest.approx(
        true, 0.08
    )


def test_a_few_labels_correct_drift_that_all_members_share(regressor):
    outputs, y = numbers(1000, 1)
    y = y + 3
    few = np.where(np.arange(1000) % 10 == 0, y, np.nan)
    true = np.abs(regressor.predict(outputs) - y).mean()
    blind, helped = (regressor.performance(outputs, own)["estimated"][0] for own in (None, few))
    assert abs(helped - true) < 0.35 * abs(blind - true)


def test_few_labels_and_many_members_do_not_flatter_the_blend():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2060)
    outputs = y[:, None] + rng.normal(size=(2060, 30)) + rng.normal(size=(2060, 1)) * 0.2
    blend = BlendRegressor("greedy").fit(outputs[:60], y[:60])
    own_rows = np.abs(blend.predict(outputs[:60]) - y[:60]).mean()
    assert blend.performance(outputs[60:])["at_fit"][0] > 1.15 * own_rows


def test_frames_follow_the_input_and_blends_without_labels_estimate():
    outputs, y = numbers(500)
    frame = pd.DataFrame(named(outputs))
    table = BlendRegressor().fit(frame).performance(frame)
    assert isinstance(table, pd.DataFrame) and table["at_fit"].isna().all()
    assert table["estimated"].iloc[1:].is_monotonic_increasing


def test_a_crowd_has_a_line_for_each_worker():
    rng = np.random.default_rng(0)
    y, skill = rng.integers(2, size=1500), np.linspace(0.6, 0.95, 50)
    votes = np.where(rng.random((1500, 50)) < skill, y[:, None], 1 - y[:, None]).astype(object)
    votes[rng.random(votes.shape) > 0.1] = None
    votes = {f"w{k}": votes[:, k].tolist() for k in range(50)}
    blend = BlendClassifier(max_error_rate=0.05, on_empty="missing").fit(votes, y)
    live = pickle.loads(pickle.dumps(blend)).live()
    answer = live.answer(votes)
    assert (
        answer.accepted.mean() > 0.5 and np.mean((answer.prediction != y)[answer.accepted]) < 0.06
    )
    assert np.corrcoef(live.performance()["estimated"][1:], skill)[0, 1] < -0.85


@pytest.mark.parametrize("size", [1, 70, 1300])
def test_a_live_blend_covers_its_last_rows_though_buffers_are_reused(classifier, size):
    outputs, _ = classes(1300, 3)
    live = classifier.live()
    assert live.performance()["estimated"].null_count() == 5
    for rows in in_batches(1300, size):
        buffer = outputs[rows].copy()
        live.predict_proba(buffer)[:] = buffer[:] = 0
    expected = classifier.performance(outputs[300:])["estimated"].to_numpy()
    assert live.performance()["estimated"].to_numpy() == pytest.approx(expected, 1e-4)


def test_figures_survive_saving_and_labels_do_not(regressor, tmp_path):
    outputs, y = numbers(700, 4)
    live = regressor.live()
    served = live.predict(outputs)
    live.learn(outputs, y).save(tmp_path / "live")
    assert live.performance()["measured"][0] == pytest.approx(np.abs(served - y).mean())
    loaded = consensa.load(tmp_path / "live")
    assert loaded.performance().equals(live.performance())
    assert loaded.performance("rmse")["at_fit"].equals(live.performance("rmse")["at_fit"])
    with zipfile.ZipFile(tmp_path / "live") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert not any(label.tobytes() in content for label in np.r_[y, numbers(3000)[1]])
    loaded.predict(numbers(1000, 5)[0] * [1, 1, 1, -1])
    assert loaded.performance()["estimated"][4] > 3


@pytest.mark.parametrize("size", [1, 333, 6000])
def test_a_shift_is_announced_and_ends_whatever_the_batches(regressor, size):
    outputs, _ = numbers(4500, 1)
    outputs[1000:2500] += 3
    seen, whole = [], []
    regressor.live(on_status=whole.append).predict(outputs)
    live = regressor.live(on_status=seen.append)
    for rows in in_batches(4500, size):
        live.predict(outputs[rows])
    assert [each.status for each in seen] == ["shifted", "healthy"] and seen == whole
    assert 1000 < seen[0].since <= 1500 and seen[0].cause == "outputs"


@pytest.mark.parametrize("end", [2600, 3400, 4500])
def test_the_status_is_the_same_without_a_listener_and_after_loading(regressor, end):
    outputs, _ = numbers(end, 1)
    outputs[1000:2500] += 3
    plain, resumed = regressor.live(), regressor.live(on_status=print)
    plain.predict(outputs)
    resumed.predict(outputs[:1111])
    resumed = pickle.loads(pickle.dumps(resumed))
    resumed.predict(outputs[1111:])
    assert plain.status() == resumed.status()


@pytest.mark.parametrize("carried", [0.0, 0.9, 0.99])
def test_a_million_calm_rows_raise_no_alarm(carried):
    outputs, y = numbers(1_003_000, 2, carried)
    seen = []
    live = BlendRegressor().fit(outputs[:3000], y[:3000]).live(on_status=seen.append)
    live.predict(outputs[3000:])
    live.learn(outputs[3000:20_000], y[3000:20_000])
    assert not seen


def test_votes_that_learn_do_not_shift():
    outputs, y = classes(6000, 1, 2)
    votes, seen = outputs.argmax(2), []
    live = BlendClassifier().fit(votes[:300], y[:300]).live(on_status=seen.append)
    for rows in in_batches(6000, 500):
        live.predict(votes[rows])
        live.learn(votes[rows], y[rows])
    assert not seen


def test_labels_show_harm_that_outputs_hide_and_its_end(classifier):
    outputs, y = classes(3000, 1)
    y[:800] = y[:800][::-1]
    seen = []
    live = BlendClassifier("mean").fit(*classes(3000)).live(on_status=seen.append)
    for rows in in_batches(3000, 130):
        live.predict(outputs[rows])
        live.learn(outputs[rows], y[rows])
    assert [(each.status, each.cause) for each in seen] == [("degraded", "loss"), ("healthy", None)]


def test_labels_for_the_rare_class_alone_are_no_harm():
    outputs, y = classes(23_000, 1, 2, prior=6)
    live = BlendClassifier().fit(outputs[:3000], y[:3000]).live()
    for rows in in_batches(23_000, 2000)[2:]:
        live.predict(outputs[rows])
        live.learn(outputs[rows][y[rows] == 1], y[rows][y[rows] == 1])
    assert live.status().status == "healthy"


def test_a_threshold_decides_everywhere(tmp_path):
    outputs, y = classes(4000, 1, 2, prior=7)
    blend = BlendClassifier(threshold=0.2).fit(named(outputs), y)
    expected = blend.predict_proba(outputs)[:, 1] >= 0.2
    blend.save(tmp_path / "blend")
    loaded = consensa.load(tmp_path / "blend")
    service = loaded.connect({name: own.__getitem__ for name, own in named(outputs).items()})
    assert loaded.threshold == 0.2
    for found in (
        loaded.predict(outputs),
        loaded.live().predict(outputs),
        service.predict(np.arange(4000)),
    ):
        assert (found == expected).all()
    recall = blend.performance(outputs, y, "recall")["measured"][0]
    assert recall == pytest.approx(sk.recall_score(y, expected))


def test_a_tuned_threshold_gains_on_new_rows():
    (outputs, y), (new, truth) = (classes(5000, seed, 2, prior=7) for seed in (1, 2))
    plain, tuned = (
        BlendClassifier(threshold=own).fit(outputs, y) for own in (None, "balanced_accuracy")
    )
    before, after = (
        sk.balanced_accuracy_score(truth, each.predict(new)) for each in (plain, tuned)
    )
    assert after > before + 0.08
    assert pickle.loads(pickle.dumps(tuned)).threshold_ == tuned.threshold_ < 0.2


def test_the_promise_holds_nine_times_in_ten():
    new, truth = classes(20_000, 99)
    errors, shares = [], []
    for seed in range(20):
        answer = BlendClassifier("mean", max_error_rate=0.1).fit(*classes(1500, seed)).answer(new)
        errors.append(
            np.sum((answer.prediction != truth) & answer.accepted) / answer.accepted.sum()
        )
        shares.append(answer.accepted.mean())
    assert np.sum(np.array(errors) > 0.1) <= 4 and np.mean(errors) > 0.075 and min(shares) > 0.3


def test_the_bar_follows_the_members_in_use():
    outputs, y = classes(6000)
    blend = BlendClassifier(max_error_rate=0.1).fit(named(outputs), y)
    blend = pickle.loads(pickle.dumps(blend))
    new, truth = classes(8000, 1)
    shares = []
    for kept in ("abcd", "cd", "d"):
        answer = blend.answer({name: named(new)[name] for name in kept})
        assert np.mean((answer.prediction != truth)[answer.accepted]) < 0.115
        shares.append(answer.accepted.mean())
    assert shares == sorted(shares, reverse=True) and shares[-1] > 0.05


def test_fit_warns_where_no_row_can_be_answered():
    outputs, y = classes(300)
    with pytest.warns(UserWarning, match="No row can be answered"):
        blend = BlendClassifier(max_error_rate=0.001).fit(outputs, y)
    assert not blend.answer(outputs).accepted.any() and len(blend.predict(outputs)) == 300


@pytest.mark.parametrize(
    ("options", "labelled", "message"),
    [
        ({"threshold": 0.2, "max_error_rate": 0.1}, True, "do not go together"),
        ({"threshold": 0.2}, True, "two classes"),
        ({"threshold": "auc"}, True, "between 0 and 1"),
        ({"max_error_rate": 5}, True, "between 0 and 1"),
        ({"max_error_rate": 0.1}, False, "needs labels"),
    ],
)
def test_decisions_that_cannot_work_are_refused(options, labelled, message):
    outputs, y = classes(100)
    with pytest.raises(InputError, match=message):
        BlendClassifier(**options).fit(outputs, y if labelled else None)


def test_an_ensemble_has_all_of_these():
    X, y = make_classification(2000, n_informative=5, random_state=0)
    model = EnsembleClassifier(max_error_rate=0.05).fit(X[:1000], y[:1000])
    answer = model.answer(X[1000:])
    assert (answer.prediction == model.predict(X[1000:])).all()
    assert np.mean((answer.prediction != y[1000:])[answer.accepted]) < 0.07
    table = model.performance(X[1000:], y[1000:])
    assert isinstance(table, pl.DataFrame) and table["labels"].to_list() == [1000] * 4
    seen = []
    live = model.live(on_status=seen.append)
    assert (live.answer(X[1000:]).accepted == answer.accepted).mean() > 0.99
    live.predict(X[y == 0])
    assert live.status().since == seen[-1].since and live.status().status == "shifted"
    assert live.performance()["estimated"].null_count() == 0


def test_probabilities_that_labels_sharpen_do_not_shift():
    outputs, y = classes(4000, 1)
    timid = softmax(np.log(outputs) / 3, 2)
    seen = []
    blend = BlendClassifier().fit(timid[:1000])
    live = blend.live(on_status=seen.append)
    for rows in in_batches(4000, 100)[10:]:
        learnt = live.predict_proba(timid[rows])
        live.learn(timid[rows], y[rows])
    assert learnt.max(1).mean() > blend.predict_proba(timid[rows]).max(1).mean() + 0.1
    assert not seen


def test_a_member_is_scored_by_the_label_that_it_states():
    outputs, y = classes(1500)
    said = {
        k: {"label": own.argmax(1), "confidence": own.max(1)} for k, own in named(outputs).items()
    }
    live = BlendClassifier().fit(said, y).live()
    for rows in in_batches(1000, 400):
        batch = {k: {part: own[part][:1000][rows] for part in own} for k, own in said.items()}
        live.learn(batch, y[:1000][rows])
    true = (outputs.argmax(2) != y[:, None])[:1000].mean(0)
    assert live.performance()["measured"][1:].to_numpy() == pytest.approx(true)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300, -1e300])
def test_no_output_stops_the_figures(bad):
    outputs, y = numbers(600)
    blend = BlendRegressor(on_empty="missing").fit(outputs, y)
    outputs[::7, 1] = outputs[::50] = bad
    live = blend.live()
    for rows in (slice(1, 2), slice(50, 600)):
        live.predict(outputs[rows])
        live.learn(outputs[rows], y[rows])
    live = pickle.loads(pickle.dumps(live.learn(outputs[:1], y[:1])))
    for table in live.performance(), blend.performance(outputs, y, "rmse"):
        assert table["labels"].min() > 400
        assert not table["measured"].is_nan().any() and table["measured"].null_count() == 0


def test_intervals_that_stop_covering_degrade_the_blend():
    outputs, _ = numbers(1000, 1)
    # Most errors are tiny and a third are just too large, so the mean error is as it was.
    y = outputs.mean(1) + np.where(np.arange(1000) % 3 == 0, 1.5, 0)
    live = BlendRegressor("mean").fit(*numbers(3000)).live()
    assert live.learn(outputs[:200], y[:200]).status().cause == "coverage"


def test_a_member_judges_the_rows_from_before_its_fault(regressor):
    outputs, y = numbers(1000, 1)
    outputs[850:, 0] = 0
    live = regressor.live()
    true = np.abs(live.predict(outputs) - y).mean()
    assert live.health()["a"].status == "excluded"
    assert live.performance()["estimated"][0] == pytest.approx(true, 0.08)


def test_the_page_on_performance():
    names = run("performance.md")
    answer = names["answer"]
    assert names["table"].row(1)[2:4] == pytest.approx((0.17, 0.5), abs=0.035)
    assert np.mean((answer.prediction != names["truth"])[answer.accepted]) < 0.11
