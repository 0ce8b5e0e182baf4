"""Whole processes: `consensa predict` beside a script, start-up, and the first run's compiling."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LogisticRegression, RidgeCV

from benchmarks.panels import table

SCRIPT = """
import sys, joblib, pandas as pd
model, frame = joblib.load(sys.argv[1]), pd.read_parquet(sys.argv[2])
X, out = frame.drop(columns="id"), frame[["id"]].copy()
if hasattr(model, "classes_"):
    p = model.predict_proba(X)
    out["prediction"] = model.classes_[p.argmax(1)]
    out[[f"proba__{c}" for c in model.classes_]] = p
else:
    out["prediction"] = model.predict(X)
out.to_parquet(sys.argv[3])
"""
# A child's peak memory starts from its parent's, so a small process in between reports it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*arguments: object, repeats: int = 3, **environment: str) -> tuple[float, float]:
    """The best time in seconds, and the peak memory in MB."""
    command, times = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)], []
    for _ in range(repeats):
        start = time.perf_counter()
        peak = subprocess.run(
            command, check=True, capture_output=True, env=os.environ | environment
        )
        times.append(time.perf_counter() - start)
    return min(times), int(peak.stdout) / 1024


def wide(rows: int, members: int, classes: int) -> tuple[pl.DataFrame, np.ndarray]:
    rng, columns = np.random.default_rng(0), {"id": np.arange(rows)}
    truth = rng.standard_normal((max(classes, 1), rows), np.float32)
    for k in range(members):
        own = truth + (0.2 + k / 20) * rng.standard_normal(truth.shape, np.float32)
        if classes:
            own = np.exp(2 * own)
            columns |= {f"m{k}__{c}": p for c, p in enumerate(own / own.sum(0))}
        else:
            columns[f"m{k}"] = own[0].astype(float)
    truth += 0.3 * rng.standard_normal(truth.shape, np.float32)
    return pl.DataFrame(columns), truth.argmax(0) if classes else truth[0].astype(float)


def predicting(folder: Path, rows: int, members: int, classes: int) -> list[str]:
    frame, y = wide(rows, members, classes)
    frame.write_parquet(folder / "new.parquet")
    y = y[:20_000]
    frame.head(len(y)).with_columns(y=y).write_parquet(folder / "old.parquet")
    del frame  # the script needs all the memory that there is
    sample = pl.read_parquet(folder / "old.parquet").drop("y")
    peer = LogisticRegression() if classes else RidgeCV()
    joblib.dump(
        peer.fit(pd.DataFrame(sample.drop("id").to_dict(as_series=False)), y), folder / "peer"
    )
    model, files = folder / "model", (folder / "new.parquet", "-o", folder / "out.parquet")
    run(
        "-m",
        "consensa",
        "fit",
        folder / "old.parquet",
        "--target",
        "y",
        "--id",
        "id",
        "-o",
        model,
        repeats=1,
    )
    ours = run("-m", "consensa", "predict", model, "--id", "id", *files)
    script = run("-c", SCRIPT, folder / "peer", files[0], files[2])
    what = f"{rows:,} rows, {members} members, " + (f"{classes} classes" if classes else "numbers")
    return [
        what,
        *(f"{s:.1f} s, {mb:,.0f} MB" for s, mb in (ours, script)),
        f"{script[0] / ours[0]:.1f}x",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [(10**7, 10, 10), (10**6, 10, 10), (10**7, 10, 3), (10**7, 10, 0)]
        lines = [predicting(folder, *case) for case in cases]
        table(["`consensa predict` on Parquet", "consensa", "pandas script", "faster by"], lines)
        print(f"`consensa --help`: {run('-m', 'consensa', '--help')[0]:.2f} s")
        first = "-m", "consensa", "combine", folder / "old.parquet", "--target", "y", "--id", "id"
        seconds = run(*first, "-o", folder / "out.csv", repeats=1, NUMBA_CACHE_DIR=str(folder))[0]
        print(f"A first `consensa combine`, which compiles: {seconds:.0f} s")
