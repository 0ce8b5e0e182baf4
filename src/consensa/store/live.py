"""A live blend whose state several processes share."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from consensa.engine import State
from consensa.engine.passes import REASONS, Pass
from consensa.engine.recorder import Recorder
from consensa.errors import InputError
from consensa.health import Health, Log
from consensa.live import Live
from consensa.panel.indexes import check_indexes
from consensa.performance import Answer
from consensa.planning import Budget
from consensa.store import background, labels
from consensa.store import ids as naming
from consensa.store.allowance import Allowance
from consensa.store.backend import Entry, StoreUnavailableError
from consensa.store.books import Books
from consensa.store.ids import Naming
from consensa.store.location import Store
from consensa.store.worker import StoreStatus, Worker

SHOWN_INCIDENTS = 100


class Shared:
    """What a live blend and a service gain by a store."""

    _worker: Worker

    def naming(self, ids: Any = None) -> Naming:
        """`with live.naming() as named:` keeps the rows of the call within under new ids, or under
        those given. They are then `named.ids`."""
        return Naming(self._worker, ids)

    def _named(self, ids: Any) -> Any:
        return _AS_IT_IS if ids is None else Naming(self._worker, ids)

    def sync(self) -> None:
        """Send this worker's rows, catch up with the others, and raise its share of alerts."""
        self._running().sync_and_alert()

    def store_status(self) -> StoreStatus:
        return self._running().status()

    def count(self, amounts: Mapping[str, float]) -> None:
        """Add to counters of the caller's own, without waiting on the store."""
        self._running().outbox.count(amounts)

    def counts(self) -> dict[str, float]:
        """All counters, among them "rows", "labels" and "dropped", summed over all workers since
        the store began. While it is down, they are the last that were known."""
        return dict(self._books().counts)

    def history(self) -> list[dict[str, Any]]:
        """The status and estimated loss of the blend and its members over time, oldest first."""
        return list(self._books().history)

    def incidents(self) -> list[dict[str, Any]]:
        """The latest changes of status, oldest first. The blend's own have no `member`."""
        return self._books().incidents[-SHOWN_INCIDENTS:]

    def close(self) -> None:
        """Send what is left and stop. The end of the program does this too."""
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError(
            "A blend with a store cannot be pickled or copied. Give each process the fitted blend, "
            "and let it pass store= itself."
        )

    def _books(self) -> Books:
        """They are brought up to date, so that no counter falls from one worker to the next."""
        worker = self._running()
        if worker.status().up:
            with contextlib.suppress(StoreUnavailableError):
                worker.sync()
        return worker.replica.books

    def _running(self) -> Worker:
        worker = self._worker
        if worker.forked:
            with worker.outbox.lock:
                is_first, worker.forked = worker.forked, False
            if is_first:
                if worker.cap is not None:  # It cannot ask a member until it holds some money.
                    with contextlib.suppress(StoreUnavailableError):
                        worker.sync()
                background.start(worker)
        return worker


_AS_IT_IS = contextlib.nullcontext()


