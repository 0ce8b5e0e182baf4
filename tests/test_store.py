"""Live blends and services that share a store, in one process."""

import asyncio
import gc
import logging
import pickle
import sqlite3
import threading
import traceback
import uuid
from contextlib import ExitStack, closing
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import priced
import pytest
import simulate
from pages import run
from simulate import rows, statuses
from stores import Server, eventually, server, store  # noqa: F401

import consensa
from consensa.errors import InputError
from consensa.panel.codebook import digest
from consensa.store import SharedLive, Store, StoreUnavailableError, backend, labels, outbox
from consensa.store.sqlite import SQLite

# ruff: noqa: F811


@cache
def fitted(kind="numbers", seed=0):
    return simulate.blend(kind).fit(*simulate.members(kind, 400, seed=seed))


@cache
def with_prices():
    return consensa.BlendRegressor(costs=priced.PRICES).fit(*priced.numbers(300))


def traffic(count, kind="numbers"):
    return simulate.members(kind, count, seed=1)


@pytest.fixture
def opened(monkeypatch):
    """Closes what a test opens, and spares it the wait for ids that will never come."""
    monkeypatch.setattr(labels, "PATIENCE_SECONDS", 0.0)
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def path(tmp_path):
    return tmp_path / "blend.db"


@pytest.mark.parametrize("kind", simulate.KINDS)
def test_workers_that_take_turns_answer_as_one_live_blend(path, opened, kind):
    outputs, y = traffic(600, kind)
    outputs = simulate.broken(outputs, "m0", "noisy", 200)
    outputs = simulate.broken(outputs, "m3", "silent", 50, 60)
    alone = fitted(kind).live()
    workers = [opened(fitted(kind).live(store=path)) for _ in range(3)]
    for turn, start in enumerate(range(0, 600, 100)):
        own, other, span = workers[turn % 3], workers[(turn + 1) % 3], slice(start, start + 100)
        own.sync()
        with own.naming() as named:
            found = simulate.predict(own, rows(outputs, span))
        np.testing.assert_allclose(found, simulate.predict(alone, rows(outputs, span)), atol=1e-4)
        own.sync()
        assert other.learn(ids=named.ids, y=y[span]) == (100, 0, 0)
        alone.learn(rows(outputs, span), y[span])
    assert "m0" in statuses(alone)
    for worker in workers:
        worker.sync()
        assert (worker.rows, worker.health()) == (600, alone.health())
        assert worker.left_out() == alone.left_out()
        for column in ("estimated", "measured", "labels"):
            ours, theirs = (each.performance()[column] for each in (worker, alone))
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_single_rows_with_gaps_and_invalid_values_are_replayed_as_they_came(path, opened):
    outputs, _ = traffic(60, "probabilities")
    server, reader = (opened(fitted("probabilities").live(store=path)) for _ in range(2))
    alone = fitted("probabilities").live()
    for i in range(60):
        row = {name: [own[i].tolist()] for name, own in outputs.items()}
        row |= [{}, {"m1": None}, {"m2": [[70.0, 10, 10, 10]]}, {"m3": ["refused"]}][i % 4]
        assert server.predict(row, ids=i) == alone.predict(row)
    server.sync()
    assert reader.left_out() == alone.left_out()
    assert reader.left_out()["m3"]["invalid"] == 15
    assert reader.health() == alone.health()


def test_a_fault_that_no_worker_sees_enough_of_alerts_once(store, opened):
    outputs = simulate.broken(traffic(48)[0], "m0", "noisy", 0)
    alerts = []
    opened(fitted().live(store=store))  # It has no callback, and must not take the alert.
    listen = lambda name, health: alerts.append((name, health.status))  # noqa: E731
    workers = [opened(fitted().live(listen, store=store)) for _ in range(3)]
    for k, worker in enumerate(workers):
        worker.predict(rows(outputs, slice(16 * k, 16 * k + 16)))
    eventually(lambda: all(statuses(worker) == {"m0": "excluded"} for worker in workers))
    eventually(lambda: len(alerts) >= 2)
    for worker in [*workers, opened(fitted().live(listen, store=store))]:
        worker.sync()
        worker.close()
    assert alerts == [("m0", "suspect"), ("m0", "excluded")]
    assert [(each["member"], each["status"]) for each in worker.incidents()] == alerts


