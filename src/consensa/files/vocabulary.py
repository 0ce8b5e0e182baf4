"""The classes of a table that no model has seen yet.

Which votes are classes is decided in `panel/votes.py`. Here is what only files raise: words for a
missing value, -1 for an abstention, and whether the classes are text or numbers.
"""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import names, screening
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.table import Table
from consensa.panel import MAX_CLASSES
from consensa.panel.names import Role, claimed_class
from consensa.panel.spelling import is_whole, without_slips
from consensa.panel.votes import Votes, classes_named


def of_target(table: Table) -> Classes:
    """The target's classes, if it may hold any, to read the columns' names by."""
    classes = Classes()
    target = table.target
    if target is not None and not target.has_fractions and target.values.n_unique() <= MAX_CLASSES:
        classes.add(text for text in target.distinct.values() if not target.means_missing(text))
    return classes


def declared(table: Table) -> Classes:
    """The classes of the target, and of the members that have a column for each class."""
    classes = Classes()
    if table.target is not None:
        meant = {column.class_name for column in table.columns if column.class_name}
        for column in table.columns:
            meant.update(() if column.is_numbers else column.sample.drop_nulls().unique())
        classes.add(_target_classes(table.target, meant))
        if len(classes) > MAX_CLASSES:
            raise _too_many_classes(table.target)
    for columns in _with_every_class(table):
        classes.add(column.class_name or "" for column in columns)
    return classes


def complete(table: Table, known: Classes) -> Classes:
    """Add the classes that members vote for. They are spelt as in the first column to name them."""
    classes = Classes(known.values)
    voters = [column for column in table.columns if _gives_labels(column, known)]
    confident = {column.member for column in table.columns if column.role is Role.CONFIDENCE}
    votes = [_votes(c, defining=not len(known), confident=c.member in confident) for c in voters]
    voted = classes_named(votes, known.values, table.length, _labelled_rows(table.target))
    for named in dict.fromkeys(map(tuple, voted)):
        classes.add(named)
    if len(classes) > MAX_CLASSES:
        raise _too_many_classes(max(voters, key=lambda column: len(column.distinct)))
    _question_minus_one(table, voters, classes, known)
    lone = [column for column in table.columns if not column.suffix and column not in voters]
    if lone and len(known) == 2:  # a third class would be blamed on the columns of probabilities
        classes = known
    if table.target is not None and not lone:
        _question_unnamed(table, table.target, voters, classes)
    if not len(classes):
        classes.add(_opposed(lone))
    if len(voters) < len(table.columns) and set(classes.values) <= {"0", "1"}:
        classes.add(["0", "1"])
    defining = [table.target, *(columns[0] for columns in _with_every_class(table)), *voters]
    return classes.typed_like(next(filter(None, defining), table.columns[0]))


def _labelled_rows(target: Column | None) -> np.ndarray | None:
    if target is None or (labels := target.filled()).drop_nulls().n_unique() < 2:
        return None
    return labels.is_not_null().arg_true().to_numpy()


def _with_every_class(table: Table) -> list[list[Column]]:
    """Columns that sum to 1 declare their classes, even one too rare to be among the labels."""
    members = grouped([column for column in table.columns if column.class_name]).values()
    return [
        columns
        for columns in map(screening.usual, members)
        if columns[0].role is Role.SCORE or screening.are_probabilities(columns)
    ]


def _gives_labels(column: Column, classes: Classes) -> bool:
    if column.suffix is not None:
        return column.role is Role.LABEL
    if not column.is_numbers:
        return True
    return not column.has_fractions and not (
        len(classes) == 2 and column.sample.is_between(0, 1).all() and not classes.covers(column)
    )


def _votes(column: Column, defining: bool, confident: bool) -> Votes:
    texts = _label_texts(column, defining)
    cells = column.values.replace_strict(texts, default=None, return_dtype=pl.String)
    return Votes(
        column.rows,
        nw.from_native(cells, series_only=True),
        list(dict.fromkeys(texts.values())),
        confident,
        owners=column.owners if column.pooled else None,
    )


