"""Tables as hubs and other libraries write them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import series
from numpy.testing import assert_allclose, assert_array_equal

from consensa import BlendForecaster

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
TABLE = series.wide(series=8, origins=5, steps=4)
HUB = series.long(TABLE)
TRUTHS = HUB[["location", "target_end_date", "y"]].drop_duplicates()


def blend_line(forecasts, actuals=None):
    return BlendForecaster().backtest(forecasts, actuals).iloc[0, 2:].astype(float)


@pytest.mark.parametrize(
    ("point", "low", "high", "others"),
    [
        ("nhits", "nhits_ql0.1", "nhits_ql0.9", ["nhits-loc", "nhits-scale", "nhits-mu-1"]),
        ("nhits", "nhits-ql0.1", "nhits-ql0.9", []),
        ("TimeGPT", "TimeGPT-q-10", "TimeGPT-q-90", []),
        ("yhat", "yhat_lower", "yhat_upper", ["trend", "weekly", "weekly_lower", "additive_terms"]),
        ("mean", "0.1", "0.9", []),
        ("deepar_mean", "deepar_0.1", "deepar_0.9", []),
    ],
)
def test_other_libraries_quantile_columns(point, low, high, others):
    table = TABLE.assign(**{"d-lo-80": TABLE.d * 0.9, "d-hi-80": TABLE.d * 1.1})
    named = table.drop(columns="d").assign(**dict.fromkeys(others, table.d * 2), d=table.d)
    named = named.rename(columns={"d": point, "d-lo-80": low, "d-hi-80": high})
    blend = BlendForecaster().fit(named)
    assert set(blend.members_) == {*"abc", point}
    pd.testing.assert_frame_equal(blend.predict(named), BlendForecaster().fit(table).predict(table))


def test_a_parameter_in_a_members_name_is_no_level():
    table = TABLE.rename(columns={"a": "ses_0.1", "b": "ses_0.9", "c": "arima-std"})
    assert len(BlendForecaster().fit(table).members_) == 4


def test_autogluons_index():
    table = TABLE.rename(columns={"unique_id": "item_id", "ds": "timestamp"})
    table = table.set_index(["item_id", "timestamp"])
    result = BlendForecaster().fit(table).predict(table)
    assert_array_equal(result.consensa, BlendForecaster().fit(TABLE).predict(TABLE).consensa)


@pytest.mark.parametrize("form", [lambda table: table, pl.from_pandas])
def test_a_plain_long_table(form):
    table = TABLE.melt([*series.KEYS, "y"], var_name="model")
    blend = BlendForecaster().fit(form(table))
    expected = BlendForecaster().fit(TABLE).predict(TABLE, level=80)
    result = blend.predict(form(table))
    assert list(result.columns) == [*series.KEYS, "model", "value"]
    assert_allclose(result["value"], expected.consensa)
    result = blend.predict(form(table), level=80)
    assert_allclose(result["quantile"].to_numpy()[:4], [np.nan, 0.1, 0.5, 0.9])
    assert_allclose(result["value"].to_numpy()[3::4], expected["consensa-hi-80"])


def test_a_plain_long_table_of_quantiles():
    names = {"model_id": "model", "output_type_id": "quantile"}
    plain = HUB.drop(columns="output_type").rename(columns=names)
    assert_allclose(blend_line(plain), blend_line(HUB))


@pytest.mark.parametrize(
    "names",
    [
        {"y": "value", "target_end_date": "truth_date"},
        {"y": "value", "target_end_date": "time_idx"},
        {"y": "oracle_value"},
        {"y": "observation", "target_end_date": "date"},
    ],
)
def test_a_hubs_truths_and_round_id(names):
    cloud = HUB.drop(columns="y").assign(round_id=HUB.reference_date.astype(str))
    truths = TRUTHS.rename(columns=names).assign(as_of="2030-01-01")
    assert_allclose(blend_line(cloud, truths), blend_line(HUB))


@pytest.mark.parametrize("late", [0, 1])
def test_an_origin_and_a_horizon_in_the_unit_of_the_truths(late):
    """Some hubs' weeks end on the day before a whole number of weeks has passed."""
    start = HUB.reference_date.min()
    weekly = {name: start + (HUB[name] - start) * 7 for name in series.HUB_KEYS[1:]}
    table = HUB.assign(**weekly)
    truths = table[list(TRUTHS)].drop_duplicates()
    bare = table.drop(columns=["y", "target_end_date"])
    bare["reference_date"] += pd.Timedelta(days=late)
    assert_allclose(blend_line(bare, truths), blend_line(table))


def test_the_levels_0_and_1():
    ends = HUB[HUB.output_type_id.isin([0.05, 0.95])]
    ends = ends.assign(output_type_id=ends.output_type_id.round())
    table = pd.concat([HUB, ends.assign(value=ends.value * (0.8 + 0.4 * ends.output_type_id))])
    values = BlendForecaster().fit(table).predict(table).value.to_numpy().reshape(-1, 7)
    assert (np.diff(values) > 0).all()
    assert np.isfinite(blend_line(table)).all()


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["Org-baseline", "Org-ensemble", "Org-lop_norm", "CU-ensemble"], ["CU-ensemble"]),
        (["RSVHub-ensemble", "CMU-climate_baseline", "x", "y"], ["CMU-climate_baseline", "x", "y"]),
    ],
)
def test_a_hubs_own_models_are_members_only_on_request(names, kept):
    table = HUB.replace({"model_id": dict(zip("abcd", names, strict=True))})
    blend = BlendForecaster().fit(table)
    assert list(blend.members_) == kept and names[0] in str(blend.skipped_)
    assert set(blend.explain(table).member) == set(kept)
    assert len(BlendForecaster(members=names).fit(table).members_) == 4


@pytest.mark.parametrize(
    "clock",
    [
        pd.bdate_range("2024-01-02", periods=21),
        pd.bdate_range("2024-01-02", periods=21, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        pd.bdate_range("2024-03-20", periods=21, tz="Europe/London"),
        pd.period_range("2020Q3", periods=21, freq="Q").astype(str),
        pd.date_range("2024-01-20", periods=21).strftime("%Y%m%d").astype(int),
        pd.date_range("2024-01-01", periods=21, freq="MS").strftime("%Y%m"),
    ],
)
def test_horizons_count_the_calendars_own_steps(clock):
    step = {name: (TABLE[name] - TABLE.cutoff.min()).dt.days for name in ("ds", "cutoff")}
    table = TABLE.assign(ds=clock[step["ds"]], cutoff=clock[step["cutoff"]])
    rows = BlendForecaster().backtest(table, return_forecasts=True)[1]
    assert_array_equal(rows.horizon, np.tile([1, 2, 3, 4], len(rows) // 4))
    blend, now = BlendForecaster().fit(table), table[step["cutoff"] == 12]
    expected = blend.predict(now, level=80).drop(columns="cutoff")
    pd.testing.assert_frame_equal(blend.predict(now.drop(columns="cutoff"), level=80), expected)
