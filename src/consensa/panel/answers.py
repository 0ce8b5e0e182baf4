"""A panel as a list of its answers, for crowds, in which each member answers few of the rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from consensa.panel.gather import Cells, collect
from consensa.panel.settling import settle
from consensa.panel.view import BLOCK_VALUES, Panel


class Answers(NamedTuple):
    """Ordered by row, and within a row by member."""

    starts: np.ndarray  # where each row's answers begin, and where the last one's end
    who: np.ndarray
    values: np.ndarray  # (classes, answers)

    @classmethod
    def of(cls, block: np.ndarray, answered: np.ndarray) -> "Answers":
        rows, who = np.ascontiguousarray(answered.T).nonzero()
        values = np.ascontiguousarray(block[who, :, rows].T, np.float64)
        return cls(_starts(answered.sum(0)), who.astype(np.int32), values)

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        counts = np.concatenate([part.counts for part in parts])
        who, values = [part.who for part in parts], [part.values for part in parts]
        return cls(_starts(counts), np.concatenate(who), np.concatenate(values, 1))

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def rows(self) -> np.ndarray:
        """The row of each answer."""
        return np.arange(len(self.starts) - 1).repeat(self.counts)

    def span(self, rows: slice) -> "Answers":
        starts = self.starts[rows.start : rows.stop + 1]
        own = slice(starts[0], starts[-1])
        return Answers(starts - starts[0], self.who[own], self.values[:, own].copy())

    def keep(self, kept: np.ndarray) -> "Answers":
        if kept.all():
            return self
        return Answers(_starts(kept)[self.starts], self.who[kept], self.values.compress(kept, 1))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rows with equally many answers as a block with no gaps, for rules that treat all members
        alike: the rows, the place of each of its answers in this list, and the block."""
        counts = self.counts
        order = np.argsort(counts, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
            if counts[rows[0]]:
                places = self.starts[rows] + np.arange(counts[rows[0]])[:, None]
                yield rows, places, self.values.take(places, 1).swapaxes(0, 1).copy()

    def passed(self, censor: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Which answers a test for blocks lets through. Only numbers can be wild."""
        passed = np.ones(len(self.who), bool)
        if len(self.values) == 1:
            for _, places, block in self.blocks():
                passed[places] = censor(block, np.ones(places.shape, bool))
        return passed


def read(panel: Panel) -> Iterator[tuple[slice, Answers]]:
    """Stretches of rows and their answers. Only a panel that stores its gaps has to visit them."""
    return ((rows, given) for rows, given, _ in screened(panel))


def screened(panel: Panel) -> Iterator[tuple[slice, Answers, Answers | None]]:
    """`read`, and the answers that it leaves out because they are not valid, if any. Their values
    are as they came, and NaN for text."""
    if not panel.is_sparse:
        for rows in panel.spans():
            block, answered, found = panel.screened(rows)
            yield rows, Answers.of(block, answered), found and Answers.of(found.values, found.mask)
        return
    for rows, source, stored in _stored(panel):
        given, invalid = _screen(panel, stored, source)
        if panel.censor is not None:
            given = given.keep(given.passed(panel.censor))
        yield rows, given, invalid


def uncalibrated(panel: Panel, members: np.ndarray) -> Iterator[tuple[slice, Answers]]:
    """The confidences or scores of the members in a mask, as they came. NaN is no answer."""
    if panel.is_sparse:
        for rows, _, stored in _stored(panel):
            yield rows, stored.keep(members[stored.who])
        return
    for rows in panel.spans():
        block = panel.raw_block(rows, np.float64)
        block = block if panel.chosen is None else block[panel.chosen]
        yield rows, Answers.of(block, members[:, None] & ~np.isnan(block).all(1))


def _stored(panel: Panel) -> Iterator[tuple[slice, np.ndarray, Answers]]:
    """Stretches of a sparse panel's rows, their numbers in the input, and what their cells hold."""
    cells = panel.pieces[0]
    assert isinstance(cells, Cells)
    source = np.arange(len(panel)) if panel.index is None else panel.index
    firsts = cells.starts[source]
    lasts = cells.starts[source + 1]
    sizes = (lasts - firsts + 1).cumsum() * panel.width // BLOCK_VALUES
    edges = [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist(), len(panel)]
    for rows in map(slice, edges, edges[1:]):
        stored = collect(firsts[rows], lasts[rows], *cells[1:], panel.width)
        yield rows, source[rows], Answers(*stored)


def _screen(panel: Panel, stored: Answers, source: np.ndarray) -> tuple[Answers, Answers | None]:
    if panel.calibration is not None:
        panel.calibration.apply_to_answers(stored.values, stored.who, source[stored.rows])
    answered = np.empty((1, len(stored.who)), bool)
    invalid = np.zeros_like(answered)
    settle(stored.values[None], panel.forms[:1], answered, invalid)
    if panel.unreadable is not None:
        unreadable = panel.unreadable.among(source)
        members = len(panel.members)
        cells = stored.rows * members + stored.who
        places = np.searchsorted(cells, unreadable.rows * members + unreadable.members)
        invalid[0, places] = True
        stored.values[:, places] = np.nan
    given = stored.keep(answered[0] & ~invalid[0])
    return given, stored.keep(invalid[0]) if invalid.any() else None


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], counts.cumsum()])
