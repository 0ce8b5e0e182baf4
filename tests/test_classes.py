"""`auto` and `consensus` for classes, beside the plain vote and mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, softmax
from simulate import loss, members, rows
from sklearn.linear_model import LogisticRegression

import consensa
from consensa import BlendClassifier

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
FOR_CLASSES = [name for name in consensa.methods.NAMES if name != "trimmed"]


def voters(rng, y, accuracies, classes):
    wrong = (y[:, None] + rng.integers(1, classes, (len(y), len(accuracies)))) % classes
    return np.where(rng.random(wrong.shape) < accuracies, y[:, None], wrong).astype(float)


def rules(rng, y, count, classes):
    """Each names one class or abstains."""
    says = np.arange(count) % classes
    rates = rng.uniform(0.1, 0.5, count) * np.where(y[:, None] == says, 1, rng.random(count) / 4)
    return np.where(rng.random(rates.shape) < rates, says, np.nan)


def lopsided(shape, seed, size=2000):
    """Votes on classes of very different sizes, the truth, and the number of classes."""
    rng = np.random.default_rng(seed)
    classes = 2 + seed % 3
    y = rng.choice(classes, size, p=softmax(-rng.uniform(0.3, 1.2) * np.arange(classes)))
    if shape == "rules":
        X = rules(rng, y, 12 + 12 * seed, classes)
    elif shape == "rules and models":
        X = np.c_[rules(rng, y, 8, classes), voters(rng, y, [0.7, 0.75], classes)]
    elif shape == "clique":
        rumour = voters(rng, y, [0.6], classes)[:, 0].astype(int)
        X = np.c_[voters(rng, y, [0.78] * 6, classes), voters(rng, rumour, [0.92] * 4, classes)]
    else:
        X = voters(rng, y, rng.uniform(0.55, 0.95, 60), classes)
        X[rng.random(X.shape).argsort(1) >= 3] = np.nan
    answered = ~np.isnan(X).all(1)
    return X[answered], y[answered], classes


def tally(X, classes):
    return (X[..., None] == np.arange(classes)).sum(1)


def error(scores, y):
    """Ties are broken at random, on average."""
    top = scores >= scores.max(1, keepdims=True) - 1e-9
    return 1 - np.mean(top[np.arange(len(y)), y] / top.sum(1))


SHAPES = ["rules", "rules and models", "clique", "crowd"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_without_labels_it_keeps_up_with_the_vote_and_is_honest(shape, seed):
    X, y, classes = lopsided(shape, seed)
    p = BlendClassifier().fit(X).predict_proba(X)
    assert error(p, y) < error(tally(X, classes), y) + 0.02
    sure = p.max(1) > 0.95
    assert (p.argmax(1) != y)[sure].sum() <= 0.05 * sure.sum() + 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_with_labels_it_keeps_up_with_stacking(shape, seed):
    X, y, classes = lopsided(shape, seed, 3000)
    hot = (X[..., None] == np.arange(classes)).reshape(len(y), -1)
    stack = LogisticRegression().fit(hot[:1200], y[:1200]).predict_proba(hot[1200:])
    fitted = BlendClassifier().fit(X[:1200], y[:1200])
    assert loss(fitted.predict_proba(X[1200:]), y[1200:]) < 1.05 * loss(stack, y[1200:])
    assert fitted.method_.choice_.plain_rule == "vote" and fitted.method_.choice_.gain > 0


@pytest.mark.parametrize("shape", ["rules", "crowd"])
@pytest.mark.parametrize("method", FOR_CLASSES)
def test_every_method_keeps_every_class_on_sparse_votes(method, shape):
    X, y, classes = lopsided(shape, 1, 800)
    p = BlendClassifier(method).fit(X, y).predict_proba(X)
    assert (p >= 0).all()
    assert_allclose(p.sum(1), 1)
    assert len(np.unique(p.argmax(1))) == classes
    assert error(p, y) < 0.8 * (1 - np.bincount(y).max() / len(y))


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("method", FOR_CLASSES)
def test_the_order_of_the_classes_does_not_matter(method, labelled):
    if not labelled and consensa.methods.NAMES[method].needs_labels:
        return
    X, y, _ = lopsided("rules and models", 0, 600)
    p, swapped = (
        BlendClassifier(method).fit(votes, truth if labelled else None).predict_proba(votes)
        for votes, truth in ((X, y), (1 - X, 1 - y))
    )
    assert_allclose(p, swapped[:, ::-1], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_members_that_err_together_do_not_outvote_the_rest(seed):
    X, y, classes = lopsided("clique", seed)
    naive = BlendClassifier(consensa.methods.Consensus(safeguards=False)).fit(X).predict_proba(X)
    plain = min(error(naive, y), error(tally(X, classes), y))
    assert error(BlendClassifier().fit(X).predict_proba(X), y) < 0.5 * plain


@pytest.mark.parametrize("hard", [True, False])
def test_a_hundred_labels_find_the_better_of_sixty_members(hard):
    """Fifty weak members share much of their noise, so their mean stays weak."""
    ratios = []
    for rng in map(np.random.default_rng, range(4)):
        y = rng.integers(2, size=2100)
        noise = rng.normal(size=(2100, 60)) + np.outer(rng.normal(size=2100), np.arange(60) >= 10)
        odds = np.outer(2 * y - 1, np.where(np.arange(60) < 10, 0.9, 0.5)) + noise
        X = (odds > 0).astype(float) if hard else expit(odds)
        blend = BlendClassifier(self_correct=False).fit(X[:100], y[:100])
        plain = np.mean((X[100:].mean(1) > 0.5) != y[100:])
        ratios.append(error(blend.predict_proba(X[100:]), y[100:]) / plain)
        assert blend.method_.weights_[:10].sum() > 0.6
    assert np.mean(ratios) < 0.15


def test_tiny_chances_do_not_set_the_weights():
    """Members that differ only in how tiny their tiny chances are, are equally good."""
    rng = np.random.default_rng(0)
    odds = 12 * np.eye(6)[rng.integers(6, size=1500)] + 4 * rng.normal(size=(1500, 6))
    P = softmax(odds[:, None] + rng.normal(size=(1500, 5, 6)), 2)
    P[:, 0] = np.where(P[:, 0] < 1e-5, P[:, 0] * 10 ** rng.uniform(-6, 0, (1500, 6)), P[:, 0])
    assert_allclose(BlendClassifier().fit(P).method_.weights_, 0.2, atol=0.03)


def test_a_crowd_keeps_its_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.1
    alarms = np.where(np.arange(80) % 3, 0.02, 0.5)
    X = (rng.random((4000, 80)) < np.where(y[:, None], 0.65, alarms)).astype(float)
    X[rng.random(X.shape).argsort(1) >= 3] = np.nan
    ours, vote = (BlendClassifier(method).fit(X).predict(X) for method in ("auto", "vote"))
    assert (ours * y).sum() / (ours.sum() + y.sum()) > (vote * y).sum() / (vote.sum() + y.sum())


@pytest.mark.parametrize("kind", ["crowd", "clique", "probabilities"])
@pytest.mark.parametrize("others", [0, 0.03])
def test_control_items_of_one_class_do_not_move_the_base_rate(kind, others):
    X, y = members(kind, 3000) if kind == "probabilities" else lopsided(kind, 1, 3000)[:2]
    known = np.random.default_rng(5).random(len(y)) < np.where(y == 1, 0.6, others)
    p = BlendClassifier().fit(X, np.where(known, y, np.nan)).predict_proba(X)
    assert p[:, 1].mean() == pytest.approx(np.mean(y == 1), abs=0.07)


def selective(rng, size):
    """The first member answers on nearly all rows of class 1, and on few of the others."""
    y = rng.integers(2, size=size)
    X = voters(rng, y, [0.6, 0.7, 0.7], 2)
    X[rng.random(size) < np.where(y, 0.1, 0.9), 0] = np.nan
    return X, y


@pytest.mark.parametrize("kind", ["labels", "probabilities"])
@pytest.mark.parametrize("how", ["retired", "not asked"])
def test_silence_is_evidence_unless_the_member_is_out(kind, how):
    X, y = selective(np.random.default_rng(0), 4000)
    X = X if kind == "labels" else 0.2 + 0.6 * X
    fitted = BlendClassifier(self_correct=False).fit(X[:2000], y[:2000])
    assert fitted.score(X[2000:], y[2000:]) > 0.88
    silent = np.c_[np.full(2000, np.nan), X[2000:, 1:]]
    assert fitted.predict_proba(silent)[:, 1].mean() < 0.2
    if how == "retired":
        p = fitted.live().retire("0").predict_proba(silent)
    else:
        p = fitted.live().run(silent, asked=~np.isnan(silent.T))[0].output
    alone = BlendClassifier().fit(X[:2000, 1:], y[:2000]).predict_proba(X[2000:, 1:])
    assert loss(p, y[2000:]) < 1.05 * loss(alone, y[2000:])


def test_a_retired_rule_in_a_crowd_has_not_abstained():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = voters(rng, y, [0.7] * 40, 2)
    X[rng.random(X.shape).argsort(1) >= 2] = np.nan
    X = np.c_[np.where(rng.random(4000) < np.where(y, 0.8, 0.1), 1.0, np.nan), X]
    fitted = BlendClassifier(self_correct=False).fit(X, y)
    assert fitted.live().retire("0").predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.07)
    X[:, 0] = np.nan
    assert fitted.predict_proba(X)[:, 1].mean() < 0.3


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("method", ["auto", "consensus", "mean", "median"])
def test_tiny_chances_stay_tiny(method, labelled):
    rng = np.random.default_rng(0)
    odds = rng.normal(-1, 2, 3000)
    P = expit(odds[:, None] + rng.normal(0, 0.3, (3000, 4)))
    y = (rng.random(3000) < expit(odds)).astype(int)
    fitted = BlendClassifier(method).fit(P, y if labelled else None)
    chances = np.array([1e-5, 1e-7, 1e-10])
    found = fitted.predict_proba(np.tile(chances[:, None], 4))[:, 1]
    assert (np.abs(np.log(found / chances)) < np.log(2)).all()


def test_no_member_has_a_veto():
    outputs, _ = members("probabilities", 1000, classes=2, noise=(0.5,) * 5)
    row = {name: np.array([[0.02, 0.98]]) for name in outputs} | {"m0": np.array([[1.0, 0.0]])}
    assert BlendClassifier().fit(outputs).predict(row)[0] == 1


@pytest.mark.parametrize("size", [50, 200])
def test_it_comes_close_to_a_member_that_is_far_ahead(size):
    ratios = []
    for seed in range(5):
        outputs, y = members("probabilities", size + 2000, seed, noise=(0.3, 8, 8, 8, 8), classes=3)
        logs = np.log(outputs["m0"])
        fit = minimize_scalar(
            lambda t, z=logs[:size], y=y[:size]: loss(softmax(t * z, 1), y), bounds=(0.2, 5)
        )
        blend = BlendClassifier().fit(rows(outputs, slice(size)), y[:size])
        ours = blend.predict_proba(rows(outputs, slice(size, None)))
        ratios.append(loss(ours, y[size:]) / loss(softmax(fit.x * logs[size:], 1), y[size:]))
    assert np.mean(ratios) < 1.03


@pytest.mark.parametrize("order", ["as drawn", "by class"])
def test_where_the_mean_is_right_it_stays_with_the_mean(order):
    """The truth follows one member, drawn anew for each row."""
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.full(3, 0.2), (3400, 4))
    y = (P.mean(1).cumsum(1) < rng.random((3400, 1))).sum(1).clip(0, 2)
    fit = np.arange(400) if order == "as drawn" else np.argsort(y[:400], kind="stable")
    outputs = {str(k): P[:, k] for k in range(4)}
    blend = BlendClassifier(self_correct=False).fit(rows(outputs, fit), y[fit])
    assert loss(blend.predict_proba(outputs)[400:], y[400:]) < 1.01 * loss(P[400:].mean(1), y[400:])
    live = blend.live().learn(rows(outputs, slice(400, 2400)), y[400:2400])
    assert loss(live.predict_proba(outputs)[2400:], y[2400:]) < 1.01 * loss(
        P[2400:].mean(1), y[2400:]
    )
    assert blend.method_.choice_.plain_rule == "mean" and abs(blend.method_.choice_.gain) < 0.02


def test_a_table_of_counts_fits_as_its_rows_do():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=10_000)
    X = voters(rng, y, [0.9, 0.6, 0.75], 2)
    X[0, 0] = np.nan  # weights are counts if the least is 1
    table, counts = np.unique(np.c_[np.nan_to_num(X, nan=-1), y], axis=0, return_counts=True)
    table[table < 0] = np.nan
    counted = BlendClassifier(self_correct=False).fit(table[:, :3], table[:, 3], counts)
    repeated = BlendClassifier(self_correct=False).fit(X, y)
    assert_allclose(counted.predict_proba(X[1:]), repeated.predict_proba(X[1:]), atol=0.02)


def fraud(rng, size, rate=0.02):
    y = (rng.random(size) < rate).astype(int)
    signal = 2 * y[:, None] + 0.9 * rng.normal(size=(size, 1)) + 0.44 * rng.normal(size=(size, 3))
    return expit(2 * signal - 2 + logit(0.02)), y


def base_rate_after(rate, labelled_shares, weighed=False):
    """The mean probability after a stream with labels on these shares of each class."""
    rng = np.random.default_rng(0)
    live = BlendClassifier().fit(*fraud(rng, 6000)).live()
    P, y = fraud(rng, 12_000, rate)
    share = np.take(labelled_shares, y)
    known = rng.random(len(y)) < share
    for batch in np.split(np.arange(8000), 16):
        live.predict_proba(P[batch])
        batch = batch[known[batch]]
        live.learn(P[batch], y[batch], 1 / share[batch] if weighed else None)
    return live.predict_proba(P[8000:])[:, 1].mean()


@pytest.mark.parametrize("shares", [(0, 1), (0.1, 1), (1, 0)])
def test_labels_selected_by_class_leave_the_base_rate(shares):
    assert base_rate_after(0.02, shares) == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize(
    ("shares", "weighed"), [((1, 1), False), ((0.3, 0.3), False), ((0.1, 1), True)]
)
def test_a_real_change_in_the_base_rate_is_followed(shares, weighed):
    assert base_rate_after(0.1, shares, weighed) == pytest.approx(0.1, rel=0.25)


def test_a_saved_stream_remembers_which_rows_got_labels(tmp_path):
    rng = np.random.default_rng(0)
    live = BlendClassifier().fit(*fraud(rng, 2000)).live()
    P, y = fraud(rng, 3000)
    live.predict(P)
    live.save(tmp_path / "state")
    resumed = consensa.load(tmp_path / "state")
    found = [each.learn(P[y == 1], y[y == 1]).predict_proba(P) for each in (live, resumed)]
    assert_array_equal(*found)
    assert found[0][:, 1].mean() < 0.03
