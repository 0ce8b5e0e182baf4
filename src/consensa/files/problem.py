"""A table that no model has seen yet: which columns are members, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from consensa.errors import InputError
from consensa.files import answers, headers, names, replies, screening, task, vocabulary
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.options import ANSWERS, Options, listed
from consensa.files.table import Table
from consensa.panel import Task, check_size
from consensa.panel.keys import Key


@dataclass(frozen=True)
class Problem:
    """`table` holds only members' columns. `classes` is None for numbers and answers."""

    table: Table
    classes: Classes | None
    key: Key | None


def recognise(table: Table, options: Options) -> Problem:
    """Settle the members, the task and the classes. What is dropped goes to `table.left_out`."""
    key = replies.key_of(options.key)
    if options.task == ANSWERS:
        return _of_answers(table, options, key or "text")
    replies.parse_target(table, key)
    target = table.target
    if target is not None:
        target.require_plain()
        if not target.filled().count():
            raise InputError(f"the target {target.name!r} is empty{_after_key(options)}")
    labels = vocabulary.of_target(table)
    headers.interpret(table, labels)
    if options.task == Task.REGRESSION or not (options.task or task.names_classes(table, labels)):
        headers.as_numbers(table)
    replies.parse_members(table, key)
    candidates = _Candidates(table, options)
    candidates.drop(screening.by_name, every=True)
    check_size(len(grouped(table.columns)), crowd=bool(options.long))
    candidates.drop(screening.by_type)
    if all(c.rows is not None and screening.by_type(c) == "empty" for c in table.columns):
        raise InputError(
            f"{table.columns[0].source.path}: column {table.columns[0].name!r} is empty"
        )
    _drop_counters(table, candidates)
    if target is None and not any(column.suffix for column in table.columns):
        candidates.drop(lambda c: None if c.sample.dtype.is_float() else candidates.no_vote(c))

    classify = (options.task or task.of(table.columns, target)) == Task.CLASSIFICATION
    if target is not None:
        candidates.drop(lambda column: screening.copy_of_target(column, target, classify))
    if classify:
        known = vocabulary.declared(table)
        candidates.drop(
            lambda c: screening.no_class(c, known) if len(known) > 1 else candidates.no_vote(c)
        )
    else:
        candidates.drop(screening.no_number)
    classes = vocabulary.complete(table, known) if classify else None
    alone = len(table.columns) == len(table.columns[0].members) == 1
    if alone and len(table.left_out) > 1 and not options.members:
        raise candidates.failure(f"only {table.columns[0].name!r} looks like a member")
    return Problem(table, classes, key)


def _of_answers(table: Table, options: Options, key: Key) -> Problem:
    if table.target is not None and not answers.texts(table.target).count():
        raise InputError(f"the target {table.target.name!r} is empty")
    answers.interpret(table)
    candidates = _Candidates(table, options)
    candidates.drop(screening.by_name, every=True)
    check_size(len(grouped(table.columns)), crowd=bool(options.long))
    candidates.drop(lambda column: None if column.is_plain else screening.by_type(column))
    candidates.drop(answers.Screen(table, key))
    table.columns = answers.complete(table.columns)
    return Problem(table, None, key)


class _Candidates:
    """Drops columns from a table, with reasons. Those that --members names are never dropped."""

    def __init__(self, table: Table, options: Options) -> None:
        self._table = table
        wanted = listed(options.members)
        self._chosen = bool(wanted)
        self._after_key = _after_key(options)
        self._other_task = (
            "" if options.task else "; if answers are open-ended, pass --task answers"
        )
        members = dict.fromkeys(name for column in table.columns for name in column.members)
        for glob in wanted:
            if not any(names.matches(name, [glob]) for name in members):
                raise InputError(f"--members {glob!r} matches none of {names.some(members)}")
        if wanted:
            chosen = [{m: m for m in c.members if names.matches(m, wanted)} for c in table.columns]
            pairs = zip(table.columns, chosen, strict=True)
            table.columns = [column.renamed(own) for column, own in pairs if own]

    def drop(self, reason: Callable[[Column], str | None], every: bool = False) -> None:
        """Unless `every`, only columns that were not announced as members are put to the test."""
        table = self._table
        kept = []
        for column in table.columns:
            announced = column.suffix is not None or column.rows is not None
            why = None if self._chosen or (announced and not every) else reason(column)
            if why is None:
                kept.append(column)
            else:
                table.left_out[column.name if column.suffix else column.member] = why
        table.columns = kept
        if not kept:
            raise self.failure("no column looks like a member")

    def failure(self, what: str) -> InputError:
        reasons = names.some(f"{name} ({why})" for name, why in self._table.left_out.items())
        return InputError(
            f"{what}{self._after_key}; left out {reasons or 'nothing'}. Name the members with "
            "--members, or name columns of ranks MEMBER__score; if each row is one answer, pass "
            f"--long ITEM,MEMBER,VALUE{self._other_task}"
        )

    def others(self, column: Column) -> list[Column]:
        return [other for other in self._table.columns if other is not column]

    def no_vote(self, column: Column) -> str | None:
        return screening.no_vote(column, self.others(column))


def _after_key(options: Options) -> str:
    """A column in which the key finds nothing looks empty."""
    return " once --key has parsed the text" if options.key else ""


def _drop_counters(table: Table, candidates: _Candidates) -> None:
    """Before the task is judged, since their values would count as evidence."""
    target = [table.target] if table.target else []
    candidates.drop(
        lambda column: screening.row_numbers(column, candidates.others(column) + target)
    )
    for basis in (target, [column for column in table.columns if column.rows is None]):
        samples = [c.sample.alias(str(i)) for i, c in enumerate(basis) if c.sample.dtype.is_float()]
        if samples:
            typical = pl.DataFrame(samples).select(pl.concat_list(pl.all()).list.median())
            candidates.drop(partial(screening.id_or_clock, typical=typical.to_series().to_numpy()))
            return
