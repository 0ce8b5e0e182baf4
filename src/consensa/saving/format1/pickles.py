"""The blend inside an ensemble that release 0.1.0 pickled, which was how ensembles were stored.

Such a pickle holds the same objects as a format 1 file. It names modules that are gone, so
stand-ins take their attributes, and the migration then reads those.
"""

import inspect
import sys
from types import ModuleType
from typing import Any

import numpy as np

from consensa import methods
from consensa.engine import Model
from consensa.saving import document, format1, format2


class StandIn:
    """An object of release 0.1.0, as its attributes alone."""


_GONE = {
    "consensa.model": ["Model"],
    "consensa.schema": ["Schema"],
    "consensa.stacking": ["Stacker"],
    "consensa.classes": ["ClassIndex"],
    "consensa.health.reference": ["Reference"],
}
_MOVED = {
    "consensa.methods.rules": ["Mean", "Median", "Vote"],
    "consensa.methods.selection": ["Best", "Greedy"],
}


def register_old_names() -> None:
    for module, names in (_GONE | _MOVED).items():
        found = sys.modules.setdefault(module, ModuleType(module))
        for name in names:
            kind = getattr(methods, name) if module in _MOVED else type(name, (StandIn,), {})
            setattr(found, name, kind)


def with_defaults(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's state, with the parameters that were added since."""
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | state


def migrate(model: StandIn) -> Model:
    return document.read(format2.migrate(format1.from_objects(_plain(model)))).model


def _plain(value: Any) -> Any:
    """As a format 1 file would give it."""
    if isinstance(value, StandIn | methods.Method):
        fields = {name: _plain(each) for name, each in vars(value).items() if name != "schema"}
        return fields | {"type": type(value).__name__}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value
