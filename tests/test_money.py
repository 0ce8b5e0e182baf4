"""Calling members safely: real costs, the cap, interruptions, and members that misbehave."""

import asyncio
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from priced import PRICES, Vendors, numbers, stream

import consensa
from consensa import BlendRegressor, InputError, Reply, per_row

NEW, TRUTH = numbers(3000, seed=1)
ROWS = np.arange(40)
PATIENCE = 20  # seconds, after which a test that waits for something has failed


@pytest.fixture(scope="module")
def blend():
    return BlendRegressor(costs=PRICES).fit(*numbers(600))


@pytest.fixture
def released():
    """Members that hang wait for this."""
    event = threading.Event()
    yield event
    event.set()


def bill(service):
    return sum(own["cost"] for own in service.usage().values())


def metered(markups, paid, one_row=False):
    """Members whose rows cost their markup times the price, and half as much again if odd."""

    def member(name):
        def call(rows):
            cost = markups.get(name, 1) * PRICES[name] * (1 + rows % 2 / 2)
            paid.append(np.sum(cost))
            return Reply(NEW[name][rows], cost=cost)

        return per_row(call) if one_row else call

    return {name: member(name) for name in NEW}


@pytest.mark.parametrize("markups", [{}, {"cheap": 6}, dict.fromkeys(NEW, 0.2), {"dear": 3}])
@pytest.mark.parametrize("budget", [2.0, 15.0])
def test_the_budget_and_usage_follow_real_costs(blend, markups, budget):
    paid = []
    service = blend.connect(metered(markups, paid), budget=budget)
    stream(service.predict, 0, 2000)
    assert bill(service) == pytest.approx(sum(paid))
    assert sum(paid) / 2000 < 1.04 * budget
    assert budget > 10 or sum(paid) / 2000 > 0.8 * budget


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (lambda out: Reply(out), 40),
        (lambda out: Reply(out, 2), 8),
        (lambda out: Reply(out, [1, None, np.nan, 0]), 21),
        (lambda out: Reply(out, [1, -5, np.inf, 1]), 22),
        (lambda out: Reply(out, [1, 2]), 40),
        (lambda out: Reply(out, "free"), 40),
        (lambda out: [Reply(out[0], 3), *out[1:]], 33),
    ],
)
def test_a_row_without_a_valid_cost_is_charged_the_declared_price(blend, reply, cost):
    members = Vendors(NEW) | {"dear": lambda rows: reply(NEW["dear"][rows])}
    service = blend.connect(members)
    assert_allclose(service.predict(ROWS[:4]), blend.connect(Vendors(NEW)).predict(ROWS[:4]))
    assert service.usage()["dear"]["cost"] == cost


@pytest.mark.parametrize("one_row", [False, True])
@pytest.mark.parametrize("budget", [None, 5.0])
def test_the_cap_holds_across_threads_and_free_members_go_on(blend, one_row, budget):
    paid = []
    members = metered({"dear": 3}, paid, one_row)
    service = blend.connect(members, budget=budget, max_spend=(1000, "month"))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(service.predict, np.arange(600).reshape(-1, 50)))
    assert np.isfinite(found).all() and bill(service) == pytest.approx(sum(paid))
    assert 990 < sum(paid) <= 1000
    asked = service.answer(ROWS).asked
    assert [name for name in NEW if asked[name].any()] == ["local"]
    assert all(own["failures"] == 0 and own["in_use"] for own in service.usage().values())


def test_the_cap_survives_a_restart_and_ends_with_its_period(blend, tmp_path, monkeypatch):
    now = 1_800_000_000
    monkeypatch.setattr("time.time", lambda: now)
    vendors = Vendors(NEW)
    service = blend.connect(vendors, max_spend=(700, "day"))
    service.predict(ROWS)
    assert vendors.bill() == 14 * len(ROWS)
    for period in ("day", "week"):
        service.save(tmp_path / "state")
        state = consensa.load(tmp_path / "state")
        service = blend.connect(vendors, max_spend=(700, period), state=state)
        service.predict(ROWS)
        assert 699 <= vendors.bill() <= 700
    now += 7 * 86_400
    vendors.calls.clear()
    service.predict(ROWS)
    assert vendors.bill() == 14 * len(ROWS)


