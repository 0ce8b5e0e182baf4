"""An ensemble at work: members that fail, `explain`, `save` and `live`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_digits, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import consensa
from consensa import CorrectionWarning, EnsembleClassifier, EnsembleRegressor, InputError

ALL_X, ALL_Y = make_friedman1(1200, n_features=5, noise=0.5, random_state=0)
X, Y, NEW, NEW_Y = ALL_X[:800], ALL_Y[:800], ALL_X[800:], ALL_Y[800:]


class Service(RegressorMixin, BaseEstimator):
    """A good model whose answers pass through `fault`, once that is set."""

    fault = None
    calls = 0

    def fit(self, X, y):
        self.inner_ = SVR(C=10).fit(X, y)
        return self

    def predict(self, X):
        self.calls += 1
        output = self.inner_.predict(np.asarray(X))
        return self.fault(output) if self.fault else output


def raising(error):
    def fault(output):
        raise error

    return fault


@pytest.fixture(scope="module")
def stored():
    members = [
        ("service", Service()),
        ("ridge", Ridge()),
        ("knn", KNeighborsRegressor()),
        ("tree", DecisionTreeRegressor(min_samples_leaf=5, random_state=0)),
    ]
    return pickle.dumps(EnsembleRegressor(members, cv=3).fit(X, Y))


@pytest.fixture
def model(stored):
    return pickle.loads(stored)


def outputs_of(model, rows, without=()):
    members = model.named_estimators_.items()
    return {name: member.predict(rows) for name, member in members if name not in without}


def blend_alone(model, outputs):
    """The blend, given one row at a time."""
    with warnings.catch_warnings(action="ignore", category=CorrectionWarning):
        rows = zip(*outputs.values(), strict=True)
        return [
            model.blend_.predict(dict(zip(outputs, np.c_[list(row)], strict=True)))[0]
            for row in rows
        ]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (raising(TimeoutError("no reply")), "TimeoutError: no reply"),
        (raising(ValueError("bad request")), "ValueError: bad request"),
        (lambda output: output * np.nan, ""),
        (lambda output: output[:-1], "shape"),
    ],
)
def test_the_rest_answer_for_a_failing_member_and_it_is_reported(model, fault, reason):
    model.named_estimators_["service"].fault = fault
    with pytest.warns(CorrectionWarning, match=f"'service'.*{reason}") as caught:
        got = model.predict(NEW[:40])
    assert len(caught) == 1
    assert_allclose(got, blend_alone(model, outputs_of(model, NEW[:40], ["service"])), rtol=1e-6)
    lines = model.explain(NEW[:40]).filter(pl.col("member") == "service")
    assert lines["share"].to_list() == [0] * 40
    assert all(text and reason in text for text in lines["reason"])


@pytest.mark.parametrize(("error", "calls"), [(TimeoutError(), 1), (ValueError(), 17)])
def test_a_member_that_is_down_is_not_asked_about_every_row(model, error, calls):
    service = model.named_estimators_["service"]
    service.fault = raising(error)
    with pytest.warns(CorrectionWarning):
        model.predict(NEW)
    assert service.calls == calls


def test_the_search_for_refused_rows_is_bounded(model):
    class Picky:
        calls = 0

        def predict(self, rows):
            self.calls += 1
            if (rows[:, 0] > 0.5).any():
                raise ValueError("out of range")
            return np.full(len(rows), 14.0)

    model.named_estimators_["service"] = picky = Picky()
    with pytest.warns(CorrectionWarning, match="out of range"):
        assert np.isfinite(model.predict(np.tile(NEW, (25, 1)))).all()
    assert picky.calls <= 100


@pytest.mark.parametrize(("bad", "value", "most_calls"), [(3, 9.0, 60), (60, np.nan, 20)])
def test_refused_rows_are_found_whatever_the_library_raises(model, bad, value, most_calls):
    class Picky:
        calls = 0

        def predict(self, rows):
            self.calls += 1
            if not (rows[:, 0] < 2).all():
                raise Exception("bad value")  # as CatBoost and LightGBM do
            return np.full(len(rows), 14.0)

    rows = NEW.copy()
    refused = np.sort(np.random.default_rng(0).choice(len(rows), bad, replace=False))
    rows[refused, 0] = value
    model.named_estimators_["service"] = picky = Picky()
    lines = model.explain(rows).filter(pl.col("reason").str.contains("bad value"))
    assert lines["row"].to_list() == refused.tolist()
    assert picky.calls <= most_calls


def test_if_all_raise_the_error_surfaces(model):
    with pytest.raises(ValueError, match="has 3 features") as caught:
        model.predict(NEW[:, :3])
    assert all(name in "".join(caught.value.__notes__) for name in model.members_)


def test_a_row_that_members_refuse_costs_the_other_rows_nothing(model):
    holed = NEW.copy()
    holed[[0, 1, 257], 2] = np.nan  # only the tree takes NaN
    with pytest.warns(
        CorrectionWarning, match="'ridge': it raised ValueError: Input X contains NaN"
    ):
        got = model.predict(holed)
    whole = ~np.isnan(holed[:, 2])
    assert_allclose(got[whole], model.predict(NEW[whole]))
    assert_allclose(
        got[~whole], blend_alone(model, {"tree": model.estimators_[3].predict(holed[~whole])})
    )


def test_a_row_that_all_refuse_is_missing_on_request():
    labels = np.where(Y > 14, "high", "low")
    members = [("soft", LogisticRegression()), ("hard", RidgeClassifier())]
    model = EnsembleClassifier(members, on_empty="missing").fit(X, labels)
    holed = NEW[:9].copy()
    holed[4, 0] = np.nan
    expected = model.predict(NEW[:9]).tolist()
    expected[4] = None
    with pytest.warns(CorrectionWarning):
        assert model.predict(holed).tolist() == expected


def test_a_wild_value_never_reaches_the_output(model):
    calm = model.predict(NEW)
    model.named_estimators_["service"].fault = lambda out: np.where(np.arange(400) == 7, 1e9, out)
    with pytest.warns(CorrectionWarning, match="'service'"):
        got = model.predict(NEW)
    assert abs(got[7] - NEW_Y[7]) < 10
    assert_array_equal(np.delete(got, 7), np.delete(calm, 7))


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_each_row_stands_alone_even_when_a_member_is_broken(model):
    model.named_estimators_["service"].fault = lambda output: output + 6
    whole = model.predict(NEW)
    assert_allclose(model.predict(NEW[::-1])[::-1], whole)
    assert_allclose([model.predict(row[None])[0] for row in NEW[-10:]], whole[-10:])
    shares = model.explain(NEW).filter(pl.col("row") == 399)["share"]
    assert_allclose(model.explain(NEW[-1:])["share"], shares)


def test_partial_dependence_finds_the_linear_term(model):
    curve = partial_dependence(model, NEW[:100], [3], grid_resolution=3)
    assert np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0] == pytest.approx(
        10, abs=1
    )


def test_tables_follow_the_kind_of_frame():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = EnsembleRegressor(cv=2).fit(frame, Y)
    for lines in (model.explain(frame[:5]), model.live().explain(frame[:5])):
        assert isinstance(lines, pd.DataFrame)
        assert lines.columns.tolist() == ["row", "member", "share", "status", "reason"]
        assert_allclose(lines.groupby("row")["share"].sum(), np.ones(5), rtol=1e-5)
    assert isinstance(model.performance(frame, Y), pd.DataFrame)
    with pytest.raises(InputError, match="index"):
        model.performance(frame, pd.Series(Y)[::-1])


@pytest.mark.parametrize("call", ["predict", "explain", "save", "report"])
def test_an_unfitted_ensemble_says_so(call):
    with pytest.raises(NotFittedError):
        getattr(EnsembleRegressor(), call)(X)


def test_save_writes_the_blend(model, tmp_path):
    model.save(tmp_path / "model.consensa")
    blend = consensa.load(tmp_path / "model.consensa")
    assert_array_equal(blend.predict(outputs_of(model, NEW)), model.live().predict(NEW))


def test_live_excludes_a_broken_member_where_predict_cannot(model):
    changes = []
    live = model.live(on_change=lambda name, health: changes.append((name, health.status)))
    live.predict(NEW[:100])
    model.named_estimators_["service"].fault = np.random.default_rng(0).permutation
    got = live.predict(NEW[100:])
    assert live.health()["service"].status == "excluded"
    assert changes[-1] == ("service", "excluded")
    with warnings.catch_warnings(action="ignore", category=CorrectionWarning):
        alone = model.predict(NEW[100:])
    assert np.std(got - NEW_Y[100:]) < 0.8 * np.std(alone - NEW_Y[100:])


def test_live_logs_what_a_member_raises_once(model, caplog):
    live = model.live()
    model.named_estimators_["service"].fault = raising(TimeoutError("no reply"))
    for batch in np.split(NEW, 4):
        assert np.isfinite(live.predict(batch)).all()
    assert caplog.text.count("'service': it raised TimeoutError: no reply") == 1
    assert live.health()["service"].status != "healthy"
    assert "no reply" in live.health()["service"].reason


def test_live_learns_as_the_blend_does(model):
    live, blend = model.live(), model.blend_.live()
    live.learn(NEW[:200], NEW_Y[:200] + 3)
    blend.learn(outputs_of(model, NEW[:200]), NEW_Y[:200] + 3)
    got = live.predict(NEW[200:])
    assert_array_equal(got, blend.predict(outputs_of(model, NEW[200:])))
    assert np.mean(got - model.predict(NEW[200:])) > 0.5


def test_a_retired_member_is_not_called_until_it_is_reset(model):
    live, service = model.live(), model.named_estimators_["service"]
    live.retire("service")
    live.predict(NEW)
    assert service.calls == 0
    live.reset("service")
    assert_allclose(live.predict(NEW[:20]), model.predict(NEW[:20]))


def test_reset_swaps_in_a_retrained_member(model):
    live = model.live()
    model.named_estimators_["service"].fault = np.zeros_like
    live.predict(NEW[:200])
    assert live.health()["service"].status == "excluded"
    retrained = SVR(C=10).fit(ALL_X[:1000], ALL_Y[:1000])
    live.reset("service", retrained)
    assert model.named_estimators_["service"] is retrained
    assert_allclose(live.predict(NEW[200:]), model.predict(NEW[200:]))
    assert live.health()["service"].status == "healthy"


@pytest.mark.parametrize(
    ("name", "member", "message"),
    [
        ("service", SVR(), "not fitted"),
        ("service", GaussianNB().fit(X, Y > 14), "is a classifier"),
        ("servise", Ridge().fit(X, Y), "servise"),
    ],
)
def test_a_bad_swap_changes_nothing(model, name, member, message):
    before = dict(model.named_estimators_)
    with pytest.raises(InputError, match=message):
        model.live().reset(name, member)
    assert model.named_estimators_ == before


def test_a_saved_stream_resumes_exactly(model, stored, tmp_path):
    restarted = pickle.loads(stored)
    for each in (model, restarted):
        each.named_estimators_["service"].fault = lambda output: output * 3
    live = model.live()
    live.predict(NEW[:150])
    live.learn(NEW[:50], NEW_Y[:50])
    live.save(tmp_path / "state.consensa")
    state = consensa.load(tmp_path / "state.consensa")
    resumed = restarted.live(state=state)
    assert_array_equal(resumed.predict(NEW[150:]), live.predict(NEW[150:]))
    assert resumed.health() == live.health()
    assert state.rows == 150


def test_the_state_of_another_ensemble_is_refused(model):
    with pytest.raises(InputError, match="members.*service"):
        model.live(state=EnsembleRegressor(cv=2).fit(X, Y).blend_.live())
    with pytest.raises(InputError, match=r"consensa\.load"):
        model.live(state="state.consensa")
    other = EnsembleClassifier(cv=2).fit(X, Y > 14)
    with pytest.raises(InputError, match="classes"):
        EnsembleClassifier(cv=2).fit(X, np.where(Y > 14, "a", "b")).live(state=other.blend_.live())


def test_its_own_training_rows_raise_no_alarm():
    """There, members that memorise are far better than they were out of fold."""
    rows, labels = load_digits(return_X_y=True)
    members = [
        ("tree", DecisionTreeClassifier(random_state=0)),
        ("knn", KNeighborsClassifier(1)),
        ("bayes", GaussianNB()),
        ("ridge", RidgeClassifier()),
    ]
    model = EnsembleClassifier(members, cv=3).fit(rows, labels)
    live = model.live()
    assert set(live.explain(rows)["status"]) <= {"healthy", "suspect"}
    assert np.mean(live.predict(rows) == labels) > 0.99
    assert live.predict_proba(rows[:3]).shape == (3, 10)
