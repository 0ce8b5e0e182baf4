"""From format 2: the records of forecaster."""

from typing import Any

import numpy as np


def migrate(tree: dict[str, Any]) -> None:
    """One width served all levels, no forecast was held below 1, and names were arrays."""
    model = tree["model"] = _with_lists(tree["model"])
    if model["baseline"] is not None:
        model["baseline"]["least_noise"] = 0.0
    model["widths"] = {"reach": np.zeros(1), "factors": np.array([float(model.pop("width"))])}
    model["highest_probability"] = 0.0


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_lists(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value
