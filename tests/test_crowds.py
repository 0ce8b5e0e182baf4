"""Many members that each answer a few of the rows."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from simulate import KINDS, blend, loss, predict, statuses

import consensa
from consensa.panel import MAX_MEMBERS, Sparse
from consensa.panel.view import MAX_CROWD

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


class Crowd:
    """Five answers a row. Worker 0 is the best, and the last are close to guessing."""

    def __init__(self, kind, rows=3000, size=60, seed=0, hardness=1.0):
        rng = self.rng = np.random.default_rng(seed)
        cells = np.unique(np.arange(rows).repeat(5) * size + rng.integers(size, size=5 * rows))
        self.kind, self.size, (self.row, self.who) = kind, size, np.divmod(cells, size)
        noise = hardness * np.geomspace(0.2, 2.5, size)[self.who]
        if kind == "numbers":
            self.truth = 50 + 10 * rng.normal(size=rows)
            self.said = self.truth[self.row] + 10 * noise * rng.normal(size=len(cells))
            return
        scores = 2 * rng.normal(size=(rows, 3))
        seen = scores[self.row] + 2 * noise[:, None] * rng.normal(size=(len(cells), 3))
        self.truth = scores.argmax(1)
        self.said = seen.argmax(1) if kind == "labels" else softmax(seen, 1)

    def spoil(self, worker, start, stop=np.inf):
        hit = (self.who == worker) & (self.row >= start) & (self.row < stop)
        self.said[hit] = self.rng.permutation(self.said[hit])
        return self

    def sparse(self, start=0, stop=None):
        stop = len(self.truth) if stop is None else stop
        inside = np.flatnonzero((self.row >= start) & (self.row < stop))
        order = inside[np.argsort(self.who[inside], kind="stable")]
        parts = np.split(order, np.searchsorted(self.who[order], np.arange(1, self.size)))
        return {
            str(k): Sparse(self.row[own] - start, self.said[own], stop - start)
            for k, own in enumerate(parts)
        }

    def wide(self):
        table = np.full((len(self.truth), self.size, *self.said.shape[1:]), np.nan)
        table[self.row, self.who] = self.said
        return table


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_it_beats_the_mean_and_reads_any_layout_alike(kind, labelled):
    old, new = Crowd(kind), Crowd(kind, seed=1)
    y = old.truth if labelled else None
    fitted = blend(kind).fit(old.sparse(), y)
    found, mean = (
        predict(fitted, new.sparse()),
        predict(blend(kind, "mean").fit(old.wide()), new.wide()),
    )
    assert fitted.method_.name == "consensus"
    assert loss(found, new.truth) < 0.8 * loss(mean, new.truth)
    assert fitted.method_.weights_[:10].sum() > 2 * fitted.method_.weights_[-10:].sum()
    assert_allclose(predict(blend(kind).fit(old.wide(), y), new.wide()), found, 1e-4, 1e-5)
    calm = blend(kind, self_correct=False).fit(old.sparse(), y)
    assert_array_equal(predict(calm, new.sparse()), found)


def test_numbers_come_close_to_knowing_every_noise_level():
    crowd = Crowd("numbers", size=200)
    precision = np.geomspace(2, 25, 200)[crowd.who] ** -2.0
    total = np.bincount(crowd.row, precision * (crowd.said - 50))
    ideal = 50 + total / (np.bincount(crowd.row, precision) + 0.01)
    fitted = blend("numbers").fit(crowd.sparse())
    assert loss(fitted.predict(crowd.sparse()), crowd.truth) < 1.07 * loss(ideal, crowd.truth)
    assert np.median(fitted.method_.noise_ / np.geomspace(2, 25, 200)) == pytest.approx(1, abs=0.1)
    other_units = blend("numbers").fit(crowd.sparse(), 7 - 1000 * crowd.truth)
    found = (7 - other_units.predict(crowd.sparse())) / 1000
    assert loss(found, crowd.truth) < 1.1 * loss(ideal, crowd.truth)


def test_favourite_labels_do_not_pass_for_skill():
    crowd, rng = Crowd("labels", size=400, hardness=1.5), np.random.default_rng(0)
    lazy = rng.random(len(crowd.who)) < rng.uniform(0, 0.7, 400)[crowd.who]
    crowd.said = np.where(lazy, rng.choice(3, 400, p=[0.6, 0.2, 0.2])[crowd.who], crowd.said)
    ours, vote = (blend("labels", method).fit(crowd.sparse()) for method in ("auto", "vote"))
    assert ours.score(crowd.sparse(), crowd.truth) > vote.score(crowd.sparse(), crowd.truth) + 0.04


@pytest.mark.parametrize("method", ["mean", "median"])
def test_rules_match_numpy(method):
    crowd = Crowd("numbers")
    fitted = blend("numbers", method, self_correct=False).fit(crowd.sparse())
    assert_allclose(fitted.predict(crowd.sparse()), getattr(np, f"nan{method}")(crowd.wide(), 1))


@pytest.mark.parametrize("method", ["auto", "mean"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_who_starts_guessing_is_left_out_and_taken_back(kind, method, tmp_path):
    fitted = blend(kind, method).fit(Crowd(kind).sparse())
    new, changes = Crowd(kind, 4000, seed=1).spoil(1, 500, 2500), []
    live = fitted.live(on_change=lambda name, health: changes.append((name, health.status)))
    parts = [predict(live, new.sparse(0, 777)), predict(live, new.sparse(777, 2500))]
    assert statuses(live) == {"1": "excluded"}
    assert abs(live.health()["1"].since - 500) < 200
    live.on_change = None
    live.save(tmp_path / "state")
    for resumed in (consensa.load(tmp_path / "state"), pickle.loads(pickle.dumps(live.copy()))):
        assert_array_equal(
            np.concatenate([*parts, predict(resumed, new.sparse(2500))]),
            predict(fitted, new.sparse()),
        )
        assert not statuses(resumed)
    assert changes[-1] == ("1", "excluded")
    unwatched = predict(
        blend(kind, method, self_correct=False).fit(Crowd(kind).sparse()), new.sparse(0, 2500)
    )
    if method == "auto":  # to a mean, a guess is no worse than the weakest workers
        assert loss(np.concatenate(parts), new.truth[:2500]) < loss(unwatched, new.truth[:2500])

    lines = fitted.explain(new.sparse(0, 2500))
    assert len(lines) == sum(len(each.rows) for each in new.sparse(0, 2500).values())
    shares = np.zeros((2500, len(fitted.members_)))
    shares[lines["row"], lines["member"].cast(int)] = lines["share"]
    assert_allclose(shares.sum(1), 1)
    assert shares[:500, 1].any() and not shares[1500:, 1].any()


@pytest.mark.parametrize("kind", KINDS)
def test_harder_rows_are_no_ones_fault(kind):
    old, new = Crowd(kind).sparse(), Crowd(kind, seed=1, hardness=1.6)
    on, off = (
        predict(blend(kind, self_correct=flag).fit(old), new.sparse()) for flag in (True, False)
    )
    assert loss(on, new.truth) < 1.03 * loss(off, new.truth)


def test_wild_numbers_spoil_neither_the_fit_nor_their_rows():
    clean, wild = Crowd("numbers"), Crowd("numbers")
    wild.said[::211] = 1e12
    wild.truth[5] = -1e12
    found = [blend("numbers").fit(c.sparse(), c.truth).predict(c.sparse()) for c in (clean, wild)]
    assert loss(found[1], clean.truth) < 1.03 * loss(found[0], clean.truth)


@pytest.mark.parametrize("kind", KINDS)
def test_learning_retiring_and_resetting(kind):
    fitted = blend(kind, self_correct=False).fit(Crowd(kind, 1500).sparse())
    new = Crowd(kind, seed=1).spoil(1, 0)
    whole, cut = fitted.live().learn(new.sparse(), new.truth), fitted.live()
    cut.learn(new.sparse(0, 999), new.truth[:999]).learn(new.sparse(999), new.truth[999:])
    assert_allclose(whole.method_.weights_, cut.method_.weights_)
    assert whole.method_.weights_[1] < 0.5 * fitted.method_.weights_[1]
    assert whole.copy().reset("1").method_.weights_[1] > whole.method_.weights_[1]

    whole.on_empty = "missing"
    without = {name: output for name, output in new.sparse().items() if name != "1"}
    assert_array_equal(predict(whole.copy().retire("1"), new.sparse()), predict(whole, without))


def test_empty_rows_and_bad_answers_are_named():
    crowd = Crowd("probabilities")
    fitted = blend("probabilities").fit(crowd.sparse())
    crowd.said[crowd.row == 7] = np.nan
    with pytest.raises(consensa.InputError, match="no member answered row 7"):
        fitted.predict(crowd.sparse())
    missing = np.isnan(fitted.set_params(on_empty="missing").predict_proba(crowd.sparse()))
    assert np.flatnonzero(missing.any(1)).tolist() == [7]
    crowd.said[100] *= 100
    fitted.predict(crowd.sparse())  # the row's other answers serve
    with pytest.raises(consensa.InputError, match=f"'{crowd.who[100]}'.* row {crowd.row[100]},"):
        fitted.fit(crowd.sparse())


@pytest.mark.parametrize(("rows", "values"), [([3, 3], [0, 1]), ([3, 3000], [0, 1]), ([3], [0, 1])])
def test_one_bad_worker_among_many_is_named(rows, values):
    given = Crowd("labels").sparse()
    fitted = blend("labels").fit(given)
    with pytest.raises(consensa.InputError, match="member '41'"):
        fitted.predict(given | {"41": Sparse(np.array(rows), np.array(values), 3000)})


@pytest.mark.parametrize("kind", KINDS)
def test_memory_follows_the_answers(kind):
    size = 2 * MAX_MEMBERS
    blend(kind).fit(Crowd(kind).sparse()).predict(Crowd(kind).sparse())  # loads the kernels
    crowd = Crowd(kind, 20_000, size)
    answers = crowd.sparse()
    tracemalloc.start()
    found = predict(blend(kind).fit(answers), answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * size / 2  # half a byte for each row and member
    assert np.isfinite(found).all()
    with pytest.raises(consensa.InputError, match=f"{MAX_MEMBERS:,}"):
        blend(kind, "greedy").fit(answers, crowd.truth)


def test_a_crowd_has_a_limit_too():
    crowd = dict.fromkeys(range(MAX_CROWD + 1), Sparse([0], [1.0], 5))
    with pytest.raises(consensa.InputError, match=f"{MAX_CROWD:,}"):
        blend("numbers").fit(crowd)


def test_lone_answers_are_taken_as_they_are():
    said = np.random.default_rng(0).normal(50, 10, 600)
    crowd = {k: Sparse(np.arange(k, 600, 30), said[k::30], 600) for k in range(30)}
    assert_allclose(blend("numbers").fit(crowd).predict(crowd), said, atol=0.01)


def test_work_on_every_cell_has_a_limit(tmp_path):
    fitted = blend("numbers", on_empty="missing").fit(Crowd("numbers", size=2000).sparse())
    vast = {name: Sparse([0], [1.0], 1_100_000) for name in fitted.members_}
    assert len(fitted.explain(vast)) == 2000
    assert fitted.report(vast, path=tmp_path / "page.html").exists()
    with pytest.raises(consensa.InputError, match="1,100,000 rows times 2,000 members"):
        consensa.compare(vast, np.linspace(0, 1, 1_100_000))
