"""Members that are added to a live blend, or retrained, while it serves."""

import pickle
import threading
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import consensa
from consensa import BlendClassifier, BlendRegressor, EnsembleClassifier, InputError

FIT, ROWS = 600, 1800
LATE = slice(ROWS // 2, None)
CLASSES = np.array(["x", "y", "z"])
KINDS = ["numbers", "probabilities", "labels", "crowd"]


class Case:
    """Members that miss a part of the signal, and a `better` one that has it."""

    def __init__(self, kind, **options):
        rng = np.random.default_rng(0)
        self.kind, shape = kind, (FIT + ROWS, 1 if kind == "numbers" else 3)
        shared, hidden = rng.normal(size=(2, *shape)) * 1.5
        self.signal = shared + hidden
        names = [f"w{k}" for k in range(40)] if kind == "crowd" else "abcd"
        outputs = {name: self.said(shared + 0.3 * rng.normal(size=shape)) for name in names}
        if kind == "crowd":
            seats = rng.random((shape[0], 40)).argsort(1) < 3
            outputs = {n: np.where(seats[:, k], outputs[n], None) for k, n in enumerate(names)}
        if kind == "numbers":
            y = self.signal[:, 0] + 0.3 * rng.normal(size=shape[0])
        else:
            y = CLASSES[(self.signal + rng.gumbel(size=shape)).argmax(1)]
        blend = BlendRegressor if kind == "numbers" else BlendClassifier
        self.blend = blend(**options).fit(part(outputs, slice(FIT)), y[:FIT])
        self.given, self.y = part(outputs, slice(FIT, None)), y[FIT:]
        self.better = self.said(self.signal)[FIT:]
        self.junk = rng.permutation(self.better)
        self.first = names[0]

    def said(self, signal):
        if self.kind == "numbers":
            return signal[:, 0]
        return softmax(signal, 1) if self.kind == "probabilities" else CLASSES[signal.argmax(1)]

    def serve(self, live, given, labels=False, size=150, rows=range(ROWS), between=lambda x: x):
        """Labels come after every 150 rows, however those are batched."""
        outputs = []
        for start in rows[::size]:
            predict = live.predict if self.kind == "numbers" else live.predict_proba
            outputs.append(predict(part(given, slice(start, start + size))))
            if labels and (start + size) % 150 == 0:
                done = slice(start + size - 150, start + size)
                live.learn(part(given, done), self.y[done])
            live = between(live)
        return np.concatenate(outputs)

    def loss(self, output):
        if self.kind == "numbers":
            return np.mean((output - self.y)[LATE] ** 2)
        return -np.log(output[self.y[:, None] == CLASSES][LATE]).mean()


case = cache(Case)


def part(given, rows):
    return {
        name: part(own, rows) if isinstance(own, dict) else own[rows] for name, own in given.items()
    }


def line(live, member):
    return next(row for row in live.performance().to_dicts() if row["member"] == member)


@pytest.mark.parametrize("kind", KINDS)
def test_an_added_member_is_a_shadow_until_labels_come(kind):
    c = case(kind)
    broken = c.given | {c.first: np.concatenate([c.given[c.first][:500], c.junk[500:]])}
    for given in (c.given, broken)[: 1 if kind == "crowd" else 2]:
        live = c.blend.live().add("new")
        shadowed = c.serve(live, given | {"new": c.better})
        assert_allclose(shadowed, c.serve(c.blend.live(), given), atol=1e-6)
    assert live.members_[-1] == "new" and "new" not in c.blend.members_
    assert line(live, "new")["estimated"] > 0 and line(live, "new")["at_fit"] is None


@pytest.mark.parametrize("kind", KINDS)
def test_labels_give_a_better_member_weight_and_junk_none(kind):
    c = case(kind)
    before = c.loss(c.serve(c.blend.live(), c.given, True))
    live = c.blend.live().add("new").add("junk")
    after = c.loss(c.serve(live, c.given | {"new": c.better, "junk": c.junk}, True))
    assert after < 0.9 * before
    assert line(live, "new")["measured"] < line(live, c.first)["measured"]
    assert live.method_.weights_[-1] < 0.1 < live.method_.weights_[-2]
    if kind != "crowd":
        assert [name for name, each in live.health().items() if not each.in_use] == ["junk"]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_retrained_member_is_learnt_anew_and_then_watched(kind):
    c = case(kind)
    live = c.blend.live().reset("a", retrained=True)
    heard = []
    live.on_change = lambda name, health: heard.append(name)
    c.serve(live, c.given | {"a": c.better}, rows=range(1200))
    assert not heard and line(live, "a")["at_fit"] is None
    c.serve(live, c.given | {"a": c.better[[0] * ROWS]}, rows=range(1200, ROWS))
    assert set(heard) == {"a"} and not live.health()["a"].in_use


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        ("numbers", lambda c: 100 * c.better, "disagrees"),
        ("numbers", lambda c: -c.better, "disagrees"),
        ("numbers", lambda c: 0 * c.better, "stuck"),
        ("numbers", lambda c: np.nan * c.better, "silent"),
        ("probabilities", lambda c: c.junk, "disagrees"),
        ("probabilities", lambda c: -c.better, "invalid"),
        ("labels", lambda c: c.junk, "disagrees"),
        ("labels", lambda c: c.better[[0] * ROWS], "stuck"),
    ],
)
def test_a_retrained_member_that_is_plainly_broken_is_out_until_mended(kind, fault, cause):
    c = case(kind)
    live = c.blend.live().reset("a", retrained=True)
    c.serve(live, c.given | {"a": fault(c)}, rows=range(150))
    health = live.health()
    assert (health["a"].status, health["a"].cause) == ("excluded", cause)
    assert all(health[name].status == "healthy" for name in "bcd")
    c.serve(live, c.given, rows=range(150, 900))
    assert live.health()["a"].status == "healthy"


