"""Copies of a stream's last rows. They are only read when someone asks how it is doing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from consensa.engine import Model, State
from consensa.engine.crowd import CrowdModel
from consensa.engine.recorder import Recorder
from consensa.errors import OutputError
from consensa.health.hypotheses import Mixture
from consensa.panel import Kind, Panel, Task, answers, settling
from consensa.panel.answers import Answers
from consensa.panel.gather import Cells, Values

# An error rate over this many rows is known to about a point, and is still recent.
WINDOW = 1_000
# Very wide rows get a shorter window, so that the copy stays within tens of megabytes.
MOST_VALUES, LEAST_ROWS = 4_000_000, 50


class Rows(NamedTuple):
    """What the members and the blend said about some rows, and any labels."""

    panel: Panel
    output: np.ndarray  # (rows, classes), NaN where nobody answered
    target: np.ndarray | None = None
    weight: np.ndarray | None = None


# Groups of calls, the oldest first, each with its number of rows. A call is a `Rows` as a plain
# tuple, which is quicker to make.
Recent = tuple[tuple[int, Sequence[tuple[Any, ...]]], ...]


def window(model: Model) -> int:
    if isinstance(model, CrowdModel):
        return WINDOW
    return min(max(MOST_VALUES // model.schema.channels.size, LEAST_ROWS), WINDOW)


def detached(panel: Panel) -> Panel:
    """The same rows in arrays of their own, since users may write to theirs again."""
    if panel.codebook is not None:  # Nothing later needs the texts of open-ended answers.
        panel = replace(panel, codebook=None)
    if panel.is_sparse:  # Its cells were made when it was read.
        return panel
    block = panel.raw_block(slice(0, len(panel)), np.float64).reshape(-1, len(panel))
    pieces = [Values(block.T, np.arange(len(block)))]
    right = None if panel.right is None else panel.own_right()
    return replace(panel, pieces=pieces, blank=None, unreadable=None, index=None, right=right)


def copied(panel: Panel, output: np.ndarray, count: int) -> tuple[Panel, np.ndarray]:
    return detached(panel.take(slice(-count, None))), output[-count:].copy()


def extended(kept: Recent, calls: Sequence[tuple[Any, ...]], count: int) -> Recent:
    """With these calls, and without the groups that the last `count` rows do not reach."""
    rows = sum([len(call[1]) for call in calls])
    spare, first = rows + sum([group[0] for group in kept]) - count, 0
    while first < len(kept) and kept[first][0] <= spare:
        spare, first = spare - kept[first][0], first + 1
    return *kept[first:], (rows, calls)


def last(kept: Recent, count: int) -> list[Rows]:
    """Exactly the last `count` rows, or all if there are fewer."""
    found = []
    for panel, *arrays in reversed([call for _, calls in kept for call in calls]):
        if len(panel) > count:
            panel, arrays = panel.take(slice(-count, None)), [each[-count:] for each in arrays]
        found.append(Rows(panel, *arrays))
        count -= len(panel)
        if not count:
            break
    return found[::-1]


def answers_of(panels: Sequence[Panel]) -> Answers:
    return Answers.join([part for panel in panels for _, part in answers.read(panel)])


def panel_of(given: Answers, like: Panel) -> Panel:
    """Answers that were read from several panels, as one."""
    width = like.width
    channels = (given.who[:, None] * width + np.arange(width)).astype(np.int32)
    cells = Cells(given.starts * width, channels.ravel(), given.values.T.ravel())
    form = settling.WHOLE if like.task is Task.REGRESSION else settling.SPARSE
    return Panel(
        like.members,
        like.classes,
        tuple(Kind.PROBABILITIES if kind.is_calibrated else kind for kind in like.kinds),
        len(given.starts) - 1,
        [cells],
        np.full(len(like.members), form, np.int8),
        np.arange(len(like.members) * width),
    )


def recombine(
    state: State,
    absent: Sequence[int],
    panel: Panel,
    recorder: Recorder | None = None,
    mixture: Mixture | None = None,
) -> np.ndarray:
    """The blend's output without some members, and without its monitor, to which these rows are
    no news. It is (rows, classes), with NaN where nobody is left."""
    draft = state.draft()
    draft.monitor, draft.retired = None, dict.fromkeys(absent, 0)
    draft.standing = mixture
    if state.corrects and panel.task is Task.REGRESSION:
        panel = replace(panel, censor=state.baseline.credible)
    try:
        return draft.predict(panel, "missing", recorder, []).output
    except OutputError:  # The first rows have no valid answer, which `predict` has already said.
        return draft.predict(panel_of(answers_of([panel]), panel), "missing", recorder, []).output