def test_alerts_keep_their_order_while_one_workers_callback_is_slow(path, opened):
    alerts, entered, released = [], threading.Event(), threading.Event()

    def slow(name, health):
        entered.set()
        released.wait(20)
        alerts.append(health.status)

    opened(fitted().live(slow, store=path)).retire("m0")
    assert entered.wait(20)
    quick = opened(fitted().live(lambda _, health: alerts.append(health.status), store=path))
    quick.reset("m0").sync()
    released.set()
    eventually(lambda: len(alerts) == 2)
    assert alerts == ["excluded", "healthy"]


def test_the_blends_own_status_alerts_once(path, opened):
    outputs = {name: own + 50 for name, own in traffic(1200)[0].items()}
    alerts = []
    workers = [opened(fitted().live(on_status=alerts.append, store=path)) for _ in range(2)]
    for k, worker in enumerate(workers):
        worker.predict(rows(outputs, slice(600 * k, 600 * k + 600)))
    eventually(lambda: alerts)
    for worker in workers * 2:
        worker.sync()
    assert [each.status for each in alerts] == ["shifted"] == [workers[0].status().status]


def test_a_worker_keeps_a_fault_that_the_store_has_not_heard_of(path, opened, monkeypatch):
    own, other = (opened(fitted().live(store=path)) for _ in range(2))
    monkeypatch.setattr(own._worker.backend, "append", refuse)
    own.predict(simulate.broken(traffic(100)[0], "m0", "noisy", 0))
    other.retire("m6")
    eventually(lambda: own.retired == {"m6"})
    assert statuses(own) == {"m0": "excluded", "m6": "excluded"}
    assert (own.rows, other.rows) == (100, 0)


def refuse(*_):
    raise StoreUnavailableError("The store is unavailable.")


def test_rows_whose_acknowledgement_is_lost_count_once(path, opened, monkeypatch):
    live = opened(fitted().live(store=path))
    append = live._worker.backend.append
    with monkeypatch.context() as patch:
        patch.setattr(live._worker.backend, "append", lambda entries: refuse(append(entries)))
        patch.setattr(live._worker.backend, "read", refuse)
        live.predict(traffic(10)[0])
        for _ in range(2):
            with pytest.raises(StoreUnavailableError):
                live.sync()
    live.sync()
    assert live.counts()["rows"] == opened(fitted().live(store=path)).rows == 10


def test_actions_reach_other_workers_and_a_mistake_changes_nothing(store, opened):
    one, two = (opened(fitted().live(store=store)) for _ in range(2))
    for k in range(6):
        assert (one, two)[k % 2].retire(f"m{k}").health()[f"m{k}"].cause == "retired"
    for name, message in [("m6", "last one in use"), ("nobody", "is unknown")]:
        with pytest.raises(InputError, match=message):
            one.retire(name)
    one.reset("m0")
    eventually(lambda: two.retired == {"m1", "m2", "m3", "m4", "m5"})


def test_labels_are_joined_by_id_and_count_once(store, opened):
    outputs, y = traffic(5)
    one, two = (opened(fitted().live(store=store)) for _ in range(2))
    key = uuid.UUID(int=5)
    one.predict(rows(outputs, slice(0, 2)))
    one.predict(outputs, ids=[7, 'é"/,', key, 2**70, "spare"])
    one.sync()
    ids = ["7", 7.0, 'é"/,', str(key), 2**70, "never", "spare"]
    assert two.learn(ids=ids, y=[y[0], 99, y[1], y[2], y[3], 0, None]) == (4, 1, 1)
    one.predict(rows(outputs, [0]), ids=[7])  # Serving it again does not invite a second label.
    assert one.learn(ids=pl.Series(["7", "spare"]), y=y[[0, 4]]) == (1, 0, 1)
    expected = [np.abs(own - y).mean() for own in outputs.values()]
    np.testing.assert_allclose(one.performance()["measured"][1:], expected)


def test_an_id_that_is_served_twice_means_its_later_row(store, opened):
    live = opened(fitted().live(store=store))
    for value in (5.0, 1.0):
        live.predict(dict.fromkeys(live.members_, value), ids="order")
        live.sync()
    live.learn(ids=pd.Series(["order"]), y=[0.0])
    assert live.performance()["measured"][1] == 1.0


