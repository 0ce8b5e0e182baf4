"""What each bin of distances says: likelihood ratios, and the steps that follow from them."""

import numpy as np

from consensa.health.cusum import exact
from consensa.health.evidence import BINS, FIRST_BIN, INVALID

BAD_SHARE = 0.35  # of a broken member's rows; assuming few catches a flaky member and a dead one
LEAST_RATIO = 0.02  # one good row never outweighs much
MOST_RATIO = 3e4  # one bad row alone never raises an alarm
UNHEARD_OF = 1e3  # a ratio that no healthy member's bad spell reaches
INVALID_STEP = 2.5  # five invalid answers in a row raise one
TAIL_DECAY = 0.5  # from bin to bin, of the chance that is given to distances never seen
LEAST_TAIL = 0.01  # the share of rows that is spread out so, and more if rows are few

_GAPS = np.abs(np.arange(BINS) - np.arange(BINS)[:, None])


def likelihood_ratios(healthy: np.ndarray, *faults: np.ndarray) -> np.ndarray:
    """(lines, BINS), from the bins of healthy rows and of the same rows under simulated faults."""
    rows = healthy.shape[1]
    near = np.exp(-0.5 * (_GAPS / max(0.7, 4 * rows**-0.25)) ** 2)
    tail = (LEAST_TAIL + 2 / rows) * TAIL_DECAY**_GAPS
    smoother = near / near.sum(1, keepdims=True) + tail
    counts = _count(healthy)
    # The few furthest rows say only roughly how far the next ones will be.
    share_above = _shares(counts)[:, ::-1].cumsum(1)[:, ::-1]
    furthest = counts * (share_above < LEAST_TAIL + 3 / rows)
    well = _shares(counts @ smoother + 0.15 * furthest @ TAIL_DECAY ** (_GAPS * 0.6))
    faulty = np.mean([_shares(_count(bins) @ smoother) for bins in faults], axis=0)
    return _rising(faulty, well).clip(LEAST_RATIO, MOST_RATIO)


def _count(bins: np.ndarray) -> np.ndarray:
    cells = bins + BINS * np.arange(len(bins))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(bins) * BINS).reshape(-1, BINS)
    counts[:, :FIRST_BIN] = 0
    return counts


def _shares(counts: np.ndarray) -> np.ndarray:
    return (counts + 1e-9) / (counts + 1e-9).sum(1, keepdims=True)


def _rising(faulty: np.ndarray, well: np.ndarray) -> np.ndarray:
    """The isotonic estimate of `faulty / well`: further is never more innocent."""
    upper = np.triu(np.ones((BINS, BINS)))
    sums = [(each[:, None] * upper).cumsum(2) for each in (faulty, well)]  # from bin i to bin j
    pooled = sums[0] / (sums[1] + 1e-300)
    lowest_after = np.minimum.accumulate(pooled[..., ::-1], axis=2)[..., ::-1]
    return (lowest_after * upper).max(1)


def tolerating(ratios: np.ndarray, allowance: np.ndarray | int) -> np.ndarray:
    """The ratios if each line's distances may be so many bins longer."""
    places = np.maximum(np.arange(BINS) - np.reshape(allowance, (-1, 1)), FIRST_BIN)
    return np.take_along_axis(ratios, places, 1)


def steps(ratios: np.ndarray, independence: np.ndarray, share: float = BAD_SHARE) -> np.ndarray:
    """Each bin's evidence that a `share` of the rows is bad. Where errors run on from row to row,
    only the `independence` of each is news."""
    found = np.log1p(share * (ratios - 1))
    found *= np.where(ratios > UNHEARD_OF, 1, independence[:, None])
    found[:, :FIRST_BIN] = 0
    found[:, INVALID] = INVALID_STEP
    return exact(found)
