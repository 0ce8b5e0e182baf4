"""Time consensa beside its peers, on the same data and with the same number of threads."""

import argparse
import copy
import os
import pickle
import time
import tracemalloc
import warnings
from functools import partial
from operator import methodcaller
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
from sklearn import datasets, ensemble, linear_model, naive_bayes, tree
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import consensa
from benchmarks import commands, floors, workloads
from benchmarks.accuracy import dawid_skene, read_votes
from benchmarks.panels import predict, table
from benchmarks.timing import Call, Stacking, crowd, duration, race, simulate

SHAPES = [  # rows, members, classes (0 for numbers), hard labels
    (1_000, 3, 2, False),
    (100_000, 3, 2, False),
    (1_000_000, 5, 3, False),
    (30_000, 124, 2, False),
    (100_000, 30, 10, True),
    (10_000, 5, 100, False),
    (3_000, 3, 1_000, False),
    (1_000, 5, 0, False),
    (100_000, 10, 0, False),
    (10_000_000, 3, 0, False),
]


def memory(call: Call, outputs: dict) -> str:
    tracemalloc.start()
    call()
    peak, size = tracemalloc.get_traced_memory()[1], sum(x.nbytes for x in outputs.values())
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} / {size / 1e6:.3g} MB"


def selection(outputs: dict, y: np.ndarray) -> Call:
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

    options = {"problem_type": "multiclass", "metric": get_metric("log_loss", "multiclass")}
    return lambda: EnsembleSelection(25, **options).fit(list(outputs.values()), y)


def slowest_call_in_an_outage(blend: consensa.BlendClassifier, new: dict) -> float:
    live, slowest = copy.deepcopy(blend).live(), 0.0  # a copy remembers no earlier outage
    for i in range(600):
        row = {name: p[i : i + 1] for name, p in new.items() if i < 100 or name != "m0"}
        start = time.perf_counter()
        live.predict_proba(row)
        slowest = max(slowest, time.perf_counter() - start)
    return slowest


def targets(data: Path | None) -> None:
    (outputs, y), (new, _) = simulate(100_000, 10, 10), simulate(100_000, 10, 10, seed=1)
    blend, stack = consensa.BlendClassifier().fit(outputs, y), Stacking(outputs, y, 10)
    mean = consensa.BlendClassifier("mean", self_correct=False).fit(outputs)
    array, live = np.stack(list(new.values()), 1), blend.live()
    flat = array.reshape(len(array), -1)
    names = [f"{name}__{c}" for name in new for c in range(10)]
    frames = pd.DataFrame(flat, columns=names), pl.DataFrame(flat, schema=names)
    named = linear_model.LogisticRegression(max_iter=1).fit(frames[0][:100], y[:100])

    rng, third = np.random.default_rng(0), len(y) // 3
    faulty = new | {"m0": np.r_[new["m0"][:third], rng.permutation(new["m0"][third:])]}
    gappy = {name: np.where(rng.random((len(y), 1)) < 0.1, np.nan, p) for name, p in new.items()}

    def fit() -> None:
        consensa.BlendClassifier().fit(outputs, y)

    jobs: dict[str, tuple[Call, Call]] = {
        "fit | stacking": (fit, lambda: Stacking(outputs, y, 10)),
        "fit | AutoGluon's selection": (fit, selection(outputs, y)),
        "predict, mapping | stacking": (
            lambda: blend.predict_proba(new),
            lambda: stack.predict(new),
        ),
        "predict, array | stacking, already joined": (
            lambda: blend.predict_proba(array),
            lambda: stack.model.predict_proba(flat),
        ),
        "predict, pandas | stacking, already joined": (
            lambda: blend.predict_proba(frames[0]),
            lambda: named.predict_proba(frames[0]),
        ),
        "predict, Polars | stacking, already joined": (
            lambda: blend.predict_proba(frames[1]),
            lambda: named.predict_proba(frames[1]),
        ),
        "predict, a member breaks | stacking": (
            lambda: blend.predict_proba(faulty),
            lambda: stack.predict(faulty),
        ),
        "predict, 10% of answers missing | stacking, with all answers": (
            lambda: blend.predict_proba(gappy),
            lambda: stack.predict(new),
        ),
        "`mean`, no self-correction | soft voting": (
            lambda: mean.predict_proba(new),
            lambda: np.average(np.asarray(list(new.values())), axis=0),
        ),
        "100 live calls of one row | stacking": (
            workloads.single_rows(live.predict_proba, new),
            workloads.single_rows(stack.predict, new),
        ),
    }
    if data is not None:
        votes = read_votes(data, "dream_s1")[0]
        jobs["dream_s1 without labels | Dawid-Skene, 10 rounds"] = (
            lambda: consensa.BlendClassifier().fit(votes).predict(votes),
            dawid_skene(votes.to_numpy(), 10),
        )
    jobs |= ensembles()
    table(
        ["work", "peer", "consensa", "peer's time", "faster by"],
        [[name, *race(*job)] for name, job in jobs.items()],
    )
    slowest = duration(slowest_call_in_an_outage(blend, new))
    print(f"Slowest live call as a member drops out: {slowest}")
    print(f"The fit's memory / its input: {memory(fit, outputs)}\n")


