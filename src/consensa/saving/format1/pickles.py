"""The blend inside an ensemble that release 0.1.0 pickled, which was how ensembles were stored.

Such a pickle holds the same objects as a format 1 file.
"""

import sys
from typing import Any

import numpy as np

from consensa import methods
from consensa.saving import format1, stand_ins

_CLASSES = {
    "model": "Model",
    "schema": "Schema",
    "stacking": "Stacker",
    "classes": "ClassIndex",
    "health.reference": "Reference",
}
# These are public, and may be an estimator's `method`, so they lead to the present classes.
_METHODS = {"methods.rules": "Mean Median Vote", "methods.selection": "Best Greedy"}


def register() -> None:
    stand_ins.register(_CLASSES | _METHODS)
    for place, names in _METHODS.items():
        present = {name: getattr(methods, name) for name in names.split()}
        vars(sys.modules[f"consensa.{place}"]).update(present)


def holds(model: Any) -> bool:
    return type(model).__module__ == "consensa.model"


def tree(model: Any) -> dict[str, Any]:
    """In format 2, as the migration from format 1 gives it."""
    return format1.from_objects(_plain(model)) | {"version": 2}


def _plain(value: Any) -> Any:
    """As a format 1 file would give it."""
    if isinstance(value, stand_ins.StandIn | methods.Method):
        fields = {name: _plain(each) for name, each in vars(value).items() if name != "schema"}
        return fields | {"type": type(value).__name__}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value
