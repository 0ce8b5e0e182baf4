"""Folds, groups, and the weights and keywords that are cut to each fold."""

import warnings

import numpy as np
import pandas as pd
import pytest
from ensemble_cases import WEIGHTS, XR, YR, Spy, X, Y, assert_same_blend, classifiers, regressors
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from consensa import BlendRegressor, EnsembleClassifier, EnsembleRegressor, InputError


@pytest.fixture
def spied():
    Spy.calls.clear()
    return Spy.calls


@pytest.mark.parametrize("rare_rows", [1, 2])
def test_a_class_with_fewer_rows_than_folds(rare_rows):
    rows = slice(50 - rare_rows, None)  # the rare class sorts first, so its absence shifts columns
    members = [("linear", LogisticRegression()), ("knn", KNeighborsClassifier(3))]
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = EnsembleClassifier(members).fit(X[rows], Y[rows])
    assert model.predict_proba(X[50:]).shape == (100, 3)
    assert model.score(X[50:], Y[50:]) > 0.9


def test_a_fold_that_leaves_one_class_to_train_on():
    rows = slice(49, 100)
    model = EnsembleClassifier([("linear", LogisticRegression())]).fit(X[rows], Y[rows])
    assert model.classes_.tolist() == ["setosa", "versicolor"]
    assert set(model.predict(X[50:100])) == {"versicolor"}


def test_every_class_has_fewer_rows_than_folds():
    rows = [0, 1, 2, 50, 51, 52, 100, 101, 102]
    model = EnsembleClassifier([("linear", LogisticRegression())], cv=10).fit(X[rows], Y[rows])
    assert model.score(X[rows], Y[rows]) > 0.8


def test_groups_never_straddle_a_fold(spied):
    groups = np.arange(len(YR)) % 11
    EnsembleRegressor([("spy", Spy())]).fit(np.c_[groups, XR], YR, groups=groups)
    assert len(spied) == 5
    assert all(not seen & asked for seen, asked, _ in spied)


