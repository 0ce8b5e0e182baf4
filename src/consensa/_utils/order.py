"""Quantiles by sorting. On small arrays NumPy's own, most of all with NaN, are mostly overhead."""

import numpy as np
from numpy.typing import ArrayLike


def quantiles(values: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """`np.nanquantile` along the last axis."""
    ordered = np.sort(values).reshape(-1, values.shape[-1])
    last = np.full(len(ordered), ordered.shape[1] - 1)
    if np.isnan(ordered[:, -1]).any():
        last = np.maximum(last - np.isnan(ordered).sum(1), 0)
    places, lines = np.multiply.outer(shares, last), np.arange(len(ordered))
    below = places.astype(np.intp)
    low, high = ordered[lines, below], ordered[lines, np.minimum(below + 1, last)]
    return (low + (high - low) * (places - below)).reshape(np.shape(shares) + values.shape[:-1])


def median(values: np.ndarray) -> float:
    """Of all the values, none of which is NaN."""
    ordered = np.sort(values, axis=None)
    return (float(ordered[(len(ordered) - 1) // 2]) + float(ordered[len(ordered) // 2])) / 2


def winsorize(values: np.ndarray) -> np.ndarray:
    """Pull in the few values that would otherwise decide a variance."""
    low, high = quantiles(values[..., :: values.shape[-1] // 4_000 + 1], [0.02, 0.98])[..., None]
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return np.clip(values, low - reach, high + reach)
