"""Call members at the same time, and abandon those that are late."""

import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from consensa.serving import waiting
from consensa.serving.one_row import PerRow
from consensa.serving.replies import ALL, Member, Reply
from consensa.serving.rows import require_rows

MOST_ABANDONED = 16  # calls to one member that still hold a thread; it gets no more until they end


class SideBySide:
    """A failed call is not repeated on fewer rows, since each call may be paid for."""

    def __init__(self, members: Mapping[str, Member], timeout: float | None) -> None:
        self.members = dict(members)
        self.timeout = timeout
        self._abandoned: dict[str, list[threading.Thread]] = {name: [] for name in members}
        self._lock = threading.Lock()

    def __call__(self, requests: Mapping[str, Any]) -> dict[str, Reply]:
        deadline = None if self.timeout is None else time.monotonic() + self.timeout
        if deadline is None and len(requests) == 1:
            return {name: self._call(name, X, None) for name, X in requests.items()}
        arrived: dict[str, Reply] = {}

        def work(name: str) -> None:
            arrived[name] = self._call(name, requests[name], deadline)

        threads = {
            name: waiting.start(partial(work, name)) for name in requests if self._free(name)
        }
        replies = {}
        for name, X in requests.items():
            if name not in threads:
                error = TimeoutError(f"{MOST_ABANDONED} earlier calls have not returned")
                replies[name] = Reply(0, calls=0, error=error)
                continue
            keeps_time = isinstance(self.members[name], PerRow)
            threads[name].join(None if keeps_time else waiting.remaining(deadline))
            replies[name] = arrived.get(name) or self._abandon(name, X, threads[name])
        return replies

    def _call(self, name: str, X: Any, deadline: float | None) -> Reply:
        member = self.members[name]
        reply = Reply(require_rows(X))
        start = time.monotonic()
        try:
            if isinstance(member, PerRow):
                reply = member.reply(X, deadline)
            else:
                reply.pieces.append((ALL, waiting.call(member, X, deadline)))
        except Exception as error:
            reply.error = error
        reply.seconds = time.monotonic() - start
        return reply

    def _free(self, name: str) -> bool:
        with self._lock:
            self._abandoned[name] = [each for each in self._abandoned[name] if each.is_alive()]
            return len(self._abandoned[name]) < MOST_ABANDONED

    def _abandon(self, name: str, X: Any, thread: threading.Thread) -> Reply:
        with self._lock:
            self._abandoned[name].append(thread)
        error = TimeoutError(f"no reply within {self.timeout} seconds")
        return Reply(require_rows(X), self.timeout or 0.0, error=error)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return SideBySide, (self.members, self.timeout)
