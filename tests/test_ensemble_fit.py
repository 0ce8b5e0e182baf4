"""Fitting an ensemble: kinds of members and of X, bad input, and scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from ensemble_cases import CODES, XR, YR, X, Y, assert_same_blend, classifiers, regressors
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from consensa import BlendClassifier, EnsembleClassifier, EnsembleRegressor, InputError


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


def test_a_member_may_be_named_as_a_parameter_is():
    model = EnsembleRegressor([("quantile", Ridge()), *regressors()], loss="quantile")
    model = clone(model.set_params(quantile=0.9, quantile__alpha=3)).fit(XR, YR)
    assert model.get_params()["quantile"] == model.blend_.quantile == 0.9
    assert model.named_estimators_["quantile"].alpha == 3
    assert model.set_params(quantile="drop").fit(XR, YR).members_ == ("ridge", "tree")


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
        ({"estimators": [("a", KMeans())]}, {}, "'a' is a clusterer"),
        ({"trusted": ["a"]}, {}, "trusted names 'a'"),
        ({"estimators": [("a", GaussianNB())], "cv": "prefit"}, {}, "'a' failed.*not fitted"),
        ({"estimators": [("a", FrozenEstimator(GaussianNB()))]}, {}, "'a' failed.*not fitted"),
        ({"cv": 1}, {}, "too few folds"),
        ({"cv": [(np.arange(150), np.arange(150))]}, {}, "also trains on"),
        ({"cv": KFold(2)}, {"X": X[:100], "y": Y[:100]}, "sorted by class"),
        ({}, {"y": Y[:-1]}, "X has 150 rows, and y has 149"),
        ({}, {"y": ["a"] * 150}, "only one class, 'a'"),
        ({}, {"y": [*Y[:-1], None]}, "missing labels"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({}, {"X": X[:0], "y": Y[:0]}, "no rows"),
        ({}, {"sample_weight": -np.ones(150)}, "negative"),
        ({}, {"groups": np.ones(150)}, "only 1 group"),
        ({}, {"sample_weight": CODES == 1}, "all but one class"),
        ({}, {"sample_weights": np.ones(150)}, "does not know 'sample_weights'"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(InputError, match=message):
        EnsembleClassifier(**options).fit(**{"X": X, "y": Y} | arguments)
