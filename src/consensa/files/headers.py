"""Whose each column is and what it holds, by the library's rules on names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from consensa.files import names
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.screening import are_probabilities, is_cut_from
from consensa.files.table import Table
from consensa.panel import Kind
from consensa.panel.names import meanings, split_header

_MARK = re.compile(r"[-_.: ]+")
_CHANCE = re.compile(r"(?i)[-_. ]+(p|prob|proba|probability|pred|class)$")
_CONFIDENCE = re.compile(r"(?i)(.+?)[-_. ]+(confidence|conf|score)")
_LABEL = re.compile(r"(?i)[-_. ]+(label|pred|prediction|class|answer)$")
_NEGATION = re.compile(r"(?i)(^|[-_. ])(not|non|no)$")


def interpret(table: Table, classes: Classes, members: Mapping[str, Kind] | None = None) -> None:
    """Set each column's member, suffix and meaning. `members` are a fitted model's, if any."""
    if table.is_wide:
        table.columns = [_split(column, classes, members or ()) for column in table.columns]
        table.columns = _with_other_marks(table.columns, classes, members)
        table.columns = _with_confidences(table.columns, classes, members)
    found: dict[Column, Column] = {}
    for columns in grouped([column for column in table.columns if column.suffix]).values():
        own = meanings([column.suffix for column in columns], classes.has)
        found |= {column: replace(column, meaning=own[column.suffix]) for column in columns}
    table.columns = [found.get(column, column) for column in table.columns]


def as_numbers(table: Table) -> None:
    """Numbers have no classes, so a column's whole name is its member's."""
    if table.is_wide:
        table.columns = [
            replace(column, member=column.name, suffix=None, meaning=None)
            if column.suffix
            else column
            for column in table.columns
        ]


def _split(column: Column, classes: Classes, members: Collection[str]) -> Column:
    member, suffix = split_header(column.name, classes.has)
    if suffix is None or (column.name in members and member not in members):
        return column
    return replace(column, member=member.strip(), suffix=suffix.strip())


def _with_other_marks(
    columns: list[Column], classes: Classes, members: Mapping[str, Kind] | None
) -> list[Column]:
    """Read `gbm_cat` as `gbm__cat` where the values show that it is, or the model has `gbm`."""
    families: defaultdict[str, dict[Column, Column]] = defaultdict(dict)
    for column in columns:
        if column.suffix is None and column.is_plain and (parts := _cut(column.name, classes)):
            families[parts[0]][column] = replace(column, member=parts[0], suffix=parts[1])
    found: dict[Column, Column] = {}
    for member, family in families.items():
        if members is None:
            belongs = _vary_and_sum_to_one(list(family)) or _is_first_class(family, classes)
        else:
            known = any(names.find(column.name, members) for column in family)
            belongs = not known and names.find(member, members) is not None
        if belongs and all(column.member != member for column in columns):
            found |= family
    return [found.get(column, column) for column in columns]


def _with_confidences(
    columns: list[Column], classes: Classes, members: Mapping[str, Kind] | None
) -> list[Column]:
    """Read `llm_confidence` beside the labels `llm` or `llm_label` as `llm__confidence`."""
    bare = [column for column in columns if column.suffix is None and column.is_plain]
    labels = {_LABEL.sub("", column.name): column for column in bare}
    found: dict[Column, Column] = {}
    for confidence in bare:
        named = _CONFIDENCE.fullmatch(confidence.name)
        if named is None or named[1] not in labels:
            continue
        member = named[1]
        label = labels[member]
        if members is None:
            votes = not label.is_numbers or (len(classes) > 0 and classes.covers(label))
            belongs = votes and confidence.is_numbers and not is_cut_from(label, confidence)
        else:
            belongs = members.get(names.find(member, members) or "") is Kind.CONFIDENCE
        if belongs:
            found[label] = replace(label, member=member, suffix="label")
            found[confidence] = replace(confidence, member=member, suffix="confidence")
    return [found.get(column, column) for column in columns]


def _cut(name: str, classes: Classes) -> tuple[str, str] | None:
    """Before the longest ending that is a class or, where none is known, at the last mark."""
    marks = [mark for mark in _MARK.finditer(name) if mark.start() and mark.end() < len(name)]
    if len(classes):
        marks = [mark for mark in marks if classes.has(name[mark.end() :])][:1]
    if not marks:
        return None
    return _CHANCE.sub("", name[: marks[-1].start()]), name[marks[-1].end() :]


def _vary_and_sum_to_one(columns: list[Column]) -> bool:
    """Two members that both stay near a half would sum to 1 as well."""
    return are_probabilities(columns) and columns[0].sample.drop_nulls().to_numpy().std() > 0.05


def _is_first_class(family: dict[Column, Column], classes: Classes) -> bool:
    """Whether a lone column, which would pass for the second class's, is named for the first."""
    column, *others = family.values()
    if others or len(classes) != 2 or not (column.is_chance and column.has_fractions):
        return False
    name = classes.find(column.suffix or "")
    if name != min(classes.values) or _NEGATION.search(column.member):
        return False
    # The library itself knows `gbm_prob_churn`, and `model_0` is no class's.
    return name.isdigit() == (names.claimed_class(column.name) is not None)
