"""Both layouts, in both frame libraries; times; actuals; refusals."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import series
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from consensa import BlendForecaster, CorrectionWarning, InputError

DATA = Path(__file__).parent / "data"
PAST, NOW = series.split(series.wide())


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_the_unit_of_times_does_not_matter(unit):
    past = pl.read_csv(DATA / "cross_validation.csv", try_parse_dates=True)
    timed = past.with_columns(pl.col("ds", "cutoff").cast(pl.Datetime(unit)))
    assert_allclose(BlendForecaster().fit(timed).weights_, BlendForecaster().fit(past).weights_)


def test_the_output_of_statsforecast():
    past = pd.read_csv(DATA / "cross_validation.csv", parse_dates=["ds", "cutoff"])
    now = pd.read_csv(DATA / "predict.csv", parse_dates=["ds"])
    blend = BlendForecaster().fit(past)
    assert blend.members_ == ("AutoETS", "Naive", "SeasonalNaive", "Theta")
    assert blend.weights_.argmin() == 1
    result = blend.predict(now)
    ends = ["consensa-lo-99.5", "consensa-lo-80", "consensa-hi-80", "consensa-hi-99.5"]
    assert list(result) == ["unique_id", "ds", "consensa", *ends]
    assert (np.diff(result[[*ends[:2], "consensa", *ends[2:]]]) > 0).all()
    assert_allclose(result.consensa, (now.AutoETS + now.Theta) / 2, rtol=0.1)


@pytest.mark.parametrize("form", [lambda table: table, series.long])
def test_neither_row_order_nor_the_library_matters(form):
    past, now = form(PAST), form(NOW)
    expected = BlendForecaster().fit(past).predict(now, level=80)
    shuffled = [pl.from_pandas(t.sample(frac=1, random_state=0).iloc[:, ::-1]) for t in (past, now)]
    result = BlendForecaster().fit(shuffled[0]).predict(shuffled[1], level=80)
    assert isinstance(result, pl.DataFrame) and isinstance(expected, pd.DataFrame)
    keys = [name for name in expected if not name.startswith(("consensa", "value"))]
    both = expected.merge(result.to_pandas(), on=keys, validate="1:1")
    assert len(both) == len(expected)
    assert_array_equal(both.filter(regex="_x$"), both.filter(regex="_y$"))


def test_a_wide_result_keeps_the_rows_and_their_index():
    now = NOW.sample(frac=1, random_state=0)
    blend = BlendForecaster(name="ours").fit(PAST.set_index("unique_id"))
    result = blend.predict(now)
    pd.testing.assert_frame_equal(result[series.KEYS], now[series.KEYS])
    assert_array_equal(result.ours.sort_index(), blend.predict(NOW).ours)
    assert blend.fit(PAST.assign(ours=0.0)).members_ == tuple("abcd")


def test_a_hub_with_several_targets_and_output_types():
    quantiles = series.long(NOW).drop(columns="y").assign(target="cases")
    middle = quantiles[quantiles.output_type_id == 0.5].assign(output_type_id=None)
    table = pd.concat(
        [
            quantiles.astype({"output_type_id": str}),
            middle.assign(output_type="mean", value=middle.value + 1),
            middle.assign(output_type="median", target="deaths", value=middle.value / 10),
            middle.assign(output_type="pmf", output_type_id="high"),
            middle.assign(output_type="cdf", output_type_id="0.33"),
            middle[:3].assign(output_type="mean", target="peak", target_end_date=pd.NaT),
        ]
    )
    blend = BlendForecaster().fit(table)
    skipped = {"rows of type cdf": 960, "rows of type pmf": 960, "rows without a time": 3}
    assert blend.skipped_ == skipped
    with pytest.warns(CorrectionWarning, match="rows of type pmf: 960"):
        result = blend.predict(table)
    assert list(result) == list(table) and set(result.model_id) == {"consensa"}
    counts = result.groupby(["target", "output_type"]).size().to_dict()
    assert counts == {
        ("cases", "mean"): 240,
        ("cases", "quantile"): 1200,
        ("deaths", "median"): 240,
    }
    half = result.value[result.output_type_id == "0.5"].to_numpy()
    assert_allclose(result.value[result.output_type == "mean"], half + 1)
    assert_allclose(result.value[result.output_type == "median"], half / 10)


@pytest.mark.parametrize("kind", ["mean", "median"])
def test_a_hub_of_points_alone(kind):
    table = series.long(PAST, [0.5]).assign(output_type=kind, output_type_id=np.nan)
    for past in (table, table.drop(columns="y")):
        result = BlendForecaster().fit(past).predict(table)
        assert set(result.output_type) == {kind}
        assert_allclose(result.value, PAST.y, rtol=0.2)
    result = BlendForecaster().fit(table).predict(table, level=80)
    assert result.output_type_id[:4].fillna(0).tolist() == [0, 0.1, 0.5, 0.9]
    assert (np.diff(result.value.to_numpy().reshape(-1, 4)[:, 1:]) > 0).all()


def test_members_at_differing_levels_and_with_only_a_point():
    table = pd.DataFrame({"ds": [1, 2], "a": 10.0, "b": 10.0, "c": 10.0})
    for member, level in (("a", 80), ("b", 95)):
        reach = 2 * norm.ppf(0.5 + level / 200)
        table[f"{member}-lo-{level}"], table[f"{member}-hi-{level}"] = 10 - reach, 10 + reach
    result = BlendForecaster().fit(table).predict(table, level=[50, 99])
    assert_allclose(result.iloc[0, 2:], norm.ppf([0.005, 0.25, 0.75, 0.995], 10, 2))


def test_crossed_and_infinite_values_are_mended_and_counted():
    table = series.long(NOW[["unique_id", "ds", "cutoff", "y", "a"]]).drop(columns="y")
    damaged = table.copy()
    damaged.loc[[0, 4], "value"] = table.value[[4, 0]].to_numpy()
    damaged.loc[6, "value"] = np.inf
    with pytest.warns(CorrectionWarning, match="infinite forecasts: 1; .*crossed.*: 1"):
        result = BlendForecaster().fit(table).predict(damaged)
    assert_allclose(result.value, table.value)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QE", "YS", "W", "h", "15min", "text", "number"])
def test_horizons_count_periods_with_or_without_a_cutoff(frequency):
    table = series.wide(origins=9, steps=4, series=12)
    day = {name: (table[name] - table.cutoff.min()).dt.days for name in ("ds", "cutoff")}
    step = day["ds"] - day["cutoff"]
    if frequency == "number":
        clock = np.arange(40) * 5
    elif frequency == "text":
        clock = pd.period_range("2020-01", periods=40, freq="M").astype(str)
    else:
        clock = pd.date_range("2021-03-27", periods=40, freq=frequency, tz="Europe/Paris")
    table = table.assign(ds=clock[day["ds"]], cutoff=clock[day["cutoff"]])
    past, now = series.split(table.assign(y=table.y * np.where(step == 3, 1.3, 1)))
    blend = BlendForecaster().fit(past)
    assert series.error(blend.predict(now).consensa, now) < 0.055
    assert_array_equal(
        blend.predict(now.drop(columns="cutoff")).consensa, blend.predict(now).consensa
    )


def test_a_hub_with_a_horizon_and_no_origin():
    past, now = series.long(PAST), series.long(NOW)
    expected = BlendForecaster().fit(past).predict(now)
    past, now = (table.drop(columns="reference_date") for table in (past, now))
    assert_array_equal(BlendForecaster().fit(past).predict(now).value, expected.value)


def test_actuals_join_on_the_columns_that_they_share():
    past = series.long(PAST).assign(target="cases", location=lambda t: t.location.str[1:])
    now = past[past.reference_date == past.reference_date.max()].drop(columns="y")
    expected = BlendForecaster().fit(past).predict(now).value
    truths = past[["location", "target_end_date", "y"]].rename(columns={"y": "oracle_value"})
    latest = truths.astype({"location": int}).assign(output_type="quantile", as_of="2025-01-02")
    actuals = pd.concat(
        [
            latest,
            latest.assign(as_of="2025-01-01", oracle_value=5.0),
            latest.assign(output_type="pmf", oracle_value=1.0),
        ]
    )
    blend = BlendForecaster().fit(past.drop(columns="y"), pl.from_pandas(actuals))
    assert_array_equal(blend.predict(now).value, expected)


def test_a_row_that_nobody_answers_is_left_empty():
    now = NOW.copy()
    now.loc[3, list("abcd")] = np.nan
    with pytest.warns(CorrectionWarning, match="no member answered"):
        result = BlendForecaster().fit(PAST).predict(now, level=80)
    assert result.index[result.isna().any(axis=1)].tolist() == [3]


HUB = series.long(NOW)


@pytest.mark.parametrize(
    ("options", "table", "actuals", "message"),
    [
        ({}, PAST.to_numpy(), None, "pandas or Polars"),
        ({}, PAST[:0], None, "no forecasts"),
        ({}, pd.concat([PAST, PAST[:1]]), None, "two rows are for s00 at 2024-01-02"),
        ({}, PAST.rename(columns={"unique_id": "shop"}), None, "no column 'unique_id'.*shop"),
        ({}, PAST.assign(note="late"), None, "'note' holds 'late'"),
        ({}, PAST.assign(ds="01/02/2024"), None, "year first"),
        ({}, PAST.assign(cutoff=0), None, "both be dates"),
        ({}, PAST, PAST.assign(unique_id="other"), "no series of the actuals"),
        ({}, PAST, pd.concat([PAST, PAST.assign(y=0)]), "different values"),
        ({}, HUB.drop(columns="model_id"), None, "name of the folder"),
        ({}, HUB.assign(output_type_id=50), None, "between 0 and 1"),
        ({}, pd.concat([HUB, HUB[:1].assign(value=0)]), None, "'a' has two different values"),
        ({}, HUB.assign(y=np.arange(len(HUB))), None, "different truths"),
        ({}, HUB.assign(team=HUB.model_id), None, "no two members.*team"),
        ({"target_col": "sales"}, PAST, None, "no column 'sales'"),
        ({"cutoff_col": "made"}, NOW, None, "no column 'made'|holds"),
        ({"members": ["a", "z"]}, PAST, None, "names 'z'"),
        ({"trusted": ["z"]}, PAST, None, "names 'z'"),
        ({"loss": "squared_log_error"}, PAST.assign(y=-1), None, "negative"),
    ],
)
def test_refusals(options, table, actuals, message):
    with pytest.raises(InputError, match=message):
        BlendForecaster(**options).fit(table, actuals)


def test_refusals_at_predict():
    blend = BlendForecaster().fit(PAST.drop(columns="y"))
    with pytest.raises(InputError, match="percentage"):
        blend.predict(NOW, level=0.9)
    with pytest.raises(InputError, match="intervals need"):
        blend.predict(NOW, level=90)
    with pytest.raises(InputError, match="named by"):
        blend.predict(HUB)
