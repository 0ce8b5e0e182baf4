"""Table 2's folds, and the paper's three members fitted once a fold for all combiners."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from .cache import cached_arrays
from .datasets import Dataset

INNER_FOLDS = 5


def members() -> dict[str, Any]:
    return {"lda": LinearDiscriminantAnalysis(), "nb": GaussianNB(), "knn": KNeighborsClassifier(5)}


@dataclass
class Fold:
    data: Dataset
    number: int
    train: np.ndarray
    test: np.ndarray
    folder: Path

    @property
    def fit_y(self) -> np.ndarray:
        return self.data.y[self.train]

    @property
    def test_y(self) -> np.ndarray:
        return self.data.y[self.test]

    @cached_property
    def outputs(self) -> dict[str, np.ndarray]:
        """Probabilities (rows, members, classes): out-of-fold in "fit", held-out in "test"."""
        return cached_arrays(self.folder / "members" / f"{self.number}.npz", self._fit_members)

    def inner_folds(self) -> StratifiedKFold:
        return StratifiedKFold(INNER_FOLDS, shuffle=True, random_state=self.number)

    def error(self, predicted: np.ndarray) -> float:
        return float(np.mean(predicted != self.test_y))

    def _fit_members(self) -> dict[str, np.ndarray]:
        X, y, cv = self.data.X[self.train], self.fit_y, self.inner_folds()
        models = members().values()
        fit = [cross_val_predict(model, X, y, cv=cv, method="predict_proba") for model in models]
        test = [model.fit(X, y).predict_proba(self.data.X[self.test]) for model in models]
        return {
            "fit": np.stack(fit, axis=1, dtype=np.float32),
            "test": np.stack(test, axis=1, dtype=np.float32),
        }


def split(data: Dataset, cache: Path, folds: int = 10, repeats: int = 3):
    """Yield the folds one by one, so that only one fold's outputs are in memory."""
    identity = hashlib.sha256(data.X.tobytes() + data.y.tobytes())
    identity.update(repr((folds, INNER_FOLDS, members(), sklearn.__version__)).encode())
    folder = cache / f"{data.name}-{identity.hexdigest()[:10]}"
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=0)
    for number, (train, test) in enumerate(splitter.split(data.X, data.y)):
        # Some sets are sorted by class, and nearest neighbours break ties by position.
        yield Fold(data, number, np.random.default_rng(number).permutation(train), test, folder)
