"""Tables on their way through the core, counted as they pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from consensa.cli.summary import Summary
from consensa.errors import InputError
from consensa.files import handover, names
from consensa.files.classes import Classes
from consensa.files.layout import Files
from consensa.files.problem import recognise
from consensa.files.table import Table
from consensa.live import Live


@dataclass(frozen=True)
class Batch:
    table: Table
    classes: Classes | None
    predictions: dict[str, Any]
    truth: pl.Series | None


def unfitted(files: Files, summary: Summary) -> Batch:
    """All the rows, with the members and the task worked out from them."""
    problem = recognise(files.whole(), files.options)
    return _batch(problem.table, problem.classes, summary)


def fitted(files: Files, live: Live, summary: Summary, whole: bool = False) -> Iterator[Batch]:
    """The rows, read as the members and classes of a model."""
    classes = None if live.classes_ is None else Classes(live.classes_.tolist())
    for table in [files.whole()] if whole else files.batches():
        handover.keep_members(table, live.members_)
        if not table.columns:
            raise InputError(
                f"none of the model's members ({names.some(live.members_)}) is among "
                f"{names.some(table.left_out) or 'the columns'}; {files.advice}"
            )
        yield _batch(table, classes, summary)


def _batch(table: Table, classes: Classes | None, summary: Summary) -> Batch:
    outputs, truth = handover.outputs(table, classes), handover.truth(table, classes)
    summary.read(table, {member: handover.answers(out) for member, out in outputs.items()}, truth)
    return Batch(table, classes, handover.predictions(table, outputs), truth)


def blended(batch: Batch, live: Live, summary: Summary) -> pl.DataFrame:
    """The output's rows for a batch. This advances the stream."""
    predict = live.predict if live.classes_ is None else live.predict_proba
    frame = handover.result(batch.table.ids, np.asarray(predict(batch.predictions)), live.classes_)
    summary.count(unanswered=frame["prediction"].null_count())
    return frame
