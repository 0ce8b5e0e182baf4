"""The examples in the README and on the pages about blends, serving and crowds."""

import numpy as np
import pytest
from pages import run


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")
def test_the_readme():
    names = run("../README.md")
    assert names["live"].health()["b"].status == "repaired"
    assert np.abs(names["forecast"] - names["truth"]).max() < 3
    week = names["next_week"]
    assert len(week) == 50 and (week["consensa-lo-95"] < week["consensa-hi-80"]).all()
    majority = np.mean(list(names["votes"].values()), axis=0) > 0.5
    assert np.mean(names["labels"] == names["spam"]) > np.mean(majority == names["spam"]) + 0.03
    assert np.mean(names["answers"] == names["spam"][2000:]) > 0.85
    assert sum(each["cost"] for each in names["service"].usage().values()) < 1.05 * 4 * 2000


def test_the_page_on_blends():
    names = run("blends.md")
    assert names["blend"].score(names["predictions"], names["y"]) > 0.93


def test_the_page_on_serving():
    names = run("serving.md")
    assert names["alerts"] == [("vendor", "suspect"), ("vendor", "repaired")]
    assert names["live"].health()["vendor"].since == 200 and names["live"].rows == 600
    assert np.abs(names["forecast"] - names["truth"]).max() < 10


def test_the_page_on_crowds():
    names = run("crowds.md")
    assert np.mean(names["labels"] == names["truth"]) > 0.93
