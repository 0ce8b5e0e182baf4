"""An answer that is not valid is no answer at predict, and an error at fit unless it is a stray."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from consensa import BlendClassifier, BlendRegressor, InputError
from consensa.errors import StrayReplyWarning
from consensa.panel import Sparse, answers

WORDS = np.array(["fail", "pass", "skip"], object)
ROWS = 600
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def panel(kind, members="abc", classes=2):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=ROWS)
    outputs = {}
    for name in members:
        odds = np.exp(2 * np.eye(classes)[y] + rng.normal(size=(ROWS, classes)))
        p = odds / odds.sum(1, keepdims=True)
        forms = {"numbers": y + p[:, 0], "chance": p[:, 1], "rows": p, "labels": WORDS[p.argmax(1)]}
        outputs[name] = forms[kind].tolist()
    return outputs, y if kind == "numbers" else WORDS[y]


def with_reply(outputs, reply, rows=(3,), member="b"):
    return outputs | {member: [reply if i in rows else v for i, v in enumerate(outputs[member])]}


def as_crowd(outputs):
    """Each member's rows are shared out among twenty members."""
    return {
        f"{name}{part}": Sparse(np.arange(part, ROWS, 20), output[part::20], ROWS)
        for name, output in outputs.items()
        for part in range(20)
    }


FORMS = {
    "lists": dict,
    "pandas": pd.DataFrame,
    "three rows": lambda outputs: {name: output[2:5] for name, output in outputs.items()},
    "crowd": as_crowd,
}
BAD = [
    ("numbers", "ERROR"),
    ("numbers", [1, 2]),
    ("chance", -1),
    ("chance", 73.0),
    ("chance", "I cannot answer"),
    ("labels", "I cannot answer"),
    ("labels", 999),
    ("labels", {"error": 429}),
    ("rows", [27.0, 73.0]),
    ("rows", [0.1, 0.1]),
    ("rows", ["n/a", 0.5]),
    ("rows", [0.2, 0.3, 0.5]),
    ("rows", -1),
    ("rows", "ERROR"),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("kind", "reply"), BAD)
def test_an_invalid_answer_is_no_answer(kind, reply, form):
    outputs, y = panel(kind)
    shape = FORMS[form]
    blend = (BlendRegressor if kind == "numbers" else BlendClassifier)("mean", self_correct=False)
    blend.fit(as_crowd(outputs) if form == "crowd" else outputs, y)
    predict = blend.predict if kind == "numbers" else blend.predict_proba
    spoilt = shape(with_reply(outputs, reply))
    assert_allclose(predict(spoilt), predict(shape(with_reply(outputs, None))), atol=1e-6)

    read = blend.model_.schema.read(spoilt)
    row = 1 if form == "three rows" else 3
    ((_, _, invalid),) = answers.screened(read)
    assert [read.members[k][0] for k in invalid.who] == ["b"]
    assert invalid.rows.tolist() == [row]
    assert read.screened(slice(0, len(read)))[2].mask.nonzero()[1].tolist() == [row]
    if form != "three rows":
        blend.live().learn(spoilt, y)


def test_invalid_values_are_kept_as_they_came():
    outputs, y = panel("chance")
    schema = BlendClassifier().fit(outputs, y).model_.schema
    read = schema.read({"a": [0.2, 73.0], "b": ["ERROR", 0.5], "c": [0.1, None]})
    block, answered, invalid = read.screened(slice(0, 2))
    assert answered.tolist() == [[True, False], [False, True], [True, False]]
    assert invalid.mask.tolist() == [[False, True], [True, False], [False, False]]
    assert invalid.values[0, 1, 1] == 73 and np.isnan(invalid.values[1, :, 0]).all()
    assert not block[0, :, 1].any() and read.implied.tolist() == [0, 0, 0]
    again = read.take(np.array([1, 0, 0])).select(["b"]).screened(slice(0, 3))[2]
    assert again.mask.tolist() == [[False, True, True]]


