"""Lay the members' outputs out as a panel, whatever kind and form each has."""

import numpy as np

from consensa.errors import InputError
from consensa.panel import gather, settling
from consensa.panel.cells import to_cells
from consensa.panel.invalid import FAR_SCORE, Unreadable
from consensa.panel.kinds import Task
from consensa.panel.layout import Layout
from consensa.panel.outputs import Output, count_rows
from consensa.panel.placing import place
from consensa.panel.slot import Slot
from consensa.panel.view import CROWD_SHARE, Panel, Sparse


def assemble(layout: Layout, outputs: dict[str, Output]) -> Panel:
    _check_known(layout, outputs)
    rows = count_rows(outputs)
    given = sorted((layout.places[name], out) for name, out in outputs.items() if out is not None)
    answers = sum(len(out.rows) if isinstance(out, Sparse) else rows for _, out in given)
    crowd = answers < CROWD_SHARE * rows * len(layout.members)

    forms = np.full(len(layout.members), settling.SPARSE, np.int8)
    filled = np.zeros(layout.channels.size, bool)
    pieces: list[gather.Piece] = []
    unreadable: list[Unreadable] = []
    sparse: dict[int, Sparse] = {}
    for k, output in given:
        if isinstance(output, Sparse):
            sparse[k] = output
        elif crowd:
            sparse[k] = Sparse(np.arange(rows), output, rows)
        else:
            placed = place(Slot(layout, k), output)
            pieces += placed.pieces
            unreadable += placed.unreadable
            forms[k] = placed.form
            for piece in placed.pieces:
                filled[piece.channels] = True
    if sparse:
        cells, among_cells = to_cells(layout, sparse, rows)
        pieces.append(cells)
        unreadable += among_cells
    if layout.task is Task.REGRESSION:
        forms[:] = settling.WHOLE  # a zero is an answer like any other
    blank = None if filled.all() else np.flatnonzero(~filled)
    return layout.panel(
        rows, pieces, forms, blank, _without_odd_rows(layout, Unreadable.join(unreadable))
    )


def _without_odd_rows(layout: Layout, unreadable: Unreadable | None) -> Unreadable | None:
    """Where several members' scores are far out, or the only one's, it is the row that is odd."""
    if unreadable is None:
        return None
    far = unreadable.reasons == FAR_SCORE
    shared = np.bincount(unreadable.rows, far)[unreadable.rows] > (len(layout.members) > 1)
    return Unreadable.join([unreadable.take(~(far & shared))])


def _check_known(layout: Layout, outputs: dict[str, Output]) -> None:
    unknown = outputs.keys() - layout.places.keys()
    if unknown:
        known = ", ".join(map(repr, layout.members[:10])) + ", ..." * (len(layout.members) > 10)
        raise InputError(
            f"member {min(unknown)!r} is unknown: the blend was fitted on {known}. "
            "Leave it out, or fit again with it.",
            member=min(unknown),
        )
