"""The examples on the pages about ensembles and the report run, and do what the pages say."""

from pages import run


def test_the_ensembles_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("ensembles.md")
    live, X, y = names["live"], names["X"], names["y"]
    assert live.blend.rows == len(X[1::2])
    assert live.named_estimators_["bayes"].class_count_.sum() == len(X)
    assert (live.predict(X[1::2]) == y[1::2]).mean() > 0.94


def test_the_report_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("report.md")
    assert "network is excluded" in (tmp_path / "report.html").read_text("utf-8")
