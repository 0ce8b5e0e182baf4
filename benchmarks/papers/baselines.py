"""Other libraries' methods. Each takes a fold and returns the classes of its test rows."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from .cache import cached_json
from .folds import Fold

NEIGHBOURS = 7
BOOSTED_TREES = 100
LEAVES = 11  # Ten splits. The paper does not name its boosters' base learner.


def sum_rule(fold: Fold) -> np.ndarray:
    return fold.outputs["test"].sum(axis=1).argmax(axis=1)


def stacker(fit: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The last stage of scikit-learn's StackingClassifier, on outputs that already exist."""
    first = 1 if fit.shape[2] == 2 else 0  # It drops the redundant column of two classes.

    def columns(outputs: np.ndarray) -> np.ndarray:
        return outputs[:, :, first:].reshape(len(outputs), -1).astype(float)

    model = LogisticRegression(max_iter=1000).fit(columns(fit), y)
    return lambda test: model.predict_proba(columns(test))


def stacking(fold: Fold) -> np.ndarray:
    return stacker(fold.outputs["fit"], fold.fit_y)(fold.outputs["test"]).argmax(axis=1)


def knora_u(fold: Fold) -> np.ndarray:
    from deskit.des.knorau import KNORAU

    return _knora(KNORAU, fold)


def knora_e(fold: Fold) -> np.ndarray:
    from deskit.des.knorae import KNORAE

    return _knora(KNORAE, fold)


def _knora(kind: type, fold: Fold) -> np.ndarray:
    # KNORA's oracle is "was the member right?". deskit's default would rescale that by the
    # best member on each neighbour, so it gets the raw hits and no normalisation.
    hits = fold.outputs["fit"].argmax(axis=2) == fold.fit_y[:, None]
    router = kind(
        "classification", metric=None, mode="max", k=NEIGHBOURS, normalization=lambda hit: hit
    )
    router.fit(fold.data.X[fold.train], fold.fit_y, dict(enumerate(hits.T)))
    votes = fold.outputs["test"].argmax(axis=2)
    return router.predict(fold.data.X[fold.test], dict(enumerate(votes.T)))


def adaboost(fold: Fold) -> np.ndarray:
    # A repeated row is the same to AdaBoost as one heavier row, and four fifths of Skin repeat.
    table = np.column_stack([fold.data.X[fold.train], fold.fit_y])
    rows, counts = np.unique(table, axis=0, return_counts=True)
    model = _booster(AdaBoostClassifier, fold)
    model.fit(rows[:, :-1], rows[:, -1].astype(int), sample_weight=counts)
    return model.predict(fold.data.X[fold.test])


def rusboost(fold: Fold) -> np.ndarray:
    from imblearn.ensemble import RUSBoostClassifier

    model = _booster(RUSBoostClassifier, fold).fit(fold.data.X[fold.train], fold.fit_y)
    return model.predict(fold.data.X[fold.test])


def _booster(kind: type, fold: Fold) -> AdaBoostClassifier:
    tree = DecisionTreeClassifier(max_leaf_nodes=LEAVES)
    return kind(tree, n_estimators=BOOSTED_TREES, random_state=fold.number)


BASELINES: dict[str, Callable[[Fold], np.ndarray]] = {
    "Sum rule": sum_rule,
    "KNORA-U": knora_u,
    "KNORA-E": knora_e,
    "Stacking": stacking,
    "AdaBoost": adaboost,
    "RUSBoost": rusboost,
}


def baseline_error(name: str, fold: Fold) -> float:
    predict = BASELINES[name]
    path = fold.folder / predict.__name__ / f"{fold.number}.json"
    return cached_json(path, lambda: fold.error(predict(fold)))
