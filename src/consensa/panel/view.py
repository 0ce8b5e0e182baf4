"""Members' outputs as one aligned value: names, classes, numbers and who answered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from consensa.errors import InputError, OutputError
from consensa.panel.calibration import Calibration
from consensa.panel.codebook import Codebook
from consensa.panel.gather import Cells, Piece, Row, Rows
from consensa.panel.invalid import Invalid, Unreadable, no_probabilities
from consensa.panel.kinds import Kind, Task
from consensa.panel.settling import SPARSE, settle

# Dense fits keep tables of pairs of members, which limits their number.
MAX_MEMBERS = 2_000
# A crowd keeps only its answers, so it may have more members.
MAX_CROWD = 50_000
# Members are a crowd where less than this share of the cells hold an answer.
CROWD_SHARE = 1 / 8
# More different labels than this are most likely quantities, ids or open-ended answers.
MAX_CLASSES = 5_000
# A block of so many values stays in cache, yet dwarfs the cost of a call for each column.
BLOCK_VALUES = 800_000


def check_size(members: int, crowd: bool) -> None:
    if members > (MAX_CROWD if crowd else MAX_MEMBERS):
        raise InputError(
            f"there are {members:,} members, and the limit is {MAX_MEMBERS:,}. It is {MAX_CROWD:,} "
            "to blend a long table by auto, consensus, mean, median or vote, if its members answer "
            "under an eighth of the items."
        )


@dataclass(frozen=True)
class Sparse:
    """A member's output on some rows only: `values[i]` is its answer for row `rows[i]`."""

    rows: Any
    values: Any
    length: int


