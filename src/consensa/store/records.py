"""Members' outputs as records of one size, so that a store can cut out any row by its number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from consensa.engine import Model
from consensa.panel import Panel
from consensa.panel.gather import Values
from consensa.panel.invalid import Unreadable
from consensa.panel.schema import Schema


class Form(NamedTuple):
    """What it takes to read records. It stands in the header of their entry."""

    members: tuple[str, ...]
    width: int
    precision: str

    @classmethod
    def of(cls, model: Model, members: tuple[str, ...]) -> "Form":
        """Probabilities are kept as precisely as the method reads them."""
        precision = np.float64 if model.classes is None else model.method.precision
        return cls(members, model.schema.width, np.dtype(precision).str)

    @classmethod
    def read(cls, header: dict[str, Any]) -> "Form":
        members, width, precision = header["form"]
        return cls(tuple(members), width, precision)

    @property
    def dtype(self) -> np.dtype:
        return _dtype(len(self.members), self.width, self.precision)


@lru_cache(16)
def _dtype(members: int, width: int, precision: str) -> np.dtype:
    return np.dtype(
        [
            ("values", precision, (members, width)),  # NaN for no answer; invalid ones as they came
            ("asked", "?", (members,)),
            ("unreadable", "?", (members,)),  # The reply was text, which is not kept.
            ("fair", "?"),
        ],
        align=True,
    )


def encode(
    form: Form, panel: Panel, asked: np.ndarray | None = None, fair: np.ndarray | None = None
) -> np.ndarray:
    """`asked` and `fair` are those of `Live.run`."""
    records = np.zeros(len(panel), form.dtype)
    records["asked"] = True if asked is None else asked.T
    records["fair"] = True if fair is None else fair
    for rows in panel.spans():
        block, answered, invalid = panel.screened(rows, np.dtype(form.precision).type)
        if not answered.all():
            np.copyto(block, np.nan, where=~answered[:, None])
        if invalid is not None:
            np.copyto(block, invalid.values, where=invalid.mask[:, None])
            records["unreadable"][rows] = (invalid.mask & np.isnan(block).all(1)).T
        records["values"][rows] = block.transpose(2, 0, 1)
    return records


def joined(panels: Sequence[Panel]) -> Panel:
    """Panels that each hold one `Row`, in the same forms, as one panel."""
    values = np.array([panel.pieces[0][0] for panel in panels]).reshape(len(panels), -1)
    piece = Values(values, np.arange(values.shape[1]))
    return replace(panels[0], length=len(panels), pieces=[piece], blank=None)


def aligned(records: np.ndarray, old: Form, new: Form) -> np.ndarray:
    """The records for another set of members. One that has come since was not asked."""
    if old == new:
        return records
    moved = np.zeros(len(records), new.dtype)
    moved["values"], moved["fair"] = np.nan, records["fair"]
    shared = [name for name in new.members if name in old.members]
    source, target = ([form.members.index(name) for name in shared] for form in (old, new))
    for field in ("values", "asked", "unreadable"):
        moved[field][:, target] = records[field][:, source]
    return moved


def decode(schema: Schema, records: np.ndarray) -> tuple[Panel, Any, Any]:
    """The panel, `asked` and `fair`, from records for this schema's members."""
    panel = schema.converted(records["values"])
    if records["unreadable"].any():
        rows, members = np.nonzero(records["unreadable"])
        blank = np.full(len(rows), "", object)
        panel.unreadable = Unreadable(rows, members, blank, blank)
    asked, fair = records["asked"], records["fair"]
    return panel, None if asked.all() else asked.T.copy(), None if fair.all() else fair.copy()
