"""Open-ended answers, from fitting to serving."""

import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import consensa
from consensa import BlendAnswers, InputError
from consensa.panel import Sparse

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
SKILLS = {"large": 2.0, "medium": 0.8, "small": 0.0, "tiny": -0.3, "toy": -0.6}


def quiz(rows=600, skills=SKILLS, seed=0):
    """Hard questions are hard for all, and each has one tempting wrong answer."""
    rng = np.random.default_rng(seed)
    ease = rng.normal(0, 1, rows)
    truths = np.array([f"secret {seed} {row}" for row in range(rows)], object)
    answers = {}
    for name, skill in skills.items():
        right = rng.logistic(0, 1, rows) < skill + ease
        slip = np.where(rng.random(rows) < 0.4, " tempting", f" by {name}").astype(object)
        answers[name] = np.where(right, truths, truths + slip)
    return answers, truths


def vote_error(answers, truths):
    leaders = pd.DataFrame(answers).mode(axis=1).to_numpy(object)
    return 1 - np.mean((leaders == truths[:, None]).sum(1) / pd.notna(leaders).sum(1))


def part(answers, rows):
    return {name: own[rows] for name, own in answers.items()}


def callers(answers):
    return {name: own.take for name, own in answers.items()}


@pytest.fixture(scope="module")
def blend():
    return BlendAnswers().fit(*quiz())


@pytest.fixture(scope="module")
def new():
    return quiz(1500, seed=1)


def test_labels_beat_the_vote_and_confidences_are_calibrated(blend, new):
    answers, truths = new
    found = blend.answer(answers)
    right = found.prediction == truths
    assert 1 - right.mean() < 0.85 * vote_error(answers, truths)
    for rows in np.array_split(np.argsort(found.confidence), 3):
        assert found.confidence[rows].mean() == pytest.approx(right[rows].mean(), abs=0.06)
    assert found.probabilities is None
    assert blend.score(answers, truths) == pytest.approx(right.mean())
    assert 0.05 < blend.method_.choice_.gain < 0.5


def test_agreement_alone_beats_the_vote_and_stays_cautious(new):
    answers, truths = new
    found = BlendAnswers().fit(quiz()[0]).answer(answers)
    assert np.mean(found.prediction != truths) < vote_error(answers, truths)
    assert found.confidence.mean() < np.mean(found.prediction == truths)


def test_a_prediction_is_a_members_own_value():
    answers = {
        "a": ["True", " Paris", 2, True, None, "1"],
        "b": ["True", "paris", "2", True, "only", "1"],
        "c": ["1", "Rome", 2.0, 1, "", "True"],
    }
    found = BlendAnswers().fit(answers).predict(answers).tolist()
    assert found == ["True", " Paris", 2, True, "only", "1"]
    assert [type(each) for each in found[2:4]] == [int, bool]


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        lambda given: pl.DataFrame({name: list(own) for name, own in given.items()}),
        lambda given: pd.DataFrame(given).to_dict("records"),
        lambda given: pd.DataFrame(given).to_numpy(),
        lambda given: pd.DataFrame(given).to_numpy().tolist(),
        lambda given: dict(reversed(given.items())),
    ],
)
def test_every_form_of_input_gives_the_same(blend, new, form):
    answers = part(new[0], slice(50))
    assert blend.predict(form(answers)).tolist() == blend.predict(answers).tolist()


def test_one_row_of_plain_values(blend):
    assert blend.predict({"large": "a", "toy": "b", "tiny": None}).tolist() == ["a"]


@pytest.mark.parametrize(
    ("key", "replies", "truth"),
    [
        ("number", ["5 apples, so 7", "It is $1,200.", "1200.0"], 1200),
        ("choice", ["A", "The answer is (B).", "B. Paris"], "B"),
        (re.compile(r"<a>(.*)</a>"), ["<a>y</a>", "so <a>x</a>", "<a>x</a>."], "x"),
        (lambda text: frozenset(text.split()), ["a c", "a b", "b a"], "b a"),
    ],
)
def test_a_key_decides_what_is_the_same(key, replies, truth):
    answers = {str(k): [reply] * 3 for k, reply in enumerate(replies)}
    fitted = BlendAnswers(key).fit(answers)
    assert fitted.predict(answers)[0] in replies[1:]
    assert fitted.score(answers, [truth] * 3) == 1


