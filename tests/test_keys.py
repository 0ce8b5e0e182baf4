"""`key` says what is compared of a reply."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import consensa
from consensa import BlendClassifier, InputError
from consensa.panel.keys import Parser

CHOICES = {
    "B": [
        *("B", "b", "B.", "(B)", "(b)", "[B]", "B)", " B\n", "**B**", "**B.** Paris", "`B`", "'B'"),
        *("B. Paris", "B) Paris", "(B) Paris", "B: Paris", "B - Paris", "B\n\nA cat is no dog."),
        *(
            "Answer: B",
            "answer: b",
            "**Answer:** B",
            "ANSWER:\nB",
            "The answer is (B).",
            "Option B",
        ),
        *("The correct answer is **B**: Paris.", "The correct option is B because A is too far."),
        *(r"$\boxed{B}$", r"\boxed{\text{B}}", '{"answer": "B"}', "<answer>B</answer>", "答案是B"),
        *("The answer is A. No, wait. The answer is B.", "<think>The answer is C</think>B"),
        *("A. Rome is wrong.\nB. Paris is right.\nFinal answer: B", "I think it's B.", "I pick B"),
        "Option B",
        *("B is correct.", "A good guess is (B).", "Option A is wrong, so I choose B."),
        *("The answer is option B", "Answer: B, I think", "Answer: B\r\n", "B, since it is older"),
    ],
    "A": ["A", "a.", "The answer is A because it is.", "Answer: A\nA cat", "A is correct"],
    "I": ["I", "Answer: I", "(I)"],
    None: [
        *("", " ", "I cannot answer that.", "I'm sorry, I can't help.", "N/A", "A cat, I think."),
        *(
            "As an AI, I have no answer.",
            "The answer is a matter of taste.",
            "Answer: I do not know",
        ),
        *("The answer is A or B.", "A, B", "A. Rome\nB. Paris", "Vitamin C helps.", "e.g. this"),
        *("The answer is not B", "It is not (B).", "Answer: None", "X-rays", "Answer: N/A", None),
    ],
}
NUMBERS = {
    "1234.5": ["The answer is 1,234.50", "$1,234.5.", "**1234.500**", r"\boxed{1{,}234.5}", 1234.5],
    "1234.56": ["1234,56", "Es sind 1.234,56 €.", "1\u202f234,56", r"1\,234.56", "1,234.56"],
    "0.125": ["0,125", "0{,}125"],
    "18": ["9 * 2 = 18\n#### 18", "18.0", "018", "18 m^2", "18 cm²", "答案是18", "20-18", 18, 18.0],
    "-5": ["-5", "It is −5.", "-$5", "x=-5", "(-5)"],
    "0.75": ["3/4", ".75", r"\frac{3}{4}", "7.5e-1"],
    "0": ["-0", "0.00"],
    "3": ["1,2,3", "2, 3", "so...3", "(5)-3"],
    "1" * 40: ["1" * 40],
    None: ["I cannot answer.", "", "1/0", "as of v1.5", np.nan],
}


@pytest.mark.parametrize(("key", "cases"), [("choice", CHOICES), ("number", NUMBERS)])
def test_replies_as_language_models_write_them(key, cases):
    parser = Parser(key)
    expected = {reply: found for found, replies in cases.items() for reply in replies}
    assert {reply: parser.reply(reply) for reply in expected} == expected


def test_text_and_exact():
    replies = np.array([" Paris", "PARIS", "True", True, 1, "1.0", "007", "", None], object)
    folded = ["paris", "paris", "true", "true", "1", "1", "007", None, None]
    assert Parser("text").replies(replies).tolist() == folded
    exact = [" Paris", "PARIS", "True", "True", "1", "1.0", "007", None, None]
    assert Parser("exact").replies(replies).tolist() == exact


def test_a_pattern_gives_its_group_and_leaves_a_bare_truth():
    parser = Parser(re.compile(r"Verdict: (\w+)|\[\[(\w+)\]\]"))
    assert list(map(parser.reply, ["Verdict: no", "[[yes]]", "no"])) == ["no", "yes", None]
    assert list(map(parser.truth, ["Verdict: no", "no", pd.NA])) == ["no", "no", None]
    assert Parser(re.compile(r"\d+")).reply("in 1066 or 1067") == "1066"


def test_a_function_is_called_once_for_each_text_and_may_fail():
    seen = []

    def second_word(text):
        seen.append(text)
        return text.split()[1]

    with pytest.warns(UserWarning, match="IndexError.*'no'") as caught:
        found = Parser(second_word).replies(np.array(["a b", "no", "a b", "nor", "no"]))
    assert found.tolist() == ["b", None, "b", None, None]
    assert seen == ["a b", "no", "nor"] and len(caught) == 1


@pytest.mark.parametrize("key", ["letter", 3, re.compile(b"x"), ["text"]])
def test_an_unknown_key_is_refused(key):
    with pytest.raises(InputError, match="'choice'"):
        Parser(key)


def letters(rows=200):
    rng = np.random.default_rng(0)
    y = rng.choice(list("ABCD"), rows)
    return {name: np.where(rng.random(rows) < 0.7, y, rng.permutation(y)) for name in "abc"}, y


def last_word(text):
    return None if text == "Sorry." else text.split()[-1]


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda given: pd.DataFrame(given).to_numpy()])
@pytest.mark.parametrize("key", ["choice", re.compile(r"answer: (\w)", re.I), last_word])
def test_a_classifier_blends_keys_as_it_does_bare_labels(key, form, tmp_path):
    bare, y = letters()
    bare = {name: labels.astype(object) for name, labels in bare.items()}
    replies = {name: "Answer: " + labels for name, labels in bare.items()}
    bare["a"][::5], replies["a"][::5] = None, "Sorry."
    bare, replies, truths = form(bare), form(replies), "Answer: " + y.astype(object)
    plain = BlendClassifier().fit(bare, y)
    blend = BlendClassifier(key=key).fit(replies, truths)
    assert blend.classes_.tolist() == list("ABCD")
    assert blend.score(replies, truths) == plain.score(bare, y)
    assert blend.predict({blend.members_[1]: "Answer: C"}).tolist() == ["C"]
    blend.save(tmp_path / "saved")
    loaded = consensa.load(tmp_path / "saved", key=key if callable(key) else None)
    for each in (blend, loaded, pickle.loads(pickle.dumps(blend))):
        assert each.key == key
        expected = plain.live().learn(bare, y).predict_proba(bare)
        assert each.live().learn(replies, truths).predict_proba(replies) == pytest.approx(expected)
    if callable(key):
        with pytest.raises(InputError, match="key=function"):
            consensa.load(tmp_path / "saved")


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_text_keeps_the_spelling_of_classes_and_exact_admits_no_other():
    given, y = letters()
    row = {"a": "b", "b": "b", "c": "C"}
    assert BlendClassifier("vote", key="text").fit(given, y).predict(row).tolist() == ["B"]
    assert BlendClassifier("vote", key="exact").fit(given, y).predict(row).tolist() == ["C"]


def test_a_key_that_fits_none_of_a_members_replies_is_warned_of():
    given, y = letters()
    given["c"] = np.full(len(y), "the second one")
    with pytest.warns(UserWarning, match="member 'c', such as 'the second one'"):
        BlendClassifier("vote", key="choice").fit(given, y)
