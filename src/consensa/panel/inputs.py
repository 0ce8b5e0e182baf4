"""Check what users pass to `fit`, and find its members and classes."""

import warnings
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex, distinct
from consensa.panel.columns import numbers
from consensa.panel.containers import target_column, vector
from consensa.panel.indexes import check_indexes
from consensa.panel.invalid import quote
from consensa.panel.keys import Key, Parser
from consensa.panel.kinds import Kind, Task
from consensa.panel.outputs import Output, as_array, count_rows, is_array, labels_of, parsed, split
from consensa.panel.schema import Schema
from consensa.panel.strays import drop_strays
from consensa.panel.survey import Labelled, survey
from consensa.panel.view import Panel, Sparse, check_size

ONE_CLASS = "y has one class only; a classifier needs at least two."


def read_fit(
    predictions: Any, y: Any, sample_weight: Any = None, *, task: Task, key: Key | None = None
) -> tuple[Panel, np.ndarray | None, np.ndarray | None]:
    """The panel, the target (class indexes, NaN for a missing label) and the rows' weights."""
    check_indexes(predictions, y=y, sample_weight=sample_weight)
    if isinstance(predictions, Panel):
        panel = predictions
        schema = Schema(panel.members, panel.classes, panel.kinds, key=key)
    else:
        schema, panel = _read_new(predictions, y, task, key)
    target = None if y is None else schema.read_target(y, len(panel))
    labels = target if task is Task.CLASSIFICATION else None
    if labels is not None and (labels == labels[0]).all():
        raise InputError(ONE_CLASS)
    if panel.unreadable is not None:
        panel = drop_strays(panel, labels)
    return panel, target, read_weights(sample_weight, len(panel))


def _labelled(y: Any, parser: Parser | None) -> Labelled:
    """Control labels may be of one class, where other rows have none."""
    column = target_column(y)
    if parser is not None:
        given = distinct(column)
        column = parser.labels(column, truths=True)
        lost = [c for c in given if isinstance(c, str) and c.strip() and parser.truth(c) is None]
        if lost:
            warnings.warn(
                f"The key finds nothing in labels such as {quote(min(lost))}, so their rows count "
                "as unlabelled. It applies to y as it does to the replies.",
                stacklevel=6,
            )
    index = ClassIndex(np.array(distinct(column), dtype=object))
    if not index.names:
        raise InputError("y has no labels, or no rows; a classifier needs at least two classes.")
    rows = np.flatnonzero(index.look_up(column) >= 0)
    complete = len(rows) == len(column)
    if len(index.names) == 1 and complete:
        raise InputError(ONE_CLASS)
    return Labelled(rows, index, complete)


def _read_new(predictions: Any, y: Any, task: Task, key: Key | None) -> tuple[Schema, Panel]:
    parser = None if key is None else Parser(key)
    labelled = _labelled(y, parser) if task is Task.CLASSIFICATION and y is not None else None
    array = as_array(predictions) if is_array(predictions) else None
    if array is not None:
        predictions = {str(k): array[:, k] for k in range(array.shape[1])}
    outputs = split(predictions, task, None if labelled is None else labelled.classes)
    check_size(len(outputs), crowd=any(isinstance(out, Sparse) for out in outputs.values()))
    rows = count_rows(outputs)
    if task is Task.CLASSIFICATION:
        outputs = outputs if parser is None else _parsed_at_fit(outputs, parser)
        schema = Schema(tuple(outputs), *survey(outputs, rows, labelled), key=key)
    else:
        schema = Schema(tuple(outputs), None, (Kind.NUMBER,) * len(outputs))
    return schema, schema.assemble(outputs) if array is None else schema.read(array)


def _parsed_at_fit(outputs: dict[str, Output], parser: Parser) -> dict[str, Output]:
    """A key that fits none of a member's replies would silence it unnoticed."""
    found = {}
    for name, output in outputs.items():
        found[name] = parsed(output, parser)
        replies, keys = labels_of(output), labels_of(found[name])
        if (
            replies is not keys
            and not distinct(keys)
            and (texts := distinct(vector(replies, name)))
        ):
            warnings.warn(
                f"The key finds nothing in any reply of member {name!r}, such as "
                f"{quote(min(texts, key=str))}, so it counts as never answering.",
                stacklevel=6,
            )
    return found


def read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = numbers(vector(sample_weight, "sample_weight"), "sample_weight").astype(np.float64)
    if len(weight) != rows:
        raise InputError(f"sample_weight has {len(weight):,} rows, the predictions {rows:,}.")
    bad = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))
    if len(bad):
        raise InputError(
            f"sample_weight is {weight[bad[0]]} in row {bad[0]}; it must be 0 or more.",
            row=int(bad[0]),
        )
    if not weight.any():
        raise InputError("sample_weight is zero for every row; at least one must be positive.")
    return weight
