"""`--key`, and labels of classes that a model does not know."""

import numpy as np
import polars as pl
import pytest

import consensa

STYLES = {"a": "{}.", "b": "({})", "c": "Answer: {}", "d": "I think, after all, it's **{}**"}


def dressed(table, styles):
    return table.with_columns(pl.format(style, name).alias(name) for name, style in styles.items())


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
@pytest.mark.parametrize(
    ("key", "classes", "styles"),
    [
        ("choice", "ABC", STYLES),
        (r"Verdict: (\w+)", ("no", "yes"), dict.fromkeys("abcde", "Hm.\nVerdict: {}")),
        ("number", ("1", "2", "30"), {"a": "{}.0", "b": "Of 7 options it is {}."}),
    ],
)
def test_parsed_replies_blend_as_bare_ones_do(run, votes, key, classes, styles):
    bare = votes(list(classes))
    replies = dressed(bare, styles)
    bare[3, "a"], replies[3, "a"] = None, "I cannot answer."
    for name, table, option in [
        ("bare", bare, ["--task=classification"]),
        ("raw", replies, ["--key", key]),
    ]:
        table.write_csv(f"{name}.csv")
        run(f"fit {name}.csv --target kind -o {name}.model", option)
        told = run(
            f"predict {name}.model {name}.csv --target kind --state {name}.state -o {name}.pq"
        )
        assert (told["labelled"], told["members"]["a"]["answered"]) == (120, 119)
    expected = pl.read_parquet("bare.pq")
    assert pl.read_parquet("raw.pq").equals(expected)
    in_python = consensa.load("raw.model").predict(replies.select(list("abcde")))
    assert np.array_equal(in_python, expected["prediction"])


def test_a_key_that_cannot_work_is_refused(run, votes):
    votes().write_csv("in.csv")
    assert "choice" in run.error("combine in.csv --key choise -o out.csv")
    assert "no valid pattern" in run.error("combine in.csv --key (a -o out.csv")
    assert "numbers" in run.error("combine in.csv --key number --task regression -o out.csv")


@pytest.mark.parametrize("write", ["csv", "parquet"])
def test_a_label_of_a_new_class_is_skipped(run, votes, write):
    table = votes()
    table.write_csv("in.csv")
    run("fit in.csv --target kind -o model")
    table[7, "kind"] = "fox"
    getattr(table, f"write_{write}")(f"new.{write}")
    told = run(f"learn model new.{write} --target kind --state state")
    assert told["labelled"] == 119 and "'fox'" in str(told["notes"])
    table.with_columns(pl.col("kind") + "s").write_csv("new.csv")
    assert "line 2" in run.error("learn model new.csv --target kind --state state")


def test_compare_takes_a_key(run, votes):
    dressed(votes(list("ABC")), STYLES).write_csv("in.csv")
    told = run("compare in.csv --key choice --target kind --methods vote --repeats 1")
    assert told["classes"] == list("ABC") and not told["left_out"]
