"""Members' outputs as records of one size, so that a store can cut out any row by its number."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from consensa.engine import Model
from consensa.panel import Panel
from consensa.panel.codebook import UNUSED, Codebook
from consensa.panel.gather import Values
from consensa.panel.invalid import Unreadable
from consensa.panel.schema import Schema


class Form(NamedTuple):
    """What it takes to read records. It stands in the header of their entry."""

    members: tuple[str, ...]
    versions: tuple[int, ...]  # how often each had been retrained
    width: int
    precision: str
    hasher: str  # tells which secret hashed open-ended answers; it is empty for other outputs

    @classmethod
    def read(cls, header: dict[str, Any]) -> "Form":
        members, versions, *rest = header["form"]
        return cls(tuple(members), tuple(versions), *rest)

    def with_members(self, members: tuple[str, ...], versions: Mapping[str, int]) -> "Form":
        return self._replace(members=members, versions=tuple(versions.get(m, 0) for m in members))

    @property
    def dtype(self) -> np.dtype:
        return _dtype(len(self.members), self.width, self.precision, bool(self.hasher))


@lru_cache(16)
def _dtype(members: int, width: int, precision: str, open_ended: bool) -> np.dtype:
    return np.dtype(
        [
            ("hashes", "<i8", (width if open_ended else 0,)),  # of what each class stands for
            ("values", precision, (members, width)),  # NaN for no answer; invalid ones as they came
            ("asked", "?", (members,)),
            ("unreadable", "?", (members,)),  # The reply was text, which is not kept.
            ("fair", "?"),
        ],
        align=True,
    )


class Forms:
    """How one worker writes records. Probabilities are as precise as the method reads them."""

    def __init__(self, model: Model, secret: bytes) -> None:
        self.versions: dict[str, int] = {}
        self._key = hashlib.blake2b(secret + model.fingerprint.encode()).digest()
        precision = np.dtype(np.float64 if model.classes is None else model.method.precision)
        hasher = f"{self._hash(UNUSED):x}" if model.schema.open_ended else ""
        self._blank = Form((), (), model.schema.width, precision.str, hasher)

    def of(self, members: tuple[str, ...]) -> Form:
        return self._blank.with_members(members, self.versions)

    def hashed(self, digests: np.ndarray) -> np.ndarray:
        """Keyed hashes of the digests of open-ended answers, which are positive as those are."""
        hashes, used = np.zeros_like(digests), digests != UNUSED
        hashes[used] = list(map(self._hash, digests[used].tolist()))
        return hashes

    def _hash(self, digest: int) -> int:
        keyed = hashlib.blake2b(digest.to_bytes(8), digest_size=8, key=self._key)
        return int.from_bytes(keyed.digest()) >> 1 or 1

    def encode(
        self, panel: Panel, asked: Any = None, fair: Any = None, for_labels: bool = True
    ) -> np.ndarray:
        """`asked` and `fair` are those of `Live.run`."""
        form = self.of(panel.members)
        records = np.zeros(len(panel), form.dtype)
        records["asked"] = True if asked is None else asked.T
        records["fair"] = True if fair is None else fair
        if for_labels and panel.codebook is not None:
            records["hashes"] = self.hashed(panel.own_codebook().digests)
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
    """The records for other members. One that was added or retrained since counts as not asked."""
    if old == new:
        return records
    moved = np.zeros(len(records), new.dtype)
    moved["values"], moved["fair"], moved["hashes"] = np.nan, records["fair"], records["hashes"]
    before, now = (list(zip(form.members, form.versions, strict=True)) for form in (old, new))
    target = [k for k, member in enumerate(now) if member in before]
    source = [before.index(now[k]) for k in target]
    for field in ("values", "asked", "unreadable"):
        moved[field][:, target] = records[field][:, source]
    return moved


def decode(schema: Schema, records: np.ndarray) -> tuple[Panel, Any, Any]:
    """The panel, `asked` and `fair`, from records for this schema's members."""
    panel = schema.converted(records["values"])
    if schema.open_ended:
        panel.codebook = Codebook(records["hashes"].copy())
    if records["unreadable"].any():
        rows, members = np.nonzero(records["unreadable"])
        blank = np.full(len(rows), "", object)
        panel.unreadable = Unreadable(rows, members, blank, blank)
    asked, fair = records["asked"], records["fair"]
    return panel, None if asked.all() else asked.T.copy(), None if fair.all() else fair.copy()
