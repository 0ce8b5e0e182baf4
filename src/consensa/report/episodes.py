"""Spells in which a member was not healthy."""

import heapq
from dataclasses import dataclass, replace

from consensa.health import STATUSES, Log

# Only so many of the longest episodes are kept, so that a long stream cannot swell the page.
MOST_KEPT = 200


@dataclass(frozen=True)
class Episode:
    member: int
    start: int  # the row on which it was flagged
    stop: int  # the first row on which it was healthy again, or the end of the rows
    status: str  # the worst that it reached
    reason: str


class Episodes:
    """Keeps the longest, so that a flickering member cannot crowd out a lasting fault."""

    def __init__(self, first_row: int, rows: int) -> None:
        self._first_row, self._rows = first_row, rows
        self._open: dict[int, Episode] = {}
        self._closed: list[Episode] = []
        self.count = 0

    def add(self, log: Log) -> None:
        for stream_row, changes in log:
            row = stream_row - self._first_row
            for member, (status, reason, _) in changes.items():
                episode = self._open.get(member)
                if status == "healthy":
                    if episode:
                        self._closed.append(replace(self._open.pop(member), stop=row))
                elif episode is None:
                    self._open[member] = Episode(member, row, self._rows, status, reason)
                    self.count += 1
                elif STATUSES.index(status) >= STATUSES.index(episode.status):
                    self._open[member] = replace(episode, status=status, reason=reason)
        if len(self._closed) > 2 * MOST_KEPT:
            self._closed = _longest(self._closed)

    def longest(self) -> list[Episode]:
        return _longest([*self._closed, *self._open.values()])


def _longest(episodes: list[Episode]) -> list[Episode]:
    return heapq.nlargest(MOST_KEPT, episodes, key=lambda episode: episode.stop - episode.start)
