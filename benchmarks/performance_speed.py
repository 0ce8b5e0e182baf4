"""The time of `performance` beside NannyML's CBPE, and what watching adds to a live `predict`.

NannyML pins old libraries, so install it apart, with statsmodels, which it needs and does not
declare. Pass that interpreter as `--nannyml`.
"""

import argparse
import os
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path
from unittest import mock

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np  # noqa: E402

import consensa  # noqa: E402
from benchmarks.panels import table  # noqa: E402
from benchmarks.timing import best_times, duration, factor, simulate  # noqa: E402

MEMBERS, FITTED = 7, 5_000


def split(rows: int, classes: int) -> tuple[object, dict, np.ndarray, dict]:
    outputs, y = simulate(FITTED + rows, MEMBERS, classes)
    old = {name: own[:FITTED] for name, own in outputs.items()}
    new = {name: own[FITTED:] for name, own in outputs.items()}
    estimator = consensa.BlendClassifier if classes else consensa.BlendRegressor
    return estimator().fit(old, y[:FITTED]), old, y[:FITTED], new


def against_cbpe(python: str, rows: int, classes: int) -> list[object]:
    blend, old, y, new = split(rows, classes)
    ours = min(timeit.repeat(partial(blend.performance, new), number=1))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "outputs.npz"
        np.savez(path, old=list(old.values()), y=y, new=list(new.values()))
        command = [python, "-P", Path(__file__).with_name("cbpe.py"), path]
        peer = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return [f"{rows:,}", classes, duration(ours), duration(peer), factor(peer / ours)]


def watching(size: int, classes: int) -> list[object]:
    rows = max(size, min(2_000 * size, 100_000))
    blend, _, _, new = split(rows, classes)
    batches = [{k: own[i : i + size] for k, own in new.items()} for i in range(0, rows, size)]

    def serve() -> None:
        live = blend.live()
        for batch in batches:
            live.predict(batch)

    def unwatched() -> None:
        with mock.patch("consensa.performance.watch.serve", lambda *_: ()):
            serve()

    watched, bare = best_times(serve, unwatched, budget=2)
    return [
        f"{size:,}",
        classes or "numbers",
        duration(watched / len(batches)),
        f"{watched / bare - 1:.0%}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nannyml", metavar="PYTHON", help="an interpreter that has nannyml")
    python = parser.parse_args().nannyml
    lines = [watching(size, classes) for size in (1, 100, 500_000) for classes in (0, 2, 10)]
    table(["rows a call", "classes", "a call", "added by watching"], lines)
    if python:
        lines = [against_cbpe(python, rows, c) for rows in (1_000, 100_000) for c in (2, 10)]
        table(["rows", "classes", "`performance`", "CBPE", "faster by"], lines)
