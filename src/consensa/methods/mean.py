"""The mean."""

import numpy as np

from consensa.methods.rule import WeightedRule


class Mean(WeightedRule):
    """The average of the answers; for probabilities, the sum rule (Kittler et al., "On combining
    classifiers").

    `weights` is a number of 0 or more for each member, in their order or by name.
    """

    name = "mean"

    def _counted(self, values: np.ndarray) -> np.ndarray:
        return values
