"""The container: a zip archive of one JSON header and NumPy arrays. Loading runs no code."""

import json
import os
import zipfile
from typing import IO, Any, NoReturn

import numpy as np

from consensa._utils.atomic import replacing
from consensa.errors import InputError

HEADER = "header.json"


def write(path: str | os.PathLike[str], tree: dict[str, Any]) -> None:
    with replacing(path) as draft, open(draft, "wb") as file:
        dump(file, tree)


def dump(file: IO[bytes], tree: dict[str, Any]) -> None:
    """Each array becomes a file named by its place in the tree, and `{"array": name}` there."""
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def plain(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):  # an array that stands twice is stored once
            return {"array": arrays.setdefault(id(value), (place.lstrip("/"), value))[0]}
        if isinstance(value, dict):
            return {key: plain(each, f"{place}/{key}") for key, each in value.items()}
        if isinstance(value, list):
            return [plain(each, f"{place}/{i}") for i, each in enumerate(value)]
        return value

    header = json.dumps(plain(tree, ""), allow_nan=False, default=_refuse)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _refuse(value: Any) -> NoReturn:
    raise InputError(
        f"a {type(value).__name__} cannot be saved; only built-in methods can. Pickle the blend."
    )


def read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if archive.testzip() is not None:
        raise ValueError("a checksum is wrong")
    return json.loads(archive.read(HEADER))


def with_arrays(value: Any, archive: zipfile.ZipFile) -> Any:
    """A part of the header, with its arrays in their places."""
    if isinstance(value, list):
        return [with_arrays(each, archive) for each in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["array"]:
        with archive.open(f"{value['array']}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)
    return {key: with_arrays(each, archive) for key, each in value.items()}
