"""Keep costly results beside the object that they follow from."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
# Past this many results all are dropped, so that ever new subsets of members cannot fill memory.
MOST_RESULTS = 128


class Memo:
    """Copies, pickles and saved files go without the results, so a changed copy starts afresh."""

    _known: dict[Hashable, Any]

    def recall(self, key: Hashable, make: Callable[[], T]) -> T:
        try:
            return self._known[key]
        except (AttributeError, KeyError):
            known = self.__dict__.setdefault("_known", {})
        if len(known) >= MOST_RESULTS:
            known.clear()
        found = known[key] = make()
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}
