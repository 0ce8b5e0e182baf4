"""The ids under which rows are kept until their labels come."""

import os
from contextvars import ContextVar
from numbers import Integral
from typing import Any, Self
from uuid import UUID

import numpy as np

from consensa.errors import InputError
from consensa.panel.columns import as_numpy
from consensa.panel.containers import vector
from consensa.panel.invalid import quote

LONGEST_ID = 200  # This many characters hold any usual key, and keep a store's index small.
LARGEST_EXACT = 2**53  # A float beyond this may have lost the last digits of an id.
current: ContextVar["Naming | None"] = ContextVar("consensa_naming", default=None)


class Naming:
    """Within it, the rows that one shared blend predicts are kept under `ids`.

    It reaches `SharedLive.run` as a context variable, so that it works with every call that
    predicts, in threads and coroutines alike.
    """

    def __init__(self, owner: object, ids: Any) -> None:
        self.owner = owner
        self._given = ids is not None
        self.ids = read(ids) if self._given else []
        if len(self.ids) > 1 and len(set(self.ids)) < len(self.ids):
            first: dict[str, int] = {}
            row = next(i for i, each in enumerate(self.ids) if first.setdefault(each, i) != i)
            raise InputError(f"the id {self.ids[row]!r} in row {row} is there twice.", row=row)

    def check(self, rows: int) -> None:
        if self._given and len(self.ids) != rows:
            raise InputError(f"there are {len(self.ids):,} ids for {rows:,} rows.")

    def take(self, rows: int) -> list[str]:
        """The caller's ids, or new ones. Those of a batch share their start, so that they fall
        side by side in a store's index."""
        self.check(rows)
        if not self._given:
            start = os.urandom(10).hex()
            self.ids = [f"{start}-{row}" for row in range(rows)]
        return self.ids

    def __enter__(self) -> Self:
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)


def read(ids: Any) -> list[str]:
    """Each id as text, so that 7 and "7" are one id."""
    if type(ids) not in (list, tuple, range):
        lone = isinstance(ids, str | int | UUID | np.generic)
        ids = [ids] if lone else as_numpy(vector(ids, "ids", None)).tolist()
    if set(map(type, ids)) <= {str, int}:
        texts = list(map(str, ids))
        longest = max(map(len, texts), default=0)
        if all(texts) and longest <= LONGEST_ID and "".join(texts).isprintable():
            return texts
    return [_text(each, row) for row, each in enumerate(ids)]


def _text(value: Any, row: int) -> str:
    text = ""
    if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST_EXACT:
        text = str(int(value))
    elif isinstance(value, str | Integral | UUID) and not isinstance(value, bool):
        text = str(value)
    if not (0 < len(text) <= LONGEST_ID and text.isprintable()):
        raise InputError(
            f"the id in row {row} is {quote(value)}; it must be a whole number, or printable text "
            f"of 1 to {LONGEST_ID} characters.",
            row=row,
        )
    return text
