"""Which of the members' hard labels are classes, for arrays and for files alike.

A label is a class unless it is a slip, which is a rare spelling of another, or a stray reply, such
as a language model's "I cannot answer". Members agree on a class more often than chance would have
it, and they do not on a stray reply, unless the same rows make them all refuse. Only true labels
can tell that from a class.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import Column
from consensa.panel.spelling import ClassNames, folded, is_whole, without_slips
from consensa.panel.view import MAX_CLASSES

# A reply is rare up to this share of the rows, or of a typical class's votes.
RARE_SHARE = 0.02
# Among this many or more, a single reply is rare too, though its share is larger.
ONE_IS_RARE = 15
# A reply that a member gives this often is no accident.
LEAST_REPEATS = 3
# More members than this are a crowd, in which one answer may be all that a member gave.
LEAST_CROWD = 100
# Agreement counts as more than chance from so many standard errors up.
STANDARD_ERRORS = 3
# A class that fills so many labelled rows' worth of votes is true on none of them with a chance of
# about exp(-4), which is under 2%.
TELLING_ROWS = 4
# So many rows usually show that members agree on every label, which spares a pass over the rest.
FIRST_ROWS = 500
# On fewer rows than this, even fixed classes may each occur only once.
LEAST_OPEN_ENDED_ROWS = 30
# More classes than this, with fewer rows than this for each, may be open-ended answers.
MANY_CLASSES = 20
FEW_ROWS_A_CLASS = 10

OPEN_ENDED = "If each row has answers of its own, use BlendAnswers."


class Votes(NamedTuple):
    """One member's hard labels or, with `owners`, those of several."""

    rows: np.ndarray | None  # It is None if there is one label for each row.
    column: Column
    labels: list[Any]  # These are the distinct ones.
    confident: bool = False  # Whether each label comes with a confidence, as a refusal would not.
    owners: np.ndarray | None = None  # For each label, its member, counting from 0.


class _Tally(NamedTuple):
    """An entry for each vote."""

    rows: np.ndarray
    members: np.ndarray
    codes: np.ndarray


class _Agreement(NamedTuple):
    """For each label, counts of the pairs that its votes make with the others on their rows."""

    pairs: np.ndarray  # These are the pairs that agree.
    excess: np.ndarray  # So many more agree than would by chance.
    most: np.ndarray  # This would be the excess if all agreed.
    noise: np.ndarray  # An excess below this may be chance.

    @classmethod
    def of(cls, votes: _Tally, labels: int) -> "_Agreement":
        """By chance, the share of pairs that agree is the label's share of all votes."""
        everyone = np.bincount(votes.codes, np.bincount(votes.rows)[votes.rows] - 1, labels)
        by_chance = everyone * np.bincount(votes.codes, minlength=labels) / max(len(votes.codes), 1)
        _, codes, alike = _pairs(votes.rows, votes.codes)
        pairs = np.bincount(codes, alike * (alike - 1), labels)
        # The count is about Poisson, but each pair counts from both of its sides. One more pair is
        # allowed for, since a Poisson count with a small mean has a long tail.
        noise = STANDARD_ERRORS * np.sqrt(2 * by_chance) + 2
        return cls(pairs, pairs - by_chance, everyone - by_chance, noise)


