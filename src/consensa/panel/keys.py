"""What is compared of a reply: its key. Two replies with the same key are the same answer.

A key is text, or whatever a user's function returns. None stands for no answer.
"""

import re
import warnings
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.columns import Column, as_numpy, is_missing
from consensa.panel.invalid import quote
from consensa.panel.spelling import normalised

Key = str | re.Pattern[str] | Callable[[str], Any]
UNSAVED = (
    "this blend was fitted with a function as its key, which a file cannot hold. "
    "Give it again, as in consensa.load(path, key=function)."
)

_NUMBER = re.compile(
    r"""(?<![A-Za-z\d^]) (?<!\d\.) (?<!\^\{)   # not a part of a name, a version or a power
    (?P<minus> (?<![)\]]) [-−] [$€£]? )?       # after a bracket it would be a subtraction
    (?: (?<!\d,)                               # A comma is decimal unless it groups or lists.
        (?! [1-9]\d{0,2} ,\d{3} (?!\d) )
        (?P<with_comma> (?: \d{1,3} (?:\.\d{3})+ | \d+ ) ,\d+ (?! [.,]?\d ) )
      | (?P<value> (?: (?: \d{1,3} (?:,\d{3})+ (?!\d) | \d+ ) (?:\.\d+)? | (?<!\.) \.\d+ )
                   (?: [eE] [-+]? \d{1,3} (?!\d) )? ) )
    (?: / (?P<divisor> \d+ ) (?!\.?\d) )?""",
    re.VERBOSE,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_LATEX_COMMA = re.compile(r"\{,\}|,\\!")
_THIN_SPACE = re.compile(r"(?<=\d)(?:\\,|[\u00a0\u2009\u202f])(?=\d{3}(?!\d))")  # between thousands

_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[*_`$\"“”{}]")
_LETTER = r"""(?:
      [(\['] (?P<enclosed> [A-Za-z] ) [)\]']
    | (?P<capital> (?! [AI] [ ] (?!because|since|as\b|is\b|or\b|and\b) [a-z] ) [A-Z] )
      (?! \w | [-'’./] \w )                    # not "A cat", "I think", "X-ray" or "N/A"
    | (?P<small> [a-z] ) (?= [.)] (?!\w) | [ ]* (?: $ | < ) )
    )
    (?P<second> [ ]* (?: , | / | or | and ) [ ]* \(? (?! I[ '’] ) [A-Z] \b )?"""
# The ways to name an option, from the most explicit down.
_FINAL_ANSWER, _OPENING, _IN_PASSING = (
    re.compile(rule, re.VERBOSE | re.MULTILINE)
    for rule in (
        r"""(?i: \\boxed | <answer> | 答案[是为]?
            | \b (?: answer | (?: correct | right | best | final | my ) [ ] (?: option | choice ) )
              \b (?: [ ] (?: is | would[ ]be | should[ ]be | must[ ]be ) \b )? )
            [\s:：=>'-]{0,20}? (?i: (?: option | choice | letter ) [ ] )?"""
        + _LETTER,
        r"^ [ #>-]{0,20}" + _LETTER + r"(?: (?<=[)\]']) | (?= [.):,] | [ ][-–—(] | [ ]* $ ) )",
        r"""(?<!not[ ]) (?<!\w)
            (?: (?i: option | choice | choose | pick | select | say | go[ ]with | it['’]s
                   | it[ ]is ) :? [ ]
              | (?= \([A-Z]\) | [A-Z] [ ] is [ ] (?:the[ ])? (?:correct|right|best|answer) ) )"""
        + _LETTER
        + r"(?! [ ] is (?: [ ] (?: not | wrong | incorrect ) | n['’]t ) )",
    )
)


def last_number(text: str) -> str | None:
    """The last number in the text, in one spelling: "$1,234.50" is 1234.5, and "3/4" 0.75.
    "1.234,5" is 1234.5 too, but "1,234" is 1234."""
    text = _THIN_SPACE.sub("", text)
    found = _NUMBER.findall(_LATEX_FRACTION.sub(r" \1/\2", _LATEX_COMMA.sub(",", text)))
    if not found:
        return None
    minus, with_comma, digits, divisor = found[-1]
    value = Decimal(digits.replace(",", "") or with_comma.replace(".", "").replace(",", "."))
    if divisor:
        if not Decimal(divisor):
            return None
        value /= Decimal(divisor)
    plain = f"{value:f}"
    return "-" * bool(minus and value) + (plain.rstrip("0").rstrip(".") if "." in plain else plain)


def chosen_letter(text: str) -> str | None:
    """The option that a reply chooses, as a capital letter.

    The last statement such as "the answer is B" decides. Without one, it is the letter that opens
    a line, as in "B. Paris", or else one that is named in passing, as in "I pick B". A reply that
    names several options in the same way has chosen none.
    """
    text = _MARKUP.sub("", text.rpartition("</think>")[2].replace("\r", "")).strip()
    found = list(_FINAL_ANSWER.finditer(text))[-1:]
    for rule in (_OPENING, _IN_PASSING):
        letters = {_letter(match) for match in found or rule.finditer(text)}
        if len(letters) == 1:
            return letters.pop()
    return None


def _letter(match: re.Match[str]) -> str | None:
    letter = match["enclosed"] or match["capital"] or match["small"]
    return None if match["second"] else letter.upper()


NAMED: dict[str, Callable[[str], str | None]] = {
    "text": normalised,
    "exact": str,
    "number": last_number,
    "choice": chosen_letter,
}


def check(key: Any) -> None:
    pattern = isinstance(key, re.Pattern) and isinstance(key.pattern, str)
    if not (pattern or callable(key) or (isinstance(key, str) and key in NAMED)):
        raise InputError(
            f"key is {quote(key)}; it must be {', '.join(map(repr, NAMED))}, a pattern of text "
            "from re.compile, or a function."
        )


def unsaved(text: str) -> None:
    """Stands for a user's function in a blend that was read from a file, which holds no code."""
    raise InputError(UNSAVED)


class Parser:
    """Finds keys, once for each distinct text. It remembers the texts, so make one for each call.

    Of a pattern's first match, the key is the first group that took part, or else the whole match.
    A function gets the reply as text. If it raises, that reply is no answer, with one warning.
    """

    def __init__(self, key: Key) -> None:
        check(key)
        self._key = key
        self._found: dict[str, Any] = {}
        self._warned = False

    def reply(self, value: Any) -> Any:
        """The key of one reply, which may also be a number or a truth value."""
        text = value if type(value) is str else as_text(value)
        if text not in self._found:
            self._found[text] = self._parse(text) if text.strip() else None
        return self._found[text]

    def truth(self, value: Any) -> Any:
        """A pattern describes how members reply, so a truth that it does not match is taken as it
        stands: beside the reply "Answer: B", the truth is "B"."""
        found = self.reply(value)
        if found is None and isinstance(self._key, re.Pattern):
            return as_text(value).strip() or None
        return found

    def replies(self, column: Column) -> np.ndarray:
        """The key of each reply, as objects."""
        return _objects(map(self.reply, as_numpy(column).tolist()))

    def labels(self, column: Column, truths: bool = False) -> Column:
        """For a classifier, only text is parsed: numbers may be probabilities or classes already.

        Classes follow the rules of "text" by themselves, so under it they keep their spelling.
        """
        values = as_numpy(column)
        if values.dtype.kind not in "OUT" or values.shape[1:] not in ((), (1,)):
            return column
        parse = self.truth if truths else self.reply

        def label(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            found = parse(value)
            return value if self._key == "text" and found is not None else found

        return _objects(map(label, values.ravel().tolist()))

    def _parse(self, text: str) -> Any:
        if isinstance(self._key, str):
            found = NAMED[self._key](text)
        elif isinstance(self._key, re.Pattern):
            match = self._key.search(text)
            found = match and next(filter(None, match.groups() or [match[0]]), "").strip()
        else:
            found = self._call(self._key, text)
        return None if is_missing(found) or (isinstance(found, str) and not found) else found

    def _call(self, function: Callable[[str], Any], text: str) -> Any:
        try:
            found = function(text)
        except Exception as error:
            if function is unsaved:
                raise
            if not self._warned:
                warnings.warn(
                    f"The key raised {quote(error)} for {quote(text)}. Such replies count as no "
                    "answer; return None for them to silence this.",
                    stacklevel=2,
                )
            self._warned = True
            return None
        if not isinstance(found, Hashable):
            raise InputError(
                f"the key returned {quote(found)} for {quote(text)}; it must return text, a "
                "number, a tuple or None."
            )
        return found


def as_text(value: Any) -> str:
    """Whole numbers arrive as floats when some in their column are missing."""
    if is_missing(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, object)
