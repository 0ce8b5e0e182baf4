"""Pools of trees and of networks for the corruption experiment, and ways to corrupt them."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

# Name -> (is it classes?, seed -> (X, y)). The real tables come with scikit-learn.
PROBLEMS = {
    "Friedman 1": (False, lambda seed: datasets.make_friedman1(3000, noise=1, random_state=seed)),
    "Diabetes": (False, lambda seed: datasets.load_diabetes(return_X_y=True)),
    "Clusters": (
        True,
        lambda seed: datasets.make_classification(
            3000, n_informative=8, n_classes=3, random_state=seed
        ),
    ),
    "Digits": (True, lambda seed: datasets.load_digits(return_X_y=True)),
}
POOLS = ("trees", "networks")


def train_pool(problem: str, pool: str, size: int, seed: int) -> dict[str, np.ndarray]:
    """Members learn on bootstraps of 40% of the rows; their outputs on the rest are returned."""
    classify, make = PROBLEMS[problem]
    X, y = make(seed)
    rng = np.random.default_rng(seed)
    train, fit, test = np.split(rng.permutation(len(y)), [len(y) * 4 // 10, len(y) * 7 // 10])
    X = StandardScaler().fit(X[train]).transform(X)
    if not classify:
        y = (y - y[train].mean()) / y[train].std()
    outputs = []
    for _ in range(size):
        rows = rng.choice(train, len(train))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = _member(pool, classify, int(rng.integers(2**31))).fit(X[rows], y[rows])
        outputs.append(model.predict_proba(X) if classify else model.predict(X))
    stacked = np.stack(outputs, axis=1)
    return {"fit": stacked[fit], "fit_y": y[fit], "test": stacked[test], "test_y": y[test]}


def _member(pool: str, classify: bool, seed: int):
    if pool == "trees":
        tree = DecisionTreeClassifier if classify else DecisionTreeRegressor
        return tree(min_samples_leaf=3, max_features=0.5, random_state=seed)
    network = MLPClassifier if classify else MLPRegressor
    return network(
        hidden_layer_sizes=(24,),
        alpha=0.01,
        learning_rate_init=0.01,
        max_iter=60,
        random_state=seed,
    )


def noise(outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each on its own: confident random probabilities, or noise of twice the target's spread."""
    if outputs.ndim == 3:
        return rng.dirichlet(np.full(outputs.shape[2], 0.1), outputs.shape[:2])
    return rng.normal(0, 2, outputs.shape)


def wrong_row(outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All together: they answer for the same wrong row, as behind one broken feed."""
    return outputs[rng.permutation(len(outputs))]


FAULTS = {"noise": noise, "wrong_row": wrong_row}