def test_groups_also_hold_for_classes():
    """Each group has a random label, which a nearest neighbour can only know through a leak."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    rows, labels = rng.normal(size=(60, 4))[groups], rng.integers(2, size=60)[groups]
    model = EnsembleClassifier([("knn", KNeighborsClassifier(1)), ("bayes", GaussianNB())])
    model.set_params(method="best")
    assert model.fit(rows, labels).method_.weights_.tolist() == [1, 0]
    assert model.fit(rows, labels, groups=groups).method_.weights_.tolist() == [0, 1]


@pytest.mark.parametrize("piped", [False, True])
def test_groups_arrive_through_grid_search_with_metadata_routing(spied, piped):
    groups = np.arange(len(YR)) % 12
    model, grid = EnsembleRegressor([("spy", Spy())], cv=3), {"method": ["mean"]}
    if piped:
        model, grid = make_pipeline(model), {"ensembleregressor__method": ["mean"]}
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, grid, cv=GroupKFold(2), error_score="raise")
        search.fit(np.c_[groups, XR], YR, groups=groups)
    assert len(spied) == 2 * (3 + 1) + 3
    assert all(not seen & asked for seen, asked, _ in spied)


def test_time_series_split_blends_the_rows_that_have_predictions():
    cv = TimeSeriesSplit(4)
    model = EnsembleRegressor(regressors(), cv=cv, self_correct=False).fit(XR, YR)
    folds = list(cv.split(XR))
    held_out = {
        name: np.concatenate([member.fit(XR[a], YR[a]).predict(XR[b]) for a, b in folds])
        for name, member in regressors()
    }
    reference = BlendRegressor(self_correct=False).fit(held_out, YR[folds[0][1][0] :])
    assert_same_blend(model, reference, XR)


def test_time_series_split_whose_first_fold_has_one_class():
    order = np.r_[0:30, np.random.default_rng(0).permutation(np.arange(30, 150))]
    model = EnsembleClassifier(classifiers(), cv=TimeSeriesSplit(5)).fit(X[order], Y[order])
    assert model.score(X, Y) > 0.9


def test_repeated_folds_use_every_prediction_at_a_part_of_the_weight():
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    model = EnsembleRegressor(regressors(), cv=cv, self_correct=False).fit(XR, YR)
    folds = list(cv.split(XR))
    held_out = {
        name: np.concatenate(
            [cross_val_predict(member, XR, YR, cv=part) for part in (folds[:3], folds[3:])]
        )
        for name, member in regressors()
    }
    halves = np.full(2 * len(YR), 0.5)
    reference = BlendRegressor(self_correct=False).fit(held_out, np.tile(YR, 2), halves)
    assert_same_blend(model, reference, XR)


@pytest.mark.parametrize("routing", [False, True])
def test_sample_weight_reaches_the_blend_and_the_members_that_take_it(routing):
    members = [
        ("piped", make_pipeline(MinMaxScaler(), make_pipeline(Ridge()))),
        ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
        ("knn", KNeighborsRegressor()),
        ("piped_knn", make_pipeline(MinMaxScaler(), KNeighborsRegressor())),
    ]
    cv = KFold(3)
    with config_context(enable_metadata_routing=routing), pytest.warns(UserWarning) as caught:
        model = EnsembleRegressor(members, cv=cv, self_correct=False)
        model.fit(XR, YR, sample_weight=pd.Series(WEIGHTS, index=np.arange(len(YR))[::-1]))
    assert len(caught) == 1
    assert "without it: 'knn', 'piped_knn'." in str(caught[0].message)
    params = {
        "piped": {"pipeline__ridge__sample_weight": WEIGHTS},
        "tree": {"sample_weight": WEIGHTS},
    }
    held_out = {
        name: cross_val_predict(member, XR, YR, cv=cv, params=params.get(name))
        for name, member in members
    }
    assert_same_blend(model, BlendRegressor(self_correct=False).fit(held_out, YR, WEIGHTS), XR)
    weighted = members[0][1].fit(XR, YR, **params["piped"])
    assert_allclose(model.estimators_[0].predict(XR), weighted.predict(XR))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
        TransformedTargetRegressor(Ridge()),
        VotingRegressor([("ridge", Ridge())]),
        AdaBoostRegressor(n_estimators=2, random_state=0),
        EnsembleRegressor([("ridge", Ridge())], cv=2),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_sample_weight_goes_through_wrappers(wrapper, routing):
    expected = clone(wrapper).fit(XR, YR, sample_weight=WEIGHTS).predict(XR)
    with config_context(enable_metadata_routing=routing):
        model = EnsembleRegressor([("member", wrapper)], cv=2).fit(XR, YR, sample_weight=WEIGHTS)
    assert_allclose(model.estimators_[0].predict(XR), expected)


def test_a_members_own_routing_requests_are_kept():
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        members = [
            ("piped", make_pipeline(scaler, Ridge().set_fit_request(sample_weight=True))),
            ("declines", Ridge().set_fit_request(sample_weight=False)),
        ]
        with pytest.warns(UserWarning, match="without it: 'declines'"):
            model = EnsembleRegressor(members).fit(XR, YR, sample_weight=WEIGHTS)
    assert_allclose(model.estimators_[0][0].mean_, np.average(XR, axis=0, weights=WEIGHTS))
    assert_allclose(model.estimators_[1].coef_, Ridge().fit(XR, YR).coef_)


def test_a_keyword_for_one_member_is_cut_to_each_fold(spied):
    ids = np.arange(len(YR))
    EnsembleRegressor([("spy", Spy()), *regressors()]).fit(np.c_[ids, XR], YR, spy__note=ids)
    assert [set(note) == seen for seen, _, note in spied] == [True] * 5


@pytest.mark.parametrize("options", [{"method": "vote"}, {"method": "?"}])
def test_a_bad_method_is_refused_before_any_member_is_trained(spied, options):
    with pytest.raises(InputError, match=r"vote|\?"):
        EnsembleRegressor([("spy", Spy())], **options).fit(XR, YR)
    assert not spied
