"""How a blend did over a batch, stretch by stretch, as members broke and recovered."""

from typing import Any, NamedTuple

import numpy as np

from consensa.engine import Model, State
from consensa.metrics import Metric
from consensa.panel import Panel
from consensa.panel.indexes import check_indexes
from consensa.performance import estimates
from consensa.performance.estimates import Judged, Losses
from consensa.performance.recent import WINDOW, Rows

# A batch is cut into at most this many stretches, each judged by the members sound at its end.
MOST_STRETCHES = 50
# More rows than these would not move an estimate. Every label counts towards the measured loss.
MOST_ROWS = 20_000


class Stretch(NamedTuple):
    rows: slice
    seen: Judged
    labelled: Judged | None


def follow(model: Model, predictions: Any, y: Any) -> list[Stretch]:
    """Take the rows as a new stream, which learns nothing from the labels."""
    check_indexes(predictions, y=y)
    schema = model.schema
    panel, target = (
        (schema.read(predictions), None) if y is None else schema.read_labelled(predictions, y)
    )
    state, found = model.start(), []
    for rows in stretches(len(panel), WINDOW):
        output = state.predict(panel.take(rows), "missing", None, []).output
        found.append(judged(model, state, panel, target, rows, output))
    return found


def stretches(rows: int, least: int) -> list[slice]:
    """Even ones, of `least` rows or more where there are so many."""
    ends = np.linspace(0, rows, min(max(rows // least, 1), MOST_STRETCHES) + 1).astype(int).tolist()
    return list(map(slice, ends, ends[1:]))


def judged(
    model: Model,
    state: State,
    panel: Panel,
    target: np.ndarray | None,
    rows: slice,
    output: np.ndarray,
) -> Stretch:
    """These rows of the batch, given the blend's output for them and its state at their end."""
    part, sparseness = panel.take(rows), 1 + len(panel) // MOST_ROWS
    # A fixed stride could fall in step with a cycle in the rows.
    sample = np.sort(np.random.default_rng(0).permutation(len(part))[::sparseness])
    seen = estimates.judge(model, state, [Rows(part.take(sample), output[sample])])
    if target is None or not len(known := np.flatnonzero(~np.isnan(target[rows]))):
        return Stretch(rows, seen, None)
    labelled = Rows(part.take(known), output[known], target[rows][known], np.ones(len(known)))
    return Stretch(rows, seen, estimates.judge(model, state, [labelled]))


def losses(model: Model, metric: Metric, parts: list[Stretch]) -> Losses:
    seen = Judged.join([each.seen for each in parts])
    labelled = [each.labelled for each in parts if each.labelled is not None]
    found = estimates.losses(model, metric, seen, Judged.join(labelled) if labelled else None)
    rows = parts[-1].rows.stop - parts[0].rows.start
    return found._replace(rows=found.rows * rows / len(seen.output))
