"""`--task answers`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import consensa

MEMBERS = {"large": 0.85, "llama__greedy": 0.6, "small": 0.5, "tiny": 0.45}


@pytest.fixture
def table():
    rng, rows = np.random.default_rng(0), np.arange(300)
    columns = {"id": rows, "question": [f"What is word {row}?" for row in rows]}
    for name, accuracy in MEMBERS.items():
        right = rng.random(len(rows)) < accuracy
        columns[name] = [f"w{row}" if right[row] else f"x{rng.integers(3)} {row}" for row in rows]
    return pl.DataFrame(columns | {"truth": [f"W{row}" for row in rows]})


def expected(table, y):
    answers = table.select(list(MEMBERS))
    return consensa.BlendAnswers().fit(answers, y).answer(answers)


@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in.jsonl"])
def test_combine_gives_what_the_library_does(run, table, name):
    getattr(
        table, {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}[name[3:]]
    )(name)
    summary = run("combine", name, "--task answers --target truth -o out.parquet")
    found, answer = pl.read_parquet("out.parquet"), expected(table, table["truth"])
    assert found.columns == ["id", "prediction", "confidence"]
    assert found["prediction"].to_list() == answer.prediction.tolist()
    np.testing.assert_allclose(found["confidence"], answer.confidence)
    assert (summary["task"], summary["classes"]) == ("answers", None)
    assert list(summary["members"]) == list(MEMBERS) and list(summary["left_out"]) == ["question"]
    wrong = found["prediction"] != table["truth"].str.to_lowercase()
    assert summary["score"]["error"] == pytest.approx(wrong.mean())


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "labels", "long"])
@pytest.mark.parametrize("lists", [50, 250])
def test_truths_may_be_lists(run, table, layout, lists):
    truths = [[f"w{row}", f"x0 {row}"] if row < lists else f"w{row}" for row in range(len(table))]
    listed = pl.Series("truth", [own if isinstance(own, list) else [own] for own in truths])
    records = [row | {"truth": own} for row, own in zip(table.to_dicts(), truths, strict=True)]
    if layout == "parquet":
        table.with_columns(listed).write_parquet("in.parquet")
        given = "in.parquet --target truth"
    elif layout == "long":
        long = table.with_columns(listed).unpivot(list(MEMBERS), index=["id", "truth"])
        long.write_parquet("in.parquet")
        given = "in.parquet --target truth --long id,variable,value"
    else:
        table.drop("truth").write_csv("in.csv")
        records = [{k: r[k] for k in ("id", "truth")} if layout == "labels" else r for r in records]
        Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
        given = "in.csv --labels in.jsonl" if layout == "labels" else "in.jsonl --target truth"
    summary = run("combine", given, "--task answers -o out.parquet")
    found, answer = pl.read_parquet("out.parquet"), expected(table, truths)
    np.testing.assert_allclose(found["confidence"], answer.confidence)
    wrong = [said not in own for said, own in zip(answer.prediction, listed, strict=True)]
    assert summary["score"]["error"] == pytest.approx(np.mean(wrong))
    assert summary["performance"]["measured"] in (None, pytest.approx(np.mean(wrong)))


def test_a_model_predicts_learns_and_reports(run, table):
    sure = np.random.default_rng(0).random(len(table))
    table = table.with_columns(pl.format("So it is <{}>", name).alias(name) for name in MEMBERS)
    table.with_columns(tiny_confidence=sure, tiny__reason=pl.lit("Because")).write_csv("in.csv")
    table.with_columns(pl.col("truth").str.to_lowercase()).write_csv("new.csv")
    run("fit new.csv --task answers --target truth --max-error-rate 0.1 -o m", ["--key", "<(.*)>"])
    summary = run("predict m new.csv --target truth --state s -o out.csv")
    found = pl.read_csv("out.csv")
    assert found.columns == ["id", "prediction", "accepted", "confidence"]
    assert found["prediction"].str.starts_with("So it is <").all()
    assert summary["accepted_wrong"] < 0.1 * summary["accepted"] == 0.1 * found["accepted"].sum()
    assert run("learn m new.csv --target truth --state s")["labelled"] == len(table)
    assert "open-ended answers" in run.text("report m new.csv --target truth -o page.html")
    page = Path("page.html").read_text()
    assert "Vote" in page and "classes" not in page and "So it is" not in page
    summary = run("fit in.csv --task answers -o stated")
    assert set(summary["left_out"]) == {"question", "truth", "tiny__reason"}
    assert "confidence" in consensa.load("stated").model_.schema.kinds


def test_a_file_for_each_member(run, table):
    for name in MEMBERS:
        table.select("id", "question", answer=name).write_ndjson(f"{name}.jsonl")
    run("combine", [f"{name}.jsonl" for name in MEMBERS], "--task answers -o out.parquet")
    found = pl.read_parquet("out.parquet")["prediction"].to_list()
    assert found == expected(table, None).prediction.tolist()


def test_a_few_remarks_are_no_member(run, table):
    table.with_columns(seen=pl.when(pl.col("id") < 3).then(pl.lit("checked"))).write_csv("in.csv")
    assert list(run("fit in.csv --task answers --target truth -o m")["members"]) == list(MEMBERS)


def test_numbers_with_decimal_commas_are_compared_whole(run):
    Path("in.csv").write_text("a;b;y\n2,5;2,50;2,5\n1.200,5;1200,5;7,5\n")
    facts = run("combine in.csv --task answers --key number --target y -o out.csv")
    assert facts["score"]["error"] == 0.5


def test_text_stays_text(run):
    Path("in.csv").write_text("id,a,b\n1,=1+1,=1+1\n2,None,None\n3,007,007\n4,NA,\n5,True,True\n")
    summary = run("combine in.csv --task answers -o out.csv")
    found = pl.read_csv("out.csv", infer_schema=False)["prediction"].to_list()
    assert found == ["'=1+1", "None", "007", None, "True"]
    assert summary["unanswered"] == 1


@pytest.mark.parametrize("target", ["", "--target truth"])
def test_open_ended_input_is_pointed_to_the_task(run, table, target):
    table.write_csv("in.csv")
    assert "--task answers" in run.error("combine in.csv -o out.csv", target)


@pytest.mark.parametrize(
    "command",
    [
        "fit -o m --method mean",
        "fit -o m --threshold 0.3",
        "combine -o o.csv --level 90",
        "compare",
    ],
)
def test_options_for_other_tasks_are_refused(run, table, command):
    table.write_csv("in.csv")
    assert "answers" in run.error(command, "in.csv --task answers --target truth")
