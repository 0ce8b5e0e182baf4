"""A store in one file, for the processes of one machine.

Many ids go to SQLite as one JSON array. With a statement for each, the thread would have to win the
interpreter's lock back from predicting threads once for every id.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from consensa.errors import InputError
from consensa.store.backend import (
    PAGE,
    TIMEOUT_SECONDS,
    Entry,
    Kept,
    Position,
    StoreUnavailableError,
)

APPLICATION = 0x636E7331  # "cns1" in the file's header marks it as a store with these tables.
TABLES = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION};
CREATE TABLE IF NOT EXISTS spaces (
    space INTEGER PRIMARY KEY, name TEXT UNIQUE, last INTEGER DEFAULT 0, size INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS log (
    space INTEGER, place INTEGER, stamp TEXT, expires REAL, size INTEGER, record_size INTEGER,
    header TEXT, body BLOB, ids TEXT, PRIMARY KEY (space, place));
CREATE TABLE IF NOT EXISTS ids (
    space INTEGER, id TEXT, place INTEGER, row INTEGER, labelled INTEGER DEFAULT 0,
    PRIMARY KEY (space, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checkpoints (
    space INTEGER PRIMARY KEY, place INTEGER, stamp TEXT, body BLOB);
COMMIT;
"""
_AMONG = "space = ? AND id IN (SELECT value FROM json_each(?))"


