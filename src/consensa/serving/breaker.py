"""Leave a member alone while its calls fail (Nygard's circuit breaker, in "Release It!")."""

import time
from dataclasses import dataclass

from consensa.serving.replies import Outcome

FAILURES_TO_OPEN = 3  # One or two failed calls in a row are common on any network.
# The gap between retries doubles up to this many requests, so an outage costs few calls. A service
# with few requests retries by the clock instead.
LONGEST_GAP = 64
LONGEST_GAP_SECONDS = 30.0


@dataclass
class Breaker:
    error: str = ""  # what the latest call raised
    streak: int = 0  # calls in a row that gave nothing
    down_since: int = 0  # the row on which that began
    _due: int = 0
    _failed_at: float = 0.0

    @property
    def is_open(self) -> bool:
        return self.streak >= FAILURES_TO_OPEN

    def add(self, outcome: Outcome, request: int, row: int) -> None:
        if outcome.excused and outcome.failed:
            return
        self.error = "" if outcome.error is None or outcome.excused else outcome.reason
        if not outcome.failed:
            self.streak = 0
            return
        if not self.streak:
            self.down_since = row
        self.streak += 1
        self._wait(request)

    def take_retry(self, request: int) -> bool:
        """Whether this request should try a member whose last call failed. If so, others wait."""
        overdue = time.monotonic() - self._failed_at > LONGEST_GAP_SECONDS
        if not self.streak or (request < self._due and not overdue):
            return False
        self._wait(request)
        return True

    def _wait(self, request: int) -> None:
        self._due = request + min(2 ** min(self.streak, LONGEST_GAP) // 2 + 1, LONGEST_GAP)
        self._failed_at = time.monotonic()
