"""What is added to a probability before its logarithm, so that no member has a veto.

The floor follows the members' mean down, so a chance that all of them find tiny stays tiny::

    floor_c = clip(SHARE * mean_c, least, FLOOR)
"""

import numpy as np

from consensa.methods.examples import Examples
from consensa.panel import Kind

# At most this is added, so that one member's zero says at most log(10,000) against a class.
FLOOR = 1e-4
# The floor is this share of the members' mean, which moves a chance that they agree on by 5%.
SHARE = 0.05
# No floor is lower, so that every logarithm is finite.
LEAST = 1e-15
# Labels refute the tiny chances if so many times more of them come true than they add up to.
REFUTED = 30


def under(mean: np.ndarray, least: float) -> np.ndarray:
    return np.clip(SHARE * mean, least, FLOOR)


def edge(rows: float) -> float:
    """A chance too small for so many labelled rows to test. A slope that was fitted on larger ones
    would carry its error ever further below it. It is a tenth of the rule of three's bound, and
    fewer than a thousand rows are taken to test as much as a thousand."""
    return 0.3 / (rows + 1000)


def least(sample: Examples) -> float:
    """How low the floor may go."""
    if Kind.LABEL in sample.panel.kinds:  # A label's zeros are no statement of chance.
        return FLOOR
    mean = plain_mean(sample)
    lowest = LEAST
    if not mean.all():  # A zero from everyone only means less than the least that they can say.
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
