"""Disagreement is not a fault, and a majority can be wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from simulate import KINDS, blend, broken, loss, members, predict, rows, statuses

import consensa

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
FIVE = (0.5,) * 5
VERDICTS = {"excluded", "repaired"}


def watched(fitted):
    """A live blend, and every status that it announces."""
    seen = set()
    return fitted.live(lambda name, health: seen.add(health.status)), seen


def both(kind, *past):
    return [blend(kind, self_correct=flag).fit(*past) for flag in (True, False)]


def fraud(count, seed, wave=0.0):
    """Rare fraud that every member sees, and a wave of it that only m0 sees."""
    rng = np.random.default_rng(seed)
    old = rng.random(count) < 0.03
    new = (rng.random(count) < wave) & ~old
    scores = 8 * old - 6 + rng.normal(size=count) + rng.normal(size=(4, count))
    scores[0] += 10 * new
    return {f"m{k}": expit(each) for k, each in enumerate(scores)}, (old | new).astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_a_wave_that_one_member_catches_is_kept(seed):
    on, off = both("probabilities", *fraud(4000, seed))
    new, truth = fraud(3000, seed + 10, wave=0.1)
    live = on.live()
    assert loss(predict(live, new), truth) < 1.03 * loss(predict(off, new), truth)
    assert statuses(live) == {"m0": "suspect"}
    live.learn(new, truth)
    assert statuses(live) == {}


def test_a_member_that_stops_seeing_what_the_others_see_is_no_wave():
    live = blend("probabilities").fit(*fraud(4000, 0)).live()
    new, _ = fraud(3000, 1)
    predict(live, new | {"m0": expit(np.random.default_rng(2).normal(-3, 3, 3000))})
    assert statuses(live) == {"m0": "excluded"}


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_a_member_that_moves_towards_the_truth_is_kept(kind):
    def sample(seed):
        outputs, y = members(kind, 2000, seed, noise=(0.2,) * 5)
        return outputs, y + np.random.default_rng(seed + 9).normal(0, 5, 2000) * (kind == "numbers")

    on, off = both(kind, *sample(0))
    new, truth = sample(1)
    new["m0"] = (new["m0"] + (truth if kind == "numbers" else np.eye(4)[truth.astype(int)])) / 2
    truth = truth if kind == "numbers" else truth.astype(int)
    live = on.live()
    assert loss(predict(live, new), truth) < 1.02 * loss(predict(off, new), truth)
    assert statuses(live) == {"m0": "suspect"}


@pytest.mark.parametrize("change", [0, 0.001, 3.6, 1000])
def test_a_majority_that_jumps_to_a_constant_or_a_multiple_is_not_followed(change):
    fitted = blend("numbers").fit(*members("numbers", 1000, noise=FIVE))
    clean, truth = members("numbers", 1000, seed=1, noise=FIVE)
    new = clean
    for name in ("m0", "m1", "m2"):
        new = broken(new, name, lambda x: x * change, 200)
    live = fitted.live()
    told = fitted.predict({name: clean[name] for name in ("m3", "m4")})
    assert loss(live.predict(new)[230:], truth[230:]) < 1.05 * loss(told[230:], truth[230:])
    assert statuses(live) == dict.fromkeys(["m0", "m1", "m2"], "repaired" if change else "excluded")


@pytest.mark.parametrize("following", [2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_members_that_follow_a_surge_are_only_suspect(following, seed):
    on, off = both("numbers", *members("numbers", 1000, noise=FIVE))
    new, truth = members("numbers", 1500, seed + 1, noise=FIVE)
    surge = np.exp((np.arange(1500) - 200).clip(0, 600) / 400)
    new |= {f"m{k}": new[f"m{k}"] * surge for k in range(following)}
    live = on.live()
    assert loss(live.predict(new), truth * surge) < 1.03 * loss(off.predict(new), truth * surge)
    assert set(statuses(live).values()) == {"suspect"}


def test_a_slow_drift_is_never_repaired():
    live, seen = watched(blend("numbers").fit(*members("numbers", 1000)))
    new, _ = members("numbers", 3000, seed=1)
    live.predict(broken(new, "m0", lambda x: x + np.minimum(np.arange(len(x)), 1000) / 40, 200))
    assert "repaired" not in seen and statuses(live) == {"m0": "excluded"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("requests", [1, 5])
def test_repeated_requests_are_one_piece_of_evidence(kind, requests):
    if kind == "labels" and requests > 1:
        return  # labels are often alike on different requests, so only runs can be told
    fitted = blend(kind).fit(*members(kind, 1000))
    new, _ = members(kind, 1000, seed=1)
    values = np.array([np.reshape(each, (1000, -1)) for each in new.values()], float)
    hardest = np.argsort(-((values[0] - values.mean(0)) ** 2).sum(1))
    for first in range(4):
        live, seen = watched(fitted)
        predict(live, rows(new, np.tile(hardest[first : first + requests], 300 // requests)))
        assert not seen & VERDICTS


def test_a_model_that_starts_to_give_one_label_is_found_among_three():
    def sample(count, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=count)
        right = rng.random((2, count)) < [[0.85], [0.8]]
        timid = y * (rng.random(count) < 0.1)
        return {
            "m0": np.where(right[0], y, 1 - y),
            "m1": np.where(right[1], y, 1 - y),
            "m2": timid,
        }, y

    live = blend("labels").fit(*sample(500, 0)).live()
    live.predict(broken(sample(250, 1)[0], "m0", np.zeros_like, 100))
    assert statuses(live) == {"m0": "excluded"}


def test_a_member_whose_probabilities_go_flat_is_excluded():
    live = blend("probabilities").fit(*members("probabilities", 1000)).live()
    new, _ = members("probabilities", 300, seed=1)
    predict(live, broken(new, "m0", lambda p: softmax(0.01 * np.log(p), 1), 100))
    assert statuses(live) == {"m0": "excluded"}


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_percentages_are_repaired_until_they_end(columns):
    def sample(seed):
        outputs, y = members("probabilities", 1000, seed, classes=max(columns, 2))
        return {name: p[:, 1] if columns == 1 else p for name, p in outputs.items()}, y

    fitted = blend("probabilities").fit(*sample(0))
    new, _ = sample(1)
    live = fitted.live()
    ours = predict(live, broken(new, "m0", lambda p: 100 * p, 100))
    assert live.health()["m0"] == ("repaired", "it gives percentages", 100)
    assert_allclose(ours[150:], predict(fitted, new)[150:], atol=1e-4)
    assert live.left_out()["m0"]["invalid"] <= 20
    assert_allclose(predict(live, new)[100:], predict(fitted, new)[100:], atol=1e-4)
    assert statuses(live) == {}


@pytest.mark.parametrize(("share", "status"), [(1, "excluded"), (0.4, "suspect"), (0.01, None)])
def test_invalid_answers_count_towards_a_fault(share, status):
    fitted = blend("probabilities", trusted=["m0"]).fit(*members("probabilities", 1000))
    new, _ = members("probabilities", 500, seed=1)
    hit = np.random.default_rng(0).random((500, 1)) < share
    live = fitted.live()
    ours = predict(live, new | {"m0": np.where(hit, -1, new["m0"])})
    assert statuses(live).get("m0") == status and set(statuses(live)) <= {"m0"}
    assert live.health()["m0"].cause == (status and "invalid")
    assert_allclose(ours, predict(fitted, new | {"m0": np.where(hit, np.nan, new["m0"])}))


def test_a_fault_on_small_rows_is_seen_at_their_size():
    rng = np.random.default_rng(0)
    size = rng.choice(np.geomspace(1, 1e5, 50), 2000)
    X = size[:, None] * rng.lognormal(0, 0.1, (2000, 5))
    live = blend("numbers", "mean").fit(X[:1000]).live()
    X[:, 0] *= np.where(size < 20, 10, 1)
    assert np.abs(live.predict(X[1000:]) / size[1000:] - 1).max() < 0.3


@pytest.mark.parametrize("right", [True, False])
def test_spikes_are_kept_only_if_labels_bear_them_out(right):
    outputs, y = members("numbers", 3000)
    spikes = 1000.0 * (np.arange(3000) % 100 == 7)
    outputs["m0"] = outputs["m0"] + spikes
    fitted = blend("numbers", "mean").fit(outputs, y + right * spikes)
    assert_allclose((fitted.predict(outputs) - y)[7::100], right * 1000 / 7, atol=15)


def test_a_table_of_counts_is_as_normal_as_its_rows():
    outputs, y = members("labels", 5000, noise=FIVE[:4], classes=2)
    table, counts = np.unique(np.c_[(*outputs.values(), y)], axis=0, return_counts=True)
    live, seen = watched(blend("labels").fit(table[:, :-1], table[:, -1], sample_weight=counts))
    live.predict(np.c_[tuple(outputs.values())])
    assert not seen


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_stream_holds_no_labels(kind, tmp_path):
    """Two labels that change places, on rows with the same outputs, change no saved row."""
    outputs, y = members(kind, 300)
    first, second = 0, int(np.argmax(y != y[0]))
    for output in outputs.values():
        output[second] = output[first]
    swapped = y.copy()
    swapped[[first, second]] = y[[second, first]]
    for name, labels in (("a", y), ("b", swapped)):
        live = blend(kind, "mean").fit(outputs, labels).live()
        predict(live, broken(outputs, "m0", "shuffled", 100))
        live.learn(outputs, labels).save(tmp_path / name)
    a, b = np.load(tmp_path / "a"), np.load(tmp_path / "b")
    for name in set(a.files) - {"header.json"}:
        if 300 in a[name].shape:
            assert_array_equal(a[name], b[name])


def test_how_labels_are_cut_makes_no_difference_after_a_fault():
    fitted = blend("numbers").fit(*members("numbers", 500))
    new, truth = members("numbers", 200, seed=1)
    new = broken(new, "m0", lambda x: 100 * x, 150)
    whole = fitted.live()
    whole.predict(new)
    pieces = whole.copy()
    for span in np.array_split(np.arange(200), 9):
        pieces.learn(rows(new, span), truth[span])
    assert_allclose(pieces.predict(new), whole.learn(new, truth).predict(new), rtol=1e-6)


def test_batches_and_saving_make_no_difference_in_trouble(tmp_path):
    fitted = blend("probabilities").fit(*fraud(2000, 0))
    new, _ = fraud(900, 1, wave=0.1)
    new = broken(broken(new, "m1", lambda p: 100 * p, 100, 400), "m2", "stuck", 500, 600)
    new = rows(broken(new, "m3", lambda p: expit(-logit(p)), 700), np.r_[:300, [300] * 50, 300:900])
    live, parts = fitted.live(), []
    for span in np.array_split(np.arange(950), 41):
        parts.append(predict(live, rows(new, span)))
        live.save(tmp_path / "state")
        live = consensa.load(tmp_path / "state")
    assert_allclose(np.concatenate(parts), predict(fitted, new), rtol=1e-6, atol=1e-9)
