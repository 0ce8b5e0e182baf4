"""From format 2: the records of forecaster."""

from typing import Any

import numpy as np


def migrate(tree: dict[str, Any]) -> None:
    """What is new gets the value that changes no prediction. Names were arrays, and are lists."""
    model = tree["model"] = _with_lists(tree["model"])
    if model["baseline"] is not None:
        model["baseline"]["least_noise"] = 0.0
    model["widths"] = {"reach": np.zeros(1), "factors": np.array([float(model.pop("width"))])}
    model["calendar"] = {name: model.pop(name) for name in ("dated", "period")}
    model["calendar"]["weekdays"] = "1111111"
    model["unrelated"] = []
    model["highest_probability"] = 0.0


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_lists(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value
