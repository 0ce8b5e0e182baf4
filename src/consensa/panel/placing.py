"""Say where one member's output goes in a block, and set aside the replies that cannot go there."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel import gather
from consensa.panel.classes import UNKNOWN, ClassIndex
from consensa.panel.columns import Column, as_numpy, has_fractions, is_numeric, to_floats
from consensa.panel.containers import vector
from consensa.panel.gather import Labels, Values
from consensa.panel.invalid import NO_NUMBER, Unreadable
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Confident, Scored

if TYPE_CHECKING:
    from consensa.panel.schema import Schema

OFF_SCALE = "is far from the confidences that it gave at fit"
_OUTPUTS = {
    Kind.PROBABILITIES: "probabilities",
    Kind.FIRST_PROBABILITY: "probabilities",
    Kind.LABEL: "labels",
    Kind.CONFIDENCE: "labels with confidences",
    Kind.SCORE: "scores",
}


class Placed(NamedTuple):
    pieces: list[Values | Labels]
    unreadable: list[Unreadable]
    form: int = gather.WHOLE


class Placer:
    def __init__(self, schema: "Schema") -> None:
        self.members = schema.members
        self.kinds = schema.kinds
        self.width = schema.width
        self.calibration = schema.calibration
        self._index = schema.index
        self._channels = schema.channels

    @property
    def index(self) -> ClassIndex:
        assert self._index is not None
        return self._index

    def place(self, k: int, output: Any, owners: np.ndarray | None = None) -> Placed:
        """`owners` gives each row's member, if several members' outputs are placed as `k`'s."""
        if self.kinds[k] is Kind.NUMBER:
            return self._floats(k, self._vector(k, output), self._channels[k])
        if self.kinds[k] is Kind.CONFIDENCE:
            return self._confident(k, output, k if owners is None else owners)
        if self.kinds[k] is Kind.SCORE:
            return self._scored(k, output)
        if isinstance(output, Confident) and self.kinds[k] is Kind.LABEL:
            output = output.labels
        if isinstance(output, Confident | Scored):
            raise self._other_kind(k)
        output = self._without_bare_headers(output)
        if isinstance(output, dict):
            return self._named_columns(k, output)
        if isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1:
            return self._matrix(k, output)
        return self._lone_column(k, self._vector(k, output))

    def _vector(self, k: int, output: Any) -> Column:
        return vector(output, f"member {self.members[k]!r}", member=self.members[k])

    def _other_kind(self, k: int) -> InputError:
        return InputError(
            f"member {self.members[k]!r} gave {_OUTPUTS[self.kinds[k]]} at fit, and now gives "
            "another kind of output. Give the same kind, or fit again.",
            member=self.members[k],
        )

    def _without_bare_headers(self, output: Any) -> Any:
        """A frame whose headers are just pandas' 0, 1, ... and name no classes is an array."""
        if not isinstance(output, dict) or list(output) != list(range(self.width)):
            return output
        if any(map(self.index.has, output)):
            return output
        return np.column_stack([as_numpy(column) for column in output.values()])

    def _confident(self, k: int, output: Any, owners: np.ndarray | int) -> Placed:
        if isinstance(output, Scored | dict):
            raise self._other_kind(k)
        if not isinstance(output, Confident):
            output = Confident(self._vector(k, output), np.full(len(output), np.nan))
        codes, unreadable = self._codes(k, output.labels)
        labels = Values(np.where(codes < 0, np.nan, codes)[:, None], self._channels[k, :1])
        placed = self._floats(k, output.confidences, self._channels[k, 1:2])
        stated = placed.pieces[0][0][:, 0]
        assert self.calibration is not None
        if len(codes) == len(stated) and np.size(owners) in (1, len(codes)):
            rows = np.flatnonzero(self.calibration.off_scale(owners, stated) & (codes >= 0))
            unreadable += [Unreadable.of(k, rows, stated[rows], OFF_SCALE)] if len(rows) else []
        return Placed([labels, *placed.pieces], unreadable + placed.unreadable)

    def _scored(self, k: int, output: Any) -> Placed:
        if isinstance(output, Confident | dict):
            raise self._other_kind(k)
        scores = self._without_bare_headers(output.scores if isinstance(output, Scored) else output)
        if isinstance(scores, np.ndarray) and scores.ndim == 2 and scores.shape[1] != 1:
            return self._matrix(k, scores)
        if isinstance(scores, dict):
            placed = self._named_columns(k, scores)
        elif self.width == 2 or np.isnan(to_floats(scores)[0]).all():
            placed = self._floats(k, self._vector(k, scores), self._channels[k, 1:2])
        else:
            raise InputError(
                f"member {self.members[k]!r} has one score a row, but there are {self.width} "
                "classes. Give a score for each class, or a label beside it.",
                member=self.members[k],
            )
        # With two classes a lone score is a margin, so the other's is 0.
        given = {piece.channels[0] for piece in placed.pieces}
        filler = np.full((len(placed.pieces[0][0]), 1), 0.0 if self.width == 2 else np.nan)
        rest = [Values(filler, own) for own in self._channels[k, :, None] if own[0] not in given]
        pieces = placed.pieces + rest
        return Placed(pieces, placed.unreadable)

    def _floats(self, k: int, column: Column, channels: np.ndarray) -> Placed:
        floats, places = to_floats(column)
        unreadable = []
        if len(places):
            replies = as_numpy(column).ravel()[places]
            unreadable.append(Unreadable.of(k, places // len(channels), replies, NO_NUMBER))
        return Placed([Values(floats.reshape(len(floats), len(channels)), channels)], unreadable)

    def _matrix(self, k: int, output: np.ndarray) -> Placed:
        if output.shape[1] != self.width:
            raise InputError(
                f"member {self.members[k]!r} has {output.shape[1]} columns, but there are "
                f"{self.width} classes. Give a column for each class in sorted order, or a frame "
                "that names them.",
                member=self.members[k],
            )
        return self._floats(k, output, self._channels[k])

    def _named_columns(self, k: int, columns: dict[Any, Column]) -> Placed:
        name = self.members[k]
        pieces: list[Values | Labels] = []
        unreadable: list[Unreadable] = []
        found: set[int] = set()
        for header, column in columns.items():
            c = self.index.find(header)
            if c is None:
                unreadable += self._unknown_column(k, header, column)
                continue
            if c in found:
                raise InputError(
                    f"member {name!r} has two columns for one class; leave one out.", member=name
                )
            found.add(c)
            placed = self._floats(k, column, self._channels[k, c : c + 1])
            pieces += placed.pieces
            unreadable += placed.unreadable
        if not found:
            nothing = np.full(len(next(iter(columns.values()), ())), np.nan)
            pieces = self._floats(k, nothing, self._channels[k, :1]).pieces
        lone = self.width == 2 and len(found) == 1
        return Placed(
            pieces, unreadable, gather.SECOND_IMPLIED - min(found) if lone else gather.WHOLE
        )

    def _unknown_column(self, k: int, header: Any, column: Column) -> list[Unreadable]:
        """An answer that gives an unknown class any probability is one that names that class."""
        rows = np.flatnonzero(np.nan_to_num(to_floats(column)[0]))
        reason = f"{self.index.unknown}; see column '{self.members[k]}__{header}'"
        return [Unreadable.of(k, rows, np.full(len(rows), header), reason)] if len(rows) else []

    def _lone_column(self, k: int, column: Column) -> Placed:
        gives_labels = self.kinds[k] is Kind.LABEL
        if self.width == 2 and (not gives_labels or self._turned_to_chances(column)):
            return self._one_class(k, column)
        if not gives_labels and has_fractions(column) and self.index.classes.dtype.kind != "f":
            raise InputError(
                f"member {self.members[k]!r} has one column of fractions, but there are "
                f"{self.width} classes. Give a probability for each class, or labels; for "
                "quantities use a regressor.",
                member=self.members[k],
            )
        codes, unreadable = self._codes(k, column)
        return Placed([Labels(codes, self._channels[k])], unreadable)

    def _turned_to_chances(self, column: Column) -> bool:
        return is_numeric(column) and has_fractions(column) and self.index.classes.dtype.kind != "f"

    def _codes(self, k: int, column: Column) -> tuple[np.ndarray, list[Unreadable]]:
        codes = self.index.look_up(column)
        if codes.min(initial=0) != UNKNOWN:
            return codes, []
        rows = np.flatnonzero(codes == UNKNOWN)
        return codes, [Unreadable.of(k, rows, as_numpy(column)[rows], self.index.unknown)]

    def _one_class(self, k: int, column: Column) -> Placed:
        """One of two classes' probability. A class's name stands for certainty."""
        c = 0 if self.kinds[k] is Kind.FIRST_PROBABILITY else 1
        values = as_numpy(column)
        if values.dtype.kind == "b":
            values = values.astype(object)
        if not is_numeric(values):
            values = np.fromiter((self._chance(v, c) for v in values.tolist()), object, len(values))
        return self._floats(k, values, self._channels[k, c : c + 1])._replace(
            form=gather.SECOND_IMPLIED - c
        )

    def _chance(self, value: Any, c: int) -> Any:
        found = self.index.find(value) if isinstance(value, str | bool) else None
        return value if found is None else float(found == c)
