"""Which columns are members, and whether they predict classes or numbers."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from consensa.panel.view import MAX_CLASSES, MAX_CROWD, MAX_MEMBERS

ROWS = 120
RNG = np.random.default_rng(1)
DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(ROWS)]
STRAYS = {
    "counter": np.arange(ROWS),
    "shuffled": RNG.permutation(ROWS),
    "customer": RNG.choice(10**6, ROWS, replace=False),
    "epoch": 1_700_000_000 + 3600 * np.arange(ROWS),
    "on": DAYS,
    "written": [day.strftime("%d.%m.%Y") for day in DAYS],
    "team": RNG.choice(["Leeds", "Hull", "York"], ROWS),
    "remark": [f"note {row}" for row in range(ROWS)],
    "shop": RNG.integers(10_000, 10_009, ROWS),
    "fold": np.arange(ROWS) % 2,
    "blank": [None] * ROWS,
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", ["forecasts", "votes", "chances", "codes"])
def test_strays_are_left_out_and_named(run, request, kind, labelled):
    make = request.getfixturevalue("votes" if kind == "codes" else kind)
    table = make(classes=(0, 1, 2), rows=ROWS) if kind == "codes" else make(rows=ROWS)
    table = table.rename({table.columns[-1]: "target"})
    table.write_csv("clean.csv")
    table.hstack(pl.DataFrame(STRAYS)).write_csv("in.csv")
    flags = "--target target" if labelled else ""
    summary, out = run.mean("in.csv", flags)
    assert set(summary["left_out"]) == set(STRAYS) | (set() if labelled else {"target"})
    assert out.equals(run.mean("clean.csv", flags)[1])
    assert "Left out" in run.text("fit in.csv --method mean -o m", flags)


def test_copies_of_the_target_are_left_out(run, forecasts, votes):
    forecasts().with_columns(leak=pl.col("price").cast(pl.Float32)).write_parquet("in.parquet")
    assert run.mean("in.parquet --target price")[0]["left_out"] == {"leak": "a copy of the target"}
    table = votes(("no", "yes")).with_columns(
        leak="kind", coded=(pl.col("kind") == "yes").cast(int)
    )
    table.write_csv("in.csv")
    assert set(run.mean("in.csv --target kind")[0]["left_out"]) == {"leak", "coded"}


def test_odd_members_are_kept(run):
    trend = 1000 + 50 * np.arange(40)
    members = {
        "line": trend,
        "flat": [2000] * 40,
        "cents": 100 * trend + 4000 * (-1) ** np.arange(40),
        "wavy": trend + np.sin(trend),
    }
    pl.DataFrame({**members, "y": trend + 9.5}).write_csv("in.csv")
    assert list(run.mean("in.csv --target y")[0]["members"]) == list(members)


def test_members_and_ignore_overrule(run, forecasts):
    forecasts().rename({"a": "week"}).write_csv("in.csv")
    assert list(run.mean("in.csv --ignore price,[cd]")[0]["members"]) == ["b"]
    assert list(run.mean("in.csv --members week,b")[0]["members"]) == ["week", "b"]
    assert "'z*' matches none" in run.error("combine in.csv --members z* -o out.csv")


def test_unknown_suffix_names_its_column(run, chances):
    chances().with_columns(a__std=0.5).write_csv("in.csv")
    assert "'a__std'" in run.error("combine in.csv --target kind -o out.csv")
    assert list(run.mean("in.csv --target kind --ignore *__std")[0]["members"]) == list("abc")


@pytest.mark.parametrize("flags", ["", "--target y"])
def test_among_numbers_a_suffix_is_part_of_the_name_and_bounds_are_no_members(
    run, forecasts, flags
):
    table = forecasts().select("b", gbm__v1="c", gbm__v2="d", y=pl.col("price").round())
    bounds = {name: pl.col("b") + 9 for name in ("b-lo-80", "b-hi-99.5", "b_upper")}
    table.with_columns(**bounds).write_csv("in.csv")
    assert list(run("fit in.csv -o m", flags)["members"]) == ["b", "gbm__v1", "gbm__v2"]
    assert run("predict m in.csv -o out.csv")["members"]["gbm__v2"]["answered"] == 60


def test_a_slip_in_the_target_is_no_new_class(run, chances):
    table = chances()
    table[3, "kind"] = table[3, "kind"].upper()
    table.write_csv("in.csv")
    assert run.mean("in.csv --target kind")[0]["classes"] == ["cat", "dog", "owl"]


def test_mixed_kinds_of_class_output(run, chances):
    table = chances(("no", "yes"))
    said = pl.when(pl.col("c__yes") > 0.5).then(pl.lit("yes")).otherwise(pl.lit("no"))
    table.select("kind", "a__no", b="b__yes", c=said).write_csv("in.csv")
    expected = (table["a__yes"] + table["b__yes"] + (table["c__yes"] > 0.5)) / 3
    np.testing.assert_allclose(
        run.mean("in.csv --target kind")[1]["proba__yes"], expected, atol=1e-6
    )


def whole(truth, spread):
    rng = np.random.default_rng(0)
    noisy = {member: truth + rng.integers(-spread, spread + 1, len(truth)) for member in "abc"}
    return pl.DataFrame({**noisy, "y": truth})


@pytest.mark.parametrize("flags", ["", "--target y"])
def test_task_of_whole_numbers(run, votes, flags):
    rng = np.random.default_rng(0)
    votes(range(10), 400).rename({"kind": "y"}).write_csv("digits.csv")
    whole(rng.integers(100, 900, 400), 20).write_csv("sales.csv")
    whole(rng.integers(2, 9, 400), 1).write_csv("stars.csv")
    assert run.mean("digits.csv", flags)[0]["task"] == "classification"
    assert run.mean("sales.csv", flags)[0]["task"] == "regression"
    assert "--task" in run.error("combine stars.csv -o out.csv", flags)
    assert run.mean("stars.csv --task regression", flags)[0]["task"] == "regression"


def test_fractions_without_labels_need_a_task(run, chances):
    table = chances(("no", "yes")).select(a="a__yes", b="b__yes")
    table.write_csv("in.csv")
    assert "--task" in run.error("combine in.csv -o out.csv")
    _, out = run.mean("in.csv --task classification")
    np.testing.assert_allclose(out["proba__1"], table.mean_horizontal(), atol=1e-6)


def test_limits(run):
    for size in (MAX_MEMBERS + 1, MAX_CROWD + 1):
        many = pl.DataFrame({"item": 1, "who": range(size)}).with_columns(said=pl.col("who") % 2)
        many.write_parquet("crowd.parquet")
        assert f"{size:,} members" in run.error("fit crowd.parquet --long item,who,said -o m")
    words = [f"w{i}" for i in range(MAX_CLASSES + 1)]
    pl.DataFrame({"a": words[::-1], "y": words}).write_parquet("words.parquet")
    assert f"{MAX_CLASSES:,}" in run.error("fit words.parquet --target y --members a -o m")


def test_long_table_without_its_flag_is_not_read_as_wide(run, votes):
    table = votes().drop("kind").unpivot(index="id", variable_name="who").rename({"id": "text"})
    table.write_csv("in.csv")
    assert "--long" in run.error("combine in.csv -o out.csv")


def test_label_that_no_member_gives(run, votes):
    table = votes()
    table[5, "kind"] = "?"
    table[6, "kind"] = "dgo"
    table.write_csv("in.csv")
    assert "--missing='?'" in run.error("fit in.csv --target kind -o m")
    summary = run("fit in.csv --target kind --missing=? -o m")
    assert summary["labelled"] == 119 and summary["notes"] == ["Labels that no member gives: dgo"]


def test_a_few_small_numbers_are_not_row_numbers(run):
    pl.DataFrame({"a": [1, 2, 3], "b": [3, 4, 7]}).write_csv("in.csv")
    assert run.mean("in.csv --task regression")[1]["prediction"].to_list() == [2, 3, 5]


def test_amounts_with_a_currency_sign_are_not_classes(run, forecasts):
    forecasts().with_columns(price=pl.format("${}", "price")).write_csv("in.csv")
    assert "plain numbers" in run.error("fit in.csv --target price -o m")


def rules(says, abstain=-1):
    """Each rule names one class, mostly on rows of that class, and otherwise abstains."""
    rng = np.random.default_rng(0)
    y = rng.integers(max(says) + 1, size=600)
    fires = [rng.random(600) < np.where(y == name, 0.4, 0.03) for name in says]
    votes = {f"rule{k}": np.where(fires[k], name, abstain) for k, name in enumerate(says)}
    return pl.DataFrame({**votes, "y": y})


@pytest.mark.parametrize("flags", ["", "--target y"])
@pytest.mark.parametrize("form", ["csv", "floats.csv", "parquet"])
def test_minus_one_is_asked_about_and_every_rule_is_a_member(run, form, flags):
    table = rules([0, 0, 1, 1, 2])
    written = table.cast(float) if "floats" in form else table
    (written.write_parquet if form == "parquet" else written.write_csv)(f"in.{form}")
    flags = f"in.{form} --task classification {flags}"
    assert "--missing=-1" in run.error("combine -o out.csv", flags)
    summary, out = run.mean(flags, "--missing=-1")
    assert summary["classes"] == [0, 1, 2] and len(summary["members"]) == 5
    assert out["prediction"].null_count() == (table.drop("y").max_horizontal() < 0).sum()


def test_minus_one_is_a_class_where_the_target_or_the_user_says_so(run, votes):
    votes((-1, 0, 1)).rename({"kind": "y"}).write_csv("in.csv")
    assert run.mean("in.csv --target y")[0]["classes"] == [-1, 0, 1]
    assert run.mean("in.csv --missing", [""])[0]["classes"] == [-1, 0, 1]
    votes((-1, 1)).rename({"kind": "y"}).write_csv("in.csv")
    assert run.mean("in.csv")[0]["classes"] == [-1, 1]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_code_for_missing_numbers(run, forecasts, form):
    table = forecasts()
    table[3, "a"] = table[4, "price"] = None
    table.write_csv("clean.csv")
    coded = table.fill_null(-999.0)
    (coded.write_csv if form == "csv" else coded.write_parquet)(f"in.{form}")
    summary, out = run.mean(f"in.{form} --target price --missing=-999")
    assert summary["labelled"] == 59 and out.equals(run.mean("clean.csv --target price")[1])


def test_a_member_that_is_right_on_all_control_items_is_no_copy(run, votes):
    control = (pl.col("a") == pl.col("kind")) & (pl.int_range(pl.len()) < 40)
    votes().with_columns(pl.when(control).then("kind")).write_csv("in.csv")
    assert list(run.mean("in.csv --target kind")[0]["members"]) == list("abcde")