class SharedLive(Shared, Live):
    """Predicts from its own memory, which follows what all workers on the store have seen.

    `stream` gives the fit, the callbacks and, if the store is new, the state to start from. The
    other arguments are for a service.
    """

    def __init__(
        self,
        stream: Live,
        store: str | os.PathLike[str] | Store,
        budget: Budget = None,
        cap: Allowance | None = None,
        defers: bool = False,
    ) -> None:
        Live.__init__(self, stream.model, stream.on_change, stream.state, stream.on_status)
        self.on_empty = stream.on_empty
        self._worker = Worker(
            self, store if isinstance(store, Store) else Store(store), budget, cap, defers
        )
        with contextlib.suppress(StoreUnavailableError):
            self._worker.sync()
        background.start(self._worker)

    def predict(self, predictions: Any, ids: Any = None) -> np.ndarray:
        """With `ids`, the members' outputs are kept, so that labels can come by id alone."""
        if ids is None:
            return Live.predict(self, predictions)
        with Naming(self._worker, ids):
            return Live.predict(self, predictions)

    def answer(self, predictions: Any, ids: Any = None) -> Answer:
        with self._named(ids):
            return super().answer(predictions)

    def predict_proba(self, predictions: Any, ids: Any = None) -> np.ndarray:
        with self._named(ids):
            return super().predict_proba(predictions)

    def predict_interval(self, predictions: Any, level: float = 90, ids: Any = None) -> np.ndarray:
        with self._named(ids):
            return super().predict_interval(predictions, level)

    def predict_with_intervals(
        self, predictions: Any, levels: Sequence[float], ids: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._named(ids):
            return super().predict_with_intervals(predictions, levels)

    def run(
        self,
        predictions: Any,
        recorder: Recorder | None = None,
        asked: np.ndarray | None = None,
        fair: np.ndarray | None = None,
    ) -> tuple[Pass, Log, State]:
        worker = self._running()
        model = self.meet(predictions) if self.model.unseen else self.model
        panel = model.schema.read(predictions)
        named = naming.current.get()
        ids = named.take(panel.length) if named is not None and named.owner is worker else None
        with worker.outbox.lock:  # Rows enter it in the step in which they change the state.
            passed = Live.run(self, panel, recorder, asked, fair)
            if not worker.closed:
                worker.outbox.add(panel, asked, fair, ids)
        return passed

    def learn(  # type: ignore[override]
        self,
        predictions: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        asked: np.ndarray | None = None,
        ids: Any = None,
    ) -> Any:
        """Take labels for the rows that any worker served under `ids`, and return a `Receipt`. Or
        take them with their `predictions`, as any live blend does."""
        if (predictions is None) == (ids is None) or y is None:
            raise InputError("learn takes y, and either the rows' predictions or their ids.")
        check_indexes(predictions if ids is None else ids, y=y, sample_weight=sample_weight)
        worker = self._running()
        worker.sync()
        forms, model = worker.front.forms, self.model if ids is not None else self.meet(predictions)
        rows = model.schema.read(predictions) if ids is None else naming.read(ids)
        given = labels.Labels(model.schema, forms, y, sample_weight, len(rows))
        form = forms.of(model.members)
        outcome: Any = self
        with worker.reaching("write"):
            if isinstance(rows, list):
                outcome = labels.join(worker.backend, form, rows, given)
            elif given.rows:
                kept = forms.encode(rows, asked)[given.rows]
                worker.backend.commit(given.entry(form, kept, given.rows))
        with contextlib.suppress(StoreUnavailableError):  # The labels are safe all the same.
            worker.follow()
        return outcome

    def health(self) -> dict[str, Health]:
        self._running()
        return super().health()

    def status(self) -> Health:
        self._running()
        return super().status()

    def performance(self, metric: str | None = None) -> Any:
        self._running()
        return super().performance(metric)

    def left_out(self) -> dict[str, dict[str, int]]:
        """As a live blend's, summed over all workers since the store began."""
        counts = self.counts()
        return {
            name: {reason: int(counts.get(f"{reason}:{name}", 0)) for reason in REASONS}
            for name in self.members_
        }

    def retire(self, member: str) -> Self:
        return self._act("retire", member, {})

    def reset(self, member: str, retrained: bool = False) -> Self:
        return self._act("reset", member, {"retrained": retrained})

    def add(self, member: str, cost: float | None = None) -> Self:
        return self._act("add", member, {"cost": cost})

    def _act(self, action: str, member: str, options: dict[str, Any]) -> Self:
        """It is tried on a copy first, so that a mistake never reaches the log."""
        worker = self._running()
        worker.sync()
        with worker.reaching("read", worker.following):
            trial = worker.replica.live.copy()
        getattr(trial, action)(member, **options)
        plain = {name: np.asarray(value).tolist() for name, value in options.items()}
        worker.act(Entry.of("action", action=action, member=str(member), options=plain))
        return self

    def copy(self) -> Live:
        """An independent stream that starts from this one's state, and has no store."""
        with self._worker.outbox.lock:
            twin = Live(self.model, self.on_change, self.state, self.on_status)
        twin.on_empty = self.on_empty
        return twin

    def _announce(self, *_: Any) -> None:
        """Changes are announced from the log, where each happens once."""

    def __repr__(self) -> str:
        state = "" if self._worker.status().up else ", which is unavailable"
        return f"{Live.__repr__(self)[:-1]}, on the store {self._worker.store}{state}>"