def test_past_the_cap_without_a_free_member_the_error_says_why():
    paid = BlendRegressor(costs=dict.fromkeys(NEW, 1)).fit(*numbers(100))
    with pytest.raises(InputError, match="max_spend of 0 for this hour"):
        paid.connect(Vendors(NEW), max_spend=(0, "hour")).predict(ROWS)


@pytest.mark.parametrize("cap", [50, (50, "year"), (-1, "day"), (np.nan, "day"), ("day", 50)])
def test_bad_caps_are_refused(blend, cap):
    with pytest.raises(InputError, match="max_spend is"):
        blend.connect(Vendors(NEW), max_spend=cap)


def test_a_cap_needs_costs():
    with pytest.raises(InputError, match="costs="):
        BlendRegressor().fit(*numbers(50)).connect(Vendors(NEW), max_spend=(1, "day"))


def test_ctrl_c_stops_further_calls_and_those_made_are_counted(blend, released):
    calls = []

    def paid(row):
        calls.append(row)
        if row == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            released.wait(PATIENCE)
        return NEW["dear"][row]

    service = blend.connect(Vendors(NEW) | {"dear": per_row(paid, concurrency=1)})
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            service.predict(ROWS)
    finally:
        signal.signal(signal.SIGINT, before)
    released.set()
    service.predict(ROWS[:1])  # It has the only slot after the interrupted worker.
    usage = service.usage()["dear"]
    assert calls == [*range(6), 0] and (usage["cost"], usage["failures"]) == (70, 0)


def test_a_per_row_function_inside_a_late_member_stops_with_it(blend, released):
    calls, ended = [], threading.Event()
    inner = per_row(lambda row: calls.append(row) or released.wait(PATIENCE), concurrency=1)

    def member(rows):
        inner(rows)
        ended.set()

    blend.connect(Vendors(NEW) | {"dear": member}, timeout=0.5).predict(ROWS)
    released.set()
    assert ended.wait(PATIENCE) and calls == [0]


def test_answer_async_uses_the_callers_loop_and_stops_when_cancelled(blend):
    async def application():
        calls, stuck = [], asyncio.Event()

        async def paid(row):
            calls.append(asyncio.get_running_loop())
            if row == 5:
                stuck.set()
                await asyncio.sleep(PATIENCE)
            return Reply(NEW["dear"][row], cost=1)

        service = blend.connect(Vendors(NEW) | {"dear": per_row(paid, concurrency=1)})
        task = asyncio.create_task(service.answer_async(ROWS))
        await stuck.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert service.usage()["dear"]["cost"] == 5 + PRICES["dear"] and service.rows == 0
        prediction, _, asked = await service.answer_async(ROWS[:3])
        assert_allclose(prediction, blend.connect(Vendors(NEW)).predict(ROWS[:3]))
        assert calls == [asyncio.get_running_loop()] * 9 and asked["dear"].all()

    asyncio.run(application())


def test_a_state_gives_way_to_new_prices_and_is_refused_by_another_fit(blend):
    state = blend.connect(Vendors(NEW)).retire("cheap")
    dearer = {name: 10 * price for name, price in PRICES.items()}
    vendors = Vendors(NEW)
    service = (
        BlendRegressor(costs=dearer).fit(*numbers(600)).connect(vendors, budget=9, state=state)
    )
    service.predict(np.arange(1000))
    assert vendors.bill(dearer) == bill(service) < 9300 and not vendors.rows_of("cheap")
    with pytest.raises(InputError, match="another fit"):
        BlendRegressor().fit(*numbers(600, seed=5)).connect(vendors, state=state)


