"""The weights of a stream's labels, on the scale that methods expect."""

import numpy as np

from consensa.engine.state import State


def relative_weights(state: State, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each weight over the mean of those of all labels up to its row. So weights average about 1
    whatever their unit, and batches do not matter. It adds these labels to the state's sums."""
    weight = np.ones(len(target)) if weight is None else weight
    counted = ~np.isnan(target) & (weight > 0)
    total, count = state.label_weights
    totals = np.cumsum(np.concatenate([[total], weight * counted]))
    counts = np.cumsum(np.concatenate([[count], counted]))
    state.label_weights = float(totals[-1]), int(counts[-1])
    return np.divide(weight * counts[1:], totals[1:], out=1.0 * (weight > 0), where=counted)
