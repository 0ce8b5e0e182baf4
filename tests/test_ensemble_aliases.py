"""With metadata routing on, members get what they request, as in scikit-learn's own ensembles."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from consensa import EnsembleRegressor, InputError


@pytest.mark.parametrize("weighted", [False, True])
def test_an_aliased_request_is_kept(weighted):
    rng = np.random.default_rng(0)
    X, y, recency, weight = rng.normal(size=(60, 2)), *rng.random((3, 60))
    weight = weight if weighted else None
    with config_context(enable_metadata_routing=True):
        aliased = Ridge().set_fit_request(sample_weight="recency")
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        plain = Ridge().set_fit_request(sample_weight=True)
        ensemble = EnsembleRegressor(
            [("a", aliased), ("b", make_pipeline(scaler, aliased)), ("c", plain)]
        )
        fitted = ensemble.fit(X, y, recency=recency, sample_weight=weight).named_estimators_
        with pytest.raises(InputError, match="'recent'"):
            ensemble.fit(X, y, recent=recency)
    scaled = StandardScaler().fit_transform(X)
    assert fitted["a"].coef_ == pytest.approx(Ridge().fit(X, y, recency).coef_)
    assert fitted["b"][-1].coef_ == pytest.approx(Ridge().fit(scaled, y, recency).coef_)
    assert fitted["c"].coef_ == pytest.approx(Ridge().fit(X, y, weight).coef_)
