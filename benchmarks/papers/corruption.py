"""Our own experiment, suggested by Kim et al.'s abstract: loss as more members are corrupted."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse

from consensa import BlendClassifier, BlendRegressor, CorrectionWarning

from . import pools
from .baselines import stacker
from .cache import cached_arrays, cached_json
from .sources import CORE, digest

SHARES = np.arange(10) / 10
REFITTED = "consensus, fitted on the corrupted outputs"
DEPLOYED = "consensus, fitted before, self-correcting"
INFORMED = "stacking, refitted with labels"

Curves = dict[str, dict[str, list[float]]]  # Fault -> method -> loss at each share.


def run(problem: str, pool: str, size: int, seed: int, cache: Path) -> Curves:
    name = f"{problem}-{pool}-{size}-{seed}".replace(" ", "")
    folder = cache / f"pools-{digest([Path(pools.__file__)])}"
    train = partial(pools.train_pool, problem, pool, size, seed)
    key = f"{CORE}-{digest([Path(__file__)])}"
    return cached_json(
        folder / key / f"{name}.json",
        lambda: _curves(cached_arrays(folder / f"{name}.npz", train), seed),
    )


def error(y: np.ndarray, probabilities: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(1) != y))


def _curves(data: dict[str, np.ndarray], seed: int) -> Curves:
    fit, y, test = data["fit"], data["fit_y"], data["test"]
    classify = fit.ndim == 3
    Blend, loss = (BlendClassifier, error) if classify else (BlendRegressor, rmse)
    plain = partial(Blend, self_correct=False)

    def output(blend):
        return blend.predict_proba if classify else blend.predict

    # Only stacking ever sees a label.
    rules = ("mean", "median", "vote") if classify else ("mean", "median")
    before = {rule: output(plain(method=rule).fit(fit)) for rule in rules}
    before[DEPLOYED] = output(Blend(method="consensus").fit(fit))
    before["stacking"] = _stacking(fit, y)

    curves: Curves = {}
    for fault, corrupt in pools.FAULTS.items():
        rng = np.random.default_rng(seed)
        bad_fit, bad_test = corrupt(fit, rng), corrupt(test, rng)
        for share in SHARES:
            count = round(share * fit.shape[1])
            fit_now = np.concatenate([bad_fit[:, :count], fit[:, count:]], axis=1)
            test_now = np.concatenate([bad_test[:, :count], test[:, count:]], axis=1)
            after = {
                REFITTED: output(plain(method="consensus").fit(fit_now)),
                INFORMED: _stacking(fit_now, y),
            }
            for method, predict in (before | after).items():
                with warnings.catch_warnings(action="ignore", category=CorrectionWarning):
                    value = loss(data["test_y"], predict(test_now))
                curves.setdefault(fault, {}).setdefault(method, []).append(value)
    return curves


def _stacking(fit: np.ndarray, y: np.ndarray):
    """The default last stages of scikit-learn's stacking estimators."""
    return stacker(fit, y) if fit.ndim == 3 else RidgeCV().fit(fit, y).predict
