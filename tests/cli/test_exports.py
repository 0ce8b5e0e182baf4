"""Members' outputs as other tools write them, and as labels with confidences or as scores."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import consensa

ROWS = 200
WORDS = np.array(["churn", "stay"])
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=ROWS)
SECOND = {member: expit(3 * Y - 1.5 + RNG.normal(0, 1.5, ROWS)) for member in "abc"}
AGE = RNG.uniform(20, 80, ROWS)


def said(p):
    return WORDS[(p > 0.5) * 1]


def sure(p):
    return np.maximum(p, 1 - p)


def ranked(p):
    rows = [sorted([(1 - one, "CHURN"), (one, "STAY")], reverse=True) for one in p]
    return [[{"label": label, "score": score} for score, label in row] for row in rows]


def write(export, truth=WORDS[Y], form="csv"):
    """A file for each member in `models`, and `truth.csv`."""
    Path("models").mkdir()
    for member, p in SECOND.items():
        table = pl.DataFrame({"id": range(ROWS), **export(p)})
        (table.write_csv if form == "csv" else table.write_ndjson)(f"models/{member}.{form}")
    pl.DataFrame({"id": range(ROWS), "truth": truth}).write_csv("truth.csv")


def both_ways(run, flags="--labels truth.csv"):
    """The second class's mean probability, which `fit` and then `predict` must give as well."""
    out = run.mean("models", flags)[1]
    run("fit models --method mean --no-self-correct -o m", flags)
    run("predict m models -o again.parquet")
    assert pl.read_parquet("again.parquet").equals(out)
    return out[:, -1].to_numpy()


def in_python(output):
    members = {member: output(p) for member, p in SECOND.items()}
    blend = consensa.BlendClassifier("mean", self_correct=False).fit(members, WORDS[Y])
    return blend.predict_proba(members)[:, 1]


WITH_WORDS = {
    "first class alone": lambda p: {"prob_churn": 1 - p},
    "second class alone": lambda p: {"P(stay)": p},
    "class before": lambda p: {"churn_probability": 1 - p},
    "our own output": lambda p: {"prediction": said(p), "proba__churn": 1 - p},
    "no class in the name": lambda p: {"pred_xgb": p},
    "H2O": lambda p: {"age": AGE, "predict": said(p), "churn": 1 - p, "stay": p},
    "tidymodels": lambda p: {".pred_class": said(p), ".pred_churn": 1 - p, ".pred_stay": p},
    "tidymodels, one class": lambda p: {".pred_churn": 1 - p, ".config": "Model1"},
    "PyCaret": lambda p: {
        "age": AGE,
        "prediction_label": said(p),
        "prediction_score_churn": 1 - p,
        "prediction_score_stay": p,
    },
    "a label cut from a probability": lambda p: {"label": said(p), "score": p},
    "the true label beside a probability": lambda p: {"label": WORDS[Y], "score": p},
    "Hugging Face, every class": lambda p: {"output": ranked(p)},
    "Hugging Face, zero-shot": lambda p: {
        "sequence": "some text",
        **{
            f"{key}s": [[one[key] for one in row] for row in ranked(p)]
            for key in ("label", "score")
        },
    },
}
WITH_CODES = {
    "class 0 alone": lambda p: {"p0": 1 - p},
    "a fold's number": lambda p: {"pred_0": p},
    "H2O": lambda p: {"predict": (p > 0.5) * 1, "p0": 1 - p, "p1": p},
    "H2O, calibrated": lambda p: {"p0": 1 - p**2, "p1": p**2, "cal_p0": 1 - p, "cal_p1": p},
    "tidymodels": lambda p: {".pred_class": (p > 0.5) * 1, ".pred_0": 1 - p, ".pred_1": p},
    "the true label beside a probability": lambda p: {"label": Y, "score": p},
}


@pytest.mark.parametrize("export", WITH_WORDS)
def test_probabilities_of_named_classes(run, export):
    write(WITH_WORDS[export], form="jsonl" if "Hugging" in export else "csv")
    assert_allclose(both_ways(run), np.mean(list(SECOND.values()), axis=0), atol=1e-6)


