"""What a fit does with replies that it cannot read: it leaves them out, or it refuses them."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from consensa.errors import OutputError, StrayReplyWarning
from consensa.panel import answers
from consensa.panel.invalid import NO_NUMBER, Unreadable, quote
from consensa.panel.kinds import Task
from consensa.panel.view import Panel
from consensa.panel.votes import (
    LEAST_REPEATS,
    OPEN_ENDED,
    may_be_open_ended,
    omits_a_class,
    rare_among,
)

MOST_SHOWN = 5  # A warning quotes this many replies, and its `replies` has them all.
# Language models open a refusal in these ways, in English. It only ever causes a warning.
_REFUSAL = re.compile(
    r"\s*(i (can ?not|can['’]t|am|won['’]t|apologi)|i['’]m |sorry\W|as an ai)", re.I
)


def drop_strays(panel: Panel, labels: np.ndarray | None) -> Panel:
    """Leave out a fit's unreadable replies with a warning, unless they may be real answers.

    A few may be left out of any member. Many may be left out of one that names the classes on most
    rows, and names every class. `labels` are the rows' class indexes, if there are any.
    """
    unreadable = panel.unreadable
    assert unreadable is not None
    named = np.zeros((len(panel.members), panel.width))
    answered = np.zeros(len(panel.members))
    for _, given in answers.read(panel):
        np.add.at(named, given.who, given.values.T)
        answered += np.bincount(given.who, minlength=len(answered))
    shares = named.sum(0) / max(answered.sum(), 1)
    if labels is not None:
        shares = np.maximum(shares, _class_counts(labels, panel.width) / len(labels))
    open_ended = may_be_open_ended(panel.width, len(panel))
    fixed_classes = panel.task is Task.CLASSIFICATION and not open_ended

    replies: dict[str, dict[str, int]] = {}
    refusers: list[str] = []
    for k in np.unique(unreadable.members):
        own = unreadable.take(unreadable.members == k)
        mainly = len(own.rows) >= max(int(answered[k]), LEAST_REPEATS)
        many = len(own.rows) > rare_among(len(panel))
        refused = _misread(own, labels, named[k])
        omits = omits_a_class(named[k], len(own.rows), shares)
        if mainly or (many and (not fixed_classes or omits)):
            refused = refused or 0
        if refused is not None:
            problem = own.problem(refused) + f" {OPEN_ENDED}" * open_ended
            raise OutputError(problem, panel.members[k], own.rows[refused])
        replies[panel.members[k]] = dict(Counter(map(str, own.replies)).most_common())
        refusers += [panel.members[k]] * many
    warnings.warn(StrayReplyWarning(_describe(replies), replies), stacklevel=5)
    return replace(panel, unreadable=None, refusers=tuple(refusers))


def question_refusals(classes: list[Any]) -> None:
    """Warn of a class that only the members' votes stand for, and that reads like a refusal.

    Members that refuse the same rows agree just as they would on a class, so it has to stay one.
    """
    if found := [name for name in classes if isinstance(name, str) and _REFUSAL.match(name)]:
        warnings.warn(
            f"{quote(found[0])} is taken for a class, but reads like a refusal. If it is one, make "
            "it a missing value, or pass a key that finds nothing in it.",
            stacklevel=7,
        )


def _misread(own: Unreadable, labels: np.ndarray | None, named: np.ndarray) -> int | None:
    """The first of one member's replies that is a real answer in another spelling, if any is."""
    entries = defaultdict(list)
    for entry, reply in enumerate(own.replies):
        entries[str(reply)].append(entry)
    for text, found in entries.items():
        if own.reasons[found[0]] == NO_NUMBER:
            if sum(map(str.isdigit, text)) > sum(map(str.isalpha, text)):  # such as "1,200"
                return found[0]
        elif labels is not None and len(found) >= LEAST_REPEATS:
            truths = _class_counts(labels[own.rows[found]], len(named))
            # It comes on the rows of a class that the member never names.
            if 2 * truths[named == 0].max(initial=0) > truths.sum():
                return found[0]
    return None


def _class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels[~np.isnan(labels)].astype(int), minlength=classes)


def _describe(replies: dict[str, dict[str, int]]) -> str:
    shown = [
        f"{quote(text)} from {name!r} on {count:,} row{'s' * (count > 1)}"
        for name, own in replies.items()
        for text, count in own.items()
    ]
    more = f", and {len(shown) - MOST_SHOWN:,} more" * (len(shown) > MOST_SHOWN)
    return f"Left out stray replies: {', '.join(shown[:MOST_SHOWN])}{more}."
