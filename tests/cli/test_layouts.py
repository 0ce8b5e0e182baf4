"""Wide, one file a member, and long: the same predictions give the same result."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal


def shuffled(table, seed):
    return table.sample(fraction=1, shuffle=True, seed=seed)


def test_files_are_joined_on_the_id_not_by_position(run, forecasts):
    table = forecasts()
    table.select("id", pred="a").slice(5).write_csv("a.csv")
    shuffled(table.select("id", pred="b"), 1).write_parquet("b.parquet")
    shuffled(table.select("id", pred="c").head(50), 2).write_ndjson("c.jsonl")
    summary, out = run.mean("a.csv b.parquet c.jsonl --id id")
    assert out["id"].head(55).equals(table["id"].slice(5))
    row = pl.int_range(pl.len())
    present = table.select(pl.when(row >= 5).then("a"), "b", pl.when(row < 50).then("c"))
    np.testing.assert_allclose(out.sort("id")["prediction"], present.mean_horizontal())
    assert {m: about["answered"] for m, about in summary["members"].items()} == dict(
        a=55, b=60, c=50
    )


@pytest.mark.parametrize("prefix", ["", "proba__", "prob_"])
def test_a_folder_of_probability_files(run, chances, prefix):
    table = chances()
    table.write_csv("wide.csv")
    Path("oof").mkdir()
    for seed, member in enumerate("abc"):
        names = {f"{prefix}{name}": f"{member}__{name}" for name in ("owl", "cat", "dog")}
        own = table.select("id", "kind", fold=pl.int_range(pl.len()) % 5, **names)
        (shuffled(own, seed) if seed else own).write_csv(f"oof/{member}.csv")
    assert_frame_equal(run.mean("oof --target kind")[1], run.mean("wide.csv --target kind")[1])


def test_kaggle_files_call_the_prediction_by_the_targets_name(run, forecasts):
    table = forecasts()
    for member in "abc":
        table.select("id", price=member).write_csv(f"{member}.csv")
    shuffled(table.select("id", "price").head(40), 0).write_csv("answers.csv")
    assert "--labels" in run.error("fit a.csv b.csv c.csv --target price -o m.consensa")
    summary = run("combine . --labels answers.csv --method best --no-self-correct -o out.parquet")
    assert (list(summary["members"]), summary["labelled"]) == (list("abc"), 40)
    np.testing.assert_allclose(pl.read_parquet("out.parquet")["prediction"], table["a"])


def test_members_are_named_by_stem_folder_or_hand(run, forecasts):
    table = forecasts()
    for member in "ab":
        Path(member).mkdir()
        table.select("id", pred=member).write_csv(f"{member}/oof.csv")
        table.select("id", pred=member).write_csv(f"{member}_new.csv")
    assert list(run("fit a/oof.csv b/oof.csv --method mean -o m")["members"]) == ["a", "b"]
    assert "NAME=FILE" in run.error("predict m a_new.csv b_new.csv -o out.csv")
    assert "NAME=FILE" in run.error("predict m a=a_new.csv b_new.csv -o out.csv")
    assert run("predict m a=a_new.csv b=b_new.csv -o out.csv")["members"]["b"]["answered"] == 60
    table.select("id", pred="a").write_csv("a.csv")
    assert run("predict m a.csv -o out.csv")["members"]["b"]["answered"] == 0


def test_007_is_not_7(run):
    Path("a.csv").write_text("id,p\n007,1.5\n7,10.5\n8,20.5\n")
    Path("b.csv").write_text("id,p\n7,11.5\n8,21.5\n007,2.5\n")
    assert run.mean("a.csv b.csv")[1].rows() == [("007", 2), ("7", 11), ("8", 21)]
    Path("b.csv").write_text("id,p\n07,11.5\n08,21.5\n")
    assert "shares no id" in run.error("combine a.csv b.csv -o out.csv")


def test_id_of_two_columns_and_two_types(run):
    table = pl.DataFrame({"shop": [1, 1, 2], "on": ["2024-01-01", "2024-01-02", "2024-01-01"]})
    table.with_columns(p=pl.Series([1.5, 10.5, 20.5])).write_csv("a.csv")
    other = table.with_columns(pl.col("on").str.to_datetime(), p=pl.Series([2.5, 11.5, 21.5]))
    other.reverse().write_parquet("b.parquet")
    assert run.mean("a.csv b.parquet --id shop,on")[1]["prediction"].to_list() == [2, 11, 21]
    assert "pass --id" in run.error("combine a.csv b.parquet -o out.csv")
    assert "duplicate shop '1'" in run.error("combine a.csv b.parquet --id shop -o out.csv")


@pytest.mark.usefixtures("small_batches")
def test_duplicate_far_apart_in_a_stream(run, forecasts):
    table = forecasts(3000)
    table.write_parquet("in.parquet")
    run("fit in.parquet --target price --method mean -o m")
    pl.concat([table, table[7]]).write_csv("twice.csv")
    message = run.error("predict m twice.csv -o out.parquet --state s")
    assert "line 3002: duplicate id '0007'" in message


def test_long_equals_wide(run, votes):
    table = votes().with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then("b"))
    table.write_csv("wide.csv")
    answers = table.unpivot(index=["id", "kind"], variable_name="who", value_name="said")
    shuffled(answers.drop_nulls(), 0).write_csv("long.csv")
    summary, out = run.mean("long.csv --long id,who,said --target kind")
    assert out["id"].equals(pl.read_csv("long.csv")["id"].unique(maintain_order=True))
    assert_frame_equal(out.sort("id"), run.mean("wide.csv --target kind")[1].sort("id"))
    assert summary["members"]["b"]["answered"] == 80


def test_melted_table_holds_the_target_as_a_member(run, forecasts):
    table = forecasts()
    table.unpivot(index="id").write_parquet("long.parquet")
    summary, out = run.mean("long.parquet --long id,variable,value --target price")
    assert summary["labelled"] == 60
    np.testing.assert_allclose(out["prediction"], table.select(*"abcd").mean_horizontal())


def test_long_table_must_not_contradict_itself(run):
    flags = "--long item,who,said --target truth -o out.csv"
    Path("in.csv").write_text("item,who,said,truth\n1,a,x,x\n1,b,y,x\n1,a,y,x\n")
    assert "line 4: duplicate item '1', who 'a'" in run.error("combine in.csv", flags)
    Path("in.csv").write_text("item,who,said,truth\n1,a,x,x\n1,b,y,y\n")
    assert "line 3, column 'truth'" in run.error("combine in.csv", flags)


def test_rows_without_a_label_are_predicted(run, votes):
    table = votes().with_columns(pl.when(pl.int_range(pl.len()) < 80).then("kind"))
    table.write_csv("in.csv")
    summary = run("combine in.csv --target kind -o out.csv")
    assert (summary["rows"], summary["labelled"]) == (120, 80)
    assert pl.read_csv("out.csv")["prediction"].count() == 120


def test_labels_file_must_match_by_id(run, forecasts):
    table = forecasts()
    table.drop("price").write_csv("in.csv")
    table.select(pl.col("id").cast(int), "price").write_csv("truth.csv")
    assert "shares no id" in run.error("fit in.csv --labels truth.csv -o m")
    table.drop("id", "price").write_csv("in.csv")
    assert "--labels needs --id" in run.error("fit in.csv --labels truth.csv -o m")


@pytest.mark.parametrize("group", [7, 300, 1000, 1500, 9000])
def test_parquet_row_groups_of_any_size(run, forecasts, small_batches, group):
    table = forecasts(4321).drop("price")
    table.write_parquet("in.parquet", row_group_size=group)
    run("fit in.parquet --method mean --no-self-correct -o m")
    run("predict m in.parquet -o out.parquet")
    out = pl.read_parquet("out.parquet")
    assert out["id"].equals(table["id"])
    assert np.allclose(out["prediction"], table.drop("id").mean_horizontal())


@pytest.mark.parametrize("row", [1, 1024, 4000])
def test_a_repeat_among_ascending_ids_is_found(run, forecasts, small_batches, row):
    table = forecasts(4321).drop("price").cast({"id": pl.Int64})
    table.write_parquet("in.parquet")
    run("fit in.parquet -o m")
    table[row, "id"] = 0
    table.write_parquet("in.parquet")
    assert f"row {row + 1}: duplicate id '0'" in run.error("predict m in.parquet -o out.csv")


@pytest.mark.parametrize(
    ("fitted", "new"), [("oof_{}", "sub_{}"), ("{}-OOF", "{}_test_preds"), ("{}", "submission_{}")]
)
def test_a_member_keeps_its_name_from_stage_to_stage(run, forecasts, fitted, new):
    old, rows = forecasts(), forecasts(seed=1)
    for folder, name, table in (("old", fitted, old), ("new", new, rows)):
        Path(folder).mkdir()
        for member in "abc":
            table.select("id", pred=member).write_csv(f"{folder}/{name.format(member)}.csv")
    old.select("id", "price").write_csv("truth.csv")
    run("fit old --labels truth.csv --method best --no-self-correct -o m")
    rows.select("id", **{new.format(member): member for member in "cba"}).write_csv("wide.csv")
    for given in ("new", "wide.csv", f"new/{new.format('a')}.csv"):
        summary = run("predict m", given, "-o out.parquet")
        np.testing.assert_allclose(pl.read_parquet("out.parquet")["prediction"], rows["a"])
        assert f"{new.format('a')} as {fitted.format('a')}" in summary["notes"][0]


def test_two_stages_of_a_member_are_not_two_members(run, forecasts):
    for name in ("oof_a", "sub_a", "oof_b", "sub_b"):
        forecasts().select("id", pred=name[-1]).write_csv(f"{name}.csv")
    assert "oof_a.csv and sub_a.csv" in run.error("fit . -o m")


def test_an_answer_exported_twice_counts_once(run, votes):
    answers = votes().drop("kind").unpivot(index="id").with_row_index("export")
    answers.write_csv("once.csv")
    pl.concat([answers, answers.head(7).with_columns(pl.col("export") + 999)]).write_csv("in.csv")
    summary, out = run.mean("in.csv --long id,variable,value")
    assert out.equals(run.mean("once.csv --long id,variable,value")[1])
    assert summary["notes"] == ["Answers that stood twice, and were counted once: 7"]


def test_an_item_of_several_columns(run, forecasts):
    row = pl.int_range(pl.len())
    table = forecasts().drop("id").with_columns(shop=row // 10, day=row % 10)
    table.drop("price").unpivot(index=["shop", "day"]).write_csv("in.csv")
    shuffled(table.select("day", "shop", "price"), 0).write_csv("truth.csv")
    summary, out = run.mean("in.csv --long shop,day,variable,value --labels truth.csv")
    assert summary["labelled"] == 60 and out.columns == ["shop", "day", "prediction"]
    np.testing.assert_allclose(out["prediction"], table.select(*"abcd").mean_horizontal())
