"""What several methods had in common. An attribute at its class's default was not written."""

from typing import Any

import numpy as np

Tree = dict[str, Any]


def renamed(old: Tree, **names: str) -> Tree:
    """Each keyword is a new name, and its value the old one."""
    return {new: old[name] for new, name in names.items()}


def quadratic(old: Tree) -> Tree:
    tracker = old.get("tracker_") and renamed(
        old["tracker_"],
        means="means",
        recent_means="recent",
        stale_means="stale",
        covariances="covariances",
        mixture="mix",
        gradient="pull",
        gradient_energy="energy",
        variance="variance",
        rows="rows",
    )
    if tracker:
        tracker |= {"directions": None, "weight_sums": np.zeros(2)}
    arrays = renamed(old, coefficients="coef_", hessian="curvature_", covariance="uncertainty_")
    return arrays | {"tracker": tracker}


def pool(old: Tree) -> Tree:
    found = {name: old.get(f"{name}_") for name in ("loadings", "noise", "factor_std")}
    arrays = renamed(old, prior="prior_", stand_in_weights="mix_", spreads="spread_")
    return quadratic(old) | arrays | found
