"""The saved file: its schema, and the migration from earlier formats."""

import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from consensa.engine import Model, State
from consensa.errors import InputError
from consensa.saving import archive, document, format1, format2
from consensa.saving.document import Saved

T = TypeVar("T")

VERSION = 3
FORECASTER = "forecaster"  # the layout of its file
# What a zip archive, JSON, NumPy or a check of the schema raises on bytes that are not ours.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)


def write(path: str | os.PathLike[str], model: Model, state: State | None = None) -> None:
    write_document(path, document.write(model, state))


def write_document(path: str | os.PathLike[str], tree: dict[str, Any]) -> None:
    archive.write(path, with_version(tree))


def with_version(tree: dict[str, Any]) -> dict[str, Any]:
    return {"format": "consensa", "version": VERSION} | tree


def migrate(tree: dict[str, Any]) -> dict[str, Any]:
    """A tree of any earlier format, in the present one."""
    version = tree["version"]
    if version == 1:
        tree = format1.migrate(tree)
    return format2.migrate(tree) if version <= 2 else tree


def read(path: str | os.PathLike[str]) -> Saved:
    saved = read_document(path, forecaster=lambda tree: None)
    if saved is None:
        raise InputError(f"{os.fspath(path)} holds a forecaster; open it with consensa.load.")
    return saved


def read_document(
    path: str | os.PathLike[str], forecaster: Callable[[dict[str, Any]], T]
) -> Saved | T:
    """Forecasters are built above this part, so the caller says how to read one."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as opened:
                header = archive.read_header(opened)
                version = header["version"]
                if version <= VERSION:
                    tree = migrate(archive.with_arrays(header, opened))
                    if tree.get("layout") == FORECASTER:
                        return forecaster(tree)
                    return document.read(tree)
        except _DAMAGE as error:
            raise InputError(
                f"{os.fspath(path)} is damaged, or is not a saved blend ({error}). "
                "Restore it from a copy, or fit again."
            ) from error
    raise InputError(
        f"{os.fspath(path)} is in format {version}, which is newer than this consensa reads "
        f"({VERSION}). Upgrade consensa."
    )
