"""The tutorial on forecasts, and the recipes of docs/forecasts.md that continue it."""

import re

import pages
import pytest
from numpy.testing import assert_allclose


def run_recipe(heading):
    names = pages.run("tutorials/forecasts.md")
    section = (pages.DOCS / "forecasts.md").read_text("utf-8").partition(f"## {heading}")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    return names


def test_the_tutorial_and_scores_by_horizon():
    names = run_recipe("Backtests")
    scores = names["scores"].set_index("model")
    assert scores.relative_mae["consensa"] < 0.9 and names["health"].status == "repaired"
    assert list(names["by_horizon"].index) == [1, 2, 3, 4, 5, 6, 7]
    assert names["by_horizon"].mean() == pytest.approx(scores.mae["consensa"])


def test_reconciled_forecasts_add_up():
    pytest.importorskip("hierarchicalforecast")
    names = run_recipe("Hierarchies")
    coherent = names["coherent"].set_index(["unique_id", "ds"]).iloc[:, -1]
    assert_allclose(coherent.drop("all").groupby("ds").sum(), coherent["all"])
    assert_allclose(coherent["all"], names["table"].groupby("ds").y.sum()[-7:], rtol=0.05)


def test_partitions_give_what_one_machine_does():
    pytest.importorskip("dask.dataframe")
    names = run_recipe("Dask")
    spread = names["blended"].sort_values(["unique_id", "ds"])
    assert_allclose(spread.filter(like="consensa"), names["forecast"].filter(like="consensa"))
