"""Workers in processes of their own, and a real server, some of which are killed."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache

import numpy as np
import priced
import pytest
import simulate
from simulate import rows, statuses
from stores import Server, eventually, server, store  # noqa: F401

import consensa
from consensa.store import StoreUnavailableError

# ruff: noqa: F811
pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
OUTPUTS, Y = simulate.members("numbers", 20_000, seed=1)


@cache
def fitted():
    """Its kernels are loaded before any fork, so that no child has to."""
    blend = consensa.BlendRegressor().fit(*simulate.members("numbers", 400))
    outputs = simulate.broken(rows(OUTPUTS, slice(200)), "m0", "noisy", 100)
    live = blend.live()
    live.predict(outputs)
    live.learn(outputs, Y[:200]).performance()
    return blend


@contextmanager
def forked(count, work):
    """Runs `work(k, pipe)` in each of some children, and gives the other ends of their pipes."""
    context, children, pipes = multiprocessing.get_context("fork"), [], []
    try:
        for k in range(count):
            ours, theirs = context.Pipe()
            children.append(context.Process(target=work, args=(k, theirs)))
            children[-1].start()
            theirs.close()
            pipes.append(ours)
        yield children, pipes
    finally:
        for child in children:
            child.kill()
            child.join()


def hear(pipe):
    assert pipe.poll(30), "a worker said nothing"
    return pipe.recv()


def test_one_fault_on_three_workers_raises_one_alert(store, tmp_path):
    """The blend is made before the fork, as a server that preloads its application makes it."""
    outputs, alerts = simulate.broken(OUTPUTS, "m0", "noisy", 0), tmp_path / "alerts"

    def alert(name, health):
        with alerts.open("a") as file:
            print(name, health.status, file=file)

    def work(k, pipe):
        for i in range(100 * k, 100 * k + 100):
            live.predict({name: float(own[i]) for name, own in outputs.items()}, ids=i)
        eventually(lambda: statuses(live) == {"m0": "excluded", "m6": "excluded"})
        pipe.send(live.learn(ids=range(300), y=Y[:300]))

    with fitted().live(alert, store=store) as live, forked(3, work) as (children, pipes):
        eventually(lambda: live.rows == 300)
        live.retire("m6")
        assert np.sum([hear(pipe) for pipe in pipes], 0).tolist() == [300, 0, 600]
        for child in children:
            child.join(30)
        assert [child.exitcode for child in children] == [0, 0, 0]
    assert sorted(alerts.read_text().splitlines()) == ["m0 excluded", "m0 suspect", "m6 excluded"]


def serve_and_label(live, first, acknowledge):
    """Bounded load, which goes on through an outage."""
    for start in range(first, first + 8000, 20):
        ids, span = range(start, start + 20), slice(start, start + 20)
        assert np.isfinite(live.predict(rows(OUTPUTS, span), ids=ids)).all()
        try:
            receipt = live.learn(ids=ids, y=Y[span])
        except StoreUnavailableError:
            receipt = None
        if not acknowledge(ids, receipt):
            return


def test_what_a_killed_worker_acknowledged_survives_and_the_others_go_on(store):
    def work(k, pipe):
        live = fitted().live(store=store)
        live.retire(f"m{5 + k}")
        serve_and_label(live, 10_000 * k, lambda *done: pipe.send(done) or True)

    fitted()
    with forked(2, work) as (children, pipes):
        done = [hear(pipes[0]) for _ in range(5)]
        children[0].kill()
        done += [hear(pipes[1]) for _ in range(10)]
    assert {receipt for _, receipt in done} == {(20, 0, 0)}
    ids = [each for own, _ in done for each in own]
    with fitted().live(store=store) as live:
        assert live.retired == {"m5", "m6"}
        assert live.learn(ids=ids, y=Y[ids]) == (0, 0, 300)
        assert live.rows >= live.counts()["labels"] >= 300


def test_workers_predict_through_the_death_of_the_store_and_catch_up(server, caplog):
    done, stop = [], threading.Event()
    with fitted().live(store=server.url) as one, fitted().live(store=server.url) as two:
        two.retire("m6")
        note = lambda *step: done.append(step) or not stop.wait(0.02)  # noqa: E731
        load = threading.Thread(target=serve_and_label, args=(one, 0, note))
        load.start()
        try:
            eventually(lambda: len(done) >= 5)
            server.kill()
            eventually(lambda: sum(receipt is None for _, receipt in done) >= 5)
            with pytest.raises(StoreUnavailableError):
                two.retire("m5")
            assert not one.store_status().up and one.store_status().waiting >= 60
            assert "unavailable" in repr(one) and "Predictions go on" in caplog.text
            assert one.counts()["labels"] >= 100
            server.start()
            eventually(lambda: done[-1][1] is not None)
        finally:
            stop.set()
            load.join()
        served = 20 * len(done)
        safe = [each for ids, receipt in done if receipt == (20, 0, 0) for each in ids]
        assert two.learn(ids=safe, y=Y[safe]) == (0, 0, len(safe))
        assert two.learn(ids=range(served), y=Y[:served]).unknown == 0
        assert (two.rows, two.counts()["labels"], two.retired) == (served, served, {"m6"})


def test_a_store_that_is_down_at_the_start_gets_the_rows_later(tmp_path):
    server = Server(tmp_path)
    with fitted().live(store=server.url) as live:
        live.predict(rows(OUTPUTS, slice(10)), ids=range(10))
        assert not live.store_status().up
        with server:
            assert live.learn(ids=range(10), y=Y[:10]) == (10, 0, 0)
            assert live.rows == live.counts()["rows"] == 10


def test_a_store_that_comes_back_empty_gets_its_workers_state(server, tmp_path, caplog):
    with fitted().live(store=server.url) as live:
        live.predict(rows(OUTPUTS, slice(10)))
        live.retire("m6")
        server.kill()
        shutil.rmtree(tmp_path / "appendonlydir")
        live.predict(rows(OUTPUTS, slice(10, 15)))
        server.start()
        live.sync()
        with fitted().live(store=server.url) as new:
            assert (new.rows, new.retired) == (15, {"m6"})
    assert "has lost its log" in caplog.text


def test_forked_and_killed_workers_never_pass_max_spend(tmp_path):
    blend = consensa.BlendRegressor(costs=priced.PRICES).fit(*priced.numbers(300))
    vendors = priced.Vendors(priced.numbers(100, seed=1)[0])

    def serve(requests):
        for _ in range(requests):
            service.predict(np.arange(5))
            service.sync()
        return vendors.bill()

    def work(k, pipe):
        while True:
            pipe.send(serve(pipe.recv()))

    def bills_after(pipes, requests):
        for pipe, own in zip(pipes, requests, strict=True):
            pipe.send(own)
        return [hear(pipe) for pipe in pipes]

    options = {"max_spend": (1000, "month"), "store": tmp_path / "blend.db"}
    with blend.connect(vendors, **options) as service:
        with forked(3, work) as (_, pipes):
            # A worker that started after the race would find all the money spent or reserved.
            assert min(bills_after(pipes, [1, 1, 1])) > 0
            bills = bills_after(pipes, [1, 14, 14])
        assert 600 < sum(bills) + serve(15) <= 1000


def test_a_script_that_just_ends_sends_its_rows(tmp_path):
    fitted().save(tmp_path / "blend")
    script = (
        "import consensa; live = consensa.load('blend').live(store='blend.db'); "
        "live.predict(dict.fromkeys(live.members_, 1.0), ids='last')"
    )
    path = ":".join(filter(None, map(str, sys.path)))
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True, timeout=120
    )
    with fitted().live(store=tmp_path / "blend.db") as live:
        assert live.learn(ids="last", y=1.0) == (1, 0, 0)
