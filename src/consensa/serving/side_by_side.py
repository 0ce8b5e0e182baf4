"""Call members at the same time, and abandon those that are late."""

import asyncio
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

from consensa.errors import InputError
from consensa.live import Live
from consensa.serving.calls import Call, Endpoint
from consensa.serving.cap import Cap, Tally
from consensa.serving.replies import Member, Outcome
from consensa.serving.rows import require_rows
from consensa.serving.slots import Slots
from consensa.serving.waiting import Request


class SideBySide:
    """The `Caller` of `connect`."""

    def __init__(
        self, members: Mapping[str, Member], timeout: float | None = None, cap: Cap | None = None
    ) -> None:
        self.timeout = timeout
        self.cap = cap
        self.members: dict[str, Member] = {}
        self.endpoints: dict[str, Endpoint] = {}
        for name, member in members.items():
            self.add(name, member, 0.0)

    @classmethod
    def of(
        cls, stream: Live, members: Mapping[str, Member], timeout: float | None, max_spend: Any
    ) -> Self:
        """For a stream's members, at their prices, going on from what it has spent."""
        model = stream.model
        cap = None if max_spend is None else Cap(max_spend, Tally(stream.state.spent))
        if cap is not None and model.plans is None:
            raise InputError(
                "max_spend needs each member's cost; fit with costs={name: cost, ...}."
            )
        caller = cls({}, timeout, cap)
        prices = [0.0] * model.fitted if model.plans is None else model.plans.costs.tolist()
        for name, price in zip(model.members, [*prices, *model.added], strict=True):
            caller.add(name, members[name], price)
        return caller

    def add(self, name: str, member: Member, price: float) -> None:
        self.members[name] = member
        if isinstance(member, PerRow):
            self.endpoints[name] = Endpoint(name, member.function, member.slots, price)
        else:
            self.endpoints[name] = Endpoint(name, member, Slots(None), price)

    def __call__(
        self, rows: Mapping[str, Any], request: Request, outcomes: dict[str, Outcome]
    ) -> None:
        calls = {
            name: Call(self.endpoints[name], X, request, self.timeout, self.cap)
            for name, X in rows.items()
        }

        def over() -> bool:
            return request.stopped or not any(call.workers for call in calls.values())

        try:
            for call in calls.values():
                call.start()
            with request.changed:
                request.changed.wait_for(over, self.timeout)
        except BaseException:  # such as Ctrl-C
            request.stop()
            raise
        finally:
            outcomes.update((name, call.close()) for name, call in calls.items())
        if request.stopped:
            raise asyncio.CancelledError


def per_row(function: Callable[[Any], Any], concurrency: int = 8) -> "PerRow":
    """Wrap a plain or `async` function of one row, such as a request to a service, for `connect`.

    It gets an element of a list, a row of an array, or a frame's row as a dict, and may return a
    `Reply`. At most `concurrency` calls run at once, over all requests. A row on which it raises
    has no answer, and when time runs out the finished rows are kept.
    """
    if not callable(function):
        raise InputError(f"per_row takes a function of one row, not {function!r}.")
    if not isinstance(concurrency, Integral) or concurrency < 1:
        raise InputError(f"concurrency is {concurrency!r}; it must be a whole number from 1 up.")
    return PerRow(function, int(concurrency))


class PerRow:
    def __init__(self, function: Callable[[Any], Any], concurrency: int) -> None:
        self.function = function
        self.slots = Slots(concurrency)

    def __reduce__(self) -> tuple[Any, ...]:
        return per_row, (self.function, self.slots.limit)

    def __call__(self, X: Any) -> list[Any]:
        """A record for each row, without its cost, and None where the function raised. If it
        always did, so does this."""
        caller = SideBySide({"per_row": self})
        outcomes: dict[str, Outcome] = {}
        caller({"per_row": X}, Request(), outcomes)
        (outcome,) = outcomes.values()
        if outcome.error is not None and outcome.failed:
            raise outcome.error
        return [None] * require_rows(X) if outcome.failed else outcome.pieces[0][1]
