"""XGBoost, LightGBM and CatBoost as members."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from ensemble_cases import CODES, XR, YR, X, Y
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from consensa import CorrectionWarning, EnsembleClassifier, EnsembleRegressor

XGB = XGBClassifier(n_estimators=5, n_jobs=1)
LGB = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)
FRAME = pd.DataFrame(X, columns=list("abcd"))
ALONE = {
    "method": "mean",
    "self_correct": False,
    "cv": 3,
}  # one member's answer is then the blend's


def catboost(kind="CatBoostClassifier", **params):
    model = getattr(pytest.importorskip("catboost"), kind)
    return model(iterations=10, thread_count=1, verbose=0, allow_writing_files=False, **params)


@pytest.mark.parametrize("library", ["xgboost", "piped", "lightgbm", "catboost"])
@pytest.mark.parametrize("labels", [Y, CODES * 2 + 1, CODES == 1], ids=["text", "gaps", "bool"])
def test_any_labels_give_the_probabilities_of_their_codes(library, labels):
    members = {"xgboost": XGB, "piped": make_pipeline(StandardScaler(), XGB), "lightgbm": LGB}
    member = catboost() if library == "catboost" else members[library]
    model = EnsembleClassifier([("it", member)], **ALONE).fit(FRAME, labels)
    expected = clone(member).fit(FRAME, np.unique(labels, return_inverse=True)[1])
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba(FRAME), expected.predict_proba(FRAME), atol=1e-5)
    assert type(model.named_estimators_["it"]) is type(member)


@pytest.mark.parametrize("rare", [0, 1, 3])
def test_a_class_that_a_fold_lacks(rare):
    labels = np.delete(np.arange(4), rare)[CODES]
    labels[0] = rare
    weighted = clone(LGB).set_params(class_weight={rare: 2})
    fixed = clone(XGB).set_params(objective="multi:softprob", num_class=4)
    for member in (XGB, fixed, weighted):
        # Columns that were out of line in that fold would make the other member the best.
        members = [("it", member), ("prior", DummyClassifier())]
        model = EnsembleClassifier(members, method="best", cv=2)
        assert model.fit(FRAME, labels).method_.weights_.tolist() == [1, 0]


def test_xgboost_that_was_fitted_on_codes_serves_text_labels():
    fitted = clone(XGB).fit(X[::2], CODES[::2])
    model = EnsembleClassifier([("xgb", fitted)], **ALONE | {"cv": "prefit"}).fit(X[1::2], Y[1::2])
    assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=1e-6)
    retrained = clone(XGB).fit(X, CODES)
    live = model.live().reset("xgb", retrained)
    assert_allclose(live.predict_proba(X), retrained.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_lightgbm_booster_has_only_predict(classes):
    codes = CODES % classes
    task = {"objective": "multiclass", "num_class": 3} if classes == 3 else {"objective": "binary"}
    booster = lightgbm.train(task | {"verbose": -1, "n_jobs": 1}, lightgbm.Dataset(X, codes), 5)
    model = EnsembleClassifier([("lgb", FrozenEstimator(booster))], **ALONE)
    got = model.fit(X, np.unique(Y)[codes]).predict_proba(X)
    assert_allclose(got if classes == 3 else got[:, 1], booster.predict(X), atol=1e-6)


def test_lightgbm_gets_its_columns_in_the_order_of_the_fit():
    model = EnsembleClassifier([("lgb", LGB)], **ALONE).fit(FRAME, Y)
    assert_allclose(model.predict_proba(FRAME[list("dcba")]), model.predict_proba(FRAME))


def test_weights_reach_the_regressors():
    weights = np.where(YR > 150, 5.0, 1.0)
    members = [
        ("xgb", XGBRegressor(n_estimators=5, n_jobs=1)),
        ("lgb", lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)),
        ("cat", catboost("CatBoostRegressor")),
    ]
    frame = pd.DataFrame(XR).add_prefix("x")
    model = EnsembleRegressor(members, cv=2).fit(frame, YR, sample_weight=weights)
    for (_, member), fitted in zip(members, model.estimators_, strict=True):
        expected = clone(member).fit(frame, YR, sample_weight=weights)
        assert_allclose(fitted.predict(frame), expected.predict(frame))


def test_a_row_that_catboost_refuses_costs_it_no_other_row():
    frame = FRAME.assign(size=np.where(X[:, 3] > 0, "large", "small")).astype({"size": object})
    numeric = make_pipeline(make_column_transformer(("passthrough", list("abcd"))), GaussianNB())
    members = [("cat", catboost(cat_features=("size",))), ("bayes", numeric)]
    model = EnsembleClassifier(members, **ALONE).fit(frame, Y)
    holed = frame.copy()
    holed.loc[70, "size"] = np.nan
    with pytest.warns(CorrectionWarning, match="'cat': it raised CatBoostError"):
        got = model.predict_proba(holed)
    assert_allclose(np.delete(got, 70, 0), np.delete(model.predict_proba(frame), 70, 0), atol=1e-6)
    assert_allclose(got[70], model.estimators_[1].predict_proba(frame)[70], atol=1e-6)
