"""Let rows held out from a fit decide how far it may depart from the plain rule.

Models are tried from the simplest to the freest. One replaces the best so far only if its
cross-validated log-loss is lower by a margin, as in the one-standard-error rule of Breiman,
Friedman, Olshen and Stone, "Classification and Regression Trees".
"""

import numpy as np

from consensa.losses import surprisal
from consensa.stats import folds as splitter
from consensa.stats.gain import Gain

# Every candidate is refitted for each fold, which is most of a fit's time, so there are only four.
CONTEST_FOLDS = 4
# Fewer labels than two to a fold can show nothing.
LEAST_ROWS = 2 * CONTEST_FOLDS
# Standard errors by which a freer model must win. A whole one would turn down real gains on a few
# hundred rows, and none would let chance choose.
MARGIN = 0.5
# A lead of this many standard errors is seldom chance.
CLEAR_MARGIN = 2.0
# With fewer labels than this for each of many members, some model always seems to win by a little,
# and then does worse on new rows. Only a clear lead counts there.
SCARCE_LABELS = 5


def folds(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return splitter.stratified(target, weight, CONTEST_FOLDS)


def gain(chances: np.ndarray, incumbent: np.ndarray, weight: np.ndarray) -> Gain:
    """The log-loss that one model saves on another, from their probabilities of each true class."""
    return Gain.of(surprisal(incumbent) - surprisal(chances), weight)
