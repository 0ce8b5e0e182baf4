"""What each member has been asked, and whether its calls get through."""

import time
from dataclasses import dataclass

from consensa.serving.replies import Reply

FAILURES_TO_REST = 3  # calls in a row; the member is then left alone but for trials
LONGEST_REST = 64  # requests between two trials; the gap doubles up to this
LONGEST_REST_SECONDS = 30.0  # for a service with few requests


@dataclass
class Entry:
    calls: int = 0
    rows: int = 0
    failures: int = 0
    seconds: float = 0.0
    error: str = ""  # what its latest call raised
    streak: int = 0  # calls in a row that gave nothing
    down_since: int = 0  # the row on which that began
    _due: int = 0
    _failed_at: float = 0.0

    @property
    def resting(self) -> bool:
        return self.streak >= FAILURES_TO_REST

    def add(self, reply: Reply, request: int, row: int) -> None:
        self.calls += reply.calls
        self.rows += reply.rows
        self.failures += reply.error is not None
        self.seconds += reply.seconds
        self.error = "" if reply.error is None else reply.reason
        if not reply.failed:
            self.streak = 0
            return
        if not self.streak:
            self.down_since = row
        self.streak += 1
        self._wait(request)

    def take_trial(self, request: int) -> bool:
        """Whether this request should try a member whose last call failed. If so, others wait."""
        overdue = time.monotonic() - self._failed_at > LONGEST_REST_SECONDS
        if not self.streak or (request < self._due and not overdue):
            return False
        self._wait(request)
        return True

    def _wait(self, request: int) -> None:
        self._due = request + min(2 ** min(self.streak, 30) // 2 + 1, LONGEST_REST)
        self._failed_at = time.monotonic()
