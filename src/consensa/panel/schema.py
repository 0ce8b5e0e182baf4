"""The members and classes that a blend knows, and the way in for every form of predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.assembly import assemble
from consensa.panel.calibration import Calibration
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import numbers
from consensa.panel.containers import is_frame, vector
from consensa.panel.gather import Piece
from consensa.panel.indexes import check_indexes
from consensa.panel.invalid import Unreadable
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Output, as_array, is_array, split
from consensa.panel.row import RowReader
from consensa.panel.stacking import Stacker
from consensa.panel.view import Panel


class Schema:
    """What a blend was fitted on: members, classes, and the kind and worth of each one's output."""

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
        self.limits = np.empty((0, 2)) if self.calibration is None else self.calibration.limits()
        self.places = {name: k for k, name in enumerate(members)}
        self.channels = np.arange(len(members) * self.width).reshape(len(members), self.width)
        self._kind_of = dict(zip(members, kinds, strict=True))
        self._stacker = Stacker(self)

    @cached_property
    def _row_reader(self) -> RowReader:
        return RowReader(self)

    def read(self, predictions: Any) -> Panel:
        panel = None
        if type(predictions) is dict:
            panel = self._read_few(predictions)
        elif isinstance(predictions, Panel):
            panel = self._adopt(predictions)
        elif is_frame(predictions):
            panel = self._stacker.frame(predictions)
        elif is_array(predictions):
            return self._read_array(as_array(predictions))
        if panel is not None:
            return panel
        check_indexes(predictions)
        return self.assemble(split(predictions, self.task, self.index, self._kind_of))

    def assemble(self, outputs: dict[str, Output]) -> Panel:
        """The general way, for what `outputs.split` gives."""
        return assemble(self, outputs)

    def converted(self, array: np.ndarray) -> Panel:
        """Floats, (rows, members[, classes]), in which any confidence or score is calibrated."""
        panel = self._stacker.whole(np.ascontiguousarray(array))
        return replace(panel, kinds=self._converted_kinds, calibration=None)

    def read_target(self, y: Any, rows: int) -> np.ndarray:
        """Numbers or class indexes as floats, with NaN for a missing label."""
        column = vector([y] if np.isscalar(y) else y, "y")
        if len(column) != rows:
            raise InputError(f"y has {len(column):,} rows, but the predictions have {rows:,}.")
        if self.index is None:
            target = numbers(column, "y").astype(np.float64, copy=False)
            return np.where(np.isinf(target), np.nan, target) if np.isinf(target).any() else target
        codes = self.index.encode(column, "y")
        return np.where(codes < 0, np.nan, codes)

    def panel(
        self,
        rows: int,
        pieces: Sequence[Piece],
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

    def _read_few(self, outputs: dict[Any, Any]) -> Panel | None:
        first = next(iter(outputs.values()), None)
        stacks = type(first) is np.ndarray  # quicker than any loop, if alike
        panel = self._stacker.mapping(outputs) if stacks else None
        if panel is None:
            panel = self._row_reader.read(outputs)
        return self._stacker.mapping(outputs) if panel is None and not stacks else panel

    def _read_array(self, array: np.ndarray) -> Panel:
        if array.shape[1] != len(self.members):
            raise InputError(
                f"the array has {array.shape[1]} members, but the blend has "
                f"{len(self.members)}. Pass a mapping from name to output to leave some out."
            )
        panel = self._stacker.array(array)
        if panel is not None:
            return panel
        return self.read(dict(zip(self.members, array.swapaxes(0, 1), strict=True)))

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

    @property
    def _converted_kinds(self) -> tuple[Kind, ...]:
        return tuple(Kind.PROBABILITIES if kind.is_calibrated else kind for kind in self.kinds)
