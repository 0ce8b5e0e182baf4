"""Split predictions, in any form that users have them, into one output for each member."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel import names
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import SAMPLE_ROWS, Column, as_numpy, is_missing, to_floats
from consensa.panel.containers import Plain, frame_columns, is_frame, plain, vector
from consensa.panel.keys import Parser
from consensa.panel.kinds import Kind, Task
from consensa.panel.marks import find_parts
from consensa.panel.names import Meaning, Role
from consensa.panel.spelling import ClassNames
from consensa.panel.view import Sparse


@dataclass(frozen=True)
class Confident:
    """Labels, each with the member's own confidence in it."""

    labels: Column
    confidences: Column


@dataclass(frozen=True)
class Scored:
    """One score a row, or one for each class."""

    scores: Column | dict[Any, Column]


# Columns in a dict are probabilities by class. `Sparse` holds any of the others on some rows.
Output = Column | dict[Any, Column] | Confident | Scored | Sparse | None


def split(
    predictions: Any,
    task: Task,
    index: ClassIndex | None,
    members: Mapping[str, Kind] | None = None,
    open_ended: bool = False,
) -> dict[str, Output]:
    """The outputs of a mapping, a frame or a list of records, by member.

    `index` holds the classes that are known so far, and `members` the fitted members. There are
    no classes if the answers are `open_ended`, so a column such as `meta__llama` is a member's.
    """
    is_class = names.no_class if index is None else index.has
    if isinstance(predictions, Mapping):
        given = _as_batch(predictions, 0 if index is None else len(index.classes))
        if len(set(map(str, given))) < len(given):
            raise InputError("two members have the same name once written as text; rename one.")
    else:
        columns = frame_columns(predictions) if is_frame(predictions) else _by_key(predictions)
        kept = [
            name for name in columns if name in (members or ()) or not names.is_bound(str(name))
        ]
        given = {str(name): columns[name] for name in kept}
        if task is Task.CLASSIFICATION:
            given = _by_member(given, index, members, open_ended)
    return {str(name): _output(str(name), out, task, is_class) for name, out in given.items()}


def _by_key(records: Any) -> dict[Any, Any]:
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key) for record in records] for key in keys}


def _as_batch(predictions: Mapping[Any, Any], width: int) -> Mapping[Any, Any]:
    """One row of plain values becomes a batch of one row."""
    if not any(map(_is_one_value, predictions.values())):
        return predictions
    given = {name: out for name, out in predictions.items() if not is_missing(out)}
    if given and not any(map(_is_one_value, given.values())):
        return dict.fromkeys(predictions) | given  # a NaN for a member's whole batch
    return {name: [out] if _is_one_row(out, width) else out for name, out in predictions.items()}


def _is_one_value(output: Any) -> bool:
    if isinstance(output, dict):
        return any(map(_is_one_value, output.values()))
    return np.isscalar(output) or (isinstance(output, np.ndarray) and not output.ndim)


def _is_one_row(output: Any, width: int) -> bool:
    """Beside plain values, a list of one number for each class is one row's too."""
    if isinstance(output, dict):
        return all(_is_one_row(part, width) for part in output.values())
    if isinstance(output, list | tuple | np.ndarray) and np.ndim(output) == 1:
        return len(output) == width > 1 and not any(isinstance(value, str) for value in output)
    return _is_one_value(output) or is_missing(output)


def _by_member(
    columns: Mapping[str, Any],
    index: ClassIndex | None,
    members: Mapping[str, Kind] | None,
    open_ended: bool,
) -> dict[str, Any]:
    is_class = names.no_class if index is None else index.has
    parts = {header: names.split_header(header, is_class) for header in columns}
    if open_ended:
        answering = {
            m for m, rest in parts.values() if not rest or names.role_of(rest) is Role.LABEL
        }
        parts |= {header: (header, None) for header, (m, _) in parts.items() if m not in answering}
    bare = [header for header, (_, rest) in parts.items() if rest is None]
    classes = ClassNames() if index is None else index
    kind_of = None if members is None else members.get
    parts |= find_parts(bare, lambda header: _sample(columns[header]), classes, kind_of)
    grouped: dict[str, dict[str | None, Any]] = {}
    for header, (member, rest) in parts.items():
        grouped.setdefault(member, {})[rest] = columns[header]
    for member, group in grouped.items():
        if None in group and len(group) > 1:
            other = next(rest for rest in group if rest is not None)
            raise InputError(
                f"column '{member}__{other}' cannot stand beside {member!r}. If that holds "
                f"labels, name it '{member}__label'; if not, leave one of them out.",
                member=member,
            )
    return {member: group.get(None, group) for member, group in grouped.items()}


