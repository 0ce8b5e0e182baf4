"""An ensemble's fitted members in a pickle: the user's models, and plain data on each."""

from dataclasses import replace
from typing import Any

from consensa.ensemble.fitted import FittedMembers
from consensa.ensemble.labels import reader_of_fitted
from consensa.ensemble.readers import ClassReader, NumberReader, Reader
from consensa.panel import Kind
from consensa.panel.schema import Schema
from consensa.saving.format2 import pickles as format2

format2.register("ensemble")


def describe(members: FittedMembers) -> dict[str, Any]:
    return _describe(members.readers, members.columns)


def stored_members(state: dict[str, Any], schema: Schema) -> FittedMembers:
    """From the pickled attributes of an ensemble or a live one, of any release."""
    models, stored = state["named_estimators_"], state.get("_members")
    if stored is None:  # release 0.1.0 kept only the models
        columns = list(state.get("feature_names_in_", []))
        return FittedMembers(models, _inferred(models, schema), columns)
    if not isinstance(stored, dict):  # release 0.2.0 kept our objects
        stored = _describe(vars(stored)["_readers"], vars(stored)["_columns"])
    readers = {name: _reader(each) for name, each in stored["readers"].items()}
    return FittedMembers(models, readers, stored["columns"])


def _describe(readers: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    described = {name: _describe_reader(reader) for name, reader in readers.items()}
    return {"readers": described, "columns": columns}


def _describe_reader(reader: Any) -> dict[str, Any] | None:
    """Numbers need no description."""
    own = vars(reader)
    if "classes" not in own:
        return None
    return {name: format2.plain(own[name]) for name in ("classes", "seen", "coded", "kind")}


def _reader(described: dict[str, Any] | None) -> Reader:
    if described is None:
        return NumberReader()
    kind = None if described["kind"] is None else Kind(described["kind"])
    return ClassReader(described["classes"], described["seen"], described["coded"], kind)


def _inferred(models: dict[str, Any], schema: Schema) -> dict[str, Reader]:
    """Readers that give the kinds of output on which the blend was fitted."""
    if schema.classes is None:
        return dict.fromkeys(schema.members, NumberReader())
    return {
        name: replace(reader_of_fitted(models[name], schema.classes), kind=kind)
        for name, kind in zip(schema.members, schema.kinds, strict=True)
    }
