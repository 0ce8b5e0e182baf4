"""The saved format: a zip archive of one JSON header and NumPy arrays. Loading runs no code."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from consensa import methods
from consensa._utils.atomic import replacing
from consensa.engine.model import Model
from consensa.engine.state import CrowdState, State
from consensa.errors import InputError
from consensa.health import Reference, Watch
from consensa.health.audit import Audit
from consensa.health.cases import Case
from consensa.health.crowd import CrowdWatch, Norms
from consensa.health.evidence import Storm
from consensa.health.gauge import Gauge
from consensa.health.repair import Repair
from consensa.live import Live
from consensa.methods.crowd import FactorCrowd, LabelCrowd
from consensa.methods.solvers.tracker import Tracker

VERSION = 1
# The only types that a file can name. Their attributes are the format, so renaming one needs a new
# version and a migration; a saved file of each version in the tests holds us to that.
_TYPES = (
    Model,
    State,
    Reference,
    Watch,
    Gauge,
    Case,
    Repair,
    Audit,
    Storm,
    Tracker,
    CrowdState,
    Norms,
    CrowdWatch,
    LabelCrowd,
    FactorCrowd,
    *methods.NAMES.values(),
)
_BY_NAME = {kind.__name__: kind for kind in _TYPES}
_DERIVED = {
    Model: ("schema", "misfits"),
    Watch: ("reference",),
    CrowdWatch: ("reference",),
    Gauge: ("tables",),
}


def write(path: str | os.PathLike[str], saved: Model | Live) -> None:
    arrays: dict[int, np.ndarray] = {}
    header: dict[str, Any] = {"format": "consensa", "version": VERSION}
    header["model"] = _encode(saved if isinstance(saved, Model) else saved.model, arrays)
    if isinstance(saved, Live):
        state = saved.state.draft()
        if isinstance(state.watch, Watch) and state.watch.recent:
            state.watch.recent = (state.watch.window(),)
        header |= {"state": _encode(state, arrays), "on_empty": saved.on_empty}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
        for number, array in enumerate(arrays.values()):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> Model | Live:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read("header.json"))
                if header["version"] > VERSION:
                    raise InputError(
                        f"{os.fspath(path)} is in format {header['version']}, which is newer than "
                        f"this consensa reads ({VERSION}). Upgrade consensa."
                    )
                if archive.testzip() is not None:
                    raise ValueError("a checksum is wrong")
                return _restore(header, archive)
        except InputError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            raise InputError(
                f"{os.fspath(path)} is damaged, or is not a saved blend ({error}). "
                "Restore it from a copy, or fit again."
            ) from error


def _restore(header: dict[str, Any], archive: zipfile.ZipFile) -> Model | Live:
    model = _decode(header["model"], archive)
    if not isinstance(model, Model):
        raise TypeError("it holds no model")
    if "state" not in header:
        return model
    state = _decode(header["state"], archive)
    if state.watch is not None:
        state.watch.reference = model.reference
    live = Live(model, state=state)
    live.on_empty = header["on_empty"]
    return live


def _encode(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.setdefault(id(value), value)
        return {"array": list(arrays).index(id(value))}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return {"tuple": [_encode(each, arrays) for each in value]}
    if isinstance(value, list):
        return [_encode(each, arrays) for each in value]
    if isinstance(value, dict):
        return {"dict": [[key, _encode(each, arrays)] for key, each in value.items()]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) not in _TYPES:
        raise InputError(f"a {type(value).__name__} cannot be saved; only built-in methods can.")
    fields = _essential(type(value), value.__getstate__())
    return {
        "type": type(value).__name__,
        "fields": {name: _encode(each, arrays) for name, each in fields},
    }


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(each, archive) for each in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with archive.open(f"{value['array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if "tuple" in value:
        return tuple(_decode(value["tuple"], archive))
    if "dict" in value:
        return {key: _decode(each, archive) for key, each in value["dict"]}
    restored: Any = object.__new__(_BY_NAME[value["type"]])
    for name, each in _essential(type(restored), value["fields"]):
        vars(restored)[name] = _decode(each, archive)
    return restored


def _essential(kind: type, fields: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in fields.items() if name not in _DERIVED.get(kind, ())]
