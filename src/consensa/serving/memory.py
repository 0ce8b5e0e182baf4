"""The answers about recent rows, kept until their labels come."""

import copy
import hashlib
import json
from threading import Lock
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from consensa.serving.rows import items
from consensa.serving.sheet import Sheet

# Labels may come long after their rows. These limits keep the wait to 160 MB of memory.
MOST_ROWS = 100_000
MOST_VALUES = 20_000_000
_CONTENTS = "capacity", "_values", "_asked", "_digests", "_keys", "_slots", "_count"


class Memory:
    """Rows are known by a digest of their content. Where a row came twice, the later one counts."""

    def __init__(self, members: int, width: int, open_ended: bool = False) -> None:
        self.capacity = min(MOST_ROWS, max(MOST_VALUES // (members * width), 1))
        self._values = np.empty((0, members, width))
        self._asked = np.empty((0, members), bool)
        self._digests = np.empty((0, width if open_ended else 0), np.int64)  # of a codebook
        self._keys: list[bytes] = []  # by slot
        self._slots: dict[bytes, int] = {}
        self._count = 0
        self._lock = Lock()

    def contents(self) -> dict[str, Any]:
        with self._lock:
            return {name: copy.copy(vars(self)[name]) for name in _CONTENTS}

    def restore(self, contents: dict[str, Any]) -> None:
        self._digests = np.empty((len(contents["_keys"]), 0), np.int64)  # Release 0.2.0 had none.
        vars(self).update({name: contents[name] for name in _CONTENTS if name in contents})

    def add_member(self) -> None:
        """It was asked about none of the rows so far."""
        with self._lock:
            self._values = np.pad(self._values, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
            self._asked = np.pad(self._asked, [(0, 0), (0, 1)])

    def forget_member(self, member: int) -> None:
        """Late labels must not judge a retrained member by the answers of its old model."""
        with self._lock:
            self._values[:, member], self._asked[:, member] = np.nan, False

    def add(self, sheet: Sheet) -> None:
        keys = enumerate(map(_key, items(sheet.X)))
        known = [(row, key) for row, key in keys if key is not None][-self.capacity :]
        with self._lock:
            self._store(known, sheet)

    def _store(self, known: list[tuple[int, bytes]], sheet: Sheet) -> None:
        slots = (self._count + np.arange(len(known))) % self.capacity
        self._count += len(known)
        if len(self._values) < min(self._count, self.capacity):
            room = min(2 * self._count, self.capacity) - len(self._values)
            self._values = np.pad(self._values, [(0, room), (0, 0), (0, 0)])
            self._asked = np.pad(self._asked, [(0, room), (0, 0)])
            self._digests = np.pad(self._digests, [(0, room), (0, 0)])
            self._keys += [b""] * room
        rows = [row for row, _ in known]
        self._values[slots] = sheet.values[rows]
        self._asked[slots] = sheet.asked.T[rows]
        if sheet.codebook is not None:
            self._digests[slots] = sheet.codebook.digests[rows]
        for slot, (_, key) in zip(slots.tolist(), known, strict=True):
            if self._slots.get(self._keys[slot]) == slot:
                del self._slots[self._keys[slot]]
            self._keys[slot] = key
            self._slots[key] = slot

    def recall(self, sheet: Sheet) -> np.ndarray:
        """Fill in the rows that are remembered, and return which they are."""
        keys = [_key(item) or b"" for item in items(sheet.X)]
        with self._lock:
            slots = np.array([self._slots.get(key, -1) for key in keys])
            found = slots >= 0
            sheet.values[found] = self._values[slots[found]]
            sheet.asked.T[found] = self._asked[slots[found]]
            if sheet.codebook is not None:
                sheet.codebook.digests[found] = self._digests[slots[found]]
        return found


def _key(item: Any) -> bytes | None:
    """None for a row that holds something that cannot be pickled."""
    if sparse.issparse(item):
        item = np.r_[item.indices, item.data]
    if isinstance(item, np.ndarray) and item.dtype != object:
        content = item.tobytes()
    else:
        try:
            content = json.dumps(item, default=_plain, sort_keys=True).encode()
        except Exception:  # pickling raises whatever an object's own methods do
            return None
    return hashlib.blake2b(content, digest_size=16).digest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.dtype == object):
        return value.tolist()
    return joblib.hash(value)