def test_a_label_waits_for_a_row_that_another_worker_has_just_served(store):
    outputs, y = traffic(3)
    with fitted().live(store=store) as one, fitted().live(store=store) as two:
        one.predict(outputs, ids=np.arange(3))
        assert two.learn(ids=np.arange(3), y=y) == (3, 0, 0)


def test_workers_that_get_the_same_labels_at_once_learn_them_once(store, opened, monkeypatch):
    outputs, y = traffic(20)
    one, two = (opened(fitted().live(store=store)) for _ in range(2))
    monkeypatch.setattr(labels, "CHUNK", 8)
    one.predict(outputs, ids=range(20))
    commit = one._worker.backend.commit

    def overtaken(*given):
        two.learn(ids=range(5), y=y[:5])
        return commit(*given)

    monkeypatch.setattr(one._worker.backend, "commit", overtaken)
    assert one.learn(ids=range(20), y=y) == (15, 0, 5)
    assert one.counts()["labels"] == 20


def test_labels_with_their_predictions_and_weights_reach_all_workers(path, opened):
    outputs, y = traffic(200)
    y[::7], weights = np.nan, np.arange(200) % 3
    one, two = (opened(fitted().live(store=path)) for _ in range(2))
    assert one.learn(outputs, y, weights) is one
    two.sync()
    expected = fitted().live().learn(outputs, y, weights).predict(outputs)
    np.testing.assert_allclose(two.predict(outputs), expected)
    assert not np.allclose(expected, fitted().predict(outputs))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1], "1 ids for 2 rows"),
        ([1, "1"], "'1' in row 1 is there twice"),
        *(([1, bad], "id in row 1") for bad in (None, 1.5, 2.0**60, True, "", "a\0", "x" * 201)),
    ],
)
def test_bad_ids_change_nothing(path, opened, ids, message):
    live = opened(fitted().live(store=path))
    with pytest.raises(InputError, match=message):
        live.predict(traffic(2)[0], ids=ids)
    assert live.rows == 0 and "rows" not in live.counts()


def test_bad_labels_do_not_use_up_their_ids(path, opened):
    outputs, y = traffic(4, "probabilities")
    live = opened(fitted("probabilities").live(store=path))
    live.predict(outputs, ids=range(4))
    for bad in (["cat"] * 4, y[:3], None):
        with pytest.raises(InputError):
            live.learn(ids=range(4), y=bad)
    assert live.learn(ids=range(4), y=y) == (4, 0, 0)


def test_each_fit_has_its_own_space_and_a_loaded_fit_finds_it(store, opened, tmp_path):
    outputs, y = traffic(4)
    old, new = (opened(fitted(seed=seed).live(store=store)) for seed in (0, 2))
    old.predict(outputs, ids=range(4))
    old.retire("m0").close()
    assert new.learn(ids=range(4), y=y) == (0, 4, 0)
    assert (new.rows, new.retired) == (0, set())
    fitted().save(tmp_path / "blend")
    later = opened(consensa.load(tmp_path / "blend").live(store=store))
    assert (later.rows, later.retired) == (4, {"m0"})
    assert later.learn(ids=range(4), y=y) == (4, 0, 0)


def test_a_saved_stream_starts_a_new_store_but_never_replaces_its_state(path, opened):
    first, second = fitted().live().retire("m1"), fitted().live().retire("m2")
    assert opened(SharedLive(first, path)).retired == {"m1"}
    assert opened(SharedLive(second, path)).retired == {"m1"}


def test_rows_expire_and_leave_the_store_even_if_their_fit_has_no_workers(
    store, opened, monkeypatch
):
    monkeypatch.setattr(backend, "READING_SECONDS", 0.0)
    outputs, y = traffic(50)
    with fitted().live(store=Store(store, retain=0.01)) as old:
        old.predict(outputs, ids=range(50))
    opened(fitted(seed=2).live(store=store))
    eventually(lambda: kept_ids(store) == 0)
    again = opened(fitted().live(store=store))
    assert (again.learn(ids=range(50), y=y), again.rows) == ((0, 50, 0), 50)


