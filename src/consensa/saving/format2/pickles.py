"""Pickles of release 0.2.0, as the trees that it would have saved for the same objects."""

import hashlib
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from consensa.saving import stand_ins
from consensa.saving.format2.classes_by_name import (
    DEFAULTS,
    ENUMERATIONS,
    OTHERS,
    RECORDS,
    TUPLES,
    TYPED,
)

Tree = dict[str, Any]

_WINDOW = 256  # rows that a monitor saved
_PARAMETERS = {
    "Confidence": ("solver", "epochs", "batch_size", "learning_rate"),
    "Consensus": ("safeguards",),
    "Greedy": ("rounds",),
    "Trimmed": ("share",),
}
_MODES = {True: "on", False: "off", "warn": "warn"}
_PATHS: dict[type, str] = {}  # from a class of today, or a stand-in, to its name in that release


def register(*packages: str) -> None:
    """A package registers its own classes, so that opening a blend imports no forecaster."""
    for path in (*TYPED, *RECORDS, *TUPLES, *ENUMERATIONS, *OTHERS):
        if path.partition(".")[0] in packages:
            place, _, name = path.rpartition(".")
            stand_ins.register({place: name})
            _PATHS[getattr(sys.modules[f"consensa.{place}"], name)] = path


def tree(model: Any, state: Any = None) -> Tree:
    """A blend's file or, with a state, a live blend's."""
    own = vars(model)
    document = {
        "version": 2,
        "layout": "crowd" if _path(model) == "engine.crowd.CrowdModel" else "dense",
        "fingerprint": own.get("fingerprint") or _fingerprint(own),
    }
    parts = "column_names_count", "schema", "options", "method", "baseline", "intervals", "plans"
    document |= {name: plain(own[name]) for name in parts}
    if state is not None:
        document["state"] = _state(vars(state), own)
    return document


def forecaster_tree(estimator: dict[str, Any]) -> Tree:
    model, members = estimator["model_"], estimator["members"]
    columns = {name: estimator[f"{name}_col"] for name in ("time", "cutoff", "target")}
    columns["id"] = np.atleast_1d(estimator["id_col"]).tolist()
    columns["members"] = None if members is None else [str(name) for name in members]
    return {
        "version": 2,
        "layout": "forecaster",
        "columns": columns | {"name": estimator["name"]},
        "members": list(vars(model)["members"]),
        "series_columns": list(vars(model)["key_columns"]),
        "model": plain(model),
    }


def plain(value: Any) -> Any:
    """An object as its record. A user's own method stays the object that it is."""
    path = _path(value)
    if path in ENUMERATIONS:
        return _arguments(value)[0] if isinstance(value, stand_ins.StandIn) else value.value
    if path in TUPLES:
        return dict(zip(TUPLES[path].split(), map(plain, _arguments(value)), strict=False))
    if path in TYPED or path in RECORDS:
        return _record(path, value)
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return [{"member": plain(k), "value": plain(each)} for k, each in value.items()]
    return value.item() if isinstance(value, np.generic) else value


def _path(value: Any) -> str:
    return _PATHS.get(type(value), "")


def _arguments(value: Any) -> tuple[Any, ...]:
    return value.arguments if isinstance(value, stand_ins.StandIn) else tuple(value)


def _record(path: str, value: Any) -> Tree:
    own, name = vars(value), path.rpartition(".")[2]
    record: Tree = {}
    for entry in (TYPED | RECORDS)[path].split():
        key, attribute = entry.partition("=")[0], entry.rpartition("=")[2]
        record[key] = plain(own[attribute]) if attribute in own else DEFAULTS.get(attribute)
    if path in TYPED:
        record["type"] = re.sub("(?<=.)([A-Z])", r"_\1", name).lower()
    return record | _CONVERSIONS.get(name, lambda record, own: {})(record, own)


def _state(state: Tree, model: Tree) -> Tree:
    saved = {name: plain(state[name]) for name in ("rows", "retired", "monitor", "selection")}
    for name in ("method", "intervals"):  # which are left out until labels have changed them
        saved[name] = None if state[name] is model[name] else plain(state[name])
    if saved["intervals"] is not None:
        learnt = vars(state["intervals"])
        saved["intervals"] |= {name: plain(learnt[name]) for name in ("snapshot", "labelled")}
    return saved


def _fingerprint(model: Tree) -> str:
    """As that release computed it, so that the states which it saved still belong to this fit."""
    schema, method = vars(model["schema"]), model["method"]
    classes = None if schema["classes"] is None else schema["classes"].tolist()
    if _path(method) in TYPED:
        kind = type(method).__name__
        given = (f"{name}={vars(method)[name]!r}" for name in _PARAMETERS.get(kind, ()))
        described = f"{kind}({', '.join(given)})"
    else:
        described = repr(method)
    digest = hashlib.sha256(f"({schema['members']!r}, {classes!r}, {described})".encode())
    for part in (vars(method).get("model_", method), model["baseline"]):
        for value in () if part is None else vars(part).values():
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
    return digest.hexdigest()[:16]


def _options(record: Tree, own: Tree) -> Tree:
    method, seed, trusted = own["method"], own["random_state"], own["trusted"]
    return {
        "method": method if isinstance(method, str) else None,
        "self_correct": _MODES[own["self_correct"]],
        "trusted": None if trusted is None else [str(name) for name in trusted],
        "random_state": seed if isinstance(seed, int) else None,
    }


def _monitor(record: Tree, own: Tree) -> Tree:
    baseline = vars(own["baseline"])
    none = baseline["values"][..., :0], baseline["answered"][:, :0], np.empty(0, np.int64)
    pieces = zip(none, *(part.values() for part in record["window"]), strict=True)
    outputs, given, numbers = (np.concatenate(each, -1)[..., -_WINDOW:] for each in pieces)
    return {"window": {"outputs": outputs, "given": given, "numbers": numbers.astype(np.int64)}}


def _factor_crowd(record: Tree, own: Tree) -> Tree:
    names = {"label_units": "scale offset", "fitted": "loadings offsets variances typical"}
    return {key: dict(zip(names[key].split(), record[key], strict=True)) for key in names}


def _arrays(*names: str) -> Callable[[Tree, Tree], Tree]:
    return lambda record, own: {name: np.asarray(record[name], float) for name in names}


# Where a record held something other than the attribute itself.
_CONVERSIONS: dict[str, Callable[[Tree, Tree], Tree]] = {
    "Options": _options,
    "Monitor": _monitor,
    "FactorCrowd": _factor_crowd,
    "ClassPool": lambda record, own: {"tables": own["tables_"][:-1, :, : own["width_"]]},
    "Best": _arrays("mean_weights"),
    "Greedy": _arrays("mean_weights"),
    "Tracker": _arrays("weight_sums"),
    "Confidence": _arrays("loss_curve"),
    "Repair": _arrays("scale", "offset"),
    "Widths": _arrays("floors"),
}
