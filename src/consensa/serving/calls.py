"""One call to one member: worker threads take its rows in order, until it is closed."""

import asyncio
import inspect
import time
from collections.abc import Awaitable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn

from consensa.serving import waiting
from consensa.serving.cap import Cap, Hold
from consensa.serving.replies import ALL, Member, Outcome, align, unwrap
from consensa.serving.rows import items, require_rows, take
from consensa.serving.slots import Slots

HOLD_RECHECK_SECONDS = 0.01  # Near the cap, a call waits for others to settle what they set aside.
# A member may call a `per_row` function or another service, whose calls must end with its own.
_enclosing: ContextVar["Call | None"] = ContextVar("consensa_call", default=None)


@dataclass
class Endpoint:
    """How a member is called. One whose slots have a limit takes a row at a time."""

    name: str
    function: Member
    slots: Slots
    price: float = 0.0


class Call:
    """A row is charged from the moment that a worker takes it, and none is taken after `close`.

    A function of a batch has one worker, which takes all rows at once unless the cap grants fewer.
    A failed piece is not repeated on fewer rows, since each try may be paid for.
    """

    def __init__(
        self,
        member: Endpoint,
        X: Any,
        request: waiting.Request,
        timeout: float | None = None,
        cap: Cap | None = None,
    ) -> None:
        self.member = member
        self.X = X
        self.request = request
        self.timeout = timeout
        self.cap = cap
        self.length = require_rows(X)
        self.workers = 0
        self._items = None if member.slots.limit is None else items(X)
        self._taken = 0
        self._cost = 0.0
        self._running: dict[range, Hold | None] = {}
        self._outputs: dict[range, Any] = {}
        self._futures: set[Future[Any]] = set()
        self._error: Exception | None = None
        self._capped = False
        self._closed = False
        self._enclosing = _enclosing.get()
        self._began = self._ended = time.monotonic()

    def start(self) -> None:
        self.workers = min(self.member.slots.limit or 1, self.length)
        for _ in range(self.workers):
            waiting.start(self._work)

    def close(self) -> Outcome:
        """Abandon what is still running, which is charged the declared price."""
        with self.request.changed:
            self._closed = True
            late = [row for rows in self._running for row in rows]
            if self.workers and not self._capped:
                late += range(self._taken, self.length)
            for rows in list(self._running):
                self._settle(rows, np.nan)
            for future in list(self._futures):
                future.cancel()
            ended = time.monotonic() if self.workers else self._ended
        outcome = Outcome(self._taken, ended - self._began, int(self._taken > 0), self._pieces())
        outcome.cost = self._cost
        outcome.late = np.array(late, np.intp)
        outcome.error = self._error
        if self._error is None:
            outcome.excused = self.request.stopped or not self._taken or not late
            if late and not self.request.stopped:
                outcome.error = TimeoutError(
                    f"{len(late):,} of {self.length:,} rows had no reply in {self.timeout} seconds"
                )
            elif self._capped and self.cap is not None:
                outcome.error = self.cap.refusal()
        return outcome

    def _pieces(self) -> list[tuple[Any, Any]]:
        if self._items is not None and self._outputs:
            return [(ALL, [self._outputs.get(range(k, k + 1)) for k in range(self.length)])]
        return [
            (ALL if len(rows) == self.length else np.array(rows), output)
            for rows, output in self._outputs.items()
        ]

    def _wanted(self) -> bool:
        return not (self._is_over() or self._capped) and self._taken < self.length

    def _is_over(self) -> bool:
        outer = self._enclosing
        return self._closed or self.request.stopped or (outer is not None and outer._is_over())

    def _work(self) -> None:
        _enclosing.set(self)
        slots = self.member.slots
        try:
            while (slot := slots.take(self.timeout, self._wanted)) is not None:
                try:
                    if rows := self._take_rows():
                        self._ask(rows)
                finally:
                    slots.release(slot)
        except Exception as error:
            self._error = self._error or error
        finally:
            with self.request.changed:
                self.workers -= 1
                self._ended = time.monotonic()
                self.request.changed.notify_all()

    def _take_rows(self) -> range | None:
        with self.request.changed:
            while self._wanted():
                count = self.length - self._taken if self._items is None else 1
                hold = None
                if self.cap is not None:
                    may_free_money = self.cap.holds > 0
                    hold = self.cap.hold(self.member.name, self.member.price, count)
                    if hold is None:
                        if may_free_money or self.cap.holds:
                            self.request.changed.wait(HOLD_RECHECK_SECONDS)
                        else:
                            self._capped = True
                        continue
                    count = hold.rows
                rows = range(self._taken, self._taken + count)
                self._taken = rows.stop
                self._running[rows] = hold
                return rows
        return None

    def _ask(self, rows: range) -> None:
        costs: np.ndarray | float = np.nan
        output = failure = None
        try:
            if self._items is not None:
                X = self._items[rows.start]
            else:
                X = self.X if len(rows) == self.length else take(self.X, np.array(rows))
            returned = self.member.function(X)
            if inspect.isawaitable(returned):
                returned = self._await(returned)
            output, costs = unwrap(returned, len(rows), self.member.name)
            output = align(output, X)
        except Exception as error:
            failure = error
        except BaseException as error:  # Raised in the caller's thread, it would end the program.
            failure = RuntimeError(f"the member ended with {error!r}")
        with self.request.changed:
            if not self._closed:
                self._settle(rows, costs)
                self._error = self._error or failure
                if failure is None:
                    self._outputs[rows] = output

    def _settle(self, rows: range, costs: np.ndarray | float) -> None:
        charged = np.broadcast_to(np.where(np.isnan(costs), self.member.price, costs), len(rows))
        cost = float(charged.sum())
        self._cost += cost
        hold = self._running.pop(rows)
        if self.cap is not None and hold is not None:
            self.cap.settle(hold, cost, float(charged.max()))

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        configuration = sklearn.get_config()

        async def run() -> Any:
            if self.request.loop is None:
                sklearn.set_config(**configuration)
            try:
                return await awaitable
            except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these end the loop.
                if self.request.loop is not None and isinstance(error, KeyboardInterrupt):
                    raise  # On the caller's loop it is the user's Ctrl-C.
                raise RuntimeError(f"the member ended with {error!r}") from error

        # A service that is connected anew to the same functions finds their loops again.
        owner = self.member.name, getattr(self.member.function, "__qualname__", None)
        future = asyncio.run_coroutine_threadsafe(
            run(), self.request.loop or waiting.own_loop(owner)
        )
        with self.request.changed:
            self._futures.add(future)
            if self._closed:
                future.cancel()
        try:
            return future.result()
        finally:
            self._futures.discard(future)
