"""Turn the outputs of members that answer some rows only into one list of cells."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel import settling
from consensa.panel.classes import MISSING, UNKNOWN
from consensa.panel.columns import has_fractions
from consensa.panel.gather import Cells, Labels, Values
from consensa.panel.invalid import Unreadable
from consensa.panel.kinds import Kind
from consensa.panel.layout import Layout
from consensa.panel.outputs import Confident
from consensa.panel.placing import place
from consensa.panel.slot import Slot
from consensa.panel.view import Sparse


class _Read(NamedTuple):
    cells: list[tuple[np.ndarray, ...]]  # rows, channels and values
    unreadable: list[Unreadable]


def to_cells(
    layout: Layout, outputs: dict[int, Sparse], length: int
) -> tuple[Cells, list[Unreadable]]:
    """`outputs` are by the members' places. An unreadable reply keeps a cell too."""
    alike: dict[object, dict[int, Sparse]] = {}
    for k, output in outputs.items():
        alike.setdefault((layout.kinds[k], _signature(output.values)), {})[k] = output
    parts = [part for group in alike.values() for part in _read_group(layout, group)]
    cells = [each for part in parts for each in part.cells]
    rows, channels, values = map(np.concatenate, zip(*cells, strict=True))
    order = np.argsort(rows * (len(layout.members) * layout.width) + channels)
    starts = np.r_[0, np.bincount(rows, minlength=length).cumsum()]
    unreadable = [each for part in parts for each in part.unreadable]
    return Cells(starts, channels[order].astype(np.int32), values[order]), unreadable


def _signature(values: object) -> object:
    """The same for outputs that can be joined into one."""
    if isinstance(values, np.ndarray):
        return values.dtype, values.shape[1:]
    if isinstance(values, Confident) and len(values.labels) == len(values.confidences):
        return _signature(values.labels), _signature(values.confidences)
    return object()


def _join(parts: list[Any]) -> tuple[Any, list[int]]:
    """Outputs of one signature as one, and their lengths."""
    if isinstance(parts[0], Confident):
        labels, lengths = _join([part.labels for part in parts])
        return Confident(labels, _join([part.confidences for part in parts])[0]), lengths
    return np.concatenate(parts), list(map(len, parts))


def _read_group(layout: Layout, outputs: dict[int, Sparse]) -> list[_Read]:
    """Many members are read as one, or their calls would cost more than their answers."""
    first, sample = next(iter(outputs.items()))
    counts = [len(each.rows) for each in outputs.values()]
    members = np.array(list(outputs)).repeat(counts)
    if len(outputs) == 1:
        return [_read(layout, first, sample, members)]
    rows = np.concatenate([each.rows for each in outputs.values()])
    values, lengths = _join([each.values for each in outputs.values()])
    if counts == lengths and not (layout.kinds[first] is Kind.LABEL and has_fractions(values)):
        with suppress(InputError):  # it is raised again below, with the right name
            return [_read(layout, first, Sparse(rows, values, sample.length), members)]
    return [part for k, output in outputs.items() for part in _read_group(layout, {k: output})]


def _read(layout: Layout, k: int, output: Sparse, members: np.ndarray) -> _Read:
    """Place the answers as member `k`'s, and then move each to its own member."""
    placed = place(Slot(layout, k), output.values, members)
    rows = output.rows.astype(np.intp)
    inside = not len(rows) or (rows.min() >= 0 and rows.max() < output.length)
    distinct = np.diff(np.sort(members * output.length + rows, kind="stable")).all()
    if not inside or not distinct or any(len(piece[0]) != len(rows) for piece in placed.pieces):
        name = layout.members[k]
        raise InputError(
            f"member {name!r} needs one distinct row number for each of its answers.", member=name
        )
    shifts = (members - k) * layout.width
    return _Read(
        [_cells(piece, placed.form, rows, shifts) for piece in placed.pieces],
        [u._replace(rows=rows[u.rows], members=members[u.rows]) for u in placed.unreadable],
    )


def _cells(
    piece: Values | Labels, form: int, rows: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, ...]:
    if isinstance(piece, Labels):
        given = piece.codes != MISSING
        codes = piece.codes[given]
        channels = shifts[given] + piece.channels[codes.clip(0)]
        return rows[given], channels, np.where(codes == UNKNOWN, np.nan, 1.0)
    data, channels = piece
    if form != settling.WHOLE:
        data = np.c_[data, 1 - data]
        channels = np.r_[channels, channels ^ 1]
    return rows.repeat(len(channels)), (shifts[:, None] + channels).ravel(), data.ravel()
