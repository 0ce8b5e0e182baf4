"""Each way of storing predictions has a short way through the kernels. All must agree."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulate import blend, members, predict

from consensa._utils.order import median, quantiles

pytestmark = pytest.mark.filterwarnings("ignore::consensa.CorrectionWarning")


def layouts(outputs):
    array = np.stack(list(outputs.values()), 1)
    classes = [f"__{c}" for c in range(array.shape[2])] if array.ndim == 3 else [""]
    flat, names = array.reshape(len(array), -1), [m + c for m in outputs for c in classes]
    columns = {name: flat[:, j].copy() for j, name in reversed(list(enumerate(names)))}
    yield array
    yield np.asfortranarray(array)
    yield {name: np.asfortranarray(output) for name, output in outputs.items()}
    yield {name: output.repeat(2, 0)[::2] for name, output in outputs.items()}
    yield pd.DataFrame(flat, columns=names)
    yield pd.DataFrame(flat, columns=names, copy=False)
    yield pd.DataFrame(columns, copy=False)
    yield pl.DataFrame(columns)


@pytest.mark.parametrize("count", [17, 2_101])
@pytest.mark.parametrize(("size", "classes"), [(5, 0), (3, 2), (9, 3), (2, 5), (5, 6), (3, 37)])
def test_every_layout_gives_the_same(size, classes, count):
    kind = "probabilities" if classes else "numbers"
    options = {"noise": np.linspace(0.4, 1, size), "classes": classes}
    fitted = blend(kind).fit(*members(kind, 1200, **options))
    new, _ = members(kind, count, seed=1, **options)
    mean = blend(kind, "mean", self_correct=False).fit(new)
    expected = predict(fitted, new)
    assert_array_equal(predict(fitted, {m: x[:3] for m, x in new.items()}), expected[:3])
    for stored in layouts(new):
        assert_array_equal(predict(fitted, stored), expected)
        assert_allclose(predict(mean, stored), np.mean(list(new.values()), 0), rtol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 13, 33, 70])
def test_rules_with_gaps_match_numpy(size):
    rng = np.random.default_rng(size)
    table = rng.normal(size=(301, size)).round(1)
    table[:, 1:][rng.random((301, size - 1)) < 0.3] = np.nan
    for method in ("mean", "median"):
        found = blend("numbers", method, self_correct=False).fit(table).predict(table)
        assert_allclose(found, getattr(np, f"nan{method}")(table, 1), atol=1e-12)


def test_labels_that_first_appear_late_are_found():
    labels = np.array(["b"] * 1500 + ["a", "c", "b"])
    assert_array_equal(blend("labels", "vote").fit({"m": labels}).predict({"m": labels}), labels)


def test_quantiles_match_numpy():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((4, 51)) < 0.2, np.nan, rng.normal(size=(4, 51)))
    shares = [0, 0.02, 0.5, 1]
    assert_allclose(quantiles(values, shares), np.nanquantile(values, shares, axis=1))
    assert [median(np.array(each)) for each in ([3, 1, 2], [4, 1, 2, 9])] == [2, 3]


@pytest.mark.parametrize("kind", ["numbers", "probabilities"])
def test_memory_stays_below_the_input(kind, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    count = 500_000 if kind == "numbers" else 100_000
    outputs, y = members(kind, count, noise=np.linspace(0.4, 1, 10), classes=10)
    size = sum(output.nbytes for output in outputs.values())
    predict(blend(kind).fit(outputs, y), outputs)  # loads the kernels
    tracemalloc.start()
    fitted = blend(kind).fit(outputs, y)
    fitting = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    predict(fitted, outputs)
    predicting = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitting < size and predicting < 0.3 * size


def python(script, **environment):
    options = {"cwd": Path(__file__).parent, "env": os.environ | environment, "text": True}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


OUTAGE = """
import gc, sys, numba
from simulate import *

def loaded():
    kernels = (k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher)
    return sum(len(kernel.overloads) for kernel in kernels)

live = blend("probabilities").fit(*members("probabilities", 500)).live()
new, _ = members("probabilities", 200, seed=1)
predict(live, rows(new, slice({size})))
before, new = loaded(), broken(new, "m0", "silent", 10)
for i in range({size}, 196, {size}):
    predict(live, rows(new, slice(i, i + {size})))
print(statuses(live), loaded() - before, "numba.np.arraymath" in sys.modules)
"""


@pytest.mark.parametrize("size", [1, 7])
def test_a_later_run_compiles_nothing_and_an_outage_waits_for_no_kernel(size):
    script = OUTAGE.format(size=size)
    python(script)
    assert python(script) == "{'m0': 'excluded'} 0 False\n"