@pytest.mark.parametrize("library", [pd, pl])
def test_numbers_that_one_word_turned_into_text(library):
    outputs, y = panel("chance")
    blend = BlendClassifier().fit(outputs, y)
    text = with_reply(outputs | {"b": list(map(str, outputs["b"]))}, "ERROR")
    expected = blend.predict_proba(with_reply(outputs, None))
    assert_allclose(blend.predict_proba(library.DataFrame(text)), expected, atol=1e-6)
    with pytest.warns(StrayReplyWarning, match="ERROR"):
        assert BlendClassifier().fit(library.DataFrame(text)).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "null",
    [
        pd.Series([None] * 2, dtype="str"),
        pl.Series([None] * 2, dtype=pl.String),
        pl.Series([None] * 2),
    ],
)
def test_a_text_member_may_be_null_for_a_whole_batch(null):
    blend = BlendClassifier().fit(*panel("labels"))
    assert blend.predict({"a": null, "b": ["pass", "fail"]}).tolist() == ["pass", "fail"]


def test_a_row_without_a_valid_answer_names_member_and_row():
    blend = BlendClassifier().fit(*panel("chance"))
    batch = {"a": [0.9, None], "b": [0.8, "ERROR"], "c": [0.7, -1]}
    with pytest.raises(InputError, match="'ERROR'") as error:
        blend.predict(batch)
    assert (error.value.member, error.value.row) == ("b", 1)
    assert blend.set_params(on_empty="missing").predict(batch).tolist() == ["pass", None]


@pytest.mark.parametrize("form", ["lists", "crowd"])
@pytest.mark.parametrize(
    ("kind", "reply", "rows"),
    [
        ("chance", -1, [3]),
        ("rows", [27.0, 73.0], [3]),
        ("numbers", "1,200", [3]),
        ("numbers", "ERROR", range(3, ROWS, 20)),
        ("labels", "ERROR", [row for row in range(3, ROWS) if row % 20 not in (0, 1, 2)]),
    ],
)
def test_a_fit_refuses_invalid_answers(kind, reply, rows, form):
    outputs, y = panel(kind)
    with pytest.raises(InputError) as error:
        blend = BlendRegressor() if kind == "numbers" else BlendClassifier()
        blend.fit(FORMS[form](with_reply(outputs, reply, rows)), y)
    assert (error.value.member[0], error.value.row) == ("b", 3)


@pytest.mark.parametrize("form", ["lists", "pandas", "crowd"])
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", ["labels", "numbers"])
def test_a_stray_reply_is_left_out_and_reported(kind, labelled, form):
    outputs, y = panel(kind)
    y = y if labelled else None
    estimator = BlendRegressor if kind == "numbers" else BlendClassifier
    with pytest.warns(StrayReplyWarning, match="'no verdict today' from 'b3?' on 2 rows") as caught:
        fitted = estimator().fit(FORMS[form](with_reply(outputs, "no verdict today", (3, 23))), y)
    assert list(caught[0].message.replies.values()) == [{"no verdict today": 2}]
    clean = FORMS[form](with_reply(outputs, None, (3, 23)))
    assert_array_equal(fitted.predict(clean), estimator().fit(clean, y).predict(clean))


def test_a_rare_class_is_no_stray():
    outputs, _ = panel("labels")
    seconded = with_reply(with_reply(outputs, "skip"), "skip", member="a")
    lone_rule = outputs | {"rule": ["skip" if i < 4 else None for i in range(ROWS)]}
    for predictions in (seconded, lone_rule):
        assert BlendClassifier().fit(predictions).classes_.tolist() == ["fail", "pass", "skip"]


def test_another_name_for_a_rare_class_is_no_stray():
    outputs, y = panel("labels")
    y[:5] = "skip"
    with pytest.raises(InputError, match="'b'.*'skipped'"):
        BlendClassifier().fit(with_reply(outputs, "skipped", range(5)), y)


def test_a_rule_or_a_vendor_may_name_a_class_that_y_lacks():
    outputs, y = panel("labels")
    rule = ["skip" if i == 7 else None for i in range(ROWS)]
    vendor = {"label": with_reply(outputs, "skip", range(0, ROWS, 5))["b"], "score": [1] * ROWS}
    for member, labels in ((rule, y), (rule, None), (vendor, y)):
        assert "skip" in BlendClassifier().fit(outputs | {"d": member}, labels).classes_
