"""Tables on their way through the core, counted as they pass."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from consensa.cli.summary import Summary
from consensa.errors import InputError, OutputError, StrayReplyWarning
from consensa.files import answers, handover, names, replies
from consensa.files.classes import Classes
from consensa.files.layout import Files
from consensa.files.options import ANSWERS, Fitted, Options
from consensa.files.problem import recognise
from consensa.files.table import Table
from consensa.live import Live
from consensa.panel import Kind, Panel, Task
from consensa.panel.keys import Key


@dataclass(frozen=True)
class Batch:
    table: Table
    classes: Classes | None
    predictions: dict[str, Any]
    truth: pl.Series | None
    weight: pl.Series | None
    key: Key | None = None  # by which the replies of classes have been parsed already
    open_ended: bool = False

    def panel(self, live: Live) -> Panel:
        """The predictions as the model reads them, without parsing any reply a second time."""
        schema = live.meet(self.predictions).schema
        parsed = schema.key is not None and not self.open_ended
        return (schema.with_key(None) if parsed else schema).read(self.predictions)

    @property
    def task(self) -> Task:
        return (
            Task.REGRESSION if self.classes is None and not self.open_ended else Task.CLASSIFICATION
        )


def unfitted(files: Files, summary: Summary) -> Batch:
    """All the rows, with the members and the task worked out from them."""
    problem = recognise(files.whole(), files.options)
    batch = _batch(problem.table, problem.classes, files, summary, fitting=True)
    return replace(batch, key=problem.key)


def files_for(live: Live, arguments: Sequence[str], options: Options) -> Files:
    """The files, to be read as those that the model was fitted on were."""
    if live.model.schema.open_ended:
        options = replace(options, task=ANSWERS)
    return Files(arguments, options, Fitted(_kinds(live), live.model.column_names_count))


def _kinds(live: Live) -> dict[str, Kind]:
    return dict(zip(live.members_, live.model.schema.kinds, strict=True))


def fitted(
    files: Files, live: Live, summary: Summary, whole: bool = False, learning: bool = False
) -> Iterator[Batch]:
    """The rows, read as the members and classes of a model."""
    classes = None if live.classes_ is None else Classes(live.classes_.tolist())
    members, schema = _kinds(live), live.model.schema
    for table in [files.whole()] if whole else files.batches():
        if schema.open_ended:
            answers.interpret(table, members)
        unknown = handover.keep_members(table, members, classes)
        present = {name for column in table.columns for name in column.members} | live.retired
        absent = [member for member in live.members_ if member not in present]
        # A member that is missing beside a file that is unknown is most likely that file.
        if files.joined and absent and any(not names.is_truth(name) for name in unknown):
            raise InputError(
                f"the model has no member {names.some(unknown)}, and no file is named "
                f"{names.some(absent)}; say which member a file is with NAME=FILE"
            )
        if not table.columns:
            raise InputError(
                f"none of the model's members ({names.some(live.members_)}) is among "
                f"{names.some(unknown) or 'the columns'}; is --long or a file missing?"
            )
        if not schema.open_ended:
            replies.parse_target(table, schema.key)
            replies.parse_members(table, schema.key)
        yield _batch(table, classes, files, summary, fitting=False, learning=learning)


def _batch(
    table: Table,
    classes: Classes | None,
    files: Files,
    summary: Summary,
    fitting: bool,
    learning: bool = False,
) -> Batch:
    open_ended = files.options.task == ANSWERS
    outputs, counts = handover.predictions(table, classes, fitting, open_ended)
    if open_ended and table.target is not None:
        truth: pl.Series | None = answers.truth(table.target)
    else:
        truth = handover.truth(table, classes, learning)
    summary.read(table, counts, truth)
    return Batch(table, classes, outputs, truth, handover.weight(table, truth), None, open_ended)


@contextmanager
def located(batch: Batch) -> Iterator[None]:
    """The core counts rows from 0 in each batch; the user needs the place in the file."""
    try:
        yield
    except OutputError as error:
        for column in batch.table.columns:
            if error.member in column.members and error.row is not None:
                place = column.renamed({error.member: error.member}).place(error.row)
                what = f"member {error.member!r} {error.problem}"
                raise InputError(f"{place}: {what} If it is no member, pass --ignore.") from None
        raise


@contextmanager
def noting_strays(summary: Summary) -> Iterator[None]:
    """The core warns of the replies that a fit left out; here they belong in the summary."""
    show = warnings.showwarning

    def sort(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, StrayReplyWarning):
            summary.note(str(message))
            summary.facts["stray_replies"] = message.replies
            summary.invalid = Counter({m: sum(own.values()) for m, own in message.replies.items()})
        else:
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", StrayReplyWarning)
        warnings.showwarning = sort
        yield
