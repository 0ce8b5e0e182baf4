"""How much a graded distance says for each kind of fault: tables of likelihood ratios."""

import numpy as np

from consensa.health.layout import BINS

FLAKY_SHARE = 0.12  # of a flaky member's rows, those that are bad
MOST_EVIDENCE = 3e4  # from one row, so that one row alone never changes a status
MOST_PATIENCE = 24

_GAPS = np.abs(np.arange(BINS) - np.arange(BINS)[:, None])


def ratios(healthy: np.ndarray, unrelated: np.ndarray, far: np.ndarray) -> np.ndarray:
    """(members, bins, 2), from the bins of healthy rows and of two simulated faults."""
    rows, counts = healthy.shape[1], _count(healthy)
    near = np.exp(-0.5 * (_GAPS / max(0.7, 4 * rows**-0.25)) ** 2)
    smoother = near / near.sum(1, keepdims=True) + (0.01 + 2 / rows) * np.exp(-0.7 * _GAPS)
    # The few furthest rows say only roughly how far the next ones will be.
    share_above = counts[:, ::-1].cumsum(1)[:, ::-1] / np.maximum(counts.sum(1, keepdims=True), 1)
    rare = counts * (share_above < 0.01 + 3 / rows)
    well = _normal(counts @ smoother + rare @ (0.15 * np.exp(-0.4 * _GAPS)))
    return np.stack([_rising(_normal(_count(b) @ smoother), well) for b in (unrelated, far)], -1)


def _count(bins: np.ndarray) -> np.ndarray:
    cells = bins + BINS * np.arange(len(bins))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(bins) * BINS).reshape(-1, BINS)
    counts[:, 0] = 0
    return counts


def _normal(counts: np.ndarray) -> np.ndarray:
    return (counts + 1e-9) / (counts + 1e-9).sum(1, keepdims=True)


def _rising(faulty: np.ndarray, well: np.ndarray) -> np.ndarray:
    """The isotonic estimate of `faulty / well`: further is never more innocent."""
    upper = np.triu(np.ones((BINS, BINS)))
    sums = [(each[:, None] * upper).cumsum(2) for each in (faulty, well)]  # from bin i to bin j
    pooled = sums[0] / (sums[1] + 1e-300)
    lowest_after = np.minimum.accumulate(pooled[..., ::-1], axis=2)[..., ::-1]
    return (lowest_after * upper).max(1)


def novelty(residuals: np.ndarray) -> np.ndarray:
    """How much of a row's evidence is new, given that a forecaster's errors run on."""
    lagged = np.einsum("kcn,kcn->k", residuals[..., 1:], residuals[..., :-1])
    carried = (lagged / (np.einsum("kcn,kcn->k", residuals, residuals) + 1e-30)).clip(0, 1) ** 2
    return np.maximum((1 - carried) / (1 + carried), 0.3)


def tables(
    ratios: np.ndarray, shift: np.ndarray, novelty: np.ndarray, patience: np.ndarray
) -> np.ndarray:
    """(members, bins, 4): flaky, unrelated, far, and padding. A zero is no evidence.

    The first steps of patience tolerate a longer distance, as `shift` does. Later ones ask for a
    longer spell, so that a member that misbehaved at fitting can still be caught.
    """
    places = np.arange(BINS) - (shift + np.minimum(patience, 4))[:, None]
    ratios = np.take_along_axis(ratios, np.maximum(places, 1)[..., None], 1)
    flaky = 1 - FLAKY_SHARE + FLAKY_SHARE * ratios.mean(2, keepdims=True).clip(0, MOST_EVIDENCE)
    ratios = (0.98 * np.concatenate([flaky, ratios], 2)).clip(0.02, MOST_EVIDENCE)
    power = novelty * 0.7 ** np.maximum(patience - 4, 0)
    padded = np.zeros((len(ratios), BINS, 4), np.float32)
    padded[:, 1:, :3] = np.minimum(ratios, ratios ** power[:, None, None])[:, 1:]
    return padded