def classes_named(
    votes: Sequence[Votes], known: Sequence[Any], rows: int, labelled: np.ndarray | None
) -> list[list[Any]]:
    """The labels of each member that are classes. Those in `y` or in a header are `known` to be.
    `labelled` lists the rows that have a true label, if those are of several classes.

    Members that share a `Votes` get one list together where they cannot differ in spelling.
    """
    labels = list(dict.fromkeys(label for own in votes for label in own.labels))
    if len(labels) > 2 * MAX_CLASSES:  # The caller refuses so many.
        return [own.labels for own in votes]
    words, word_of = np.unique(np.array(list(map(folded, labels)), object), return_inverse=True)
    is_known = np.zeros(len(words), bool)
    is_known[word_of[list(map(ClassNames(dict.fromkeys(known)).has, labels))]] = True
    in_words = np.array([not is_whole(word) for word in words], bool)  # A number is no refusal.
    testable = labelled is not None and (in_words & ~is_known).any()
    many = len(words) > rows / 2 and rows >= LEAST_OPEN_ENDED_ROWS
    spelt_alike = len(words) == len(labels)
    if (
        spelt_alike
        and not (many or testable)
        and (is_known.all() or _all_confirmed(votes, labels, in_words[word_of]))
    ):
        return [own.labels for own in votes]

    tally = _tally(votes, labels)
    by_word = tally._replace(codes=word_of[tally.codes])
    if many and all(isinstance(label, str) for label in labels):
        _refuse_open_ended(by_word)
    confident = np.repeat([own.confident for own in votes], list(map(_members, votes)))
    stray = _rare_replies(by_word, is_known)
    if not may_be_open_ended(int(np.count_nonzero(~stray)), rows):
        stray |= _refusals(by_word, in_words & ~is_known & ~stray, confident, rows, labelled)
    if np.count_nonzero(~stray) < 2:  # A classifier needs two classes.
        stray[:] = False
    strays = set(compress(labels, stray[word_of]))
    if spelt_alike:
        return [[label for label in own.labels if label not in strays] for own in votes]

    counts: list[dict[Any, int]] = [{} for _ in confident]
    for k, code, count in zip(*_pairs(tally.members, tally.codes), strict=True):
        if labels[code] not in strays:
            counts[k][labels[code]] = count
    return list(map(without_slips, counts))


def rare_among(count: float) -> float:
    """Up to how many replies are rare among so many."""
    return max(RARE_SHARE * count, count >= ONE_IS_RARE)


def may_be_open_ended(classes: int, rows: int) -> bool:
    """Among so many classes, a refusal cannot be told from an answer that only one member gives."""
    return classes > max(MANY_CLASSES, rows / FEW_ROWS_A_CLASS)


def omits_a_class(named: np.ndarray, others: int, shares: np.ndarray) -> bool:
    """Whether a member never names a class that it should have named by now.

    Its `others` replies are then likely that class under another name. `named` counts its answers
    by class, and `shares` are the classes' frequencies.
    """
    expected = shares[named == 0] * (named.sum() + others)
    return bool((expected >= min(others, LEAST_REPEATS)).any())


def _rare_replies(votes: _Tally, known: np.ndarray) -> np.ndarray:
    """The labels that are far rarer than a typical class, that no two members give on the same
    row, and that are not what any member mainly says."""
    rows, members, codes = votes
    counts = np.bincount(codes, minlength=len(known))
    typical = int(counts @ counts) / max(len(codes), 1)  # The count of a random vote's label.
    stray = ~known & (counts <= rare_among(typical))
    rare = stray[codes]
    stray[_pairs(rows[rare], codes[rare], least=2)[1]] = False
    least = LEAST_REPEATS if members.max(initial=0) >= LEAST_CROWD else 1
    speakers, said, times = _pairs(members[rare], codes[rare], least)
    stray[said[2 * times > np.bincount(members)[speakers]]] = False
    return stray


