"""Replies that are no classes, labels of new classes, and answers that are open-ended."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from consensa import BlendClassifier, BlendRegressor, InputError, StrayReplyWarning, load
from consensa.panel import Kind
from consensa.panel.schema import Schema

CLASSES = ["cat", "dog", "owl"]
REFUSAL = "I cannot answer that."
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def votes(rows, classes=CLASSES):
    rng = np.random.default_rng(0)
    y = rng.choice(classes, rows).astype(object)
    return {name: np.where(rng.random(rows) < 0.8, y, rng.permutation(y)) for name in "abcde"}, y


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("rows", "refusing", "share"),
    [(100, "a", 0.1), (900, "a", 0.4), (900, "ab", 0.1), (900, "abcde", 0.1)],
)
def test_frequent_refusals_are_no_answers(rows, refusing, share, labelled):
    given, y = votes(rows)
    clean, _ = votes(rows)
    rng = np.random.default_rng(1)
    for name in refusing:
        refused = rng.random(rows) < share
        given[name][refused], clean[name][refused] = REFUSAL, None
    y = y if labelled else None
    with pytest.warns(StrayReplyWarning, match="cannot answer"):
        blend = BlendClassifier("vote").fit(given, y)
    assert blend.classes_.tolist() == CLASSES
    assert_array_equal(blend.predict(clean), BlendClassifier("vote").fit(clean, y).predict(clean))


def refusing_together(rows, share):
    given, y = votes(rows)
    hard = np.arange(rows) % round(1 / share) == 0
    for own in given.values():
        own[hard] = REFUSAL
    return given, y, hard


@pytest.mark.parametrize(
    ("rows", "share", "labels"), [(50, 0.1, 50), (900, 0.01, 900), (900, 0.25, 100)]
)
def test_labels_show_that_a_shared_refusal_is_no_class(rows, share, labels):
    given, y, hard = refusing_together(rows, share)
    y[labels:] = None
    with pytest.warns(StrayReplyWarning, match="cannot answer"):
        blend = BlendClassifier(on_empty="missing").fit(given, y)
    assert blend.classes_.tolist() == CLASSES
    assert_array_equal(pd.isna(blend.predict(given)), hard)


def test_without_labels_a_shared_refusal_is_a_class_with_a_warning():
    with pytest.warns(UserWarning, match="cannot answer.*reads like a refusal") as caught:
        blend = BlendClassifier().fit(refusing_together(300, 0.1)[0])
    assert REFUSAL in blend.classes_ and caught[0].filename == __file__


def test_a_class_that_was_passed_over_in_labelling_stays():
    given, y = votes(900)
    y[y == "owl"] = None
    assert BlendClassifier().fit(given, y).classes_.tolist() == CLASSES


def test_a_member_that_never_names_a_class_misspells_it():
    given, y = votes(600)
    given["a"][given["a"] == "owl"] = "bird"
    given["a"][::10] = REFUSAL
    with pytest.raises(InputError, match="'a'.*'bird'"):
        BlendClassifier().fit(given, y)


def test_a_class_that_two_of_five_members_know_stays():
    given, _ = votes(600)
    for name in "cde":
        given[name][given[name] == "owl"] = "cat"
    assert BlendClassifier("vote").fit(given).classes_.tolist() == CLASSES


def test_learn_skips_a_new_class_and_refuses_other_names():
    given, y = votes(300)
    blend = BlendClassifier().fit(given, y)
    new, gap = y.copy(), y.copy()
    new[7], gap[7] = "fox", None
    with pytest.warns(UserWarning, match="'fox' in row 7"):
        live = blend.live().learn(given, new)
    assert_array_equal(
        live.predict_proba(given), blend.live().learn(given, gap).predict_proba(given)
    )
    with pytest.warns(UserWarning, match="fox"):
        live.learn(dict.fromkeys(given, "cat"), "fox")
    with pytest.raises(InputError, match="row 0"):
        live.learn(given, y + "s")


@pytest.mark.parametrize("labelled", [True, False])
def test_open_ended_answers_are_pointed_to_their_blend(labelled):
    rng = np.random.default_rng(0)
    y = np.array([f"answer {row}" for row in range(200)], object)
    given = {name: np.where(rng.random(200) < 0.7, y, y + name) for name in "abc"}
    with pytest.raises(InputError, match="BlendAnswers"):
        BlendClassifier().fit(given, y if labelled else None)


@pytest.mark.parametrize("blend", [BlendClassifier(), BlendRegressor()])
@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_table_as_y_is_told_what_to_do(blend, form):
    with pytest.raises(InputError, match="argmax.*one blend for each column"):
        blend.fit(np.eye(3), form(np.eye(3)))


def test_a_schema_gains_members():
    given, y = votes(300)
    sure = np.linspace(0, 1, 300)
    given["b"] = {"label": given["b"], "confidence": sure}
    schema = BlendClassifier().fit(given, y).model_.schema
    before = schema.read(given).values()
    larger = schema.with_member("f", Kind.CONFIDENCE).with_member("g", Kind.SCORE).with_member("h")
    logits = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    added = {"f": given["b"], "g": {"score": logits}, "h": given["a"]}
    values = larger.read(given | added).values()
    assert_array_equal(values[:, :5], before)
    assert_array_equal(np.array(CLASSES)[values[:, 5].argmax(1)], given["b"]["label"])
    assert values[:, 6] == pytest.approx(np.exp(logits) / np.exp(logits).sum(1)[:, None], abs=1e-4)
    assert_array_equal(values[:, 7], before[:, 0])

    with pytest.raises(InputError):
        schema.with_member("a")
    assert Schema(("a",), None, (Kind.NUMBER,)).with_member("b").kinds == (Kind.NUMBER,) * 2


def test_a_spell_in_which_all_refuse_fails_no_report_or_service(tmp_path):
    given, y = votes(2000)
    blend = BlendClassifier(on_empty="missing").fit(given, y)
    for own in given.values():
        own[1000:] = REFUSAL
    assert blend.performance(given, y)["labels"][0] == 1000
    blend.report(given, y, tmp_path / "page.html")
    assert "excluded" in (tmp_path / "page.html").read_text("utf-8")
    service = blend.connect({name: own.__getitem__ for name, own in given.items()})
    assert service.predict(np.array([1500])).tolist() == [None]


def test_refusals_that_were_usual_at_fitting_are_no_fault(tmp_path):
    given, y = votes(3000)
    rng = np.random.default_rng(1)
    refusers = list(given)[:2]
    for name in refusers:
        given[name][rng.random(len(y)) < 0.2] = REFUSAL
    with pytest.warns(StrayReplyWarning):
        BlendClassifier().fit(given, y).save(tmp_path / "model")
    live = load(tmp_path / "model").live()
    live.predict(given)
    assert {each.status for each in live.health().values()} == {"healthy"}
    for name in refusers:
        refused = np.sum(given[name] == REFUSAL)
        assert live.left_out()[name] == {"missing": refused, "invalid": 0, "set_aside": 0}
    live.predict(given | {refusers[0]: np.full(len(y), REFUSAL)})
    assert not live.health()[refusers[0]].in_use
