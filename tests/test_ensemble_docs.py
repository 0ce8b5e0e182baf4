"""The examples on the pages about ensembles and the report run, and do what the pages say."""

from pages import run


def test_the_ensembles_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("ensembles.md")
    live = names["live"]
    assert live.blend.rows == len(names["X_new"])
    assert live.named_estimators_["rf"].n_estimators == 50
    assert (live.predict(names["X_new"]) == names["y_new"]).mean() > 0.94
    low, high = names["bounds"].T
    assert 0.8 < ((low <= names["b_new"]) & (names["b_new"] <= high)).mean() < 0.98


def test_the_report_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("report.md")
    assert "network is excluded" in (tmp_path / "report.html").read_text("utf-8")
