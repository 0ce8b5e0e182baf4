"""A stream's recent rows, after a member was added or retrained."""

from dataclasses import replace

import numpy as np

from consensa.engine import Model, State
from consensa.membership.relearning import with_line
from consensa.performance import recent, watch
from consensa.performance.estimates import Losses
from consensa.performance.recent import Recent

COUNTS = "rows", "labels"  # These fields of `Losses` start at 0, and the others as unknown.


def start_afresh(before: Model, model: Model, state: State, k: int) -> None:
    """Member `k`, which may be a new last one, has answered none of the rows so far."""
    now = watch.caught_up(before, state)[0]
    earlier = now.earlier
    if earlier is not None:
        fields = earlier._asdict().items()
        earlier = Losses(
            *(with_line(own, 1 + k, 0 if name in COUNTS else np.nan) for name, own in fields)
        )
    seen, labelled = (_without(model, kept, k) for kept in (now.seen, now.labelled))
    state.watch = now._replace(seen=seen, labelled=labelled, earlier=earlier)
    state.unreviewed = None


def _without(model: Model, kept: Recent, k: int) -> Recent:
    calls = recent.last(kept, recent.window(model))
    if not calls:
        return ()
    panels, *arrays = zip(*calls, strict=True)
    given = recent.answers_of(panels)
    like = replace(panels[0], members=model.members, kinds=model.schema.kinds)
    panel = recent.panel_of(given.keep(given.who != k), like)
    if panels[0].right is not None:
        panel = panel.with_right(np.concatenate([each.own_right() for each in panels]))
    call = panel, *(np.concatenate(each) for each in arrays if each[0] is not None)
    return ((len(panel), [call]),)
