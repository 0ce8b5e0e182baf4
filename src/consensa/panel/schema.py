"""The members and classes that a blend knows, and the way in for every form of predictions."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from consensa.errors import InputError
from consensa.panel.assembly import assemble
from consensa.panel.calibration import Calibration
from consensa.panel.classes import MISSING, UNKNOWN, ClassIndex
from consensa.panel.columns import Column, as_numpy, numbers
from consensa.panel.containers import is_frame, target_column
from consensa.panel.indexes import check_indexes
from consensa.panel.invalid import Unreadable, quote
from consensa.panel.keys import Key, Parser
from consensa.panel.kinds import Kind
from consensa.panel.layout import Layout
from consensa.panel.outputs import Output, as_array, is_array, parsed, split
from consensa.panel.row import RowReader
from consensa.panel.stacking import Stacker
from consensa.panel.view import Panel

# Up to this many labels may all be of a new class by chance, as when labels come one at a time.
FEW_NEW_LABELS = 2


class Schema(Layout):
    """What a blend was fitted on, and how it reads predictions and labels.

    With a `key`, the classes are the keys of the members' replies and of the labels. At fitting,
    `refusers` often replied with no class, so from them such a reply is no answer and no fault.
    """

    open_ended: ClassVar[bool] = False  # whether classes mean something only within a row

    def __init__(
        self,
        members: tuple[str, ...],
        classes: np.ndarray | None,
        kinds: tuple[Kind, ...],
        calibration: Calibration | None = None,
        key: Key | None = None,
        refusers: tuple[str, ...] = (),
    ) -> None:
        super().__init__(members, classes, kinds, calibration, exact=key == "exact")
        self.key = key
        self.refusers = refusers
        self._kind_of = dict(zip(members, kinds, strict=True))
        self._stacker = Stacker(self)

    def with_key(self, key: Key | None) -> "Schema":
        return type(self)(
            self.members, self.classes, self.kinds, self.calibration, key, self.refusers
        )

    def with_member(
        self, name: str, kind: Kind | None = None, calibration: Calibration | None = None
    ) -> "Schema":
        """With one more member, which comes last.

        By default it gives numbers, or labels if all the others do, or else probabilities, which
        admit labels too. `calibration` is that of the new member alone. Without one, its labels
        count as certain whatever their confidence, and its scores as log-odds.
        """
        if name in self.places:
            raise InputError(f"{name!r} is a member already; choose another name.", member=name)
        if kind is None:
            alike = set(self.kinds) in ({Kind.NUMBER}, {Kind.LABEL})
            kind = self.kinds[0] if alike else Kind.PROBABILITIES
            kind = Kind.LABEL if self.open_ended else kind
        if kind.task is not self.task:
            raise InputError(f"member {name!r} cannot give a {kind} for {self.task}.", member=name)
        calibration = calibration or Calibration.neutral((kind,), self.width)
        if calibration or self.calibration:
            present = self.calibration or Calibration.unneeded(len(self.members))
            calibration = present.joined(calibration or Calibration.unneeded(1))
        members, kinds = (*self.members, name), (*self.kinds, kind)
        return type(self)(members, self.classes, kinds, calibration, self.key, self.refusers)

    @cached_property
    def _row_reader(self) -> RowReader:
        return RowReader(self)

    def read(self, predictions: Any) -> Panel:
        panel = None
        if type(predictions) is dict:
            panel = self._read_few(predictions) if self.key is None else None
        elif isinstance(predictions, Panel):
            panel = self._adopt(predictions)
        elif is_frame(predictions):
            panel = self._stacker.frame(predictions) if self.key is None else None
        elif is_array(predictions):
            return self._read_array(as_array(predictions))
        if panel is not None:
            return panel
        check_indexes(predictions)
        outputs = split(predictions, self.task, self.index, self._kind_of)
        if self.key is not None:
            parser = Parser(self.key)
            outputs = {name: parsed(output, parser) for name, output in outputs.items()}
        return self.assemble(outputs)

    def assemble(self, outputs: dict[str, Output]) -> Panel:
        """The general way, for what `outputs.split` gives."""
        panel = assemble(self, outputs)
        if self.refusers and (found := panel.unreadable) is not None:
            usual = np.isin(found.members, [self.places[name] for name in self.refusers])
            panel.unreadable = Unreadable.join([found.take(~usual)])
        return panel

    def converted(self, array: np.ndarray) -> Panel:
        """Floats, (rows, members[, classes]), in which any confidence or score is calibrated."""
        panel = self._stacker.whole(np.ascontiguousarray(array))
        return replace(panel, kinds=self._converted_kinds, calibration=None)

    def read_labelled(self, predictions: Any, y: Any) -> tuple[Panel, np.ndarray]:
        panel = self.read(predictions)
        return panel, self.read_target(y, len(panel))

    def has_label(self, y: Any, rows: int) -> np.ndarray:
        return ~np.isnan(self.read_target(y, rows))

    def read_target(self, y: Any, rows: int) -> np.ndarray:
        """Numbers or class indexes as floats, with NaN for a label that is missing or unknown."""
        column = target_column([y] if np.isscalar(y) else y)
        if len(column) != rows:
            raise InputError(f"y has {len(column):,} rows, but the predictions have {rows:,}.")
        if self.index is None:
            target = numbers(column, "y").astype(np.float64, copy=False)
            return np.where(np.isinf(target), np.nan, target) if np.isinf(target).any() else target
        if self.key is not None:
            column = Parser(self.key).labels(column, truths=True)
        codes = self.index.look_up(column)
        if codes.min(initial=0) == UNKNOWN:
            _question_new_classes(self.index, column, codes)
        return np.where(codes < 0, np.nan, codes)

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
        classes = np.asarray(panel.classes), np.asarray(self.classes)
        same_classes = panel.classes is self.classes or np.array_equal(*classes)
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


def are_misspelt(unknown: int, labels: int) -> bool:
    """Whether so many labels name no class that they must be other names for the known classes."""
    return unknown > max(labels / 2, FEW_NEW_LABELS)


def _question_new_classes(index: ClassIndex, column: Column, codes: np.ndarray) -> None:
    rows = np.flatnonzero(codes == UNKNOWN)
    first = int(rows[0])
    problem = f"y has the class {quote(as_numpy(column)[first])} in row {first}, which "
    if are_misspelt(len(rows), int(np.count_nonzero(codes != MISSING))):
        raise InputError(f"{problem}{index.unknown}. Rename it or leave it out.", row=first)
    warnings.warn(
        f"{problem}{index.unknown}. Labels of such classes were skipped: {len(rows):,}. "
        "To predict a new class, fit again.",
        stacklevel=4,
    )
