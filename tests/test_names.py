"""The rules on columns' names, classes' spellings and the task."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from consensa import BlendClassifier, BlendRegressor, InputError, load
from consensa.errors import AmbiguousTaskError
from consensa.panel import Task
from consensa.panel.task import find_task

RNG = np.random.default_rng(0)
CODES = RNG.integers(2, size=300)
WORDS = np.array(["churn", "stay"])
CHURN = {m: expit(1.5 - 3 * CODES + RNG.normal(size=300)) for m in "abc"}
MEAN = np.mean(list(CHURN.values()), 0)
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def mean_of(predictions, y):
    return BlendClassifier("mean", self_correct=False).fit(predictions, y)


def said(p):
    return WORDS[(p < 0.5) * 1]


EXPORTS = {
    "prob_": lambda p: {"prob_churn": p},
    "P()": lambda p: {"P(Churn)": p},
    "tidymodels, one class": lambda p: {".pred_churn": p},
    "tidymodels": lambda p: {".pred_class": said(p), ".pred_churn": p, ".pred_stay": 1 - p},
    "H2O": lambda p: {"predict": said(p), "churn": p, "stay": 1 - p},
    "PyCaret": lambda p: {
        "prediction_label": said(p),
        "prediction_score_churn": p,
        "prediction_score_stay": 1 - p,
    },
    "Hugging Face": lambda p: [
        [{"label": "stay", "score": 1 - v}, {"label": "churn", "score": v}] for v in p
    ],
    "records": lambda p: [{"churn": v, "stay": 1 - v} for v in p],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_columns_name_says_whose_probability_it_is(export):
    outputs = {m: EXPORTS[export](p) for m, p in CHURN.items()}
    frames = {m: pd.DataFrame(own) if isinstance(own, dict) else own for m, own in outputs.items()}
    for form in (outputs, frames):
        assert_allclose(mean_of(form, WORDS[CODES]).predict_proba(form)[:, 0], MEAN, atol=1e-6)


def test_h2o_with_classes_that_are_numbers_needs_no_labels():
    frames = {m: {"predict": (p < 0.5) * 1, "p0": p, "p1": 1 - p} for m, p in CHURN.items()}
    blend = mean_of(frames, None)
    assert blend.classes_.tolist() == [0, 1]
    assert_allclose(blend.predict_proba(frames)[:, 0], MEAN, atol=1e-6)


def test_a_member_named_for_the_first_class_keeps_that_reading(tmp_path):
    frame = pd.DataFrame({f"{m}_prob_churn": p for m, p in CHURN.items()})
    mean_of(frame, WORDS[CODES]).save(tmp_path / "blend")
    for form in (frame, frame.to_numpy(), frame[:2].to_dict("list")):
        chances = load(tmp_path / "blend").predict_proba(form)[:, 0]
        assert_allclose(chances, MEAN[: len(chances)], atol=1e-6)


def test_numbered_members_name_no_class():
    frame = pd.DataFrame({f"pred_{k}": 1 - p for k, p in enumerate(CHURN.values())})
    assert_allclose(mean_of(frame, CODES).predict_proba(frame)[:, 0], MEAN, atol=1e-6)


def test_a_members_name_may_hold_the_separator():
    frame = pd.DataFrame({f"gbm__{m}__churn": p for m, p in CHURN.items()})
    assert mean_of(frame, WORDS[CODES]).members_ == ("gbm__a", "gbm__b", "gbm__c")


def test_the_ends_of_intervals_are_no_members():
    frame = pd.DataFrame(CHURN | {"a-lo-80": MEAN - 1, "a-hi-99.5": MEAN + 1})
    blend = BlendRegressor("mean", self_correct=False).fit(frame)
    assert blend.members_ == ("a", "b", "c")
    assert_allclose(blend.predict(frame), MEAN)
    named = BlendRegressor("mean", self_correct=False).fit({"a": MEAN, "a-lo-80": MEAN - 1})
    assert_allclose(named.predict(frame[["a-lo-80"]]), MEAN - 1)


def test_one_row_of_plain_values():
    numbers = BlendRegressor("mean", self_correct=False).fit(CHURN)
    for row in ({"a": 0.5, "b": np.float32(0.25), "c": None}, {"a": "0.5", "b": [0.25]}):
        assert_allclose(numbers.predict(row), [0.375])
    assert_allclose(numbers.predict({"a": [0.5, 0.7], "b": np.nan}), [0.5, 0.7])
    classes = mean_of({m: 1 - p for m, p in CHURN.items()}, WORDS[CODES])
    row = {"a": "stay", "b": [0.4, 0.6], "c": {"churn": 0.8, "stay": 0.2}}
    assert_allclose(classes.predict_proba(row), [[0.4, 0.6]], atol=1e-6)


@pytest.mark.parametrize(
    ("votes", "classes"),
    [
        ({"a": [1, 2], "b": ["1", "2.0"], "c": [True, 2.0]}, [1, 2]),
        ({"a": ["cat", "dog"], "b": ["Cat ", "DOG"]}, ["cat", "dog"]),
        ({"a": ["a", "A"], "b": ["A", "a"]}, ["A", "a"]),
        ({"a": ["cat"] * 6 + ["Cat", "dog"]}, ["cat", "dog"]),
        ({"a": ["7", "8"], "b": ["007", "8"]}, ["007", "7", "8"]),
        ({"a": ["1.1", "1.10"]}, ["1.1", "1.10"]),
    ],
)
def test_spellings_of_a_class(votes, classes):
    assert mean_of(votes, None).classes_.tolist() == classes


def test_leading_zeros_make_another_name():
    with pytest.raises(InputError, match="'007'") as error:
        mean_of({"a": [8, 7], "b": ["8", "007"]}, [8, 7])
    assert (error.value.member, error.value.row) == ("b", 1)


def test_controls_of_one_class_do_not_make_it_the_only_answer():
    votes = {m: said(p) for m, p in CHURN.items()}
    controls = np.where((CODES == 0) & (np.arange(300) < 60), "churn", None)
    assert BlendClassifier().fit(votes, controls).score(votes, WORDS[CODES]) > 0.9


def test_controls_need_not_cover_the_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=600)
    votes = {m: np.where(rng.random(600) < 0.7, y, rng.integers(10, size=600)) for m in "abc"}
    assert len(mean_of(votes, np.where(y < 2, y, np.nan)).classes_) == 10


def whole_numbers(kind, rows=600):
    rng = np.random.default_rng(0)
    if kind == "ratings":
        y = rng.integers(1, 6, rows)
        return {m: np.clip(y + rng.integers(-1, 2, rows), 1, 5) for m in "abc"}, y
    if kind in ("sales", "rare events"):
        level = rng.uniform(20, 200, rows) if kind == "sales" else rng.exponential(1, rows)
        return {m: rng.poisson(level) for m in "abc"}, rng.poisson(level)
    shares = np.array([1] * 7 if kind == "digits" else [30, 3, 20, 2, 10, 5, 1])
    y, *wrong = rng.choice(7, (4, rows), p=shares / shares.sum())
    return {str(k): np.where(rng.random(rows) < 0.6, y, own) for k, own in enumerate(wrong)}, y


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        ("digits", Task.CLASSIFICATION),
        ("uneven classes", Task.CLASSIFICATION),
        ("sales", Task.REGRESSION),
        ("ratings", None),
        ("rare events", None),
    ],
)
def test_whole_numbers_are_classes_or_quantities_or_asked_about(kind, task):
    if task is None:
        with pytest.raises(AmbiguousTaskError, match="task="):
            find_task(*whole_numbers(kind))
    else:
        assert find_task(*whole_numbers(kind)) is task


@pytest.mark.parametrize(
    "columns",
    [
        lambda m, p: {f"{m}_churn": p, f"{m}_stay": 1 - p},
        lambda m, p: {f"{m}.churn": p},
    ],
)
def test_a_single_mark_before_a_class(columns):
    frame = pd.DataFrame({k: v for m, p in CHURN.items() for k, v in columns(m, p).items()})
    blend = mean_of(frame, WORDS[CODES])
    assert blend.members_ == ("a", "b", "c")
    assert_allclose(blend.predict_proba(frame)[:, 0], MEAN, atol=1e-6)
    assert_allclose(blend.predict_proba(frame[:1])[:, 0], MEAN[:1], atol=1e-6)


def test_a_confidence_after_a_single_mark_is_no_member():
    outputs = {"llm": said(CHURN["a"]), "llm_confidence": np.abs(CHURN["a"] - 0.5)}
    frame = pd.DataFrame(outputs | {"gbm": 1 - CHURN["b"]})
    spelt_out = frame.rename(columns={"llm": "llm__label", "llm_confidence": "llm__confidence"})
    expected = mean_of(spelt_out, WORDS[CODES]).predict_proba(spelt_out)
    assert_allclose(mean_of(frame, WORDS[CODES]).predict_proba(frame), expected)
    # A blend that has them as two members keeps them so.
    two = mean_of(outputs, WORDS[CODES])
    assert_allclose(two.predict_proba(pd.DataFrame(outputs)), two.predict_proba(outputs))
