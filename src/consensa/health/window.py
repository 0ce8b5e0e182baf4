"""The last few hundred rows, and who among the members has parted from whom on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from consensa._utils.memo import Memo
from consensa._utils.order import median
from consensa.health import likelihood
from consensa.health.baseline import NEGLIGIBLE, Baseline, first_of_each, mean_over, pair_distances
from consensa.health.calibration import Calibration, Reading
from consensa.health.camps import APART, Covariances, find_camps, parting
from consensa.health.evidence import BINS, INVALID
from consensa.health.repair import Repair, mend
from consensa.health.shift import Profile, Shift

WINDOW = 256  # rows
MOST_PARTS = 64  # that are kept apart before they are joined
LONGEST_ECHO = 8  # of coarse rows, which are often alike by chance: so many in a row all count
MOSTLY = 0.9  # of a member's answers are the same, or are invalid, for it to be of no use
# Up to this share of a member's answers may be wild, and yet say nothing of who agrees with whom.
RARE = 0.1
# The rows on either side of an onset, on which a step is told from a trend.
STEP_ROWS = 16
# From this squared correlation of their moves, two camps tell the same story.
IN_STEP = 0.7
# A trend parts two camps in one direction, so its offset is at least this share of their squared
# gap. A camp that lost a feature is too high on some rows and too low on others.
LEAST_OFFSET = 0.25
# No trend makes one camp's moves this many times another's. That is a change of units.
MOST_GAIN = 30
# A member that is stuck on a label has changed its mix of classes by this much more than its peers.
MOVED_MORE = 0.15


class Rows(NamedTuple):
    """Outputs as they came, the invalid ones too."""

    raw: np.ndarray
    given: np.ndarray
    numbers: Sequence[int] | np.ndarray  # in the stream

    def take(self, rows: Any) -> "Rows":
        return Rows(self.raw[..., rows], self.given[:, rows], np.asarray(self.numbers)[rows])


def remember(parts: tuple[Rows, ...], new: Rows) -> tuple[Rows, ...]:
    """Nothing is copied until it is needed."""
    if len(new.numbers) >= WINDOW:
        return (new,)
    return (*parts, new) if len(parts) < MOST_PARTS else (join((*parts, new)),)


def join(parts: tuple[Rows, ...]) -> Rows:
    raws, givens, numbers = zip(*parts, strict=True)  # only the first can be longer than the window
    raw = np.concatenate([raws[0][..., -WINDOW:], *raws[1:]], -1)
    given = np.concatenate([givens[0][:, -WINDOW:], *givens[1:]], -1)
    later = np.fromiter(chain.from_iterable(numbers[1:]), np.int64)
    joined = np.concatenate([np.asarray(numbers[0][-WINDOW:], np.int64), later])
    return Rows(raw[..., -WINDOW:].copy(), given[:, -WINDOW:].copy(), joined[-WINDOW:])


@dataclass
class Window(Memo):
    baseline: Baseline
    rows: Rows
    repairs: dict[int, Repair]

    def __len__(self) -> int:
        return len(self.rows.numbers)

    def take(self, rows: Any) -> "Window":
        return replace(self, rows=self.rows.take(rows))

    def place(self, row: int) -> int:
        return int(np.searchsorted(self.rows.numbers, row))

    def since(self, row: int) -> "Window":
        return self.last(len(self) - self.place(row))

    def last(self, count: int) -> "Window":
        if count >= len(self):
            return self
        return self.recall(count, lambda: self.take(slice(len(self) - count, None)))

    def mending(self, k: int, repair: Repair | None) -> "Window":
        """The same rows with another repair for one member, or none."""
        if repair is self.repairs.get(k):
            return self
        repairs = {j: each for j, each in (self.repairs | {k: repair}).items() if each}
        return replace(self, repairs=repairs)

    def blank(self, k: int, row: int) -> "Window":
        """Without a member's answers before this row, which were of another kind."""
        given = self.rows.given.copy()
        given[k, : self.place(row)] = False
        return replace(self, rows=self.rows._replace(given=given))

    def distinct(self) -> "Window":
        """Repeated rows are one piece of evidence."""
        kept = self._distinct
        return self if len(kept) == len(self) else self.take(kept)

    @cached_property
    def _distinct(self) -> np.ndarray:
        raw = self.rows.raw
        if not self.baseline.coarse:
            return first_of_each(raw)
        places = np.arange(len(self))
        changed = (raw != np.roll(raw, 1, 2)).any((0, 1))
        return np.flatnonzero(places - np.maximum.accumulate(places * changed) < LONGEST_ECHO)

    @cached_property
    def _mended(self) -> tuple[np.ndarray, np.ndarray]:
        block, answered = mend(self.rows.raw, self.rows.given, self.repairs)
        return np.ascontiguousarray(block), np.ascontiguousarray(answered)

    @property
    def answered(self) -> np.ndarray:
        return self._mended[1]

    @cached_property
    def z(self) -> np.ndarray:
        return self.baseline.units.embed(self._mended[0])

    @property
    def values(self) -> np.ndarray:
        """As the baseline's."""
        return self.z if self.baseline.numbers else self._mended[0]

    @property
    def invalid(self) -> np.ndarray:
        return self.rows.given & ~self.answered

    def read(self, calibration: Calibration) -> Reading:
        return self.recall(calibration.peers.voices.tobytes(), lambda: self._read(calibration))

    def _read(self, calibration: Calibration) -> Reading:
        peers = self.answered & (calibration.peers.voices > 0)[:, None]
        heard = self.baseline.mask_outliers(self._mended[0], peers)
        return Reading(self.z, self.answered, heard, calibration.peers)

    def _bins(self, calibration: Calibration, in_hindsight: bool = False) -> np.ndarray:
        key = calibration.peers.voices.tobytes(), in_hindsight
        return self.recall(key, lambda: self._grade(calibration, in_hindsight))

    def _grade(self, calibration: Calibration, in_hindsight: bool) -> np.ndarray:
        reading = self.read(calibration)
        scales = calibration.scales
        if in_hindsight:
            scales = scales._replace(
                steady=scales.steady * reading.unrest(scales).astype(np.float32)
            )
        bins = reading.bins(scales)
        wild = self.answered & (calibration.peers.voices > 0)[:, None] & ~reading.heard
        bins[:-1][self.invalid | (wild & ~reading.judged[:-1])] = INVALID
        return bins

    def steps(
        self, calibration: Calibration, tables: np.ndarray | None = None, in_hindsight: bool = False
    ) -> np.ndarray:
        """Each row's evidence on each line: by default, against a healthy member. In hindsight,
        the peers' spread on all these rows is an excuse too, and not only that on each."""
        tables = calibration.steps if tables is None else tables
        return np.take_along_axis(tables, self._bins(calibration, in_hindsight), 1)

    def allowance(self, calibration: Calibration, line: int, since: int) -> int:
        """The fewest bins of distance to allow a line, for these rows to raise no doubt."""
        bins = (
            self._bins(calibration)[line, self.place(since) :]
            if len(self)
            else np.zeros(0, np.intp)
        )
        ratios = likelihood.tolerating(calibration.ratios[[line] * BINS], np.arange(BINS))
        tables = likelihood.steps(ratios, calibration.independence[[line]], share=1)
        calm = self.baseline.is_calm(line, tables[:, bins[bins != INVALID]])
        return int(calm.argmax()) if calm.any() else BINS

    def onset(self, evidence: np.ndarray) -> int:
        """The row after the last on which there was no evidence."""
        return int(self.rows.numbers[np.flatnonzero(np.r_[True, evidence[:-1] <= 0])[-1]])

    def unchanged_since(self, k: int) -> int:
        """The row from which a member has given its last answer, or none."""
        raw, given, _ = self.rows
        return self.onset((raw[k] == raw[k, :, -1:]).all(0) & (given[k] == given[k, -1]))

    def gave_before(self, k: int, row: int) -> bool:
        """Whether a member gave its last answer before this row too."""
        own = self.rows.raw[k]
        return bool(len(self) and (own[:, : self.place(row)] == own[:, -1:]).all(0).any())

    @cached_property
    def apart(self) -> np.ndarray:
        """How many times further from each other than usual any two members are, 1 at least.

        Members whose outputs both vary more than at fitting may differ more in proportion.
        """
        wild = self.answered & ~self.baseline.mask_outliers(self._mended[0], self.answered)
        rare = wild.sum(1, keepdims=True) <= max(RARE * len(self), 1) * (len(self) > 1)
        answered = self.answered & ~(wild & rare)
        distances, _ = pair_distances(self.z, answered)
        usual = self.baseline.distances
        usual = np.maximum(usual, NEGLIGIBLE * median(usual))
        then = self._usual_variances
        growth = (
            np.maximum(_variances(self.z, answered) / (then + 1e-12), 1) ** self.baseline.numbers
        )
        return np.maximum(distances / usual / np.minimum.outer(growth, growth), 1)

    @property
    def _usual_variances(self) -> np.ndarray:
        baseline = self.baseline
        return baseline.recall("variances", lambda: _variances(baseline.z, baseline.answered))

    @cached_property
    def covariances(self) -> Covariances:
        baseline = self.baseline
        then = baseline.recall("covariances", lambda: _covariances(baseline.z, baseline.answered))
        return Covariances(_covariances(self.z, self.answered), then)

    def camps(self, members: np.ndarray) -> list[np.ndarray]:
        """The groups among these members that still agree, the largest first."""
        limit = parting(self._usual_variances, self.baseline.distances)
        return find_camps(self.apart, members, limit)

    @cached_property
    def shift(self) -> Shift:
        baseline = self.baseline
        profile = baseline.recall(
            "profile", lambda: Profile.fit(baseline.values, baseline.answered)
        )
        return profile.shift(self.values, self.answered)

    def parted_at_once(self, some: np.ndarray, others: np.ndarray, row: int) -> bool:
        """Whether the distance between two groups leapt on this row. At the edge of the window,
        as at the start of a stream, no step can be seen."""
        place = self.place(row)
        earlier = place - STEP_ROWS // 2  # since an onset is often put a few rows late
        if earlier < STEP_ROWS // 2 or place == len(self):
            return False
        sides = slice(max(earlier - STEP_ROWS, 0), earlier), slice(place, place + STEP_ROWS)
        before, after = self.recall(("step", row), lambda: [self.take(s).apart for s in sides])
        return median((after / before)[np.ix_(some, others)]) > APART**2

    def in_step(self, some: np.ndarray, others: np.ndarray) -> bool:
        """Whether two groups' mean numbers have parted in level, and still move together. Moves
        are taken over a few rows, which leaves out any slow trend. Over one row, a smooth series
        would show only noise."""
        heard = [self.answered & group[:, None] for group in (some, others)]
        rows = heard[0].any(0) & heard[1].any(0)
        if rows.sum() < STEP_ROWS // 4:
            return False
        levels = np.array([mean_over(self.z, each)[0, rows] for each in heard])
        gaps = levels[0] - levels[1]
        if gaps.mean() ** 2 < LEAST_OFFSET * np.mean(gaps**2):
            return False
        lag = min(rows.sum() // 4, STEP_ROWS // 2)
        moves = levels[:, lag:] - levels[:, :-lag]
        (first, product), (_, second) = moves @ moves.T
        alike = max(first, second) < MOST_GAIN**2 * min(first, second)
        return bool(alike and product > np.sqrt(IN_STEP * first * second))

    @cached_property
    def constant(self) -> np.ndarray:
        """Who gives one answer on nearly all rows."""
        same = (self.z == np.roll(self.z, 1, 2)).all(1) & self.answered
        return same.sum(1) > MOSTLY * self.answered.sum(1)

    def is_stuck(self, k: int, peers: np.ndarray) -> bool:
        """Whether a member gives one answer, and has parted that way from peers that go on as ever.
        Coarse answers are often constant by right, so there most peers must be of that kind."""
        if not self.constant[k]:
            return False
        peers = peers & (np.arange(len(peers)) != k) & (~self.constant | self.baseline.coarse)
        parted = self.apart[k] > APART
        if self.baseline.coarse:  # labels that often differ anyway cannot differ much more
            parted = (self.apart[k] > APART / 2) & (self.shift.mix[k] > self.shift.mix + MOVED_MORE)
        parted &= ~self.constant
        return bool(peers.any() and parted[peers].mean() >= 0.5)


def _deviations(z: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Each member's deviations from its own mean, in one line whose squares sum to its variance."""
    share = (answered / np.maximum(answered.sum(1, keepdims=True), 1))[:, None]
    return ((z - (z * share).sum(2, keepdims=True)) * np.sqrt(share)).reshape(len(z), -1)


def _variances(z: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Each member's variance, summed over the channels."""
    return (_deviations(z, answered) ** 2).sum(1)


def _covariances(z: np.ndarray, answered: np.ndarray) -> np.ndarray:
    deviations = _deviations(z, answered)
    return deviations @ deviations.T * ~np.eye(len(z), dtype=bool)
