"""Each change of status is announced by one worker."""

import threading
import time
from collections import deque
from typing import Any

from consensa.engine import announcing
from consensa.health import Health
from consensa.store.books import Books
from consensa.store.outbox import Outbox

# A new worker announces what happened this long before it began, if nobody else has.
LOOK_BACK_SECONDS = 600


class Alerts:
    """Callbacks and Python's log are separate audiences. A worker without a callback asks only for
    the second, so a script that just sends labels never takes an alert from those that have one."""

    def __init__(self) -> None:
        self.callbacks: dict[str, Any] = {"on_change": None, "on_status": None}
        self._earliest = time.time() - LOOK_BACK_SECONDS
        self._won: deque[dict[str, Any]] = deque()
        self._turn = threading.RLock()
        self._delivering = False

    def ask(self, books: Books, outbox: Outbox) -> None:
        """Ask in the log for the incidents that nobody has announced, and end a finished turn."""
        if outbox.holds("announce") or outbox.holds("delivered"):
            return
        if not self._won and any(holder == outbox.worker for holder, _ in books.turns.values()):
            outbox.post("delivered")
        for option, callback in self.callbacks.items():
            audiences = [option, f"log of {option}"] if callback else [f"log of {option}"]
            is_free = books.may_announce(audiences[0], outbox.worker, time.time())
            if is_free and books.changes > books.announced.get(audiences[0], 0):
                outbox.post("announce", audiences=audiences, option=option, last=books.changes)

    def win(self, option: str, incidents: list[dict[str, Any]]) -> None:
        for each in incidents:
            is_blend = each["member"] is None
            if is_blend == (option == "on_status") and each["time"] >= self._earliest:
                self._won.append(each)

    def deliver(self) -> None:
        """An incident stays in the queue until its callback has returned."""
        with self._turn:
            if self._delivering:  # The callback has itself called `sync` or `close`.
                return
            self._delivering = True
            try:
                while self._won:
                    self._tell(self._won[0])
                    self._won.popleft()
            finally:
                self._delivering = False

    def _tell(self, incident: dict[str, Any]) -> None:
        now = Health(*(incident[name] for name in (*Health._fields, "cause", "in_use")))
        if (name := incident["member"]) is None:
            announcing._tell("the blend", now, "on_status", self.callbacks["on_status"])
        else:
            announcing._tell(
                f"member {name!r}", now, "on_change", self.callbacks["on_change"], name
            )
