"""Files as other programs write them, and files past reason."""

import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

WORDS = ["neg", "pos"]


@pytest.mark.parametrize("step", [timedelta(hours=1), timedelta(days=1), timedelta(seconds=30.5)])
@pytest.mark.parametrize("other", ["pandas.csv", "polars.csv", "b.parquet", "b.arrow"])
def test_times_in_a_workbook_join_with_any_spelling(run, step, other):
    times = [datetime(2025, 1, 1) + i * step for i in range(30)]
    pd.DataFrame({"id": times, "p": [i + 0.25 for i in range(30)]}).to_excel("a.xlsx", index=False)
    table = pl.DataFrame({"id": times, "p": [i + 0.75 for i in range(30)]}).reverse()
    table.to_pandas().to_csv("pandas.csv", index=False)
    table.write_csv("polars.csv")
    table.write_parquet("b.parquet")
    table.write_ipc("b.arrow")
    out = run.mean("a.xlsx", other, "--task regression")[1]
    assert out["prediction"].to_list() == [i + 0.5 for i in range(30)]
    assert out["id"].str.len_chars()[0] == (10 if step.days else 19)


@pytest.mark.parametrize("other", ["utc.parquet", "pandas.csv", "polars.csv", "z.csv", "local.csv"])
def test_times_with_zones_join_by_their_moment(run, other):
    times = pd.date_range("2025-03-29 12:00", periods=30, freq="h", tz="Europe/Paris")
    pd.DataFrame({"id": times, "p": [i + 0.25 for i in range(30)]}).to_parquet("a.parquet")
    table = pd.DataFrame({"id": times.tz_convert("UTC"), "p": [i + 0.75 for i in range(30)]})
    table.to_parquet("utc.parquet")
    table.assign(id=times).to_csv("pandas.csv", index=False)
    pl.from_pandas(table).write_csv("polars.csv")
    table.to_csv("z.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    table.assign(id=times.tz_localize(None)).to_csv("local.csv", index=False)
    out = run.mean("a.parquet", other, "--task regression")[1]
    assert out["prediction"].to_list() == [i + 0.5 for i in range(30)]


@pytest.mark.parametrize(
    ("null", "part"), [("__HIVE_DEFAULT_PARTITION__", "part-0"), ("NULL", "data_0")]
)
def test_a_null_partition_is_a_missing_value(run, votes, null, part):
    for (kind,), rows in votes().partition_by("kind", as_dict=True, include_key=False).items():
        rows.write_parquet(f"t.parquet/kind={kind.replace('owl', null)}/{part}.parquet", mkdir=True)
    told = run.mean("t.parquet --target kind")[0]
    assert told["classes"] == ["cat", "dog", "owl"]
    assert told["labelled"] == (votes()["kind"] != "owl").sum()


def write_lines(records):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))


LISTED = {
    "one choice": lambda i, w: [{"id": i, "who": who, "said": [w]} for who in "abca"],
    "parallel": lambda i, w: [{"id": i, "who": list("abc"), "said": [w, w, None]}],
    "both": lambda i, w: [{"id": i, "who": list("abc"), "said": [[w], [w], []]}],
    "objects": lambda i, w: [{"id": i, "r": [{"who": who, "said": w} for who in "abc"]}],
}


@pytest.mark.parametrize("form", LISTED)
def test_lists_in_a_long_table(run, form):
    write_lines(record for i in range(20) for record in LISTED[form](i, WORDS[i % 2]))
    names = "id,r__who,r__said" if form == "objects" else "id,who,said"
    assert run.mean("a.jsonl --long", names)[1]["prediction"].to_list() == WORDS * 10


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ({"who": "a", "said": ["neg"]}, {"said": WORDS}, "line 4, column 'said': it lists 2"),
        ({"who": ["a"], "said": ["neg"]}, {"said": WORDS}, "line 4: the lists 'who' and 'said'"),
        ({"who": "a", "said": [{"x": 1}]}, {}, "column 'said' holds Struct"),
    ],
)
def test_lists_that_are_not_one_answer_are_refused(run, usual, odd, message):
    write_lines({"id": i} | usual | (odd if i == 3 else {}) for i in range(9))
    assert message in run.error("combine a.jsonl --long id,who,said -o out.csv")


def test_far_cells_in_a_workbook(run, forecasts):
    table = forecasts().drop("price")
    book = openpyxl.Workbook()
    for row in [table.columns, *table.rows()]:
        book.active.append(row)
    book.active["AZ900"] = " "
    book.active["XFD1000000"].number_format = "0.0"
    book.create_sheet("other")["XFD1000000"] = "far"
    book.save("near.xlsx")
    told, out = run.mean("near.xlsx")
    assert (out.height, told["left_out"]) == (60, {})
    book.active["ZZ100000"] = " "
    book.save("far.xlsx")
    assert "ZZ100000" in run.error("combine far.xlsx -o out.csv")


ROWS = "".join(f"{i},2.5,3.5\n" for i in range(8000))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "0" * 99_000, "line 1 is longer"),
        ("a.csv", "id,a,b\n" + ROWS + "1,2," + "0" * 99_000, "line 8002 is longer"),
        ("a.jsonl", '{"a": 1}\n{"a": "' + "0" * 99_000, "line 2 is longer"),
        ("a.csv", 'id,a,b\nx,1.5,2.5\ny,"2,3\n' + ROWS, "line 3 has a stray quot"),
        ("a.csv", 'id,a,b\nx,1.5,2.5\ny,2",3\n' + ROWS, "line 3 has a stray quot"),
        ("a.csv", "id,a,b\n" + ROWS + 'y,"2,3\nz,1,2\n', "line 8002 has a stray quot"),
    ],
    ids=["header", "row", "json", "opening quote", "inner quote", "late quote"],
)
@pytest.mark.usefixtures("small_batches")
def test_an_endless_line_or_cell_is_refused_by_name(run, monkeypatch, name, content, message):
    monkeypatch.setattr("consensa.files.text.LONGEST_LINE", 20_000)
    Path(f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    error = run.error(f"combine {name}.gz -o out.csv")
    assert f"{name}.gz" in error and message in error
