"""The models of classes."""

from consensa.saving.format1.shared import Tree, pool, renamed


def class_pool(old: Tree) -> Tree:
    return pool(old) | {
        "type": "class_pool",
        "tables": old["tables_"][:-1, :, : old["width_"]],  # without their sum, and the padding
        "likelihoods": old.get("likelihoods_"),
    }


def label_crowd(old: Tree) -> Tree:
    arrays = renamed(
        old, counts="counts_", class_totals="totals_", votes="votes_", offsets="offsets_"
    )
    return arrays | {"type": "label_crowd", "scale": old.get("scale_", 1.0)}
