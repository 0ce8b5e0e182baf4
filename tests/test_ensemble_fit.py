"""Fitting an ensemble: folds, kinds of members and of X, weights, and scikit-learn's tools."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import AdaBoostRegressor, HistGradientBoostingClassifier, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from consensa import (
    BlendClassifier,
    BlendRegressor,
    EnsembleClassifier,
    EnsembleRegressor,
    InputError,
)

X, CODES = load_iris(return_X_y=True)
X = StandardScaler().fit_transform(X)
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]
XR, YR = load_diabetes(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(YR))


def classifiers():
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    return [("linear", LogisticRegression()), ("bayes", GaussianNB()), ("tree", tree)]


def regressors():
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    return [("ridge", Ridge(alpha=0.1)), ("tree", tree)]


def assert_same_blend(model, reference, X):
    call = "predict_proba" if hasattr(model, "classes_") else "predict"
    outputs = {name: getattr(member, call)(X) for name, member in model.named_estimators_.items()}
    assert_allclose(getattr(model, call)(X), getattr(reference, call)(outputs), rtol=1e-6)


class Reversed(ClassifierMixin, BaseEstimator):
    """Lists its classes from last to first."""

    def fit(self, X, y):
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_ = self.inner_.classes_[::-1]
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)[:, ::-1]

    def predict(self, X):
        return self.inner_.predict(X)


class Spy(RegressorMixin, BaseEstimator):
    """Records the first column of what it is fitted on, and of what it then predicts."""

    calls = []

    def fit(self, X, y, note=None):
        self.seen_, self.note_, self.mean_ = set(X[:, 0]), note, np.mean(y)
        return self

    def predict(self, X):
        Spy.calls.append((self.seen_, set(X[:, 0]), self.note_))
        return self.mean_ + X[:, 1]


@pytest.fixture
def spied():
    Spy.calls.clear()
    return Spy.calls


def test_string_labels_and_a_blend_on_shuffled_stratified_out_of_fold_probabilities():
    model = EnsembleClassifier(classifiers(), self_correct=False, random_state=3).fit(X, Y)
    cv = StratifiedKFold(5, shuffle=True, random_state=3)
    held_out = {
        name: cross_val_predict(member, X, Y, cv=cv, method="predict_proba")
        for name, member in classifiers()
    }
    reference = BlendClassifier(self_correct=False, random_state=3).fit(held_out, Y)
    assert_same_blend(model, reference, X)
    assert_array_equal(model.classes_, np.unique(Y))
    assert np.mean(model.predict(X) == Y) > 0.95
    assert_allclose(model.named_estimators_["linear"].coef_, LogisticRegression().fit(X, Y).coef_)


def test_members_get_the_labels_as_given():
    weighted = LogisticRegression(class_weight={"setosa": 1, "versicolor": 9, "virginica": 1})
    model = EnsembleClassifier([("weighted", weighted)]).fit(X, pl.Series(Y))
    assert_allclose(model.estimators_[0].coef_, clone(weighted).fit(X, Y).coef_)


def test_default_members_are_those_of_the_paper():
    kinds = [type(member).__name__ for member in EnsembleClassifier().fit(X, Y).estimators_]
    assert kinds == ["LinearDiscriminantAnalysis", "GaussianNB", "KNeighborsClassifier"]


def test_a_pandas_frame_with_categories_text_and_nan_reaches_pipelines_untouched():
    frame = pd.DataFrame(
        {
            "petal": np.where(np.arange(150) % 7 == 0, np.nan, X[:, 2]),
            "size": pd.Categorical(np.where(X[:, 3] > 0.6, "large", "small")),
            "note": np.where(X[:, 2] < -1, "short petals", "long petals"),
        },
        index=np.arange(150)[::-1] * 3,
    )
    encode = make_column_transformer((SimpleImputer(), ["petal"]), (OneHotEncoder(), ["size"]))
    words = make_column_transformer((CountVectorizer(), "note"))
    keep = make_column_transformer(("passthrough", ["petal", "size"])).set_output(
        transform="pandas"
    )
    boosted = HistGradientBoostingClassifier(max_iter=3, categorical_features="from_dtype")
    members = [
        ("linear", make_pipeline(encode, LogisticRegression())),
        ("words", make_pipeline(words, MultinomialNB())),
        ("boosted", make_pipeline(keep, boosted)),
    ]
    model = EnsembleClassifier(members, cv=3).fit(frame, pd.Series(Y, frame.index, "category"))
    assert model.score(frame, Y) > 0.9
    assert model.named_estimators_["boosted"][-1].is_categorical_.tolist() == [False, True]
    assert model.feature_names_in_.tolist() == ["petal", "size", "note"]


def test_a_polars_frame_gives_the_result_of_an_array():
    frame = pl.DataFrame(X, schema=list("abcd"))
    expected = EnsembleClassifier(classifiers()).fit(X, Y).predict_proba(X)
    got = EnsembleClassifier(classifiers()).fit(frame, Y).predict_proba(frame)
    assert_allclose(got, expected, atol=1e-6)


def test_a_list_of_texts():
    texts, labels = ["good film", "bad film", "so good", "so bad"] * 10, [True, False] * 20
    members = [(name, make_pipeline(CountVectorizer(), MultinomialNB())) for name in "ab"]
    model = EnsembleClassifier(members).fit(texts, labels)
    assert model.predict(["bad", "good"]).tolist() == [False, True]


def test_a_precomputed_kernel_is_cut_by_columns_too():
    kernel = XR @ XR.T
    got = EnsembleRegressor([("k", KernelRidge(kernel="precomputed"))]).fit(kernel, YR)
    expected = EnsembleRegressor([("k", KernelRidge(kernel="linear"))]).fit(XR, YR)
    assert_allclose(got.predict(kernel), expected.predict(XR), rtol=1e-5)


@pytest.mark.parametrize("mixed", [False, True])
def test_frozen_members_are_matched_by_class_name_and_never_refitted(mixed):
    plain, backwards = GaussianNB().fit(X[::2], Y[::2]), Reversed().fit(X[::2], Y[::2])
    partial = LogisticRegression().fit(X[50:], Y[50:])  # has never seen setosa
    members = [("backwards", FrozenEstimator(backwards)), ("partial", FrozenEstimator(partial))]
    expected = [plain.predict_proba(X), np.c_[np.zeros(150), partial.predict_proba(X)]]
    if mixed:
        members.append(("fresh", LogisticRegression()))
        expected.append(LogisticRegression().fit(X, Y).predict_proba(X))
    model = EnsembleClassifier(members, method="mean", self_correct=False).fit(X, Y)
    assert_allclose(model.predict_proba(X), np.mean(expected, axis=0), atol=1e-6)
    assert partial.classes_.tolist() == ["versicolor", "virginica"]


def test_a_frozen_member_that_knows_more_classes_is_conditioned_on_those_of_y():
    wide = LogisticRegression().fit(X, Y)
    model = EnsembleClassifier([("wide", FrozenEstimator(wide))], method="mean")
    with pytest.warns(UserWarning, match="'wide' knows classes.*setosa"):
        model.fit(X[50:], Y[50:])
    kept = wide.predict_proba(X[50:])[:, 1:]
    assert_allclose(model.predict_proba(X[50:]), kept / kept.sum(1, keepdims=True), atol=1e-6)


def test_a_frozen_member_with_other_labels_is_an_error():
    coded = FrozenEstimator(GaussianNB().fit(X, CODES))
    with pytest.raises(InputError, match="'coded' predicts the classes"):
        EnsembleClassifier([*classifiers(), ("coded", coded)]).fit(X, Y)


def test_a_member_without_predict_proba_gives_hard_labels():
    members = [("ridge", RidgeClassifier()), ("bayes", GaussianNB())]
    model = EnsembleClassifier(members, method="mean", self_correct=False).fit(X, Y)
    votes = RidgeClassifier().fit(X, Y).predict(X)[:, None] == model.classes_
    expected = (votes + GaussianNB().fit(X, Y).predict_proba(X)) / 2
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert EnsembleClassifier(members).fit(X, Y).score(X, Y) > 0.9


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
        ("piped", make_pipeline(StandardScaler(), make_pipeline(Ridge()))),
        ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
        ("knn", KNeighborsRegressor()),
        ("piped_knn", make_pipeline(StandardScaler(), KNeighborsRegressor())),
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


def test_nested_parameters_in_grid_search():
    model = EnsembleClassifier(classifiers()[2:], cv=3)
    search = GridSearchCV(model, {"tree__max_depth": [1, 3]}, cv=2).fit(X, Y)
    assert search.best_estimator_.named_estimators_["tree"].get_depth() == 3
    assert model.get_params()["tree__max_depth"] == 2


def test_members_can_be_replaced_dropped_and_tuned_by_name():
    given = classifiers()
    model = EnsembleClassifier(given).set_params(bayes="drop", tree=KNeighborsClassifier())
    model.set_params(tree__n_neighbors=3).fit(X, Y)
    assert list(model.members_) == ["linear", "tree"]
    assert model.named_estimators_.tree.n_neighbors == 3
    assert isinstance(given[1][1], GaussianNB)
    assert EnsembleClassifier().set_params(knn__n_neighbors=9).get_params()["knn__n_neighbors"] == 9


def test_pipeline_clone_and_pickle():
    model = make_pipeline(StandardScaler(), EnsembleRegressor(regressors())).fit(XR, YR)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(XR), model.predict(XR))
    assert_array_equal(clone(model).fit(XR, YR).predict(XR), model.predict(XR))


def test_all_fits_share_one_pool_and_give_the_serial_result():
    class Counting(ThreadingBackend):
        pools = 0

        def start_call(self):
            Counting.pools += 1

    with parallel_config(backend=Counting()):
        model = EnsembleRegressor(regressors(), n_jobs=2).fit(XR, YR)
    assert Counting.pools == 1
    assert_array_equal(model.predict(XR), EnsembleRegressor(regressors()).fit(XR, YR).predict(XR))


def test_a_progress_bar_only_on_request(capsys):
    quiet = EnsembleRegressor(regressors()).fit(XR, YR)
    assert capsys.readouterr() == ("", "")
    loud = EnsembleRegressor(regressors(), progress=True).fit(XR, YR)
    assert "100%" in capsys.readouterr().err
    assert_array_equal(loud.predict(XR), quiet.predict(XR))


def test_a_member_that_fails_at_fit_is_named_and_the_old_fit_stays():
    model = EnsembleClassifier(classifiers()).fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(InputError, match="Member 'linear' failed at fit.*NaN"):
        model.fit(np.where(X > 2, np.nan, X)[:, :3], Y)
    assert model.n_features_in_ == 4
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"estimators": [GaussianNB()]}, {}, r"list of \(name, model\)"),
        ({"estimators": []}, {}, "not 0"),
        ({"estimators": [("a", GaussianNB())] * 2}, {}, "Two members are named 'a'"),
        ({"estimators": [("a__b", GaussianNB())]}, {}, "Rename member 'a__b'"),
        ({"estimators": [("cv", GaussianNB())]}, {}, "Rename member 'cv'"),
        ({"estimators": [("a", GaussianNB)]}, {}, "'a' must be a model"),
        ({"estimators": [("a", Ridge())]}, {}, "'a' is a regressor"),
        ({"estimators": [("a", FrozenEstimator(GaussianNB()))]}, {}, "'a' failed.*not fitted"),
        ({"cv": 1}, {}, "too few folds"),
        ({"cv": [(np.arange(150), np.arange(150))]}, {}, "also trains on"),
        ({}, {"y": Y[:-1]}, "X has 150 rows, and y has 149"),
        ({}, {"y": ["a"] * 150}, "only one class, 'a'"),
        ({}, {"y": [*Y[:-1], None]}, "missing labels"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({}, {"X": X[:0], "y": Y[:0]}, "no rows"),
        ({}, {"sample_weight": -np.ones(150)}, "negative"),
        ({}, {"groups": np.ones(150)}, "only 1 group"),
        ({}, {"sample_weights": np.ones(150)}, "does not know 'sample_weights'"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(InputError, match=message):
        EnsembleClassifier(**options).fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize("options", [{"method": "vote"}, {"method": "?"}])
def test_a_bad_method_is_refused_before_any_member_is_trained(spied, options):
    with pytest.raises(InputError, match=r"vote|\?"):
        EnsembleRegressor([("spy", Spy())], **options).fit(XR, YR)
    assert not spied
