"""`max_spend` over several workers, none of which waits on the store.

A worker spends only money that it has reserved in the log ahead of time, and reservations never
pass the limit (O'Neil, "The escrow transactional method").
"""

import time
from threading import Lock
from typing import Any

from consensa.errors import InputError
from consensa.serving.cap import PERIODS, Cap, Hold, Tally
from consensa.store.books import Books
from consensa.store.outbox import Outbox

# A worker holds this share of its own and the unreserved money. With more it could serve larger
# batches and longer outages, but more would be lost for the period if it were killed.
SHARE = 0.25
# It reserves anew when it holds this many times less than it should, and returns money likewise.
SLACK = 1.5
PEAK_SECONDS = 60  # If its busiest moment of so many seconds needed more, it holds that instead.
DUST = 1e-9  # So small a share of the limit is an error of rounding.
AHEAD_SECONDS = 60  # Money for the next period is reserved this long before that begins.


class Unreserved(Tally):
    """To one worker, all that it has not reserved is as good as spent."""

    def __init__(self, limit: float) -> None:
        super().__init__({})
        self.limit = limit

    def total(self, period: str) -> float:
        return self.sums.get(period, self.limit)


class Allowance(Cap):
    def __init__(self, max_spend: Any, row_cost: float) -> None:
        """`row_cost` is the declared price of asking everyone about one row."""
        super().__init__(max_spend, Tally({}))
        self._row_cost = row_cost
        self._reserved: dict[str, float] = {}
        self.restart()

    def restart(self) -> None:
        """Hold nothing, as a forked process must, since its parent still holds the money."""
        self.tally, self.holds, self._lock = Unreserved(self.limit), 0, Lock()
        self._asked = 0.0  # since the last `balance`, whether it was granted or not
        self._peak, self._peak_ends = 0.0, 0.0

    def hold(self, member: str, price: float, rows: int) -> Hold | None:
        hold = super().hold(member, price, rows)
        dearest = max(price, self._dearest.get(member, 0.0))
        self._asked += rows * dearest if hold is None else hold.amount
        return hold

    def refusal(self) -> InputError:
        if self.limit - self._reserved.get(self._current, 0.0) <= DUST * self.limit:
            return super().refusal()
        return InputError("this worker has used up its part of max_spend, until it reserves more.")

    def spent(self) -> dict[str, float]:
        return dict(self._reserved)

    def balance(self, books: Books, outbox: Outbox, leaving: bool) -> None:
        """Ask for money, return some, or own up to calls that cost more than was held."""
        self._reserved = dict(books.reserved)
        if outbox.holds("reserve"):
            return
        now, dust = time.time(), DUST * self.limit
        moments = map(time.gmtime, (now, now + AHEAD_SECONDS))
        with self._lock:
            if self._asked > self._peak or now > self._peak_ends:
                self._peak, self._peak_ends = self._asked, now + PEAK_SECONDS
            self._asked, needed = 0.0, SLACK * max(self._peak, self._row_cost)
            for period in {time.strftime(PERIODS[self.period], moment) for moment in moments}:
                own = self.limit - self.tally.total(period)
                free = max(self.limit - books.reserved.get(period, 0.0), 0.0)
                due = 0.0 if leaving else max(SHARE * (own + free), needed)
                if own < -dust or own > SLACK * due + dust:
                    change = -own if own < 0 else due - own
                    self.tally.add((period,), -change)
                    outbox.post("reserve", period=period, amount=change, limit=None)
                elif not leaving and own * SLACK < due and free > dust:
                    outbox.post("reserve", period=period, amount=due - own, limit=self.limit)

    def grant(self, period: str, amount: float) -> None:
        with self._lock:
            self.tally.add((period,), -amount)
