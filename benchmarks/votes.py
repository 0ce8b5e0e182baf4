"""Hard labels from crowds, rules, language models and services, beside the vote and stacking.

Reads field/votes_*.parquet and field/apis_*.parquet: a column for each member, and `target`.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit

import consensa
from benchmarks.panels import loss, table

MOST_ROWS = 20_000
SPLITS = 5
SURE = 0.95


def read(
    data: Path, prefixes: tuple[str, ...] = ("votes", "apis")
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each set's name, its votes as class numbers with NaN for none, and the truth."""
    for prefix in prefixes:
        for path in sorted((data / "field").glob(f"{prefix}_*.parquet")):
            frame = pd.read_parquet(path).sample(frac=1, random_state=0).head(MOST_ROWS)
            y, classes = pd.factorize(frame.pop("target"), sort=True)
            said = [frame[name] for name in frame if not name.endswith("__confidence")]
            codes = np.column_stack([classes.get_indexer(column) for column in said])
            answered = (codes >= 0).any(1)
            votes = np.where(codes >= 0, codes, np.nan)
            yield path.stem.removeprefix("votes_"), votes[answered], y[answered]


def error(scores: np.ndarray, y: np.ndarray) -> float:
    """A tie counts as a draw among the tied classes."""
    tied = np.isclose(scores, scores.max(1, keepdims=True), rtol=0, atol=1e-9)
    return float(1 - np.mean(tied[np.arange(len(y)), y] / tied.sum(1)))


def probabilities(model, X: np.ndarray, classes: int) -> np.ndarray:
    found = np.zeros((len(X), classes))
    found[:, model.classes_.astype(int)] = np.nan_to_num(model.predict_proba(X))
    return found


def measure(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    classes = y.max() + 1
    hot = X[..., None] == np.arange(classes)
    vote = (hot.sum(1) + 1 / classes) / (hot.sum((1, 2)) + 1)[:, None]
    blind = probabilities(consensa.BlendClassifier().fit(X), X, classes)
    sure = blind.max(1) > SURE
    flat, errors = hot.reshape(len(y), -1), []
    for fit, test in ShuffleSplit(SPLITS, test_size=0.5, random_state=0).split(X):
        blend = consensa.BlendClassifier(on_empty="missing").fit(X[fit], y[fit])
        stack = LogisticRegression(max_iter=500).fit(flat[fit], y[fit])
        found = probabilities(blend, X[test], classes), probabilities(stack, flat[test], classes)
        errors.append([error(each, y[test]) for each in found])
    labelled, stacking = np.mean(errors, 0)
    return {
        "vote": error(vote, y),
        "no labels": error(blind, y),
        "log-loss over the vote's": loss(blind, y) / loss(vote, y),
        "stacking": stacking,
        "labels": labelled,
        "sure": sure.sum(),
        "sure and wrong": (blind.argmax(1) != y)[sure].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="public data")
    warnings.simplefilter("ignore", consensa.CorrectionWarning)
    sets = {name: measure(X, y) for name, X, y in read(parser.parse_args().data)}
    found = pd.DataFrame(sets).T
    shown = found.drop(columns=["sure", "sure and wrong"]).map("{:.3f}".format)
    table(["error", *shown], [[name, *line] for name, line in shown.iterrows()])
    print(
        f"Without labels: {gmean(found['no labels'] / found['vote']):.3f} of the vote's error, "
        f"at most {100 * max(found['no labels'] - found['vote']):.1f} points behind it, "
        f"and {gmean(found.iloc[:, 2]):.3f} of its log-loss. Of the {found['sure'].sum():,.0f} "
        f"rows called {SURE:.0%} sure, {found['sure and wrong'].sum() / found['sure'].sum():.1%} "
        "were wrong."
    )
    print(
        f"With labels: {gmean(found['labels'] / found['stacking']):.3f} of stacking's error, "
        f"and at most {100 * max(found['labels'] - found['stacking']):.1f} points behind it."
    )


if __name__ == "__main__":
    main()
