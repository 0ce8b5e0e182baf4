"""Members' predictions on real data, on a half to fit a blend and a half to test it."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import consensa

FEATURES = [
    "paper/chess_krvk",
    "paper/electricity",
    "paper/letter",
    "paper/penbased",
    "tables/adult",
    "tables/california_housing",
    "tables/noaa_weather",
]
PREDICTIONS = ["cifar10_probs", "epf_germany", "football_bookmakers", "uk_electricity_supply"]
BUNDLED = ["breast_cancer", "diabetes", "digits"]
MOST_ROWS = 12_000


@dataclass
class Panel:
    """`P` and `Q` are (rows, members[, classes]); `y` and `truth` are their labels."""

    name: str
    P: np.ndarray
    y: np.ndarray
    Q: np.ndarray
    truth: np.ndarray

    @property
    def kind(self) -> str:
        return "classes" if self.P.ndim == 3 else "numbers"

    def fit(self, labelled: bool = True, hard: bool = False, **options: Any) -> Any:
        estimator = consensa.BlendClassifier if self.P.ndim == 3 else consensa.BlendRegressor
        return estimator(**options).fit(
            self.P.argmax(2) if hard else self.P, self.y if labelled else None
        )

    def ranking(self) -> np.ndarray:
        return np.argsort([loss(self.P[:, k], self.y) for k in range(self.P.shape[1])])

    def without(self, members: Any) -> "Panel":
        return replace(self, P=np.delete(self.P, members, 1), Q=np.delete(self.Q, members, 1))


def predict(model: Any, outputs: Any) -> np.ndarray:
    classify = getattr(model, "classes_", None) is not None
    return model.predict_proba(outputs) if classify else model.predict(outputs)


def loss(predicted: np.ndarray, truth: np.ndarray) -> float:
    """RMSE, or log-loss."""
    if predicted.ndim == 1:
        return float(np.sqrt(np.mean((predicted - truth) ** 2)))
    return float(-np.log(np.maximum(predicted[np.arange(len(truth)), truth], 1e-6)).mean())


def summary(ratios: Any) -> str:
    """The geometric mean, and the worst."""
    return f"{np.exp(np.log(ratios).mean()):.3f} ({np.max(ratios):.2f})"


def table(header: list[str], lines: list[list[Any]]) -> None:
    for cells in [header, ["---"] * len(header), *lines]:
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)


def members(classify: bool) -> list[Any]:
    if classify:
        models = [
            linear_model.LogisticRegression(max_iter=300),
            naive_bayes.GaussianNB(),
            neighbors.KNeighborsClassifier(10),
            ensemble.RandomForestClassifier(random_state=0),
            ensemble.ExtraTreesClassifier(random_state=0),
            ensemble.HistGradientBoostingClassifier(l2_regularization=1, random_state=0),
            neural_network.MLPClassifier(
                early_stopping=True, learning_rate_init=0.01, random_state=0
            ),
        ]
    else:
        network = neural_network.MLPRegressor(
            early_stopping=True, learning_rate_init=0.01, random_state=0
        )
        models = [
            linear_model.Ridge(),
            neighbors.KNeighborsRegressor(10),
            ensemble.RandomForestRegressor(random_state=0),
            ensemble.ExtraTreesRegressor(random_state=0),
            ensemble.HistGradientBoostingRegressor(random_state=0),
            *(
                TransformedTargetRegressor(m, transformer=StandardScaler())
                for m in (svm.SVR(), network)
            ),
        ]
    return [make_pipeline(StandardScaler(), model) for model in models]


def read_features(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pl.read_parquet(path).drop_nulls()
    features, y = frame.drop("target"), frame["target"].to_numpy()
    X = features.to_dummies(pl.selectors.string()).to_numpy().astype(float)
    return X, y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]


def _trained(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Train on a random third, and predict the rest."""
    order, classify = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS], y.dtype.kind != "f"
    train, rest = np.split(order, [len(order) // 3])
    if classify:
        rest = rest[np.isin(y[rest], y[train])]
        y = np.searchsorted(np.unique(y[train]), y)
    models = [model.fit(X[train], y[train]) for model in members(classify)]
    outputs = [m.predict_proba(X[rest]) if classify else m.predict(X[rest]) for m in models]
    return np.stack(outputs, 1), y[rest]


def _published(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pl.read_parquet(path).fill_nan(None).drop_nulls()
    outputs, y = frame.drop("target").select(pl.selectors.float()), frame["target"].to_numpy()
    if y.dtype.kind == "f":
        return outputs.to_numpy(), y
    classes, y = np.unique(y, return_inverse=True)
    return outputs.to_numpy().astype(float).reshape(len(y), -1, len(classes)), y


def drifting(data: Path | None) -> Iterator[Panel]:
    """Panels whose later rows are unlike those to fit on."""
    for path in sorted(data.glob("drift/*.parquet")) if data else ():
        frame = pl.read_parquet(path)
        outputs = frame.select(pl.exclude("chunk", "target", "^x_.*$"))
        members = len({name.partition("__")[0] for name in outputs.columns})
        said = outputs.to_numpy().astype(float).reshape(len(frame), members, -1)
        said = said[..., 0] if said.shape[2] == 1 else said / said.sum(2, keepdims=True)
        old, y = frame["chunk"].to_numpy() < 0, frame["target"].to_numpy()
        yield Panel(path.stem, said[old], y[old], said[~old], y[~old])


def _build(data: Path | None, folder: Path) -> None:
    made = {n: _trained(*getattr(datasets, f"load_{n}")(return_X_y=True)) for n in BUNDLED}
    if data is not None:
        made |= {Path(n).name: _trained(*read_features(data / f"{n}.parquet")) for n in FEATURES}
        made |= {n: _published(data / "predictions" / f"{n}.parquet") for n in PREDICTIONS}
    folder.mkdir(parents=True, exist_ok=True)
    for name, (outputs, y) in made.items():
        half = len(y) // 2
        parts = {"fit_P": outputs[:half], "fit_y": y[:half], "test_P": outputs[half:]}
        np.savez(folder / name, **parts, test_y=y[half:])


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="public data; without it, scikit-learn's own")
    parser.add_argument(
        "--panels", type=Path, default=Path("build/panels"), help="made if it holds no .npz files"
    )
    return parser


def read(data: Path | None, folder: Path) -> list[Panel]:
    if not any(folder.glob("*.npz")):
        _build(data, folder)
    files = {path.stem: np.load(path) for path in sorted(folder.glob("*.npz"))}
    return [
        Panel(name, f["fit_P"].astype(float), f["fit_y"], f["test_P"].astype(float), f["test_y"])
        for name, f in files.items()
    ]


def load(description: str | None) -> tuple[list[Panel], Path | None]:
    """Read the command line; return the panels and the data folder."""
    options = arguments(description).parse_args()
    warnings.simplefilter("ignore", UserWarning)
    return read(options.data, options.panels), options.data
