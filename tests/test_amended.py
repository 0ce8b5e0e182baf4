"""A fitted method gains and loses members."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from consensa import BlendClassifier, BlendRegressor
from consensa.losses import Loss
from consensa.methods.amended import Amended
from consensa.methods.examples import Batch
from consensa.panel.answers import Answers
from consensa.saving.methods import METHOD

KINDS = "numbers", "probabilities", "crowd"


class Stream:
    """Members' outputs as (rows, members, classes). The last member is far the best, or junk."""

    def __init__(self, kind, method="auto", junk=False, loss=Loss()):  # noqa: B008
        rng, self.crowd, self.loss = np.random.default_rng(0), kind == "crowd", loss
        members, self.classes = 60 if self.crowd else 4, 3 if kind == "probabilities" else 1
        signal = rng.normal(0, 2, (3000, 1, self.classes))
        noise = np.r_[np.full(members - 1, 2.0), 0.3][:, None]
        self.X = signal + noise * rng.normal(size=(3000, members, self.classes))
        self.y = (signal[:, 0] + 0.5 * rng.normal(size=(3000, self.classes)))[:, 0]
        if self.classes > 1:
            self.X = softmax(self.X, 2)
            self.y = (signal[:, 0] + rng.gumbel(size=(3000, 3))).argmax(1)
        if self.crowd:
            self.X[:, :-1][rng.random((3000, members - 1)).argsort(1) >= 3] = np.nan
        if junk:
            self.X[:, -1] = rng.permutation(self.X[:, -1])
        self.blend = self.fit(self.X[:1000, :-1], self.y[:1000], method)
        self.old = self.blend.method_
        self.new = Amended.of(self.old, self.classes, loss).with_member()

    def fit(self, X, y, method="auto"):
        if self.classes > 1:
            return BlendClassifier(method, self_correct=False).fit(X, y)
        options = {"loss": self.loss.name, "quantile": self.loss.quantile}
        return BlendRegressor(method, self_correct=False, **options).fit(X[..., 0], y)

    def read(self, method, X):
        block = np.ascontiguousarray(X.transpose(1, 2, 0), method.precision)
        return np.nan_to_num(block), ~np.isnan(block[:, 0])

    def predict(self, method, X):
        out = np.empty((len(X), self.classes), method.precision)
        if self.crowd:
            method.combine_answers(Answers.of(*self.read(method, X)), out)
        else:
            method.combine(*self.read(method, X), out)
        return out

    def taught(self, method, batches=7):
        method = copy.copy(method)
        for rows in np.array_split(np.arange(1000, 2010), batches):
            given = self.read(method, self.X[rows, : len(method.weights_)])
            labels = 1.0 * self.y[rows], np.ones(len(rows))
            if self.crowd:
                method.learn_answers(Answers.of(*given), *labels)
            else:
                method.learn(Batch(*given, *labels))
        return method

    def late_loss(self, method):
        out, y = self.predict(method, self.X[2010:, : len(method.weights_)]), self.y[2010:]
        if self.classes > 1:
            return -np.log(out[np.arange(len(y)), y]).mean()
        return self.loss(y, out[:, 0]).mean() ** (1 / self.loss.degree)


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(kind, Loss()) for kind in KINDS] + [("numbers", Loss("quantile", 0.9))],
)
def test_a_newcomer_counts_for_nothing_and_then_nearly_as_in_a_refit(kind, loss):
    s = Stream(kind, loss=loss)
    assert_array_equal(s.predict(s.new, s.X), s.predict(s.old, s.X[:, :-1]))
    taught = s.taught(s.new)
    assert s.new.weights_[-1] == 0 < 0.5 < taught.weights_[-1]
    assert s.late_loss(taught) < 1.04 * s.late_loss(s.fit(s.X[:2010], s.y[:2010]).method_)
    assert_allclose(s.predict(s.taught(s.new, 1), s.X), s.predict(taught, s.X), atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "mean"])
@pytest.mark.parametrize("kind", KINDS)
def test_junk_costs_nothing(kind, method):
    s = Stream(kind, method, junk=True)
    assert s.late_loss(s.taught(s.new)) <= s.late_loss(s.taught(s.old)) + 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_all_survives_saving(kind):
    s = Stream(kind)
    taught = s.taught(s.new)
    scope = {"members": len(taught.weights_), "classes": s.classes}
    assert_allclose(
        s.predict(METHOD.read(METHOD.write(taught), scope), s.X), s.predict(taught, s.X)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_newcomer_answers_where_nobody_else_does(kind):
    s = Stream(kind)
    X = s.X[:10].copy()
    X[:4, :-1] = np.nan
    assert_allclose(s.predict(s.new, X)[:4], X[:4, -1], 1e-6)
    given = s.read(s.new, X)
    if s.crowd:
        answers = Answers.of(*given)
        shares = np.zeros(given[1].shape)
        shares[answers.who, answers.rows] = s.new.answer_shares(answers)
    else:
        shares = s.new.shares(*given)
    assert_array_equal(shares[-1], np.arange(10) < 4)
    assert_allclose(shares.sum(0), 1)


def test_intervals_ignore_a_newcomer():
    s = Stream("numbers")
    intervals = s.blend.model_.intervals

    def bounds(intervals, X):
        prediction = s.predict(intervals.snapshot, X)[:, 0]
        return intervals.bounds(intervals.scales.of_block(*s.read(s.old, X), prediction), [90])

    more = intervals.with_member(s.new)
    assert_allclose(bounds(more, s.X), bounds(intervals, s.X[:, :-1]))


def test_wild_answers_and_labels_do_not_stop_a_newcomer_from_earning():
    s = Stream("numbers")
    clean = s.late_loss(s.taught(s.new))
    s.X[1003:2000:100, -1], s.y[1007:2000:200] = 1e200, -9999
    assert s.late_loss(s.taught(s.new)) < 1.1 * clean
