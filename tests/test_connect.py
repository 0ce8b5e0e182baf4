"""Calling members: any form of reply, failures, timeouts, `async`, `per_row` and late labels."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from priced import PRICES, Vendors, classes, down, numbers, stream
from scipy import sparse

import consensa
from consensa import BlendClassifier, BlendRegressor, InputError, per_row

NEW, TRUTH = numbers(2000, seed=1)
ROWS = np.arange(40)
PATIENCE = 20  # seconds, after which a test that waits for something has failed


@pytest.fixture(scope="module")
def blend():
    return BlendRegressor(costs=PRICES).fit(*numbers(1000))


@pytest.fixture
def released():
    """Members that hang wait for this."""
    event = threading.Event()
    yield event
    event.set()


def without(blend, name, rows=ROWS):
    return blend.live().predict({key: NEW[key][rows] for key in NEW if key != name})


def test_without_a_budget_it_answers_as_the_live_blend_does(blend):
    service = blend.connect(Vendors(NEW))
    assert_array_equal(stream(service.predict, 0, 500), blend.live().predict(NEW)[:500])
    usage = json.loads(json.dumps(service.usage()))
    assert usage["fair"].pop("time") > 0
    health = dict(status="healthy", cause=None, in_use=True)
    assert usage["fair"] == dict(calls=5, rows=500, failures=0, cost=1500) | health


@pytest.mark.parametrize(
    "fault",
    [down, lambda out: out[:-1], lambda out: {"error": "busy"}, lambda out: object(), lambda _: 7],
)
@pytest.mark.parametrize("timeout", [None, PATIENCE])
def test_a_call_that_fails_is_no_answer_and_is_not_repeated(blend, fault, timeout):
    vendors = Vendors(NEW)
    vendors.faults["dear"] = fault
    service = blend.connect(vendors, timeout=timeout)
    assert_allclose(service.predict(ROWS), without(blend, "dear"))
    assert service.usage()["dear"]["failures"] == 1 and vendors.rows_of("dear") == len(ROWS)


def test_if_nobody_answers_the_error_surfaces_or_the_rows_are_missing(blend):
    vendors = Vendors(NEW)
    vendors.faults = dict.fromkeys(NEW, down)
    service = blend.connect(vendors, budget=2)
    for _ in range(5):
        with pytest.raises(ConnectionError):
            service.predict(ROWS)
    assert service.rows == 0 and service.usage()["dear"]["failures"] == 5
    lenient = BlendRegressor(on_empty="missing").fit(*numbers(200))
    assert np.isnan(lenient.connect(vendors).predict(ROWS)).all()
    vendors.faults.clear()
    assert np.isfinite(service.predict(ROWS)).all()


def test_members_of_one_step_run_side_by_side(blend):
    vendors = Vendors(NEW)
    everyone = threading.Barrier(len(NEW), timeout=PATIENCE)
    vendors.faults = dict.fromkeys(NEW, lambda output: (everyone.wait(), output)[1])
    assert_array_equal(blend.connect(vendors).predict(ROWS), without(blend, None))


def test_a_late_call_is_abandoned_and_charged_and_the_member_left_to_rest(blend, released):
    vendors = Vendors(NEW)
    vendors.faults["dear"] = lambda output: released.wait(PATIENCE)
    service = blend.connect(vendors, timeout=0.5)
    assert_allclose(service.predict(ROWS), without(blend, "dear"))
    assert service.usage()["dear"]["cost"] == 10 * len(ROWS)
    stream(service.predict, 40, 200, 8)
    assert service.usage()["dear"]["calls"] <= 5
    assert "TimeoutError" in service.health()["dear"].reason


def test_async_members_have_a_loop_each_and_are_cancelled_when_late(blend):
    loops, cancelled = set(), threading.Event()

    def member(name):
        async def call(rows):
            loops.add(asyncio.get_running_loop())
            try:
                await asyncio.sleep(PATIENCE if name == "dear" else 0)
            except asyncio.CancelledError:
                cancelled.set()
                raise
            return NEW[name][rows]

        return call

    async def handler():  # as in a notebook, where a loop is already running
        return blend.connect({name: member(name) for name in NEW}, timeout=0.5).predict(ROWS)

    assert_allclose(asyncio.run(handler()), without(blend, "dear"))
    assert cancelled.wait(PATIENCE) and len(loops) == len(NEW)


@pytest.mark.parametrize("is_async", [False, True])
def test_per_row_keeps_the_finished_rows(blend, released, is_async):
    def one(row):
        if row == 3:
            raise KeyError(row)
        if row == 5 and not is_async:
            released.wait(PATIENCE)
        return NEW["dear"][row]

    async def one_async(row):
        await asyncio.sleep(PATIENCE if row == 5 else 0)
        return one(row)

    members = Vendors(NEW) | {"dear": per_row(one_async if is_async else one, concurrency=4)}
    service = blend.connect(members, timeout=1)
    expected = {name: output[ROWS] for name, output in NEW.items()}
    expected["dear"][[3, 5]] = np.nan
    assert_allclose(service.predict(ROWS), blend.live().predict(expected))
    assert service.usage()["dear"]["failures"] == 1


def test_per_row_runs_as_many_at_once_as_it_may():
    together, running, most = threading.Barrier(3, timeout=PATIENCE), set(), []

    def one(item):
        running.add(item["id"])
        together.wait()
        most.append(len(running))
        running.remove(item["id"])
        return item["id"]

    assert per_row(one, concurrency=3)(pd.DataFrame({"id": range(12)})) == list(range(12))
    assert max(most) == 3


def test_records_of_labels_and_confidences():
    outputs, y = classes(600)
    said = {
        name: [{"label": "abc"[p.argmax()], "confidence": 100 * p.max()} for p in output]
        for name, output in outputs.items()
    }
    blend = BlendClassifier(costs=PRICES).fit(said, np.array(list("abc"))[y])
    said["cheap"][1] = None
    said["fair"][2] = {"label": "I cannot help with that", "confidence": 99}
    service = blend.connect({name: per_row(said[name].__getitem__) for name in said})
    expected = blend.live().predict_proba({name: said[name][:40] for name in said})
    assert_allclose(service.predict_proba(list(range(40))), expected, atol=1e-5)
    assert service.left_out()["cheap"]["missing"] == sum(service.left_out()["fair"].values()) == 1


def test_nonsense_under_a_budget_is_counted_and_others_are_asked(blend):
    vendors = Vendors(NEW)
    vendors.faults["local"] = lambda output: ["<html>", *output[1:]]
    service = blend.connect(vendors, budget=0.1)
    assert abs(service.predict(ROWS)[0] - TRUTH[0]) < 40
    assert service.left_out()["local"]["invalid"] == 1


CONTAINERS = {
    "array": (lambda rows: np.c_[rows, rows], lambda X: X[:, 0]),
    "texts": (lambda rows: [f"{row}" for row in rows], lambda X: list(map(int, X))),
    "dicts": (lambda rows: [{"n": row} for row in rows], lambda X: [x["n"] for x in X]),
    "pandas": (lambda rows: pd.DataFrame({"n": rows, "t": "x"}), lambda X: X["n"]),
    "polars": (lambda rows: pl.DataFrame({"n": rows}), lambda X: X["n"].to_numpy()),
    "sparse": (lambda rows: sparse.csr_matrix(rows[:, None]), lambda X: X.toarray()[:, 0]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_learn_uses_the_remembered_answers_and_counts_the_rest(blend, kind):
    pack, unpack = CONTAINERS[kind]
    vendors = Vendors(NEW)
    members = {n: lambda X, f=f: f(unpack(X)) for n, f in vendors.items()}
    service = blend.connect(members)
    live = blend.live()
    service.predict(pack(np.arange(200)))
    live.predict({name: output[:200] for name, output in NEW.items()})
    vendors.calls.clear()
    rows = np.arange(250)[::-1]
    service.learn(pack(rows), TRUTH[rows] + 5)
    live.learn({name: output[rows[50:]] for name, output in NEW.items()}, TRUTH[rows[50:]] + 5)
    assert not vendors.calls and service.skipped_labels == 50
    expected = live.predict({name: output[ROWS] for name, output in NEW.items()})
    assert_allclose(service.predict(pack(ROWS)), expected)
    assert not np.allclose(expected, without(blend, None))
    assert np.isfinite(blend.connect(members, budget=2).predict(pack(rows))).all()


def test_the_oldest_rows_are_forgotten(blend, monkeypatch):
    monkeypatch.setattr("consensa.serving.memory.MOST_ROWS", 150)
    service = blend.connect(Vendors(NEW))
    stream(service.predict, 0, 400, 70)
    assert service.learn(np.arange(400), TRUTH[:400]).skipped_labels == 250


def test_threads_share_the_budget_and_the_books(blend):
    vendors = Vendors(NEW)
    service = blend.connect(vendors, budget=2.0)
    with ThreadPoolExecutor(6) as pool:
        found = np.concatenate(list(pool.map(service.predict, np.arange(2000).reshape(-1, 20))))
    assert np.std(found - TRUTH) < np.std(NEW["cheap"] - TRUTH) and service.rows == 2000
    assert sum(own["cost"] for own in service.usage().values()) == vendors.bill() < 2.1 * 2000


def test_a_saved_service_resumes_without_its_retired_member(blend, tmp_path):
    blend.connect(Vendors(NEW), budget=3).retire("cheap").save(tmp_path / "state")
    vendors = Vendors(NEW)
    service = blend.connect(vendors, budget=3, state=consensa.load(tmp_path / "state"))
    stream(service.predict, 0, 1000)
    assert vendors.rows_of("cheap") == 0
    stream(service.reset("cheap").predict, 1000, 1200)
    assert vendors.rows_of("cheap") > 0


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ([abs], {}, "mapping"),
        ({"local": abs}, {}, "'cheap' has no function"),
        (Vendors(NEW) | {"other": abs}, {}, "'other' is unknown"),
        (Vendors(NEW) | {"dear": 3}, {}, "'dear' is 3"),
        (Vendors(NEW), {"timeout": 0}, "timeout is 0"),
    ],
)
def test_bad_arguments_are_refused(blend, members, options, message):
    with pytest.raises(InputError, match=message):
        blend.connect(members, **options)
