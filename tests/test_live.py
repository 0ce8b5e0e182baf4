"""Learning from labels, retiring and resetting, and sharing a live blend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import NOISE, blend, broken, loss, members, predict, rows, statuses, without

import consensa

LEARNERS = [("numbers", m) for m in ("auto", "consensus", "greedy", "best")] + [
    ("probabilities", m) for m in ("auto", "consensus", "confidence", "greedy", "best")
]
pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def serve(live, new, truth, size=50, late=1):
    """Predict each batch, and learn its labels `late` batches afterwards."""
    spans, outputs = [slice(i, i + size) for i in range(0, len(truth), size)], []
    for step, span in enumerate(spans):
        outputs.append(predict(live, rows(new, span)))
        if step >= late:
            live.learn(rows(new, spans[step - late]), truth[spans[step - late]])
    return np.concatenate(outputs)


@pytest.mark.parametrize(("kind", "method"), LEARNERS)
def test_weights_follow_drift(kind, method):
    noise = (0.3, 0.8, 1.5, 2.5)
    fitted = blend(kind, method, self_correct=False).fit(*members(kind, 1000, noise=noise))
    new, truth = members(kind, 3000, seed=1, noise=noise[::-1])
    before, live, last = fitted.method_.weights_.copy(), fitted.live(), slice(2000, None)
    ours = loss(serve(live, new, truth)[last], truth[last])
    assert ours < 0.85 * loss(predict(fitted, new)[last], truth[last])
    assert live.method_.weights_.argmax() == 3
    assert_array_equal(fitted.method_.weights_, before)


@pytest.mark.parametrize(("kind", "method"), LEARNERS)
def test_learning_costs_little_without_drift(kind, method):
    fitted, (new, truth) = blend(kind, method).fit(*members(kind, 2000)), members(kind, 2000, 1)
    assert loss(serve(fitted.live(), new, truth), truth) < 1.01 * loss(predict(fitted, new), truth)


@pytest.mark.parametrize(("kind", "method"), LEARNERS)
def test_how_labels_are_cut_or_padded_makes_no_difference(kind, method):
    fitted, (new, truth) = blend(kind, method).fit(*members(kind, 500)), members(kind, 150, 1)
    new, known = broken(new, "m1", "silent", 40, 60), np.arange(150) % 4 > 0
    whole, pieces = fitted.live().learn(rows(new, known), truth[known]), fitted.live()
    for start in range(0, 150, 7):
        span = slice(start, start + 7)
        pieces.learn(rows(new, span), np.where(known, truth, None)[span])
    assert whole.rows == pieces.rows == 0
    assert_allclose(predict(pieces, new), predict(whole, new), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "probabilities", "labels"])
def test_a_blend_fitted_without_labels_improves(kind):
    def skewed(seed):
        outputs, y = members(kind, 3000, seed)
        return outputs, y + 3 if kind == "numbers" else np.where(np.arange(3000) % 5, y, 0)

    fitted, (new, truth) = blend(kind).fit(skewed(0)[0]), skewed(1)
    assert loss(serve(fitted.live(), new, truth), truth) < 0.9 * loss(predict(fitted, new), truth)


@pytest.mark.parametrize("method", ["auto", "consensus", "greedy", "best"])
@pytest.mark.parametrize("self_correct", [True, False])
def test_an_outlier_does_not_ruin_the_weights(method, self_correct):
    fitted = blend("numbers", method, self_correct=self_correct).fit(*members("numbers", 1000))
    (batch, y), (new, truth) = members("numbers", 100, seed=1), members("numbers", 1000, seed=2)
    y[3], y[4], y[5], batch["m0"][8], batch["m1"][9] = 1e15, np.inf, np.nan, 1e200, np.nan
    live = fitted.live().learn(batch, y)
    assert loss(live.predict(new), truth) < 1.03 * loss(fitted.predict(new), truth)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("numbers", lambda x: x + 15), ("probabilities", "swapped"), ("labels", "swapped")],
)
@pytest.mark.parametrize("method", ["auto", "mean"])
def test_labels_overrule_a_majority_that_is_wrong_together(kind, fault, method):
    clean, truth = members(kind, 2000, seed=1, noise=NOISE[:5])
    new, last = clean, slice(1200, None)
    for name in ("m0", "m1", "m2"):
        new = broken(new, name, fault, 200)
    fitted = blend(kind, method).fit(*members(kind, 1500, noise=NOISE[:5]))
    live = fitted.live()
    ours = serve(live, new, truth)
    assert set(statuses(live)) == {"m0", "m1", "m2"}
    told = predict(fitted, without(clean, "m0", "m1", "m2"))
    assert loss(ours[last], truth[last]) < 1.05 * loss(told[last], truth[last])


def test_labels_settle_a_dispute_between_two():
    new, truth = members("numbers", 600, seed=1, noise=(0.5, 0.5))
    live = blend("numbers").fit(*members("numbers", 500, noise=(0.5, 0.5))).live()
    serve(live, broken(new, "m1", "shuffled", 100), truth)
    assert statuses(live) == {"m1": "excluded"}


@pytest.mark.parametrize("self_correct", [True, False])
def test_retire_and_reset(self_correct):
    fitted = blend("numbers", self_correct=self_correct).fit(*members("numbers", 500))
    (new, _), changes = members("numbers", 100, seed=1), []
    live = fitted.live(on_change=lambda name, health: changes.append((name, *health)))
    live.predict(new)
    live.retire("m0")
    assert_allclose(live.predict(new), fitted.predict(without(new, "m0")))
    live.reset("m0")
    assert_allclose(live.predict(new), fitted.predict(new))
    assert changes == [("m0", "excluded", "it was retired", 100), ("m0", "healthy", "", None)]
    with pytest.raises(consensa.InputError, match="'nobody' is unknown"):
        live.retire("nobody")
    with pytest.raises(consensa.InputError, match="last one"):
        for name in fitted.members_:
            live.retire(name)


def test_reset_drops_a_repair_at_once():
    fitted, (new, _) = blend("numbers").fit(*members("numbers", 500)), members("numbers", 100, 1)
    live = fitted.live()
    live.predict(broken(new, "m0", lambda x: x * 100, 0))
    assert statuses(live) == {"m0": "repaired"}
    assert_allclose(live.reset("m0").predict(new), fitted.predict(new))


def test_a_failed_call_changes_nothing(tmp_path):
    live = blend("probabilities").fit(*members("probabilities", 500)).live()
    new, truth = members("probabilities", 20_000, seed=1)
    new = broken(new, "m0", "shuffled", 0)
    for output in new.values():
        output[-1] = 7  # found only after many rows have been through
    live.save(tmp_path / "before")
    with pytest.raises(consensa.InputError, match="m0"):
        live.predict(new)
    with pytest.raises(consensa.InputError, match="y has"):
        live.learn(new, truth[:-1])
    live.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_failing_callback_is_logged_and_may_use_the_blend(caplog):
    def alert(name, health):
        live.retire(name)
        raise RuntimeError("pager is down")

    live = blend("numbers").fit(*members("numbers", 500)).live(on_change=alert)
    assert len(live.predict(broken(members("numbers", 99, 1)[0], "m0", "stuck", 0))) == 99
    assert live.retired == {"m0"} and "pager is down" in caplog.text


def test_threads_lose_nothing():
    fitted, (new, truth) = blend("numbers").fit(*members("numbers", 500)), members("numbers", 20, 1)
    shared, alone = fitted.live(), fitted.live()

    def request(live):
        live.predict(new)
        live.learn(new, truth)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(request, [shared] * 100))
    for _ in range(100):
        request(alone)
    assert shared.rows == 2000
    assert_allclose(shared.method_.weights_, alone.method_.weights_)


def test_state_does_not_grow(tmp_path):
    live, sizes = blend("numbers").fit(*members("numbers", 500)).live(), []
    for seed in range(12):
        new, truth = members("numbers", 1000, seed)
        serve(live, broken(new, "m1", "shuffled", 300, 600), truth, size=100)
        live.save(tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    assert max(sizes[6:]) < 1.05 * max(sizes[:6])


@pytest.mark.parametrize("late", [4, 20])
def test_labels_from_a_past_fault_do_no_harm(late):
    fitted, changes = blend("numbers").fit(*members("numbers", 1000)), []
    new, truth = members("numbers", 4000, seed=1)
    new = broken(new, "m0", lambda x: x + 15, 500, 2000)
    ours = serve(fitted.live(lambda name, h: changes.append(h.status)), new, truth, late=late)
    assert changes == ["suspect", "repaired", "suspect", "healthy"]
    for span in np.split(np.arange(4000), 8):
        assert loss(ours[span], truth[span]) < 1.02 * loss(fitted.predict(new)[span], truth[span])


def test_labels_bear_out_a_member_that_got_better():
    noise = (1.5,) * 5

    def shared_error(seed):
        outputs, y = members("numbers", 1500, seed, noise)
        error = 12 * np.random.default_rng(seed + 5).normal(size=1500)
        return outputs, y + error

    (new, truth), live = shared_error(1), blend("numbers").fit(shared_error(0)[0]).live()
    ours = serve(live, new | {"m0": truth}, truth)
    assert "m0" not in statuses(live) and loss(ours[-300:], truth[-300:]) < 6


@pytest.mark.parametrize("method", ["consensus", "greedy", "mean"])
def test_a_member_that_was_constant_at_fitting_can_come_good(method):
    (outputs, y), (new, truth) = members("numbers", 500), members("numbers", 1000, seed=1)
    fitted = blend("numbers", method).fit(outputs | {"m0": np.full(500, 50.0)}, y)
    live = fitted.live().reset("m0")
    assert loss(serve(live, new, truth), truth) < loss(fitted.predict(new), truth)
    assert statuses(live) == {}


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_only_the_proportions_of_large_weights_matter(kind):
    fitted = blend(kind, self_correct=False).fit(*members(kind, 500))
    new, truth = members(kind, 300, seed=1, noise=NOISE[::-1])
    weight = 1.0 + np.arange(300) % 3
    small, large, none = (fitted.live().learn(new, truth, w) for w in (weight, 1e4 * weight, None))
    assert_allclose(predict(small, new), predict(large, new), rtol=1e-4, atol=1e-6)
    assert not np.allclose(predict(small, new), predict(none, new), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_very_many_members_follow_drift_through_gaps_and_a_restart(kind, tmp_path):
    noise = np.geomspace(0.5, 60, 120)
    fitted = blend(kind, self_correct=False).fit(*members(kind, 1500, noise=noise, classes=2))
    new, truth = members(kind, 2000, seed=1, noise=noise[::-1], classes=2)
    past, last = slice(1500), slice(1500, None)
    live = fitted.live().learn(rows(broken(new, "m7", "silent", 100, 900), past), truth[past])
    live.reset("m3").save(tmp_path / "state")
    ours = predict(consensa.load(tmp_path / "state"), rows(new, last))
    assert_array_equal(ours, predict(live, rows(new, last)))
    assert loss(ours, truth[last]) < 0.95 * loss(predict(fitted, new)[last], truth[last])
