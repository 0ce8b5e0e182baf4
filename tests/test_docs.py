"""The examples in the README, the tutorials and the pages on blends and serving."""

from pathlib import Path

import numpy as np
import pytest
from pages import DOCS, run

import consensa


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_the_readme():
    names = run("../README.md")
    assert names["live"].health()["b"].status == "repaired"
    assert np.abs(names["forecast"] - names["truth"]).max() < 3
    assert [text[-1] for text in names["pooled"].prediction[1:]] == ["0", "7"]
    assert "42" in names["pooled"].prediction[0]
    week = names["next_week"]
    assert len(week) == 50 and (week["consensa-lo-95"] < week["consensa-hi-80"]).all()
    majority = np.mean(list(names["votes"].values()), axis=0) > 0.5
    assert np.mean(names["labels"] == names["spam"]) > np.mean(majority == names["spam"]) + 0.03
    assert np.mean(names["answers"] == names["spam"][2000:]) > 0.85
    assert sum(each["cost"] for each in names["service"].usage().values()) < 1.05 * 4 * 2000


def test_the_page_on_blends():
    names = run("blends.md")
    assert list(names["judges"].predict(names["replies"])[:3]) == ["B", "A", "C"]


def test_the_page_on_comparing():
    assert run("compare.md")["result"].blend == "auto"


def test_the_page_on_serving():
    names = run("serving.md")
    assert names["alerts"] == [("vendor", "suspect"), ("vendor", "repaired")]
    assert names["live"].health()["vendor"].since == 200 and names["live"].rows == 600
    assert np.abs(names["forecast"] - names["truth"]).max() < 10


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_the_tutorial_on_models():
    names = run("tutorials/models.md")
    assert names["model"].score(names["X_new"], names["y_new"]) > 0.97
    health = names["live"].health()["near"]
    assert health.status == "excluded" and abs(health.since - 200) < 10
    assert np.mean(names["labels"] == names["y_new"][400:]) > 0.96


def test_the_tutorial_on_votes():
    names = run("tutorials/votes.md")
    blind = consensa.BlendClassifier(on_empty="missing").fit(names["workers"])
    right, by_vote = (b.predict(names["workers"]) == names["truth"] for b in (blind, names["vote"]))
    assert right.mean() > max(0.93, by_vote.mean() + 0.03)
    assert right[names["doubtful"]].mean() < 0.7
    assert all(names["care"][int(name.split()[1])] < 0.25 for name in names["worst"])
    assert names["blend"].method_.choice_.gain > 0


def test_some_test_names_every_page_that_has_examples():
    tests = "".join(path.read_text("utf-8") for path in Path(__file__).parent.rglob("test_*.py"))
    pages = [path for path in DOCS.rglob("*.md") if "```python" in path.read_text("utf-8")]
    names = [path.relative_to(DOCS).as_posix() for path in pages]
    assert names and not [name for name in names if f'"{name}"' not in tests]


def test_the_api_page_has_every_public_name():
    listed = (DOCS / "api.md").read_text("utf-8").split()
    assert not [name for name in consensa.__all__ if f"consensa.{name}" not in listed]
