"""Compiled kernels on disk. Whatever is wrong with a file only costs a recompile.

Numba's own cache ignores a folder that it cannot write to, and fails on a damaged file. It also
imports all that compiling needs before it loads anything, which is a third of a short command.

This is the one use of Numba's private parts. Each is looked up on import or in `attach`, so that
`kernel` can fall back on Numba's own cache if one is gone.
"""

import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.codegen import CodeLibrary, CPUCodegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from consensa._jit.digest import digest
from consensa._utils.atomic import replacing

CHECKSUM = sha256().digest_size
_reduce, _rebuild = CompileResult._reduce, CompileResult._rebuild
_start_runtime = rtsys.initialize
_processor = CPUCodegen.magic_tuple
_holds_addresses = CodeLibrary.has_dynamic_globals.fget  # type: ignore[attr-defined]


def attach(dispatcher: Any) -> None:
    """Put our cache in the place of the dispatcher's empty one."""
    if not isinstance(dispatcher._cache, NullCache):
        raise AttributeError("Numba keeps a dispatcher's cache elsewhere")
    dispatcher._cache = KernelCache(dispatcher.py_func)


class KernelCache(NullCache):
    """A file for each signature and processor: a checksum, then Numba's own pickle. The checksum
    also covers the kernel's digest, so a file from other source code looks like a damaged one."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            payload = content[CHECKSUM:]
            if content[:CHECKSUM] == self._checksum(payload):
                _start_runtime(target_context)
                return _rebuild(target_context, *pickle.loads(payload))
        _explain_the_pause()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if _holds_addresses(cres.library):  # They are valid in this process alone.
            return
        payload = dumps(_reduce(cres))
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / self._file_name(sig, cres.codegen)) as draft:
                    draft.write_bytes(self._checksum(payload) + payload)
                return

    def _checksum(self, payload: bytes) -> bytes:
        return sha256(digest(self._function) + payload).digest()

    def _file_name(self, sig: Any, codegen: Any) -> str:
        fields = [getattr(argument, "fields", None) for argument in sig]  # of named tuples
        key = repr((sig, fields, _processor(codegen), numba.__version__, sys.version_info[:2]))
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        return f"{name}-{sha256(key.encode()).hexdigest()[:16]}.kernel"


@cache
def _folders() -> list[Path]:
    """All are read, in this order, and the first that allows it is written."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    in_package = Path(__file__).parent / "__pycache__"
    users = Path(AppDirs("consensa", appauthor=False).user_cache_dir)
    return [Path(chosen) / "consensa"] if chosen else [in_package, users]


@cache
def _explain_the_pause() -> None:
    print("consensa: compiling kernels, which are kept for later runs", file=sys.stderr)
