"""A service whose state, usage and spending several processes share."""

import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from consensa import serving
from consensa.errors import InputError
from consensa.live import Live
from consensa.planning import Budget
from consensa.serving.expectations import under_budget
from consensa.serving.ledger import FIGURES, Ledger
from consensa.serving.replies import Caller, Outcome
from consensa.serving.service import Answer, Service, check_callable
from consensa.serving.sheet import Sheet
from consensa.serving.waiting import Request
from consensa.store import ids as naming
from consensa.store.allowance import Allowance
from consensa.store.live import Shared, SharedLive
from consensa.store.location import Store


def connect(
    stream: Live,
    members: Any,
    budget: Budget,
    timeout: float | None,
    max_spend: Any,
    store: str | os.PathLike[str] | Store,
) -> "SharedService":
    """`members` may also hold the functions of members that were added, or will be."""
    spares = {}
    if isinstance(members, Mapping):
        spares = {str(name): f for name, f in members.items() if str(name) not in stream.members_}
        members = {name: f for name, f in members.items() if str(name) not in spares}
    caller: Any = serving.connect(stream.copy(), members, budget, timeout, max_spend)._caller
    for name, function in spares.items():
        check_callable(name, function)
    if max_spend is not None:
        caller.cap = Allowance(max_spend, float(stream.model.plans.costs.sum()))
    blend = SharedLive(stream, store, budget, caller.cap, defers=True)
    return SharedService(blend, caller, budget, spares)


def _absent(X: Any) -> NoReturn:
    raise LookupError("this worker has no function for it; pass one to connect")


class SharedLedger(Ledger):
    """This worker's own figures, each of which also goes to a counter in the store."""

    def __init__(self, blend: SharedLive) -> None:
        super().__init__()
        self._blend = blend

    def record(self, member: str, outcome: Outcome) -> None:
        super().record(member, outcome)
        call = Ledger()
        call.record(member, outcome)
        figures = call.totals(member).items()
        self._blend.count({f"{name}:{member}": amount for name, amount in figures if amount})


class SharedService(Shared, Service):
    blend: SharedLive

    def __init__(
        self, blend: SharedLive, caller: Caller, budget: Budget, spares: dict[str, Any]
    ) -> None:
        self._worker = blend._worker
        super().__init__(blend, caller, budget, cap=self._worker.cap)
        self._dispatcher.ledger = SharedLedger(blend)
        self._spares = spares
        self._resets = self._worker.replica.books.resets
        self._catch_up()
        catch_up = weakref.WeakMethod(self._catch_up)
        self._worker.on_pending = lambda: (method := catch_up()) and method()

    def answer(self, X: Any, ids: Any = None) -> Answer:
        """With `ids`, the members' outputs are kept, so that labels can come by id alone."""
        with self._named(ids):
            return super().answer(X)

    async def answer_async(self, X: Any, ids: Any = None) -> Answer:
        with self._named(ids):
            return await super().answer_async(X)

    def predict(self, X: Any, ids: Any = None) -> np.ndarray:
        return self.answer(X, ids).prediction

    def predict_proba(self, X: Any, ids: Any = None) -> np.ndarray:
        with self._named(ids):
            return super().predict_proba(X)

    def predict_interval(self, X: Any, level: float = 90, ids: Any = None) -> np.ndarray:
        with self._named(ids):
            return super().predict_interval(X, level)

    def learn(  # type: ignore[override]
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, ids: Any = None
    ) -> Any:
        """By `ids`, as a shared live blend. By `X`, for the rows that this worker remembers."""
        if (X is None) == (ids is None):
            raise InputError("learn takes y, and either the rows' X or their ids.")
        if ids is None:
            return super().learn(X, y, sample_weight)
        return self.blend.learn(ids=ids, y=y, sample_weight=sample_weight)

    def usage(self) -> dict[str, dict[str, Any]]:
        """As a service's, summed over all workers since the store began."""
        counts, usage = self.counts(), super().usage()
        for member, own in usage.items():
            for name in FIGURES.keys() & own.keys():
                own[name] = FIGURES[name](counts.get(f"{name}:{member}", 0))
        return usage

    def left_out(self) -> dict[str, dict[str, int]]:
        counts, sums = self.blend.left_out(), self._worker.replica.books.counts
        for member, own in counts.items():
            own["missing"] += int(sums.get(f"late:{member}", 0))
        return counts

    async def predict_with_intervals_async(
        self, X: Any, levels: Sequence[float], ids: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._named(ids):
            return await super().predict_with_intervals_async(X, levels)

    def sync(self) -> None:
        super().sync()
        self._catch_up()

    def reset(self, member: str, retrained: Any = False) -> Self:
        """A new function would reach this worker alone, so `retrained` is True or False."""
        self.blend.reset(member, retrained)
        self._catch_up()
        return self

    def add(self, member: str, function: Any = None, cost: float | None = None) -> Self:
        """Each worker calls the function that its `connect` got under this name, and takes the
        member for silent if it got none. A `function` that is given here serves this worker."""
        name = str(member)
        function = self._spares.get(name) if function is None else function
        if name not in self.members_:
            check_callable(name, function)
            self._spares[name] = function
        self.blend.add(name, cost)
        self._catch_up()
        return self

    def _sheet(self, X: Any, request: Request | None = None) -> Sheet:
        self._running()
        sheet, named = super()._sheet(X, request), naming.current.get()
        if named is not None and named.owner is self._worker:
            named.check(sheet.length)  # No member is paid for a request that would be refused.
        return sheet

    def _catch_up(self) -> None:
        """Follow the members that any worker has added, retrained or reset."""
        if self._worker.front.pending is not None:
            with self._gate.closed(), self._worker.outbox.lock:
                self._change_members()
        resets = self._worker.replica.books.resets
        for k, name in enumerate(self.members_):
            if resets.get(name) != self._resets.get(name):
                self._dispatcher.forget(k)
        self._resets = resets

    def _change_members(self) -> None:
        front, known = self._worker.front, self.members_
        versions = front.forms.versions
        if not front.take_pending(self._worker.outbox):
            return
        self._reference, budget = self.blend.model.reference, self._dispatcher.budget
        if budget is not None:
            self.blend.model = under_budget(self.blend.model, budget)
        self.follow()
        for k, name in enumerate(self.members_):
            if name not in known:
                self._call_with(name, self._spares.get(name, _absent))
            elif self._memory is not None and versions.get(name) != front.forms.versions.get(name):
                self._memory.forget_member(k)
