"""Make a member from a function of one row."""

import threading
from collections import deque
from collections.abc import Callable
from numbers import Integral
from typing import Any

from consensa.errors import InputError
from consensa.serving import waiting
from consensa.serving.replies import ALL, Reply
from consensa.serving.rows import items


def per_row(function: Callable[[Any], Any], concurrency: int = 8) -> "PerRow":
    """Wrap a plain or `async` function of one row, such as a request to a service, for `connect`.

    It gets an element of a list, a row of an array, or a frame's row as a dict. At most
    `concurrency` calls run at once, over all requests. A row on which it raises has no answer, and
    when time runs out the finished rows are kept.
    """
    if not callable(function):
        raise InputError(f"per_row takes a function of one row, not {function!r}.")
    if not isinstance(concurrency, Integral) or concurrency < 1:
        raise InputError(f"concurrency is {concurrency!r}; it must be a whole number from 1 up.")
    return PerRow(function, int(concurrency))


class PerRow:
    def __init__(self, function: Callable[[Any], Any], concurrency: int) -> None:
        self.function = function
        self.concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)

    def __call__(self, X: Any) -> list[Any]:
        """A record for each row, and None where the function raised. If it always did, so does
        this."""
        reply = self.reply(X, None)
        if reply.error is not None and reply.failed:
            raise reply.error
        return reply.pieces[0][1]

    def reply(self, X: Any, deadline: float | None) -> Reply:
        """Rows that were never started are not charged."""
        queue = deque(enumerate(items(X)))
        length = len(queue)
        finished: dict[int, Any] = {}
        errors: list[Exception] = []

        def work() -> None:
            while queue and self._slots.acquire(timeout=waiting.remaining(deadline)):
                try:
                    if waiting.remaining(deadline) == 0 or (job := _next(queue)) is None:
                        return
                    finished[job[0]] = waiting.call(self.function, job[1], deadline)
                except Exception as error:
                    errors.append(error)
                finally:
                    self._slots.release()

        for worker in [waiting.start(work) for _ in range(min(self.concurrency, length))]:
            worker.join(waiting.remaining(deadline))
        records = finished.copy()  # late workers may still write
        reply = Reply(length - len(queue))
        if records:
            reply.pieces.append((ALL, [records.get(row) for row in range(length)]))
        if len(records) < length:
            late = TimeoutError(f"{length - len(records):,} of {length:,} rows were late")
            reply.error = errors[0] if errors else late
        return reply

    def __reduce__(self) -> tuple[type, tuple[Any, int]]:
        return PerRow, (self.function, self.concurrency)


def _next(queue: deque[tuple[int, Any]]) -> tuple[int, Any] | None:
    try:
        return queue.popleft()
    except IndexError:  # another worker took the last row
        return None
