"""Dozens of members and few labels, beside greedy ensemble selection.

Hard labels come from field/library_*.parquet. For probabilities, sixty small models of five kinds
are trained with random settings and columns on each table of features.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import ensemble, linear_model, naive_bayes, neighbors, tree
from sklearn.preprocessing import scale

import consensa
from benchmarks import peers, votes
from benchmarks.panels import FEATURES, Panel, loss, read_features, table

MODELS, TRAINING_ROWS, ROWS, MOST_CLASSES = 60, 1_000, 4_000, 8
LABELS, DRAWS = (100, 300), 8
# Greedy selection needs probabilities, so it sees each hard label with this much doubt.
DOUBT = 0.04


def _model(kind: int, rng: np.random.Generator):
    depth, leaf = rng.integers(2, 15), rng.integers(1, 20)
    return [
        linear_model.LogisticRegression(C=10 ** rng.uniform(-3, 2), max_iter=40),
        tree.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=leaf, random_state=0),
        ensemble.ExtraTreesClassifier(12, max_depth=depth, random_state=0),
        neighbors.KNeighborsClassifier(rng.integers(1, 50)),
        naive_bayes.GaussianNB(var_smoothing=10 ** rng.uniform(-4, 0)),
    ][kind % 5]


def generated(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in FEATURES:
        X, y = read_features(data / f"{name}.parquet")
        if y.dtype.kind == "f":
            continue
        rng = np.random.default_rng(0)
        common = np.isin(y, np.argsort(-np.bincount(y))[:MOST_CLASSES])
        rows = rng.permutation(np.flatnonzero(common))[:ROWS]
        X, y = scale(X[rows]), np.unique(y[rows], return_inverse=True)[1]
        outputs = []
        for kind in range(MODELS):
            count = max(round(X.shape[1] * rng.choice([0.4, 0.7, 1])), 2)
            own = X[:, rng.permutation(X.shape[1])[:count]]
            model = _model(kind, rng).fit(own[:TRAINING_ROWS], y[:TRAINING_ROWS])
            outputs.append(model.predict_proba(own[TRAINING_ROWS:]))
        yield Path(name).name, np.stack(outputs, 1), y[TRAINING_ROWS:]


def ratios(X: np.ndarray, y: np.ndarray, labels: int) -> str:
    """Our error and log-loss over greedy selection's."""
    classes, scores = y.max() + 1, []
    P = X if X.ndim == 3 else (X[..., None] == np.arange(classes)) * (1 - DOUBT) + DOUBT / classes
    for rng in map(np.random.default_rng, range(DRAWS)):
        fit, test = np.split(rng.permutation(len(y))[:ROWS], [labels])
        blend = consensa.BlendClassifier(self_correct=False).fit(X[fit], y[fit])
        ours = votes.probabilities(blend, X[test], classes)
        peer = peers.greedy(Panel("", P[fit], y[fit], P[test], y[test]))
        scores.append([[votes.error(p, y[test]), loss(p, y[test])] for p in (ours, peer)])
    return "{:.2f} / {:.2f}".format(*np.divide(*np.mean(scores, 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="public data")
    data = parser.parse_args().data
    warnings.simplefilter("ignore", UserWarning)
    lines = [
        [name, X.shape[1], *(ratios(X, y, labels) for labels in LABELS)]
        for name, X, y in [*votes.read(data, ("library",)), *generated(data)]
    ]
    table(["library", "members", *(f"{labels} labels" for labels in LABELS)], lines)


if __name__ == "__main__":
    main()
