"""What is added to a probability before its logarithm, so that no member has a veto.

The floor follows the members' mean down, so a chance that all of them find tiny stays tiny.
"""

import numpy as np

from consensa.methods.examples import Examples
from consensa.panel import Kind

FLOOR = 1e-4  # at most
SHARE = 0.05  # of the members' mean
LEAST = 1e-15
REFUTED = 30  # times as many true classes among the tiny chances as those chances add up to


def under(mean: np.ndarray, least: float) -> np.ndarray:
    return np.clip(SHARE * mean, least, FLOOR)


def edge(rows: float) -> float:
    """A chance too small for so many labelled rows to test. A slope that was fitted on larger ones
    would carry its error ever further below it."""
    return 0.3 / (rows + 1000)


def least(sample: Examples) -> float:
    """How low the floor may go."""
    if Kind.LABEL in sample.panel.kinds:  # a label's zeros are no statement of chance
        return FLOOR
    mean = plain_mean(sample)
    lowest = LEAST
    if not mean.all():  # a zero from everyone only means less than the least that they can say
        lowest = float(mean[mean > 0].min())
    tiny = (mean < FLOOR) * np.where(np.isnan(sample.target), 0, sample.weight)[:, None]
    hits = tiny[sample.target[:, None] == np.arange(mean.shape[1])].sum()
    if hits > REFUTED * (tiny * mean).sum() + 1:
        lowest = max(lowest, float(hits / tiny.sum()))
    return min(max(lowest, LEAST), FLOOR)


def plain_mean(examples: Examples) -> np.ndarray:
    """(rows, classes)."""
    batches = examples.batches(np.float32)
    return np.concatenate([(batch.block.sum(0) / batch.used.sum(0)).T for batch in batches])
