"""Whose each column is and what it holds, by the library's rules on names."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from consensa.files import names
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.table import Table
from consensa.panel import Kind
from consensa.panel.marks import find_parts
from consensa.panel.names import meanings, split_header
from consensa.panel.spelling import ClassNames


def interpret(table: Table, classes: Classes, members: Mapping[str, Kind] | None = None) -> None:
    """Set each column's member, suffix and meaning. `members` are a fitted model's, if any."""
    if table.is_wide:
        table.columns = [_split(column, classes, members or ()) for column in table.columns]
        table.columns = _with_other_marks(table.columns, classes, members)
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
    """Read `gbm_cat` as `gbm__cat`, and `llm_confidence` as `llm__confidence`, where they are."""
    bare = {column.name: column for column in columns if column.suffix is None and column.is_plain}
    find = names.finder(members or ())
    parts = find_parts(
        list(bare),
        lambda name: bare[name].sample.to_numpy(),
        ClassNames(classes.values),
        None if members is None else lambda name: members.get(find(name) or ""),
    )
    found = {
        bare[name]: replace(bare[name], member=member, suffix=suffix)
        for name, (member, suffix) in parts.items()
    }
    return [found.get(column, column) for column in columns]
