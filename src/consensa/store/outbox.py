"""What a worker has to tell the store, until it has read that back from the log."""

import json
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from consensa.engine.announcing import logger
from consensa.panel import Panel
from consensa.panel.gather import Row
from consensa.store import records
from consensa.store.backend import Entry
from consensa.store.records import Form, Forms

# While the store is down or behind, a worker holds this much for it. Later rows are not kept.
BUFFER_BYTES = 256 * 2**20
# An entry holds at most so many rows and about so many bytes, since a label may need one row of it.
ENTRY_ROWS, ENTRY_BYTES = 2_000, 2**18
SINGLE_BYTES = 500  # Python takes about this much for a call of one row, until it is in an entry.


class Letter(NamedTuple):
    """A worker numbers its entries, so one that is sent twice is applied once."""

    number: int
    kind: str
    rows: int
    size: int
    entry: Entry


class Outbox:
    """`lock` guards all of it, and is never held while the store is called."""

    def __init__(self, forms: Forms, retain: float, settings: dict[str, Any]) -> None:
        self.lock = threading.RLock()
        self.worker = uuid.uuid4().hex[:16]
        self.letters: deque[Letter] = deque()
        self.sent = 0  # the number of the last letter that the store has taken
        self.dropped = 0
        self._forms = forms
        self._retain = retain
        self._settings = settings
        # Each call's rows, as records or as a panel of one row, their members, and their ids.
        self._calls: list[tuple[Any, tuple[str, ...], list[str] | None]] = []
        self._counts: Counter[str] = Counter()
        self._number = 0
        self._call_bytes = self._letter_bytes = 0
        self._full = False

    def add(self, panel: Panel, asked: Any, fair: Any, ids: list[str] | None) -> None:
        """Take rows that were just predicted. The caller holds the lock."""
        if self._call_bytes + self._letter_bytes > BUFFER_BYTES:
            return self._drop(panel.length)
        self._full = False
        is_single = type(panel.pieces[0]) is Row and panel.unreadable is None
        rows: Any = panel  # Nobody else holds a `Row`, so it can wait to be encoded with others.
        if is_single and asked is None and fair is None and panel.codebook is None:
            self._call_bytes += SINGLE_BYTES + panel.pieces[0][0].nbytes
        else:
            rows = self._forms.encode(panel, asked, fair, for_labels=ids is not None)
            self._call_bytes += SINGLE_BYTES + rows.nbytes
        self._calls.append((rows, panel.members, ids and ids.copy()))

    def _drop(self, rows: int) -> None:
        if not self._full:
            logger.warning("the store is too far behind: new rows are predicted, but not kept")
        self._full = True
        self.dropped += rows
        self._counts["dropped"] += rows

    def count(self, amounts: Mapping[str, float]) -> None:
        with self.lock:
            self._counts.update(amounts)

    def post(self, kind: str, body: bytes = b"", **fields: Any) -> None:
        with self.lock:
            self._enclose(kind, 0, self._entry(kind, body, fields))

    def holds(self, kind: str) -> bool:
        with self.lock:
            return any(letter.kind == kind for letter in self.letters)

    def seal(self, with_counts: bool = False) -> list[Letter]:
        """Turn the latest calls into entries. Returns all that are not confirmed yet."""
        with self.lock:
            calls, self._calls, self._call_bytes = self._calls, [], 0
            for members, group in groupby(calls, lambda call: call[1]):
                self._seal_rows(self._forms.of(members), list(group))
            # Counts go on adding up in place while the store is down.
            if self._counts and (with_counts or all(x.kind != "counts" for x in self.unsent())):
                self.post("counts", amounts=self._counts)
                self._counts = Counter()
            return list(self.letters)

    def _seal_rows(self, form: Form, calls: list[Any]) -> None:
        kept = np.concatenate(
            list(_encoded(self._forms, [call[0] for call in calls])), dtype=form.dtype
        )
        ids = [each for rows, _, own in calls for each in own or [None] * len(rows)]
        step = min(max(ENTRY_BYTES // kept.itemsize, 1), ENTRY_ROWS)
        for start in range(0, len(kept), step):
            part, names = kept[start : start + step], ids[start : start + step]
            entry = self._entry("rows", part.tobytes(), {"form": form, "settings": self._settings})
            if any(names):
                entry = entry._replace(
                    ids=json.dumps(names, separators=(",", ":")),
                    record_size=kept.itemsize,
                    expires=time.time() + self._retain,
                )
            self._enclose("rows", len(part), entry)

    def _entry(self, kind: str, body: bytes, fields: dict[str, Any]) -> Entry:
        self._number += 1
        return Entry.of(kind, body, worker=self.worker, number=self._number, **fields)

    def _enclose(self, kind: str, rows: int, entry: Entry) -> None:
        self.letters.append(Letter(self._number, kind, rows, entry.size, entry))
        self._letter_bytes += self.letters[-1].size

    def unsent(self) -> list[Letter]:
        with self.lock:
            return [letter for letter in self.letters if letter.number > self.sent]

    def waiting(self) -> int:
        """The rows that the store has not taken yet."""
        with self.lock:
            return sum(len(call[0]) for call in self._calls) + sum(x.rows for x in self.unsent())

    def confirm(self, number: int) -> None:
        with self.lock:
            while self.letters and self.letters[0].number <= number:
                self._letter_bytes -= self.letters.popleft().size


def _encoded(forms: Forms, calls: list[Any]) -> Iterator[np.ndarray]:
    def likeness(rows: Any) -> Any:
        return (rows.forms.tobytes(), id(rows.calibration)) if type(rows) is Panel else None

    for alike, group in groupby(calls, likeness):
        run = list(group)
        yield from run if alike is None else [forms.encode(records.joined(run))]
