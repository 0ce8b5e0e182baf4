"""Requests overlap one another, but none may overlap a change of the members."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """`with gate:` is a request. `with gate.closed():` waits for those under way, and holds up new
    ones until it ends."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._left = threading.Condition()
        self._inside = 0

    def __enter__(self) -> None:
        with self._entrance, self._left:
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._left:
            self._inside -= 1
            self._left.notify()

    @contextmanager
    def closed(self) -> Iterator[None]:
        with self._entrance:
            with self._left:
                self._left.wait_for(lambda: not self._inside)
            yield
