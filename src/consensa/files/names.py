"""What a column's name says about it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from consensa.panel.names import is_bound

_WEIGHT = "a fold or weight"
_BOUND = "an interval's bound"
_KINDS = {
    "an id": r"(.*_)?(id|ids|idx|index|key|uuid|guid)|id_.*|__index_level_\d+__|level_\d"
    r"|item|task|user|worker|annotator|rater",
    "a row number": r"unnamed:?_\d+|\.?row|row_?(id|names?|no|nr|num|number)|\.\.\.\d+|#|no\.?|nr",
    "a date or time": r"(.*_)?(date|timestamp|datetime)|time|ds|cutoff|year|quarter|month|week"
    r"|weekday|day|hour|minute|period|horizon",
    _WEIGHT: r"(k|cv_?)?fold|split|(sample_)?weight|\.config",
    _BOUND: r".+_(lower|upper)(_\d+)?",
}
_TRUTH = (
    r"y|y_(true|test|val|valid)|(true_|actual_|gold_)?(target|label|class)|targets|labels"
    r"|true|(ground_?)?truth|gold|actuals?|obs|observed|outcome"
)


def _words(name: str) -> str:
    """`PassengerId`, `Passenger ID` and `passenger.id` all become `passenger_id`."""
    return re.sub(r"(?<=[a-z])(?=I[dD]$)|[ -]+|(?<=\w)\.(?=\w)", "_", name).casefold()


def bookkeeping(name: str) -> str | None:
    """What the column holds, if its name is that of an id, a date or the like."""
    if is_bound(name):
        return _BOUND
    return next((kind for kind, rule in _KINDS.items() if re.fullmatch(rule, _words(name))), None)


def may_be_fractions(name: str) -> bool:
    """Whether the name is that of bookkeeping which, unlike an id or a date, can lie in 0 to 1."""
    return bookkeeping(name) in (_WEIGHT, _BOUND)


def is_truth(name: str) -> bool:
    return re.fullmatch(_TRUTH, _words(name)) is not None


def find(name: str, among: Iterable[str]) -> str | None:
    """The name as `among` spells it. Letter case counts only where it tells two names apart."""
    return finder(among)(name)


def finder(among: Iterable[str]) -> Callable[[str], str | None]:
    """`find`, for many names."""
    spellings = defaultdict(list)
    for other in among:
        spellings[other.casefold()].append(other)

    def look_up(name: str) -> str | None:
        alike = spellings.get(name.strip().casefold(), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    return look_up


def matches(name: str, globs: Iterable[str]) -> bool:
    folded = name.casefold()
    return any(folded == glob.casefold() or fnmatchcase(folded, glob.casefold()) for glob in globs)


def some(names: Iterable[object], limit: int = 8) -> str:
    """A list short enough for one line of a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more