def test_labels_clear_a_retrained_member_that_alone_has_found_a_new_level():
    c = case("numbers")
    given, y = c.given | {"a": c.better + 20}, c.y + 20
    live = c.blend.live().reset("a", retrained=True)
    live.predict(part(given, slice(100)))
    assert not live.health()["a"].in_use
    for rows in np.split(np.arange(100, 1300), 12):
        prediction = live.predict(part(given, rows))
        live.learn(part(given, rows), y[rows])
    assert live.health()["a"].in_use and np.std(prediction - y[rows]) < 0.7


def test_all_members_may_be_retrained_at_once():
    c = case("numbers")
    rng = np.random.default_rng(1)
    given = {name: c.better + 0.3 * rng.normal(size=ROWS) for name in "abcd"}
    live = c.blend.live()
    for name in given:
        live.reset(name, retrained=True)
    given["b"][1200:] = c.junk[1200:]
    assert c.loss(c.serve(live, given)) < 0.3
    assert [name for name, each in live.health().items() if not each.in_use] == ["b"]


@pytest.mark.parametrize("kind", KINDS)
def test_batches_saves_and_pickles_change_nothing(kind, tmp_path):
    c = case(kind)
    given = c.given | {"junk": c.junk, "new": c.better}

    def start():
        live = c.blend.live()
        live.predict(part(c.given, slice(40)))
        return live.add("junk").add("new").reset(c.first, retrained=True)

    def reloaded(live):
        live.save(tmp_path / "state")
        return pickle.loads(pickle.dumps(consensa.load(tmp_path / "state")))

    whole = c.serve(start(), given, True, rows=range(750))
    assert_allclose(c.serve(start(), given, True, 10, range(750)), whole, atol=1e-5)
    assert_allclose(
        c.serve(reloaded(start()), given, True, 75, range(750), reloaded), whole, atol=1e-5
    )


