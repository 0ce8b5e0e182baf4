"""Lay predictions out as a panel, for the members and classes that a blend knows."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel import gather
from consensa.panel.classes import ClassIndex, is_missing
from consensa.panel.gather import Cells, Labels, Values
from consensa.panel.kinds import Kind, Task
from consensa.panel.outputs import Output, check_indexes, is_frame, numbers, plain, split, vector
from consensa.panel.stacking import FLOATS, Stacker
from consensa.panel.view import CROWD_SHARE, Panel, Sparse


class Schema:
    """The members and classes that a blend was fitted on; it reads new predictions."""

    def __init__(
        self, members: tuple[str, ...], classes: np.ndarray | None, kinds: tuple[Kind, ...]
    ) -> None:
        self.members = members
        self.classes = classes
        self.kinds = kinds
        self.task = kinds[0].task
        self.index = None if classes is None else ClassIndex(classes)
        self.width = 1 if classes is None else len(classes)
        self._channels = np.arange(len(members) * self.width)
        self._stacker = Stacker(members, self.index, kinds)
        self._whole = np.zeros(len(members), np.int8)

    def read(self, predictions: Any) -> Panel:
        if isinstance(predictions, Panel):
            return self._adopt(predictions)
        if type(predictions) is dict:
            stacked = self._stacker.mapping(predictions)
            if stacked is not None:
                return self._whole_array(stacked)
        elif is_frame(predictions):
            pieces = self._stacker.frame(predictions)
            if pieces is not None:
                rows = len(predictions)
                return Panel(
                    self.members, self.classes, self.kinds, rows, pieces, self._whole, None
                )
        elif is_array(predictions):
            array = as_array(predictions)
            if array.shape[1] != len(self.members):
                raise InputError(
                    f"the array has {array.shape[1]} members, but the blend has "
                    f"{len(self.members)}. Pass a mapping from name to output to leave some out."
                )
            plain_floats = array.shape[2:] == self._stacker.row and array.dtype in FLOATS
            if plain_floats and (array.ndim == 2 or array.flags.c_contiguous):
                return self._whole_array(array)
            predictions = dict(zip(self.members, array.swapaxes(0, 1), strict=True))
        check_indexes(predictions)
        return self.assemble(split(predictions, self.task, self.index))

    def read_target(self, y: Any, rows: int) -> np.ndarray:
        """Numbers or class indexes as floats, with NaN for a missing label."""
        column = vector(y, "y")
        if len(column) != rows:
            raise InputError(f"y has {len(column):,} rows, but the predictions have {rows:,}.")
        if self.index is None:
            target = numbers(column, "y").astype(np.float64, copy=False)
            return np.where(np.isinf(target), np.nan, target) if np.isinf(target).any() else target
        codes = self.index.encode(column, "y")
        return np.where(codes < 0, np.nan, codes)

    def _whole_array(self, array: np.ndarray) -> Panel:
        channels, forms, blank = self._channels, self._whole, None
        if array.ndim == 2 and self.width == 2:  # the second class's probabilities
            channels, forms, blank = (
                channels[1::2].copy(),
                forms + gather.FIRST_IMPLIED,
                channels[::2],
            )
        piece = Values(array.reshape(len(array), len(channels)), channels)
        return Panel(self.members, self.classes, self.kinds, len(array), (piece,), forms, blank)

    def _adopt(self, panel: Panel) -> Panel:
        same_classes = np.array_equal(np.asarray(panel.classes), np.asarray(self.classes))
        if panel.members == self.members and same_classes:
            return panel
        values = panel.values().swapaxes(0, 1)
        names = None if panel.classes is None else panel.classes.tolist()
        outputs = [v if names is None else dict(zip(names, v.T, strict=True)) for v in values]
        return self.assemble(dict(zip(panel.members, outputs, strict=True)))

    def assemble(self, outputs: dict[str, Output]) -> Panel:
        places = self._stacker.places
        for name in sorted(outputs.keys() - places.keys()):
            known = ", ".join(map(repr, self.members[:10])) + ", ..." * (len(self.members) > 10)
            raise InputError(
                f"member {name!r} is unknown: the blend was fitted on {known}. "
                "Leave it out, or fit again with it.",
                member=name,
            )
        rows, forms = count_rows(outputs), self._whole + gather.SPARSE
        given = sorted((places[name], out) for name, out in outputs.items() if out is not None)
        size = sum(len(out.rows) if isinstance(out, Sparse) else rows for _, out in given)
        few = size < CROWD_SHARE * rows * len(self.members)
        pieces: list[Values | Labels | Cells] = []
        alike: dict[object, dict[int, Sparse]] = {}
        for k, output in given:
            if few and not isinstance(output, Sparse):
                output = Sparse(np.arange(rows), output, rows)
            if isinstance(output, Sparse):
                own = output.values
                stacks = isinstance(own, np.ndarray) and (
                    self._gives_labels(k) or own.dtype != object
                )
                kind = (own.dtype, own.shape[1:], self.kinds[k]) if stacks else k
                alike.setdefault(kind, {})[k] = output
            else:
                own, forms[k] = self._pieces(k, output)
                pieces += own
        unfilled = np.ones(len(self._channels), bool)
        for piece in pieces:
            unfilled[piece.channels] = False
        blank = self._channels[unfilled] if unfilled.any() else None
        if alike:
            cells = [part for outputs in alike.values() for part in self._cells(outputs)]
            at, channels, values = map(np.concatenate, zip(*cells, strict=True))
            order = np.argsort(at * len(self._channels) + channels)
            starts = np.r_[0, np.bincount(at, minlength=rows).cumsum()]
            pieces.append(Cells(starts, channels[order], values[order]))
        if self.task is Task.REGRESSION:
            forms = self._whole  # a zero is an answer like any other
        return Panel(self.members, self.classes, self.kinds, rows, pieces, forms, blank)

    def _cells(self, outputs: dict[int, Sparse]) -> list[tuple[np.ndarray, ...]]:
        """The rows, channels and values of sparse members whose outputs are of one type.

        Many are read as one, or their calls would cost more than their answers.
        """
        k, output = next(iter(outputs.items()))
        counts = [len(each.rows) for each in outputs.values()]
        firsts = ((np.array(list(outputs)) - k) * self.width).repeat(counts)
        if len(outputs) == 1:
            own, form = self._pieces(k, output.values)
            return [_cells(self.members[k], output, firsts, piece, form) for piece in own]
        rows = np.concatenate([each.rows for each in outputs.values()])
        values = np.concatenate([each.values for each in outputs.values()])
        even = counts == [len(each.values) for each in outputs.values()]
        if even and not (self._gives_labels(k) and has_fractions(values)):
            with suppress(InputError):  # it is raised again below, with the right name
                own, form = self._pieces(k, values)
                pooled = Sparse(rows, values, output.length)
                return [_cells("", pooled, firsts, piece, form) for piece in own]
        return [part for k, output in outputs.items() for part in self._cells({k: output})]

    def _pieces(self, k: int, output: Any) -> tuple[list[Values | Labels], int]:
        """Where one member's output goes in a block, and its form."""
        name, first = self.members[k], k * self.width
        owner, channels = f"member {name!r}", self._channels[first : first + self.width]
        if self.index is None:
            return [Values(numbers(vector(output, owner), owner)[:, None], channels)], gather.WHOLE
        if isinstance(output, dict) and not self._is_bare(name, output):
            found = [self.index.require(c, f"column '{name}__{c}' of {owner}") for c in output]
            if len(set(found)) < len(found):
                raise InputError(
                    f"{owner} has two columns for one class; leave one out.", member=name
                )
            columns = [numbers(column, owner)[:, None] for column in output.values()]
            own = [Values(d, channels[c : c + 1]) for d, c in zip(columns, found, strict=True)]
            lone = self.width == 2 and len(found) == 1
            return [*own], (gather.SECOND_IMPLIED - found[0] if lone else gather.WHOLE)
        if isinstance(output, dict):
            output = np.column_stack([numbers(column, owner) for column in output.values()])
        if isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1:
            if output.shape[1] != self.width:
                raise InputError(
                    f"{owner} has {output.shape[1]} columns, but there are {self.width} classes. "
                    "Give a column for each class in sorted order, or a frame that names them.",
                    member=name,
                )
            return [Values(numbers(output, owner), channels)], gather.WHOLE
        column = vector(output, owner)
        if self.width == 2 and _is_chance(column, self._gives_labels(k)):
            return [Values(numbers(column, owner)[:, None], channels[1:])], gather.FIRST_IMPLIED
        if has_fractions(column) and self.index.classes.dtype.kind != "f":
            raise InputError(
                f"{owner} has one column of fractions, but there are {self.width} classes. "
                "Give a probability for each class, or labels; for quantities use a regressor.",
                member=name,
            )
        return [Labels(self.index.encode(column, owner), channels)], gather.WHOLE

    def _gives_labels(self, k: int) -> bool:
        return self.kinds[k] is Kind.LABEL

    def _is_bare(self, name: str, columns: dict[Any, Any]) -> bool:
        """Whether a frame's headers are just pandas' 0, 1, ... and name no classes."""
        assert self.index is not None
        numbered = list(columns) == list(range(self.width))
        return numbered and all(self.index.find(c) is None for c in columns)


