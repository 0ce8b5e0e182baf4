"""Writes pickles as users make them: `PYTHONPATH=tests python tests/saved/make_pickles.py FOLDER`.

Run it with the release whose pickles they are to be. Beside each is what it predicted.
"""

import sys
from operator import itemgetter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from saved.make_files import COSTS, nested, past_forecasts, sample
from saved.members import Centroids, InverseError, Line, SoftCentroids
from simulate import KINDS, blend, broken, predict

import consensa
from consensa.methods import Greedy, Trimmed


def write(path, model, expected, **inputs):
    if not path.with_suffix(".joblib").exists():
        joblib.dump(model, path.with_suffix(".joblib"), compress=3)
        np.savez_compressed(path, expected=expected(joblib.load(f"{path}.joblib")), **inputs)


def ensembles(folder):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=240)
    X = pd.DataFrame(y[:, None] + rng.normal(0, [0.4, 0.6, 0.8], (240, 3)), columns=list("abc"))
    words, numbers = np.array(["cat", "dog", "owl"])[y], X.sum(axis=1) + rng.normal(size=240)
    voters = [("soft", SoftCentroids(0)), ("scores", Centroids(1)), ("weak", SoftCentroids(2))]
    lines = [(f"line{k}", Line(k)) for k in range(3)]
    costs = {"soft": 5, "scores": 1, "weak": 0}
    cases = {
        "classes": (consensa.EnsembleClassifier(voters), words),
        "budget": (consensa.EnsembleClassifier(voters, costs=costs, budget=3), y),
        "greedy": (consensa.EnsembleClassifier(voters, method=Greedy(rounds=7)), y),
        "numbers": (consensa.EnsembleRegressor(lines, trusted=["line0"]), numbers),
        "quantile": (consensa.EnsembleRegressor(lines, loss="quantile", quantile=0.8), numbers),
        "own": (consensa.EnsembleRegressor(lines, method=InverseError(power=3)), numbers),
    }
    for name, (model, target) in cases.items():
        model.fit(X[:200], target[:200])
        write(folder / f"ensemble-{name}", model, lambda m: predict(m, X[200:]), X=X[200:])
    if not (state := folder / "ensemble-budget.state").exists():
        live = joblib.load(state.with_suffix(".joblib")).live()
        live.predict(X[200:])
        live.save(state)
    services(folder, joblib.load(state.with_suffix(".joblib")), X[:200], y[:200], X[200:])


def services(folder, ensemble, X, y, new):
    lines = {f"line{k}": Line(k).fit(X, y) for k in range(3)}
    calls = {name: line.predict for name, line in lines.items()}
    calls["line0"] = consensa.per_row(itemgetter("a"))
    blend = consensa.BlendRegressor(costs={"line0": 0, "line1": 1, "line2": 2})
    blend.fit({name: call(X) for name, call in calls.items()}, y)
    cases = {
        "ensemble": ensemble.live(),
        "budget": blend.connect(calls, budget=1.5, timeout=30),
        "everyone": blend.connect(calls),
    }
    for name, service in cases.items():
        service.predict(new)
        cost = [own["cost"] for own in service.usage().values()]
        write(folder / f"service-{name}", service, lambda m: predict(m, new), X=new, cost=cost)


def blends(folder):
    cases = [(kind, "auto", crowd, {}) for kind in KINDS for crowd in (False, True)]
    cases += [(kind, "consensus", False, {}) for kind in KINDS]
    cases += [("probabilities", method, False, {}) for method in ("confidence", "best", "vote")]
    cases += [
        ("scores", "auto", False, {}),
        ("numbers", "mean", False, {}),
        ("labels", "median", False, {}),
        ("numbers", "auto", False, {"costs": COSTS}),
        ("numbers", Trimmed(share=0.25), False, {"self_correct": False}),
        ("numbers", InverseError(), False, {}),
    ]
    for kind, method, crowd, options in cases:
        (past, y), (new, truth), (later, _) = (sample(kind, seed, crowd) for seed in range(3))
        name = "-".join([kind, getattr(method, "name", method), *["crowd"] * crowd, *options])
        if kind == "numbers" and method == "consensus":  # so that the fit converts its units
            past["m2"], later["m2"] = 1000 * past["m2"], 1000 * later["m2"]
        model = blend(kind, method, **options).fit(nested(past), y)
        later = {member: own[20:30] for member, own in later.items()}

        def expected(loaded, later=later):
            return predict(loaded, nested(later))

        # One row of plain values leaves more behind in a blend than a batch does.
        predict(model, nested({member: own[:1].tolist() for member, own in past.items()}))
        write(folder / f"blend-{name}", model, expected, **later)
        if method == "auto" and not options:
            live = model.live()
            if kind == "numbers" and not crowd:
                new, _ = broken(new, "m0", lambda x: 10 * x, 20), later.update(m0=10 * later["m0"])
            predict(live, nested(new))
            live.learn(nested(new), truth).retire("m3")
            write(folder / f"live-{name}", live, expected, **later)


def forecaster(folder):
    past, now = past_forecasts()

    def expected(loaded):
        return loaded.predict(now.to_pandas(), level=[80]).filter(like="consensa")

    biased = past.with_columns(y=1.3 * past["y"])
    stacked = past.with_columns(y=2 * past["a"] - past["b"])
    for name, table in {"plain": past, "biased": biased, "stacked": stacked}.items():
        model = consensa.BlendForecaster().fit(table)
        write(folder / f"forecaster-{name}", model, expected, **now.to_dict())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for make in (ensembles, blends, forecaster):
        make(folder)
