"""The models of numbers."""

from consensa.saving.format1.shared import Tree, pool, renamed

SQUARED_ERROR = {"name": "squared_error", "quantile": None}


def number_pool(old: Tree) -> Tree:
    low, high = old.get("range_", ("-inf", "inf"))
    frame = renamed(old, centre="centre_", unit="unit_") | {"low": low, "high": high, "smallest": 0}
    return pool(old) | {
        "type": "number_pool",
        # The fit had discounted rows that were not independent, and learning counts each in full.
        "covariance": old["uncertainty_"] * old.get("worth_", 1.0),
        "loss": SQUARED_ERROR,
        "units": None,
        "clip": "inf",
        "frame": frame,
        "sizes": {"power": 0, "floor": 1, "typical": 0},
        "nonnegative": False,
        "margin": 0,
        "pro_rata": False,
        "variance": old["variance_"],
        "step_size": 1,
    }


def factor_crowd(old: Tree) -> Tree:
    scale, offset = old.get("label_units_", (1.0, 0.0))
    parts = "loadings", "offsets", "variances", "typical"
    return renamed(old, centre="centre_", unit="unit_", sums="sums_", offsets="offsets_") | {
        "type": "factor_crowd",
        "label_units": {"scale": scale, "offset": offset},
        "fitted": dict(zip(parts, old["fitted_"], strict=True)),
        "least_floor": 1e-4,
        "scale": old.get("scale_", 1.0),
    }
