"""Self-correction: it notices, acts, and does no harm."""

import logging
import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import KINDS, blend, broken, loss, members, predict, rows, statuses, without

import consensa

ONSET, ROWS = 300, 1800
AFTER = slice(ONSET, None)
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


@cache
def fitted(kind, size=2000, labelled=True, self_correct=True):
    outputs, y = members(kind, size)
    return blend(kind, self_correct=self_correct).fit(outputs, y if labelled else None)


def told(kind, new, *culprits, **options):
    return predict(fitted(kind, self_correct=False, **options), without(new, *culprits))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "fault", ["silent", "stuck", "noisy", "shuffled", "late", "flaky", "decay"]
)
@pytest.mark.parametrize("options", [{}, {"size": 100}, {"labelled": False}], ids=str)
def test_a_fault_is_named_and_costs_little_more_than_being_told(kind, fault, options):
    new, truth = members(kind, ROWS, seed=1)
    live = fitted(kind, **options).live()
    ours = predict(live, broken(new, "m0", fault, ONSET))
    assert list(statuses(live)) == ["m0"]
    reference = loss(told(kind, new, "m0", **options)[AFTER], truth[AFTER])
    assert loss(ours[AFTER], truth[AFTER]) < 1.05 * reference


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fault", "words"), [("silent", "stopped"), ("stuck", "stuck"), ("shuffled", "follow")]
)
def test_a_gross_fault_is_named_within_thirty_rows(kind, fault, words):
    new = broken(members(kind, ONSET + 30, seed=2)[0], "m0", fault, ONSET)
    live = fitted(kind).live()
    shares = live.explain(new)["share"].to_numpy().reshape(-1, 7)[:, 0]
    status, reason, since = live.health()["m0"]
    assert status == "excluded" and words in reason and abs(since - ONSET) <= 5
    assert shares[:ONSET].all() and not shares[ONSET + 12 :].any()


@pytest.mark.parametrize("kind", KINDS)
def test_several_faults_at_once(kind):
    clean, truth = members(kind, ROWS, seed=3)
    new = clean
    for seed, (name, fault) in enumerate({"m0": "shuffled", "m1": "noisy", "m3": "late"}.items()):
        new = broken(new, name, fault, ONSET, seed=seed)
    live = fitted(kind).live()
    ours = loss(predict(live, new)[AFTER], truth[AFTER])
    assert statuses(live) == dict.fromkeys(["m0", "m1", "m3"], "excluded")
    assert ours < 1.05 * loss(told(kind, clean, "m0", "m1", "m3")[AFTER], truth[AFTER])


REPAIRS = [
    ("numbers", lambda x: x * 1000),
    ("numbers", lambda x: x / 3.6),
    ("numbers", lambda x: -x),
    ("numbers", lambda x: x + 7),
    ("numbers", lambda x: x * 1.8 + 32),
    ("probabilities", "swapped"),
    ("probabilities", "leaning"),
    ("labels", "swapped"),
]


@pytest.mark.parametrize(("kind", "fault"), REPAIRS)
def test_a_repair_restores_the_healthy_loss_and_ends_with_the_fault(kind, fault):
    clean, truth = members(kind, ROWS + 400, seed=4)
    new, live = broken(clean, "m0", fault, ONSET, ROWS), fitted(kind).live()
    ours, span = predict(live, rows(new, slice(ROWS))), slice(ONSET, ROWS)
    assert statuses(live) == {"m0": "repaired"}
    healthy = predict(fitted(kind), clean)
    assert loss(ours[span], truth[span]) < 1.03 * loss(healthy[span], truth[span])
    ours = predict(live, rows(new, slice(ROWS, None)))
    assert statuses(live) == {}
    assert_array_equal(ours[-100:], healthy[-100:])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["silent", "stuck", "shuffled", "flaky"])
def test_a_member_that_recovers_is_taken_back(kind, fault):
    clean, _ = members(kind, 1200, seed=5)
    changes = []
    live = fitted(kind).live(on_change=lambda name, health: changes.append((name, health.status)))
    ours = predict(live, broken(clean, "m0", fault, 100, 600))
    assert ("m0", "excluded") in changes and changes[-1] == ("m0", "healthy")
    assert_array_equal(ours[-100:], predict(fitted(kind), clean)[-100:])


@pytest.mark.parametrize("method", ["auto", "consensus", "mean", "greedy", "best"])
@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("value", [1e300, -1e6, 400.0])
def test_a_single_wild_value_never_reaches_the_output(method, count, value):
    noise = (0.4,) + (0.8,) * (count - 1)
    new, truth = members("numbers", 50, seed=6, noise=noise)
    new["m0"][0] = value
    live = blend("numbers", method).fit(*members("numbers", 500, noise=noise)).live()
    assert np.abs(live.predict(new) - truth).max() < 12
    assert statuses(live) == {}


def calm_streams(kind):
    new, truth = members(kind, 3000, seed=7)
    yield new
    yield rows(new, np.argsort(truth, kind="stable"))
    hard = members(kind, 1500, seed=8, hardness=2.0)[0]
    yield {name: np.concatenate([new[name][:500], hard[name]]) for name in new}
    if kind == "numbers":
        yield {name: output + np.linspace(0, 300, 3000) for name, output in new.items()}
    else:
        yield rows(new, np.flatnonzero((truth == 2) | (np.arange(3000) % 50 == 0)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"size": 100}, {"labelled": False}], ids=str)
