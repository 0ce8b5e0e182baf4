"""Threads and event loops, on which a caller can stop waiting for a member."""

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

import sklearn

T = TypeVar("T")
_loops: dict[Hashable, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


class Request:
    """What the calls about one batch share. `changed` guards their bookkeeping."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.loop = loop  # The caller's, if `async` members are to run on it.
        self.changed = threading.Condition()
        self.stopped = False

    def stop(self) -> None:
        """No call starts once this has returned."""
        with self.changed:
            self.stopped = True
            self.changed.notify_all()


def start(work: Callable[[], Any]) -> None:
    """Run `work` in a thread that has the caller's context and scikit-learn configuration.

    A pool would not do: its threads are joined at exit, so a call that hangs holds the program.
    """
    configuration = sklearn.get_config()  # This is thread-local, and no part of the context.

    def run() -> None:
        sklearn.set_config(**configuration)
        work()

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="consensa", daemon=True).start()


async def in_thread(work: Callable[[Request], T]) -> T:
    """Await `work`, whose `async` members run on this loop. Cancellation stops its request."""
    request = Request(asyncio.get_running_loop())
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work(request))
        except BaseException as error:
            result.set_exception(error)

    awaited = asyncio.wrap_future(result)
    start(run)
    try:
        return await asyncio.shield(awaited)
    except asyncio.CancelledError:
        request.stop()
        # The thread ends at once, and has then entered the calls that were made in the ledger.
        await asyncio.gather(awaited, return_exceptions=True)
        raise


def own_loop(owner: Hashable) -> asyncio.AbstractEventLoop:
    """A running loop that is always the same for one owner, since a client's connections belong
    to one loop. Owners share none, so that one that blocks its loop holds up nobody else."""
    key = os.getpid(), owner  # A forked process has none of its parent's threads.
    with _starting:
        if key not in _loops:
            loop = _loops[key] = asyncio.new_event_loop()
            start(lambda: _run_for_ever(loop))
        return _loops[key]


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # A member's task may raise them.
            loop.run_forever()
