"""Do et al.'s experiments on one fold: Table 2's columns, the two figures, convergence."""

from functools import partial

from consensa import BlendClassifier
from consensa.methods import Auto, Confidence, Method

from .baselines import BASELINES, baseline_error
from .cache import cached_json
from .folds import Fold
from .published import PAPER
from .sources import METHODS

CONVERGED = "Confidence (L-BFGS)"
AUTO = "auto"
FIVE_EPOCHS = "5 epochs"
BOOSTERS = ("AdaBoost", "RUSBoost")

# Figure 1's sizes, reading the paper's 521 as 512. None is the whole training set.
BATCH_SIZES = (1, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, None)

descent = partial(Confidence, solver="sgd", epochs=50, batch_size=16, learning_rate=0.001)
OURS = {
    PAPER: descent(),
    CONVERGED: Confidence(solver="lbfgs"),
    AUTO: Auto(),
    FIVE_EPOCHS: descent(epochs=5),
}
COLUMNS = (PAPER, CONVERGED, AUTO, *BASELINES)


def column_error(name: str, fold: Fold) -> float:
    return baseline_error(name, fold) if name in BASELINES else _result(OURS[name], fold)["error"]


def batch_errors(fold: Fold) -> list[float]:
    sizes = [size or len(fold.train) for size in BATCH_SIZES]
    return [_result(descent(batch_size=size), fold)["error"] for size in sizes]


def loss_curves(fold: Fold) -> dict[str, list[float]]:
    return {name: _result(OURS[name], fold)["losses"] for name in (PAPER, CONVERGED)}


def _result(method: Method, fold: Fold) -> dict:
    def compute() -> dict:
        blend = BlendClassifier(method=method, self_correct=False, random_state=fold.number)
        blend.fit(fold.outputs["fit"], fold.fit_y)
        losses = getattr(blend.method_, "loss_curve_", [])
        return {
            "error": fold.error(blend.predict(fold.outputs["test"])),
            "losses": [float(loss) for loss in losses],
        }

    settings = "".join(f"-{value}" for value in method.get_params().values())
    folder = fold.folder / f"{method.name}{settings}-{METHODS[method.name]}"
    return cached_json(folder / f"{fold.number}.json", compute)
