"""Error against size, and a member's units, against what generated the data and scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import GammaRegressor

from consensa.stats import units
from consensa.stats.sizes import Sizes, fit_log_scale


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("penalty", [0.0, 200.0])
def test_a_log_scale_is_a_gamma_regression(rng, penalty):
    X, weight = rng.normal(size=(1000, 2)), rng.uniform(0.5, 1.5, 1000)
    errors = np.exp(X @ [0.7, -0.3] + 1) * rng.gamma(4, 1 / 4, 1000)
    reference = GammaRegressor(alpha=penalty / weight.sum(), tol=1e-9).fit(X, errors, weight)
    found = fit_log_scale(np.r_[np.ones((1, 1000)), X.T], errors, weight, np.r_[0, [penalty] * 2])
    assert found == pytest.approx(np.r_[reference.intercept_, reference.coef_], abs=1e-4)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_power_is_found_despite_wild_errors(rng, power):
    size = np.exp(rng.uniform(0, 8, 3000))
    error = size**power * rng.normal(size=3000)
    error[:20] = 1e9
    assert Sizes.fit(size, error).power == power


def test_stabilised_errors_are_alike_at_all_sizes():
    sizes, values = Sizes(0.5, 3.0, 40.0), np.array([-900, -2, 0.5, 40, 1e4])
    slopes = (sizes.stabilise(values + 1e-4) - sizes.stabilise(values)) / 1e-4
    assert slopes * sizes.of(np.abs(values)) == pytest.approx(1, rel=1e-3)
    assert sizes.restore(sizes.stabilise(values)) == pytest.approx(values)


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1, 273.15), (1.8, 32), (-1, 0)])
def test_units_are_undone_in_their_simplest_form(rng, scale, shift):
    truth = rng.normal(15, 8, 1000)
    own, reference = truth + rng.normal(0, 0.5, (2, 1000))
    found = units.conversion(scale * own + shift, reference)
    assert found == pytest.approx((1 / scale, -shift / scale), rel=0.02)
    assert (found.scale == 1, found.shift == 0) == (scale == 1, shift == 0)


def test_a_bias_or_a_constant_is_no_change_of_units(rng):
    truth = rng.normal(15, 8, 1000)
    for own in (1.1 * truth + 1 + rng.normal(size=1000), np.full(1000, 900.0)):
        assert units.conversion(own, truth) == (1, 0)


def test_weights_count_as_repeated_rows(rng):
    values, weight = rng.uniform(1, 9, 60), rng.integers(1, 4, 60)
    reference = 3 * values + rng.normal(size=60)
    repeated = units.candidates(values.repeat(weight), reference.repeat(weight))
    assert np.array(units.candidates(values, reference, weight)) == pytest.approx(
        np.array(repeated)
    )
    assert repeated.scale_only.scale == pytest.approx(
        np.median((reference / values).repeat(weight))
    )
