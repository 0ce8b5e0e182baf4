"""Compile plain loops over arrays with Numba. No other package imports it.

A kernel keeps its loop over rows innermost, counts the rows from zero, and writes only one line of
each array in that loop. LLVM then turns the loop into vector instructions. A Python float is a
float64, so a float32 loop takes its constants as `np.float32`.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending

# There is no `fastmath`, so each row is rounded the same way wherever it stands in a batch. There
# is no `parallel`, since a forked child dies in such a kernel.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """For a function that Python calls. It is compiled on first use, and kept for later runs."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT=1 leaves it as Python.
        return function
    try:
        from consensa._jit.cache import attach

        attach(dispatcher)
    except (ImportError, AttributeError):  # This Numba lacks a private part that our cache uses.
        return numba.njit(cache=True, **_OPTIONS)(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """For a function that kernels call. It is kept as a part of each caller, and stays plain Python
    for calls from Python."""
    return extending.register_jitable(**_OPTIONS)(function)