def _refusals(
    votes: _Tally,
    possible: np.ndarray,
    confident: np.ndarray,
    rows: int,
    labelled: np.ndarray | None,
) -> np.ndarray:
    """The `possible` labels that some member gives often, and that others confirm only by chance
    or that the true labels refute.

    A typical class has the share kappa of the excess agreement that it could have (Fleiss,
    "Measuring nominal scale agreement among many raters"). A label is a refusal if its excess is
    within the noise of chance, and surely under half of a typical class's. If several members give
    it, it must be under a quarter, since they may share a class that is merely hard to tell.
    It stays a class if it comes with a confidence, or from a member that abstains on most rows,
    mostly gives such labels, or never names one of the classes.
    """
    size = len(possible)
    if not possible.any():
        return possible
    shares = np.bincount(votes.codes, minlength=size) / max(len(votes.codes), 1)
    agreement = _Agreement.of(votes, size)
    kappa = agreement.excess.sum() / max(agreement.most.sum(), 1)
    givers = np.bincount(_pairs(votes.members, votes.codes)[1], minlength=size)
    upper_bound = agreement.excess.clip(0) + agreement.noise
    telling = kappa * agreement.most > np.where(givers > 1, 4, 2) * upper_bound
    refuted = np.zeros(size, bool) if labelled is None else _refuted(votes, labelled, size)
    unconfirmed = possible & (refuted | (telling & (agreement.excess < agreement.noise)))

    answers = np.bincount(votes.members)
    doubtful = unconfirmed[votes.codes]
    speakers, said, times = _pairs(votes.members[doubtful], votes.codes[doubtful], LEAST_REPEATS)
    often = refuted[said] | (times > RARE_SHARE * answers[speakers])
    speakers, said = speakers[often], said[often]
    believed = confident[: len(answers)] | (2 * answers < rows)
    for k in np.unique(speakers[~believed[speakers]]):
        named = np.bincount(votes.codes[votes.members == k], minlength=size)[~unconfirmed]
        others = answers[k] - named.sum()
        believed[k] = others >= named.sum() or omits_a_class(named, others, shares[~unconfirmed])
    refusals = np.zeros(size, bool)
    refusals[said] = True
    refusals[said[believed[speakers]]] = False
    return refusals


def _refuted(votes: _Tally, labelled: np.ndarray, labels: int) -> np.ndarray:
    """The labels that `y` would hold if they were classes, so often do they come on its rows.

    Where rows were chosen for labelling by their class, one that was passed over is named there
    only by mistake. So a label must be at least half as frequent there as on all rows.
    """
    share_of_row = 1 / np.bincount(votes.rows)[votes.rows]
    worth = np.bincount(votes.codes, share_of_row, labels)
    tested = np.bincount(votes.codes, share_of_row * np.isin(votes.rows, labelled), labels)
    return (tested >= TELLING_ROWS) & (2 * tested * worth.sum() >= worth * tested.sum())


def _refuse_open_ended(votes: _Tally) -> None:
    """The share of votes whose label occurs on one row only estimates the chance that the next
    row's answer is new (Good, "The population frequencies of species")."""
    rows_of_label = np.bincount(_pairs(votes.rows, votes.codes)[1])
    once = np.mean(rows_of_label[votes.codes] == 1)
    if once > 1 / 2:
        raise InputError(
            f"{once:.0%} of the members' answers occur on one row only, so they are no fixed "
            f"classes. {OPEN_ENDED} If they are classes in free text, pass a key to parse them."
        )


def _all_confirmed(votes: Sequence[Votes], labels: list[Any], in_words: np.ndarray) -> bool:
    """Whether the first rows show that no label is a stray reply."""
    if any(own.rows is not None for own in votes):
        return False
    first = _tally([own._replace(column=own.column[:FIRST_ROWS]) for own in votes], labels)
    agreement = _Agreement.of(first, len(labels))
    return bool(np.where(in_words, agreement.excess >= agreement.noise, agreement.pairs > 0).all())


def _members(votes: Votes) -> int:
    return 1 if votes.owners is None else int(votes.owners.max(initial=0)) + 1


def _tally(votes: Sequence[Votes], labels: list[Any]) -> _Tally:
    """The codes are places in `labels`."""
    index = ClassIndex(np.array(labels, object))
    parts = []
    first = 0
    for own in votes:
        codes = index.look_up(own.column)
        given = np.flatnonzero(codes >= 0)
        fits = own.rows is not None and len(own.rows) == len(codes)  # If not, it is refused later.
        rows = np.asarray(own.rows, np.intp)[given].clip(0) if fits else given
        owners = np.zeros_like(given) if own.owners is None else own.owners[given]
        parts.append((rows, first + owners, codes[given]))
        first += _members(own)
    return _Tally(*map(np.concatenate, zip(*parts, strict=True)))


def _pairs(first: np.ndarray, second: np.ndarray, least: int = 1) -> tuple[np.ndarray, ...]:
    """The pairs that occur at least so often, as two arrays, and their counts."""
    size = int(second.max(initial=0)) + 1
    pairs, counts = np.unique(first * size + second, return_counts=True)
    often = counts >= least
    return *np.divmod(pairs[often], size), counts[often]
