"""What a fit learns, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
import series
from numpy.testing import assert_allclose
from scipy.stats import trim_mean

from consensa import BlendForecaster

MEMBERS = list("abcd")


def blended(table, level=None, **options):
    past, now = series.split(table)
    return BlendForecaster(**options).fit(past).predict(now.drop(columns="y"), level), now


def test_without_truths_it_is_a_trimmed_mean():
    values = np.random.default_rng(0).normal(100, 1, (10, 20))
    table = pd.DataFrame(values).assign(ds=range(10))
    result = BlendForecaster().fit(table).predict(table)
    assert_allclose(result.consensa, trim_mean(values, 0.35, axis=1))


def test_weights_approach_the_inverse_variances():
    errors = np.array([0.02, 0.04, 0.1, 0.2])
    result, now = blended(series.wide(errors))
    best = np.average(now[MEMBERS], axis=1, weights=errors**-2)
    assert series.error(result.consensa, now) < 1.08 * series.error(best, now)


@pytest.mark.parametrize("seed", range(3))
def test_equal_members_cost_nothing_over_the_mean(seed):
    result, now = blended(series.wide([0.05] * 4, seed=seed))
    assert series.error(result.consensa, now) < 1.03 * series.error(now[MEMBERS].mean(axis=1), now)


def test_recent_skill_counts_most():
    table = series.wide([0.02, 0.15, 0.15, 0.15], origins=24, steps=2)
    later = table.cutoff >= np.unique(table.cutoff)[14]
    table.loc[later, ["a", "b"]] = table.loc[later, ["b", "a"]].to_numpy()
    assert BlendForecaster().fit(table).weights_.argmax() == 1


@pytest.mark.parametrize("by", ["series", "store"])
def test_each_group_has_its_own_best_member_and_its_own_bias(by):
    table = series.wide([0.02, 0.15, 0.15, 0.15], origins=8)
    item = table.unique_id.str[1:].astype(int)
    table["store"] = item % 2 if by == "store" else 0
    odd = item % 2 == 1
    swapped = table.copy()
    swapped.loc[odd, ["a", "b"]] = table.loc[odd, ["b", "a"]].to_numpy()
    for each in (swapped, table.assign(y=table.y * np.where(odd, 1.2, 0.85))):
        past, now = series.split(each)
        new = (item[past.index] < 2) & (by == "store")  # these have only their store to go by
        result = BlendForecaster(["store", "unique_id"]).fit(past[~new]).predict(now)
        assert series.error(result.consensa, now) < 0.052
        assert series.error(result.consensa[:16], now[:16]) < 0.06


def test_one_wave_is_no_bias():
    table = series.wide(origins=3)
    wave = np.where(table.cutoff < table.cutoff.max(), 1.3, 1)
    result, now = blended(table.assign(y=table.y * wave))
    assert series.error(result.consensa, now) < 0.05


def test_one_origin_is_held_out_by_series():
    table = series.wide([0.02, 0.1, 0.1, 0.2], origins=1, series=80)
    now = table[320:]
    result = BlendForecaster().fit(table[:320]).predict(now)
    assert series.error(result.consensa, now) < 1.05 * series.error(now.a, now)


def test_the_units_of_a_series_do_not_matter():
    table = series.wide([0.02, 0.04, 0.1, 0.2])
    units = np.where(table.unique_id < "s10", 1e-6, 1.0)
    rescaled = table.assign(**table[["y", *MEMBERS]].mul(units, axis=0))
    (before, now), (after, _) = blended(table), blended(rescaled)
    assert_allclose(
        after.consensa / np.where(now.unique_id < "s10", 1e-6, 1), before.consensa, 1e-4
    )


def test_members_and_series_come_and_go():
    past, now = series.split(series.wide([0.03, 0.03, 0.2, 0.03]))
    past = past[past.unique_id > "s04"].drop(columns="d")
    past.loc[past.cutoff == past.cutoff.min(), "a"] = np.nan
    blend = BlendForecaster().fit(past)
    assert series.error(blend.predict(now.drop(columns="b")).consensa, now) < 0.05
    assert_allclose(blend.predict(now[[*series.KEYS, "d"]]).consensa, now.d, rtol=0.01)


@pytest.mark.parametrize("members", [1, 2, 4])
def test_points_get_calibrated_intervals(members):
    result, now = blended(series.wide([0.05] * members, series=100), level=[50, 90])
    for level in (50, 90):
        inside = now.y.between(result[f"consensa-lo-{level}"], result[f"consensa-hi-{level}"])
        assert inside.mean() == pytest.approx(level / 100, abs=0.05)


def test_intervals_that_are_too_narrow_are_widened():
    result, now = blended(series.long(series.wide(), width=0.012))
    truth = now.groupby(series.HUB_KEYS).y.first().to_numpy()
    bounds = result.value.to_numpy().reshape(len(truth), -1)
    assert (np.diff(bounds) >= 0).all()
    assert np.mean((bounds[:, 0] < truth) & (truth < bounds[:, -1])) == pytest.approx(0.9, abs=0.06)


def intermittent():
    table = series.wide([0.2, 0.3, 0.4, 0.3], series=100, noise=0)
    rates = table[["y", *MEMBERS]].clip(lower=0) / 3000
    return table.assign(**rates).assign(y=np.random.default_rng(0).poisson(rates.y))


def test_intermittent_demand_keeps_to_zero_and_to_its_mean():
    result, now = blended(intermittent(), level=80)
    assert (result.filter(like="consensa") >= 0).all(axis=None)
    assert now.y.between(result["consensa-lo-80"], result["consensa-hi-80"]).mean() > 0.8
    assert result.consensa.sum() == pytest.approx(now.y.sum(), rel=0.15)


def test_signed_series_go_below_zero():
    table = series.wide()
    size = table.groupby("unique_id").y.transform("mean")
    result, now = blended(table.assign(**table[["y", *MEMBERS]].sub(size, axis=0)), level=90)
    assert now.y.between(result["consensa-lo-90"], result["consensa-hi-90"]).mean() > 0.82
    assert 0.4 < np.mean(result.consensa < 0) < 0.6


def test_each_loss_finds_its_own_point():
    table = series.wide(series=60, origins=8, noise=0)
    table["y"] *= np.random.default_rng(0).lognormal(0, 0.8, len(table))
    for options, below in (
        ({}, 0.655),
        ({"loss": "absolute_error"}, 0.5),
        ({"loss": "squared_log_error"}, 0.5),
        ({"loss": "quantile", "quantile": 0.9}, 0.9),
    ):
        result, now = blended(table, **options)
        assert np.mean(now.y < result.consensa) == pytest.approx(below, abs=0.07), options


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 30), (1, 2, 1), (1, 12, 1), (12, 1, 1)])
@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_tiny_and_degenerate_tables(shape, scale):
    table = series.wide(series=shape[0], origins=shape[1], steps=shape[2])
    table[["y", *MEMBERS]] *= scale
    result = BlendForecaster().fit(table).predict(table, level=80 if len(table) > 3 else None)
    assert np.isfinite(result.filter(like="consensa")).all(axis=None)
    assert_allclose(result.consensa, table.y, rtol=0.2)