def ensembles() -> dict[str, tuple[Call, Call]]:
    X, y = datasets.make_classification(20_000, n_informative=10, n_classes=5, random_state=0)
    members = [
        ("linear", linear_model.LogisticRegression()),
        ("bayes", naive_bayes.GaussianNB()),
        ("tree", tree.DecisionTreeClassifier(max_depth=8, random_state=0)),
    ]
    A, b = datasets.make_regression(20_000, 20, noise=20, random_state=0)
    regressors = [
        ("ridge", linear_model.Ridge()),
        ("lasso", linear_model.Lasso()),
        ("tree", tree.DecisionTreeRegressor(max_depth=4, random_state=0)),
    ]
    jobs = {}
    for kind, named, splitter, data in (
        ("Classifier", members, StratifiedKFold, (X, y)),
        ("Regressor", regressors, KFold, (A, b)),
    ):
        classes = getattr(consensa, f"Ensemble{kind}"), getattr(ensemble, f"Stacking{kind}")
        pair = [each(named, cv=splitter(5, shuffle=True, random_state=0)) for each in classes]
        for call, given in (("fit", data), ("predict", data[:1])):
            ours, peer = (partial(methodcaller(call, *given), each) for each in pair)
            jobs[f"`Ensemble{kind}.{call}` | `Stacking{kind}`"] = ours, peer
    return jobs


def endurance() -> None:
    """Ten million live rows in batches of 1,000, with faults that come and go and 1% labelled."""
    outputs, y = simulate(100_000, 10, 0)
    live, marks = consensa.BlendRegressor().fit(outputs, y).live(), []
    outputs["m0"][40_000:50_000] *= 1000
    for _ in range(10):
        start = time.perf_counter()
        for first in np.arange(0, 1_000_000, 1_000) % 100_000:
            live.predict({name: x[first : first + 1_000] for name, x in outputs.items()})
            labelled = slice(first, first + 10)
            live.learn({name: x[labelled] for name, x in outputs.items()}, y[labelled])
        marks.append(
            f"{time.perf_counter() - start:.2f} s and {len(pickle.dumps(live)) / 1e3:.0f} kB"
        )
    print(f"A live blend's first million rows: {marks[0]}; its tenth: {marks[-1]}\n")


def shape(rows: int, members: int, classes: int, hard: bool) -> list[str]:
    (outputs, y), (new, _) = (simulate(rows, members, classes, hard, seed) for seed in (0, 1))
    kind = consensa.BlendClassifier if classes else consensa.BlendRegressor
    blend, stack = kind().fit(outputs, y), Stacking(outputs, y, classes)
    fit = race(lambda: kind().fit(outputs, y), lambda: Stacking(outputs, y, classes), 0.5)
    bulk = race(lambda: predict(blend, new), lambda: stack.predict(new), 0.5)
    what = f"{classes:,} classes" + ", hard labels" * hard if classes else "numbers"
    times = f"{fit[0]}, {fit[2]}", f"{bulk[0]}, {bulk[2]}"
    return [
        f"{rows:,}",
        str(members),
        what,
        *times,
        memory(lambda: kind().fit(outputs, y), outputs),
    ]


def aggregate(workers: int) -> list[str]:
    """Fit and predict without labels, where each item has a few of the workers' labels."""
    from crowdkit.aggregation import DawidSkene

    given, long = crowd(workers)
    times = race(
        lambda: consensa.BlendClassifier().fit(given).predict(given),
        lambda: DawidSkene(n_iter=10).fit_predict(long),
    )
    return [f"{workers:,}", *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="public data, for dream_s1")
    parts = "floors", "common", "answers", "reviews", "first", "targets", "shapes", "commands"
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--threads", type=int, default=1, help="for both sides; commands use all")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    with (
        threadpool_limits(options.threads),
        patch.dict(os.environ, OMP_NUM_THREADS=str(options.threads)),
    ):
        if options.only in (None, "floors"):
            floors.main()
        if options.only in (None, "common"):
            workloads.common_inputs()
            workloads.harder_inputs()
            workloads.learning()
        if options.only in (None, "answers"):
            workloads.open_ended()
        if options.only in (None, "reviews"):
            workloads.explaining()
            if options.data is not None:
                workloads.comparing(options.data)
        if options.only in (None, "first"):
            workloads.first_runs()
        if options.only in (None, "targets"):
            targets(options.data)
            endurance()
        if options.only in (None, "shapes"):
            header = ["rows", "members", "output", "fit", "predict", "fit's memory / input"]
            table(header, [shape(*s) for s in SHAPES])
            header = ["workers", "consensa", "Dawid-Skene, 10 rounds", "faster by"]
            table(header, [aggregate(workers) for workers in (50, 500, 5_000, 20_000)])
    if options.only in (None, "commands"):
        commands.main()


if __name__ == "__main__":
    main()
