"""What a database must do to be a store. Each call is one transaction on one fit's space."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

# A store that takes longer than this over one call counts as down.
TIMEOUT_SECONDS = 3.0
# One call reads or deletes at most this many entries, so that it holds nobody up for long.
PAGE = 32
# An entry without ids is kept this long, so that a worker which is a little behind can read it.
READING_SECONDS = 60.0
# A database spends about so many bytes of its own on an entry, and on an id in its index.
ENTRY_OVERHEAD, ID_OVERHEAD = 300, 50


class StoreUnavailableError(ConnectionError):
    """The store did not answer. What was asked of it may be sent again."""


class Entry(NamedTuple):
    """One step of the log. Where there are `ids`, the body has a record of one size for each."""

    stamp: str  # This is random, and tells the entry from any other that had its place.
    header: str  # JSON
    body: bytes
    ids: str = "[]"  # JSON, with null for a row that has none
    record_size: int = 0
    expires: float = 0.0

    @classmethod
    def of(cls, kind: str, body: bytes = b"", **fields: Any) -> "Entry":
        header = json.dumps({"kind": kind, "time": time.time()} | fields)
        return cls(os.urandom(8).hex(), header, body, expires=time.time() + READING_SECONDS)

    @property
    def size(self) -> int:
        """About what it takes in a store, which holds each id twice."""
        index = 2 * len(self.ids) + ID_OVERHEAD * (self.ids.count('"') // 2)
        return ENTRY_OVERHEAD + len(self.header) + len(self.body) + index


class Position(NamedTuple):
    """An entry's place in the log, counted from 1, and its stamp."""

    place: int = 0
    stamp: str = ""


class Kept(NamedTuple):
    """A row that was served under an id."""

    header: str  # of its entry
    record: bytes
    labelled: bool


class Backend(Protocol):
    """Calls raise `StoreUnavailableError`, or `InputError` if the store is unfit for its job."""

    def append(self, entries: Sequence[Entry]) -> None:
        """Add to the log, and point each id that has no label yet to its new record."""

    def commit(self, entry: Entry, labelled: Sequence[str] = ()) -> bool:
        """Add to the log so that it survives a crash, and mark these ids as labelled. If one of
        them is labelled already, do nothing and return False."""

    def read(self, after: Position) -> list[Entry] | None:
        """The next page of entries, without ids. None if the log does not hold that position."""

    def find(self, ids: Sequence[str]) -> dict[str, Kept]:
        """The rows of those ids that are known and have not expired."""

    def save(self, position: Position, checkpoint: bytes) -> None:
        """Keep the state as of an entry that the log holds, unless a later one is kept."""

    def load(self) -> tuple[Position, bytes] | None:
        """What `save` kept."""

    def trim(self, max_bytes: int) -> bool:
        """Delete a page of the oldest entries before the checkpoint, with their ids, if they have
        expired or the space is over its size. Expired entries of other spaces go too, since those
        may have no workers left. Returns whether anything was deleted."""

    def close(self) -> None:
        """Let go of the connection. The next call opens a new one."""