def test_the_spelling_with_most_weight_is_returned(blend):
    given = {"toy": "ABC", "tiny": "aBc", "small": "abc", "medium": "x", "large": "Abc"}
    assert blend.predict(given)[0] == "Abc"
    assert blend.predict(given | {"large": None, "tiny": "ABC", "medium": "ABC"})[0] == "ABC"


def test_refusals_are_no_answers():
    answers = {"a": ["Sorry.", "Sorry.", "1"], "b": ["Sorry.", "Sorry.", "1"], "c": ["4", "", "1"]}
    fitted = BlendAnswers("number", on_empty="missing").fit(answers)
    found = fitted.answer(answers)
    assert found.prediction.tolist() == ["4", None, "1"]
    assert found.accepted.tolist() == [True, False, True]
    with pytest.raises(InputError, match="no member answered row 1"):
        fitted.set_params(on_empty="raise").predict(answers)
    with pytest.warns(UserWarning, match="nothing in any reply of member 'b'"):
        BlendAnswers("number").fit({"a": ["1", "2"], "b": ["No.", "No."]})


def test_every_right_answer_counts_as_right():
    answers, truths = quiz()
    for name in "large", "toy":
        answers[name] = np.where(answers[name] == truths, truths + " too", answers[name])
    lists = [[each, each + " too"] for each in truths]
    lists[:100] = [None] * 100
    fitted = BlendAnswers().fit(answers, pl.Series(lists))
    said = {None: fitted.predict(answers)} | answers
    expected = [
        np.mean([one not in right for one, right in zip(own[100:], lists[100:], strict=True)])
        for own in said.values()
    ]
    table = fitted.performance(answers, lists)
    np.testing.assert_allclose(table["measured"], expected)
    np.testing.assert_allclose(table["at_fit"], expected, atol=0.02)
    live = fitted.live()
    live.predict(answers)
    np.testing.assert_allclose(live.learn(answers, lists).performance()["measured"], expected)


def test_performance_without_labels(blend, new):
    answers, truths = new
    table = blend.performance(answers)
    true = [np.mean(own != truths) for own in (blend.predict(answers), *answers.values())]
    np.testing.assert_allclose(table["estimated"], true, atol=0.05)
    with pytest.raises(InputError, match="not a metric for answers"):
        blend.performance(answers, metric="f1")


def test_a_members_own_confidence_helps(new):
    def confident(answers, truths):
        noise = np.random.default_rng(0).normal(0, 30, len(truths))
        stated = 70 * (answers["toy"] == truths) + noise
        return answers | {"toy": {"label": answers["toy"], "confidence": stated}}

    old, (answers, truths) = quiz(), new
    fitted = BlendAnswers().fit(confident(*old), old[1])
    plain = BlendAnswers().fit(*old).score(answers, truths)
    assert fitted.score(confident(*new), truths) > plain + 0.015
    assert fitted.score(answers, truths) > plain - 0.02
    again = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(*(b.answer(confident(*new)).confidence for b in (again, fitted)))


@pytest.mark.parametrize("fault", ["stuck", "shuffled"])
def test_a_broken_member_is_left_out(blend, new, fault):
    answers, truths = new
    broken = answers["large"].copy()
    broken[300:] = "Rate limit reached." if fault == "stuck" else np.roll(broken, 1)[300:]
    given, live = answers | {"large": broken}, blend.live()
    wrong = (live.predict(given) != truths)[500:].mean()
    health = live.health()
    assert [name for name, each in health.items() if not each.in_use] == ["large"]
    told = blend.predict({name: own for name, own in answers.items() if name != "large"})
    assert wrong <= (told != truths)[500:].mean() + 0.005
    assert not re.search("swap|code|favour", health["large"].reason + live.status().reason)
    assert blend.live().explain(given).filter(member="large")["share"][-1] == 0


