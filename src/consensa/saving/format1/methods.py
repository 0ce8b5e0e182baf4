"""The public methods."""

import numpy as np

from consensa.saving.format1 import classes, numbers
from consensa.saving.format1.shared import Tree, quadratic, renamed

_CROWDS = {"LabelCrowd": classes.label_crowd, "FactorCrowd": numbers.factor_crowd}
_OPTIONS = "safeguards", "rounds", "solver", "epochs", "batch_size", "learning_rate"


def migrate(old: Tree) -> Tree:
    kind = old["type"]
    new = {"type": kind.lower(), "choice": None} | {
        name: old[name] for name in _OPTIONS if name in old
    }
    if kind in _CROWDS:
        new |= {"type": "consensus", "model": _CROWDS[kind](old)}
    elif kind in ("Auto", "Consensus"):
        new["model"] = numbers.number_pool(old) if old["width_"] == 1 else classes.class_pool(old)
    elif kind == "Confidence":
        new |= quadratic(old) | renamed(
            old, gate_hessian="gram_", typical_confidences="typical_", loss_curve="loss_curve_"
        )
    elif kind in ("Best", "Greedy"):
        new |= {"mean_weights": np.ones(2), "loss": numbers.SQUARED_ERROR}
        new |= {"anchor": old.get("anchor_")} | renamed(
            old,
            weights="weights_",
            error_products="gram_",
            recent_error_products="recent_",
            rows="seen_",
        )
    return new
