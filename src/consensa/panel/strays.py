"""Stray replies at fit, such as a language model's rare refusal. They are no classes."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from consensa.errors import OutputError, StrayReplyWarning
from consensa.panel import answers
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import Column
from consensa.panel.invalid import NO_NUMBER, Unreadable, quote
from consensa.panel.spelling import ClassNames
from consensa.panel.view import MAX_CLASSES, Panel

RARE = 0.02  # A reply is rare up to this share: of the rows, or of a typical class's votes.
ONE_IS_RARE = 15  # Among this many or more, a single reply is rare too.
HABIT = 3  # A reply that a member gives this often is no accident.
MOST_RULES = 100  # More members than this are taken for a crowd.
HEAD_ROWS = 500  # These usually show that no label is a stray.
MOST_SHOWN = 5  # replies in a warning


class Votes(NamedTuple):
    """One member's hard labels."""

    rows: np.ndarray | None  # None if there is one for each row
    column: Column
    labels: list[Any]  # the distinct ones


def find_strays(votes: Sequence[Votes], vouched: Sequence[Any]) -> set[Any]:
    """The labels that are no classes. Those in `y` or in a column's name are `vouched` for."""
    sure = ClassNames(dict.fromkeys(vouched))
    labels = list(dict.fromkeys(label for own in votes for label in own.labels))
    if len(labels) > 2 * MAX_CLASSES:
        return set()
    known = np.array(list(map(sure.has, labels)), bool)
    if known.all() or _all_common(votes, labels):
        return set()
    rows, members, codes = _tally(votes, labels)
    stray = are_strays(rows, members, codes, known)
    return {label for label, own in zip(labels, stray, strict=True) if own}


def are_strays(
    rows: np.ndarray, members: np.ndarray, codes: np.ndarray, vouched: np.ndarray
) -> np.ndarray:
    """Which labels are strays, from each vote's row, member and label's place in `vouched`.

    A stray is far rarer than a typical class, no two members give it on the same row, and it is
    not what any member mainly says.
    """
    counts = np.bincount(codes, minlength=len(vouched))
    typical = int(counts @ counts) / max(len(codes), 1)  # the count of a random vote's label
    stray = ~vouched & (counts <= _rare_among(typical))
    rare = stray[codes]
    stray[_repeated(rows[rare], codes[rare], 2)[1]] = False
    crowd = members.max(initial=0) >= MOST_RULES  # where one answer may be all that a member gave
    speakers, habits, times = _repeated(members[rare], codes[rare], HABIT if crowd else 1)
    stray[habits[2 * times > np.bincount(members)[speakers]]] = False
    return stray if np.count_nonzero(~stray) > 1 else np.zeros_like(stray)  # two classes must stay


def _rare_among(count: float) -> float:
    return max(RARE * count, count >= ONE_IS_RARE)


def _all_common(votes: Sequence[Votes], labels: list[Any]) -> bool:
    """Whether the first rows show two members to agree on each label, which spares the rest."""
    if any(own.rows is not None for own in votes):
        return False
    heads = [own._replace(column=own.column[:HEAD_ROWS]) for own in votes]
    rows, _, codes = _tally(heads, labels)
    return len(set(_repeated(rows, codes, 2)[1].tolist())) == len(labels)


def _tally(votes: Sequence[Votes], labels: list[Any]) -> tuple[np.ndarray, ...]:
    """The row, the member and the place in `labels` of each vote."""
    index = ClassIndex(np.array(labels, object))
    parts = []
    for k, own in enumerate(votes):
        codes = index.look_up(own.column)
        given = np.flatnonzero(codes >= 0)
        fits = own.rows is not None and len(own.rows) == len(codes)
        rows = np.asarray(own.rows, np.intp)[given] if fits else given
        parts.append((rows, np.full(len(given), k), codes[given]))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _repeated(first: np.ndarray, second: np.ndarray, least: int) -> tuple[np.ndarray, ...]:
    """The pairs that occur at least so often, and their counts."""
    size = int(second.max(initial=0)) + 1
    pairs, counts = np.unique(first * size + second, return_counts=True)
    often = counts >= least
    return *np.divmod(pairs[often], size), counts[often]


def drop_strays(panel: Panel, labels: np.ndarray | None) -> Panel:
    """Leave out a fit's unreadable replies with a warning, or refuse them if they are no strays.

    `labels` are the rows' class indexes, if there are any.
    """
    unreadable = panel.unreadable
    assert unreadable is not None
    said = np.zeros((len(panel.members), panel.width))  # how much each member gave each class
    counts = np.zeros(len(panel.members))
    for _, given in answers.read(panel):
        np.add.at(said, given.who, given.values.T)
        counts += np.bincount(given.who, minlength=len(counts))
    replies: dict[str, dict[str, int]] = {}
    for k in np.unique(unreadable.members):
        own = unreadable.take(unreadable.members == k)
        mainly = len(own.rows) >= max(int(counts[k]), HABIT)
        frequent = mainly or len(own.rows) > _rare_among(len(panel))
        misread = 0 if frequent else _misread(own, labels, said[k])
        if misread is not None:
            raise OutputError(own.problem(misread), panel.members[k], own.rows[misread])
        replies[panel.members[k]] = dict(Counter(map(str, own.replies)).most_common())
    warnings.warn(StrayReplyWarning(describe(replies), replies), stacklevel=5)
    return replace(panel, unreadable=None)


def _misread(own: Unreadable, labels: np.ndarray | None, said: np.ndarray) -> int | None:
    """The first of one member's replies that is a real answer in another spelling, if any is."""
    entries: dict[str, list[int]] = {}
    for entry, reply in enumerate(own.replies):
        entries.setdefault(str(reply), []).append(entry)
    for text, found in entries.items():
        if own.reasons[found[0]] == NO_NUMBER:
            if sum(map(str.isdigit, text)) > sum(map(str.isalpha, text)):  # such as "1,200"
                return found[0]
        elif labels is not None and len(found) >= HABIT:
            truths = labels[own.rows[found]]
            counts = np.bincount(truths[~np.isnan(truths)].astype(int), minlength=len(said))
            # It comes on the rows of a class that the member never names.
            if 2 * counts[said == 0].max(initial=0) > counts.sum():
                return found[0]
    return None


def describe(replies: dict[str, dict[str, int]]) -> str:
    shown = [
        f"{quote(text)} from {name!r} on {count:,} row{'s' * (count > 1)}"
        for name, own in replies.items()
        for text, count in own.items()
    ]
    more = f", and {len(shown) - MOST_SHOWN:,} more" * (len(shown) > MOST_SHOWN)
    return f"Left out stray replies: {', '.join(shown[:MOST_SHOWN])}{more}."
