"""The models of classes."""

import numpy as np

from consensa.saving.format1.shared import Tree, pool, renamed

_UNHEDGED = {"hedge": 0.0, "labelled_rows": 0.0}


def class_pool(old: Tree) -> Tree:
    return pool(old) | {
        "type": "class_pool",
        "tables": old["tables_"][:-1, :, : old["width_"]],  # without their sum, and the padding
        "likelihoods": old.get("likelihoods_"),
        "votes": np.ones(len(old["mix_"])),
        "hedge_losses": None,
        "least_floor": 1e-4,
        "only_labels": False,  # which matters only to a hedge
        "abstainers": None,
        **_UNHEDGED,
    }


def label_crowd(old: Tree) -> Tree:
    members = len(old["votes_"])
    latent = renamed(old, counts="counts_", class_totals="totals_", votes="votes_")
    return {
        "type": "label_crowd",
        "latent_class": latent | {"specialists": np.zeros(members, bool)},
        "scale": old.get("scale_", 1.0),
        "correction": {"table": np.zeros((members, 1, 1)), "offsets": old["offsets_"]},
        **_UNHEDGED,
    }
