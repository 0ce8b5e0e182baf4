"""The study under benchmarks/papers, on data that comes with scikit-learn."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from consensa import InputError

ROOT = Path(__file__).parents[1]


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.papers.{name}")


def first_fold(study, X, y, cache):
    return next(study("folds").split(study("datasets").Dataset("some", X, y), cache, folds=2))


def test_quick_run_writes_the_page_and_resumes(tmp_path):
    def run():
        command = [sys.executable, "-m", "benchmarks.papers", "--quick", "--cache", tmp_path]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (tmp_path / "papers.md").read_text("utf-8")

    published = (ROOT / "docs" / "papers.md").read_bytes()
    page = run()
    errors = re.search(r"^\| iris \| 150 \| (.*) \|$", page, re.M)[1].split(" | ")
    assert len(errors) == 6 and all(float(cell[:6]) < 0.15 for cell in errors)
    pictures = re.findall(r"\]\((papers/.*\.png)\)", page)
    assert len(pictures) == 6 and all((tmp_path / name).stat().st_size for name in pictures)
    assert (ROOT / "docs" / "papers.md").read_bytes() == published
    assert pl.read_csv(tmp_path / "papers" / "variances.csv").shape == (2, 7)

    lost, *kept = sorted(tmp_path.glob("iris-*/*/*.json"))
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    assert run() == page
    assert lost.exists() and [path.stat().st_mtime_ns for path in kept] == written


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_stacking_on_shared_members_is_scikit_learns(study, tmp_path, load):
    X, y = load(return_X_y=True)
    fold = first_fold(study, X, y, tmp_path)
    members = list(study("folds").members().items())
    whole = StackingClassifier(members, LogisticRegression(max_iter=1000), cv=fold.inner_folds())
    expected = whole.fit(X[fold.train], fold.fit_y).predict_proba(X[fold.test])
    found = study("baselines").stacker(fold.outputs["fit"], fold.fit_y)(fold.outputs["test"])
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_adaboost_on_counted_rows_is_adaboost_on_repeated_ones(study, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(2000, 2)).astype(float)
    y = (X.sum(axis=1) + rng.normal(size=2000) > 5).astype(int)
    fold = first_fold(study, X, y, tmp_path)
    plain = AdaBoostClassifier(DecisionTreeClassifier(max_leaf_nodes=11), n_estimators=100)
    expected = plain.fit(X[fold.train], fold.fit_y).predict(X[fold.test])
    assert np.mean(study("baselines").adaboost(fold) == expected) > 0.97


def test_knora_union_is_set_up_as_defined(study, tmp_path):
    pytest.importorskip("deskit")
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.integers(3, size=400)
    fold = first_fold(study, X, y, tmp_path)
    near = NearestNeighbors(n_neighbors=7).fit(X[fold.train]).kneighbors(X[fold.test])[1]
    hits = (fold.outputs["fit"].argmax(axis=2) == fold.fit_y[:, None])[near].sum(axis=1)
    votes = np.einsum("rm,rmc->rc", hits, np.eye(3)[fold.outputs["test"].argmax(axis=2)])
    found = study("baselines").knora_u(fold)
    assert (votes[np.arange(len(found)), found] == votes.max(axis=1)).all()


def test_a_table_is_read_from_the_data_folder(study, tmp_path):
    table = pl.DataFrame({"file": ["c", "a", "b"], "rank": [1, 8, 3], "target": ["y", "x", "y"]})
    table.write_parquet(tmp_path / "chess_krvk.parquet")
    data = study("datasets").load("chess_krvk", tmp_path, tmp_path, 0)
    assert data.X.tolist() == [[2, 1], [0, 8], [1, 3]] and data.y.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="letter.parquet"):
        study("datasets").load("letter", tmp_path, tmp_path, 0)


def test_claims_are_judged_from_the_errors(study):
    published = study("published")
    paper, columns = published.PAPER, [published.PAPER, "auto", "AdaBoost"]

    def judged(gap, auto_gain):
        errors = {}
        for name in study("datasets").REAL:
            base = np.full(30, published.ERRORS[name][paper] + gap)
            errors[name] = {paper: base, "auto": base - auto_gain, "AdaBoost": base * 0}
        lines = study("tables").claims(errors, columns).splitlines()[2:]
        return [line.split(" | ")[1] for line in lines]

    assert judged(0.009, 0.001) == ["yes"] * 4
    assert judged(0.011, -0.001) == ["**no**"] * 4


def test_the_counterexample_has_the_figures_on_the_page(study):
    losses = study("plots").one_row_loss(np.array([-0.4, 0.6, 1.6]))
    assert losses.round(3).tolist() == [0.437, 0.693, 0.693]