def kept_ids(store):
    if "://" not in store:
        with closing(sqlite3.connect(store)) as db:
            return db.execute("SELECT count(*) FROM ids").fetchone()[0]
    with pytest.importorskip("redis").Redis.from_url(store) as client:
        return sum(client.hlen(key) for key in client.keys("consensa:*:ids"))


def test_a_full_store_drops_its_oldest_rows_and_a_worker_left_behind_catches_up(
    store, opened, monkeypatch
):
    monkeypatch.setattr("consensa.store.worker.TRIM_SECONDS", 0.0)
    outputs, y = traffic(500)
    live, slow = (opened(fitted().live(store=Store(store, max_bytes=200_000))) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(slow._worker.backend, "read", refuse)
        for start in range(0, 5000, 500):
            live.predict(outputs, ids=range(start, start + 500))
            live.sync()
        eventually(lambda: kept_ids(store) <= 1500)
    assert slow.learn(ids=[0, 4999], y=y[[0, -1]]) == (1, 1, 0)
    assert slow.rows == slow.counts()["rows"] == 5000


def test_a_worker_whose_verdicts_have_strayed_rejoins_at_a_checkpoint(path, opened, caplog):
    """As on a processor that rounds otherwise."""
    vendors = priced.Vendors(priced.numbers(100, seed=1)[0])
    connect = partial(with_prices().connect, vendors, max_spend=(1000, "month"), store=path)
    sound, stray = opened(connect()), opened(connect())
    with stray._worker.following:
        stray._worker.replica.live.retire("fair")
        sound.retire("cheap").close()
    stray.sync()
    assert stray.blend.retired == {"cheap"} and "differ" in caplog.text


def test_a_worker_that_reads_the_log_again_gets_no_money_or_alert_twice(path, opened):
    vendors, alerts = priced.Vendors(priced.numbers(100, seed=1)[0]), []
    options = {"max_spend": (1000, "month"), "on_change": lambda *each: alerts.append(each)}
    service = opened(with_prices().connect(vendors, store=path, **options))
    service.retire("fair")
    for _ in range(12):
        service.predict(np.arange(10))
        service.sync()
        with service._worker.following:
            service._worker._position = backend.Position(1, "lost in a crash")
    assert 980 <= vendors.bill() <= 1000
    assert [name for name, _ in alerts].count("fair") == 1


def test_coroutines_keep_their_own_ids(path, opened):
    outputs, y = priced.numbers(6, seed=1)
    service = opened(with_prices().connect(priced.Vendors(outputs), store=path))

    async def serve():
        await asyncio.gather(*(service.answer_async([i], ids=[i]) for i in range(6)))

    asyncio.run(serve())
    assert service.learn(ids=range(6), y=y) == (6, 0, 0)
    assert service.performance()["measured"][1] == pytest.approx(abs(outputs["local"] - y).mean())


def test_a_full_buffer_drops_rows_and_says_so(path, opened, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "BUFFER_BYTES", 10_000)
    outputs, _ = traffic(100)
    live = opened(fitted().live(store=path))
    with monkeypatch.context() as patch:
        patch.setattr(SQLite, "append", refuse)
        assert all(len(live.predict(outputs)) == 100 for _ in range(5))
        assert live.store_status()[2:] == (200, 300)
    assert caplog.text.count("not kept") == 1
    live.sync()
    assert live.counts() == {"rows": 200, "dropped": 300}


def test_predict_does_not_wait_for_a_store_that_hangs(path, opened, monkeypatch):
    live = opened(fitted().live(store=path))
    entered, released = threading.Semaphore(0), threading.Event()

    def hang(*_):
        entered.release()
        assert released.wait(20)
        refuse()

    with monkeypatch.context() as patch:
        for call in ("append", "read"):
            patch.setattr(live._worker.backend, call, hang)
        live.predict(traffic(5)[0])
        assert entered.acquire(timeout=20) and entered.acquire(timeout=20)
        live.predict(traffic(5)[0], ids=range(5))
        assert live.store_status().waiting == live.rows == 10
        released.set()
        eventually(lambda: not live.store_status().up)
    eventually(lambda: live.store_status() == (True, "", 0, 0))


def test_usage_adds_up_and_a_reset_has_every_worker_call_again(store, opened):
    outputs, y = priced.numbers(100, seed=1)
    vendors = priced.Vendors(outputs)
    one, two = (opened(with_prices().connect(vendors, store=store)) for _ in range(2))
    one.predict(np.arange(30), ids=range(30))
    two.predict(np.arange(30, 40))
    with pytest.raises(InputError, match="1 ids for 2 rows"):
        two.predict(np.arange(2), ids=[1])
    one.sync()
    assert two.learn(ids=range(30), y=y[:30]) == (30, 0, 0)
    dear = two.usage()["dear"]
    assert (dear["calls"], dear["rows"], dear["cost"]) == (2, 40, 400)
    assert one.usage() == two.usage() and vendors.bill() == 40 * 14
    vendors.faults["dear"] = priced.down
    priced.stream(two.predict, 40, 50, size=1)
    assert two.health()["dear"].status == "excluded"
    two.sync()
    vendors.faults.clear()
    one.reset("dear")
    two.sync()
    assert two.answer(np.arange(50, 70)).asked["dear"].all()


def test_max_spend_holds_over_workers_and_restarts_and_is_nearly_all_spent(store, opened):
    vendors = priced.Vendors(priced.numbers(100, seed=1)[0])
    for _ in range(2):
        connect = with_prices().connect
        workers = [opened(connect(vendors, max_spend=(1000, "month"), store=store)) for _ in "abc"]
        for worker in workers * 4:
            assert np.isfinite(worker.predict(np.arange(5))).all()
            worker.sync()
        for worker in workers:
            worker.close()
    assert 980 <= vendors.bill() <= 1000
    assert sum(own["cost"] for own in worker.usage().values()) == vendors.bill()


def test_calls_that_cost_more_than_was_held_count_against_other_workers(path, opened):
    outputs = priced.numbers(10, seed=1)[0]
    greedy = priced.Vendors(outputs)
    greedy.faults["dear"] = lambda output: consensa.Reply(output, cost=[2000.0])
    with with_prices().connect(greedy, max_spend=(1000, "month"), store=path) as first:
        first.predict(np.arange(1))
    later = priced.Vendors(outputs)
    opened(with_prices().connect(later, max_spend=(1000, "month"), store=path)).predict([0, 1])
    assert later.bill() == 0


def test_the_history_is_bounded_and_reaches_from_the_start_to_now(path, opened, monkeypatch):
    monkeypatch.setattr("consensa.store.books.LEAST_POINT_SECONDS", 0.0)
    monkeypatch.setattr("consensa.store.books.POINTS", 8)
    live = opened(fitted().live(store=path))
    outputs = simulate.broken(traffic(400)[0], "m0", "noisy", 200)
    for start in range(0, 400, 20):
        live.predict(rows(outputs, slice(start, start + 20)))
        live.sync()
    first, *between, last = live.history()
    assert (first["rows"], last["rows"]) == (20, 400) and len(between) <= 6
    assert [each["members"]["m0"]["status"] for each in (first, last)] == ["healthy", "excluded"]
    assert last["estimated"] == pytest.approx(live.performance()["estimated"][0])


def test_a_blend_that_is_let_go_sends_its_rows_and_ends_its_threads(path):
    before = set(threading.enumerate())
    fitted().live(store=path).predict(traffic(5)[0])
    gc.collect()
    eventually(lambda: set(threading.enumerate()) <= before)
    with fitted().live(store=path) as live:
        assert live.rows == live.copy().rows == 5
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(live)
    with pytest.raises(StoreUnavailableError, match="closed"):
        live.retire("m0")


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    text, other = tmp_path / "notes.txt", tmp_path / "other.db"
    text.write_text("These are someone's notes.\n" * 20)
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE orders (id)")
    for each in (text, other):
        content = each.read_bytes()
        with pytest.raises(InputError, match="other than a store"):
            fitted().live(store=each)
        assert each.read_bytes() == content
    for where in (tmp_path, tmp_path / "absent" / "blend.db", "", ":memory:", 5):
        with pytest.raises(InputError, match="store"):
            fitted().live(store=where)


def test_settings_are_checked():
    assert [Store("a", retain=each).retain for each in ("30d", "1.5h", 7)] == [2_592_000, 5400, 7]
    for name, bad in [("retain", "soon"), ("retain", 0), ("retain", np.inf), ("max_bytes", 0.5)]:
        with pytest.raises(InputError, match=name):
            Store("a", **{name: bad})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--appendonly", "no"], "--appendonly yes"),
        (["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"], "noeviction"),
    ],
)
def test_a_server_that_would_lose_labels_is_refused(tmp_path, options, message):
    with Server(tmp_path, *options) as server, pytest.raises(InputError, match=message):
        fitted().live(store=server.url)


