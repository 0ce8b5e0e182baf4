"""One process's exchange with a store: send its entries, follow the log, and keep it short."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from consensa.engine.announcing import logger
from consensa.errors import InputError
from consensa.live import Live
from consensa.planning import Budget
from consensa.store import background
from consensa.store.alerts import Alerts
from consensa.store.allowance import Allowance
from consensa.store.backend import (
    PAGE,
    TIMEOUT_SECONDS,
    Entry,
    Position,
    StoreUnavailableError,
)
from consensa.store.books import Books
from consensa.store.front import Front
from consensa.store.location import Store
from consensa.store.outbox import Outbox
from consensa.store.records import Forms
from consensa.store.replica import Replica

# A new worker replays the log from the last checkpoint, so one is written after this much of it.
CHECKPOINT_SECONDS, CHECKPOINT_BYTES = 30, 32 * 2**20
TRIM_SECONDS = 2.0  # A log that had nothing to trim is left alone for this long.
TRAFFIC = ("rows", "counts")  # Other entries of a worker are requests, which have an outcome.
MOST_ROUNDS = 6  # Following the log may lead to requests, such as to announce, and those to more.


class StoreStatus(NamedTuple):
    up: bool
    reason: str  # why it is not
    waiting: int  # this worker's rows that the store has not taken yet
    dropped: int  # this worker's rows that were not kept, because too many were waiting


class Worker:
    def __init__(
        self, live: Live, store: Store, budget: Budget, cap: Allowance | None, defers: bool
    ) -> None:
        self.front = Front(live, Forms(live.model, store.secret), defers)
        self.store = store
        self.cap = cap
        self.backend = store.open(live.model)
        self.closed = self.forked = False
        self.replica = Replica(live.model, live.state, Books(reserved=dict(live.state.spent)))
        self.replica.dump()  # This refuses a blend that cannot be saved.
        self.on_pending: Callable[[], Any] = lambda: None  # for an owner that defers
        self._settings: dict[str, Any] = {"max_bytes": store.max_bytes}
        self._settings["budget"] = budget if isinstance(budget, str | None) else float(budget)
        self._position: Position | None = None
        self._seed: Replica | None = None  # what to start a log with, if it has no start
        self.renew()

    def renew(self) -> None:
        """Make all that a process cannot share with its parent."""
        self.outbox = Outbox(self.front.forms, self.store.retain, self._settings)
        self.alerts = Alerts()
        self.sending, self.following = threading.RLock(), threading.RLock()
        self.users = background.Users()
        self._failures: dict[str, str] = {}
        self._refusals: dict[str, Exception | None] = {}  # of the actions that are awaited
        self._heard = 0  # A request that is replayed a second time is not granted again.
        self._next_trim = 0.0
        if self.cap is not None:
            self.cap.restart()

    def status(self) -> StoreStatus:
        reason = "It is closed." if self.closed else next(iter(self._failures.copy().values()), "")
        return StoreStatus(not reason, reason, self.outbox.waiting(), self.outbox.dropped)

    def sync(self, leaving: bool = False) -> None:
        """Send all that there is, and catch up with the log."""
        with self.users.using():
            letters = self.outbox.seal(with_counts=not self._failures)
        last = letters[-1].number if letters else 0
        for _ in range(MOST_ROUNDS):
            self.send()
            self.follow(leaving)
            with self.outbox.lock:  # Rows that other threads have served since are not awaited.
                if all(x.number > last and x.kind in TRAFFIC for x in self.outbox.letters):
                    return

    def sync_and_alert(self) -> None:
        self.sync()
        self.alerts.deliver()
        if self.replica.books.turns:
            self.sync()  # This hands the turn on.

    def send(self) -> None:
        outbox = self.outbox
        with self.users.using():
            outbox.seal()
        if self.replica.books.seeded and outbox.unsent():
            with self.reaching("send", self.sending):
                unsent = outbox.unsent()
                for start in range(0, len(unsent), PAGE):
                    page = unsent[start : start + PAGE]
                    self.backend.append([letter.entry for letter in page])
                    outbox.sent = page[-1].number

    def trim(self) -> None:
        """This is also how a worker learns that it can write again."""
        if time.monotonic() >= self._next_trim or "write" in self._failures:
            with self.reaching("write", self.sending):
                if not self.backend.trim(self._max_bytes()):
                    self._next_trim = time.monotonic() + TRIM_SECONDS

    def _max_bytes(self) -> int:
        """That of the workers that serve, and not of a script that only sends labels."""
        return self.replica.books.settings.get("max_bytes", self.store.max_bytes)

    def act(self, entry: Entry) -> None:
        """Put an operator's action in the log, and raise what replaying it raised."""
        self._refusals[entry.stamp] = None
        try:
            with self.reaching("write"):
                self.backend.commit(entry)
            self.follow()
        finally:
            refusal = self._refusals.pop(entry.stamp)
        if refusal is not None:
            raise refusal

    def follow(self, leaving: bool = False) -> None:
        with self.reaching("read", self.following):
            self._catch_up()
            if not self.replica.books.seeded:
                assert self._seed is not None
                self.backend.commit(Entry.of("seed", self._seed.dump()))
                self._catch_up()
                if not self.replica.books.seeded:
                    raise RuntimeError(f"The state in the store {self.store} cannot be read.")
            self._seed = None
            books, outbox = self.replica.books, self.outbox
            outbox.confirm(books.numbers.get(outbox.worker, 0))
            if (live := self.front.live()) is not None:
                self.alerts.callbacks = {"on_change": live.on_change, "on_status": live.on_status}
                if self.front.is_stale:
                    self.front.update(live, self.replica, outbox)
            self.alerts.ask(books, outbox)
            if self.cap is not None:
                self.cap.balance(books, outbox, leaving)
            if self._is_checkpoint_due(books, leaving) and not outbox.holds("checkpoint"):
                outbox.post("checkpoint", after=books.checkpoints)

    def _catch_up(self) -> None:
        while True:
            page = None if self._position is None else self.backend.read(self._position)
            if page is None:
                self._start_again()
                page = self.backend.read(self._position or Position())
            if page is None:
                raise StoreUnavailableError(f"The store {self.store} has lost a part of its log.")
            for entry in page:
                if self._apply(entry):
                    logger.warning("this worker's verdicts differ from the store's, which it takes")
                    self._start_again()
                    break
            else:
                if len(page) < PAGE:
                    return

    def _start_again(self) -> None:
        """The worker is new, or the log no longer holds its place: that was trimmed, or lost."""
        saved, replica = self.backend.load(), Replica(self.front.fit)
        if saved is not None:
            replica.restore(saved[1])
        elif self._position is not None:
            logger.warning("the store %s has lost its log, and gets a new one", self.store)
        if self._seed is None:
            self._seed = self.replica
            self._seed.books = replace(self._seed.books, seeded=False)
        self.replica, self._position = replica, saved[0] if saved else Position()
        self.outbox.sent, self.front.is_stale = 0, True

    def _apply(self, entry: Entry) -> bool:
        """Returns whether the replica has strayed from the checkpoint."""
        assert self._position is not None
        self._position = Position(self._position.place + 1, entry.stamp)
        header = json.loads(entry.header)
        kind, is_own = header["kind"], header.get("worker") == self.outbox.worker
        try:
            outcome = self.replica.apply(header, entry)
        except Exception as error:  # It fails alike on every worker, and must not stop the log.
            if entry.stamp in self._refusals:
                self._refusals[entry.stamp] = error
            elif kind != "action":
                logger.exception("an entry of %s in the store %s was skipped", kind, self.store)
            return False
        if kind in ("rows", "labels", "action", "seed") and not is_own:
            self.front.is_stale = True
        if is_own and outcome and header["number"] > self._heard:
            self._heard = header["number"]
            self._hear(header, outcome, self._position)
        return kind == "saved" and bool(outcome)

    def _hear(self, header: dict[str, Any], outcome: Any, position: Position) -> None:
        """Take what one of this worker's own requests was granted."""
        if header["kind"] == "announce":
            self.alerts.win(header["option"], outcome)
        elif header["kind"] == "reserve" and header["limit"] is not None and self.cap is not None:
            self.cap.grant(header["period"], outcome)
        elif header["kind"] == "checkpoint":
            self.backend.save(position, self.replica.dump())
            books = self.replica.books
            self.outbox.post("saved", checkpoint=books.checkpoints, verdicts=books.verdicts)

    def _is_checkpoint_due(self, books: Books, leaving: bool) -> bool:
        is_old = leaving or time.time() >= books.checkpoint_time + CHECKPOINT_SECONDS
        most = min(CHECKPOINT_BYTES, self._max_bytes() / 4)
        return books.unsaved_bytes > (0 if is_old else most)

    @contextlib.contextmanager
    def reaching(self, purpose: str, turn: Any = None) -> Iterator[None]:
        """Use the store, in `turn` with other threads, and note whether it is up."""
        turn = turn or threading.Lock()
        with self.users.using():
            while not turn.acquire(timeout=TIMEOUT_SECONDS / 10):
                if failures := list(self._failures.values()):  # Its holder waits on the store.
                    raise StoreUnavailableError(failures[0])
            if self.closed:
                turn.release()
                raise StoreUnavailableError(f"This blend has closed its store, {self.store}.")
            try:
                yield
            except (StoreUnavailableError, InputError) as error:
                if isinstance(error, InputError) and self._position is None and not self._failures:
                    raise  # A store that is unfit from the start is the caller's mistake.
                if not self._failures:
                    logger.warning("%s Predictions go on, and it will catch up.", error)
                self._failures[purpose] = str(error)
                raise StoreUnavailableError(str(error)) from None
            else:
                if self._failures.pop(purpose, None) and not self._failures:
                    logger.info("the store %s is back", self.store)
            finally:
                turn.release()

    def jobs(self) -> list[Callable[[], None]]:
        """Each has a thread, so that neither a long replay nor a slow callback holds up rows."""

        def write() -> None:
            try:
                self.send()
            finally:  # A store that is full needs it most.
                self.trim()

        return [write, self.follow, self.alerts.deliver, lambda: self.on_pending()]

    def close(self) -> None:
        """Send what is left, return unspent money, and leave a checkpoint."""
        if not (self.closed or self.forked or self._failures):
            with contextlib.suppress(StoreUnavailableError):
                self.sync_and_alert()
        with self.users.using(), self.following:
            if self.closed:
                return
            try:
                if not self.forked:
                    self.sync(leaving=True)
            except StoreUnavailableError:
                if lost := self.outbox.waiting():
                    logger.warning("%d rows never reached the store %s", lost, self.store)
            finally:
                with self.sending:
                    self.closed = True
                    self.backend.close()
        self.alerts.deliver()
