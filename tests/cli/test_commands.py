"""What the commands compute, write and print."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import consensa


def test_commands_equal_the_library(run, chances):
    table = chances(rows=300)
    table.head(200).write_parquet("train.parquet")
    table.tail(100).write_parquet("new.parquet")
    run("fit train.parquet --target kind -o m.consensa")
    summary = run("predict m.consensa new.parquet --target kind -o out.parquet")
    members, out = table.drop("id", "kind"), pl.read_parquet("out.parquet")
    blend = consensa.BlendClassifier().fit(members.head(200), table["kind"].head(200))
    assert out.columns == ["id", "prediction", "proba__cat", "proba__dog", "proba__owl"]
    np.testing.assert_allclose(out[:, 2:], blend.predict_proba(members.tail(100)), atol=1e-6)
    assert out["prediction"].to_list() == list(
        consensa.load("m.consensa").predict(members.tail(100))
    )
    assert summary["score"]["error"] == pytest.approx(
        (out["prediction"] != table["kind"][200:]).mean()
    )


@pytest.mark.parametrize("classes", [(3, 10, 20), (False, True), ("1", "2", "3")])
def test_model_from_python_reads_csv(run, votes, classes):
    table = votes(classes)
    table.write_csv("in.csv")
    blend = consensa.BlendClassifier().fit(table.select(*"abcde"), table["kind"])
    blend.save("m")
    run("predict m in.csv -o out.parquet")
    expected = blend.predict(table.select(*"abcde")).tolist()
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == expected


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_streaming_equals_one_batch(run, forecasts, request, form):
    table = forecasts(3000)
    {"csv": table.write_csv, "parquet": table.write_parquet, "jsonl": table.write_ndjson}[form](
        f"in.{form}"
    )
    run(f"combine in.{form} --target price -o whole.{form}")
    run(f"fit in.{form} --target price -o m")
    request.getfixturevalue("small_batches")
    assert run(f"predict m in.{form} -o pieces.{form}")["rows"] == 3000
    read = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}[form]
    assert read(f"pieces.{form}").equals(read(f"whole.{form}"))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_late_error_names_its_line_and_keeps_the_old_output(run, chances, output):
    table = chances(rows=3000)
    table.head(200).write_csv("train.csv")
    run("fit train.csv --target kind -o m")
    run("predict m train.csv -o", output)
    table[2500, "kind"] = "cow"
    table.write_csv("new.csv")
    assert "line 2502, column 'kind'" in run.error("predict m new.csv --target kind -o", output)


def test_broken_member_and_gaps_are_reported(run, forecasts):
    forecasts(400).write_csv("train.csv")
    run("fit train.csv --target price -o m")
    row = pl.int_range(pl.len())
    new = forecasts(400, seed=1).with_columns(a=pl.when(row < 200).then("a").otherwise(0.0))
    new.with_columns(pl.when(row != 3).then(pl.col(m)) for m in "abcd").write_csv("new.csv")
    lines = run.text("predict m new.csv -o out.csv").splitlines()
    (about_a,) = (line for line in lines if line.startswith("a "))
    assert "healthy" not in about_a and "from row" in about_a and "399 of 400" in about_a
    assert "Rows that nobody answered, left empty: 1" in lines
    assert Path("out.csv").read_text().splitlines()[4] == "0003,"


def test_names_stay_text_in_the_terminal(run, forecasts):
    forecasts().rename({"a": "[red]a\x1b[2J", "b": "two\nlines"}).write_parquet("in.parquet")
    for command in ("fit in.parquet -o m", "compare in.parquet --repeats 1 --methods mean"):
        printed = run.text(command, "--target price")
        assert r"[red]a\x1b[2J" in printed and "\x1b" not in printed and r"two\nlines" in printed


@pytest.mark.parametrize(
    ("flags", "plan"),
    [
        ("--folds 3 --repeats 2 --metric mae", {"cv": 3, "repeats": 2, "metric": "mae"}),
        ("--forward", {"forward": True}),
        (
            "--group shop --repeats 1",
            {"groups": [f"s{row // 6}" for row in range(60)], "repeats": 1},
        ),
    ],
)
def test_compare_equals_the_library(run, forecasts, flags, plan):
    table = forecasts()
    table.with_columns(shop=pl.format("s{}", pl.int_range(60) // 6)).write_csv("in.csv")
    summary = run("compare in.csv --target price --methods mean,best", flags)
    expected = consensa.compare(
        table.select(*"abcd"), table["price"], methods=["mean", "best"], **plan
    )
    assert summary["scores"] == expected.to_dict()["scores"]
    assert summary["verdict"] == expected.verdict


def test_report_leaves_the_state_alone(run, forecasts):
    forecasts().rename({"a": "sarimax"}).write_csv("in.csv")
    run("fit in.csv --target price -o m")
    run("predict m in.csv -o out.csv --state s")
    before = Path("s").read_bytes()
    run("report m in.csv --target price --state s -o page.html")
    assert "sarimax" in Path("page.html").read_text(encoding="utf-8")
    assert Path("s").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit in.csv", "--output"),
        ("fit in.csv -o m --method magic", "choose from"),
        ("fit in.csv -o m --method greedy", "--target"),
        ("fit in.csv -o m --target cost", "its columns are id, a, b, c, d, price"),
        ("fit in.csv -o m.csv", "writes a model"),
        ("combine in.csv -o nowhere/out.csv", "nowhere/out.csv"),
        ("compare in.csv", "--target"),
        ("predict in.csv in.csv -o out.csv", "in.csv"),
    ],
)
def test_mistakes_get_one_line(run, forecasts, command, cause):
    forecasts().write_csv("in.csv")
    assert cause in run.error(command)


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "polars", "numba", "rich"}),
        ("predict m in.csv -o out.parquet", {"sklearn", "pandas", "matplotlib"}),
    ],
)
def test_commands_load_only_what_they_need(run, forecasts, command, unwanted):
    forecasts().write_csv("in.csv")
    run("fit in.csv --target price -o m")
    python = [sys.executable, "-X", "importtime", "-m", "consensa", *command.split()]
    log = subprocess.run(python, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded and not loaded & unwanted
