"""What workers agree on besides the blend's own state. It is all plain, and is saved as JSON."""

from dataclasses import dataclass, field
from typing import Any

# A page shows about so many points. When there are more, every second one goes.
POINTS = 240
LEAST_POINT_SECONDS = 1.0  # Estimating losses takes milliseconds, so it is not done more often.
INCIDENTS = 500  # This is far more than can happen between a change and its alert.
# Alerts come in order, since a worker waits until another has delivered its own. One that takes
# longer than this may have been killed.
TURN_SECONDS = 10.0
WORKERS = 2_000  # The numbers of the workers that were heard from last are kept.
PERIODS = 8  # Only the present period and the next can be spent in, of each of four kinds.


@dataclass
class Books:
    seeded: bool = False  # whether the log has given the state to start from
    versions: dict[str, int] = field(default_factory=dict)  # how often a member was retrained
    resets: dict[str, int] = field(default_factory=dict)  # and how often it was reset
    settings: dict[str, Any] = field(default_factory=dict)  # of the worker that served last
    numbers: dict[str, int] = field(default_factory=dict)  # of each worker's last entry
    counts: dict[str, float] = field(default_factory=dict)
    reserved: dict[str, float] = field(default_factory=dict)  # of `max_spend`, by period
    incidents: list[dict[str, Any]] = field(default_factory=list)
    changes: int = 0  # the number of the last incident
    announced: dict[str, int] = field(default_factory=dict)  # up to which number, by audience
    # The worker whose turn it is to announce to each audience, and since when.
    turns: dict[str, list[Any]] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    checkpoints: int = 0
    checkpoint_time: float = 0.0
    verdicts: str = ""  # a digest of all statuses at the last checkpoint
    unsaved_bytes: int = 0

    def is_new(self, worker: str, number: int) -> bool:
        """Note a worker's entry, and say whether this is its first time in the log."""
        last = self.numbers.get(worker, 0)
        _put_last(self.numbers, worker, max(last, number), WORKERS)
        return number > last

    def count(self, amounts: dict[str, float]) -> None:
        sums = {name: self.counts.get(name, 0) + amount for name, amount in amounts.items()}
        self.counts = self.counts | sums

    def reserve(self, period: str, amount: float, limit: float | None) -> float:
        """Grant as much as the limit leaves. Without one, the amount is simply entered."""
        total = self.reserved.get(period, 0.0)
        if limit is not None:
            amount = max(min(amount, limit - total), 0.0)
        _put_last(self.reserved, period, total + amount, PERIODS)
        return amount

    def add_incident(self, incident: dict[str, Any]) -> None:
        self.changes += 1
        self.incidents = [*self.incidents[1 - INCIDENTS :], incident | {"number": self.changes}]

    def may_announce(self, audience: str, worker: str, time: float) -> bool:
        holder, since = self.turns.get(audience, (worker, time))
        return holder == worker or time > since + TURN_SECONDS

    def wants_point(self, time: float) -> bool:
        return not self.history or time >= self.history[-1]["time"] + LEAST_POINT_SECONDS

    def add_point(self, point: dict[str, Any]) -> None:
        """The older half is thinned, so the past stays in view at a coarser grain."""
        points = [*self.history, point]
        if len(points) > POINTS:
            points = points[: POINTS // 2 : 2] + points[POINTS // 2 :]
        self.history = points


def _put_last(table: dict[str, Any], key: str, value: Any, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
