"""The last few hundred rows, and who among the members has parted from whom on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.health import likelihood
from consensa.health.baseline import NEGLIGIBLE, RUN, Baseline, first_of_each, pair_distances
from consensa.health.calibration import Calibration, Reading
from consensa.health.evidence import BINS, INVALID
from consensa.health.repair import Repair, mend

WINDOW = 256  # rows
MOST_PARTS = 64  # that are kept apart before they are joined
LONGEST_ECHO = 8  # of coarse rows, which are often alike by chance: so many in a row all count
APART = 3.0  # times their usual distance, two members have parted
MOVED = 10.0  # squared standard errors, by which a member's outputs have left their usual mix
MOVED_MORE = 5.0  # times another's, for the move to be its own and not the rows'
WIDENED = 12.0  # the factor of a variance that counts as such a move
FEWEST_FOR_VARIANCE = 8  # rows
MOSTLY = 0.9  # of a member's answers are the same, or are invalid, for it to be of no use
SMALLEST_CORE = 3  # members who agree, to be believed against more than themselves who do not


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
class Window:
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
        return self.take(slice(self.place(row), None))

    def last(self, count: int) -> "Window":
        return self.take(slice(-count, None))

    def mending(self, k: int, repair: Repair | None) -> "Window":
        """The same rows with another repair for one member, or none."""
        repairs = {j: each for j, each in (self.repairs | {k: repair}).items() if each}
        return replace(self, repairs=repairs)

    def distinct(self) -> "Window":
        """Repeated rows are one piece of evidence."""
        raw = self.rows.raw
        if not self.baseline.coarse:
            return self.take(first_of_each(raw))
        places = np.arange(len(self))
        changed = (raw != np.roll(raw, 1, 2)).any((0, 1))
        return self.take(places - np.maximum.accumulate(places * changed) < LONGEST_ECHO)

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
        peers = self.answered & (calibration.peers.voices > 0)[:, None]
        heard = self.baseline.mask_outliers(self._mended[0], peers)
        return Reading(self.z, self.answered, heard, calibration.peers)

    def _bins(self, calibration: Calibration, in_hindsight: bool = False) -> np.ndarray:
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

    def allowance(self, calibration: Calibration, line: int) -> int:
        """The fewest bins of distance to allow a line, for these rows to raise no doubt."""
        bins = self._bins(calibration)[line] if len(self) else np.zeros(0, np.intp)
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
        """How many times further from each other than usual any two members are, 1 at least."""
        distances, _ = pair_distances(self.z, self.answered)
        usual = self.baseline.distances
        return np.maximum(distances / np.maximum(usual, NEGLIGIBLE * median(usual)), 1)

    def wild(self, peers: np.ndarray) -> list[int]:
        """The peers whose answers on the last row are wild."""
        answered = self.answered[:, -1:] & peers[:, None]
        return np.flatnonzero(
            answered & ~self.baseline.mask_outliers(self._mended[0][..., -1:], answered)
        ).tolist()

    def allies(self, k: int, peers: np.ndarray) -> np.ndarray:
        """Who still agrees with a member, or at least far better than the peers do."""
        limit = max(APART, median(self.apart[k, peers]) / APART**2)
        return (self.apart[k] < limit) & self.answered.any(1)

    def strays(self, peers: np.ndarray) -> list[int]:
        """The members without whom the rest of the peers agree far better."""
        rest = peers.copy()
        gaps = np.log(self.apart) * rest
        totals = gaps.sum(1)
        peeled: list[int] = []
        found: list[int] = []
        for size in range(rest.sum() - 1, 1, -1):
            if size < SMALLEST_CORE and 2 * size < peers.sum():
                break
            worst = int(np.where(rest, totals, -1).argmax())
            peeled.append(worst)
            rest[worst] = False
            totals -= gaps[:, worst]
            inside = totals[rest].mean() / (size - 1)
            if totals[peeled].min() / size > inside + np.log(APART):
                found = peeled.copy()
        return found

    @cached_property
    def moves(self) -> np.ndarray:
        """How far each member's own outputs are from their usual range and mix, by their mean or
        their variance, in squared standard errors."""
        baseline = self.baseline
        mean, variance, counts = _moments(self.values, self.answered)
        usual_mean, usual_variance, _ = baseline.recall(
            "moments", lambda: _moments(baseline.values, baseline.answered)
        )
        run = max(min(len(self), RUN, baseline.answered.shape[1] // 2), 1)
        wander = baseline.recall(("wander", run), lambda: _wander(baseline, run))
        error = wander + usual_variance / counts + usual_variance / baseline.answered.shape[1]
        moves = ((mean - usual_mean) ** 2).sum(1) / (error + 1e-12)
        # Neighbouring rows are often alike, so only a variance that has grown is a sign.
        widening = np.log((variance + 1e-12) / (usual_variance + 1e-12)) / np.log(WIDENED)
        widening = np.where(counts >= FEWEST_FOR_VARIANCE, widening.clip(0), 0)
        return np.maximum(moves, MOVED * widening**2) * self.answered.any(1)

    @cached_property
    def moved_more(self) -> np.ndarray:
        """Whether one member has moved, and another much less or not at all."""
        return self.moves[:, None] > np.maximum(MOVED, MOVED_MORE * self.moves)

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
            parted = (self.apart[k] > APART / 2) & self.moved_more[k]
        parted &= ~self.constant
        return bool(peers.any() and parted[peers].mean() >= 0.5)


def _moments(values: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each member's mean, its variance summed over classes, and its number of answers."""
    counts = np.maximum(answered.sum(1), 1)
    share = (answered / counts[:, None])[:, None]
    mean = (values * share).sum(2)
    return mean, ((values - mean[..., None]) ** 2 * share).sum((1, 2)), counts


def _wander(baseline: Baseline, run: int) -> np.ndarray:
    """The variance of each member's mean over so many neighbouring rows, beyond chance."""
    mean, variance, _ = _moments(baseline.values, baseline.answered)
    members, classes, rows = baseline.values.shape
    centred = (baseline.values - mean[..., None]) * baseline.answered[:, None]
    means = centred[..., : rows // run * run].reshape(members, classes, -1, run).mean(3)
    return np.maximum(means.var(2).sum(1) - variance / run, 0)
