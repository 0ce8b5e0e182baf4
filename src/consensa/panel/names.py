"""What a column's name says: whose it is, and what it holds."""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

IsClass = Callable[[Any], bool]
SEPARATOR = "__"

_BOUND = re.compile(r".+-(lo|hi)-\d+(\.\d+)?")  # as Nixtla's libraries name an interval's ends
_LABEL = re.compile(r"label|predict|prediction|pred|(predicted|prediction|\.?pred)_(label|class)")
_CONFIDENCE = re.compile(r"confidence|prediction_score")
_CLASS_SCORE = re.compile(r"score__(.+)", re.I | re.S)
_CLASS_PROBABILITY = re.compile(
    r"(?:\.pred_|prediction_score_|(?:prob|proba|probability)(?:__|[_. ]))(.+)", re.I | re.S
)
_H2O_PROBABILITY = re.compile(r"p(-?\d+)")  # H2O puts a p before a class that is a number
_CLAIMS = [
    re.compile(
        r"(?:.*?[_. ])?(?:p|prob|proba|probability|pred)(?:[_. ]+|\()(?:class_|of_)?(.+?)\)?", re.I
    ),
    _H2O_PROBABILITY,
    re.compile(r"(.+)[_. ](?:prob|proba|probability)", re.I),
]
# pred_0 is more often the first of several models than the probability of class 0.
_NUMBERED = re.compile(r"(?i)(?<!\.)pred[_. ]\d+$")


class Role(Enum):
    LABEL = "label"
    CONFIDENCE = "confidence"
    SCORE = "score"
    PROBABILITY = "probability"


class Meaning(NamedTuple):
    role: Role
    of_class: Any = None  # as the name spells it; None if the column is for no one class


def no_class(name: Any) -> bool:
    """For where no class is known yet."""
    return False


def is_bound(header: str) -> bool:
    """Whether a column holds one end of an interval, such as `ets-lo-80`, and is no member."""
    return _BOUND.fullmatch(header) is not None


def named_class(header: str) -> str | None:
    """The class whose probability `prob_churn`, `.pred_no`, `P(yes)` or `p0` claims to be.

    Such names can mean other things, so the claim holds only if there is such a class.
    """
    return next((found[1] for rule in _CLAIMS if (found := rule.fullmatch(header))), None)


def claimed_class(name: str) -> str | None:
    """The class whose probability a lone column claims to be."""
    return None if _NUMBERED.search(name) else named_class(name)


def split_header(header: str, is_class: IsClass = no_class) -> tuple[str, str | None]:
    """The member and the rest of the name, if there is a rest: `gbm__v2__cat` is `gbm__v2`'s `cat`.

    The cut is at the last separator, unless an earlier one leaves a known class or a class's score.
    """
    cuts = [i for i in range(1, len(header) - 2) if header.startswith(SEPARATOR, i)]
    if not cuts:
        return header, None
    rests = {i: header[i + len(SEPARATOR) :] for i in cuts}
    telling = (i for i, rest in rests.items() if is_class(rest) or _CLASS_SCORE.fullmatch(rest))
    cut = next(telling, cuts[-1])
    return header[:cut], rests[cut]


def meanings(names: Iterable[Any], is_class: IsClass = no_class) -> dict[Any, Meaning]:
    """What each of one member's columns holds, from their names without the member's.

    A known class wins over any other reading. A score beside a label is that label's confidence.
    A name that says nothing else is taken for a class, which the caller may not know.
    """
    names = list(names)
    found = {name: _meaning(name, is_class, h2o="predict" in names) for name in names}
    if names == ["label"]:
        return {"label": Meaning(Role.LABEL)}  # also where a class has that name
    roles = set(found.values())
    if Meaning(Role.LABEL) in roles and Meaning(Role.CONFIDENCE) not in roles:
        scores = [name for name, meaning in found.items() if meaning == Meaning(Role.SCORE)]
        return found | dict.fromkeys(scores, Meaning(Role.CONFIDENCE))
    among_classes = is_class is no_class and any(m.role is Role.PROBABILITY for m in roles)
    if among_classes and Meaning(Role.LABEL) not in roles:
        # Beside what must be classes, `score` and `confidence` are classes too.
        classes = [name for name, meaning in found.items() if meaning.of_class is None]
        return found | {name: Meaning(Role.PROBABILITY, name) for name in classes}
    return found


@lru_cache(maxsize=1024)
def role_of(name: Any) -> Role:
    """What a name says by itself, whatever the classes and the other columns."""
    return _meaning(name, no_class, h2o=False).role


def _meaning(name: Any, is_class: IsClass, h2o: bool) -> Meaning:
    if not isinstance(name, str) or is_class(name):
        return Meaning(Role.PROBABILITY, name)
    word = name.strip().lower()
    if _LABEL.fullmatch(word):
        return Meaning(Role.LABEL)
    if _CONFIDENCE.fullmatch(word):
        return Meaning(Role.CONFIDENCE)
    if word == "score":
        return Meaning(Role.SCORE)
    if match := _CLASS_SCORE.fullmatch(name):
        return Meaning(Role.SCORE, match[1])
    claimed = named_class(name)
    if claimed is not None and is_class(claimed):
        return Meaning(Role.PROBABILITY, claimed)
    match = _CLASS_PROBABILITY.fullmatch(name)
    if match is None and h2o:
        match = _H2O_PROBABILITY.fullmatch(name)
    return Meaning(Role.PROBABILITY, match[1] if match else name)
