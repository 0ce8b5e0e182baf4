"""A hard limit on what a service spends in a calendar period."""

import logging
import math
import time
from collections.abc import Mapping
from numbers import Real
from threading import Lock
from typing import Any, NamedTuple

from consensa.errors import InputError

logger = logging.getLogger("consensa")
PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}  # in UTC
# A member's first call takes so few rows that they could cost this many times the declared price.
FIRST_CALL_MARGIN = 10


class Tally:
    """Sums of money by the name of a period, such as "2027-01-04". Sums only ever have amounts
    added, so the tallies of several processes add up."""

    def __init__(self, sums: Mapping[str, float]) -> None:
        self.sums = dict(sums)

    def total(self, period: str) -> float:
        return self.sums.get(period, 0.0)

    def add(self, periods: tuple[str, ...], amount: float) -> None:
        for period in periods:
            self.sums[period] = max(self.total(period) + amount, 0.0)


class Hold(NamedTuple):
    """Money that is set aside for a call about `rows` rows."""

    member: str
    rows: int
    amount: float
    periods: tuple[str, ...]


class Cap:
    """Money is set aside before each call, at the member's declared price or at its dearest row of
    the period if that is more. So the limit is passed only by calls that cost more than both."""

    def __init__(self, max_spend: Any, tally: Tally) -> None:
        self.limit, self.period = _read(max_spend)
        self.tally = tally
        self.holds = 0  # While there are any, their settling may still free some money.
        self._dearest: dict[str, float] = {}
        self._current = ""
        self._warned = False
        self._lock = Lock()

    def hold(self, member: str, price: float, rows: int) -> Hold | None:
        """Set money aside for as many of `rows` as it pays for, or return None if that is none."""
        names = _period_names()
        with self._lock:
            if self._current != names[self.period]:
                self._current, self._dearest, self._warned = names[self.period], {}, False
            price = max(price, self._dearest.get(member, 0.0))
            if price:
                affordable = (self.limit - self.tally.total(self._current)) / price
                if affordable < 1:
                    return None
                margin = 1 if member in self._dearest else FIRST_CALL_MARGIN
                rows = int(min(rows, max(affordable / margin, 1)))
            hold = Hold(member, rows, rows * price, tuple(names.values()))
            self.tally.add(hold.periods, hold.amount)
            self.holds += 1
            return hold

    def settle(self, hold: Hold, cost: float, dearest_row: float) -> None:
        """Replace what was set aside with what the call cost."""
        with self._lock:
            self.tally.add(hold.periods, cost - hold.amount)
            self._dearest[hold.member] = max(self._dearest.get(hold.member, 0.0), dearest_row)
            self.holds -= 1

    def refusal(self) -> InputError:
        """Why a member was not asked. It is logged once in a period."""
        message = f"max_spend of {self.limit:g} for this {self.period} is used up."
        if not self._warned:
            self._warned = True
            logger.warning(message)
        return InputError(message)

    def spent(self) -> dict[str, float]:
        """The sum for the present period of each kind, so that a restart may change the kind."""
        with self._lock:
            return {name: self.tally.total(name) for name in _period_names().values()}


def _period_names() -> dict[str, str]:
    now = time.gmtime(time.time())
    return {period: time.strftime(form, now) for period, form in PERIODS.items()}


def _read(max_spend: Any) -> tuple[float, str]:
    match max_spend:
        case (Real() as limit, str() as period) if period in PERIODS:
            if not isinstance(limit, bool) and 0 <= float(limit) < math.inf:
                return float(limit), period
    raise InputError(
        f"max_spend is {max_spend!r}; it must be an amount and a period, such as (50, 'day'). "
        f"The periods are {', '.join(PERIODS)}."
    )
