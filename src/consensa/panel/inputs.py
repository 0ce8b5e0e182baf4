"""Check what users pass to `fit`, and find its members and classes."""

from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex, choose_classes, distinct
from consensa.panel.kinds import Kind, Task
from consensa.panel.outputs import Output, check_indexes, numbers, split, vector
from consensa.panel.schema import Schema, as_array, as_floats, count_rows, has_fractions, is_array
from consensa.panel.view import Panel, Sparse, check_size


def _survey(
    outputs: dict[str, Output], labelled: list[Any] | None, known: ClassIndex | None
) -> Schema:
    """The classes, and the kind of each member's output."""
    named, widths, kinds = [], [], []
    for name, output in outputs.items():
        output = output.values if isinstance(output, Sparse) else output
        kinds.append(Kind.PROBABILITIES)
        if isinstance(output, dict):
            # Headers are text, so whole numbers in them are read back as numbers.
            whole = all(str(c).removeprefix("-").isdecimal() and str(int(c)) == c for c in output)
            named.append([int(c) if whole else c for c in output])
        elif isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1:
            widths.append(output.shape[1])
        elif output is not None:
            column = vector(output, f"member {name!r}")
            if has_fractions(column) and not (known and _all_known(column[:100], known)):
                widths.append(2)
                continue
            labels = distinct(column)
            unknown = known is not None and any(known.find(v) is None for v in labels)
            if unknown and len(labelled or ()) == 2 and set(labels) <= {0, 1}:
                # Floats 0.0 and 1.0 are probabilities.
                kinds[-1] = Kind.LABEL if as_floats(column) is None else Kind.PROBABILITIES
            else:
                named.append([int(v) if type(v) is float and v == int(v) else v for v in labels])
                kinds[-1] = Kind.LABEL
    return Schema(tuple(outputs), choose_classes(labelled, named, widths), tuple(kinds))


def _all_known(column: Any, known: ClassIndex) -> bool:
    labels = distinct(column)
    return any(v != int(v) for v in labels) and all(known.find(v) is not None for v in labels)


def read_fit(
    predictions: Any, y: Any, sample_weight: Any = None, *, task: Task
) -> tuple[Panel, np.ndarray | None, np.ndarray | None]:
    """The panel, the target (class indexes, NaN for a missing label) and the rows' weights."""
    check_indexes(predictions, y=y, sample_weight=sample_weight)
    if isinstance(predictions, Panel):
        panel, schema = (
            predictions,
            Schema(predictions.members, predictions.classes, predictions.kinds),
        )
    else:
        schema, panel = _read_new(predictions, y, task)
    target = None if y is None else schema.read_target(y, len(panel))
    labels = target if task is Task.CLASSIFICATION else None
    if labels is not None and not np.fmin.reduce(labels) < np.fmax.reduce(labels):
        raise InputError("y has one class only; a classifier needs at least two.")
    return panel, target, read_weights(sample_weight, len(panel))


def _read_new(predictions: Any, y: Any, task: Task) -> tuple[Schema, Panel]:
    labelled = distinct(vector(y, "y")) if task is Task.CLASSIFICATION and y is not None else None
    if labelled is not None and len(labelled) < 2:
        count = "one class only" if labelled else "no labels, or no rows"
        raise InputError(f"y has {count}; a classifier needs at least two classes.")
    array = as_array(predictions) if is_array(predictions) else None
    if array is not None:
        predictions = {str(k): array[:, k] for k in range(array.shape[1])}
    known = ClassIndex(np.array(labelled, dtype=object)) if labelled else None
    outputs = split(predictions, task, known)
    check_size(len(outputs), crowd=any(isinstance(out, Sparse) for out in outputs.values()))
    count_rows(outputs)
    if task is Task.CLASSIFICATION:
        schema = _survey(outputs, labelled, known)
        if schema.width < 2:
            raise InputError(
                f"the members give one class only, {np.asarray(schema.classes).tolist()}; a "
                "classifier needs two. In a column's name, what follows `__` is read as a class."
            )
    else:
        schema = Schema(tuple(outputs), None, (Kind.NUMBER,) * len(outputs))
    return schema, schema.assemble(outputs) if array is None else schema.read(array)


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
