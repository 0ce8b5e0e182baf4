"""`consensa.compare`, against scikit-learn's metrics and against refits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

import consensa
from consensa import InputError
from consensa.methods import Confidence


def forecasts(noises, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 3, rows)
    return {name: y + rng.normal(0, noise, rows) for name, noise in noises.items()}, y


def probabilities(rows=300, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    signal = 1.5 * np.eye(classes)[y]
    return {name: softmax(signal + rng.normal(size=signal.shape), axis=1) for name in "abc"}, y


def line(result, name):
    return result.scores.row(by_predicate=pl.col("name") == name, named=True)


def test_every_member_and_method_is_ranked_best_first():
    result = consensa.compare(*probabilities(), repeats=1)
    scores = result.scores
    assert set(scores["name"]) == {*"abc", *consensa.methods.NAMES}
    assert result.metric == "log_loss"
    assert scores["rank"].is_sorted() and scores["mean"].round(5).is_sorted()
    assert (scores["rank"][0], scores["p_value"][0]) == (1, 1)
    assert line(result, "a")["p_value"] < line(result, "a")["p_adjusted"] < 0.05
    assert result.blending_wins and result.verdict.startswith("Blending beats the best member")


REFERENCES = {
    "log_loss": metrics.log_loss,
    "brier": lambda y, p: np.square(p - np.eye(3)[y]).sum(axis=1).mean(),
    "error": lambda y, p: metrics.zero_one_loss(y, p.argmax(axis=1)),
    "accuracy": lambda y, p: metrics.accuracy_score(y, p.argmax(axis=1)),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(axis=1)),
    "auc": lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr"),
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


@pytest.mark.parametrize("metric", REFERENCES)
def test_scores_match_scikit_learn_fold_by_fold(metric):
    numbers = metric in ("rmse", "mae")
    outputs, y = forecasts({"a": 1, "b": 2, "c": 1}) if numbers else probabilities()
    result = consensa.compare(outputs, y, methods="mean", metric=metric, forward=True)
    for name, output in {"a": outputs["a"], "mean": sum(outputs.values()) / 3}.items():
        folds = [REFERENCES[metric](y[t], output[t]) for _, t in TimeSeriesSplit(5).split(y)]
        assert line(result, name)["mean"] == pytest.approx(np.mean(folds), rel=1e-4)
        assert line(result, name)["std"] == pytest.approx(np.std(folds, ddof=1), rel=1e-3)
    assert result.scores["name"][0] == "mean"


def test_says_when_blending_does_not_help():
    outputs, y = forecasts({"sharp": 0.1, "dull": 3, "duller": 4})
    result = consensa.compare(outputs, y, methods=["mean", "median", "best"])
    assert not result.blending_wins
    assert result.verdict.startswith("Blending does not beat the best member")
    assert line(result, "best")["rank"] == line(result, "sharp")["rank"] == 1
    assert line(result, "best")["p_value"] == 1
    assert not consensa.compare(outputs, y, methods="auto").blending_wins


def test_equal_members_differ_no_more_often_than_the_level_even_with_many_repeats():
    def p_value(seed):
        rng = np.random.default_rng(seed)
        y, first, second = rng.normal(size=(3, 60))
        outputs = {"a": y + first, "b": y + second}
        result = consensa.compare(outputs, y, methods="best", repeats=6)
        return result.scores["p_value"].gather(result.scores["kind"].eq("member").arg_true()).min()

    # An uncorrected t-test rejects about 40% of these.
    assert np.mean([p_value(seed) < 0.05 for seed in range(60)]) <= 0.1


def test_drop_costs_agree_with_refits_and_find_the_members_that_matter():
    outputs, y = forecasts({"a": 1, "b": 1.3, "junk": 15}, rows=1500)
    outputs["twin"] = outputs["b"] + np.random.default_rng(1).normal(0, 0.01, len(y))
    result = consensa.compare(outputs, y, methods="auto", repeats=1)
    costs = dict(result.drop_costs.select("member", "relative_cost").rows())
    others = {name: output for name, output in outputs.items() if name != "a"}
    refit = consensa.compare(others, y, methods="auto", repeats=1)
    expected = line(refit, "auto")["mean"] / line(result, "auto")["mean"] - 1
    assert costs["a"] == pytest.approx(expected, abs=0.03)
    assert max(abs(costs[name]) for name in ("b", "twin", "junk")) < 0.01
    # Either twin can go, but not both.
    assert result.smallest_set in (["a", "b"], ["a", "twin"])


@pytest.mark.parametrize("method", consensa.methods.NAMES)
def test_a_drop_cost_is_what_a_blend_loses_when_the_member_is_absent(method):
    outputs, y = probabilities()
    outputs["b"][::7] = np.nan
    result = consensa.compare(outputs, y, methods=method, metric="brier", forward=True, cv=2)
    whole, without = [], []
    for train, test in TimeSeriesSplit(2).split(y):
        blend = consensa.BlendClassifier(method=method, self_correct=False)
        blend.fit({name: output[train] for name, output in outputs.items()}, y[train])
        for losses, names in ((whole, "abc"), (without, "bc")):
            found = blend.predict_proba({name: outputs[name][test] for name in names})
            losses.append(REFERENCES["brier"](y[test], found))
    cost = result.drop_costs.filter(member="a")["cost"].item()
    assert line(result, method)["mean"] == pytest.approx(np.mean(whole), abs=1e-4)
    assert cost == pytest.approx(np.mean(without) - np.mean(whole), abs=1e-4)


def test_a_lucky_few_of_many_equal_voters_are_not_called_enough():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=108)
    votes = {f"v{i}": np.where(rng.random(108) < 0.62, y, 1 - y) for i in range(124)}
    result = consensa.compare(votes, y, methods="vote", cv=3, repeats=1)
    assert result.metric == "error" and result.blending_wins
    assert len(result.drop_costs) == 124
    assert len(result.smallest_set) > 40


def test_answering_only_the_easy_rows_does_not_win():
    outputs, y = forecasts({"a": 1, "b": 1, "picky": 0.01})
    outputs["picky"][40:] = np.nan
    result = consensa.compare(outputs, y, methods="mean")
    picky = line(result, "picky")
    assert (picky["rank"], picky["answered"]) == (4, 0.1)
    assert picky["mean_answered"] < 0.02
    assert "base rate" in repr(result)


def test_rows_without_a_label_or_an_answer_change_nothing():
    outputs, y = forecasts({"a": 1, "b": 2, "c": 1})
    padded = {name: np.append(output, [np.nan, 1e6]) for name, output in outputs.items()}
    result = consensa.compare(padded, np.append(y, [5, np.nan]), methods="auto")
    assert result.scores.equals(consensa.compare(outputs, y, methods="auto").scores)
    assert result.notes == ["Rows left out for want of a label or of any answer: 2."]


@pytest.mark.parametrize("metric", ["log_loss", "auc", "balanced_accuracy"])
def test_a_class_with_one_row(metric):
    outputs, y = probabilities(rows=108)
    y = np.append(np.minimum(y[:-1], 1), 2)
    result = consensa.compare(outputs, y, metric=metric, repeats=1)
    assert result.folds == 5 and result.scores["mean"].is_finite().all()


def test_folds_that_a_rare_class_leaves_without_an_auc_are_counted():
    outputs, _ = probabilities(rows=100, classes=2)
    y = np.arange(100) < 3
    result = consensa.compare(outputs, y, methods="mean", metric="auc", repeats=1)
    assert result.folds == 3 and "one class: 2" in result.notes[0]


def test_groups_stay_together():
    # Each member knows one group, so a method gains from seeing a group's other rows.
    groups = np.repeat(list("abcd"), 50)
    y = np.random.default_rng(0).normal(size=200)
    sizes = dict(zip("abcd", (1.0, 1.1, 1.2, 1.3), strict=True))
    outputs = {name: y + size * (groups != name) for name, size in sizes.items()}
    result = consensa.compare(outputs, y, methods="best", groups=groups, cv=4, repeats=3)
    assert result.folds == 4  # Leaving one group out cannot be repeated differently.
    assert line(result, "a")["std"] == pytest.approx(np.std([0, 1, 1, 1], ddof=1))
    assert line(result, "best")["mean"] == pytest.approx(np.mean([1.1, 1, 1, 1]))


@pytest.mark.parametrize("groups", [None, np.repeat(list("zyxwvu"), 20)])
def test_forward_never_sees_the_future(groups):
    y = np.random.default_rng(0).normal(size=120)
    outputs = {"early": y + 5 * (np.arange(120) >= 100), "steady": y + 1}
    result = consensa.compare(outputs, y, methods="best", forward=True, groups=groups)
    assert line(result, "best")["mean"] == pytest.approx(line(result, "early")["mean"])
    assert (result.rows, result.folds) == (100, 5)


def test_the_task_is_read_from_the_values():
    outputs, y = probabilities()
    labels = {name: output.argmax(axis=1) for name, output in outputs.items()}
    names = np.array(["x", "y", "z"])

    def metric(outputs, y, **options):
        return consensa.compare(outputs, y, methods="mean", repeats=1, **options).metric

    columns = {f"{name}__{c}": output[:, c] for name, output in outputs.items() for c in range(3)}
    assert metric(pl.DataFrame(columns), y) == "log_loss"
    assert metric(labels, y) == "error"
    assert metric(labels, y, task="regression") == "rmse"
    assert metric(outputs | {"d": names[labels["a"]]}, pd.Series(names[y])) == "error"
    assert metric({name: label + 0.25 for name, label in labels.items()}, y) == "rmse"
    with pytest.raises(InputError, match="task="):
        metric({"a": np.arange(50), "b": np.arange(50) + 1}, np.arange(50))


def test_one_member():
    outputs, y = forecasts({"only": 1})
    result = consensa.compare(outputs, y, methods=["mean", "best"])
    assert not result.blending_wins and result.smallest_set == ["only"]
    assert result.drop_costs["cost"][0] == pytest.approx(y.std() - 1, abs=0.2)


def test_seeds_labels_and_progress():
    outputs, y = probabilities()
    methods = {"descent": Confidence(solver="sgd", epochs=2), "plain": "mean"}
    calls = []
    first = consensa.compare(outputs, y, methods=methods, progress=lambda *step: calls.append(step))
    assert set(first.scores["name"]) == {*"abc", *methods}
    assert first.to_dict() == consensa.compare(outputs, y, methods=methods).to_dict()
    other = consensa.compare(outputs, y, methods=methods, random_state=1)
    assert line(first, "a")["std"] != line(other, "a")["std"]
    assert calls == sorted(calls) and calls[0][0] == 0 and calls[-1][0] == calls[-1][1]


def test_names_stay_text_and_the_summary_is_json():
    name = "<script>\x1b[2J"
    outputs, y = forecasts({name: 1, "b": 1, "silent": 1})
    outputs["silent"][1:] = np.nan
    result = consensa.compare(outputs, y, methods="mean", forward=True)
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result) and "<script>" in repr(result)
    summary = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert summary["scores"] == result.scores.to_dicts()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "not a metric for numbers.*rmse"),
        ({"task": "ranking"}, "task must be"),
        ({"methods": "vote"}, "vote"),
        ({"methods": "nope"}, "nope"),
        ({"methods": []}, "empty"),
        ({"methods": ["mean", "mean"]}, "twice"),
        ({"cv": 1}, "cv must be"),
        ({"repeats": 0}, "repeats must be"),
        ({"cv": 21}, "there are 20"),
        ({"groups": [0, 1] * 10}, "5 groups"),
        ({"groups": [0, 1]}, "each of 20 rows"),
        ({"groups": [*range(19), None]}, "row 19"),
        ({"groups": pd.array([*"abcdefghijklmnopqrs", None])}, "row 19"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        consensa.compare(*forecasts({"a": 1, "b": 1}, rows=20), **options)


def test_too_few_folds_with_two_classes_is_an_error():
    outputs, _ = probabilities(rows=60, classes=2)
    with pytest.raises(InputError, match="sorted by class"):
        consensa.compare(outputs, np.arange(60) >= 55, forward=True)


@pytest.mark.parametrize("metric", ["error", "auc", "balanced_accuracy", "brier"])
def test_repeated_rows_of_labels_score_as_the_same_rows_of_probabilities(metric):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
    said = np.where(
        rng.random((3, 1500)) < [[0.6], [0.7], [0.8]], y, rng.integers(3, size=(3, 1500))
    )
    hard, soft = (
        consensa.compare(outputs, y, methods=["vote", "greedy"], metric=metric, repeats=1).scores
        for outputs in (said.T, np.eye(3)[said.T])
    )
    assert hard["mean"].to_list() == pytest.approx(soft["mean"].to_list())


@pytest.mark.parametrize(
    ("options", "name", "reference"),
    [
        ({"loss": "absolute_error"}, "mae", metrics.mean_absolute_error),
        ({"loss": "squared_log_error"}, "rmsle", metrics.root_mean_squared_log_error),
        (
            {"loss": "quantile", "quantile": 0.9},
            "pinball",
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
        ),
    ],
)
def test_a_loss_reaches_the_fits_and_chooses_the_metric(options, name, reference):
    rng = np.random.default_rng(0)
    level = rng.uniform(20, 60, 600)
    outputs, y = level[:, None] + rng.normal(size=(600, 3)), level + rng.exponential(8, 600)
    result = consensa.compare(outputs, y, methods=["auto"], cv=2, forward=True, **options)
    expected = [
        reference(
            y[cut : cut + 200], blend.fit(outputs[:cut], y[:cut]).predict(outputs[cut:][:200])
        )
        for cut in (200, 400)
        for blend in [consensa.BlendRegressor(self_correct=False, **options)]
    ]
    assert result.metric == name
    assert result.scores.filter(name="auto")["mean"].item() == pytest.approx(np.mean(expected))


def test_auto_on_hard_labels_scores_as_its_own_fit():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    said = np.where(rng.random((600, 5)) < 0.6, y[:, None], rng.integers(3, size=(600, 5)))
    methods = {"by name": "auto", "as an object": consensa.methods.Auto()}
    scores = consensa.compare(said, y, methods=methods, metric="log_loss", repeats=1).scores
    assert scores.filter(kind="method")["mean"].n_unique() == 1
