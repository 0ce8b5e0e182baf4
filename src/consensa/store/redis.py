"""A store on a Redis or Valkey server, for several machines. `redis.lua` has the transactions."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from consensa.errors import InputError
from consensa.store.backend import (
    PAGE,
    TIMEOUT_SECONDS,
    Entry,
    Kept,
    Position,
    StoreUnavailableError,
)

SCRIPT = resources.files(__package__).joinpath("redis.lua").read_text(encoding="utf-8")


class Redis:
    def __init__(self, url: str, name: str, space: str) -> None:
        self._name = name
        self._space = space
        self._checked = False
        try:
            self._client: Any = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),  # An action must not be applied twice.
            )
            self._client.connection_pool.make_connection()
        except (ValueError, TypeError):
            raise InputError(f"The URL of the store {name} has an option that is wrong.") from None
        self._client.connection_pool.reset()
        self._script = self._client.register_script(SCRIPT)

    def append(self, entries: Sequence[Entry]) -> None:
        self._call("append", *(field for entry in entries for field in (*entry, entry.size)))

    def commit(self, entry: Entry, labelled: Sequence[str] = ()) -> bool:
        done = bool(self._call("commit", json.dumps(labelled), *entry, entry.size))
        with self._reaching():
            self._await_file()
        return done

    def _await_file(self) -> None:
        """With `appendfsync everysec` and a slow disk, a server replies before it has written. It
        writes its whole buffer at once, so any write from now on includes ours."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        first = now = self._check()
        while now["aof_buffer_length"] and now["aof_current_size"] == first["aof_current_size"]:
            if time.monotonic() > deadline:
                raise redis.TimeoutError("its append-only file is not being written")
            time.sleep(0.005)
            now = self._check()

    def read(self, after: Position) -> list[Entry] | None:
        page = self._call("read", *after, PAGE)
        if page == 0:
            return None
        return [Entry(stamp.decode(), header.decode(), body) for stamp, header, body in page]

    def find(self, ids: Sequence[str]) -> dict[str, Kept]:
        headers, rows = self._call("find", json.dumps(ids), time.time())
        headers = [header.decode() for header in headers]
        return {ids[i]: Kept(headers[k], record, bool(done)) for i, k, record, done in rows}

    def save(self, position: Position, checkpoint: bytes) -> None:
        self._call("save", *position, checkpoint)

    def load(self) -> tuple[Position, bytes] | None:
        found = self._call("load")
        return (Position(int(found[0]), found[1].decode()), found[2]) if found else None

    def trim(self, max_bytes: int) -> bool:
        return bool(self._call("trim", max_bytes, time.time(), PAGE))

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _call(self, name: str, *values: Any) -> Any:
        with self._reaching():
            if not self._checked:
                self._check()
            return self._script(args=[name, self._space, *values])

    def _check(self) -> dict[str, Any]:
        """Refuse a server that would lose what it has acknowledged. Returns its figures."""
        self._checked = False
        info = self._client.info()
        if not info.get("aof_enabled"):
            raise InputError(
                f"The store {self._name} has no append-only file, so a crash would lose labels "
                "and actions. Start the server with `--appendonly yes`."
            )
        if info.get("maxmemory") and info["maxmemory_policy"].startswith("allkeys"):
            raise InputError(
                f"The store {self._name} evicts keys when it is full. Start the server with "
                "`--maxmemory-policy noeviction`."
            )
        self._checked = True
        return info

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
            raise InputError(f"The store {self._name} refuses this user or password.") from None
        except redis.RedisError as error:
            self._checked = False  # It may come back with other settings.
            message = f"The store {self._name} is unavailable: {str(error).rstrip('.')}."
            raise StoreUnavailableError(message) from None
