"""consensa forecast."""

from pathlib import Path

import pandas as pd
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
