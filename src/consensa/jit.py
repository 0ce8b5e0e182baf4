"""The one way in which row loops are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba import extending
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Only `contract`: the other fast-math flags break `isnan`, or let a row's result depend on where
# in its batch it sits. No `parallel` either, since a forked child dies in such a kernel.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. The cache watches one file, so a kernel's callees live beside it."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """For what only kernels call. It compiles sooner, and is cached as a part of its callers."""
    return extending.register_jitable(**_OPTIONS)(function)


class _Cache(FunctionCache):
    """What `cache=True` sets up, except that loading a kernel does not import all that compiling
    one would need. That is nearly half of a short command's time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _RuntimeOnly(target_context))


class _RuntimeOnly:
    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _Notice(event.Listener):
    """Explains the pause of a first run."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("consensa."):
            self.said = True
            print("consensa: compiling kernels, which are kept for later runs", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