@pytest.mark.parametrize("index", [[2, 0, 3, 1], [15, 11, 13, 12], list("dbca")])
@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (lambda reply: reply, True),
        (pd.Series.sort_index, True),
        (lambda reply: reply.reset_index(drop=True), True),
        (lambda reply: reply.set_axis([7, 8, 9, 10]), False),
        (lambda reply: reply.iloc[[0, 0, 1, 2]], False),
    ],
)
def test_replies_are_joined_by_their_pandas_index(blend, index, change, counts):
    X = pd.DataFrame({"row": range(4)}, index=index)
    members = {name: lambda X, own=own: own[X["row"]] for name, own in NEW.items()}
    members["dear"] = lambda X: change(pd.Series(NEW["dear"][X["row"]], X.index))
    expected = {name: own[:4] for name, own in NEW.items() if counts or name != "dear"}
    assert_allclose(blend.connect(members).predict(X), blend.live().predict(expected))


async def exits(rows):
    sys.exit("no settings")


async def exits_in_a_task(rows):
    await asyncio.create_task(exits(rows))


@pytest.mark.parametrize("member", [sys.exit, per_row(sys.exit), exits, exits_in_a_task])
def test_a_member_that_exits_only_fails(blend, member):
    service = blend.connect(Vendors(NEW) | {"dear": member}, timeout=PATIENCE)
    for _ in range(2):
        assert np.isfinite(service.predict(ROWS[:2])).all()
    assert service.usage()["dear"]["failures"] == 2 and service.usage()["dear"]["time"] < PATIENCE


def test_a_member_that_blocks_its_loop_holds_up_no_other(blend, released):
    blocking = threading.Event()

    async def blocks(rows):
        blocking.set()
        released.wait(PATIENCE)

    async def fine(rows):
        await asyncio.to_thread(blocking.wait, PATIENCE)
        return NEW["fair"][rows]

    service = blend.connect(Vendors(NEW) | {"dear": blocks, "fair": fine}, timeout=0.5)
    service.predict(ROWS)
    assert [own["failures"] for own in service.usage().values()] == [0, 0, 0, 1]


def test_calls_that_hang_for_good_give_up_their_slots(blend, released):
    def member(row):
        return released.wait(PATIENCE) if row < 2 else NEW["dear"][row]

    service = blend.connect(Vendors(NEW) | {"dear": per_row(member, 2)}, timeout=0.5)
    service.predict(ROWS[:2])
    service.predict(ROWS[2:6])
    assert service.left_out()["dear"]["missing"] == 2 and service.usage()["dear"]["failures"] == 1


@pytest.mark.parametrize("wrap", [per_row, lambda member: member])
def test_a_batch_too_large_for_the_timeout_is_not_silence(blend, released, wrap):
    def member(rows):
        return released.wait(PATIENCE) if np.max(rows) > 20 else NEW["dear"][rows]

    service = blend.connect(Vendors(NEW) | {"dear": wrap(member)}, timeout=0.5)
    service.predict(np.arange(500))
    assert service.health()["dear"].status == "healthy"
    assert service.left_out()["dear"]["missing"] == (479 if wrap is per_row else 500)
    assert service.answer(ROWS[:5]).asked["dear"].all()


def test_members_see_the_callers_scikit_learn_configuration(blend):
    seen = []

    def plain(rows):
        seen.append(sklearn.get_config()["transform_output"])
        return NEW["dear"][rows]

    async def waits(rows):
        return plain(rows)

    service = blend.connect(dict(zip(NEW, [plain, waits, per_row(plain), plain], strict=True)))
    with sklearn.config_context(transform_output="pandas"):
        service.predict(ROWS[:1])
    service.predict(ROWS[:1])
    assert seen == ["pandas"] * 4 + ["default"] * 4