def test_a_sound_stream_stays_healthy(blend, new):
    live = blend.live()
    live.predict(new[0])
    live.learn(*new)
    assert {each.status for each in [live.status(), *live.health().values()]} == {"healthy"}
    assert live.classes_ is None
    with pytest.raises(AttributeError, match="probabilities"):
        live.predict_proba(new[0])


def test_learning_does_not_depend_on_batches(new):
    answers, truths = new
    blind = BlendAnswers(self_correct=False).fit(quiz()[0])
    whole, cut = blind.live().learn(answers, truths), blind.live()
    for rows in np.array_split(np.arange(len(truths)), 37):
        cut.learn(part(answers, rows), truths[rows])
    np.testing.assert_allclose(whole.method_.weights_, cut.method_.weights_)
    later, right = quiz(1500, seed=2)
    taught = BlendAnswers(self_correct=False).fit(answers, truths).answer(later)
    np.testing.assert_allclose(whole.answer(later).confidence, taught.confidence, atol=0.05)
    assert np.mean(whole.predict(later) == right) > blind.score(later, right)


def test_a_promised_error_rate_is_kept(new):
    answers, truths = new
    found = BlendAnswers(max_error_rate=0.05).fit(*quiz(1000)).answer(answers)
    assert found.accepted.mean() > 0.4
    assert np.mean((found.prediction != truths)[found.accepted]) <= 0.055


def test_a_file_holds_no_text_and_resumes(blend, new, tmp_path):
    answers, truths = new
    live = blend.live().learn(part(answers, slice(60)), truths[:60])
    live.predict(part(answers, slice(60)))
    for saved in blend, live:
        saved.save(tmp_path / "file")
        with zipfile.ZipFile(tmp_path / "file") as file:
            content = b"".join(map(file.read, file.namelist())) + pickle.dumps(saved)
        assert not any("secret".encode(way) in content for way in ("utf-8", "utf-32-le"))
        copies = consensa.load(tmp_path / "file"), pickle.loads(pickle.dumps(saved))
        expected = saved.answer(answers)
        for copy in copies:
            assert type(copy) is type(saved)
            np.testing.assert_array_equal(copy.answer(answers).confidence, expected.confidence)


def test_a_function_must_be_given_again(tmp_path):
    answers = {"a": ["x", "Y"], "b": ["z", "y"], "c": ["Z", "w"]}
    BlendAnswers(str.lower).fit(answers).save(tmp_path / "file")
    with pytest.raises(InputError, match="key=function"):
        consensa.load(tmp_path / "file")
    assert consensa.load(tmp_path / "file", key=str.lower).predict(answers).tolist() in (
        ["z", "y"],
        ["Z", "y"],
    )


def test_a_service_answers_and_learns_as_a_live_blend_does(blend, new):
    answers, truths = new
    rows, service, live = np.arange(len(truths)), blend.connect(callers(answers)), blend.live()
    assert service.predict(rows).tolist() == live.predict(answers).tolist()
    service.learn(rows, truths), live.learn(answers, truths)
    np.testing.assert_allclose(service.method_.weights_, live.method_.weights_)


def test_a_budget_asks_dear_members_only_in_doubt(new):
    answers, truths = new
    costs = {"large": 20, "medium": 1, "small": 1, "tiny": 1, "toy": 1}
    fitted, rows = BlendAnswers(costs=costs).fit(*quiz()), np.arange(len(truths))
    service = fitted.connect(callers(answers), budget=14)
    found = service.answer(rows)
    right = found.prediction == truths
    assert sum(each["cost"] for each in service.usage().values()) <= 14.5 * len(rows)
    assert right.mean() > fitted.score(answers, truths) - 0.02
    assert found.confidence.mean() == pytest.approx(right.mean(), abs=0.04)
    said = np.array([(own == found.prediction) & found.asked[k] for k, own in answers.items()])
    assert said.any(0).all()
    measured = service.learn(rows[:1000], truths[:1000]).performance()["measured"][0]
    assert measured == pytest.approx(1 - right[:1000].mean(), abs=0.005)


