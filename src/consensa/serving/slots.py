"""Limit how many calls to one member run at once, without waiting for ever on those that hang."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

# Each hung call holds a thread, which Python cannot end. This many are borne, and for a member with
# a limit, this many for each of its slots besides: enough to find it down and to try it again.
MOST_HUNG = 16
HUNG_FOR_EACH_SLOT = 4
FORGET_SECONDS = 600.0  # A call that hangs for good must not bar its member for good.
RECHECK_SECONDS = 0.05  # Nothing signals that a lease has expired, so those who wait look again.


class Slots:
    """A semaphore that serves in order of arrival, and whose slots are leases: a call that has run
    for longer than its timeout is *hung*, and no longer counts against `limit`."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self._expiries: dict[object, float] = {}
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def take(self, timeout: float | None, wanted: Callable[[], bool]) -> object | None:
        """Wait for a slot, or return None once it is no longer `wanted`."""
        slot = object()
        with self._changed:
            self._queue.append(slot)
            try:
                while wanted():
                    if self._queue[0] is slot and self._has_room():
                        self._expiries[slot] = time.monotonic() + (timeout or math.inf)
                        return slot
                    self._changed.wait(RECHECK_SECONDS)
                return None
            finally:
                self._queue.remove(slot)
                self._changed.notify_all()

    def release(self, slot: object) -> None:
        with self._changed:
            del self._expiries[slot]
            self._changed.notify_all()

    def _has_room(self) -> bool:
        now = time.monotonic()
        overdue = [now - expiry for expiry in self._expiries.values() if expiry <= now]
        hung = sum(seconds < FORGET_SECONDS for seconds in overdue)
        if hung >= MOST_HUNG + HUNG_FOR_EACH_SLOT * (self.limit or 0):
            raise TimeoutError(f"{hung} earlier calls have not returned")
        return self.limit is None or len(self._expiries) - len(overdue) < self.limit
