"""What a pickle of an estimator holds: its parameters, and the tree that `save` would write.

So a pickle names no inner class, and opens through the same migrations as a file. Unlike a file,
it may hold the user's own objects, such as a method, or a function as `key`.
"""

from typing import Any

from consensa import saving
from consensa.methods import Method
from consensa.panel import keys
from consensa.saving import document, schema, stand_ins
from consensa.saving.format1 import pickles as format1
from consensa.saving.format2 import pickles as format2

SAVED = "_saved"  # the tree's key in the pickled state
_INNER = "model_", "method_", SAVED

format1.register()
format2.register("engine", "health", "losses", "methods", "panel", "planning")


def pack(state: dict[str, Any], tree: dict[str, Any] | None) -> dict[str, Any]:
    """An estimator's attributes, with `tree` for what was fitted."""
    kept = {name: value for name, value in state.items() if name not in _INNER}
    return kept if tree is None else kept | {SAVED: saving.with_version(tree)}


def attributes(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """What `pack` kept as it was, with the parameters that have been added since."""
    method = state.get("method")
    if isinstance(method, Method):
        vars(method).update(stand_ins.with_defaults(type(method), vars(method)))
    return stand_ins.with_defaults(kind, pack(state, None))


def unpack_forecaster(state: dict[str, Any]) -> dict[str, Any] | None:
    """A forecaster's tree in the present format, or None if it was not fitted."""
    tree = format2.forecaster_tree(state) if "model_" in state else state.get(SAVED)
    return None if tree is None else saving.migrate(tree)


def unpack(state: dict[str, Any]) -> document.Saved | None:
    """The model and any stream's state, from any release, or None if nothing was fitted."""
    model = state.get("model_", state.get("model"))
    if SAVED in state:
        tree = state[SAVED]
    elif model is None:
        return None
    elif format1.holds(model):
        tree = format1.tree(model)
    else:
        tree = format2.tree(model, state.get("state"))
    saved = document.read(saving.migrate(tree))
    if saved.model.schema.key is keys.unsaved:
        schema.with_function(saved.model, state.get("key"))
    return saved
