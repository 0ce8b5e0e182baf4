"""The row loops that put a block's confidences and scores through their curves, in place.

Member k's curve on row i is `curves[k] + steps[i]`, and one step may stand for all rows. A member
or a row whose curve is negative is left alone. `calibration` says what the tables hold.
"""

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.tiles import entry

KNOTS = 16  # of a curve; they are quantiles of the member's values at fit, so some may be equal
GRADES = 3  # of confidence, evenly spaced by rank, at which a label's mistakes are counted
MOST_LOG_ODDS = 30.0  # that a score gains past a curve's end; more would round a probability to 0


@helper
def _segment(knots: np.ndarray, curve: int, value: float) -> tuple[int, float]:
    """The knot before a value, and how far the value is towards the next, from 0 to 1."""
    first = curve * KNOTS
    before = 0
    for j in range(1, KNOTS - 1):
        before += entry(knots, first + j) <= value
    low = entry(knots, first + before)
    high = entry(knots, first + before + 1)
    return before, 1.0 if value >= high else max((value - low) / (high - low), 0.0)


@helper
def _between(table: np.ndarray, place: int, stride: int, part: float) -> float:
    low = entry(table, place)
    return low + part * (entry(table, place + stride) - low)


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
            chance = entry(right_unstated, curve * classes + label)
            rank = 0.5
            if np.isfinite(block[k, 1, i]):
                j, part = _segment(knots, curve, block[k, 1, i])
                chance = _between(right, (curve * classes + label) * KNOTS + j, 1, part)
                rank = _between(ranks, curve * KNOTS + j, 1, part)
            grade = min(int(rank * (GRADES - 1)), GRADES - 2)
            part = rank * (GRADES - 1) - grade
            odds = ((curve * lines + min(label, lines - 1)) * GRADES + grade) * classes
            share = (1 - chance) / (1 - _between(mistakes, odds + label, classes, part))
            for c in range(classes):
                block[k, c, i] = share * _between(mistakes, odds + c, classes, part)
            block[k, label, i] = chance


@helper
def _log_odds(knots: np.ndarray, log_odds: np.ndarray, curve: int, score: float) -> float:
    """Past its ends a curve goes on at its mean slope, so that a change of scale shows."""
    first = curve * KNOTS
    last = first + KNOTS - 1
    j, part = _segment(knots, curve, score)
    inside = _between(log_odds, first + j, 1, part)
    low = entry(knots, first)
    high = entry(knots, last)
    if low <= score <= high or low == high:
        return inside
    slope = (entry(log_odds, last) - entry(log_odds, first)) / (high - low)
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
                odds = offsets[curve, 1] + _log_odds(knots, log_odds, curve, margin)
                chance = 1 / (1 + np.exp(-odds)) if np.isfinite(margin) else np.nan
                block[k, 0, i] = 1 - chance
                block[k, 1, i] = chance
                continue
            lowest = min(log_odds[curve, 0], log_odds[curve, KNOTS - 1])
            top = -np.inf
            any_score = False
            for c in range(classes):
                score = block[k, c, i]
                any_score |= np.isfinite(score)
                odds = _log_odds(knots, log_odds, curve, score) if np.isfinite(score) else lowest
                block[k, c, i] = odds + offsets[curve, c]
                top = max(top, block[k, c, i])
            total = 0.0 if any_score else np.nan
            for c in range(classes):
                block[k, c, i] = np.exp(block[k, c, i] - top)
                total += block[k, c, i]
            for c in range(classes):
                block[k, c, i] /= total
