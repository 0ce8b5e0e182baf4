"""`add`, and `reset --retrained`."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose


def test_an_added_member_earns_weight_and_a_retrained_one_is_kept(run):
    rng = np.random.default_rng(0)
    shared, hidden = rng.normal(size=(2, 1200))
    table = pl.DataFrame({name: shared + 0.1 * rng.normal(size=1200) for name in "abc"})
    table = table.with_columns(new=shared + hidden, y=shared + hidden + 0.1 * rng.normal(size=1200))
    table[:400].drop("new").write_csv("fit.csv")
    table[400:].write_csv("day.csv")
    run("fit fit.csv --target y -o m")
    run("predict m day.csv --target y -o before.csv")
    run("add m new --state s")
    assert "already" in run.error("add m A --state s")
    for output in ("shadow.csv", "after.csv"):
        run("predict m day.csv --target y --state s -o", output)
    before, shadow, after = (
        pl.read_csv(f"{name}.csv")["prediction"] for name in ("before", "shadow", "after")
    )
    assert_allclose(shadow, before)
    assert (after - table["y"][400:]).std() < 0.2
    run("report m day.csv --target y --state s -o page.html")
    assert ">new<" in Path("page.html").read_text("utf-8")

    table[400:].with_columns(a="new").drop("new", "y").write_csv("retrained.csv")
    for state, flag in (("plain", ""), ("anew", "--retrained")):
        run("reset m a", flag, "--state", state)
        found = run("predict m retrained.csv -o out.csv --state", state)["members"]["a"]
        assert (found["status"] == "healthy") == bool(flag)


def test_the_kind_of_an_added_members_columns_is_found(run):
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=600), np.array(["no", "yes"])
    evidence = {name: 2 * y - 1 + rng.normal(size=600) for name in ("a", "b", "c", "svm", "api")}
    table = pl.DataFrame({name: 1 / (1 + np.exp(-evidence[name])) for name in "abc"})
    table.with_columns(y=words[y]).write_csv("fit.csv")
    table.with_columns(
        y=words[y],
        svm__score=evidence["svm"],
        api__label=words[1 * (evidence["api"] > 0)],
        api__confidence=1 / (1 + np.exp(-abs(evidence["api"]))),
    ).write_csv("day.csv")
    run("fit fit.csv --target y -o m")
    assert run("add m svm api --state s")["status"]["status"] == "healthy"
    run("predict m day.csv --target y --state s -o out.csv")
    health = run("health m --state s")
    assert list(health)[:2] == ["status", "performance"]
    for name in ("svm", "api"):
        measured = health["members"][name]["performance"]["measured"]
        assert_allclose(measured, np.mean((evidence[name] > 0) != y), atol=1e-3)