def test_hard_sorted_and_shifted_rows_are_no_faults(kind, options):
    for new in calm_streams(kind):
        table = fitted(kind, **options).explain(new)
        assert set(table["status"]) <= {"healthy", "suspect"}
        assert (table["share"] == 0).mean() < 0.005


@pytest.mark.parametrize("kind", KINDS)
def test_a_far_better_member_and_near_copies_are_no_faults(kind):
    def unusual(seed):
        outputs, y = members(kind, 2000, seed, noise=(0.05, 2.5, 2.5, 3, 3))
        return outputs | {"twin": outputs["m1"], "triplet": outputs["m1"]}, y

    live = blend(kind).fit(*unusual(0)).live()
    assert set(live.explain(unusual(1)[0])["status"]) == {"healthy"}
    predict(live, broken(unusual(2)[0], "twin", "shuffled", 0))
    assert list(statuses(live)) == ["twin"]


@pytest.mark.parametrize("fault", ["noisy", "shuffled", "stuck"])
def test_with_a_rare_class_a_broken_member_is_not_squeezed_into_a_repair(fault):
    def rare(seed):
        rng = np.random.default_rng(seed)
        score = 2.5 * rng.normal(size=3000) - 6
        chances = 1 / (1 + np.exp(-score - 0.7 * rng.normal(size=(5, 3000))))
        outputs = {f"m{k}": np.c_[1 - p, p] for k, p in enumerate(chances)}
        return outputs, score + rng.logistic(size=3000) > 0

    live = blend("probabilities").fit(*rare(0)).live()
    table = live.explain(broken(rare(1)[0], "m0", fault, ONSET))
    assert "repaired" not in table["status"] and statuses(live) == {"m0": "excluded"}


def test_errors_that_run_on_in_time_are_no_faults():
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    truth = 10 * np.sin(np.arange(12_000) / 4) + rng.normal(size=12_000)
    X = truth[:, None] + lfilter([0.3], [1, -0.95], rng.standard_t(4, (12_000, 6)), axis=0)
    table = consensa.BlendRegressor().fit(X[:4000], truth[:4000]).explain(X[4000:])
    assert set(table["status"]) <= {"healthy", "suspect"}


@pytest.mark.parametrize("kind", KINDS)
def test_of_two_members_neither_is_blamed(kind):
    outputs, y = members(kind, 1000, noise=(0.5, 0.5))
    new = broken(members(kind, 400, 1, noise=(0.5, 0.5))[0], "m0", "shuffled", 100)
    live = blend(kind).fit(outputs, y).live()
    predict(live, new)
    assert statuses(live) == {"m0": "suspect", "m1": "suspect"}
    assert "no majority" in live.health()["m1"].reason


@pytest.mark.parametrize("fault", [lambda x: x + 15, lambda x: x * 1000, "shuffled"])
def test_when_most_members_change_the_rest_are_not_blamed(fault):
    new, _ = members("numbers", 1000, seed=9)
    for k in range(4):
        new = broken(new, f"m{k}", fault, ONSET, seed=k)
    live = fitted("numbers").live()
    live.predict(new)
    found = statuses(live)
    assert {found.get(f"m{k}", "healthy") for k in (4, 5, 6)} <= {"healthy", "suspect"}
    assert all(f"m{k}" in found for k in range(4))


def test_a_rows_last_answer_is_never_dropped():
    new = broken(members("numbers", 200, seed=1)[0], "m0", "shuffled", 0)
    live = fitted("numbers").live()
    live.predict(new)
    assert statuses(live) == {"m0": "excluded"}
    assert_allclose(live.predict({"m0": [60.0]}), 60, atol=1)


def test_changes_are_logged_and_a_plain_call_warns_once(caplog):
    new = broken(members("numbers", 200, seed=1)[0], "m2", "stuck", 100)
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.INFO, "consensa"):
        warnings.simplefilter("always")
        fitted("numbers").predict(rows(new, slice(100)))
        assert not caught and not caplog.records
        fitted("numbers").predict(new)
    assert [each.category for each in caught] == [consensa.CorrectionWarning]
    assert "'m2'" in str(caught[0].message) and caught[0].filename == __file__
    assert "'m2' is excluded" in caplog.text


def test_explain_gives_the_reason_on_each_row():
    new, _ = members("numbers", 6, seed=1)
    new["m1"][2], new["m3"][4] = np.nan, 1e9
    odd = fitted("numbers").explain(new).filter(share=0).select("row", "member", "reason").rows()
    assert odd == [(2, "m1", "it gave no answer"), (4, "m3", "its answer was an extreme outlier")]


@pytest.mark.parametrize("second", ["stuck", "shuffled"])
def test_a_second_fault_does_not_bring_the_first_culprit_back(second):
    new = broken(members("numbers", 1500, 1, noise=(0.5,) * 3)[0], "m1", "shuffled", 100)
    live = blend("numbers").fit(*members("numbers", 500, noise=(0.5,) * 3)).live()
    table = live.explain(broken(new, "m0", second, 700, seed=1))
    assert not table["share"].to_numpy().reshape(-1, 3)[130:, 1].any()


def test_a_member_that_starts_rounding_its_probabilities_is_left_out():
    (clean, truth), live = members("probabilities", ROWS, seed=1), fitted("probabilities").live()
    ours = predict(live, broken(clean, "m0", lambda p: np.eye(4)[p.argmax(1)], ONSET))
    assert loss(ours, truth) < 1.03 * loss(told("probabilities", clean, "m0"), truth)
