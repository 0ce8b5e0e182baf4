"""A cell that is no valid answer: left out and counted, without failing the run."""

import json
from pathlib import Path

import polars as pl
import pytest


def spoil(table, column, value, rows=(9,)):
    return table.with_columns(table[column].cast(str).scatter(list(rows), value))


@pytest.mark.parametrize(
    ("kind", "column", "value"),
    [
        ("forecasts", "b", "ERROR 503"),
        ("forecasts", "b", "1,5"),
        ("chances", "b__dog", "high"),
        ("chances", "b__dog", "45.0"),
        ("votes", "b", "I cannot answer"),
        ("codes", "b", "999"),
        ("codes", "b", "timeout"),
        ("bits", "b", "-1"),
        ("bits", "b", "timeout"),
    ],
)
def test_one_invalid_cell_equals_an_empty_one(run, request, kind, column, value):
    classes = {"codes": (0, 1, 2), "bits": (0, 1)}.get(kind)
    table = (
        request.getfixturevalue("votes")(classes) if classes else request.getfixturevalue(kind)()
    )
    table.write_csv("train.csv")
    run("fit train.csv -o m --target", table.columns[-1])
    spoil(table, column, None).write_csv("empty.csv")
    spoil(table, column, value).write_csv("bad.csv")
    run("predict m empty.csv -o empty.parquet")
    run("predict m bad.csv -o bad.parquet")
    assert pl.read_parquet("bad.parquet").equals(pl.read_parquet("empty.parquet"))


@pytest.mark.parametrize("reply", ["timeout", {"error": "quota"}, {"error": 503}, [1, 2], True])
@pytest.mark.parametrize("member", "abc")
def test_a_reply_of_another_shape_in_json_costs_one_answer(run, chances, member, reply):
    rows = chances(("no", "yes")).select(
        "kind",
        a=pl.struct(no="a__no", yes="a__yes"),
        b=pl.struct(
            label=pl.when(pl.col("b__no") > 0.5).then(pl.lit("no")).otherwise(pl.lit("yes")),
            score="b__no",
        ),
        c="c__yes",
    )
    rows.write_ndjson("train.jsonl")
    run("fit train.jsonl --target kind --method mean -o m")
    records = rows.to_dicts()
    for name, value in (("empty", None), ("bad", reply)):
        records[9][member] = value
        Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
        run(f"predict m in.jsonl -o {name}.parquet")
    assert pl.read_parquet("bad.parquet").equals(pl.read_parquet("empty.parquet"))


def test_a_file_without_one_valid_answer_is_an_error(run, chances):
    table = chances()
    table.write_csv("train.csv")
    run("fit train.csv --target kind -o m")
    table.with_columns(pl.col(pl.Float64) * -3).write_csv("new.csv")
    assert "new.csv, line 2: member 'a'" in run.error("predict m new.csv -o out.csv")


@pytest.mark.parametrize("flags", ["", "--target y"])
@pytest.mark.parametrize("classes", [("no", "yes"), (0, 1), (0, 1, 2)])
def test_a_stray_reply_at_fit_is_no_class_and_is_reported(run, votes, classes, flags):
    table = votes(classes).rename({"kind": "y"})
    spoil(table, "b", None).write_csv("empty.csv")
    spoil(table, "b", "no verdict").write_csv("in.csv")
    summary, out = run.mean("in.csv", flags)
    assert out.equals(run.mean("empty.csv", flags)[1])
    assert summary["stray_replies"] == {"b": {"no verdict": 1}}
    assert "'no verdict' from 'b'" in run.text("fit in.csv --method mean -o m", flags)


def test_many_unknown_replies_at_fit_name_their_line(run, votes):
    table = votes()
    table.with_columns(pl.col("b").replace("owl", "bird")).write_csv("in.csv")
    line = table["b"].index_of("owl") + 2
    assert f"line {line}: member 'b' gives 'bird'" in run.error("fit in.csv --target kind -o m")


@pytest.mark.parametrize("flags", ["", "--target y"])
def test_frequent_refusals_at_fit_are_reported(run, votes, flags):
    spoil(votes().rename({"kind": "y"}), "b", "unsure", range(9, 40)).write_csv("in.csv")
    summary = run.mean("in.csv", flags)[0]
    assert summary["classes"] == ["cat", "dog", "owl"]
    assert summary["stray_replies"] == {"b": {"unsure": 31}}


def test_values_that_self_correction_sets_aside_are_counted(run, forecasts):
    table = forecasts(600).drop("price")
    spoil(table, "c", "1e9", (200, 300, 500)).write_csv("in.csv")
    members = run("combine in.csv --method mean -o out.csv")["members"]
    assert members["c"]["left_out"] == {"missing": 0, "invalid": 0, "set_aside": 3}
    assert "3 set aside" in run.text("combine in.csv --method mean -o out.csv")


@pytest.mark.parametrize(
    "command",
    [
        "fit in.csv -o other",
        "combine in.csv -o out.csv",
        "compare in.csv --methods mean --repeats 1",
        "predict m in.csv -o out.csv",
        "learn m in.csv --state s",
        "report m in.csv -o page.html",
    ],
)
def test_every_summary_counts_missing_and_invalid_values(run, forecasts, command):
    forecasts().write_csv("clean.csv")
    run("fit clean.csv --target price -o m")
    spoil(spoil(forecasts(), "b", "timeout"), "b", None, (3, 4)).write_csv("in.csv")
    counts = run(command, "--target price")["members"]["b"]["left_out"]
    assert (counts["missing"], counts["invalid"]) == (2, 1)


@pytest.mark.usefixtures("small_batches")
def test_a_turn_to_percentages_late_in_a_stream_is_repaired(run, chances):
    table = chances(rows=3000)
    table.head(500).write_csv("train.csv")
    run("fit train.csv --target kind -o m")
    factor = pl.when(pl.int_range(pl.len()) < 2000).then(1).otherwise(100)
    table.with_columns(pl.col("^b__.*$") * factor).write_csv("new.csv")
    assert run("predict m new.csv -o out.csv")["members"]["b"]["status"] == "repaired"


def test_a_refusal_that_members_share_is_no_class(run, votes):
    hard = pl.int_range(pl.len()) % 10 == 0
    refusing = (pl.when(hard).then(pl.lit("No idea")).otherwise(m).alias(m) for m in "abcde")
    votes().with_columns(refusing).write_csv("in.csv")
    facts = run("combine in.csv --target kind -o out.csv")
    assert facts["classes"] == ["cat", "dog", "owl"] and facts["unanswered"] == 12
    assert facts["stray_replies"]["a"] == {"No idea": 12}
