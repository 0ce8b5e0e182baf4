"""Every block of docs/recipes.md, run as a reader would."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = {section.partition("\n")[0]: section for section in PAGE.split("\n## ")[1:]}


def follow(run, title):
    variables = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", RECIPES[title], re.DOTALL):
        if language == "python":
            exec(block, variables)
            continue
        for line in block.splitlines():
            program, *arguments = shlex.split(line)
            assert program == "consensa"
            assert run.text(arguments)
    predictions = pl.read_csv("blended.csv")["prediction"]
    assert predictions.n_unique() > 1 and not predictions.has_nulls()
    return variables


@pytest.mark.parametrize("title", list(RECIPES)[:-2])
def test_recipe(run, title):
    follow(run, title)


def test_blends_for_segments_beat_one_for_all(run):
    names = follow(run, "A blend for each segment")
    new, blended = names["new"], names["blended"]
    general = names["general"].predict(new.select(*names["members"]))
    assert len(names["blends"]) == 2 and blended["index"].equals(new["index"])
    assert (blended["prediction"] - new["y"]).std() < 0.5 * np.std(general - new["y"].to_numpy())


def test_mlflow_gives_back_the_same_blend(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    pytest.importorskip("mlflow")
    names = follow(run, "MLflow")
    blend, loaded, outputs = names["blend"], names["loaded"], names["outputs"]
    assert loaded is not blend
    assert np.array_equal(loaded.predict_interval(outputs), blend.predict_interval(outputs))
