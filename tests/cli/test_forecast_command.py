"""consensa forecast."""

from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from consensa import BlendForecaster

DATA = Path(__file__).parents[1] / "forecast" / "data"
PAST = pd.read_csv(DATA / "cross_validation.csv")
NOW = pd.read_csv(DATA / "predict.csv")
MODELS = ["AutoETS", "Theta", "Naive"]


def test_cross_validation_and_new_forecasts(run):
    files = [str(DATA / "cross_validation.csv"), str(DATA / "predict.csv")]
    summary = run("forecast", files, "-o out.csv --level 90 --backtest --report page.html")
    expected = BlendForecaster().fit(PAST).predict(NOW, level=90)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
    scores = BlendForecaster().backtest(PAST, level=90)
    assert_allclose([line["wis"] for line in summary["scores"]], scores.wis)
    assert "Weights over time" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("origin", [-1, -2])
def test_an_origin_is_blended_without_its_own_truths(run, origin):
    cutoff = sorted(set(PAST.cutoff))[origin]
    for model in MODELS:
        PAST.filter(regex=f"^(unique_id|ds|cutoff|y|{model}.*)$").to_parquet(f"{model}.parquet")
    flags = "" if origin == -1 else f"--origin {cutoff}"
    assert "healthy" in run.text("forecast *.parquet -o out.csv", flags)
    blend = BlendForecaster(members=MODELS).fit(PAST[PAST.cutoff < cutoff])
    expected = blend.predict(PAST[PAST.cutoff == cutoff]).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)


def test_a_hub_folder(run):
    keys = {"unique_id": "location", "cutoff": "reference_date", "ds": "target_end_date"}
    table = PAST.rename(columns=keys).assign(location=lambda t: "0" + t.location.str[-1])
    parts = []
    for model in MODELS:
        levels = {f"{model}-lo-80": 0.1, model: 0.5, f"{model}-hi-80": 0.9}
        rows = table.rename(columns=levels).melt(keys.values(), levels.values(), "output_type_id")
        rows = rows.assign(output_type="quantile").astype({"output_type_id": float})
        parts.append(rows.assign(model_id=model))
        Path(f"hub/model-output/{model}").mkdir(parents=True)
        for day, part in rows.groupby("reference_date"):
            path = f"hub/model-output/{model}/{day}-{model}"
            if model == "Theta":
                dated = part.assign(reference_date=pd.Timestamp(day).date())
                dated.to_parquet(f"{path}.parquet")
            else:
                part.to_csv(f"{path}.csv", index=False)
    Path("hub/model-output/README.md").write_text("Submissions")
    truths = table[["location", "target_end_date"]].assign(observation=table.y)
    truths.to_csv("truths.csv", index=False)
    run("forecast hub --actuals truths.csv -o out.csv --name ours")
    rows = pd.concat(parts)
    last = rows.reference_date == rows.reference_date.max()
    expected = BlendForecaster(name="ours").fit(rows[~last], truths).predict(rows[last])
    result = pd.read_csv("out.csv", dtype={"location": str})
    pd.testing.assert_frame_equal(result, expected, check_like=True)
    run("forecast hub -o out.parquet")
    schema = pl.read_parquet("out.parquet").schema
    assert (schema["reference_date"], schema["output_type_id"]) == (pl.Date, pl.Float64)


def test_a_spreadsheet_export(run):
    PAST.to_csv("plain.csv", index=False)
    run("forecast plain.csv -o expected.csv")
    dates = {name: pd.to_datetime(PAST[name]).dt.strftime("%d.%m.%Y") for name in ("ds", "cutoff")}
    typed = PAST.assign(**dates, note="checked").rename(columns={"y": "Y"})
    typed.to_csv("in.csv", sep=";", decimal=",", index=False)
    assert "line 2" in run.error("forecast in.csv -o out.csv")
    assert run("forecast in.csv -o out.csv --date-format %d.%m.%Y")["left_out"] == ["note"]
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()


def test_refusals(run):
    PAST.to_csv("in.csv", index=False)
    assert "-o FILE" in run.error("forecast in.csv")
    assert "also an input" in run.error("forecast in.csv -o in.csv")
    assert "set --id" in run.error("forecast in.csv -o out.csv --id shop")
    assert "the last ones are" in run.error("forecast in.csv -o out.csv --origin 1999-01-01")


