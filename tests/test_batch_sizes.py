"""Long batches of numbers are read where they lie, and single rows skip the bookkeeping. Both must
give what batches of a middling size give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulate import KINDS, blend, broken, members, predict, rows, statuses

LONG = 400_000  # more than two spans
LATE = 380_000


def served(fitted, outputs, size, stop):
    live = fitted.live()
    parts = [predict(live, rows(outputs, slice(i, i + size))) for i in range(0, stop, size)]
    return np.concatenate(parts), live.health(), live.rows


def assert_same(found, expected):
    np.testing.assert_array_equal(found[0], expected[0])
    assert found[1:] == expected[1:]


@pytest.fixture(scope="module")
def fitted():
    return blend("numbers").fit(*members("numbers", 3_000))


@pytest.fixture(scope="module")
def new():
    return members("numbers", LONG, seed=1)[0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e9, -1e300])
@pytest.mark.parametrize("row", [0, LATE, LONG - 1])
def test_one_bad_value_in_a_long_batch_is_left_out(fitted, new, value, row):
    outputs = broken(new, "m0", lambda own: value, row, row + 1)
    found = served(fitted, outputs, LONG, LONG)
    assert_same(found, served(fitted, outputs, 2_000, LONG))
    assert abs(found[0][row] - new["m1"][row]) < 10


@pytest.mark.parametrize("fault", ["stuck", "shuffled", "silent", lambda own: 1.5 * own])
def test_a_fault_late_in_a_long_batch_is_found_on_the_same_row(fitted, new, fault):
    outputs = broken(new, "m0", fault, LATE)
    found = served(fitted, outputs, LONG, LONG)
    assert_same(found, served(fitted, outputs, 2_000, LONG))
    assert found[1]["m0"].status in ("excluded", "repaired")


def test_the_end_of_a_long_batch_counts_as_evidence_in_the_next(fitted, new):
    outputs = broken(rows(new, slice(10_000)), "m0", lambda own: own + 8, 4_997)
    found = served(fitted, outputs, 5_000, 10_000)
    assert_same(found, served(fitted, outputs, 1_000, 10_000))
    assert found[1]["m0"].status == "repaired" and found[1]["m0"].since < 5_000


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "store",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda given: dict(reversed(given.items())),
        lambda given: {name: read_only(own) for name, own in given.items()},
        lambda given: {name: own.repeat(2)[::2] for name, own in given.items()},
        lambda given: {name: own[::-1].copy()[::-1] for name, own in given.items()},
        lambda given: {name: own.astype(">f8") for name, own in given.items()},
        lambda given: np.column_stack(list(given.values())),
        lambda given: np.array(list(given.values())).T,
        lambda given: pd.DataFrame(given).iloc[:, ::-1],
    ],
)
def test_it_does_not_matter_how_a_long_batch_is_stored(fitted, new, store):
    outputs = rows(new, slice(5_003))
    expected = served(fitted, outputs, 1_000, 5_003)[0]
    np.testing.assert_array_equal(fitted.predict(store(outputs)), expected)


def test_a_long_batch_is_never_negative_where_no_member_or_label_is():
    rng = np.random.default_rng(0)
    y = rng.uniform(20, 30, 2_000)
    fitted = blend("numbers", self_correct=False).fit(
        {name: y + 10 + rng.normal(size=len(y)) for name in "abc"}, y
    )
    level = np.linspace(40, 0, 5_000)
    found = fitted.predict(dict.fromkeys("abc", level))
    assert found.min() == 0 and found[0] == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("classes", [2, 5, 17])
@pytest.mark.parametrize("row", [0, 1_500, 3_002])
@pytest.mark.parametrize(
    ("change", "reason"),
    [([np.nan, 0], "missing"), ([0, np.inf], "missing"), ([2, -2], "invalid"), ([0, 1], "invalid")],
)
def test_one_bad_row_among_exact_probabilities_is_left_out(classes, row, change, reason):
    outputs, _ = members("probabilities", 3_003, classes=classes)
    live = blend("probabilities", "mean", self_correct=False).fit(outputs).live()
    expected = np.mean([own[row] for name, own in outputs.items() if name != "m3"], 0)
    outputs["m3"][row, -2:] += change
    np.testing.assert_allclose(live.predict_proba(outputs)[row], expected, atol=1e-6)
    assert live.left_out()["m3"][reason] == 1
    watched = blend("probabilities").fit(*members("probabilities", 300, classes=classes)).live()
    watched.predict_proba(outputs)
    assert watched.left_out()["m3"][reason] == 1


@pytest.mark.parametrize("rows_at_once", [3, 5_000])
def test_two_classes_as_one_column_give_the_same_in_any_container(rows_at_once):
    outputs, y = members("probabilities", rows_at_once + 500, classes=2)
    fitted = blend("probabilities").fit(outputs, y)
    given = rows(outputs, slice(rows_at_once))
    expected = fitted.predict_proba(given)
    columns = {name: own[:, 1] for name, own in given.items()}
    series = {name: pd.Series(own) for name, own in columns.items()}
    frames = pd.DataFrame(columns).iloc[:, ::-1], pl.DataFrame(columns)
    for each in (columns, series, *frames, np.column_stack(list(columns.values()))):
        np.testing.assert_allclose(fitted.predict_proba(each), expected, atol=1e-4)
    np.testing.assert_array_equal(fitted.predict(given), expected.argmax(1))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("classes", [["a", "b", "c"], [3, 1, 2], [False, True]])
@pytest.mark.parametrize("odd", [None, "no idea"])
def test_a_short_frame_of_labels_is_read_as_a_mapping_is(library, classes, odd):
    outputs, y = members("labels", 500, classes=len(classes))
    outputs = {name: np.take(classes, own) for name, own in outputs.items()}
    fitted = blend("labels").fit(outputs, np.take(classes, y))
    given = {name: own[:2].tolist() for name, own in reversed(outputs.items())}
    for each in (given, given | {"m2": [odd, odd]}):
        first, second = fitted.live(), fitted.live()
        expected = first.predict_proba(each)
        np.testing.assert_array_equal(second.predict_proba(library.DataFrame(each)), expected)
        assert first.left_out() == second.left_out()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["stuck", "shuffled", "silent", "flaky"])
def test_single_rows_give_what_a_batch_gives(kind, fault):
    fitted = blend(kind).fit(*members(kind, 2_000))
    outputs = broken(members(kind, 900, seed=1)[0], "m0", fault, 300, 600)
    assert_same(served(fitted, outputs, 1, 900), served(fitted, outputs, 900, 900))
    live = fitted.live()
    predict(live, rows(outputs, slice(600)))
    assert "m0" in statuses(live)


@pytest.mark.parametrize("method", ["auto", "mean", "median", "trimmed", "vote", "confidence"])
def test_single_rows_of_many_classes_are_rounded_as_in_a_batch(method):
    outputs, y = members("probabilities", 600, classes=20)
    fitted = blend("probabilities", method).fit(outputs, y)
    outputs = rows(outputs, slice(60))
    assert_same(served(fitted, outputs, 1, 60), served(fitted, outputs, 60, 60))
