"""Weights and groups reach the models inside every kind of wrapper."""

import warnings

import numpy as np
import pytest
from ensemble_cases import XR, YR
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from consensa import EnsembleClassifier, EnsembleRegressor

RNG = np.random.default_rng(0)
Y = np.arange(60) % 2
X = Y[:, None] + RNG.normal(size=(60, 2))
WEIGHTS = RNG.uniform(1, 2, 60)


class Witness(LogisticRegression):
    """Records whether each fit had weights."""

    weighted = []

    def fit(self, X, y, sample_weight=None):
        Witness.weighted.append(sample_weight is not None)
        return super().fit(X, y, sample_weight=sample_weight)


WRAPPERS = [
    OneVsRestClassifier(Witness()),
    OneVsOneClassifier(Witness()),
    OutputCodeClassifier(Witness(), random_state=1),
    RFE(Witness()),
    RFECV(Witness(), cv=2),
    RFECV(Witness(), cv=2, scoring="roc_auc"),
    FixedThresholdClassifier(Witness()),
    TunedThresholdClassifierCV(Witness(), cv=2, thresholds=3),
    CalibratedClassifierCV(Witness(), cv=2),
    SelfTrainingClassifier(Witness()),
    StackingClassifier([("it", make_pipeline(StandardScaler(), Witness()))], cv=2),
    GridSearchCV(OneVsRestClassifier(Witness()), {}, cv=2),
    make_pipeline(StandardScaler(), OneVsRestClassifier(Witness())),
    make_pipeline(StandardScaler(), AdaBoostClassifier(Witness(), n_estimators=2)),
]


def fit(member, routing=False, **params):
    with config_context(enable_metadata_routing=routing):
        return EnsembleClassifier([("it", member)], method="mean", cv=2).fit(X, Y, **params)


@pytest.mark.filterwarnings("ignore:y contains no unlabeled samples")
@pytest.mark.filterwarnings("error:These members take no sample_weight")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda wrapper: type(wrapper).__name__)
def test_every_fit_inside_a_wrapper_is_weighted(wrapper, routing):
    Witness.weighted.clear()
    assert fit(wrapper, routing, sample_weight=WEIGHTS).score(X, Y) > 0.6
    assert set(Witness.weighted) == {True}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        OneVsRestClassifier(KNeighborsClassifier()),
        TunedThresholdClassifierCV(KNeighborsClassifier(), cv=2, thresholds=3),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [3]}, cv=2),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_a_wrapped_model_that_takes_no_weights_is_named(wrapper, routing):
    with pytest.warns(UserWarning, match="without it: 'it'"):
        fit(wrapper, routing, sample_weight=WEIGHTS)


def test_a_vote_weights_those_of_its_models_that_take_weights():
    Witness.weighted.clear()
    fit(
        VotingClassifier([("knn", KNeighborsClassifier()), ("it", Witness())]),
        sample_weight=WEIGHTS,
    )
    assert set(Witness.weighted) == {True}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("searched", [False, True])
def test_a_pipeline_that_resamples_goes_without(searched, routing):
    pipeline = pytest.importorskip("imblearn.pipeline")
    sampling = pytest.importorskip("imblearn.over_sampling")
    sampler = sampling.RandomOverSampler(sampling_strategy={1: 99}, random_state=0)
    member = pipeline.make_pipeline(sampler, GaussianNB())
    member = GridSearchCV(member, {}, cv=2) if searched else member
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fit(member, routing, sample_weight=WEIGHTS)
    assert any("without it: 'it'" in str(each.message) for each in caught)
    assert model.score(X, Y) > 0.6


def test_ridge_with_its_own_search():
    weights = np.where(YR > 150, 5.0, 1.0)
    model = EnsembleRegressor([("ridge", RidgeCV())], cv=2).fit(XR, YR, sample_weight=weights)
    assert_allclose(model.estimators_[0].coef_, RidgeCV().fit(XR, YR, weights).coef_)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "wrapper",
    [
        GridSearchCV(Witness(), {}, cv=GroupKFold(2)),
        RFECV(Witness(), cv=GroupKFold(2)),
        CalibratedClassifierCV(Witness(), cv=GroupKFold(2)),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_groups_reach_a_members_own_folds(wrapper, weights):
    """`GroupKFold` raises without them."""
    Witness.weighted.clear()
    fit(wrapper, groups=np.arange(60) // 6, sample_weight=weights)
    assert set(Witness.weighted) == {weights is not None}