def write_hub(teams=("t-a", "t-b", "t-c", "Hub-ensemble")):
    """Two rounds in typed files. Gives the last file of each team."""
    last = {}
    for number, team in enumerate(teams):
        Path("model-output", team).mkdir(parents=True)
        for day in (date(2024, 1, 6), date(2024, 1, 13)):
            rows = {
                "reference_date": day,
                "horizon": 1,
                "location": "01",
                "output_type": "quantile",
            }
            rows |= {"output_type_id": [0.1, 0.5, 0.9], "value": [9 + number, 20, 30 + number]}
            last[team] = Path("model-output", team, f"{day}-{team}.parquet")
            pl.DataFrame(rows).cast({"horizon": pl.Int8}).write_parquet(last[team])
    return last


def test_a_hubs_types_are_kept_and_its_own_ensemble_is_named(run):
    files = write_hub()
    pl.read_parquet(files["t-a"]).write_ipc(files["t-a"].with_suffix(".arrow"))
    files["t-a"].unlink()
    summary = run("forecast model-output -o out.parquet")
    assert {each["member"] for each in summary["health"]} == {"t-a", "t-b", "t-c"}
    assert "Hub-ensemble" in str(summary["skipped"])
    assert (
        pl.read_parquet("out.parquet").drop("model_id").schema
        == pl.read_parquet(files["t-b"]).schema
    )
    assert run("forecast model-output -o out.csv --members Hub-*,t-b")["members"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.clear(),
        lambda rows: rows.drop("value"),
        lambda rows: rows.drop("location"),
        lambda rows: rows.with_columns(note=pl.lit("late")),
        lambda rows: rows.with_columns(value=pl.lit("high")),
        lambda rows: rows.with_columns(output_type_id=50),
        lambda rows: rows.with_columns(output_type_id=0.5),
        lambda rows: rows.with_columns(reference_date=pl.lit("13 January")),
        lambda rows: rows.with_columns(reference_date=7),
        lambda rows: rows.with_columns(reference_date=date(2024, 1, 6), value=1),
        lambda rows: rows.with_columns(reference_date=date(2025, 1, 13)),
        None,
    ],
)
def test_one_bad_submission_is_skipped_and_named(run, damage):
    bad = write_hub()["t-b"]
    if damage:
        damage(pl.read_parquet(bad)).write_parquet(bad)
    else:
        bad.write_bytes(bad.read_bytes()[:100])
    assert list(run("forecast model-output -o out.csv")["skipped_files"]) == [str(bad)]
    bad.unlink()
    run("forecast model-output -o expected.csv")
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()


def test_the_truths_are_checked_before_the_forecasts_are_read(run):
    Path("in.csv").write_text("")
    Path("y.csv").write_text("location,date,cases\n01,2024-01-13,5\n")
    assert "set --target, for the actuals" in run.error(
        "forecast in.csv --actuals y.csv -o out.csv"
    )


def test_the_current_series_are_written_and_counted(run):
    first = PAST.unique_id == PAST.unique_id[0]
    table = PAST[~first | (PAST.cutoff == PAST.cutoff.min())]
    table.assign(y=table.y.mask(first)).to_csv("in.csv", index=False)
    said = run.text("forecast in.csv -o out.csv --forecasts past.csv")
    result, count = pd.read_csv("out.csv"), PAST.unique_id.nunique()
    assert result.unique_id.nunique() == count
    assert f"Wrote {len(result)} rows for {count} of {count} series to out.csv" in said
    assert {"horizon", "y", "consensa"} < set(pd.read_csv("past.csv"))
    table.drop(columns="y").to_csv("in.csv", index=False)
    assert run.text("forecast in.csv -o out.csv").startswith("No truths were found")


def test_a_file_for_each_model_of_autogluon(run):
    table = PAST.rename(columns={"unique_id": "item_id", "ds": "timestamp"})
    for model in MODELS:
        names = {model: "mean", f"{model}-lo-80": "0.1", f"{model}-hi-80": "0.9"}
        own = table[["item_id", "timestamp", "cutoff", "y", *names]].rename(columns=names)
        own.to_csv(f"{model}.csv", index=False)
    summary = run("forecast", *(f"{model}={model}.csv" for model in MODELS), "-o out.csv")
    assert summary["members"] == 3 and "consensa-hi-80" in pd.read_csv("out.csv")
