"""Long tables with so many members that they are read in pools."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

LONG = "--long id,who,said"


def crowd(values):
    """400 items, each answered by 4 of 50 workers; `values` are the classes, or None."""
    rng = np.random.default_rng(0)
    item, who = np.arange(400).repeat(4), rng.random((400, 50)).argsort(1)[:, :4].ravel()
    if values is None:
        truth = rng.normal(size=400).round(3)[item]
        said = (truth + rng.normal(size=1600) * (0.1 + who / 50)).round(3)
    else:
        truth = rng.choice(values, 400)[item]
        said = np.where(rng.random(1600) < who / 80, rng.choice(values, 1600), truth)
    return pl.DataFrame({"id": item, "who": [f"w{k}" for k in who], "said": said, "y": truth})


@pytest.mark.parametrize("target", ["", "--target y"])
@pytest.mark.parametrize("values", [None, ("cat", "dog", "owl"), (0, 1), (False, True)])
def test_long_equals_wide(run, values, target):
    table = crowd(values)
    table.write_csv("long.csv")
    table.pivot("who", index=["id", "y"], values="said").write_parquet("wide.parquet")
    summary = run("combine long.csv -o a.parquet", LONG, target)
    run("combine wide.parquet --members w* -o b.parquet", target)
    assert summary["members"]["w7"]["answered"] == (table["who"] == "w7").sum()
    ours, wide = (pl.read_parquet(f"{name}.parquet").to_numpy()[:, -1] for name in "ab")
    assert_allclose(ours.astype(float), wide.astype(float), atol=1e-4)


def test_workers_spell_classes_in_their_own_way(run):
    table = crowd(("cat", "dog", "owl"))
    table.write_csv("clean.csv")
    shouts, said = pl.col("who").str.ends_with("3"), pl.col("said")
    table.with_columns(
        said=pl.when(shouts).then(said.str.to_uppercase()).otherwise(said)
    ).write_csv("in.csv")
    assert run.mean("in.csv", LONG)[1].equals(run.mean("clean.csv", LONG)[1])


def test_a_model_among_workers_gives_probabilities(run):
    table = crowd(("no", "yes"))
    model = table.unique("id", maintain_order=True).with_columns(
        who=pl.lit("gbm"), said=pl.lit("0.25")
    )
    pl.concat([table, model]).write_csv("in.csv")
    votes = (table["said"] == "yes").to_numpy().reshape(400, 4).sum(1)
    assert_allclose(run.mean("in.csv --target y", LONG)[1]["proba__yes"], (votes + 0.25) / 5)


def test_members_are_chosen_matched_and_blamed_one_by_one(run):
    table = crowd(None)
    table.write_csv("in.csv")
    summary = run("fit in.csv --ignore w1? --members w?,w1*,w2*,w3* -o m", LONG)
    assert set(summary["members"]) == {f"w{k}" for k in (*range(10), *range(20, 40))}
    run("predict m in.csv -o a.csv", LONG)
    table.with_columns(pl.col("who").str.to_uppercase()).write_csv("upper.csv")
    assert "W15" in run("predict m upper.csv -o b.csv", LONG)["left_out"]
    assert pl.read_csv("a.csv").equals(pl.read_csv("b.csv"))

    row = table["who"].index_of("w30")
    table[row, "who"] = "W30"
    table.write_csv("twice.csv")
    assert "'W30'" in run.error("predict m twice.csv -o c.csv", LONG)
    table = crowd(None).cast(pl.String)
    table[row, "said"] = "lots"
    table.write_csv("bad.csv")
    run("predict m bad.csv -o bad.parquet", LONG)
    table[row, "said"] = None
    table.write_csv("empty.csv")
    run("predict m empty.csv -o empty.parquet", LONG)
    assert pl.read_parquet("bad.parquet").equals(pl.read_parquet("empty.parquet"))


def test_every_command_takes_a_crowd(run):
    crowd(("cat", "dog", "owl")).write_csv("in.csv")
    run("fit in.csv -o m", LONG)
    assert run("predict m in.csv --target y --state s -o out.csv", LONG)["score"]["error"] < 0.2
    assert run("predict m in.csv --state s -o again.csv", LONG)["rows"] == 400
    assert not pl.read_csv("out.csv").equals(pl.read_csv("again.csv"))  # it has learnt
    assert run("report m in.csv --target y -o page.html", LONG)["wrote"]
    assert "consensus" in run.text("compare in.csv --target y --methods consensus,vote", LONG)


@pytest.mark.parametrize("slip", ["CAFÉ", "cafe\u0301", "ｃａｆé"])
@pytest.mark.parametrize("long", [True, False])
def test_a_slip_of_the_hand_is_no_new_class(run, votes, long, slip):
    table = crowd(("café", "tea")) if long else votes(("café", "tea")).drop("kind")
    column, flags = ("said", LONG) if long else ("a", "")
    table.write_csv("clean.csv")
    table[table[column].index_of("café"), column] = slip
    table.write_csv("in.csv")
    assert run.mean("in.csv", flags)[1].equals(run.mean("clean.csv", flags)[1])


def test_values_that_cannot_be_read_are_named(run):
    table, said = crowd(None), pl.col("said")
    table.with_columns(said=None).write_csv("in.csv")
    assert "'said' is empty" in run.error("combine in.csv -o out.csv", LONG)
    table.with_columns(said=pl.format("({})", said.abs())).write_csv("in.csv")
    assert "plain numbers" in run.error("combine in.csv -o out.csv", LONG)
