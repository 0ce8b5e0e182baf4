"""Files as Excel, R, pandas and people write them give the clean file's result, or say why not."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal


def rows_with(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def european(text):
    return text.replace(",", ";").replace(".", ",")


SPELLINGS = {
    "bom": lambda t: "\ufeff" + t,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "tabs": lambda t: t.replace(",", "\t"),
    "decimal commas": european,
    "thousands points": lambda t: re.sub(r";(\d)(\d{3}),", r";\1.\2,", european(t)),
    "thousands commas": lambda t: re.sub(r",(\d)(\d{3}\.\d+)", r',"\1,\2"', t),
    "separator line": lambda t: "sep=;\n" + european(t),
    "pandas index": lambda t: rows_with(t, lambda n, line: f"{n - 1 if n else ''},{line}"),
    "R row names": lambda t: rows_with(t, lambda n, line: f'"{n}",{line}' if n else line),
    "padding": lambda t: t.replace(",", " , "),
    "capitals": lambda t: rows_with(t, lambda n, line: line if n else line.upper()),
    "title": lambda t: "Prices, March\n\n" + t,
    "padded title": lambda t: "Prices,,,,,\n,,,,,\n" + t,
    "empty rows": lambda t: t.replace("\n0007", "\n\n,,,,,\n  \n0007") + ",,,,,\n\n",
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "quotes": lambda t: re.sub(r"[^,\n]+", r'"\g<0>"', t),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_same_result_as_the_clean_file(run, forecasts, spelling):
    table = forecasts()
    Path("in.csv").write_bytes(SPELLINGS[spelling](table.write_csv()).encode())
    summary, out = run.mean("in.csv --target price")
    assert [member.lower() for member in summary["members"]] == list("abcd")
    assert out.to_series().to_list() == table["id"].to_list()
    np.testing.assert_allclose(out["prediction"], table.select(*"abcd").mean_horizontal())


@pytest.mark.parametrize("form", ["csv", "tsv", "parquet", "jsonl"])
def test_formats_in_and_out(run, forecasts, form):
    table = forecasts()
    if form in ("csv", "tsv"):
        separator = "," if form == "csv" else "\t"
        table.write_csv(f"in.{form}", separator=separator)
    else:
        (table.write_parquet if form == "parquet" else table.write_ndjson)(f"in.{form}")
    run(f"combine in.{form} --target price --method median --no-self-correct -o out.{form}")
    if form in ("csv", "tsv"):
        out = pl.read_csv(f"out.{form}", separator=separator, schema_overrides={"id": pl.String})
    else:
        out = (pl.read_parquet if form == "parquet" else pl.read_ndjson)(f"out.{form}")
    assert out["id"].equals(table["id"])
    np.testing.assert_allclose(out["prediction"], np.median(table.select(*"abcd"), axis=1))


@pytest.mark.parametrize("gap", ["", "NA", "nan", "#N/A", "#DIV/0!", "inf", "NULL"])
def test_missing_number_is_no_answer(run, gap):
    Path("in.csv").write_text(f"id,a,b\nx,1.5,2.5\ny,{gap},4.5\nz,7.5,8.5\n")
    summary, out = run.mean("in.csv")
    assert out["prediction"].to_list() == pytest.approx([2, 4.5, 8])
    assert summary["members"]["a"]["answered"] == 2


def test_unanswered_row_keeps_its_place_without_an_id(run):
    Path("in.csv").write_text("a,b\n1.5,2.5\n,\n\n7.5,8.5\n3.5,4.5\n")
    summary = run("combine in.csv --method mean --no-self-correct -o out.csv")
    assert Path("out.csv").read_text() == 'prediction\n2.0\n""\n8.0\n4.0\n'
    assert summary["unanswered"] == 1


@pytest.mark.parametrize(("mark", "first"), [("point", 1.3), ("comma", 1300)])
def test_ambiguous_number_asks_for_the_decimal_mark(run, mark, first):
    Path("in.csv").write_text("id;a;b\nx;1.200;1.400\ny;2.500;2.700\nz;3.100;3.300\n")
    message = run.error("combine in.csv -o out.csv")
    assert "line 2" in message and "'1.200'" in message and "--decimal" in message
    _, out = run.mean(f"in.csv --decimal {mark} --task regression")
    assert out["prediction"][0] == pytest.approx(first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"id,a,b\n", "has no rows"),
        (b"1.5,2.5\n3.5,4.5\n", "add a header"),
        (b"id,a,a\nx,1.5,2.5\n", "2 columns are named 'a'"),
        (b"id,a,b\nx,1.5,2.5\ny,1.5,2,5\nz,1.5,2.5\n", "line 3 has 4 cells"),
        (b"id,a,b\nx,1.5,2.5\ny,about 3,2.5\nz,2.5,3.5\n", "line 3: member 'a' gives 'about 3'"),
        (b'id,a,b\nx,"1,200","1,300"\ny,"2,200","2,300"\n', "--decimal"),
        (b"id,a,b\nx,1.5,2.5\ny,3.5,4.5\nTotal,5.0,7.0\n", "line 4: this is a row of totals"),
        (b"id,a,b\nx,1.5,2.5\ny,3.5,4.5\nSource: sales\n", "line 4: the last line has too few"),
        (b"id,a,b\nx,1.5,2.5\ny,3.5,4.5\nz,5.", "line 4: the last line has too few"),
        (b"id,a,b\nx,1.5,2.5\n,3.5,4.5\n", "line 3 has no 'id'"),
        (b"id,a,b\nx,1.5,2.5\n#REF!,3.5,4.5\n", "line 3 has no 'id'"),
        ("id,a,b\né,1.5,2.5\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_refusal_names_the_cause(run, content, cause):
    Path("in.csv").write_bytes(content)
    assert cause in run.error("combine in.csv -o out.csv")


def test_damaged_and_missing_files(run):
    Path("in.parquet").write_text("not parquet")
    Path("in.jsonl").write_text('{"a": 1.5}\n[1]\n')
    Path("in.doc").touch()
    assert "in.parquet: cannot be read" in run.error("combine in.parquet -o out.csv")
    assert "line 2" in run.error("combine in.jsonl -o out.csv")
    assert "must end in .csv" in run.error("combine in.doc -o out.csv")
    assert "gone.csv: No such file" in run.error("combine gone.csv -o out.csv")


def test_json_from_python(run):
    Path("in.jsonl").write_text(
        '{"id": 1, "a": {"no": 0.2, "yes": 0.8}, "b": {"yes": 0.6, "no": 0.4}}\n\n'
        '{"id": 2, "a": {"no": NaN, "yes": NaN}, "b": {"no": 0.9, "yes": 0.1}}\n'
    )
    _, out = run.mean("in.jsonl")
    assert out["id"].to_list() == [1, 2]
    assert out["proba__yes"].to_list() == pytest.approx([0.7, 0.1])


def test_labels_spelt_as_floats_or_in_capitals(run, votes):
    table = votes((0, 1, 2))
    table.write_csv("clean.csv")
    table.with_columns(pl.col("b", "kind").cast(pl.Float64)).write_csv("floats.csv")
    assert_frame_equal(
        run.mean("floats.csv --target kind")[1], run.mean("clean.csv --target kind")[1]
    )
    table = votes()
    table.write_csv("clean.csv")
    table.with_columns(pl.col("a").str.to_uppercase()).write_csv("loud.csv")
    assert_frame_equal(
        run.mean("loud.csv --target kind")[1], run.mean("clean.csv --target kind")[1]
    )


def test_model_knows_its_columns_in_any_case_and_order(run, chances):
    table = chances()
    table.write_csv("clean.csv")
    table.select(reversed(table.columns)).rename(str.upper).write_csv("other.csv")
    run("fit clean.csv --target kind -o m.consensa")
    run("predict m.consensa clean.csv -o clean.parquet")
    run("predict m.consensa other.csv -o other.parquet")
    assert pl.read_parquet("other.parquet").rows() == pl.read_parquet("clean.parquet").rows()


@pytest.mark.parametrize(
    "classes",
    [("007", "07", "7"), ("1.1", "1.10", "x"), ("None", "Mild", "Severe"), ("a", "A", "b")],
)
def test_class_names_stay_as_typed(run, votes, classes):
    table = votes(classes)
    table.write_csv("in.csv")
    summary, out = run.mean("in.csv --target kind --task classification")
    assert sorted(summary["classes"]) == sorted(classes)
    for name in classes:
        share = table.select(pl.col(*"abcde") == name).mean_horizontal()
        np.testing.assert_allclose(out[f"proba__{name}"], share, atol=1e-6)


def test_na_among_codes_is_a_question(run, votes):
    votes(("EU", "NA", "SA")).write_csv("in.csv")
    assert "--missing" in run.error("combine in.csv --target kind -o out.csv")
    assert run.mean("in.csv --target kind --missing", [""])[0]["classes"] == ["EU", "NA", "SA"]
    assert run.mean("in.csv --target kind --missing NA")[0]["classes"] == ["EU", "SA"]


@pytest.mark.usefixtures("small_batches")
def test_quoted_line_breaks_survive_being_read_in_pieces(run, forecasts):
    table = forecasts(3000).with_columns(id=pl.format('say "{}",\n\n\n\ntwice', "id"))
    table.write_csv("in.csv")
    assert run.mean("in.csv --target price")[1]["id"].equals(table["id"])


def test_gaps_in_whole_number_labels_do_not_make_them_floats(run, votes):
    table = votes((0, 1, 2))
    table[3, "kind"] = None
    table[4, "a"] = None
    table.write_csv("in.csv")
    run("combine in.csv --target kind -o out.csv")
    out = pl.read_csv("out.csv", infer_schema=False)
    assert out.columns[2:] == ["proba__0", "proba__1", "proba__2"]
    assert set(out["prediction"]) == {"0", "1", "2"}
