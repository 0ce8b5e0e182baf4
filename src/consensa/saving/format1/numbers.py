"""The models of numbers."""

from consensa.saving.format1.shared import Tree, pool, renamed


def number_pool(old: Tree) -> Tree:
    low, high = old.get("range_", ("-inf", "inf"))
    return pool(old) | {
        "type": "number_pool",
        "centre": old["centre_"],
        "unit": old["unit_"],
        "range": {"low": low, "high": high},
        "variance": old["variance_"],
        "row_worth": old.get("worth_", 1.0),
    }


def factor_crowd(old: Tree) -> Tree:
    scale, offset = old.get("label_units_", (1.0, 0.0))
    parts = "loadings", "offsets", "variances", "typical"
    return renamed(old, centre="centre_", unit="unit_", sums="sums_", offsets="offsets_") | {
        "type": "factor_crowd",
        "label_units": {"scale": scale, "offset": offset},
        "fitted": dict(zip(parts, old["fitted_"], strict=True)),
        "scale": old.get("scale_", 1.0),
    }
