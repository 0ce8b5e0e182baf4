"""Columns of free text, such as language models' replies, as their keys."""

import re
from dataclasses import replace

import polars as pl

from consensa.errors import InputError
from consensa.files.column import Column
from consensa.files.table import Table
from consensa.panel import keys
from consensa.panel.names import Role


def key_of(option: str | None) -> keys.Key | None:
    """The key that --key names. A pattern needs a group, which tells it from a misspelt name."""
    if option is None or option in keys.NAMED:
        return option
    try:
        pattern = re.compile(option)
    except re.error as error:
        raise InputError(f"--key {option!r} is no valid pattern: {error}") from None
    if not pattern.groups:
        raise InputError(
            f"--key takes {', '.join(keys.NAMED)}, or a pattern with the answer in brackets, such "
            f"as 'Verdict: (yes|no)', not {option!r}"
        )
    return pattern


def parse_target(table: Table, key: keys.Key | None) -> None:
    if key is None or table.target is None:
        return
    given = table.target
    table.target = _parsed(given, keys.Parser(key), truths=True)
    if lost := given.filled().count() - table.target.filled().count():
        table.notes.append(f"Labels in which --key finds nothing, and which were skipped: {lost:,}")


def parse_members(table: Table, key: keys.Key | None) -> None:
    """After the headers are read, so that confidences and probabilities are known and spared."""
    if key is None:
        return
    parser = keys.Parser(key)
    table.columns = [
        _parsed(column, parser, truths=False) if _holds_replies(column) else column
        for column in table.columns
    ]


def _holds_replies(column: Column) -> bool:
    if column.suffix is not None:
        return column.role is Role.LABEL
    return column.is_plain and not (column.is_chance and column.has_fractions)


def _parsed(column: Column, parser: keys.Parser, truths: bool) -> Column:
    if column.values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    texts = {
        value: text for value, text in column.distinct.items() if not column.means_missing(text)
    }
    found = parser.labels(pl.Series(list(texts.values()), dtype=pl.String).to_numpy(), truths)
    values = column.values.cast(pl.String).replace_strict(
        dict(zip(texts, found, strict=True)), default=None, return_dtype=pl.String
    )
    return replace(column, values=values)
