"""Tests of a member whose usual behaviour is unknown. They find only plain faults, since a member
that merely differs from the others may be better than they are."""

import numpy as np
from scipy.special import bdtrc

from consensa._utils.order import median, quantiles
from consensa.health.baseline import mean_over
from consensa.health.review import STUCK
from consensa.health.window import Window

# A member is stuck if nearly all of so many answers are one, which had less than this chance.
RUN_ROWS, RUN_CHANCE = 48, 1e-5
# Even where the others never repeat themselves, a sound member may have only a few outputs.
LEAST_RATE = 0.5
# A perfect member is as far from the others as the truth is. At this many times their squared
# error, its own error is at least twice theirs.
TIMES_ERROR = 9.0
# Stale members may all miss a new level, so a number must also be a standard deviation away.
LEAST_FAR = 1.0
# One row counts for at most this many times the limit, so a quarter of the rows must be far.
MOST_OF_A_ROW = 4.0
# As at fitting, a member is unrelated below this share of the others' correlation, where that
# is at least so many standard errors.
UNRELATED, STANDARD_ERRORS = 1 / 3, 5.0
FEWEST_ROWS = 12  # that others answered too, for any comparison

Fault = tuple[str, str]  # a cause and a reason


def stuck(window: Window, k: int, share: float) -> Fault | None:
    """This share of the answers are one and the same. A binomial test says whether that is more
    than the other members' answers allow."""
    window = window.take(_peers(window, k).any(0)).last(RUN_ROWS)
    raw, given, _ = window.rows
    answers, counts = np.unique(raw[k], axis=1, return_counts=True)
    if not len(window) or counts.max() < share * len(window):
        return None
    answer = answers[:, counts.argmax()]
    if len(answer) > 1 and answer.max() == 1:  # A label may be right on many different rows.
        same = raw.argmax(1) == answer.argmax()
    else:
        same = (raw == np.roll(raw, 1, 2)).all(1)
    heard = np.flatnonzero(_peers(window, k).any(1))
    rate = max(median((same & given)[heard].sum(1) / given[heard].sum(1)), LEAST_RATE)
    return ("stuck", STUCK) if bdtrc(counts.max() - 1, len(window), rate) < RUN_CHANCE else None


def at_odds(window: Window, k: int) -> Fault | None:
    """Farther from the others than their errors can explain, or unrelated to them."""
    window = window.take(_peers(window, k).any(0)).distinct()
    if len(window) < FEWEST_ROWS:
        return None
    values, peers = window.values.astype(float), _peers(window, k)
    numbers = window.baseline.numbers
    middle = mean_over(values, peers)
    if numbers:
        middle = quantiles(np.where(peers, values[:, 0], np.nan).T, 0.5)[None]
    distances = ((values - middle) ** 2).sum(1)
    errors = max(median(window.baseline.truth.errors), median(distances[peers]))
    limit = max(TIMES_ERROR * errors, LEAST_FAR * numbers)
    if np.minimum(distances[k], MOST_OF_A_ROW * limit).mean() > limit:
        return "disagrees", "it is farther from the others than their errors can explain"
    if numbers:  # A few wild numbers would decide a correlation.
        values = values.clip(middle.min() - limit**0.5, middle.max() + limit**0.5)
    own, usual = _correlation(values[k], middle), _usual_correlation(values, peers)
    if own < UNRELATED * usual and max(usual, -own) * len(window) ** 0.5 > STANDARD_ERRORS:
        return "disagrees", "its answers are unrelated to the others'"
    return None


def _peers(window: Window, k: int) -> np.ndarray:
    peers = window.rows.given.copy()
    peers[k] = False
    return peers


def _usual_correlation(values: np.ndarray, peers: np.ndarray) -> float:
    """The median over the peers of each one's correlation with the mean of the rest."""
    counts, total = peers.sum(0), (values * peers[:, None]).sum(0)
    shared = peers & (counts > 1)
    found = [
        _correlation(values[j][:, rows], (total - values[j])[:, rows] / (counts[rows] - 1))
        for j, rows in enumerate(shared)
        if 2 * rows.sum() > len(rows)
    ]
    return float(np.median(found)) if found else 0.0


def _correlation(some: np.ndarray, others: np.ndarray) -> float:
    """Of two arrays of (classes, rows), pooled over the classes."""
    some, others = (each - each.mean(1, keepdims=True) for each in (some, others))
    return float((some * others).sum() / (np.linalg.norm(some) * np.linalg.norm(others) + 1e-30))
