"""Compiled kernels on disk. Whatever is wrong with a file only costs a recompile.

Numba's own cache ignores a folder that it cannot write to, and fails on a damaged file. It also
imports all that compiling needs before it loads anything, which is a third of a short command.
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
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from consensa._simd.digest import digest
from consensa._utils.atomic import replacing

CHECKSUM = sha256().digest_size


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
                rtsys.initialize(target_context)
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        _explain_the_pause()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        payload = serialize.dumps(cres._reduce())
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
        key = repr((sig, fields, codegen.magic_tuple(), numba.__version__, sys.version_info[:2]))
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
