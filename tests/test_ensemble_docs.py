"""The examples on the pages about ensembles and the report run, and do what the pages say."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def run(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names


def test_the_ensembles_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("ensembles.md")
    live = names["live"]
    assert live.blend.rows == len(names["X_new"])
    assert live.named_estimators_["rf"].n_estimators == 50
    assert (live.predict(names["X_new"]) == names["y_new"]).mean() > 0.94


def test_the_report_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("report.md")
    assert "network is excluded" in (tmp_path / "report.html").read_text("utf-8")
