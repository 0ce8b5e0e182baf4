"""When two names stand for one class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from unicodedata import normalize

# A spelling that is rarer than this share of the word's usual one is a slip, and no class.
SLIP_SHARE = 1 / 5
# Each worker of a crowd gives the same few names, so the forms of this many are remembered.
REMEMBERED = 1_024
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0+)?")
_UNNAMED = re.compile(r"^label_(?=\d+$)")  # Hugging Face's LABEL_0, for a class without a name
_BITS = {"False": "0", "True": "1"}


def spelling(name: Any) -> str:
    """The same for 1, 1.0, True, "1", "1.0" and "1,0". But "007" and "1.10" stay as they are."""
    return _spelt(str(name))


@lru_cache(REMEMBERED)
def _spelt(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _BITS.get(text, text)


def is_whole(text: str) -> bool:
    return _WHOLE.fullmatch(text) is not None


def folded(name: Any) -> str:
    """Also the same whatever the letter case, the padding and the form of Unicode."""
    return _folded(str(name))


@lru_cache(REMEMBERED)
def _folded(text: str) -> str:
    text = normalised(text)
    return _BITS.get(text.title(), text)


def normalised(text: str) -> str:
    """`folded`, except that "True" is not "1"."""
    text = _UNNAMED.sub("", normalize("NFKC", text).strip().removeprefix("+").casefold())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def without_slips(counts: Mapping[Any, int]) -> list[Any]:
    """One member's names, but for those that are far rarer than another spelling of the word."""
    most: dict[str, int] = defaultdict(int)
    for name, count in counts.items():
        most[folded(name)] = max(most[folded(name)], count)
    return [name for name, count in counts.items() if count >= SLIP_SHARE * most[folded(name)]]


class ClassNames:
    """A list of classes that can grow, and finds each under its other spellings."""

    def __init__(self, names: Iterable[Any] = ()) -> None:
        self.names: list[Any] = []
        self._exact: dict[Any, int] = {}
        self._spelt: dict[str, int] = {}
        self._alike: dict[str, list[int]] = {}
        for name in names:
            self._append(name)

    def find(self, name: Any) -> int | None:
        """Its place in `names`. Letter case counts only where it tells two classes apart."""
        found = self._exact.get(name)
        if found is None:
            found = self._spelt.get(spelling(name))
        if found is None:
            alike = self._alike.get(folded(name), ())
            found = alike[0] if len(alike) == 1 else None
        return found

    def has(self, name: Any) -> bool:
        return self.find(name) is not None

    def add(self, names: Iterable[Any]) -> None:
        """Take one column's names. If it uses both `a` and `A`, they are two classes."""
        words: dict[str, dict[str, Any]] = defaultdict(dict)
        for name in names:
            words[folded(name)].setdefault(spelling(name), name)
        for alike in words.values():
            for spelt, name in alike.items():
                if spelt not in self._spelt and (len(alike) > 1 or not self.has(name)):
                    self._append(name)

    def _append(self, name: Any) -> None:
        place = len(self.names)
        self.names.append(name)
        self._exact[name] = place
        self._spelt.setdefault(spelling(name), place)
        self._alike.setdefault(folded(name), []).append(place)
