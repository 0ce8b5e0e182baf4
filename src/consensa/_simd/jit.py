"""The one way in which row loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending

from consensa._simd.cache import KernelCache
from consensa._simd.compiler import HelperCompiler, KernelCompiler

_OPTIONS: dict[str, Any] = {
    "nogil": True,  # but no `parallel`, since a forked child dies in such a kernel
    # The other fast-math flags break `isnan`, or let a row's result depend on its place in a batch.
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # nothing calls a kernel from C, and the wrapper takes time
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result for later runs."""
    return _compile(function, allocates=True)


def in_place(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays. Numba then counts no references, which would cost a short
    call more than its work."""
    return _compile(function, allocates=False)


def _compile(function: Callable[..., Any], allocates: bool) -> Any:
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates, "pipeline_class": KernelCompiler}
    dispatcher: Any = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """For what only kernels call, and makes no arrays. It compiles sooner, and is cached as a part
    of its callers."""
    options = _OPTIONS | {"_nrt": False, "forceinline": True, "pipeline_class": HelperCompiler}
    return extending.register_jitable(**options)(function)


def several(count: int) -> int | None:
    """A count for a kernel to read with `one_or`. For one, it is compiled without those loops."""
    return count if count > 1 else None


@helper
def one_or(count: int | None) -> int:
    if count is None:
        return 1
    return count
