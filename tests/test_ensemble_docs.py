"""The examples on the page about ensembles run, and do what it says."""

from pages import run


def test_the_ensembles_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("ensembles.md")
    live, X, y = names["live"], names["X"], names["y"]
    assert live.blend.rows == len(X[1::2])
    assert live.named_estimators_["bayes"].class_count_.sum() == len(X)
    assert (live.predict(X[1::2]) == y[1::2]).mean() > 0.94
