"""Keep a stream's base rate where its labels come for some classes more than for others."""

import numpy as np

from consensa.engine.state import State
from consensa.methods.classes.selection import Selection
from consensa.panel import Panel, Task


def note_served(state: State, panel: Panel, output: np.ndarray) -> None:
    if state.selection is not None:
        state.selection = state.selection.serve(output)
    elif panel.classes is not None:
        state.selection = Selection.start(panel.width).serve(output)


def learn(
    state: State,
    panel: Panel,
    target: np.ndarray,
    weight: np.ndarray | None,
    asked: np.ndarray | None,
) -> np.ndarray:
    """Returns the weights with which the rows were learnt."""

    def predict(rows: np.ndarray) -> np.ndarray:
        """Without the monitor, to which these rows are no news, or the members that it blames."""
        draft = state.draft()
        draft.monitor = None
        if state.corrects:
            health = state.health(len(panel.members))
            blamed = [k for k, each in enumerate(health) if each.status in ("excluded", "repaired")]
            draft.retired = dict.fromkeys(blamed, 0)
        own = None if asked is None else asked[:, rows]
        return draft.predict(panel.take(rows), "missing", None, [], own).output

    weight = np.ones(len(panel)) if weight is None else weight
    if panel.task is Task.CLASSIFICATION:
        sums = state.selection or Selection.start(panel.width)
        state.selection, weight = sums.reweigh(predict, target, weight)
    state.learn(panel, target, weight, asked)
    return weight
