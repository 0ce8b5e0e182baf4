"""The blend's status, its estimates and its decisions, from the command line."""

import polars as pl
import pytest

import consensa


def test_health_leads_with_the_status_and_keeps_the_estimates(run, forecasts):
    forecasts(1000).write_parquet("train.parquet")
    new = forecasts(600, seed=1).with_columns(pl.col("a", "b", "c", "d") + 900)
    new.write_parquet("new.parquet")
    assert "status" not in run("fit train.parquet --target price -o m")
    served = run("predict m new.parquet --state s -o out.csv")
    assert (served["status"]["status"], served["status"]["cause"]) == ("shifted", "outputs")
    assert served["performance"]["measured"] is None
    assert run("health m --state s")["members"]["d"]["performance"] == pytest.approx(
        served["members"]["d"]["performance"]
    )
    run("learn m new.parquet --target price --state s")
    text = run.text("health m --state s")
    assert text.startswith("The blend is degraded from row 600: its loss is")
    assert "measured on 600 recent labels" in text


def test_rows_are_marked_as_accepted(run, chances):
    table = chances(rows=1500)
    table.write_parquet("in.parquet")
    facts = run("combine in.parquet --target kind --max-error-rate 0.02 -o out.parquet")
    out = pl.read_parquet("out.parquet")
    wrong = (out["prediction"] != table["kind"]).filter(out["accepted"])
    assert (facts["accepted"], facts["accepted_wrong"]) == (len(wrong), wrong.sum())
    assert 0.3 < len(wrong) / 1500 < 0.95 and wrong.mean() < 0.025
    text = run.text("fit in.parquet --target kind --max-error-rate 0.0001 -o m")
    assert "No row can be answered within an error rate of 0.01%" in text


def test_a_threshold_is_saved_and_applied(run, chances):
    chances(("ham", "spam")).write_parquet("in.parquet")
    text = run.text("fit in.parquet --target kind --threshold 0.05 -o m")
    assert "Predicts spam from a probability of 0.05" in text
    run("predict m in.parquet -o out.parquet")
    out = pl.read_parquet("out.parquet")
    assert ((out["prediction"] == "spam") == (out["proba__spam"] >= 0.05)).all()
    tuned = run("fit in.parquet --target kind --threshold f1 -o m")["threshold"]
    assert consensa.load("m").threshold_ == tuned


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-error-rate 0.1", "--max-error-rate needs labels"),
        ("--threshold best --target kind", "between 0 and 1"),
        ("--threshold 0.2 --target kind", "two classes"),
        ("--threshold 0.2 --task regression", "for classification"),
    ],
)
def test_decisions_that_cannot_work_are_refused(run, chances, flags, message):
    chances().write_parquet("in.parquet")
    assert message in run.error("fit in.parquet -o m", flags)
