"""The row loops that put a block's confidences and scores through their curves, in place.

Member k's curve on row i is `curves[k] + steps[i]`, and one step may stand for all rows. A member
or a row whose curve is negative is left alone. `calibration` says what the tables hold.
"""

import numpy as np

from consensa._jit import helper, kernel

# A curve's knots are quantiles of the member's values at fit, so some may be equal.
KNOTS = 16
# A label's mistakes are counted at so many levels of confidence, evenly spaced by rank.
GRADES = 3
# A score gains at most this past a curve's end, since more would round a probability to 0.
MOST_LOG_ODDS = 30.0


@helper
def _segment(knots: np.ndarray, value: float) -> tuple[int, float]:
    """The knot before a value, and how far the value is towards the next, from 0 to 1."""
    before = 0
    for j in range(1, KNOTS - 1):
        before += knots[j] <= value
    low, high = knots[before], knots[before + 1]
    return before, 1.0 if value >= high else max((value - low) / (high - low), 0.0)


@helper
def _between(values: np.ndarray, j: int, part: float) -> float:
    """Linear interpolation from one of the values towards the next."""
    return values[j] + part * (values[j + 1] - values[j])


@kernel
def from_confidences(
    block: np.ndarray,
    curves: np.ndarray,
    steps: np.ndarray,
    knots: np.ndarray,
    ranks: np.ndarray,
    right: np.ndarray,
    right_unstated: np.ndarray,
    mistakes: np.ndarray,
) -> None:
    members, classes, rows = block.shape
    lines = mistakes.shape[1]
    for k in range(members):
        for i in range(rows if curves[k] >= 0 else 0):
            curve = curves[k] + steps[min(i, len(steps) - 1)]
            if curve < 0 or not block[k, 0, i] >= 0:
                continue
            label = int(block[k, 0, i])
            chance = right_unstated[curve, label]
            rank = 0.5
            if np.isfinite(block[k, 1, i]):
                j, part = _segment(knots[curve], block[k, 1, i])
                chance = _between(right[curve, label], j, part)
                rank = _between(ranks[curve], j, part)
            grade = min(int(rank * (GRADES - 1)), GRADES - 2)
            part = rank * (GRADES - 1) - grade
            odds = mistakes[curve, min(label, lines - 1)]
            share = (1 - chance) / (1 - _between(odds[:, label], grade, part))
            for c in range(classes):
                block[k, c, i] = share * _between(odds[:, c], grade, part)
            block[k, label, i] = chance


@helper
def _log_odds(knots: np.ndarray, log_odds: np.ndarray, score: float) -> float:
    """Past its ends a curve goes on at its mean slope, so that a change of scale shows."""
    j, part = _segment(knots, score)
    inside = _between(log_odds, j, part)
    low, high = knots[0], knots[-1]
    if low <= score <= high or low == high:
        return inside
    slope = (log_odds[-1] - log_odds[0]) / (high - low)
    beyond = slope * (score - min(max(score, low), high))
    return inside + min(max(beyond, -MOST_LOG_ODDS), MOST_LOG_ODDS)


@kernel
def from_scores(
    block: np.ndarray,
    curves: np.ndarray,
    steps: np.ndarray,
    knots: np.ndarray,
    log_odds: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """A class without a score, where others have one, gets the lowest log-odds."""
    members, classes, rows = block.shape
    for k in range(members):
        for i in range(rows if curves[k] >= 0 else 0):
            curve = curves[k] + steps[min(i, len(steps) - 1)]
            if curve < 0:
                continue
            if classes == 2:
                margin = block[k, 1, i] - block[k, 0, i]
                odds = offsets[curve, 1] + _log_odds(knots[curve], log_odds[curve], margin)
                chance = 1 / (1 + np.exp(-odds)) if np.isfinite(margin) else np.nan
                block[k, 0, i] = 1 - chance
                block[k, 1, i] = chance
                continue
            lowest = min(log_odds[curve, 0], log_odds[curve, KNOTS - 1])
            top = -np.inf
            any_score = False
            for c in range(classes):
                score = block[k, c, i]
                odds = lowest
                if np.isfinite(score):
                    any_score = True
                    odds = _log_odds(knots[curve], log_odds[curve], score)
                block[k, c, i] = odds + offsets[curve, c]
                top = max(top, block[k, c, i])
            total = 0.0 if any_score else np.nan
            for c in range(classes):
                block[k, c, i] = np.exp(block[k, c, i] - top)
                total += block[k, c, i]
            for c in range(classes):
                block[k, c, i] /= total
