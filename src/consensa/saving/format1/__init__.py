"""The migration from format 1, which named the classes and attributes of release 0.1.0.

It turns that tree into the present format's, which is then checked like any other.
"""

import hashlib
from typing import Any

import numpy as np

from consensa.saving.format1 import health, methods


def migrate(header: dict[str, Any]) -> dict[str, Any]:
    model = _untag(header["model"])
    model["on_empty"] = header.get("on_empty", model["on_empty"])
    return from_objects(model, _untag(header.get("state")))


def from_objects(model: dict[str, Any], state: dict[str, Any] | None = None) -> dict[str, Any]:
    reference = model["reference"]
    crowd = reference is not None and reference["type"] == "Norms"
    soft = "number" if model["classes"] is None else "probabilities"
    document = {
        "layout": "crowd" if crowd else "dense",
        "fingerprint": _fingerprint(model),
        "column_names_count": False,
        "schema": {
            "members": model["members"],
            "classes": model["classes"],
            "kinds": ["label" if hard else soft for hard in model["hard"]],
            "calibration": None,
        },
        "options": {
            "method": model["options"]["method"],
            "self_correct": "on" if model["self_correct"] else "off",
            "trusted": None,
            "loss": "squared_error",
            "quantile": None,
            "on_empty": model["on_empty"],
            "random_state": model["options"]["random_state"],
        },
        "method": methods.migrate(model["method"]),
        "baseline": reference and health.baseline(reference),
        "plans": None,
        "intervals": None,
    }
    if state is not None:
        document["state"] = {
            "rows": state["rows"],
            "retired": [{"member": k, "value": row} for k, row in state["retired"].items()],
            "method": methods.migrate(state["method"]),
            "monitor": state["watch"] and health.monitor(state["watch"]),
            "intervals": None,
            "selection": None,
        }
    return document


def _untag(value: Any) -> Any:
    """Tuples become lists, and objects dicts of their attributes and their `type`."""
    if isinstance(value, list):
        return [_untag(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return _untag(value["tuple"])
    if "dict" in value:
        return {key: _untag(each) for key, each in value["dict"]}
    return {name: _untag(each) for name, each in value["fields"].items()} | {"type": value["type"]}


def _fingerprint(model: dict[str, Any]) -> str:
    """The same for a model's file and for its state's."""
    digest = hashlib.sha256(repr((model["members"], model["method"]["type"])).encode())
    for part in (model, model["method"], model["reference"] or {}):
        for name in sorted(part):
            if isinstance(part[name], np.ndarray):
                digest.update(part[name].tobytes())
    return digest.hexdigest()[:16]
