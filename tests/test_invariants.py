"""What holds for every method, on every kind of output."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import KINDS, blend, broken, loss, members, predict, rows, statuses, without
from sklearn.base import clone

import consensa

CASES = [
    (kind, name)
    for kind in KINDS
    for name, method in consensa.methods.NAMES.items()
    if kind != "numbers" or method.takes_numbers
]
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    kind, method = request.param
    return kind, method, blend(kind, method).fit(*members(kind, 1500))


def troubled(kind):
    """A stream with gaps, a fault that passes and one that can be repaired."""
    new, truth = members(kind, 500, seed=1)
    new = broken(broken(new, "m1", "shuffled", 50, 150), "m2", "silent", 20, 23)
    return broken(new, "m0", (lambda x: -x) if kind == "numbers" else "swapped", 250), truth


def test_healthy_results_equal_those_without_self_correction(case):
    kind, method, fitted = case
    plain = blend(kind, method, self_correct=False).fit(*members(kind, 1500))
    new, _ = members(kind, 2000, seed=2)
    assert_array_equal(predict(fitted, new), predict(plain, new))


def test_batches_make_no_difference(case):
    kind, _, fitted = case
    new, _ = troubled(kind)
    cuts = np.r_[0, np.sort(np.random.default_rng(0).choice(499, 60, replace=False)) + 1, 500]
    live = fitted.live()
    parts = [predict(live, rows(new, slice(a, b))) for a, b in zip(cuts, cuts[1:], strict=False)]
    assert_allclose(np.concatenate(parts), predict(fitted, new), rtol=1e-6, atol=1e-9)
    assert "m0" in statuses(live)


def test_a_restored_stream_goes_on_exactly(case, tmp_path):
    kind, _, fitted = case
    (new, truth), steady, restored = troubled(kind), fitted.live(), fitted.live()
    for start in range(0, 500, 65):
        batch, labels = rows(new, slice(start, start + 65)), truth[start : start + 65]
        assert_array_equal(predict(restored, batch), predict(steady, batch))
        steady.learn(batch, labels)
        restored.learn(batch, labels).save(tmp_path / "state")
        restored = consensa.load(tmp_path / "state")
    assert restored.health() == steady.health()


def test_copies_predict_alike(case, tmp_path):
    kind, _, fitted = case
    new, _ = troubled(kind)
    fitted.save(tmp_path / "blend")
    loaded = consensa.load(tmp_path / "blend")
    assert type(loaded) is type(fitted) and loaded.get_params() == fitted.get_params()
    for twin in (
        loaded,
        pickle.loads(pickle.dumps(fitted)),
        clone(fitted).fit(*members(kind, 1500)),
    ):
        assert_array_equal(predict(twin, new), predict(fitted, new))


def test_shares_add_up_and_absent_members_have_none(case):
    kind, _, fitted = case
    table = fitted.explain(troubled(kind)[0])
    shares = table["share"].to_numpy().reshape(500, 7)
    assert_allclose(shares.sum(1), 1)
    assert shares.min() >= 0 and not shares[20:23, 2].any() and not shares[80:150, 1].any()
    assert fitted.method_.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize(("out", "bound"), [(1, 1.01), (3, 1.03)])
def test_a_subset_is_nearly_as_good_as_a_refit(case, out, bound):
    kind, method, _ = case
    (outputs, y), (new, truth) = members(kind, 1500), members(kind, 3000, seed=3)
    fitted, ratios = blend(kind, method, self_correct=False).fit(outputs, y), []
    for first in (0, 2, 4):
        gone = [f"m{k}" for k in range(first, first + out)]
        refit = blend(kind, method, self_correct=False).fit(without(outputs, *gone), y)
        losses = [loss(predict(each, without(new, *gone)), truth) for each in (fitted, refit)]
        ratios.append(losses[0] / losses[1])
    assert np.mean(ratios) < bound


def test_any_pattern_of_gaps_gives_what_each_row_gives_alone(case):
    kind, method, _ = case
    rng, (outputs, y) = np.random.default_rng(4), members(kind, 400)
    gappy = {name: output.astype(float) for name, output in outputs.items()}
    for output in list(gappy.values())[1:]:
        output[rng.random(400) < 0.5] = np.nan
    fitted = blend(kind, method, self_correct=False).fit(gappy, y)
    together = predict(fitted, rows(gappy, slice(30)))
    alone = np.concatenate([predict(fitted, rows(gappy, [i])) for i in range(30)])
    assert np.isfinite(together).all()
    assert_allclose(together, alone, rtol=1e-6, atol=1e-9)
    if kind != "numbers":
        assert_allclose(together.sum(1), 1)


def test_rows_of_zero_weight_do_not_count(case):
    kind, method, _ = case
    (outputs, y), keep = members(kind, 600), np.arange(600) % 3 > 0
    weighted = blend(kind, method).fit(outputs, np.where(keep, y, y[::-1]), sample_weight=keep)
    dropped = blend(kind, method).fit(rows(outputs, keep), y[keep])
    assert_allclose(predict(weighted, outputs), predict(dropped, outputs), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("count", [1, 2])
def test_few_members_and_few_rows(case, count):
    kind, method, _ = case
    outputs, y = members(kind, 12, noise=(0.5, 0.5)[:count], classes=2)
    assert np.isfinite(predict(blend(kind, method).fit(outputs, y), outputs)).all()


def test_identical_and_constant_members(case):
    kind, method, _ = case
    outputs, y = members(kind, 200)
    first = outputs["m0"]
    for odd in ({"a": first, "b": first, "c": first}, outputs | {"flat": first[[0] * 200]}):
        assert np.isfinite(predict(blend(kind, method).fit(odd, y), odd)).all()


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_a_second_thread_changes_nothing(kind, monkeypatch):
    fitted, (new, _) = blend(kind).fit(*members(kind, 500)), members(kind, 90_000, seed=1)
    monkeypatch.setattr("consensa.engine.dense_pass.THREADED_VALUES", 0)
    new, results = broken(new, "m0", "shuffled", 9_000, 20_000), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(predict(fitted, new))
    assert_array_equal(*results)
    for output in new.values():
        output[89_000] = np.nan
    with pytest.raises(consensa.InputError, match="row 89000"):
        predict(fitted, new)
