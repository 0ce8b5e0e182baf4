"""A service whose state, usage and spending several processes share."""

import os
from typing import Any, Self

import numpy as np

from consensa import serving
from consensa.engine.recorder import Recorder
from consensa.errors import InputError
from consensa.live import Live
from consensa.planning import Budget
from consensa.serving.ledger import FIGURES, Ledger
from consensa.serving.replies import Caller, Outcome
from consensa.serving.service import Answer, Served, Service
from consensa.serving.sheet import Sheet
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
    caller: Any = serving.connect(stream.copy(), members, budget, timeout, max_spend)._caller
    if max_spend is not None:
        caller.cap = Allowance(max_spend, float(stream.model.plans.costs.sum()))
    return SharedService(SharedLive(stream, store, budget, caller.cap), caller, budget)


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

    def __init__(self, blend: SharedLive, caller: Caller, budget: Budget) -> None:
        self._worker = blend._worker
        super().__init__(blend, caller, budget, cap=self._worker.cap)
        self._dispatcher.ledger = SharedLedger(blend)
        self._resets = self._worker.replica.books.resets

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

    def health(self) -> dict[str, Any]:
        self._follow()
        return super().health()

    def reset(self, member: str, **options: Any) -> Self:
        self.blend.reset(member, **options)
        return self

    def _run(self, sheet: Sheet, recorder: Recorder | None = None) -> Served:
        named = naming.current.get()
        if named is not None and named.owner is self._worker:
            named.check(sheet.length)  # No member is paid for a request that would be refused.
        self._follow()
        return super()._run(sheet, recorder)

    def _follow(self) -> None:
        """Call again the members that any worker has reset."""
        resets = self._running().replica.books.resets
        if resets != self._resets:
            for k, name in enumerate(self.members_):
                if resets.get(name) != self._resets.get(name):
                    self._dispatcher.forget(k)
            self._resets = resets
