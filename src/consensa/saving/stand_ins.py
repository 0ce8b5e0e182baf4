"""Stand-ins for the inner classes that pickles of releases 0.1.0 and 0.2.0 name.

Pickle looks a class up by its module and name before any code of ours sees the object. So each of
those names must still lead somewhere: to the class that has it today, or else to a stand-in that
merely keeps what it is given. The migrations read either kind by its attributes alone.
"""

import inspect
import sys
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any


class _AnyMethod(type):
    """A pickle may name a method of a class. No migration calls one."""

    def __getattr__(cls, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


class StandIn(metaclass=_AnyMethod):
    """An object's attributes, or the `arguments` of a named tuple or of an enumeration's member."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> "StandIn":
        self = super().__new__(cls)
        self.arguments = arguments
        return self


def register(classes: Mapping[str, str]) -> None:
    """Make each of a module's classes, whose names are separated by spaces, lead somewhere."""
    for place, names in classes.items():
        module = _module(f"consensa.{place}")
        for name in names.split():
            if not hasattr(module, name):
                setattr(module, name, type(name, (StandIn,), {"__module__": module.__name__}))


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not name.startswith(str(error.name)):
            raise
        return sys.modules.setdefault(name, ModuleType(name))


def with_defaults(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """An object's state, with the parameters that its class has gained since it was pickled."""
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | state
