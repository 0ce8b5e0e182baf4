"""A digest of all that goes into a kernel's machine code.

Numba watches only the kernel's own file. It would miss a change in a callee or in a constant from
another module, both of which are compiled in.
"""

from collections.abc import Iterator
from enum import EnumType
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


@cache
def digest(function: FunctionType) -> bytes:
    parts = [_options(), repr(function.__defaults__).encode(), *_code(function.__code__, function)]
    return sha256(b"\0".join(parts)).digest()


@cache
def _options() -> bytes:
    """The file that holds the compiler's options."""
    return Path(__file__).with_name("__init__.py").read_bytes()


def _code(code: CodeType, function: FunctionType) -> Iterator[bytes]:
    yield code.co_code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code(constant, function)
        elif not (isinstance(constant, str) and constant == function.__doc__):
            yield repr(constant).encode()
    for name in code.co_names:
        yield name.encode()
        if name in function.__globals__ and name != function.__name__:
            yield from _value(function.__globals__[name], code.co_names)


def _value(value: Any, names: tuple[str, ...]) -> Iterator[bytes]:
    """`names` are all those that the calling code uses, so also a module's attributes."""
    value = getattr(value, "py_func", value)
    if isinstance(value, ModuleType):
        for name in names if value.__name__.startswith("consensa") else ():
            if name in vars(value) and not isinstance(vars(value)[name], ModuleType):
                yield from _value(vars(value)[name], names)
    elif isinstance(value, FunctionType) and value.__module__.startswith("consensa"):
        yield digest(value)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif isinstance(value, EnumType):
        yield repr(list(value)).encode()
    elif callable(value):
        yield repr((getattr(value, "__name__", None), getattr(value, "_fields", None))).encode()
    else:
        yield repr(value).encode()
