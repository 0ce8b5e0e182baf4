"""Members that give scores, or labels with confidences, and not probabilities."""

import numpy as np
import pandas as pd
import pytest
from ensemble_cases import CODES, X, Y
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from consensa import BlendClassifier, CorrectionWarning, EnsembleClassifier

ALL_X, ALL_Y = make_classification(1600, weights=[0.85], class_sep=0.7, random_state=0)
RARE_X, NEW = np.split(ALL_X, 2)
RARE_Y, NEW_Y = np.split(ALL_Y, 2)
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def alone(member, **options):
    return EnsembleClassifier([("it", member)], cv=FOLDS, self_correct=False, **options)


def test_margins_rank_as_well_as_in_stacking():
    members = [("svc", SVC()), ("linear", LinearSVC()), ("ridge", RidgeClassifier())]
    ours, theirs = (
        roc_auc_score(NEW_Y, kind(members, cv=3).fit(RARE_X, RARE_Y).predict_proba(NEW)[:, 1])
        for kind in (EnsembleClassifier, StackingClassifier)
    )
    assert ours > theirs - 0.01


@pytest.mark.parametrize("labels", [Y, CODES == 2], ids=["three", "two"])
def test_a_decision_function_is_the_blends_score(labels):
    held_out = cross_val_predict(SVC(), X, labels, cv=FOLDS, method="decision_function")
    blend = BlendClassifier(self_correct=False).fit({"it": {"score": held_out}}, labels)
    expected = blend.predict_proba({"it": {"score": SVC().fit(X, labels).decision_function(X)}})
    assert_allclose(alone(SVC()).fit(X, labels).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [3, 4])
def test_a_margin_for_each_pair_of_classes(classes):
    labels = np.where((classes == 4) & (CODES == 0) & (X[:, 1] > 0.8), 3, CODES)
    member = make_pipeline(SVC(decision_function_shape="ovo"))
    assert alone(member).fit(X, labels).score(X, labels) > 0.9


def test_scores_when_a_fold_lacks_a_class():
    assert alone(RidgeClassifier()).fit(X[49:], Y[49:]).score(X[50:], Y[50:]) > 0.9


@pytest.mark.parametrize("labels", [Y, CODES * 10, CODES == 2], ids=["text", "numbers", "two"])
def test_a_regressor_orders_the_classes(labels):
    assert alone(Ridge()).fit(X, labels).score(X, labels) > 0.88


def test_an_outlier_detector_finds_the_odd_class():
    rng = np.random.default_rng(0)
    odd = rng.random(600) < 0.1
    rows = rng.normal(size=(600, 4)) * np.where(odd, 4, 1)[:, None]
    model = alone(IsolationForest(n_estimators=10, random_state=0)).fit(rows, odd)
    assert roc_auc_score(odd, model.predict_proba(rows)[:, 1]) > 0.9


def test_a_network_that_gives_logits_is_read_so_for_a_single_row_too():
    class Network:
        inner = LogisticRegression().fit(RARE_X, RARE_Y)

        def predict(self, X):
            return self.inner.decision_function(X)[:, None]

    model = alone(FrozenEstimator(Network())).fit(NEW, NEW_Y)
    got = model.predict_proba(NEW)
    assert log_loss(NEW_Y, got) < 1.05 * log_loss(NEW_Y, Network.inner.predict_proba(NEW))
    like_a_probability = np.abs(Network().predict(NEW) - 0.5).argmin()
    assert_allclose(model.predict_proba(NEW[[like_a_probability]])[0], got[like_a_probability])


@pytest.mark.parametrize(("old", "new"), [(SVC(), GaussianNB()), (GaussianNB(), SVC())])
def test_a_swap_may_bring_another_kind_of_output(old, new):
    live = alone(old).fit(X, Y).live().reset("it", new.fit(X, Y))
    assert np.mean(live.predict(X) == Y) > 0.9


class Vendor(ClassifierMixin, BaseEstimator):
    """Answers with a label and a confidence in percent, in the container that `form` makes."""

    def __init__(self, form):
        self.form = form

    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        return self

    def predict(self, X):
        confidence = 100 * self.inner_.predict_proba(X).max(axis=1)
        return self.form({"label": self.inner_.predict(X), "confidence": confidence})


def records(columns):
    return [{"label": a, "score": b} for a, b in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("form", [dict, pd.DataFrame, records])
def test_a_label_with_a_confidence(form):
    labels = np.array(["no", "yes"])[RARE_Y]
    got = alone(Vendor(form)).fit(RARE_X, labels).predict_proba(NEW)
    only_labels = alone(Vendor(lambda columns: {"label": columns["label"]})).fit(RARE_X, labels)
    assert log_loss(NEW_Y, got) < 0.95 * log_loss(NEW_Y, only_labels.predict_proba(NEW))


def test_probabilities_in_named_columns():
    class Named(Vendor):
        def predict(self, X):
            columns = pd.DataFrame(self.inner_.predict_proba(X), columns=self.inner_.classes_)
            return columns.iloc[:, ::-1]

    got = alone(Named(None), method="mean").fit(X, Y).predict_proba(X)
    assert_allclose(got, LogisticRegression().fit(X, Y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("member", [SVC(), Vendor(records)], ids=["score", "confidence"])
def test_a_row_that_such_a_member_refuses_costs_no_other(member):
    members = [("it", member), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0))]
    model = EnsembleClassifier(members, cv=3).fit(X, Y)
    holed = X.copy()
    holed[70, 0] = np.nan
    with pytest.warns(CorrectionWarning, match="'it'"):
        got = model.predict_proba(holed)
    assert_allclose(np.delete(got, 70, 0), np.delete(model.predict_proba(X), 70, 0), atol=1e-6)
