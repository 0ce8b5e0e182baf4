"""Each option of a fit gives what the library gives with the same setting."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import consensa


def predicted(path="out.parquet"):
    return pl.read_parquet(path)["prediction"].to_numpy()


@pytest.mark.parametrize(
    ("flags", "setting"),
    [
        ("--loss absolute_error", {"loss": "absolute_error"}),
        ("--quantile 0.9", {"loss": "quantile", "quantile": 0.9}),
        ("--warn-only", {"self_correct": "warn"}),
        ("--trusted A,c", {"trusted": ["a", "c"]}),
    ],
)
def test_settings_reach_the_blend(run, forecasts, flags, setting):
    table = forecasts(200)
    table.write_parquet("in.parquet")
    run("fit in.parquet --target price -o m", flags)
    saved = consensa.load("m").get_params()
    assert {
        name: list(saved[name]) if name == "trusted" else saved[name] for name in setting
    } == setting
    run("combine in.parquet --target price -o out.parquet", flags)
    members = table.select(*"abcd")
    expected = consensa.BlendRegressor(**setting).fit(members, table["price"]).live()
    assert_allclose(predicted(), expected.predict(members))


def test_the_summary_gives_the_choice_and_the_fitted_loss(run, forecasts):
    table = forecasts(200)
    table.write_parquet("in.parquet")
    run("fit in.parquet --target price --loss absolute_error -o m")
    choice = consensa.load("m").method_.choice_
    summary = run("predict m in.parquet --target price -o out.parquet")
    assert summary["choice"]["gain"] == choice.gain
    assert str(choice) in run.text("predict m in.parquet -o out.parquet")
    misses = np.abs(predicted() - table["price"].to_numpy())
    assert summary["score"]["absolute_error"] == pytest.approx(misses.mean())


def test_intervals_are_columns(run, forecasts):
    table = forecasts(200)
    table.write_parquet("in.parquet")
    run("fit in.parquet --target price -o m")
    run("predict m in.parquet --level 80,99.5 -o out.parquet")
    run("combine in.parquet --target price --level 80,99.5 -o both.parquet")
    out = pl.read_parquet("out.parquet")
    assert out.equals(pl.read_parquet("both.parquet"))
    for level in (80, 99.5):
        expected = consensa.load("m").live().predict_interval(table.select(*"abcd"), level=level)
        assert_allclose(out[f"prediction-lo-{level}", f"prediction-hi-{level}"], expected)


@pytest.mark.parametrize("source", ["--target price", "--labels truth.csv --target price"])
def test_weights_reach_fit_and_learn(run, forecasts, source):
    table = forecasts(200).with_columns(count=pl.int_range(200) % 5 * 3.0)
    table.write_csv("truth.csv")
    (table.drop("price", "count") if "labels" in source else table).write_csv("in.csv")
    run("fit in.csv --weight count -o m", source)
    run("learn m in.csv --weight count --state s", source)
    run("predict m in.csv --state s -o out.parquet")
    given = table.select(*"abcd"), table["price"], table["count"]
    live = consensa.BlendRegressor().fit(*given).live().learn(*given)
    assert_allclose(predicted(), live.predict(given[0]))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit in.csv -o m --loss quantile", "--quantile"),
        ("fit in.csv -o m --loss hinge", "absolute_error"),
        ("fit in.csv -o m --loss absolute_error --task classification", "for numbers"),
        ("fit in.csv -o m --warn-only --no-self-correct", "pass one"),
        ("fit in.csv -o m --trusted nobody", "'nobody'"),
        ("fit in.csv -o m --target price --weight debt", "line 2, column 'debt'"),
        ("combine in.csv -o out.csv --level 90", "--target"),
        ("combine in.csv -o out.csv --target price --level 0.9", "percent"),
        ("combine in.csv -o out.csv --target price --level high", "percent"),
    ],
)
def test_bad_settings_get_one_line(run, forecasts, command, cause):
    forecasts().with_columns(debt=-1.5).write_csv("in.csv")
    assert cause in run.error(command, "--members a,b,c,d")


def test_costs_give_the_trade_off_and_are_saved(run, chances):
    table = chances(rows=300)
    table.write_parquet("in.parquet")
    flags = "in.parquet --target kind --costs A=0,b=0.5,c=2"
    blend = consensa.BlendClassifier(costs={"a": 0, "b": 0.5, "c": 2})
    expected = blend.fit(table.drop("id", "kind"), table["kind"]).tradeoff_
    assert run("fit -o m", flags)["tradeoff"] == expected.to_dicts()
    assert consensa.load("m").tradeoff_.equals(expected)
    assert "everyone" in run.text("compare --methods mean --repeats 1", flags)
    assert "'c' has no cost" in run.error("fit in.parquet --target kind --costs a=0,b=1 -o m")
    assert "'b=free'" in run.error("fit in.parquet --target kind --costs a=0,b=free -o m")
