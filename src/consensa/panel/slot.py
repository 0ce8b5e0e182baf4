"""One member's channels in a block, and the ways in which columns fill them."""

from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel import settling
from consensa.panel.classes import UNKNOWN, ClassIndex
from consensa.panel.columns import Column, as_numpy, to_floats
from consensa.panel.containers import vector
from consensa.panel.gather import Labels, Values
from consensa.panel.invalid import NO_NUMBER, Unreadable
from consensa.panel.layout import Layout


class Placed(NamedTuple):
    pieces: list[Values | Labels]
    unreadable: list[Unreadable]  # the replies that have no place in them
    form: int = settling.WHOLE


class Slot:
    def __init__(self, layout: Layout, k: int) -> None:
        self.layout = layout
        self.k = k
        self.name = layout.members[k]
        self.kind = layout.kinds[k]
        self.width = layout.width
        self.channels = layout.channels[k]

    @property
    def index(self) -> ClassIndex:
        assert self.layout.index is not None
        return self.layout.index

    def error(self, problem: str) -> InputError:
        return InputError(f"member {self.name!r} {problem}", member=self.name)

    def vector(self, output: Any) -> Column:
        return vector(output, f"member {self.name!r}", member=self.name)

    def set_aside(self, rows: np.ndarray, column: Column, reason: str) -> list[Unreadable]:
        return [Unreadable.of(self.k, rows, as_numpy(column)[rows], reason)] if len(rows) else []

    def column(self, column: Column, c: int) -> Placed:
        """Numbers for the member's channel `c`."""
        floats, unreadable = to_floats(column)
        piece = Values(floats[:, None], self.channels[c : c + 1])
        return Placed([piece], self.set_aside(unreadable, column, NO_NUMBER))

    def matrix(self, output: np.ndarray) -> Placed:
        if output.shape[1] != self.width:
            raise self.error(
                f"has {output.shape[1]} columns, but there are {self.width} classes. "
                "Give a column for each class in sorted order, or a frame that names them."
            )
        floats, places = to_floats(output)
        rows, columns = np.divmod(places, self.width)
        unreadable = Unreadable.of(self.k, rows, output[rows, columns], NO_NUMBER)
        return Placed([Values(floats, self.channels)], [unreadable])

    def named_columns(self, columns: dict[Any, Column]) -> Placed:
        """Numbers by class. Of two classes, one is enough."""
        found: dict[int, Placed] = {}
        unreadable: list[Unreadable] = []
        for header, column in columns.items():
            c = self.index.find(header)
            if c is None:
                unreadable += self._unknown_column(header, column)
            elif c in found:
                raise self.error("has two columns for one class; leave one out.")
            else:
                found[c] = self.column(column, c)
                unreadable += found[c].unreadable
        if not found:
            rows = len(next(iter(columns.values())))
            return Placed(self.column(np.full(rows, np.nan), 0).pieces, unreadable)
        pieces = [piece for own in found.values() for piece in own.pieces]
        lone = self.width == 2 and len(found) == 1
        return Placed(
            pieces, unreadable, settling.lone_form(min(found)) if lone else settling.WHOLE
        )

    def codes(self, labels: Column) -> tuple[np.ndarray, list[Unreadable]]:
        codes = self.index.look_up(labels)
        if codes.min(initial=0) != UNKNOWN:
            return codes, []
        return codes, self.set_aside(np.flatnonzero(codes == UNKNOWN), labels, self.index.unknown)

    def _unknown_column(self, header: Any, column: Column) -> list[Unreadable]:
        """An answer that gives an unknown class any probability is one that names that class."""
        rows = np.flatnonzero(np.nan_to_num(to_floats(column)[0]))
        reason = f"{self.index.unknown}; see column '{self.name}__{header}'"
        return self.set_aside(rows, np.full(len(column), header), reason)
