"""Every block of docs/recipes.md, run as a reader would."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = {section.partition("\n")[0]: section for section in PAGE.split("\n## ")[1:]}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(run, title):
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
