"""Give the replica's state to the live blend that answers a worker's requests."""

import contextlib
import copy
import json
import weakref
from typing import Any

from consensa.engine import Model, State
from consensa.errors import InputError
from consensa.live import Live
from consensa.store.outbox import Letter, Outbox
from consensa.store.records import Forms
from consensa.store.replica import Replica


class Front:
    """The live blend's state becomes the replica's, advanced over its own rows that the log does
    not hold yet. So it learns what others have seen, and forgets nothing that it has seen."""

    def __init__(self, live: Live, forms: Forms, defers: bool) -> None:
        """One that `defers` leaves a change of the members `pending`, until its owner takes it."""
        self.live = weakref.ref(live)
        self.fit = live.model
        self.forms = forms
        self.defers = defers
        self.is_stale = False
        self.pending: tuple[Model, State, dict[str, int]] | None = None

    def update(self, live: Live, replica: Replica, outbox: Outbox) -> None:
        """Most of its own rows are replayed before predictions are held up."""
        twin = replica.copy()

        def advance(letters: list[Letter], after: int) -> int:
            for letter in letters:
                if letter.rows and letter.number > after:
                    with contextlib.suppress(InputError):  # The replica will skip them too.
                        twin.replay(json.loads(letter.entry.header), letter.entry.body)
            return letters[-1].number if letters else after

        done = advance(outbox.seal(), 0)
        model, versions = replica.model, replica.books.versions
        with outbox.lock:
            advance(outbox.seal(), done)
            self.is_stale, self.pending = False, None
            if _membership(model, versions) == _membership(live.model, self.forms.versions):
                live.state = twin.live.state
                return
            self.pending = self._for_requests(model), twin.live.state, versions
            if not self.defers:
                self.take_pending(outbox)

    def take_pending(self, outbox: Outbox) -> bool:
        with outbox.lock:
            live, pending, self.pending = self.live(), self.pending, None
            if live is None or pending is None:
                return False
            outbox.seal()  # The rows so far came from the members as they were.
            with live._lock:
                live.model, live.state, self.forms.versions = pending
                live._left_out = 0
            self.is_stale = self.defers  # It may have served rows while the change was pending.
            return True

    def _for_requests(self, shared: Model) -> Model:
        """Keys and prices are a worker's own."""
        model = copy.copy(shared)
        model.schema, model.plans = shared.schema.with_key(self.fit.schema.key), self.fit.plans
        model.options = self.fit.options
        return model


def _membership(model: Model, versions: dict[str, int]) -> Any:
    return model.members, model.retrained, versions