@pytest.mark.parametrize("flags", ["--labels truth.csv", "--task classification"])
@pytest.mark.parametrize("export", WITH_CODES)
def test_probabilities_of_numbered_classes(run, export, flags):
    write(WITH_CODES[export], Y)
    assert_allclose(both_ways(run, flags), np.mean(list(SECOND.values()), axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "export",
    [
        lambda p: {"label": said(p), "score": sure(p)},
        lambda p: {"text": "x", "label": np.char.upper(said(p)), "score": sure(p)},
        lambda p: {"age": AGE, "prediction_label": said(p), "prediction_score": sure(p)},
        lambda p: {"label": WORDS[Y], "prediction": said(p), "confidence": sure(p)},
    ],
)
def test_a_label_with_its_confidence(run, export):
    write(export)
    expected = in_python(lambda p: {"label": said(p), "confidence": sure(p)})
    assert_allclose(both_ways(run), expected, atol=1e-6)


def test_labels_that_hugging_face_numbers(run):
    write(
        lambda p: {"label": np.char.add("LABEL_", ((p > 0.5) * 1).astype(str)), "score": sure(p)}, Y
    )
    expected = in_python(lambda p: {"label": said(p), "confidence": sure(p)})
    assert_allclose(both_ways(run), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("export", "output"),
    [
        (lambda p: {"margin": logit(p)}, lambda p: {"score": logit(p)}),
        (
            lambda p: {"logit_churn": np.log(1 - p), "logit_stay": np.log(p)},
            lambda p: {"score": np.log(np.c_[1 - p, p])},
        ),
    ],
)
def test_scores(run, export, output):
    write(export)
    assert_allclose(both_ways(run), in_python(output), atol=1e-6)


def test_a_label_that_could_be_the_truth_is_asked_about(run):
    write(lambda p: {"pred": p})
    pl.DataFrame({"id": range(ROWS), "label": Y, "score": SECOND["a"]}).write_csv("models/a.csv")
    assert "--target label" in run.error("combine models --task classification -o out.csv")
    assert run.mean("models --target label")[0]["labelled"] == ROWS


def test_lone_columns_name_the_classes_where_nothing_else_does(run):
    write(lambda p: {"prob_stay": p})
    pl.DataFrame({"id": range(ROWS), "prob_churn": 1 - SECOND["a"]}).write_csv("models/a.csv")
    out = run.mean("models --task classification")[1]
    assert_allclose(out["proba__stay"], np.mean(list(SECOND.values()), axis=0), atol=1e-6)


def test_numbers_from_tidymodels_are_joined_on_their_row(run, forecasts):
    table = forecasts().with_row_index(".row")
    for member in "ab":
        bounds = {".pred_lower": pl.col(member) - 9, ".pred_upper": pl.col(member) + 9}
        own = table.select(".row", "price", id=pl.lit("Fold1"), **{".pred": member}, **bounds)
        own.write_csv(f"{member}.csv")
    out = run.mean("a.csv b.csv --target price")[1]
    assert_allclose(out["prediction"], table.select("a", "b").mean_horizontal())


def test_a_wide_file_reads_as_its_frame_does_in_python(run):
    a, b, c = SECOND.values()
    table = pl.DataFrame(
        {
            "bert__v2__label": said(a),
            "bert__v2__score": sure(a),
            "llm__label": said(b),
            "llm__confidence": (100 * sure(b)).round(),
            "llm__reason": "it reads so",
            "svm__score": logit(c).argsort().argsort(),
            "gbm__v2__churn": 1 - c,
            "gbm__v2__stay": c,
        }
    )
    table.with_columns(y=WORDS[Y]).write_csv("in.csv")
    summary, out = run.mean("in.csv --target y")
    blend = consensa.BlendClassifier("mean", self_correct=False).fit(table, WORDS[Y])
    assert tuple(summary["members"]) == blend.members_ == ("bert__v2", "llm", "svm", "gbm__v2")
    assert_allclose(out["proba__stay"], blend.predict_proba(table)[:, 1], atol=1e-6)
    blend.save("m")
    run("predict m in.csv -o again.parquet")
    assert_allclose(pl.read_parquet("again.parquet")["proba__stay"], out["proba__stay"], atol=1e-6)


@pytest.mark.parametrize("flags", ["", "--target y"])
@pytest.mark.parametrize("header", ["{}_{}", "{} {}", "{}_prob_{}"])
def test_columns_that_sum_to_one_are_one_member_under_any_mark(run, header, flags):
    columns = {"y": WORDS[Y]}
    for member, p in SECOND.items():
        columns |= {header.format(member, "churn"): 1 - p, header.format(member, "stay"): p}
    pl.DataFrame(columns).write_csv("in.csv")
    run("fit in.csv --method mean --no-self-correct -o m", flags)
    assert list(run("predict m in.csv -o out.parquet")["members"]) == list("abc")
    expected = np.mean(list(SECOND.values()), axis=0)
    assert_allclose(pl.read_parquet("out.parquet")["proba__stay"], expected, atol=1e-6)


def test_confidences_in_a_long_table(run):
    answers = [
        pl.DataFrame({"item": range(ROWS), "who": member, "said": said(p), "sure": sure(p)})
        for member, p in SECOND.items()
    ]
    pl.concat(answers).with_columns(y=np.tile(WORDS[Y], 3)).write_csv("in.csv")
    out = run.mean("in.csv --long item,who,said --confidence sure --target y")[1]
    expected = in_python(lambda p: {"label": said(p), "confidence": sure(p)})
    assert_allclose(out["proba__stay"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("truth", "header", "is_first"),
    [
        (WORDS[Y], "{}_prob_churn", True),
        (WORDS[Y], "{}.churn", True),
        (WORDS[Y], "{}_not_churn", False),
        (Y, "{}_prob_0", True),
        (Y, "{}_0", False),
    ],
)
def test_a_lone_column_in_a_wide_file_is_for_the_class_in_its_name(run, truth, header, is_first):
    columns = {header.format(member): 1 - p if is_first else p for member, p in SECOND.items()}
    pl.DataFrame({**columns, "y": truth}).write_csv("in.csv")
    run("fit in.csv --target y --method mean --no-self-correct -o m")
    run("predict m in.csv -o out.parquet")
    expected = np.mean(list(SECOND.values()), axis=0)
    assert_allclose(pl.read_parquet("out.parquet")[:, -1], expected, atol=1e-6)


def test_a_model_in_format_1_reads_a_lone_column_as_it_did_when_fitted(run):
    """Release 0.1.0 saved this mean of three files of `prob_churn`, taking each for `stay`."""
    model = Path(__file__).with_name("lone-columns-format1.consensa")
    for k, p in enumerate(SECOND.values()):
        pl.DataFrame({"id": range(ROWS), "prob_churn": p}).write_csv(f"m{k}.csv")
    run("predict", [str(model)], "m0.csv m1.csv m2.csv -o out.parquet")
    expected = np.mean(list(SECOND.values()), axis=0)
    assert_allclose(pl.read_parquet("out.parquet")["proba__stay"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("label", "confidence"), [("{}", "{}_confidence"), ("{} label", "{} score")]
)
def test_a_confidence_beside_its_labels_is_no_member(run, label, confidence):
    columns = {"y": WORDS[Y]}
    for member, p in SECOND.items():
        columns |= {label.format(member): said(p), confidence.format(member): sure(p)}
    pl.DataFrame(columns).write_csv("in.csv")
    run("fit in.csv --target y --method mean --no-self-correct -o m")
    run("predict m in.csv -o out.parquet")
    expected = in_python(lambda p: {"label": said(p), "confidence": sure(p)})
    assert_allclose(pl.read_parquet("out.parquet")["proba__stay"], expected, atol=1e-6)


def test_a_class_may_be_named_like_bookkeeping(run):
    words = np.array(["no", "yes"])
    write(
        lambda p: {"predict": words[(p > 0.5) * 1], "no": 1 - p, "yes": p, "weight": 0.5}, words[Y]
    )
    assert_allclose(both_ways(run), np.mean(list(SECOND.values()), axis=0), atol=1e-6)


@pytest.mark.parametrize("flags", ["--labels truth.csv", "--task regression"])
def test_features_and_confidences_beside_numbers_are_left_out(run, flags):
    beside = {"score_art": AGE, "score_math": AGE / 2, "confidence": AGE / 100}
    write(lambda p: {"prediction": (100 * p).round(), **beside}, AGE)
    assert_allclose(
        both_ways(run, flags), np.round(100 * np.array([*SECOND.values()])).mean(axis=0)
    )


@pytest.mark.parametrize("cells", [["1.0"], ["0.9", "timeout", "timeout", "timeout"]])
def test_a_lone_column_keeps_its_class_whatever_a_batch_holds(run, cells):
    write(WITH_CODES["class 0 alone"], Y)
    run("fit models --labels truth.csv --method mean -o m")
    pl.DataFrame({"id": range(len(cells)), "p0": cells}).write_csv("a.csv")
    run("predict m a.csv -o out.parquet")
    assert pl.read_parquet("out.parquet")["proba__0"][0] == pytest.approx(float(cells[0]), abs=1e-3)
