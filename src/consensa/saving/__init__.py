"""The saved file: its schema, and the migration from earlier formats."""

import os
import zipfile
import zlib

from consensa.engine import Model, State
from consensa.errors import InputError
from consensa.saving import archive, document, format1
from consensa.saving.document import Saved

VERSION = 2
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
    archive.write(path, {"format": "consensa", "version": VERSION} | document.write(model, state))


def read(path: str | os.PathLike[str]) -> Saved:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as opened:
                header = archive.read_header(opened)
                version = header["version"]
                if version <= VERSION:
                    tree = archive.with_arrays(header, opened)
                    return document.read(format1.migrate(tree) if version == 1 else tree)
        except _DAMAGE as error:
            raise InputError(
                f"{os.fspath(path)} is damaged, or is not a saved blend ({error}). "
                "Restore it from a copy, or fit again."
            ) from error
    raise InputError(
        f"{os.fspath(path)} is in format {version}, which is newer than this consensa reads "
        f"({VERSION}). Upgrade consensa."
    )