class SQLite:
    def __init__(self, path: str, space: str) -> None:
        self._path = path
        self._name = space
        self._space = 0
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def append(self, entries: Sequence[Entry]) -> None:
        with self._transaction("IMMEDIATE") as db:
            for entry in entries:
                self._append(db, entry)

    def commit(self, entry: Entry, labelled: Sequence[str] = ()) -> bool:
        among = json.dumps(labelled)
        with self._transaction("IMMEDIATE", synchronous="FULL") as db:
            if _one(db, f"SELECT 1 FROM ids WHERE {_AMONG} AND labelled", self._space, among):
                return False
            db.execute(f"UPDATE ids SET labelled = 1 WHERE {_AMONG}", (self._space, among))
            self._append(db, entry)
        return True

    def _append(self, db: sqlite3.Connection, entry: Entry) -> None:
        space, size = self._space, entry.size
        grow = "UPDATE spaces SET last = last + 1, size = size + ? WHERE space = ? RETURNING last"
        (place,) = _one(db, grow, size, space)
        figures = space, place, entry.stamp, entry.expires, size, entry.record_size
        db.execute(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*figures, entry.header, entry.body, entry.ids),
        )
        if entry.record_size:
            db.execute(
                "INSERT INTO ids SELECT ?, value, ?, key, 0 FROM json_each(?) WHERE value NOTNULL "
                "ON CONFLICT (space, id) DO UPDATE SET place = excluded.place, row = excluded.row "
                "WHERE NOT labelled",
                (space, place, entry.ids),
            )

    def read(self, after: Position) -> list[Entry] | None:
        with self._transaction() as db:
            if not self._holds(db, after):
                return None
            page = db.execute(
                "SELECT stamp, header, body FROM log WHERE space = ? AND place > ? "
                "ORDER BY place LIMIT ?",
                (self._space, after.place, PAGE),
            )
            return [Entry(*row) for row in page]

    def _holds(self, db: sqlite3.Connection, position: Position) -> bool:
        first = "SELECT place, stamp FROM log WHERE space = ? AND place >= ? ORDER BY place LIMIT 1"
        found = _one(db, first, self._space, position.place)
        return found == position if position.place else not found or found[0] == 1

    def find(self, ids: Sequence[str]) -> dict[str, Kept]:
        with self._transaction() as db:
            (groups,) = _one(
                db,
                "SELECT json_group_array(json_array(place, row, id, labelled)) FROM ids "
                f"WHERE {_AMONG}",
                self._space,
                json.dumps(ids),
            )
            found, opened = {}, 0
            for place, row, name, labelled in sorted(json.loads(groups)):
                if place != opened:
                    one = "SELECT expires, header, record_size, body FROM log WHERE space = ? AND "
                    expires, header, size, body = _one(db, one + "place = ?", self._space, place)
                    opened = place
                if expires > time.time():
                    found[name] = Kept(header, body[row * size : (row + 1) * size], bool(labelled))
        return found

    def save(self, position: Position, checkpoint: bytes) -> None:
        with self._transaction("IMMEDIATE") as db:
            if self._holds(db, position):
                db.execute(
                    "INSERT INTO checkpoints VALUES (?, ?, ?, ?) ON CONFLICT (space) DO UPDATE "
                    "SET place = excluded.place, stamp = excluded.stamp, body = excluded.body "
                    "WHERE excluded.place > place",
                    (self._space, *position, checkpoint),
                )

    def load(self) -> tuple[Position, bytes] | None:
        with self._transaction() as db:
            kept = "SELECT place, stamp, body FROM checkpoints WHERE space = ?"
            found = _one(db, kept, self._space)
        return (Position(*found[:2]), found[2]) if found else None

    def trim(self, max_bytes: int) -> bool:
        trimmed = False
        with self._transaction("IMMEDIATE") as db:
            spaces = "SELECT space, size, place FROM spaces JOIN checkpoints USING (space)"
            for space, size, saved in db.execute(spaces).fetchall():
                oldest = "SELECT place, expires, size FROM log WHERE space = ? AND place < ? "
                page = db.execute(oldest + "ORDER BY place LIMIT ?", (space, saved, PAGE))
                last = 0
                for place, expires, own in page.fetchall():
                    if expires > time.time() and (space != self._space or size <= max_bytes):
                        break
                    last, size = place, size - own
                if last:
                    db.execute(
                        "DELETE FROM ids WHERE space = :space AND place <= :last AND id IN "
                        "(SELECT value FROM log, json_each(log.ids) "
                        "WHERE space = :space AND place <= :last)",
                        {"space": space, "last": last},
                    )
                    db.execute("DELETE FROM log WHERE space = ? AND place <= ?", (space, last))
                    db.execute("UPDATE spaces SET size = ? WHERE space = ?", (size, space))
                    trimmed = True
        return trimmed

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _transaction(
        self, mode: str = "DEFERRED", synchronous: str = "NORMAL"
    ) -> Iterator[sqlite3.Connection]:
        """A "NORMAL" commit survives the death of the process, and a "FULL" one a loss of power."""
        if not self._lock.acquire(timeout=TIMEOUT_SECONDS):
            raise StoreUnavailableError(f"The store {self._path} is unavailable: it is busy.")
        try:
            db = self._connection = self._connection or self._connect()
            with db:
                db.executescript(f"PRAGMA synchronous = {synchronous}; BEGIN {mode}")
                yield db
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from error
            message = f"The store {self._path} is unavailable: {error}."
            raise StoreUnavailableError(message) from error
        finally:
            self._lock.release()

    def _connect(self) -> sqlite3.Connection:
        folder = os.path.dirname(self._path)
        if os.path.isdir(self._path) or not os.access(folder, os.W_OK):
            raise InputError(f"The store {self._path} must be a file in a folder that is writable.")
        db = sqlite3.connect(
            self._path, timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            marks = "SELECT application_id, (SELECT count(*) FROM sqlite_master) "
            application, tables = _one(db, marks + "FROM pragma_application_id")
            if application != APPLICATION and tables:
                raise self._foreign()
            _enter_wal(db)
            db.executescript(TABLES)
            db.execute("INSERT OR IGNORE INTO spaces (name) VALUES (?)", (self._name,))
            (self._space,) = _one(db, "SELECT space FROM spaces WHERE name = ?", self._name)
        except BaseException:
            db.close()
            raise
        return db

    def _foreign(self) -> InputError:
        return InputError(f"{self._path} holds something other than a store; choose another file.")


def _enter_wal(db: sqlite3.Connection) -> None:
    """Workers that start together on a new file collide here, where SQLite does not wait."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            _one(db, "PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _one(db: sqlite3.Connection, statement: str, *values: Any) -> Any:
    """The first row, or None."""
    return next(iter(db.execute(statement, values).fetchall()), None)
