"""Time the commonest inputs, learning, comparing, explaining, and the first run."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold

import consensa
from benchmarks.panels import predict, table
from benchmarks.timing import Call, Stacking, crowd, duration, race, simulate

HEADER = ["work", "peer", "consensa", "peer's time", "faster by"]
FIRST_RUNS = {
    "numbers": "y = x[:, 0]; blend = consensa.BlendRegressor().fit(x, y); blend.predict(x)",
    "two classes": "y = x[:, 0] > 0.5; consensa.BlendClassifier().fit(x, y).predict_proba(x)",
}


def single_rows(call, outputs: dict) -> Call:
    """A hundred calls, each with the next row."""
    rows = [{name: own[i : i + 1] for name, own in outputs.items()} for i in range(2_000)]
    turn = count()
    return lambda: [call(rows[next(turn) % len(rows)]) for _ in range(100)]


def common_cases() -> Iterator[tuple]:
    for what, classes in (("numbers", 0), ("two classes", 2)):
        (outputs, y), (new, _) = (simulate(200_000, 6, classes, seed=seed) for seed in (0, 1))
        kind = consensa.BlendClassifier if classes else consensa.BlendRegressor
        yield what, classes, kind, outputs, y, new


def common_inputs() -> None:
    lines = []
    for what, classes, kind, outputs, y, new in common_cases():
        blend, stack = kind().fit(outputs, y), Stacking(outputs, y, classes)
        jobs = {
            "predict": (partial(predict, blend, new), partial(stack.predict, new)),
            "100 live calls of one row": (
                single_rows(partial(predict, blend.live()), new),
                single_rows(stack.predict, new),
            ),
            "fit": (partial(kind().fit, outputs, y), partial(Stacking, outputs, y, classes)),
        }
        lines += [[f"{name}, {what}", "stacking", *race(*job)] for name, job in jobs.items()]
    table(HEADER, lines)


def harder_inputs() -> None:
    """The same shape in other containers, and with rows that take the slower ways."""
    rng, lines = np.random.default_rng(0), []
    for what, classes, kind, outputs, y, new in common_cases():
        blend, stack = kind().fit(outputs, y), Stacking(outputs, y, classes)
        array = stack.join(new)
        frame = pd.DataFrame(array, columns=list(new))
        named = clone(stack.model).fit(frame[:1_000], y[:1_000])
        gappy = {name: own.copy() for name, own in new.items()}
        for own in gappy.values():
            own[rng.random(len(own)) < 0.01] = np.nan
        faulty = new | {"m0": np.r_[new["m0"][:70_000], rng.permutation(new["m0"][70_000:])]}
        unwatched = kind(self_correct=False).fit(outputs, y)
        joining = partial(stack.predict, new)
        jobs = {
            "`self_correct=False`": (partial(predict, unwatched, new), joining),
            "a pandas frame": (partial(predict, blend, frame), partial(predict, named, frame)),
            "one array": (partial(predict, blend, array), partial(predict, stack.model, array)),
            "1% of answers missing": (partial(predict, blend, gappy), joining),
            "a member breaks": (partial(predict, blend, faulty), joining),
        }
        if not classes:
            heavy = consensa.BlendRegressor().fit(*heavy_tailed(0))
            jobs["heavy-tailed errors"] = partial(heavy.predict, heavy_tailed(1)[0]), joining
        lines += [[f"{what}, {name}", *race(*job)] for name, job in jobs.items()]
    table(["predict", "consensa", "stacking", "faster by"], lines)


def heavy_tailed(seed: int, rows: int = 200_000) -> tuple[dict, np.ndarray]:
    """Student's t errors, on rows of very uneven difficulty."""
    rng = np.random.default_rng(seed)
    y, difficulty = rng.normal(size=rows), rng.lognormal(0, 0.7, rows)
    errors = (s * difficulty * rng.standard_t(4, rows) for s in np.linspace(0.1, 0.27, 6))
    return {f"m{k}": y + own for k, own in enumerate(errors)}, y


def river_learning(outputs: dict, y: np.ndarray) -> Call:
    """river's exponential weights, over members that only hand their answer on."""
    from river import base, ensemble

    class Member(base.Regressor):
        def __init__(self, name):
            self.name = name

        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return x[self.name]

    rows = list(zip(pd.DataFrame(outputs).to_dict("records"), y.tolist(), strict=True))

    def learn() -> None:
        model = ensemble.EWARegressor([Member(name) for name in outputs], learning_rate=0.01)
        for row in rows:
            model.learn_one(*row)

    return learn


def learning() -> None:
    lines = []
    for members, rows in ((10, 20_000), (100, 4_000), (300, 4_000), (1_000, 4_000)):
        (outputs, y), (new, truth) = (simulate(rows, members, 0, seed=seed) for seed in (0, 1))
        live = consensa.BlendRegressor().fit(outputs, y).live()
        ours = partial(lambda live, *labelled: live.copy().learn(*labelled), live, new, truth)
        lines.append([f"{members:,}", *race(ours, river_learning(new, truth), per=rows)])
    table(["members", "`learn`, a row", "river's EWARegressor", "faster by"], lines)


def open_ended(rows: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    truth = rng.integers(10**6, size=rows)
    slips = (rng.random((6, rows)) < 0.3) * rng.integers(1, 4, (6, rows))
    replies = {f"m{k}": [f"It is {x}." for x in truth + own] for k, own in enumerate(slips)}
    fit = partial(consensa.BlendAnswers().fit, replies, [f"It is {x}." for x in truth])

    def vote() -> list[str]:
        questions = zip(*replies.values(), strict=True)
        counts = (Counter(text.strip().lower() for text in row) for row in questions)
        return [each.most_common(1)[0][0] for each in counts]

    lines = [["predict", *race(partial(fit().predict, replies), vote)], ["fit", _best(fit), "", ""]]
    table(["work", "consensa", "the vote", "faster by"], lines)


def comparing(data: Path) -> None:
    votes = pd.read_parquet(data / "predictions" / "dream_s1.parquet")
    y = votes.pop("target").to_numpy()
    X = votes.to_numpy(float)

    def stacking() -> None:
        for train, _ in RepeatedStratifiedKFold(n_repeats=3, random_state=0).split(X, y):
            LogisticRegression().fit(X[train], y[train])

    times = race(lambda: consensa.compare(votes, y), stacking)
    table(HEADER, [["`compare` on dream_s1", "stacking's fits on as many folds", *times]])


def explaining() -> None:
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for workers in (50, 500, 5_000):
            given = crowd(workers)[0]
            blend = consensa.BlendClassifier().fit(given)
            report = partial(blend.report, given, path=Path(folder, "report.html"))
            lines.append([f"{workers:,}", *map(_best, (partial(blend.explain, given), report))])
    table(["workers", "`explain`", "`report`"], lines)


def first_run(what: str, runs: int = 2) -> list[float]:
    """The seconds of some runs in a row, of which the first has no compiled kernels."""
    code = f"import numpy, consensa; x = numpy.random.rand(1000, 5); {FIRST_RUNS[what]}"
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", code]
        run = partial(subprocess.run, command, env=settings, capture_output=True, check=True)
        return repeat(run, number=1, repeat=runs)


def first_runs() -> None:
    lines = [[what, *map(duration, first_run(what))] for what in FIRST_RUNS]
    table(["import, fit and predict", "first run", "later runs"], lines)


def _best(call: Call) -> str:
    return duration(min(repeat(call, number=1, repeat=2)))