def test_no_password_is_ever_shown(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    secret, shown = "hunter" + "2", []
    with Server(tmp_path, "--requirepass", secret) as server:
        place = f"127.0.0.1:{server.port}"
        for url in (
            f"redis://:wrong{secret}@{place}/0",
            f"redis://{place}/0?password={secret}&db=x",
            f"redis://{place}/0?password={secret}&unheard=1",
            f"redis://{place}/0?password=a@{secret}",
            f"redis://127.0.0.1:{secret}/x@{place}",
            f"redis:/:{secret}@{place}",
            f"postgres://me:{secret}@{place}/0",
        ):
            with pytest.raises(InputError) as raised:
                fitted().live(store=url)
            shown += traceback.format_exception(raised.value)
        store = Store(f"valkey://default:{secret}@{place}/0")
        with fitted().live(store=store) as live:
            live.retire("m0")
            server.kill()
            with pytest.raises(StoreUnavailableError, match=place) as raised:
                live.reset("m0")
            shown += [repr(store), repr(live), live.store_status().reason]
            shown += traceback.format_exception(raised.value)
    assert secret not in "".join(shown) + caplog.text


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_an_added_member_reaches_every_worker_and_is_weighed_as_without_a_store(path, opened, kind):
    outputs, y = simulate.members(kind, 600, seed=1, noise=(*simulate.NOISE, 0.1))
    old = simulate.without(outputs, "m7")
    one, two = (opened(fitted(kind).live(store=path)) for _ in range(2))
    alone = fitted(kind).live()
    for live in (two, alone):
        live.predict(rows(old, slice(50)), **{"ids": range(50)} if live is two else {})
    two.sync()
    one.add("m7")
    alone.add("m7")
    eventually(lambda: "m7" in two.members_)
    two.predict(rows(outputs, slice(50, 500)), ids=range(50, 500))
    alone.predict(rows(outputs, slice(50, 500)))
    assert two.learn(ids=range(500), y=y[:500]) == (500, 0, 0)
    alone.learn(rows(old, slice(50)), y[:50]).learn(rows(outputs, slice(50, 500)), y[50:500])
    assert two.performance()["labels"][-1] == 450
    for each in (one, two):
        each.close()
    later = opened(fitted(kind).live(store=path))
    np.testing.assert_allclose(later.method_.weights_, alone.method_.weights_, atol=1e-4)
    assert kind != "numbers" or later.method_.weights_[-1] > 0.5
    last = rows(outputs, slice(500, None))
    np.testing.assert_allclose(
        simulate.predict(later, last), simulate.predict(alone, last), atol=0.02
    )


def test_late_labels_are_not_held_against_a_member_that_was_retrained_since(path, opened):
    outputs, y = traffic(60)
    one, two = (opened(fitted().live(store=path)) for _ in range(2))
    one.predict(rows(outputs, slice(40)), ids=range(40))
    one.sync()
    two.reset("m0", retrained=True)
    one.sync()
    one.predict(rows(outputs, slice(40, 60)), ids=range(40, 60))
    one.learn(ids=range(60), y=y)
    assert one.performance()["labels"].to_list()[:3] == [60, 20, 60]


def test_every_service_that_has_the_function_calls_an_added_member(path, opened):
    outputs, _ = priced.numbers(100, seed=1)
    vendors = priced.Vendors(outputs | {"new": outputs["dear"] + 0.1})
    one, two = (opened(with_prices().connect(vendors, store=path)) for _ in range(2))
    unready = opened(with_prices().connect(priced.Vendors(outputs), store=path))
    assert "new" not in two.answer(np.arange(5)).asked
    with pytest.raises(InputError, match="must be a function"):
        unready.add("new")
    with pytest.raises(InputError, match="True or False"):
        one.reset("dear", retrained=vendors["new"])
    one.add("new", cost=2)
    eventually(lambda: "new" in two.members_ and "new" in unready.members_)
    later = opened(with_prices().connect(vendors, budget=20, store=path))
    for each in (one, two, unready):
        assert np.isfinite(each.predict(np.arange(10))).all()
        each.sync()
    assert vendors.rows_of("new") == 20 and later.usage()["new"]["failures"] == 1
    assert "new" in later.answer(np.arange(10)).asked


def open_answers(count, seed):
    rng = np.random.default_rng(seed)
    truths = [f"confidential {seed} {row}" for row in range(count)]
    answers = {
        name: [truth if rng.random() < skill else f"{truth} {name}" for truth in truths]
        for name, skill in {"a": 0.9, "b": 0.7, "c": 0.6, "d": 0.5}.items()
    }
    return answers, truths


def test_open_ended_answers_are_kept_as_keyed_hashes_and_joined_by_them(path, opened):
    blend = consensa.BlendAnswers(key=lambda text: text.lower()).fit(*open_answers(300, 0))
    answers, truths = open_answers(80, 1)
    one, two = (opened(blend.live(store=Store(path, secret="ours"))) for _ in range(2))
    stranger = opened(blend.live(store=Store(path, secret="theirs")))
    assert list(one.predict(answers, ids=range(80))) == list(blend.predict(answers))
    one.sync()
    y = [[truth.upper(), "also right"] for truth in truths]
    assert stranger.learn(ids=range(80), y=y) == (0, 80, 0)
    assert two.learn(ids=range(80), y=[*y[:-1], None]) == (79, 0, 0)
    wrong = [np.not_equal(own, truths)[:-1].mean() for own in answers.values()]
    np.testing.assert_allclose(two.performance()["measured"][1:], wrong)
    for each in (one, two, stranger):
        each.close()
    content = b"".join(each.read_bytes() for each in path.parent.iterdir())
    plain = digest(truths[0])
    for telltale in (b"confidential", plain.to_bytes(8, "little"), str(plain).encode()):
        assert telltale not in content.lower() and telltale not in content
    assert opened(blend.live(store=path)).rows == 80


def test_a_service_of_open_ended_answers_takes_labels_by_id(path, opened):
    answers, truths = open_answers(40, 1)
    members = {name: np.array(own, object).take for name, own in answers.items()}
    blend = consensa.BlendAnswers().fit(*open_answers(300, 0))
    service = opened(blend.connect(members, store=path))
    service.predict(np.arange(40), ids=range(40))
    assert service.learn(ids=range(40), y=truths) == (40, 0, 0)
    wrong = np.not_equal(answers["b"], truths).mean()
    assert service.performance()["measured"][2] == pytest.approx(wrong)


@pytest.mark.parametrize("key", ["choice", lambda reply: reply[-1]])
def test_classes_that_a_key_parses_are_learnt(path, opened, key):
    outputs, y = simulate.members("labels", 300)
    replies = {name: [f"Answer: {'ABCD'[c]}" for c in own] for name, own in outputs.items()}
    truths = ["ABCD"[c] for c in y]
    blend = consensa.BlendClassifier(key=key).fit(replies, truths)
    with blend.live(store=path) as live:
        live.predict(replies, ids=range(300))
    later = opened(blend.live(store=path))
    assert later.learn(ids=range(300), y=truths) == (300, 0, 0)
    assert later.performance()["measured"][1] == pytest.approx((outputs["m0"] != y).mean())


def test_a_crowd_shares_its_state(path, opened):
    outputs, y = simulate.members("labels", 600, noise=[0.6] * 40)
    heard = np.random.default_rng(0).permuted(np.tile(np.arange(40) < 3, (600, 1)), axis=1)
    outputs = {
        name: np.where(heard[:, k], own, np.nan) for k, (name, own) in enumerate(outputs.items())
    }
    blend = consensa.BlendClassifier().fit(outputs)
    assert type(blend.model_).__name__ == "CrowdModel"
    with blend.live(store=path) as live:
        live.predict(outputs, ids=range(600))
        live.learn(ids=range(600), y=y)
    alone = blend.live()
    alone.predict(outputs)
    expected = alone.learn(outputs, y).predict_proba(outputs)
    np.testing.assert_allclose(
        opened(blend.live(store=path)).predict_proba(outputs), expected, atol=1e-4
    )


def test_the_page_on_shared_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("shared-state.md")["live"].retired == {"linear"}
