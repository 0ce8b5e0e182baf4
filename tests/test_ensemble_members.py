"""Whatever scikit-learn's stacking takes as a member, and some that it does not."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ensemble_cases import CODES, XR, YR, X, Y, classifiers, regressors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from consensa import CorrectionWarning, EnsembleClassifier, EnsembleRegressor, InputError

MEAN = {"method": "mean", "self_correct": False}
NAMES = np.unique(Y)


class Network:
    """Like a Keras model: no tags and no `classes_`, and `predict` does not give labels."""

    def __init__(self, activation):
        self.activation = activation

    def fit(self, X, y):
        self.inner = LogisticRegression().fit(X, np.asarray(y, dtype=int))
        return self

    def predict(self, X):
        return self.activation(self.inner.decision_function(X))


def probabilities(logits):
    return softmax(logits, axis=1) if logits.ndim == 2 else expit(logits)[:, None]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_network_whose_predict_gives_probabilities(classes, frozen):
    codes = CODES % classes
    network = Network(probabilities)
    member = FrozenEstimator(network.fit(X, codes)) if frozen else network
    model = EnsembleClassifier([("net", member)], **MEAN).fit(X, NAMES[codes])
    expected = LogisticRegression().fit(X, codes).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_class_weights_may_name_the_codes_as_in_stacking():
    weighted = LogisticRegression(class_weight={0: 1, 1: 9, 2: 1})
    model = EnsembleClassifier([("weighted", weighted)], **MEAN).fit(X, Y)
    assert_allclose(model.predict_proba(X), weighted.fit(X, CODES).predict_proba(X), atol=1e-6)


def test_class_weights_may_name_a_class_that_a_fold_lacks():
    weighted = LogisticRegression(class_weight={"setosa": 9})
    model = EnsembleClassifier([("weighted", weighted)], **MEAN).fit(X[49:], Y[49:])
    assert_allclose(model.estimators_[0].coef_, clone(weighted).fit(X[49:], Y[49:]).coef_)


def test_a_member_that_refuses_labels_and_codes_shows_both_errors():
    misspelt = LogisticRegression(class_weight={"setoza": 9, "versicolor": 1, "virginica": 1})
    with pytest.raises(InputError, match="(?s)'it' failed.*As they are.*setosa") as caught:
        EnsembleClassifier([("it", misspelt)]).fit(X, Y)
    assert caught.value.member == "it"


def test_prefit_members_are_used_as_they_are():
    members = [(name, member.fit(X[::2], Y[::2])) for name, member in classifiers()]
    frozen = [(name, FrozenEstimator(member)) for name, member in members]
    model = EnsembleClassifier(members, cv="prefit").fit(X[1::2], Y[1::2])
    assert model.estimators_ == [member for _, member in members]
    expected = EnsembleClassifier(frozen).fit(X[1::2], Y[1::2]).predict_proba(X)
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("labels", [Y, CODES + 1])
def test_a_fitted_members_codes_stand_for_the_sorted_classes(labels):
    coded = GaussianNB().fit(X, CODES)
    model = EnsembleClassifier([("coded", FrozenEstimator(coded))], **MEAN).fit(X, labels)
    assert_allclose(model.predict_proba(X), coded.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("theirs", [2 - CODES, np.array(["a", "b", "c"])[CODES]])
def test_a_fitted_member_whose_labels_are_not_those_of_y_is_refused(theirs):
    other = FrozenEstimator(GaussianNB().fit(X, theirs))
    with pytest.raises(InputError, match="'other' predicts the classes"):
        EnsembleClassifier([*classifiers(), ("other", other)]).fit(X, Y)


def test_a_stack_as_a_member():
    stack = StackingClassifier(classifiers(), cv=2)
    model = EnsembleClassifier([("stack", stack)], cv=2, **MEAN).fit(X, Y)
    assert_allclose(model.predict_proba(X), clone(stack).fit(X, Y).predict_proba(X), atol=1e-6)
    stack = StackingRegressor(regressors(), cv=2)
    model = EnsembleRegressor([("stack", stack)], cv=2, **MEAN).fit(XR, YR)
    assert_allclose(model.predict(XR), clone(stack).fit(XR, YR).predict(XR), rtol=1e-6)


def test_a_member_with_only_predict_gives_hard_labels():
    vote = VotingClassifier(classifiers())
    model = EnsembleClassifier([("vote", vote), ("bayes", GaussianNB())], **MEAN).fit(X, Y)
    votes = vote.fit(X, Y).predict(X)[:, None] == NAMES
    expected = (votes + GaussianNB().fit(X, Y).predict_proba(X)) / 2
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_sparse_precomputed_distances():
    rows = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)  # no ties among neighbours
    graph = csr_array(kneighbors_graph(rows, 60, mode="distance", include_self=True))
    got = EnsembleClassifier([("knn", KNeighborsClassifier(metric="precomputed"))]).fit(graph, Y)
    expected = EnsembleClassifier([("knn", KNeighborsClassifier())]).fit(rows, Y)
    assert_allclose(got.predict_proba(graph), expected.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(frame):
    columns = dict(zip("abcd", X.T, strict=True))
    model = EnsembleClassifier(cv=2).fit(frame(columns), Y)
    expected = model.predict_proba(frame(columns))
    backwards = frame(dict(reversed(columns.items())))
    assert_allclose(model.predict_proba(backwards), expected)
    assert_allclose(model.live().predict_proba(backwards), expected, atol=1e-6)
    with pytest.raises(InputError, match=r"lacks the columns \['d'\]"):
        model.predict(frame(dict(zip("abce", X.T, strict=True))))


class Spoilt:
    """A fitted model whose answer about the fourth row is `value`."""

    def __init__(self, model, method, value):
        self.classes_ = getattr(model, "classes_", None)
        self.call = getattr(model, method)
        self.value = value
        setattr(self, method, self.answer)

    def answer(self, rows):
        output = self.call(rows)
        output = output.astype(object) if isinstance(self.value, str) else output
        output[3] = self.value
        return output


@pytest.mark.parametrize(
    ("method", "value"), [("predict_proba", -1), ("predict_proba", 999), ("predict", "no idea")]
)
def test_an_invalid_answer_about_a_class_is_no_answer(method, value):
    model = EnsembleClassifier(classifiers(), method="mean").fit(X, Y)
    others = np.mean([member.predict_proba(X[:9]) for member in model.estimators_[1:]], axis=0)
    model.named_estimators_["linear"] = Spoilt(model.estimators_[0], method, value)
    with pytest.warns(CorrectionWarning, match="'linear'.*1 of 9 rows"):
        assert_allclose(model.predict_proba(X[:9])[3], others[3], atol=1e-6)


def test_text_among_numbers_is_no_answer():
    model = EnsembleRegressor([*regressors(), ("other", Ridge())], method="mean").fit(XR, YR)
    expected = model.predict(XR[:9])
    expected[3] = np.mean([member.predict(XR[3:4]) for member in model.estimators_[:2]])
    model.named_estimators_["other"] = Spoilt(model.estimators_[2], "predict", "no idea")
    with pytest.warns(CorrectionWarning, match="'other'.*1 of 9 rows"):
        assert_allclose(model.predict(XR[:9]), expected, rtol=1e-6)
