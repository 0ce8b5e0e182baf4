"""What each member has been asked, and what it cost."""

from collections import Counter, defaultdict
from threading import Lock
from typing import Any

from consensa.serving.replies import Outcome

FIGURES = {"calls": int, "rows": int, "failures": int, "time": float, "cost": float, "late": int}


class Ledger:
    """Every figure is a sum over calls, so the ledgers of several processes add up."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._lock = Lock()

    def record(self, member: str, outcome: Outcome) -> None:
        figures = {
            "calls": outcome.calls,
            "rows": outcome.rows,
            "failures": outcome.error is not None and not outcome.excused,
            "time": outcome.seconds,
            "cost": outcome.cost,
            "late": len(outcome.late) if outcome.error is not None else 0,
        }
        self.add(member, figures)

    def add(self, member: str, figures: dict[str, Any]) -> None:
        with self._lock:
            self._sums[member].update(figures)

    def totals(self, member: str) -> dict[str, float]:
        with self._lock:
            return {name: kind(self._sums[member][name]) for name, kind in FIGURES.items()}
