"""Lay predictions out as a panel, for the members and classes that a blend knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel import gather
from consensa.panel.calibration import Calibration
from consensa.panel.cells import to_cells
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import FLOATS, numbers
from consensa.panel.containers import is_frame, vector
from consensa.panel.gather import Cells, Labels, Values
from consensa.panel.indexes import check_indexes
from consensa.panel.invalid import Unreadable
from consensa.panel.kinds import Kind, Task
from consensa.panel.outputs import Output, as_array, count_rows, is_array, split
from consensa.panel.placing import Placer
from consensa.panel.stacking import Stacker
from consensa.panel.view import CROWD_SHARE, Panel, Sparse


class Schema:
    """The members and classes that a blend was fitted on; it reads new predictions."""

    def __init__(
        self,
        members: tuple[str, ...],
        classes: np.ndarray | None,
        kinds: tuple[Kind, ...],
        calibration: Calibration | None = None,
    ) -> None:
        self.members = members
        self.classes = classes
        self.kinds = kinds
        self.task = kinds[0].task
        self.index = None if classes is None else ClassIndex(classes)
        self.width = 1 if classes is None else len(classes)
        self.calibration = calibration or Calibration.neutral(kinds, self.width)
        self._channels = np.arange(len(members) * self.width)
        self._stacker = Stacker(members, self.index, kinds)
        self._placer = Placer(members, self.index, kinds, self.calibration)
        self._stacks = self.calibration is None and Kind.FIRST_PROBABILITY not in kinds
        self._whole = np.zeros(len(members), np.int8)

    def read(self, predictions: Any) -> Panel:
        if isinstance(predictions, Panel):
            return self._adopt(predictions)
        if type(predictions) is dict and self._stacks:
            stacked = self._stacker.mapping(predictions)
            if stacked is not None:
                return self._whole_array(stacked)
        elif is_frame(predictions) and self._stacks:
            pieces = self._stacker.frame(predictions)
            if pieces is not None:
                return self._panel(len(predictions), pieces, self._whole)
        elif is_array(predictions):
            array = as_array(predictions)
            if array.shape[1] != len(self.members):
                raise InputError(
                    f"the array has {array.shape[1]} members, but the blend has "
                    f"{len(self.members)}. Pass a mapping from name to output to leave some out."
                )
            plain_floats = array.shape[2:] == self._stacker.row and array.dtype in FLOATS
            if plain_floats and self._stacks and (array.ndim == 2 or array.flags.c_contiguous):
                return self._whole_array(array)
            predictions = dict(zip(self.members, array.swapaxes(0, 1), strict=True))
        check_indexes(predictions)
        return self.assemble(split(predictions, self.task, self.index))

    def converted(self, array: np.ndarray) -> Panel:
        """Floats, (rows, members[, classes]), in which any confidence or score is calibrated."""
        panel = self._whole_array(np.ascontiguousarray(array))
        return replace(panel, kinds=self._converted_kinds, calibration=None)

    @property
    def _converted_kinds(self) -> tuple[Kind, ...]:
        return tuple(Kind.PROBABILITIES if kind.is_calibrated else kind for kind in self.kinds)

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
        return self._panel(len(array), (piece,), forms, blank)

    def _adopt(self, panel: Panel) -> Panel:
        same_classes = np.array_equal(np.asarray(panel.classes), np.asarray(self.classes))
        if panel.members == self.members and same_classes:
            if panel.calibration is None or self.calibration is None:
                return panel
            return panel.calibrated(self.calibration)
        values = panel.values().swapaxes(0, 1)
        names = None if panel.classes is None else panel.classes.tolist()
        outputs = [v if names is None else dict(zip(names, v.T, strict=True)) for v in values]
        plain = Schema(self.members, self.classes, self._converted_kinds)
        return plain.assemble(dict(zip(panel.members, outputs, strict=True)))

    def assemble(self, outputs: dict[str, Output]) -> Panel:
        places = self._stacker.places
        for name in sorted(outputs.keys() - places.keys()):
            known = ", ".join(map(repr, self.members[:10])) + ", ..." * (len(self.members) > 10)
            raise InputError(
                f"member {name!r} is unknown: the blend was fitted on {known}. "
                "Leave it out, or fit again with it.",
                member=name,
            )
        rows = count_rows(outputs)
        given = sorted((places[name], out) for name, out in outputs.items() if out is not None)
        size = sum(len(out.rows) if isinstance(out, Sparse) else rows for _, out in given)
        few = size < CROWD_SHARE * rows * len(self.members)
        forms = self._whole + gather.SPARSE
        pieces: list[Values | Labels | Cells] = []
        unreadable: list[Unreadable] = []
        sparse: dict[int, Sparse] = {}
        for k, output in given:
            if isinstance(output, Sparse):
                sparse[k] = output
            elif few:
                sparse[k] = Sparse(np.arange(rows), output, rows)
            else:
                placed = self._placer.place(k, output)
                pieces += placed.pieces
                unreadable += placed.unreadable
                forms[k] = placed.form
        unfilled = np.ones(len(self._channels), bool)
        for piece in pieces:
            unfilled[piece.channels] = False
        blank = self._channels[unfilled] if unfilled.any() else None
        if sparse:
            cells, among_cells = to_cells(self._placer, sparse, rows)
            pieces.append(cells)
            unreadable += among_cells
        if self.task is Task.REGRESSION:
            forms = self._whole  # a zero is an answer like any other
        return self._panel(rows, pieces, forms, blank, Unreadable.join(unreadable))

    def _panel(
        self,
        rows: int,
        pieces: Sequence[Values | Labels | Cells],
        forms: np.ndarray,
        blank: np.ndarray | None = None,
        unreadable: Unreadable | None = None,
    ) -> Panel:
        return Panel(
            self.members,
            self.classes,
            self.kinds,
            rows,
            pieces,
            forms,
            blank,
            unreadable,
            self.calibration,
        )
