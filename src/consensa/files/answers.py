"""A table of open-ended answers: which columns are members, and their cells as text."""

from dataclasses import replace

import numpy as np
import polars as pl

from consensa.files import headers, screening
from consensa.files.classes import Classes
from consensa.files.column import MISSING, SEPARATOR, Column, grouped
from consensa.files.table import Table
from consensa.panel import Kind
from consensa.panel.columns import SAMPLE_ROWS
from consensa.panel.keys import Key, Parser
from consensa.panel.marks import ENOUGH_ROWS
from consensa.panel.names import Role

# A member shares at least this part of its answers with some other column. A question, or a
# reason, meets an answer's key only by chance.
LEAST_AGREEMENT = 0.05


def interpret(table: Table, members: dict[str, Kind] | None = None) -> None:
    """Keep each member's answers and any confidences. Without an answer beside it, a column such as
    `llama__greedy` is a member of that name."""
    headers.interpret(table, Classes(), members)
    kept = []
    for columns in grouped(table.columns).values():
        if any(map(_holds_answers, columns)):
            own = [c for c in columns if _holds_answers(c) or c.role is Role.CONFIDENCE]
            others = [column.name for column in columns if column not in own]
            table.left_out |= dict.fromkeys(others, "neither an answer nor a confidence")
            kept += own
        else:
            kept += [replace(c, member=c.name, suffix=None, meaning=None) for c in columns]
    table.columns = kept


def complete(columns: list[Column]) -> list[Column]:
    """Without the confidences whose answers were left out."""
    members = {column.member for column in columns if _holds_answers(column)}
    return [column for column in columns if column.member in members]


def _holds_answers(column: Column) -> bool:
    return column.suffix is None or column.role is Role.LABEL


def texts(column: Column) -> pl.Series:
    """The cells as text, with null for no answer. "None" and "null" may well be answers."""
    column.require_plain()
    cells = column.cells.fill_nan(None) if column.cells.dtype.is_float() else column.cells
    text = cells.cast(pl.String)
    if cells.dtype == pl.Boolean:  # as Python writes them, for the key "exact"
        text = text.str.to_titlecase()
    words = (MISSING if column.source.is_text else ()) if column.missing is None else column.missing
    return text.set(text.str.strip_chars().is_in(["", *words]).fill_null(False), None)


def truth(target: Column) -> pl.Series:
    """For each row, the list of answers that count as right, or null."""
    return texts(target).str.split(SEPARATOR)


class Screen:
    """Gives the reason why a column is no member, from the keys of a sample of the rows."""

    def __init__(self, table: Table, key: Key) -> None:
        self._parser = Parser(key)
        self._step = table.length // SAMPLE_ROWS + 1
        whole = [c for c in table.columns if c.rows is None and _holds_answers(c)]
        self._keys = {column: self._sample(column) for column in whole}
        self._truth = None if table.target is None else self._sample(table.target)

    def _sample(self, column: Column) -> pl.Series:
        replies = texts(column).gather_every(self._step).to_numpy()
        return pl.Series(self._parser.replies(replies).tolist(), dtype=pl.String)

    def __call__(self, column: Column) -> str | None:
        ours = self._keys.get(column)
        if ours is None:
            return None
        if not ours.count():
            return "the key finds nothing in it" if texts(column).count() else "empty"
        others = [keys for other, keys in self._keys.items() if other is not column]
        if self._truth is not None:
            if (same := ours == self._truth).all() and same.count() >= screening.MANY_CONTROLS:
                return "a copy of the target"
            others.append(self._truth)
        # A few remarks in a table of some size are judged on all that there is of them.
        enough = min(ENOUGH_ROWS, ours.count()) if len(ours) >= ENOUGH_ROWS else ENOUGH_ROWS
        shared = (same for theirs in others if (same := ours == theirs).count() >= enough)
        agreement = [np.mean(same.drop_nulls().to_numpy()) for same in shared]
        if agreement and max(agreement) < LEAST_AGREEMENT:
            return f"values such as {texts(column).drop_nulls()[0][:30]!r} match no other column's"
        return None