def _sample(given: Any) -> np.ndarray:
    """Rows from all over a column: floats if most are numbers, or else objects."""
    column = plain(given)
    if column is None or isinstance(column, dict) or getattr(column, "ndim", 1) != 1:
        return np.full(1, None)
    values = as_numpy(column)[:: len(column) // SAMPLE_ROWS + 1]
    floats, text = to_floats(values)
    return floats if len(text) <= np.isfinite(floats).sum() else values.astype(object)


def _output(member: str, given: Any, task: Task, is_class: names.IsClass) -> Output:
    if isinstance(given, Sparse):
        values = _output(member, given.values, task, is_class)
        return Sparse(np.asarray(given.rows), values, given.length)
    output = plain(given)
    if not isinstance(output, dict) or not output:
        return None if isinstance(output, dict) else output
    if task is Task.REGRESSION:
        return _vector(member, {k: own for k, own in output.items() if not names.is_bound(str(k))})
    return _from_columns(member, output, is_class)


def _from_columns(member: str, columns: dict[Any, Plain], is_class: names.IsClass) -> Output:
    """Of a member's named columns, take those that say the most."""
    found: dict[Meaning, Plain] = {}
    for name, meaning in names.meanings(columns, is_class).items():
        if found.setdefault(meaning, columns[name]) is not columns[name]:
            raise InputError(
                f"member {member!r} has two columns that hold the same thing, of which one is "
                f"{name!r}; leave one out.",
                member=member,
            )
    label = found.get(Meaning(Role.LABEL))
    confidence = found.get(Meaning(Role.CONFIDENCE))
    probabilities = _by_class(found, Role.PROBABILITY)
    scores = found.get(Meaning(Role.SCORE), _by_class(found, Role.SCORE) or None)
    # Other columns may be anything, such as an id or a language model's reasons.
    if label is not None:
        probabilities = _beside_label(probabilities, as_numpy(_vector(member, label)), is_class)
    elif scores is not None and not any(map(is_class, probabilities)):
        probabilities = {}
    if probabilities:
        return {name: _vector(member, column) for name, column in probabilities.items()}
    if label is not None and confidence is not None:
        return Confident(_vector(member, label), _vector(member, confidence))
    if isinstance(scores, dict):
        return Scored({name: _vector(member, column) for name, column in scores.items()})
    if scores is not None:
        return Scored(scores)
    if confidence is not None:
        raise InputError(
            f"member {member!r} has a confidence but no label. Add the label or, if larger values "
            "speak for the second class, call it a score.",
            member=member,
        )
    return label


def _by_class(found: dict[Meaning, Plain], role: Role) -> dict[Any, Plain]:
    return {
        m.of_class: own for m, own in found.items() if m.role is role and m.of_class is not None
    }


def _beside_label(
    columns: dict[Any, Plain], labels: np.ndarray, is_class: names.IsClass
) -> dict[Any, Plain]:
    """The columns, if they are the probabilities from which the labels were chosen."""
    if len(columns) < 2:
        return {}
    said = ClassIndex(np.array(list(columns), object))
    named = sum(map(is_class, columns)) > 1 or (said.look_up(labels) >= 0).any()
    return columns if named else {}


def _vector(member: str, column: Any) -> Column:
    return vector(column, f"member {member!r}", member)


def parsed(output: Output, parser: Parser) -> Output:
    """The output with each reply replaced by its key."""
    if isinstance(output, Sparse):
        return Sparse(output.rows, parsed(output.values, parser), output.length)
    if isinstance(output, Confident):
        return Confident(parser.labels(output.labels), output.confidences)
    if output is None or isinstance(output, dict | Scored):
        return output
    return parser.labels(output)


def labels_of(output: Output) -> Any:
    """The part of an output that `parsed` may change."""
    output = output.values if isinstance(output, Sparse) else output
    return output.labels if isinstance(output, Confident) else output


def is_array(predictions: Any) -> bool:
    if isinstance(predictions, np.ndarray):
        return True
    if isinstance(predictions, list | tuple) and predictions:
        return not all(isinstance(row, Mapping) for row in predictions)
    return not isinstance(predictions, Mapping) and not is_frame(predictions)


def as_array(predictions: Any) -> np.ndarray:
    array = plain(predictions)
    if not isinstance(array, np.ndarray) or array.ndim not in (2, 3):
        raise InputError(
            "predictions must be a mapping from member name to output, a data frame, "
            "or an array of shape (rows, members) or (rows, members, classes)."
        )
    if not len(array):
        raise InputError("the predictions have no rows; pass at least one.")
    return array


def count_rows(outputs: dict[str, Output]) -> int:
    lengths: dict[int, str] = {}
    for name, output in outputs.items():
        for part in _parts(output):
            if isinstance(part, np.ndarray) and part.ndim not in (1, 2):
                raise InputError(
                    f"member {name!r} has an output of shape {part.shape}; it must be (rows,) or "
                    "(rows, classes).",
                    member=name,
                )
            lengths.setdefault(part.length if isinstance(part, Sparse) else len(part), name)
    if len(lengths) > 1:
        counts = ", ".join(f"member {name!r} has {rows:,}" for rows, name in lengths.items())
        raise InputError(
            f"members differ in rows: {counts}. Use NaN or None for no answer.",
            member=list(lengths.values())[-1],
        )
    if not any(lengths):
        raise InputError("the predictions have no rows; pass at least one member's output.")
    return next(iter(lengths))


def _parts(output: Output) -> Iterator[Column | Sparse]:
    if isinstance(output, Confident):
        yield from (output.labels, output.confidences)
    elif isinstance(output, Scored):
        yield from _parts(output.scores)
    elif isinstance(output, dict):
        yield from output.values()
    elif output is not None:
        yield output
