"""What the speed benchmarks share: simulated members, stacking, and a fair race."""

import os
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import linear_model

from benchmarks.panels import predict
from consensa.panel import Sparse

Call = Callable[[], object]


def simulate(rows: int, members: int, classes: int, hard: bool = False, seed: int = 0):
    """Members of differing quality that share part of their error."""
    rng, noise = np.random.default_rng(seed), np.linspace(0.5, 2, members)
    if not classes:
        y = rng.normal(size=rows)
        shared = y + 0.3 * rng.normal(size=rows)
        return {f"m{k}": shared + 0.2 * s * rng.normal(size=rows) for k, s in enumerate(noise)}, y
    y, shared = rng.permutation(rows) % classes, rng.normal(size=(rows, classes))
    shared[np.arange(rows), y] += 1.5 + np.log(classes) / 2
    outputs = (softmax(shared + s * rng.normal(size=shared.shape), 1) for s in noise)
    return {f"m{k}": p.argmax(1) if hard else p for k, p in enumerate(outputs)}, y


def crowd(workers: int, items: int = 100_000, answers: int = 5) -> tuple[dict, pd.DataFrame]:
    """A few of the workers' labels for each item: by worker, and as a long table."""
    rng = np.random.default_rng(0)
    cells = rng.integers(workers, size=(answers, items)) * items + np.arange(items)
    who, item = np.divmod(np.unique(cells), items)
    right = rng.random(len(who)) < rng.random(workers)[who]
    said = np.where(right, rng.integers(3, size=items)[item], rng.integers(3, size=len(who)))
    parts = np.split(np.arange(len(who)), np.flatnonzero(np.diff(who)) + 1)
    given = {k: Sparse(item[own], said[own], items) for k, own in enumerate(parts)}
    return given, pd.DataFrame({"task": item, "worker": who, "label": said})


def best_times(ours: Call, peer: Call, budget: float) -> list[float]:
    """The best of alternating runs, after one of ours to load its kernels."""
    ours()
    best, began, rounds = [np.inf, np.inf], time.perf_counter(), 0
    while time.perf_counter() - began < (budget if rounds >= 5 else 6 * budget):
        rounds += 1
        for side, call in enumerate((ours, peer)):
            if os.environ["OMP_NUM_THREADS"] != "1":
                time.sleep(0.15)  # BLAS threads spin on after a call, and would slow the next
            start = time.perf_counter()
            call()
            best[side] = min(best[side], time.perf_counter() - start)
    return best


def race(ours: Call, peer: Call, budget: float = 1.5, per: int = 1) -> list[str]:
    own, other = best_times(ours, peer, budget)
    return [duration(own / per), duration(other / per), factor(other / own)]


def factor(ratio: float) -> str:
    return f"{ratio:.2g}x" if ratio < 10 else f"{ratio:.0f}x"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


class Stacking:
    """What scikit-learn's stacking does once its members have answered."""

    def __init__(self, outputs: dict, y: np.ndarray, classes: int) -> None:
        self.classes = classes
        self.model = linear_model.LogisticRegression() if classes else linear_model.RidgeCV()
        self.model.fit(self.join(outputs), y)

    def join(self, outputs: dict) -> np.ndarray:
        parts = list(outputs.values())
        if self.classes and parts[0].ndim == 1:
            parts = [np.eye(self.classes)[labels] for labels in parts]
        return np.column_stack([p[:, 1] for p in parts] if self.classes == 2 else parts)

    def predict(self, outputs: dict) -> np.ndarray:
        return predict(self.model, self.join(outputs))
