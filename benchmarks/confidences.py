"""Labels with confidences, and scores, beside stacking on the same outputs.

Reads field/apis_*.parquet: `member__label` and `member__confidence` for each member, and `target`.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import gmean, rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import consensa
from benchmarks.panels import loss, table

MOST_ROWS = 20_000
SPLITS = 3
FEW = 300
Shape = Callable[[np.ndarray], Any]


def measure(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """The error rate and the log-loss. Classes are whole numbers, and a model may lack some."""
    known = model.classes_.astype(int)
    chances = np.zeros((len(y), max(known.max(), y.max()) + 1))
    chances[:, known] = model.predict_proba(X)
    return np.array([np.mean(chances.argmax(1) != y), loss(chances, y)])


def blend(method: str = "auto") -> Any:
    return consensa.BlendClassifier(method, self_correct=False)


def stack_features(labels: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Each member's label as one-hot, and that times the rank of its confidence."""
    hot = labels[..., None] == np.arange(labels.max() + 1)
    ranks = np.nan_to_num(rankdata(confidences, axis=0, nan_policy="omit") / len(labels), nan=0.5)
    return np.hstack([hot, hot * ranks[..., None]]).reshape(len(labels), -1)


def cell(ours: np.ndarray, theirs: np.ndarray) -> str:
    return "{:.3f} / {:.3f}".format(*(ours / theirs))


def services(data: Path) -> None:
    lines = []
    ratios = []
    for path in sorted((data / "field").glob("apis_*.parquet")):
        frame = pd.read_parquet(path).sample(frac=1, random_state=0).head(MOST_ROWS)
        y = frame.pop("target").to_numpy(int)
        labels = frame.filter(like="__label")
        X = stack_features(labels.to_numpy(int), frame.filter(like="__confidence").to_numpy())
        found = []
        for seed in range(SPLITS):
            fit, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
            few = fit[:FEW]
            models = [
                (blend().fit(frame.iloc[fit], y[fit]), frame),
                (LogisticRegression(max_iter=500).fit(X[fit], y[fit]), X),
                (blend().fit(labels.iloc[fit], y[fit]), labels),
                (blend().fit(frame.iloc[few], y[few]), frame),
                (LogisticRegression(max_iter=500).fit(X[few], y[few]), X),
                (blend().fit(frame), frame),
                (blend().fit(labels), labels),
                (blend("vote").fit(labels), labels),
            ]
            found.append([measure(model, own.take(test, axis=0), y[test]) for model, own in models])
        ours, stack, plain, ours_few, stack_few, blind, blind_plain, vote = np.mean(found, 0)
        pairs = [(ours, stack), (ours, plain), (ours_few, stack_few), (blind, blind_plain)]
        ratios.append([a / b for a, b in [*pairs, (blind, vote)]])
        cells = [cell(ratio, np.ones(2)) for ratio in ratios[-1]]
        lines.append([path.stem.removeprefix("apis_"), f"{ours[0]:.4f}", *cells])
    lines.append(["geometric mean", "", *(cell(ratio, np.ones(2)) for ratio in gmean(ratios))])
    versus = [
        "stacking",
        "labels alone",
        f"stacking, {FEW} rows",
        "labels alone, no y",
        "vote, no y",
    ]
    table(["set", "error", *(f"÷ {name}" for name in versus)], lines)


def simulate(classes: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Logits, (members, rows, classes), of four unequal members that share some of their noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    skill = np.array([1.0, 1.3, 1.6, 2.0])[:, None, None] + np.log(classes) / 3
    noise = 0.6 * rng.normal(size=(rows, classes)) + 0.8 * rng.normal(size=(4, rows, classes))
    return skill * (skill * np.eye(classes)[y] + noise), y


CONFIDENCES: dict[str, Shape] = {
    "probability": lambda sure: sure,
    "log-probability": np.log,
    "inverted": lambda sure: 1 - sure,
    "three levels": lambda sure: np.digitize(sure, np.quantile(sure, [0.2, 0.5])) + 1.0,
    "a third missing": lambda sure: np.where(np.arange(len(sure)) % 3, sure, np.nan),
    "constant": np.ones_like,
}
SCORES: dict[str, Shape] = {
    "logits": lambda z: z,
    "heavy tails": lambda z: np.sinh(z / z.std() * 2),
    "ratings from 1 to 5": lambda z: np.clip(np.round(3 + (z - z.mean()) / z.std()), 1, 5),
    "ranks, 1 is best": lambda z: rankdata(-z, axis=1 if z.shape[1] > 1 else 0),
}


def simulated(rows: int = 2_000) -> None:
    """Fitted on `rows`, and scored on three times as many."""
    sizes = (2, 5, 50)
    lines: dict[str, list[str]] = {}
    for classes in sizes:
        logits, y = simulate(classes, 4 * rows)
        labels = logits.argmax(2)
        cases = {}
        for name, shape in CONFIDENCES.items():
            sure = np.array([shape(own) for own in softmax(logits, 2).max(2)])
            outputs = [{"label": a, "confidence": b} for a, b in zip(labels, sure, strict=True)]
            stack = LogisticRegression(max_iter=500)
            cases[f"confidence: {name}"] = outputs, stack, stack_features(labels.T, sure.T)
        for name, shape in SCORES.items():
            scores = [shape(own[:, 1:] - own[:, :1] if classes == 2 else own) for own in logits]
            stack = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
            cases[f"score: {name}"] = [{"score": own} for own in scores], stack, np.hstack(scores)
        for name, (outputs, stack, X) in cases.items():
            past, new = (
                {str(k): {key: v[part] for key, v in own.items()} for k, own in enumerate(outputs)}
                for part in (slice(rows), slice(rows, None))
            )
            ours = measure(blend().fit(past, y[:rows]), new, y[rows:])
            theirs = measure(stack.fit(X[:rows], y[:rows]), X[rows:], y[rows:])
            lines.setdefault(name, []).append(cell(ours, theirs))
    header = ["simulated output", *(f"÷ stacking, {classes} classes" for classes in sizes)]
    table(header, [[name, *cells] for name, cells in lines.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    warnings.simplefilter("ignore", consensa.CorrectionWarning)
    print("Each cell is a ratio of error rates, and then of log-losses.\n")
    services(data)
    simulated()


if __name__ == "__main__":
    main()
