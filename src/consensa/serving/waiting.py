"""Run plain and `async` functions so that the caller can stop waiting for them."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork has no threads
_starting = threading.Lock()


class Lock:
    """A lock that a pickle or a copy replaces with a new one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()


def remaining(deadline: float | None) -> float | None:
    """Seconds until a time on the `time.monotonic` clock."""
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def start(work: Callable[[], Any]) -> threading.Thread:
    """A pool's threads are joined at exit, so one call that hangs would hold the program."""
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=(work,), name="consensa", daemon=True)
    thread.start()
    return thread


def call(function: Callable[[Any], Any], argument: Any, deadline: float | None) -> Any:
    """The function's result. An `async` one is cancelled at the deadline."""
    result = function(argument)
    if not inspect.isawaitable(result):
        return result
    return asyncio.run_coroutine_threadsafe(_until(result, deadline), _loop()).result()


async def _until(result: Awaitable[Any], deadline: float | None) -> Any:
    return await asyncio.wait_for(result, remaining(deadline))


def _loop() -> asyncio.AbstractEventLoop:
    """One loop serves every call, since a client's connections belong to one loop."""
    with _starting:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = asyncio.new_event_loop()
            start(_loops[os.getpid()].run_forever)
        return _loops[os.getpid()]