@pytest.mark.parametrize("frame", [False, True])
def test_the_kind_of_output_is_found_from_the_first_rows_that_have_it(frame):
    c = case("probabilities")
    labels, scores = CLASSES[c.better.argmax(1)], np.log(c.better)
    added = {"plain": labels, "sure": {"label": labels, "confidence": c.better.max(1)}}
    added["scored"] = {"score": scores}
    live = c.blend.live().add("plain").add("sure").add("scored")
    live.predict(part(c.given, slice(20)))
    live = pickle.loads(pickle.dumps(live))
    given = c.given | added
    if frame:
        given = {
            f"{m}__{x}": own[:, j] for m, own in c.given.items() for j, x in enumerate(CLASSES)
        }
        given |= {f"scored__score__{x}": scores[:, j] for j, x in enumerate(CLASSES)}
        given |= {"plain": labels, "sure__label": labels, "sure__confidence": c.better.max(1)}
        given = pd.DataFrame(given)
    live.learn(given, c.y)
    live = pickle.loads(pickle.dumps(live))
    live.learn(given, c.y)
    for name in added:
        assert line(live, name)["measured"] == pytest.approx((labels != c.y)[-1000:].mean())
    losses = dict(live.performance("log_loss").select("member", "measured").rows())
    true = c.better[c.y[:, None] == CLASSES][-1000:]
    assert losses["scored"] == pytest.approx(-np.log(true).mean(), rel=0.01)


def test_intervals_bars_and_explanations_go_on():
    c = case("numbers")
    given = c.given | {"new": c.better}
    live = c.blend.live().add("new")
    assert_allclose(live.predict_interval(given), c.blend.live().predict_interval(c.given))
    c.serve(live, given, True, rows=range(1500))
    last = part(given, slice(1500, None))
    low, high = live.predict_interval(last).T
    assert np.mean((low < c.y[1500:]) & (c.y[1500:] < high)) > 0.85
    assert np.mean(high - low) < 0.7 * np.diff(c.blend.predict_interval(c.given)).mean()
    lines = live.explain(last)
    assert lines.filter(member="new")["share"].mean() > 0.5
    live.add("late").predict(last)
    assert live.left_out()["late"]["missing"] == 300
    assert_allclose(
        live.retire("new").predict(last), live.predict(part(c.given, slice(1500, None)))
    )

    c = Case("probabilities", max_error_rate=0.3)
    accepted = c.blend.live().add("new").answer(c.given | {"new": c.better}).accepted
    assert_array_equal(accepted, c.blend.live().answer(c.given).accepted)
    assert 0 < accepted.mean() < 1


def test_a_refused_change_leaves_all_as_it_was():
    live = case("numbers").blend.live()
    for change in (
        lambda: live.add("a"),
        lambda: live.add("new", cost=-1),
        lambda: live.reset("new", retrained=True),
        lambda: live.reset("a", retrained=print),
    ):
        with pytest.raises(InputError):
            change()
    assert live.members_ == tuple("abcd")


def functions(given):
    return {name: lambda rows, own=own: own[np.asarray(rows)] for name, own in given.items()}


@pytest.mark.parametrize("budget", [None, 4.0, "auto"])
def test_a_service_asks_an_added_member_within_its_budget_and_resumes(budget, tmp_path):
    c = case("probabilities", costs=None) if budget is None else priced()
    members = functions(c.given | {"new": c.better})
    new = members.pop("new")
    service = c.blend.connect(members, budget=budget)
    service.predict(np.arange(50))
    service.add("new", new, cost=2).learn(np.arange(50), c.y[:50])
    for rows in np.split(np.arange(ROWS), 12):
        service.answer(rows)
        service.learn(rows, c.y[rows])
    usage = service.usage()
    assert usage["new"]["cost"] == 2 * usage["new"]["rows"] > 0
    assert (usage["new"]["rows"] == ROWS) == (budget is None)
    if budget == 4:
        assert sum(own["cost"] for own in usage.values()) <= 4.2 * (ROWS + 50)
    assert line(service, "new")["labels"] > 0
    service.save(tmp_path / "state")
    state = consensa.load(tmp_path / "state")
    resumed = c.blend.connect(members | {"new": new}, budget=budget, state=state)
    assert_array_equal(resumed.method_.weights_, service.method_.weights_)
    resumed.reset("a", retrained=new).explain(np.arange(100))
    for name in "abcd":
        resumed.retire(name)
    assert_allclose(resumed.predict_proba(np.arange(9)), c.better[:9], atol=1e-6)