def test_samples_stop_once_the_answer_is_settled():
    samples = {f"sample {k}": 1.5 for k in range(12)}
    fitted = BlendAnswers(costs=dict.fromkeys(samples, 1)).fit(quiz(200, samples)[0])
    answers, truths = quiz(800, samples, seed=1)
    service = fitted.connect(callers(answers), budget="auto")
    wrong = np.mean(service.predict(np.arange(len(truths))) != truths)
    cost = sum(each["rows"] for each in service.usage().values()) / len(truths)
    assert cost < 6
    assert cost == pytest.approx(fitted.tradeoff_.filter(plan="auto")["cost"][0], rel=0.15)
    assert wrong < vote_error(answers, truths) + 0.015


def crowd(rows, seed, workers=400):
    """Four answers a row. A third of the workers copy one another's guess."""
    rng = np.random.default_rng(seed)
    truths = np.array([f"word {seed} {row}" for row in range(rows)], object)
    who = (
        rng.integers(workers, size=(rows, 1)) + rng.integers(1, 99, (rows, 4)).cumsum(1)
    ) % workers
    right = rng.random(who.shape) < np.where(who % 3, 0.8, 0.1)
    said = np.where(right, truths[:, None], np.where(who % 3, who.astype(str), "guess"))
    given = {str(k): Sparse(np.nonzero(who == k)[0], said[who == k], rows) for k in range(workers)}
    return given, truths, vote_error(dict(enumerate(said.T)), truths)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_crowd_beats_the_vote(labelled, tmp_path):
    (old, y, _), (answers, truths, vote) = crowd(2000, 0), crowd(1000, 1)
    BlendAnswers().fit(old, y if labelled else None).save(tmp_path / "file")
    live = consensa.load(tmp_path / "file").live()
    assert np.mean(live.predict(answers) != truths) < (0.5 if labelled else 0.9) * vote
    later, right, vote = crowd(1000, 2)
    assert np.mean(live.learn(answers, truths).predict(later) != right) < 0.6 * vote
    shares = live.explain(later).group_by("row").agg(pl.sum("share"))["share"]
    np.testing.assert_allclose(shares, 1)


def test_useless_members_do_not_make_a_crowd_sure_of_everything():
    skills = {str(k): skill for k, skill in enumerate(np.linspace(-4, 0, 70))}
    answers, truths = quiz(1200, skills)
    old, new = slice(400), slice(400, None)
    blend = BlendAnswers(self_correct=False).fit(part(answers, old), truths[old])
    answer = blend.answer(part(answers, new))
    right = answer.prediction == truths[new]
    # Wrong answers coincide more than the model allows, which leaves up to eight points.
    assert answer.confidence.mean() == pytest.approx(right.mean(), abs=0.1)


def test_a_row_with_more_answers_than_codes_keeps_the_best_supported():
    answers = {str(k): [f"{row} {min(k, 97)}" for row in range(30)] for k in range(100)}
    assert BlendAnswers().fit(answers).predict(answers).tolist() == answers["99"]


@pytest.mark.parametrize(
    ("answers", "y", "message"),
    [
        ({"a": np.full((3, 2), 0.5)}, None, "member 'a' must give one answer a row"),
        ({"a": ["x", "y"], "b": ["x"]}, None, "members differ in rows"),
        ({"a": ["x", "y"]}, ["x"], "y has 1 rows"),
        ({"a": [None, ""]}, None, "no member answered any row"),
        ({"a": ["x", "y"]}, [None, []], "no row has both a label and an answer"),
        (["x", "y"], None, "answers must be a mapping"),
    ],
)
def test_bad_input_is_named(answers, y, message):
    with pytest.raises(InputError, match=message):
        BlendAnswers().fit(answers, y)
