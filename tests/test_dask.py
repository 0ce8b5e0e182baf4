"""The recipes of docs/dask.md, on a real cluster of worker processes that listens on loopback."""

import os
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from consensa import EnsembleClassifier

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

PAGE = (Path(__file__).parents[1] / "docs" / "dask.md").read_text(encoding="utf-8")
FIT_RECIPE, SCORE_RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
X, Y = make_classification(8000, n_informative=6, n_classes=3, random_state=0)
MEMBERS = [
    ("linear", LogisticRegression()),
    ("bayes", GaussianNB()),
    ("tree", DecisionTreeClassifier(min_samples_leaf=20, random_state=0)),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def tripwire(folder, deadly_call=None):
    """A function that passes data on, records its process, and kills it on one call."""
    here = os.getpid()

    def touch(data):
        if os.getpid() != here:
            for call in range(1000):
                try:
                    with (folder / str(call)).open("x") as record:
                        record.write(str(os.getpid()))
                except FileExistsError:
                    continue
                if call == deadly_call:
                    os._exit(1)
                break
        return data

    return touch


def processes(folder):
    return {int(record.read_text()) for record in folder.iterdir()}


@pytest.mark.parametrize("deadly_call", [None, 0], ids=["healthy", "killed"])
def test_fits_spread_over_workers_and_equal_the_local_ones(client, tmp_path, deadly_call):
    workers = set(client.run(os.getpid).values())
    wire = FunctionTransformer(tripwire(tmp_path, deadly_call))
    model = EnsembleClassifier([(name, make_pipeline(wire, member)) for name, member in MEMBERS])
    expected = clone(model).fit(X[:2000], Y[:2000]).predict_proba(X[2000:])
    exec(FIT_RECIPE, {"model": model, "X": X[:2000], "y": Y[:2000]})
    assert_allclose(model.predict_proba(X[2000:]), expected, atol=1e-6)
    assert len(processes(tmp_path)) >= 2
    assert (workers <= set(client.run(os.getpid).values())) == (deadly_call is None)


def test_a_members_error_comes_back_from_a_worker_with_its_name(client):
    model = EnsembleClassifier([("bayes", GaussianNB()), ("bad", LogisticRegression(tol=-1))])
    with joblib.parallel_config(backend="dask"), pytest.raises(ValueError, match="'bad' failed"):
        model.fit(X[:100], Y[:100])


@pytest.mark.parametrize("deadly_call", [None, 3], ids=["healthy", "killed"])
def test_partitions_are_scored_as_on_one_machine(client, tmp_path, deadly_call):
    workers = set(client.run(os.getpid).values())
    outputs = pd.DataFrame(
        {
            f"{name}__{label}": column
            for name, member in MEMBERS
            for label, column in enumerate(member.fit(X[:2000], Y[:2000]).predict_proba(X[2000:]).T)
        }
    )
    table = outputs.assign(id=np.arange(6000), target=Y[2000:])
    frame = dd.from_pandas(table, npartitions=6)
    recipe = {"frame": frame[frame["id"] < 5000]}  # leaves the last partition empty
    exec(SCORE_RECIPE, recipe)
    scored = recipe["scored"].map_partitions(tripwire(tmp_path, deadly_call)).compute()
    assert_array_equal(scored.pop("id"), np.arange(5000))
    assert scored.columns.tolist() == ["proba__0", "proba__1", "proba__2"]
    assert_allclose(scored, recipe["blend"].predict_proba(outputs[:5000]), atol=1e-6)
    assert workers & processes(tmp_path)
    assert (workers <= set(client.run(os.getpid).values())) == (deadly_call is None)
