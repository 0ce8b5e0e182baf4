"""Ranks and paired tests over losses. Folds lie along the last axis."""

import numpy as np
from scipy import stats

# A difference is called clear below this p-value, which is the level that readers expect.
ALPHA = 0.05
# Two routes to the same prediction differ by rounding. A test would find that steady, so real.
_ROUNDING = 1e-6


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first - second`, and exactly zero where only rounding tells them apart."""
    return np.where(np.isclose(first, second, rtol=_ROUNDING, atol=0), 0.0, first - second)


def ranks(losses: np.ndarray, ties: str = "average") -> np.ndarray:
    """Rank along the first axis, with 1 for the lowest loss."""
    gaps = differences(losses[:, None], losses[None, :])
    better, level = (gaps > 0).sum(axis=1), (gaps == 0).sum(axis=1)
    return better + 1 if ties == "min" else better + (level + 1) / 2


def corrected_t_test(
    first: np.ndarray, second: np.ndarray, test_to_train: float, units: int | None = None
) -> np.ndarray:
    """Two-sided p-values for equal loss, from paired folds whose rows overlap.

    The variance of the mean difference is `(1 / folds + test_to_train) * s^2` (Nadeau and
    Bengio's correction), so repeating the split cannot manufacture evidence. `units`, the
    number of independent rows or groups, caps the degrees of freedom for the same reason.
    """
    gaps = differences(first, second)
    folds = gaps.shape[-1]
    size = np.abs(gaps.mean(axis=-1))
    noise = np.sqrt((1 / folds + test_to_train) * gaps.var(axis=-1, ddof=1))
    t = np.divide(size, noise, out=np.where(size > 0, np.inf, 0.0), where=noise > 0)
    return 2 * stats.t.sf(t, min(folds, units or folds) - 1)


def wilcoxon_test(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided signed-rank test that papers use. It takes the folds as independent."""
    gaps = differences(first, second)
    return float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
