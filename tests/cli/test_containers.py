"""However a table is packed, it gives what the plain CSV file gives."""

import gzip
import os
import uuid
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def assert_mean_of(table, out):
    assert out["id"].to_list() == table["id"].to_list()
    np.testing.assert_allclose(out["prediction"], table.select(*"abcd").mean_horizontal(), 1e-12)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_gzip_in_and_out(run, forecasts, form):
    table = forecasts(3000).drop("price")
    text = table.write_csv() if form == "csv" else table.write_ndjson()
    Path(f"in.{form}.gz").write_bytes(gzip.compress(text.encode()))
    assert_mean_of(table, run.mean(f"in.{form}.gz")[1])
    run(f"fit in.{form}.gz --method mean -o m")
    run(f"predict m in.{form}.gz -o out.{form}")
    run(f"predict m in.{form}.gz -o out.{form}.gz")
    assert gzip.decompress(Path(f"out.{form}.gz").read_bytes()) == Path(f"out.{form}").read_bytes()


def test_damaged_containers_are_named(run, forecasts):
    text = forecasts().write_csv().encode()
    Path("cut.csv.gz").write_bytes(gzip.compress(text)[:-50])
    Path("plain.csv.gz").write_bytes(text)
    Path("note.csv.gz").write_bytes(gzip.compress(text + b"Source: sales\n\n"))
    Path("text.xlsx").write_bytes(text)
    assert "cut.csv.gz: cannot be unzipped" in run.error("combine cut.csv.gz -o out.csv")
    assert "plain.csv.gz: cannot be unzipped" in run.error("combine plain.csv.gz -o out.csv")
    assert "line 62: the last line" in run.error("combine note.csv.gz -o out.csv")
    assert "text.xlsx: cannot be read" in run.error("combine text.xlsx -o out.csv")


@pytest.mark.parametrize("flags", ["", "--decimal comma"])
def test_a_workbook_keeps_its_digits_and_its_ids(run, forecasts, flags):
    table = forecasts().drop("price").with_columns(pl.col(*"abcd") / 7e12)
    workbook("in.xlsx", data=[["Prices, March"], [], table.columns, *table.rows()])
    assert_mean_of(table, run.mean("in.xlsx --task regression", flags)[1])


def test_sheets_are_chosen_and_rows_are_named(run, votes):
    table = votes((0, 1, 2)).with_columns(id=pl.int_range(120) + 10**12)
    rows = [table.columns, *table.rows()]
    workbook("in.xlsx", first=rows, second=[*rows[:30], rows[1]])
    summary, out = run.mean("in.xlsx --target kind")
    assert summary["classes"] == [0, 1, 2] and out["id"][0] == "1000000000000"
    assert "--sheet" in summary["notes"][0]
    assert "row 31: duplicate id" in run.error("fit in.xlsx --sheet Second -o m")
    assert "only first, second" in run.error("fit in.xlsx --sheet third -o m")
    assert "must end in" in run.error("combine in.xlsx -o out.xlsx")


@pytest.mark.parametrize(
    ("folder", "part"),
    [
        ("table.parquet", "{}.parquet"),
        ("dask", "part.{}.parquet"),
        ("spark", "part-{:05}-c000.snappy.parquet"),
        ("hive", "fold={}/rows.parquet"),
    ],
)
def test_a_folder_of_parquet_parts_is_one_table(run, forecasts, folder, part):
    table = forecasts().drop("price")
    for number, rows in enumerate(table.iter_slices(5)):
        rows.write_parquet(Path(folder, part.format(number)), mkdir=True)
    Path(folder, "_metadata").write_text("no table")
    assert_mean_of(table, run.mean(folder)[1])
    run("fit", folder, "--method mean --no-self-correct -o m")
    run("predict m", folder, "-o out.parquet")
    assert_mean_of(table, pl.read_parquet("out.parquet"))
    assert "a part of" in run.error("predict m", folder, f"-o {folder}/out.parquet")


def test_parts_as_members_and_partitions_as_columns(run, forecasts):
    table = forecasts()
    for member in "abcd":
        own = table.select("id", pred=member)
        own.write_parquet(f"models/{member}/part-0.parquet", mkdir=True)
        own.write_parquet(f"answers/model={member}/0.parquet", mkdir=True)
    assert_mean_of(table, run.mean("models")[1])
    assert_mean_of(table, run.mean("answers --long id,model,pred")[1])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_by_the_user(run, votes, encoding):
    table = votes(("café", "thé"))
    table.write_csv("clean.csv")
    Path("in.csv").write_text(table.write_csv(), encoding)
    assert "--encoding" in run.error("combine in.csv -o out.csv")
    assert run.mean("in.csv --encoding", encoding)[1].equals(run.mean("clean.csv")[1])
    assert "'klingon' is unknown" in run.error("combine in.csv --encoding klingon -o out.csv")


def test_very_long_lines(run, forecasts):
    table = forecasts(5).drop("price").with_columns(text=pl.lit("word " * 40_000))
    table.write_csv("in.csv")
    assert_mean_of(table, run.mean("in.csv")[1])


def test_uuids_in_parquet_join_with_text_and_are_written_as_text(run, forecasts):
    keys = [uuid.UUID(bytes=np.random.default_rng(row).bytes(16)) for row in range(60)]
    table = forecasts().with_columns(id=pl.Series(map(str, keys)))
    packed = pa.array([key.bytes for key in keys], pa.binary(16))
    pq.write_table(table.drop("id", "price").to_arrow().append_column("id", packed), "in.parquet")
    table.select("id", "price").reverse().write_csv("truth.csv")
    assert run("combine in.parquet --labels truth.csv -o out.csv")["labelled"] == 60
    run("combine in.parquet -o out.jsonl")
    assert pl.read_csv("out.csv")["id"].equals(table["id"])
    assert pl.read_ndjson("out.jsonl")["id"].equals(table["id"])
    assert run.mean("in.parquet")[1]["id"].to_list() == packed.to_pylist()


def test_a_pattern_that_the_shell_left_alone(run, forecasts):
    table = forecasts()
    for member in "abcd":
        table.select("id", pred=member).write_csv(f"{member}.csv")
    assert_mean_of(table, run.mean("*.csv")[1])
    assert "*.tsv: No such file" in run.error("combine *.tsv -o out.csv")


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_as_input_is_refused_without_waiting(run):
    os.mkfifo("in.csv")
    assert "is a pipe" in run.error("combine in.csv -o out.csv")
