"""Try repairs on the recent rows, and adopt one only for a fault that it plainly undoes."""

from collections.abc import Iterator

import numpy as np

from consensa.health import repair as repairs
from consensa.health.calibration import Calibration
from consensa.health.comparison import Comparison, Slope
from consensa.health.repair import Repair
from consensa.health.window import Window

FEWEST = 12  # rows, to fit a repair and on either side of a jump
EARLY = 16  # rows, by which an onset may have been put too early
FIRST_GAIN = 0.4  # the share of its distance that a repair may leave
NEXT_GAIN = 0.85  # and of a simpler repair's distance
LEAST_CORRELATION = 0.75  # of a healthy member's; with less, rescaling just squeezes noise away
JUMP = 0.5  # of what a repair undoes must have come at once, by two standard errors


def find_repair(
    whole: Window, calibration: Calibration, k: int, since: int, names: list[str]
) -> Repair | None:
    """The simplest repair with which a member's answers would have raised no doubt.

    A repair is never made on drift alone, but one that was made on a jump may be refined.
    """
    onset = whole.place(since)
    early = min((len(whole) - onset) // 4, EARLY) if onset else 0
    window = whole.take(slice(onset + early, None)).distinct()
    if len(window) < FEWEST:
        return None
    plain = Comparison(window.mending(k, None), calibration, k)
    invalid = plain.window.invalid[k].any()
    bar = np.inf if invalid or not plain.rows else FIRST_GAIN * plain.distances.mean()
    chosen = None
    least = max(plain.rows, FEWEST)
    for candidate in _candidates(plain, names):
        if not invalid and plain.distance_after(candidate) >= bar:
            continue
        trial = Comparison(window.mending(k, candidate), calibration, k)
        closer = trial.rows >= least and trial.distances.mean() < bar
        if closer and trial.is_calm() and (candidate.recodes or _follows(trial)):
            chosen = candidate
            least = trial.rows
            bar = NEXT_GAIN * trial.distances.mean()
    if chosen is None or chosen.recodes or k in whole.repairs:
        return chosen
    around = Comparison(
        whole.take(slice(max(onset - FEWEST, 0), onset + 2 * FEWEST)), calibration, k
    )
    # Without earlier rows, as at the start of a stream, only a gross change is surely no drift.
    if around.judged[: min(onset, FEWEST)].sum() < FEWEST / 2:
        return chosen if whole.rows.numbers[0] <= since and plain.is_gross() else None
    return chosen if _jumped(around, chosen) else None


def _candidates(plain: Comparison, names: list[str]) -> Iterator[Repair]:
    k = plain.member
    raw = plain.window.rows.raw[k]
    if len(raw) > 1 and plain.window.invalid[k].any():
        yield from repairs.for_percentages(raw[:, plain.window.invalid[k]])
    if plain.rows < FEWEST:
        return
    own = raw[:, plain.judged].astype(float)
    goal = plain.expected
    if len(own) == 1:
        units = plain.baseline.units
        scatter = units.restore(goal[0] + np.sqrt(plain.usual), k) - units.restore(goal[0], k)
        yield from repairs.for_numbers(
            own[0].clip(-1e100, 1e100), units.restore(goal[0], k), scatter**-2
        )
        return
    if not names:  # The classes of open-ended answers have no names, and no repair.
        return
    if len(own) == 2:  # from the difference of two roots back to the roots
        total = np.sqrt(2 - goal.clip(-1, 1) ** 2)
        goal = np.vstack([total - goal, total + goal]).clip(0) / 2
    yield from repairs.for_classes(own, goal, names)


def _follows(trial: Comparison) -> bool:
    own = trial.expected + trial.gaps
    slope = Slope.of(own, trial.expected).value
    correlation = np.sign(slope) * np.sqrt(abs(slope * Slope.of(trial.expected, own).value))
    healthy = 1 / np.sqrt(1 + trial.usual / (trial.expected.var(1).sum() + 1e-300))
    by_chance = 3 / np.sqrt(trial.rows + 9)
    return correlation > max(LEAST_CORRELATION * healthy, by_chance)


def _jumped(plain: Comparison, repair: Repair) -> bool:
    """Whether the share of the repair that the rows call for rose at once, somewhere among them."""
    repaired = Comparison(
        plain.window.mending(plain.member, repair), plain.calibration, plain.member
    )
    if plain.rows != repaired.rows:
        return False
    moves = plain.gaps - repaired.gaps
    sums = np.stack([(plain.gaps * moves).sum(0), (moves**2).sum(0) + 1e-30])
    for split in range(FEWEST // 2, plain.rows - FEWEST // 2):
        before = sums[:, max(split - FEWEST, 0) : split].sum(1)
        after = sums[:, split : split + FEWEST].sum(1)
        error = np.sqrt(plain.usual / len(moves) * (1 / before[1] + 1 / after[1]))
        if after[0] / after[1] - max(before[0] / before[1], 0) > JUMP + 2 * error:
            return True
    return False