@cache
def priced():
    return Case("probabilities", costs={"a": 1, "b": 2, "c": 4, "d": 8})


def test_under_a_budget_a_broken_new_model_is_found_although_it_is_asked_first():
    c = priced()
    service = c.blend.connect(functions(c.given), budget=3.0)
    service.reset("a", retrained=functions({"a": c.junk})["a"])
    for rows in np.split(np.arange(900), 18):
        service.predict(rows)
    assert [name for name, each in service.health().items() if not each.in_use] == ["a"]
    assert sum(own["cost"] for own in service.usage().values()) < 3.3 * 900


def test_a_retrained_voter_raises_no_alarm_where_a_class_is_rare():
    rng = np.random.default_rng(0)
    odds = 2 * rng.normal(size=12_000) - 5
    votes = {name: 1 * (odds + rng.normal(size=12_000) > 0) for name in "abcdef"}
    y = rng.logistic(size=12_000) < odds
    heard = []
    live = BlendClassifier().fit(part(votes, slice(2000)), 1 * y[:2000]).live()
    live.reset("a", retrained=True).on_change = lambda name, health: heard.append(name)
    live.predict(part(votes | {"a": 1 * (odds > 0)}, slice(2000, None)))
    assert not heard


def test_open_ended_answers_take_a_member_between_labels():
    rng = np.random.default_rng(0)
    y = rng.integers(1000, size=1200).astype(str)
    skills = dict.fromkeys("abcd", 0.5) | {"new": 0.95}
    said = {
        name: np.where(rng.random(1200) < p, y, rng.permutation(y)) for name, p in skills.items()
    }
    members = functions(said)
    new = members.pop("new")
    blend = consensa.BlendAnswers().fit({name: said[name][:300] for name in members}, y[:300])
    service, errors = blend.connect(members), []
    for rows in np.split(np.arange(300, 1200), 9):
        errors.append(np.mean(service.predict(rows) != y[rows]))
        service.learn(rows, y[rows])
        if rows[0] == 400:
            service.add("new", new)
    assert np.mean(errors[-2:]) < 0.5 * np.mean(errors[:2])
    resumed = blend.connect(members | {"new": new}, state=pickle.loads(pickle.dumps(service.blend)))
    assert line(resumed, "new")["measured"] == pytest.approx(np.mean((said["new"] != y)[500:]))


def test_members_may_be_added_while_threads_predict():
    c = case("numbers")
    service, outputs = c.blend.connect(functions(c.given)), []
    expected = c.blend.predict_interval(part(c.given, slice(300)))

    def work():
        outputs.extend(service.predict_interval(np.arange(300)) for _ in range(8))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for k in range(5):
        service.add(f"new{k}", c.better.take)
    for thread in threads:
        thread.join()
    assert_allclose(outputs, [expected] * 24)


def test_an_ensemble_takes_a_fitted_model(tmp_path):
    X, y = make_classification(2000, 8, n_informative=5, class_sep=1.5, random_state=0)
    weak = [
        (f"t{k}", DecisionTreeClassifier(max_depth=1, max_features=2, random_state=k))
        for k in range(3)
    ]
    model = EnsembleClassifier(weak, cv=3).fit(X[:400], y[:400])
    before, live = model.predict_proba(X), model.live()
    with pytest.raises(InputError, match="not fitted"):
        live.add("new", GaussianNB())
    live.add("new", LinearSVC().fit(X[:400], y[:400]))
    for rows in np.split(np.arange(400, 1600), 6):
        live.predict(X[rows])
        live.learn(X[rows], y[rows])
    assert (live.predict(X[1600:]) == y[1600:]).mean() > model.score(X[1600:], y[1600:]) + 0.03
    assert_array_equal(model.predict_proba(X), before)
    live.reset("t0", LogisticRegression().fit(X[:400], y[:400])).save(tmp_path / "state")
    resumed = pickle.loads(pickle.dumps(model)).live(state=consensa.load(tmp_path / "state"))
    assert_allclose(resumed.predict_proba(X[1600:]), live.predict_proba(X[1600:]))
    assert line(resumed, "t0")["at_fit"] is None
