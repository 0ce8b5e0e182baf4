"""Questions about the last few hundred rows, asked when the evidence calls for a decision."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from consensa.health import layout
from consensa.health import repair as repairs
from consensa.health.baseline import RUN, Baseline, pair_distances
from consensa.health.gauge import Gauge, Reading
from consensa.health.repair import Repair


class _Past(NamedTuple):
    """One member on the labelled rows of the reference."""

    error: float
    variance: float
    tops: np.ndarray  # everyone's largest value on each row
    contrary: float  # how often its first choice was not the crowd's
    wrong: float  # how often the crowd's was wrong

    @classmethod
    def of(cls, reference: Baseline, member: int, known: np.ndarray) -> "_Past":
        truth, own = (
            reference.truth(reference.target[known]),
            reference.z[member].compress(known, 1),
        )
        crowd = reference.middle.argmax(0)[known]
        contrary, wrong = (np.mean(each.argmax(0) != crowd) for each in (own, truth))
        error, tops = ((truth - own) ** 2).sum(0).mean(), reference.z.max(1)[:, known]
        return cls(error, own.var(), tops, contrary, wrong)


@dataclass
class Inquiry:
    reference: Baseline
    gauge: Gauge
    raw: np.ndarray  # the outputs as they came
    block: np.ndarray  # with the present repairs
    answered: np.ndarray
    usable: np.ndarray  # members that may be heard as witnesses
    first_row: int

    @cached_property
    def z(self) -> np.ndarray:
        return self.reference.embed(self.block)

    @cached_property
    def heard(self) -> np.ndarray:
        return self.reference.mask_outliers(self.block, self.answered & self.usable[:, None])

    @cached_property
    def reading(self) -> Reading:
        return self.gauge.read(self.z, self.heard)

    def replay(self) -> np.ndarray:
        return self.gauge.replay(self.reading, self.answered, self.first_row)

    def strays(self, trusted: np.ndarray) -> tuple[list[int], bool]:
        """The minority without whom the rest agree far better, and whether it is a split instead:
        most pairs of members far apart while some still agree, as no shift in the data would do."""
        distances, shared = pair_distances(self.z, self.answered)
        usual = np.maximum(self.reference.distances, 0.02 * np.median(self.reference.distances))
        ratios = np.where(shared > 0, np.maximum(distances / usual, 1), 1)
        np.fill_diagonal(ratios, 0)
        rest, out = np.flatnonzero(trusted), []
        best: list[int] = []
        for _ in range(min((len(rest) - 1) // 2, 40)):
            worst = np.log(np.maximum(ratios[np.ix_(rest, rest)], 1)).sum(1).argmax()
            out.append(int(rest[worst]))
            rest = np.delete(rest, worst)
            inside = ratios[np.ix_(rest, rest)].max(1)
            if ratios[np.ix_(np.array(out), rest)].max(1).min() > 3 * max(np.median(inside), 1.5):
                best = out.copy()
        pairs = ratios[np.ix_(trusted, trusted)][np.triu_indices(trusted.sum(), 1)]
        low, high = np.quantile(pairs, [0.1, 0.7]) if len(pairs) > 2 else (1, 1)
        return best, high > 6 * low and low < 2

    def _own(self, member: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows on which a member can be judged, its outputs there, and the expected ones."""
        covered = self.reading.found[2, member] > self.gauge.dials[member, layout.COVER]
        rows = self.answered[member] & covered
        own, expected = (each[member].compress(rows, 1) for each in (self.z, self.reading.expected))
        return rows, own.astype(float), expected.astype(float)

    def is_sorted(self) -> bool:
        """Whether the latest rows are more alike, or more unusual, than chance would make them."""
        now = _median(self.z, self.answered & self.usable[:, None])
        z, heard = self.reference.z, self.reference.answered & self.usable[:, None]
        before = self.reference.recall(("median", self.usable.tobytes()), lambda: _median(z, heard))
        return before.shape[1] > 1 and any(
            ((now[:, -rows:].mean(1) - before.mean(1)) ** 2).sum()
            > 7 * (_wander(before, rows) + _wander(before, before.shape[1]))
            for rows in {min(32, now.shape[1]), now.shape[1]} - {0}
        )

    def others_moved(self, member: int, sureness: float = 10) -> bool:
        """Whether the member answers much as it did at fitting, and its witnesses do not."""
        judged, _, expected = self._own(member)
        own = self.reference.embed(self.raw)[member].compress(judged, 1).astype(float)
        reference, rows = self.reference, own.shape[1]
        count = reference.answered[member].sum()
        if rows < 8 or count < 2 * rows and count < 40:
            return False

        def at_fitting() -> tuple[np.ndarray, float, float]:
            before = reference.z[member].compress(reference.answered[member], 1).astype(float)
            return before.mean(1, keepdims=True), before.var(1).sum(), _wander(before, rows)

        centre, variance, wander = reference.recall(("habits", member, rows), at_fitting)
        shifts = [
            ((values.mean(1, keepdims=True) - centre) ** 2).sum() for values in (own, expected)
        ]
        sizes = [
            np.log(values.var(1).sum() / (variance + 1e-12) + 1e-12) for values in (own, expected)
        ]
        moved = shifts[1] > sureness * max(wander, 0.6 * shifts[0]) or sizes[1] > 2.5 + abs(
            sizes[0]
        )
        return bool(moved and shifts[0] < 10 * wander and abs(sizes[0]) < 1)

    def may_be_right(self, member: int) -> bool:
        """Whether the member or its witnesses could have moved towards the truth, as models do on
        their own training rows: bolder, unbiased, and no further apart than the truth is."""
        reference, (rows, own, expected) = self.reference, self._own(member)
        known = ~np.isnan(reference.target) & reference.answered[member]
        if known.sum() < 20 or own.shape[1] < 8:
            return False
        past = reference.recall(("past", member), lambda: _Past.of(reference, member, known))
        distances = ((own - expected) ** 2).sum(0)
        bias = ((own - expected).mean(1) ** 2).sum()
        if distances.mean() > 1.5 * past.error or bias > 0.3 * distances.mean():
            return False
        centred = expected - expected.mean(1, keepdims=True)
        slope = (centred * own).sum() / ((centred**2).sum() + 1e-12)
        if reference.numbers:
            # A member that nears the truth follows the others in full. One that they leave behind
            # keeps its own variance. Either differs on most rows, not just on a few.
            left_behind = slope > 0.5 and own.var() > 0.9 * past.variance < expected.var()
            return bool(
                (slope > 0.92 or left_behind) and np.median(distances) > 0.15 * distances.mean()
            )
        weights = self.gauge.dials[member, : layout.WITNESSES]
        now, then = self.z.max(1)[:, rows], past.tops
        others = (
            weights @ now[self.gauge.witnesses[member]],
            weights @ then[self.gauge.witnesses[member]],
        )
        gain = others[0].mean() - others[1].mean()
        # Merely sharper outputs contradict the others no more often than they used to.
        usual, wrong = past.contrary, past.wrong
        contrary = np.mean(own.argmax(0) != expected.argmax(0))
        rounded = np.mean(now[member] == 1) > 0.99 and np.mean(then[member] == 1) < 0.01
        contrary += -0.03 if rounded else np.sqrt(wrong * (1 - wrong) / len(distances))
        bolder = now[member].mean() > then[member].mean() and contrary > (usual + wrong) / 2
        sure = max(0.03, 2 * others[1].std() / np.sqrt(len(distances)))
        return bool((slope > 0.85 and bolder) or (slope > 0.4 and gain > sure))

    def standing(self, member: int) -> tuple[float, float]:
        """The member's distance over what is excused; and how hard or new the rows are, as the
        same kind of ratio for its witnesses."""
        rows, own, expected = self._own(member)
        if not rows.any():
            return 0.0, 1.0
        found, stratum, _ = self.reading
        scales = self.gauge.scales[member][:, stratum[rows]]
        unrest = max((found[1, member, rows] * scales[1]).mean(), 1)
        novelty = np.mean(1 / scales[0]) / self.gauge.usual[member]
        return (((own - expected) ** 2).sum(0) * scales[0]).mean() / unrest, max(unrest, novelty)

    def find_repair(self, member: int, names: list[str]) -> tuple[bool, Repair | None]:
        """Whether the member can be used again, and with what repair if it needs one."""
        rows, _, expected = self._own(member)
        if rows.sum() < 12:
            return False, None
        output, units = (
            self.raw[member].compress(rows, 1).astype(float),
            self.reference.units[member],
        )
        if self.reference.numbers:
            usual = self.gauge.usual[member] * units[layout.SCALE] ** 2
            goal = expected * units[layout.SCALE] + units[layout.CENTRE]
            candidates = repairs.for_numbers(output.clip(-1e100, 1e100), goal, usual)
        else:
            candidates = repairs.for_classes(output, expected, self.gauge.usual[member], names)
        passes, lowest = self._try(member, self.raw[member], rows)
        chosen, margin = None, 0.25 if self.reference.numbers else 0.5
        for candidate in candidates:
            passed, distance = self._try(member, candidate.apply(self.raw[member]), rows)
            if passed and distance < margin * lowest:
                passes, lowest, chosen, margin = True, distance, candidate, 0.85
        return passes, chosen

    def _try(self, member: int, output: np.ndarray, rows: np.ndarray) -> tuple[bool, float]:
        """Whether these outputs would have raised no doubt, and their mean distance."""
        block = self.block.copy()
        block[member] = output
        found, stratum, expected = self.reading
        found = found.copy()
        found[0, member] = ((self.reference.embed(block)[member] - expected[member]) ** 2).sum(0)
        state = self.gauge.replay(Reading(found, stratum, expected), self.answered)[member]
        return bool(state[layout.PEAK] < 0.01), float(found[0, member, rows].mean())

    def describe(self, member: int) -> str:
        _, own, expected = self._own(member)
        if own.shape[1] < 2:
            return "it disagrees with the others"
        if (own == own[:, -1:]).all(0).mean() > 0.9:
            return "it is stuck on one answer"
        distances = ((own - expected) ** 2).sum(0)
        if np.median(distances) < min(2 * self.gauge.usual[member], 0.15 * distances.mean()):
            return "it fails now and then, with answers far from the others'"
        if ((own - expected).mean(1) ** 2).sum() > 0.5 * distances.mean():
            return "its answers are biased, or in other units"
        own, expected = (values - values.mean(1, keepdims=True) for values in (own, expected))
        if (own * expected).sum() < 0.4 * (expected**2).sum():
            return "its answers no longer follow the others': noise, other classes or other rows"
        return "it is much noisier than at fitting"


def _wander(values: np.ndarray, rows: int) -> float:
    """How far, squared, the mean of so many neighbouring rows strays among `values`."""
    run, variance = max(min(rows, RUN, values.shape[1] // 2), 1), values.var(1).sum()
    means = values[:, : values.shape[1] // run * run].reshape(len(values), -1, run).mean(2)
    return float(max(means.var(1).sum() - variance / run, 0) + variance / rows)


def _median(z: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """(classes, rows), for the rows on which someone was heard."""
    rows = np.flatnonzero(heard.any(0))
    ordered = np.sort(np.where(heard[:, None], z, np.inf), axis=0)
    return ordered[(heard.sum(0)[rows] - 1) // 2, :, rows].T.astype(float, order="C")
