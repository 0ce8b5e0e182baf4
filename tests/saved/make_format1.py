"""Writes the files in format1/. It needs release 0.1.0, whose inner names it uses:

    PYTHONPATH=tests:CHECKOUT_OF_0.1.0/src python tests/saved/make_format1.py

Beside each file is what that release did with it after loading.
"""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from saved.members import Centroids, Line, SoftCentroids
from simulate import KINDS, blend, broken, members, predict, rows

import consensa
from consensa.methods import Greedy

HERE = Path(__file__).with_name("format1")
NOISE = (0.4, 0.5, 0.6, 0.7)
METHODS = ("auto", "consensus", "confidence", "greedy", "best", "mean", "median", "vote")


def floats(outputs):
    return {name: output.astype(float) for name, output in outputs.items()}


def sample(kind, count, seed):
    outputs, y = members(kind, count, seed, noise=NOISE)
    return floats(outputs), y


def crowd(kind, count, seed):
    outputs, y = members(kind, count, seed, noise=np.linspace(0.4, 1, 30))
    outputs, turns = floats(outputs), np.random.default_rng(seed).random((30, count)).argsort(0)
    for output, turn in zip(outputs.values(), turns, strict=True):
        output[turn >= 3] = np.nan
    return outputs, y


def keep(name, saved, new):
    path = HERE / f"{name}.consensa"
    saved.save(path)
    loaded = consensa.load(path)
    health = loaded.health() if isinstance(loaded, consensa.Live) else {}
    facts = {"health": json.dumps(health), "weights": loaded.method_.weights_}
    np.savez_compressed(path.with_suffix(""), expected=predict(loaded, new), **facts, **new)


def blends():
    for kind in KINDS:
        past, y = sample(kind, 80, 0)
        new = broken(broken(sample(kind, 30, 1)[0], "m0", "silent", 10, 13), "m2", "silent", 12, 14)
        for method in METHODS:
            if kind != "numbers" or method not in ("confidence", "vote"):
                keep(f"blend-{kind}-{method}", blend(kind, method).fit(past, y), new)
        keep(f"blend-{kind}-unlabelled", blend(kind).fit(past), new)
        keep(f"blend-{kind}-unwatched", blend(kind, self_correct=False).fit(past, y), new)
        for method in ("auto", "median"):
            fitted = blend(kind, method).fit(*crowd(kind, 150, 0))
            keep(f"blend-{kind}-crowd-{method}", fitted, crowd(kind, 30, 1)[0])


def in_stage(stage, kind, change, labelled=False):
    """Serve a row at a time, and save at the first that leaves a member in this stage."""
    live = blend(kind).fit(*sample(kind, 200, 0)).live()
    new, y = sample(kind, 400, 1)
    new = change(new, y)
    for i in range(390):
        predict(live, rows(new, [i]))
        if labelled:
            live.learn(rows(new, [i]), y[[i]])
        if live.state.watch.at(stage):
            return keep(f"stream-{kind}-{stage}", live, rows(new, slice(i + 1, i + 4)))
    raise AssertionError(f"no member was {stage}")


def fault(how, *names):
    def change(new, y):
        for name in names or ["m0"]:
            new = broken(new, name, how, 20)
        return new

    return change


def streams():
    in_stage("doubted", "numbers", fault("silent"))
    in_stage("benched", "numbers", fault("shuffled"))
    in_stage("excluded", "numbers", fault("shuffled"))
    in_stage("excluded", "probabilities", fault("stuck"))
    in_stage("repaired", "numbers", fault(lambda x: 1.8 * x + 32))
    in_stage("repaired", "probabilities", fault("swapped"))
    in_stage("repaired", "labels", fault(lambda x: 3 - x))
    in_stage("disputed", "numbers", fault(lambda x: x + 40, "m1", "m2", "m3"))
    in_stage("convicted", "probabilities", fault("swapped", "m1", "m2", "m3"), labelled=True)
    in_stage("vouched", "numbers", fault(lambda x: x + 4, "m1", "m2", "m3"), labelled=True)
    in_stage("held", "probabilities", lambda new, y: new | {"m0": np.eye(4)[y]})
    for kind in KINDS:
        for method in ("auto", "greedy", "crowd") + ("confidence",) * (kind == "probabilities"):
            make = crowd if method == "crowd" else sample
            live = blend(kind, method.replace("crowd", "auto")).fit(*make(kind, 100, 0)).live()
            new, y = make(kind, 100, 1)
            predict(live, new)
            live.learn(new, y).retire("m1")  # which is the stage "barred"
            keep(f"stream-{kind}-{method}-retired", live, make(kind, 20, 2)[0])
    live = blend("numbers").fit(*crowd("numbers", 600, 0)).live()
    new = broken(crowd("numbers", 600, 1)[0], "m0", lambda x: 100 - x, 0)
    predict(live, rows(new, slice(580)))
    assert live.health()["m0"].status == "excluded"
    keep("stream-numbers-crowd-excluded", live, rows(new, slice(580, None)))


def ensembles():
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=120)
    X = pd.DataFrame(level[:, None] + rng.normal(0, 0.6, (120, 3)), columns=list("abc"))
    classifiers = [("a", SoftCentroids(0)), ("b", SoftCentroids(1)), ("c", Centroids(2))]
    regressors = [(name, Line(k)) for k, name in enumerate("abc")]
    for name, model, y in (
        ("classes", consensa.EnsembleClassifier(classifiers), np.array(list("xyz"))[level]),
        ("vote", consensa.EnsembleClassifier(classifiers, method="vote"), level),
        ("numbers", consensa.EnsembleRegressor(regressors), 1.0 * level),
        ("greedy", consensa.EnsembleRegressor(regressors, method=Greedy(rounds=9)), 1.0 * level),
    ):
        expected = predict(model.fit(X[:100], y[:100]), X[100:])
        joblib.dump(model, HERE / f"ensemble-{name}.joblib")
        np.savez_compressed(HERE / f"ensemble-{name}", X=X[100:], expected=expected)


blends()
streams()
ensembles()
