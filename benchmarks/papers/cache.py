"""Finished pieces of work on disk, so that an interrupted run resumes where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from consensa._utils.atomic import replacing


def cached_arrays(
    path: Path, compute: Callable[[], dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    if not path.exists():
        arrays: dict[str, Any] = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary, open(temporary, "wb") as file:
            np.savez(file, **arrays)
    with np.load(path) as stored:
        return dict(stored)


def cached_json(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        text = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_text(text)
    return json.loads(path.read_text())
