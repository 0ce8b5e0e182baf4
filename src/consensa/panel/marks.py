"""Columns such as `gbm_cat` and `llm_confidence`, whose parts are joined by another mark than `__`.

Such a name may as well be a member's own, so at fit the values must bear the reading out. Later,
the fitted members decide.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from consensa.panel.columns import has_fractions, is_missing
from consensa.panel.kinds import Kind
from consensa.panel.names import claimed_class
from consensa.panel.spelling import ClassNames

# By a column's name, the same rows of each: floats with NaN for none, or else objects.
Sample = Callable[[str], np.ndarray]
KindOf = Callable[[str], Kind | None]  # None for a name that is no fitted member's
Parts = dict[str, tuple[str, str]]  # a column's member and suffix

# On fewer rows than this, values can line up by chance.
ENOUGH_ROWS = 20
# Rounded probabilities miss a sum of 1 by less than this.
SUM_SLACK = 0.05
# Columns must vary by this much, since two members that stay near a half also sum to 1.
LEAST_STD = 0.05
_MARK = re.compile(r"[-_.: ]+")
_CHANCE = re.compile(r"(?i)[-_. ]+(p|prob|proba|probability|pred|class)$")
_CONFIDENCE = re.compile(r"(?i)(.+?)[-_. ]+(confidence|conf|score)")
_LABEL = re.compile(r"(?i)[-_. ]+(label|pred|prediction|class|answer)$")
_NEGATION = re.compile(r"(?i)(^|[-_. ])(not|non|no)$")


def find_parts(
    headers: Sequence[str], sample: Sample, classes: ClassNames, kind_of: KindOf | None
) -> Parts:
    """Of the `headers` without `__`, those that hold a part of a member's output."""
    parts = _classes(headers, sample, classes, kind_of)
    rest = [header for header in headers if header not in parts]
    return parts | _confidences(rest, sample, classes, kind_of)


def sum_to_one(columns: Sequence[np.ndarray]) -> bool:
    """Whether several samples do so on most rows."""
    if len(columns) < 2 or any(column.dtype.kind != "f" for column in columns):
        return False
    totals = np.sum(columns, axis=0)
    return bool(2 * np.sum(np.abs(totals - 1) < SUM_SLACK) > np.isfinite(totals).sum())


def is_cut_from(labels: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the label is the second of two classes just where the score is high."""
    if len(labels) != len(scores) or scores.dtype.kind != "f":
        return False
    both = np.isfinite(scores) & ~np.array(list(map(is_missing, labels)), bool)
    names = set(labels[both].tolist())
    if len(names) != 2 or both.sum() < ENOUGH_ROWS:
        return False
    second = labels[both] == max(names, key=str if labels.dtype == object else float)
    low = scores[both][~second]
    return bool(low.max() <= scores[both][second].min() and low.min() < 0.5)


def _classes(
    headers: Sequence[str], sample: Sample, classes: ClassNames, kind_of: KindOf | None
) -> Parts:
    families: defaultdict[str, Parts] = defaultdict(dict)
    for header in headers:
        if parts := _cut(header, classes):
            families[parts[0]][header] = parts
    taken = set(headers)
    found: Parts = {}
    for member, family in families.items():
        if kind_of is not None:
            belongs = kind_of(member) is not None and not any(map(kind_of, family))
        elif len(family) == 1:
            belongs = _is_first_class(family, sample, classes)
        else:
            columns = list(map(sample, family))
            belongs = sum_to_one(columns) and bool(np.nanstd(columns[0]) > LEAST_STD)
        if belongs and member not in taken:
            found |= family
    return found


def _cut(header: str, classes: ClassNames) -> tuple[str, str] | None:
    """Before the longest ending that is a class or, where none is known, at the last mark."""
    marks = [mark for mark in _MARK.finditer(header) if mark.start() and mark.end() < len(header)]
    if classes.names:
        marks = [mark for mark in marks if classes.has(header[mark.end() :])][:1]
    if not marks:
        return None
    return _CHANCE.sub("", header[: marks[-1].start()]), header[marks[-1].end() :]


def _is_first_class(family: Parts, sample: Sample, classes: ClassNames) -> bool:
    """Whether a lone column, which would pass for the second class's, is named for the first."""
    ((header, (member, suffix)),) = family.items()
    if len(classes.names) != 2 or _NEGATION.search(member):
        return False
    first = min(classes.names, key=str)
    # `gbm_prob_churn` is known as a member's own name, and `model_0` is no class's.
    claims = str(first).isdigit() == (claimed_class(header) is not None)
    if not claims or classes.find(suffix) != classes.find(first):
        return False
    values = sample(header)
    if values.dtype.kind != "f" or not has_fractions(values):
        return False
    return bool(2 * np.sum((values >= 0) & (values <= 1)) > np.isfinite(values).sum())


def _confidences(
    headers: Sequence[str], sample: Sample, classes: ClassNames, kind_of: KindOf | None
) -> Parts:
    """`llm_confidence` beside the labels `llm` or `llm_label`."""
    labels = {_LABEL.sub("", header): header for header in headers}
    found: Parts = {}
    for header in headers:
        named = _CONFIDENCE.fullmatch(header)
        if named is None or named[1] not in labels:
            continue
        member = named[1]
        if kind_of is None:
            belongs = _are_confident(sample(labels[member]), sample(header), classes)
        else:
            belongs = kind_of(member) is Kind.CONFIDENCE
        if belongs:
            found[labels[member]] = member, "label"
            found[header] = member, "confidence"
    return found


def _are_confident(labels: np.ndarray, confidences: np.ndarray, classes: ClassNames) -> bool:
    if labels.dtype.kind == "f":
        said = np.unique(labels[np.isfinite(labels)]).tolist()
        if not classes.names or not all(map(classes.has, said)):
            return False
    return confidences.dtype.kind == "f" and not is_cut_from(labels, confidences)
