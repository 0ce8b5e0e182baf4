"""The one way in which row loops are compiled."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Only `contract`: the other fast-math flags break `isnan`, or let a row's result depend on where
# in its batch it sits. No `parallel` either, since a forked child dies in such a kernel.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. The cache watches one file, so a kernel's callees live beside it."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**_OPTIONS)(function)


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
