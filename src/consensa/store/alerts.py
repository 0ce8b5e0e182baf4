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

    def ask(self, books: Books, outbox: Outbox) -> None:
        """Ask in the log for the incidents that nobody has announced."""
        if outbox.holds("announce"):
            return
        for option, callback in self.callbacks.items():
            audiences = [option, f"log of {option}"] if callback else [f"log of {option}"]
            if books.changes > books.announced.get(audiences[0], 0):
                outbox.post("announce", audiences=audiences, option=option, last=books.changes)

    def win(self, option: str, incidents: list[dict[str, Any]]) -> None:
        for each in incidents:
            is_blend = each["member"] is None
            if is_blend == (option == "on_status") and each["time"] >= self._earliest:
                self._won.append(each)

    def deliver(self) -> None:
        with self._turn:
            while self._won:
                each = self._won.popleft()
                now = Health(*(each[name] for name in (*Health._fields, "cause", "in_use")))
                if (name := each["member"]) is None:
                    announcing._tell("the blend", now, "on_status", self.callbacks["on_status"])
                else:
                    callback = self.callbacks["on_change"]
                    announcing._tell(f"member {name!r}", now, "on_change", callback, name)
