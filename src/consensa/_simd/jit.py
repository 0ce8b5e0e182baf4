"""The one way in which row loops are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba import extending
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Only `contract`: the other fast-math flags break `isnan`, or let a row's result depend on where
# in its batch it sits. No `parallel` either, since a forked child dies in such a kernel.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # nothing calls a kernel from C, and the wrapper takes time


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result for later runs."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """For what only kernels call. It compiles sooner, and is cached as a part of its callers."""
    return extending.register_jitable(**_OPTIONS)(function)


class _Cache(FunctionCache):
    """What `cache=True` sets up, with two changes."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would import all that compiling needs, which is a third of a short command's time.
        return super().load_overload(sig, _RuntimeOnly(target_context))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba watches only the kernel's own file, and would miss a change in its callees.
        return super()._index_key(sig, codegen), _digest()


@cache
def _digest() -> str:
    """Of every file that compiled code is made from."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = b"@kernel", b"@helper", b"@intrinsic", b"compiled into"
    return sha256(b"".join(s for s in sources if any(mark in s for mark in marks))).hexdigest()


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