def is_array(predictions: Any) -> bool:
    if isinstance(predictions, np.ndarray):
        return True
    return not isinstance(predictions, Mapping) and not is_frame(predictions)


def as_array(predictions: Any) -> np.ndarray:
    array = plain(predictions, "the array of predictions")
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
        for part in output.values() if isinstance(output, dict) else [output]:
            if isinstance(part, np.ndarray) and part.ndim not in (1, 2):
                raise InputError(
                    f"member {name!r} has an output of shape {part.shape}; it must be (rows,) or "
                    "(rows, classes), also for a single row.",
                    member=name,
                )
            if part is not None:
                lengths.setdefault(part.length if isinstance(part, Sparse) else len(part), name)
    if len(lengths) > 1:
        counts = ", ".join(f"member {name!r} has {rows:,}" for rows, name in lengths.items())
        raise InputError(f"members differ in rows: {counts}. Use NaN or None for no answer.")
    if not any(lengths):
        raise InputError("the predictions have no rows; pass at least one member's output.")
    return next(iter(lengths))


def _cells(
    name: str, output: Sparse, shifts: np.ndarray, piece: Values | Labels, form: int
) -> tuple[np.ndarray, ...]:
    """`shifts` move each answer from the piece's channels to its own member's."""
    rows = output.rows.astype(np.intp)
    inside = not len(rows) or (rows.min() >= 0 and rows.max() < output.length)
    distinct = np.diff(np.sort(shifts * output.length + rows, kind="stable")).all()
    if len(rows) != len(piece[0]) or not distinct or not inside:
        raise InputError(
            f"member {name!r} needs one distinct row number for each of its answers.", member=name
        )
    if isinstance(piece, Labels):
        given = piece.codes >= 0
        channels = (shifts + piece.channels[0] + piece.codes)[given]
        return rows[given], channels.astype(np.int32), np.ones(len(channels))
    data, channels = piece
    if form != gather.WHOLE:
        data, channels = np.c_[data, 1 - data], np.r_[channels, channels ^ 1]
    places = (shifts[:, None] + channels).astype(np.int32)
    return rows.repeat(len(channels)), places.ravel(), data.ravel()


def as_floats(column: Any) -> np.ndarray | None:
    """The column as floats, if that is what it holds."""
    if not isinstance(column, np.ndarray):
        return None
    if column.dtype == object and all(isinstance(v, Real) or is_missing(v) for v in column):
        return numbers(column, "a member")
    return column if column.dtype.kind == "f" else None


def has_fractions(column: Any) -> bool:
    floats = as_floats(column)
    if floats is None:
        return False
    # Probabilities show in the first rows, which spares a pass over the rest.
    return any((np.floor(part) < part).any() for part in (floats[:100], floats))


def _is_chance(column: Any, hard: bool) -> bool:
    """Whether a column in a two-class problem is a probability; the fit settles 0 and 1."""
    if hard:
        return has_fractions(column)
    numeric = isinstance(column, np.ndarray) and column.dtype.kind in "iu"
    return numeric or as_floats(column) is not None
