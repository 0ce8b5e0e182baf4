"""Faults that several members share: the blend mixes the hypotheses of who is sound."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import ks_2samp
from simulate import blend, broken, loss, members, predict, rows, statuses, without
from sklearn.metrics import log_loss

import consensa
from consensa.health import CAUSES, Health, Monitor, schedule
from consensa.health.shift import SAMPLING_NOISE, Profile

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
ONSET, ROWS = 200, 1000
AFTER = slice(ONSET + 30, None)
FAULTS = {
    "zeroed": lambda x: 0 * x,
    "rescaled": lambda x: 4 * x,
    "stale": lambda x: x[np.arange(len(x)) // 150 * 150],
    "from other rows": lambda x: x[::-1],
}


def pipeline(seed, hit=0, fault="zeroed"):
    """Five members read two features. For the first `hit` of them, the larger one goes wrong."""
    rng = np.random.default_rng(seed)
    large, small = rng.normal(3, 1, ROWS), rng.normal(0, 0.5, ROWS)
    wrong = np.r_[large[:ONSET], FAULTS[fault](large)[ONSET:]]
    outputs = {
        f"m{k}": (wrong if k < hit else large) + small + rng.normal(0, 0.1 + 0.02 * k, ROWS)
        for k in range(5)
    }
    return outputs, large + small + rng.normal(0, 0.2, ROWS)


@cache
def fitted(method="auto"):
    return blend("numbers", method).fit(*pipeline(0))


@pytest.mark.parametrize("hit", [2, 3, 4])
@pytest.mark.parametrize("fault", ["zeroed", "rescaled", "stale"])
def test_the_members_whose_outputs_stayed_put_are_followed(fault, hit):
    new, truth = pipeline(1, hit, fault)
    plain = np.mean(list(new.values()), 0)
    ours = fitted().predict(new)
    bound = 1.25 if (fault, hit) == ("stale", 4) else 0.8  # four that agree are hard to doubt
    assert loss(ours[AFTER], truth[AFTER]) < bound * loss(plain[AFTER], truth[AFTER])


def test_where_nothing_tells_two_camps_apart_explain_gives_the_mixture():
    new, _ = pipeline(1, 3, "from other rows")
    live = fitted("mean").live()
    ours = live.copy().predict(new)
    shares = live.explain(new)["share"].to_numpy().reshape(-1, 5)
    assert_allclose((shares * np.column_stack(list(new.values()))).sum(1), ours)
    assert 0.15 < shares[-1, 3:].sum() < 0.39  # the mean would give the smaller camp 0.4
    found = {(each.status, each.cause, each.in_use) for each in live.health().values()}
    assert found == {("suspect", "disputed", True)}
    assert abs(live.state.dispute() - ONSET) < 10


def test_in_a_dispute_a_row_is_answered_by_the_camps_that_have_an_answer():
    live = fitted("mean").live()
    live.predict(pipeline(1, 3, "from other rows")[0])
    assert_allclose(live.predict({"m3": [2.0], "m4": [3.0]}), 2.5)


def test_a_dispute_does_not_depend_on_batches_or_a_restart(tmp_path):
    new, _ = pipeline(1, 3, "from other rows")
    live, parts = fitted().live(), []
    for span in np.array_split(np.arange(ROWS), 13):
        parts.append(live.predict(rows(new, span)))
        live.save(tmp_path / "state")
        live = consensa.load(tmp_path / "state")
    assert_allclose(np.concatenate(parts), fitted().predict(new), rtol=1e-9)


def test_a_dispute_ends_with_the_fault():
    live, (clean, _) = fitted().live(), pipeline(2)
    live.predict(pipeline(1, 3, "from other rows")[0])
    live.predict(pipeline(3)[0])
    assert statuses(live) == {}
    assert_array_equal(live.predict(clean), fitted().predict(clean))


def test_labels_settle_a_dispute_for_the_smaller_camp():
    new, truth = pipeline(1, 3, "from other rows")
    live = fitted("mean").live()
    live.predict(new)
    live.learn(rows(new, slice(-200, None)), truth[-200:])
    causes = [each.cause for each in live.health().values()]
    assert causes == ["inaccurate"] * 3 + [None] * 2


def test_intervals_widen_in_a_dispute():
    new, truth = pipeline(1, 3, "from other rows")
    low, high = fitted().predict_interval(new, level=90).T
    assert np.mean((high - low)[AFTER]) > 2 * np.mean((high - low)[:ONSET])
    assert np.mean(((low <= truth) & (truth <= high))[AFTER]) > 0.85


def test_intervals_are_given_when_a_review_falls_on_a_batchs_last_row():
    new, _ = pipeline(1, 3, "from other rows")
    live = fitted().live()
    live.predict(rows(new, slice(ONSET)))
    parts = [live.predict_interval(rows(new, [i]), level=90) for i in range(ONSET, ONSET + 40)]
    whole = fitted().predict_interval(new, level=90)
    assert_allclose(np.vstack(parts), whole[ONSET : ONSET + 40], rtol=1e-6)


def test_a_value_that_is_left_out_in_a_dispute_has_a_reason():
    new, _ = pipeline(1, 3, "from other rows")
    new["m1"][900], new["m4"][950] = np.nan, 1e9
    table = fitted("mean").explain(new).filter(share=0)
    odd = table.filter(table["row"] > 300).select("row", "member", "reason").rows()
    assert odd == [
        (900, "m1", "it gave no answer"),
        (950, "m4", "its answer was an extreme outlier"),
    ]


def test_biases_that_wander_slowly_are_no_faults():
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = rng.normal(100, 10, 4000)
        X = y[:, None] + rng.normal(0, 2, (4000, 5)) + rng.normal(0, 0.05, (4000, 5)).cumsum(0)
        on, off = (blend("numbers", self_correct=flag).fit(X[:1000]) for flag in (True, False))
        ratios.append(loss(on.predict(X[1000:]), y[1000:]) / loss(off.predict(X[1000:]), y[1000:]))
    assert np.mean(ratios) < 1.03


def test_members_that_extrapolate_a_turn_differently_stay_in_use_on_smooth_rows():
    rng = np.random.default_rng(10)
    size, ahead = np.repeat(np.geomspace(10, 2e4, 50), 4), np.tile([1, 2, 3, 4], 50)

    def season(start, growth, weeks):
        level = np.outer(start * np.exp(growth * np.arange(1, weeks + 1)), size).ravel()
        step = np.tile(growth * ahead, weeks)
        X = level[:, None] * np.exp(np.outer(step, np.linspace(0, 1.4, 8)))
        X *= rng.lognormal(0, 0.1, X.shape)
        return X, level * np.exp(step) * rng.lognormal(0, 0.15, len(level))

    rising, (new, truth) = season(0.3, 0.15, 10), season(1.3, -0.2, 17)
    on, off = (blend("numbers", self_correct=flag).fit(*rising) for flag in (True, False))
    assert np.mean(abs(on.predict(new) / truth - 1)) < 1.05 * np.mean(
        abs(off.predict(new) / truth - 1)
    )


def test_the_best_members_losing_part_of_a_feature_is_no_trend():
    def sample(rng, count):
        large = rng.normal(0, 1, count)
        y = large + rng.normal(3, 0.5, count)
        return y[:, None] + rng.normal(size=(count, 10)) * np.linspace(0.1, 0.5, 10), y, large

    for rng in map(np.random.default_rng, range(8, 12)):
        on = blend("numbers").fit(*sample(rng, 1000)[:2])
        X, y, large = sample(rng, 1500)
        X[ONSET:, :4] -= large[ONSET:, None] * rng.uniform(0.5, 1, 4)
        assert np.std(on.predict(X) - y) < np.std(X.mean(1) - y)


def test_a_step_within_the_range_of_the_errors_is_no_drift():
    def sample(seed):
        outputs, y = members("numbers", 1000, seed, noise=(0.6,) * 5)
        return outputs, y + np.random.default_rng(seed + 5).normal(0, 4, 1000)

    live = blend("numbers").fit(*sample(0)).live()
    live.predict(broken(sample(1)[0], "m0", lambda x: x + 7, ONSET))
    assert statuses(live) in ({"m0": "excluded"}, {"m0": "repaired"})


def test_a_fault_on_the_first_rows_of_a_sorted_stream_gets_no_share():
    rng = np.random.default_rng(0)
    size = np.tile(np.geomspace(5, 5e4, 60), 20)
    X = size[:, None] * rng.lognormal(0, 0.1, (1200, 5))
    new = X * np.where(size[:, None] < 50, [10, 1, 1, 1, 1], 1)
    shares = blend("numbers", "mean").fit(X).explain(new)["share"].to_numpy().reshape(-1, 5)
    assert not shares[3:, 0].any()


def votes(seed, rates):
    """Four voters on two classes: good, fair, poor, and one that seldom says 1."""
    rng = np.random.default_rng(seed)
    y = rng.random(len(rates)) < rates
    hits, false_alarms = [0.95, 0.8, 0.55, 0.05], [0.04, 0.07, 0.05, 0.01]
    chances = np.where(y, np.c_[hits], np.c_[false_alarms])
    return {f"m{k}": (rng.random(len(y)) < p) * 1 for k, p in enumerate(chances)}, y * 1


@pytest.mark.parametrize("mixes", [[0.5], [0.25, 0.75, 0.3, 0.7], [0.8]], ids=str)
def test_the_best_of_four_voters_answers_for_other_rows(mixes):
    rates = np.repeat(mixes, 2000 // len(mixes))
    on, (new, truth) = blend("labels").fit(*votes(0, np.full(2000, 0.5))), votes(1, rates)
    calm, live = on.live(), on.live()
    calm.predict(new)
    assert statuses(calm) == {}
    ours = live.predict(broken(new, "m0", "shuffled", 0))
    assert statuses(live) == {"m0": "excluded"}
    assert np.mean(ours == truth) > np.mean(on.predict(without(new, "m0")) == truth) - 0.03


def test_the_shift_of_numbers_is_kolmogorovs_distance_less_its_noise():
    rng = np.random.default_rng(0)
    then = rng.normal(size=(3, 1, 2000))
    now = rng.normal([[[0]], [[0.8]], [[0]]], [[[1]], [[1]], [[0.3]]], (3, 1, 250))
    shift = Profile.fit(then, np.ones((3, 2000), bool)).shift(now, np.ones((3, 250), bool))
    exact = np.array([ks_2samp(a[0], b[0]).statistic for a, b in zip(then, now, strict=True)])
    assert_allclose(shift.level, (exact - SAMPLING_NOISE / 250**0.5).clip(0), atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_member_that_is_always_certain_is_not_the_only_one_unmoved_by_drift(seed):
    """On harder rows all members part, and only the calibrated ones become less confident."""
    rng = np.random.default_rng(seed)

    def sample(spread, noise):
        risk = rng.normal(0, spread, 2000)
        said = expit(risk[:, None] + rng.normal(0, noise, (2000, 5)))
        said[:, 4] = np.where(risk + rng.normal(0, 2, 2000) > 0, 0.999, 0.001)
        return np.stack([1 - said, said], 2), (risk + rng.logistic(size=2000) > 0) * 1

    live, (new, truth) = consensa.BlendClassifier().fit(*sample(8, 0.3)).live(), sample(1, 1.2)
    ours = live.predict_proba(new)
    assert sum(each.in_use for each in live.health().values()) >= 3
    assert log_loss(truth, ours) < 1.05 * log_loss(truth, new.mean(1))


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
@pytest.mark.parametrize("seed", range(3))
def test_a_member_that_replays_old_answers_is_not_followed_when_traffic_moves(kind, seed):
    """The new rows lie further from zero, which shows in every member but the first."""
    rng = np.random.default_rng(seed)

    def sample(centre):
        risk = rng.normal(centre, 2, 2000)
        said = risk[:, None] + rng.normal(0, 0.4, (2000, 5))
        if kind == "numbers":
            return said, risk + rng.normal(0, 0.4, 2000)
        return expit(np.stack([-said, said], 2)), (risk + rng.logistic(size=2000) > 0) * 1

    (old, labels), (new, truth) = sample(0), sample(1.8 if kind == "numbers" else 2.5)
    new[:, 0] = old[:, 0]
    if kind == "numbers":
        live = consensa.BlendRegressor().fit(old, labels).live()
        ratio = np.linalg.norm(live.predict(new) - truth) / np.linalg.norm(new.mean(1) - truth)
    else:
        live = consensa.BlendClassifier().fit(old, labels).live()
        ratio = log_loss(truth, live.predict_proba(new)) / log_loss(truth, new.mean(1))
    assert ratio < 1
    assert all(each.in_use for each in list(live.health().values())[1:])


def test_a_change_in_the_mix_of_classes_is_no_shift_of_confidence():
    def sample(seed, rate):
        rng = np.random.default_rng(seed)
        second = np.where(rng.random(2000) < rate, *rng.uniform([0.5, 0], [0.7, 0.1], (2000, 2)).T)
        return np.stack([1 - second, second])[None], np.ones((1, 2000), bool)

    shift = Profile.fit(*sample(0, 0.2)).shift(*sample(1, 0.8))
    assert shift.level[0] < 0.04 and shift.mix[0] == pytest.approx(0.6, abs=0.04)


def test_reviews_are_bounded_however_often_members_break(monkeypatch):
    noise = np.linspace(0.4, 1, 30)
    live = blend("numbers").fit(*members("numbers", 300, noise=noise)).live()
    new, _ = members("numbers", 2400, seed=1, noise=noise)
    for turn, start in enumerate(range(0, 2400, 30)):
        new = broken(new, f"m{turn % 30}", "noisy", start, start + 30, seed=turn)
    held, review = [], Monitor._review
    monkeypatch.setattr(Monitor, "_review", lambda monitor: held.append(review(monitor)))
    predict(live, new)
    assert schedule.BURST < len(held) <= schedule.BURST + 1 + 2400 / (schedule.ROWS_PER_REVIEW * 30)


@pytest.mark.parametrize(
    ("fault", "cause", "in_use"),
    [
        ("silent", "silent", False),
        ("stuck", "stuck", False),
        ("shuffled", "disagrees", False),
        (lambda x: x * 1000, "transformed", True),
    ],
)
def test_health_says_why_and_whether_a_member_counts(fault, cause, in_use):
    live = fitted().live().retire("m4")
    live.predict(broken(pipeline(1)[0], "m0", fault, ONSET))
    health = live.health()
    assert (health["m0"].cause, health["m0"].in_use) == (cause, in_use) and cause in CAUSES
    assert (health["m4"].cause, health["m4"].in_use) == ("retired", False)
    assert (health["m1"].cause, health["m1"].in_use) == (None, True)
    assert tuple(health["m1"]) == Health() == ("healthy", "", None)


def test_a_crowd_does_not_learn_from_a_worker_that_is_out():
    def crowd(seed):
        rng = np.random.default_rng(seed)
        y = rng.normal(50, 10, 2000)
        X = y[:, None] + rng.normal(size=(2000, 40))
        return np.where(rng.random(X.shape).argsort(1) < 4, X, np.nan), y

    live, (X, y) = consensa.BlendRegressor().fit(*crowd(0)).live(), crowd(1)
    X[:, 0] += 8
    live.predict(X)
    assert statuses(live) == {"0": "excluded"}
    unseen = live.copy().learn(np.where(np.arange(40) == 0, np.nan, X), y)
    assert_allclose(live.learn(X, y).method_.weights_, unseen.method_.weights_)


def test_without_self_correction_no_fitting_row_is_saved(tmp_path):
    blend("numbers", self_correct=False).fit(*members("numbers", 313)).save(tmp_path / "model")
    saved = np.load(tmp_path / "model")
    assert not [name for name in saved.files if 313 in getattr(saved[name], "shape", ())]
    assert consensa.load(tmp_path / "model").predict(members("numbers", 3)[0]).shape == (3,)


@pytest.mark.parametrize("seed", range(3))
def test_a_group_of_weak_voters_on_the_wrong_rows_is_noticed(seed):
    """Voters that often err are not much further apart when they are unrelated."""
    rng = np.random.default_rng(seed)
    y = rng.integers(6, size=2000)
    right = rng.random((2000, 9)) < np.linspace(0.75, 0.5, 9)
    votes = np.where(right, y[:, None], (y[:, None] + rng.integers(1, 6, right.shape)) % 6)
    new = votes[600:].copy()
    new[ONSET:, :3] = new[ONSET - 1 : -1, :3]
    on, off = (consensa.BlendClassifier(self_correct=each) for each in (True, False))
    errors = [
        np.mean(each.fit(votes[:600], y[:600]).predict(new)[600:] != y[1200:]) for each in (on, off)
    ]
    assert errors[0] < 0.75 * errors[1]


def test_a_dispute_is_measured_by_the_answers_that_were_served():
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    outputs = y[:, None] + rng.normal(0, [0.1, 0.1, 0.4, 0.4], (3000, 4))
    live = consensa.BlendRegressor().fit(outputs[:1000], y[:1000]).live()
    outputs[:, :2] = np.roll(outputs[:, :2], 1, 0)
    served = live.predict(outputs[1000:])
    assert live.status().status == "shifted"
    measured = live.learn(outputs[-500:], y[-500:]).performance()["measured"][0]
    assert measured == pytest.approx(np.abs(served - y[1000:])[-500:].mean(), rel=0.05)
