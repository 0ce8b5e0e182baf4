"""The threads of workers, and how they meet the end of a program and a fork."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from consensa.engine.announcing import logger
from consensa.store.backend import StoreUnavailableError

if TYPE_CHECKING:
    from consensa.store.worker import Worker

# News takes two of these pauses to reach another worker, and an alert takes four.
PAUSE_SECONDS = 0.1
PAUSE_AFTER_ERROR = 5.0  # An error that nobody foresaw should not flood the log.
THREAD_NAME = "consensa-store"
_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()
_paused: list["Worker"] = []
_registry = threading.Lock()


class Users:
    """Any number of threads may use a store at once, but none while the process forks. A child
    must inherit neither a connection to SQLite nor a replica that is half way through a step."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._threads: list[int] = []
        self._forking = False

    @contextmanager
    def using(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forking or thread in self._threads)
            self._threads.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._threads.remove(thread)
                self._changed.notify_all()

    def shut_out(self, forking: bool) -> None:
        with self._changed:
            self._forking = forking
            self._changed.notify_all()
            self._changed.wait_for(lambda: not (forking and self._threads))


def start(worker: "Worker") -> None:
    """The threads are no daemons, so that the last rows are sent however a program ends."""
    with _registry:
        _workers.add(worker)
    for job in worker.jobs():
        threading.Thread(target=_repeat, args=(worker, job), name=THREAD_NAME, daemon=False).start()


def _repeat(worker: "Worker", job: Callable[[], None]) -> None:
    resume = 0.0
    while not worker.closed and worker.front.live() is not None and _program_goes_on():
        time.sleep(PAUSE_SECONDS)
        try:
            with suppress(StoreUnavailableError):  # The worker has said so.
                if time.monotonic() >= resume:
                    job()
        except Exception:
            logger.exception("the exchange with the store %s failed", worker.store)
            resume = time.monotonic() + PAUSE_AFTER_ERROR
    worker.close()


def _program_goes_on() -> bool:
    others = (t for t in threading.enumerate() if not t.daemon and t.name != THREAD_NAME)
    return threading.main_thread().is_alive() or any(thread.is_alive() for thread in others)


def _before_fork() -> None:
    _registry.acquire()
    _paused.extend(_workers)
    for worker in _paused:
        worker.users.shut_out(True)
        worker.backend.close()


def _in_parent() -> None:
    while _paused:
        _paused.pop().users.shut_out(False)
    _registry.release()


def _in_child() -> None:
    """A child becomes a worker only once it uses the blend, since most children never do."""
    while _paused:
        worker = _paused.pop()
        worker.renew()
        worker.forked = True
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