@dataclass(slots=True)
class Panel:
    """A view of the user's arrays, read a block at a time so that they are never copied whole."""

    members: tuple[str, ...]
    classes: np.ndarray | None
    kinds: tuple[Kind, ...]
    length: int
    pieces: Sequence[Piece]
    forms: np.ndarray
    blank: np.ndarray | None  # the channels that no piece fills on every row, if there are any
    unreadable: Unreadable | None = None
    calibration: Calibration | None = None  # if the pieces hold confidences or scores
    refusers: tuple[str, ...] = ()  # the members of which a fit left out many stray replies
    index: np.ndarray | None = None  # set by `take`
    chosen: np.ndarray | None = None  # set by `select`
    censor: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # hides wild answers
    # For open-ended answers, what the classes stand for and, with labels, which of them are right.
    # Like the pieces, these hold all the rows from before any `take`.
    codebook: Codebook | None = None
    right: np.ndarray | None = None

    def __len__(self) -> int:
        return self.length

    @property
    def task(self) -> Task:
        return Task.REGRESSION if self.classes is None else Task.CLASSIFICATION

    @property
    def only_labels(self) -> bool:
        return set(self.kinds) == {Kind.LABEL}

    @property
    def width(self) -> int:
        """Values in one member's answer."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def implied(self) -> np.ndarray:
        """For a member that gave one column for two classes, the other class, whose value in a
        block is 1 minus that column. It is -1 for all other members."""
        implied = self.forms % SPARSE - 1
        return implied if self.chosen is None else implied[self.chosen]

    @property
    def nbytes(self) -> int:
        return sum(piece[0].nbytes for piece in self.pieces)

    @property
    def is_sparse(self) -> bool:
        """Whether it stores nothing but answers."""
        return self.chosen is None and [type(piece) for piece in self.pieces] == [Cells]

    def take(self, rows: Rows) -> "Panel":
        if isinstance(rows, slice) and self.index is None:
            index = np.arange(*rows.indices(self.length))
        else:
            index = (np.arange(self.length) if self.index is None else self.index)[rows]
        return replace(self, index=index, length=len(index))

    def own_codebook(self) -> Codebook:
        assert self.codebook is not None
        return self.codebook if self.index is None else self.codebook.take(self.index)

    def own_right(self) -> np.ndarray:
        """Which classes count as right, (rows, classes). It has no columns where only the target
        does."""
        if self.right is None:
            return np.empty((self.length, 0), bool)
        return self.right if self.index is None else self.right[self.index]

    def with_right(self, right: np.ndarray) -> "Panel":
        if self.index is not None:
            own, right = right, np.zeros((self.index.max(initial=0) + 1, self.width), bool)
            right[self.index] = own
        return replace(self, right=right)

    def select(self, names: Sequence[str]) -> "Panel":
        chosen = np.array([self.members.index(name) for name in names], dtype=np.intp)
        return replace(
            self,
            members=tuple(names),
            kinds=tuple(self.kinds[k] for k in chosen),
            chosen=chosen if self.chosen is None else self.chosen[chosen],
        )

    def calibrated(self, calibration: Calibration) -> "Panel":
        """The same outputs, read by another calibration for this panel's members."""
        if self.chosen is not None:
            calibration = calibration.spread(self.chosen, len(self.forms))
        return replace(self, calibration=calibration)

    def as_stated(self) -> "Panel":
        """With each label that came with a confidence as a plain label."""
        if self.calibration is None or (curves := self.calibration.confidences) is None:
            return self
        certain = curves._replace(
            right=np.ones_like(curves.right), right_unstated=np.ones_like(curves.right_unstated)
        )
        kinds = tuple(Kind.LABEL if kind is Kind.CONFIDENCE else kind for kind in self.kinds)
        return replace(
            self, kinds=kinds, calibration=self.calibration._replace(confidences=certain)
        )

    def block(self, rows: slice, dtype: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
        """A fresh (members, classes, rows) array, zero where unanswered, and who answered.

        `dtype` is for probabilities. Numbers can be of any size, so they always get float64.
        """
        return self.screened(rows, dtype)[:2]

    def screened(
        self, rows: slice, dtype: Any = np.float64
    ) -> tuple[np.ndarray, np.ndarray, Invalid | None]:
        """`block`, and the answers that it leaves out because they are not valid, if any."""
        source = rows if self.index is None else self.index[rows]
        if self.calibration is None:
            block = self.raw_block(rows, np.float64 if self.classes is None else dtype)
        else:
            block = self.raw_block(rows, np.float64)  # float32 would make 0.99999999 equal to 1
            self.calibration.apply(block, source)
            block = block.astype(dtype, copy=False)
        cells = len(block), rows.stop - rows.start
        answered = np.empty(cells, bool)
        mask = np.empty(cells, bool)
        invalid = None
        if settle(block, self.forms, answered, mask):
            invalid = Invalid(mask, block.copy())
        if self.unreadable is not None:
            invalid = _with_unreadable(invalid, self.unreadable.among(source), block.shape)
        if invalid is not None:
            answered &= ~invalid.mask
            np.copyto(block, 0, where=invalid.mask[:, None])
        if self.chosen is not None:
            block = block[self.chosen]
            answered = answered[self.chosen]
            invalid = invalid and invalid.select(self.chosen)
        if self.censor is not None:
            answered = self.censor(block, answered)
            if not answered.all():
                block *= answered[:, None]
        return block, answered, invalid

    def raw_block(self, rows: slice, dtype: Any) -> np.ndarray:
        """What the pieces hold for these rows, for all members, chosen or not."""
        count = rows.stop - rows.start
        members = len(self.forms)
        if count == 1 and type(only := self.pieces[0]) is Row:
            return only.values.astype(dtype).reshape(members, -1, 1)
        width = self.width
        flat = np.empty((members * width, count), dtype)
        block = flat.reshape(members, width, count)
        if self.blank is not None:
            flat[self.blank] = np.nan if self.classes is None else 0
            if self.calibration is not None:
                block[self.calibration.members] = np.nan  # a zero would be a score or a class
        source = rows if self.index is None else self.index[rows]
        for piece in self.pieces:
            piece.fill(flat, source)
        return block

    def blocks(self, dtype: Any = np.float64) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for rows in self.spans():
            yield rows, *self.block(rows, dtype)

    def spans(self, start: int = 0) -> list[slice]:
        if self.length <= 16:
            return [slice(start, self.length)]
        # An odd multiple of 16 fills whole vectors, and keeps channels out of each other's way
        # in the cache, which a power of two would not.
        step = min(BLOCK_VALUES // (len(self.forms) * self.width * 16), 1024) | 1
        firsts = range(start, self.length, 16 * step)
        return [slice(i, min(i + 16 * step, self.length)) for i in firsts]

    def values(self) -> np.ndarray:
        """A full copy, (rows, members[, classes]), with NaN for no answer."""
        block, answered = self.block(slice(0, self.length))
        values = np.where(answered[:, None], block, np.nan).transpose(2, 0, 1)
        return values[..., 0] if self.task is Task.REGRESSION else values

    def answered(self) -> np.ndarray:
        """Who answered, (rows, members)."""
        found = np.empty((self.length, len(self.members)), bool)
        for rows, _, answered in self.blocks():
            found[rows] = answered.T
        return found

    def check_spread(self, most: int, work: str) -> None:
        """Refuse work on every cell of a long table, where that would outgrow its answers."""
        if self.is_sparse and len(self) * len(self.members) > most:
            raise InputError(
                f"{work} covers every row and member, and {len(self):,} rows times "
                f"{len(self.members):,} members are more than the limit of {most:,}. "
                "Give it fewer rows at a time."
            )

    def check_row(self, row: int) -> None:
        """Raise an error for the first answer on this row that is not valid, if there is one."""
        invalid = self.screened(slice(row, row + 1))[2]
        if invalid is None:
            return
        k = int(invalid.mask.argmax())
        source = row if self.index is None else int(self.index[row])
        if self.unreadable is not None:
            here = self.unreadable.among(slice(source, source + 1))
            own = np.flatnonzero(here.members == (k if self.chosen is None else self.chosen[k]))
            if len(own):
                raise OutputError(here.problem(own[0]), self.members[k], source)
        given = invalid.values[k, np.arange(self.width) != self.implied[k], 0]
        raise OutputError(no_probabilities(given), self.members[k], source)


def _with_unreadable(
    invalid: Invalid | None, unreadable: Unreadable, shape: tuple[int, ...]
) -> Invalid | None:
    if not len(unreadable.rows):
        return invalid
    invalid = invalid or Invalid(np.zeros(shape[::2], bool), np.zeros(shape))
    invalid.mask[unreadable.members, unreadable.rows] = True
    invalid.values[unreadable.members, :, unreadable.rows] = np.nan
    return invalid
