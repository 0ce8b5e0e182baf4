"""Pandas objects are combined by position, which is right only if their indexes agree."""

from collections.abc import Iterator, Mapping
from typing import Any

import narwhals as nw

from consensa.errors import InputError


def check_indexes(predictions: Any, **others: Any) -> None:
    """Refuse pandas objects whose indexes disagree: their rows are not the same rows."""
    pandas = nw.dependencies.get_pandas()
    if pandas is None:
        return
    first = None
    given = {None: predictions} | others
    for path, index in _indexes(given, (pandas.Series, pandas.DataFrame), ()):
        first = first or (path, index)
        if not index.equals(first[1]):
            member = str(path[1]) if len(path) > 1 else None
            raise InputError(
                f"{_owner(path)} and {_owner(first[0])} have different pandas indexes "
                f"({len(index):,} and {len(first[1]):,} rows). Align them with `.reindex`, "
                "or pass `.to_numpy()` if their rows do match by position.",
                member=member,
            )


def frame_library(like: Any) -> Any:
    """For a frame of results: "pandas" if the input `like` holds pandas, otherwise "polars"."""
    parts = like.values() if isinstance(like, dict) else [like]
    pandas = any(type(part).__module__.partition(".")[0] == "pandas" for part in parts)
    return "pandas" if pandas else "polars"


def _indexes(
    given: Mapping[Any, Any], kinds: tuple[type, ...], path: tuple[Any, ...]
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each index, with the keys that lead to it."""
    for key, value in given.items():
        if isinstance(value, kinds):
            yield (*path, key), value.index  # type: ignore[attr-defined]
        elif isinstance(value, Mapping):
            yield from _indexes(value, kinds, (*path, key))


def _owner(path: tuple[Any, ...]) -> str:
    if len(path) == 1:
        return path[0] or "the predictions"
    return f"member {path[1]!r}" + (f", column {path[-1]!r}," if len(path) > 2 else "")
