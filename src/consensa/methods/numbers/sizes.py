"""The size of a row."""

import numpy as np

from consensa.methods.ranks import medians
from consensa.stats.sizes import Sizes

__all__ = ["Sizes", "row_sizes"]


def row_sizes(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The median magnitude of each row's answers, so that a wild one does not excuse itself."""
    return medians(np.abs(block), used)[0]