def _target_classes(target: Column, meant: Collection[str]) -> list[str]:
    """A rare spelling of a word is a slip of the hand, unless a member shows that it is `meant`."""
    texts = _label_texts(target, defining=True)
    counts = dict.fromkeys(texts.values(), 0)
    for value, count in target.values.alias("value").value_counts().rows():
        if value in texts:
            counts[texts[value]] += count
    usual = set(without_slips(counts))
    return [text for text in counts if text in usual or text in meant]


def _label_texts(column: Column, defining: bool) -> dict[Any, str]:
    """The text of each value that is an answer.

    A word such as None is one only among other words, in a column that is `defining` the classes.
    """
    if column.values.n_unique() > 2 * MAX_CLASSES:
        raise _too_many_classes(column)
    texts = column.distinct
    words = [text for text in texts.values() if not column.means_missing(text)]
    if defining and "NA" in texts.values():
        _refuse_doubtful_na(column, words)
    surely = defining and not all(map(is_whole, words))
    return {v: text for v, text in texts.items() if not column.means_missing(text, surely=surely)}


def _too_many_classes(column: Column) -> InputError:
    return InputError(
        f"{column.source.path}, column {column.name!r}: more than the limit of {MAX_CLASSES:,} "
        "classes; if these are quantities, write them as plain numbers and pass --task regression, "
        "and if each row has answers of its own, pass --task answers"
    )


def _refuse_doubtful_na(column: Column, others: list[str]) -> None:
    """Among codes such as EU and US, NA may well be North America or Namibia."""
    codes = all(word.isupper() for word in others) and set(others) != {"YES", "NO"}
    if column.missing is None and column.source.is_text and codes and 2 in map(len, others):
        raise InputError(
            f"{column.source.path}, column {column.name!r}: NA could be a class or a missing "
            "value; pass --missing '' if it is a class, or --missing NA"
        )


def _question_minus_one(
    table: Table, voters: list[Column], classes: Classes, known: Classes
) -> None:
    """Labelling rules abstain with -1, and scikit-learn marks unlabelled rows with it."""
    if not voters or voters[0].missing is not None or not {"-1", "0"} <= set(classes.values):
        return
    voted = any(classes.find(text) == "-1" for c in voters for text in c.distinct.values())
    headed = any(column.class_name == "-1" for column in table.columns)
    if not headed and not (voted and "-1" in known.values):
        raise InputError(
            "among classes that start at 0, -1 could be a class or mean no answer; pass "
            "--missing=-1 if it is no answer, or --missing '' if it is a class"
        )


def _question_unnamed(table: Table, target: Column, voters: list[Column], classes: Classes) -> None:
    """A label that no member ever gives may be a rare class, a typing error or a gap."""
    named = {classes.find(column.class_name) for column in table.columns if column.class_name}
    if any(column.role is Role.SCORE and not column.class_name for column in table.columns):
        return
    for column in voters:
        named.update(map(classes.find, column.distinct.values()))
    unnamed = [name for name in classes.values if name not in named]
    for name in unnamed:
        if target.missing is None and not any(map(str.isalnum, name)):
            raise InputError(
                f"the target has the label {name!r}, which no member gives; pass "
                f"--missing='{name}' if it marks a gap, or --missing '' if it is a class"
            )
    if unnamed and (len(table.columns) > len(grouped(table.columns)) or len(classes) > 2):
        table.notes.append(f"Labels that no member gives: {names.some(unnamed)}")


def _opposed(columns: list[Column]) -> list[str]:
    """The two classes of `prob_churn` and `prob_stay`. Unlike `prob_gbm` and `prob_rf`, one falls
    where the other rises."""
    named = {
        name: column for column in columns if (name := column.claim and claimed_class(column.name))
    }
    if len(named) != 2:
        return []
    pairs = pl.DataFrame({name: column.sample for name, column in named.items()}).drop_nulls()
    return list(named) if pairs.select(pl.corr(*pairs.columns) < 0).item() else []
