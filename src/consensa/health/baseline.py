"""How the members behaved at fitting, which is what counts as healthy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from consensa._utils.memo import Memo
from consensa._utils.order import median, quantiles, winsorize
from consensa.health import outliers
from consensa.health.cusum import path
from consensa.health.evidence import ALARM, DISTANCE
from consensa.health.outliers import Limits
from consensa.health.repair import is_rounded
from consensa.health.units import FEWEST_ROWS, LARGEST, Units
from consensa.panel import Panel

MOST_ROWS = 2_000
MOST_VALUES = 1_000_000
RUN = 50  # rows are kept in runs, which show how long a healthy member's errors last
FEWEST_SHARED = 10  # rows; two members with fewer in common are taken to be as far apart as any
FAR = 0.995  # the quantile of the truth's distances from the members that counts as far
ROOM = 1.5  # a member may stray so many times further than labels have borne out
NEGLIGIBLE = 0.02  # of the members' error or variance: a squared distance too small to matter


class Truth(NamedTuple):
    """All that is kept of the labels. Without labels it is a guess from the members' scatter."""

    errors: np.ndarray  # each member's mean squared error
    covariances: np.ndarray  # of each member with the truth
    far: float  # how far from the members' mean the truth lies on rare rows

    @classmethod
    def of(cls, values: np.ndarray, answered: np.ndarray, truth: np.ndarray) -> "Truth":
        """`truth` is (classes, rows), as a perfect member's values, and NaN where unknown."""
        middle = mean_over(values, answered)
        known = ~np.isnan(truth[0])
        unseen = 0.0  # the error that the members share
        if known.sum() < FEWEST_ROWS:
            truth = middle
            known = answered.any(0)
            scatter = median(pair_distances(values, answered)[0].max(1))
            unseen = scatter if len(middle) == 1 else 1 - float((middle**2).sum(0).mean())
        on = answered & known
        share = on / np.maximum(on.sum(1, keepdims=True), 1)
        truth = np.where(known, truth, middle)
        misses = np.sqrt(((truth - middle) ** 2).sum(0))
        far = float(quantiles(misses[known], FAR))
        # A wild label is pulled in, or it would excuse any fault.
        far = min(far, outliers.CAP_FLOOR + outliers.TIMES_USUAL * median(misses[known]))
        truth = middle + (truth - middle) * np.minimum(1, ROOM * far / (misses + 1e-30))
        errors = (((values - truth) ** 2).sum(1) * share).sum(1) + unseen
        centred = truth - truth[:, known].mean(1, keepdims=True)
        covariances = ((values * centred).sum(1) * share).sum(1)
        return cls(errors, covariances, max(far, 3 * max(unseen, 0) ** 0.5))


@dataclass
class Baseline(Memo):
    """A capped sample of outputs, from which any set of peers can be calibrated."""

    units: Units
    limits: Limits
    values: np.ndarray  # (members, classes, rows): probabilities, or numbers in standard units
    answered: np.ndarray  # without the wild answers
    absence: np.ndarray  # the share of all fitting rows that each member left unanswered
    truth: Truth
    thresholds: np.ndarray  # (2, members + 1) of the alarms; see `rules.rehearse`

    @classmethod
    def fit(
        cls, panel: Panel, target: np.ndarray, weight: np.ndarray, absence: np.ndarray
    ) -> "Baseline":
        members = len(panel.members)
        size = int(np.clip(MOST_VALUES // (members * (panel.width + 6)), 2 * RUN, MOST_ROWS))
        rows = np.arange(len(panel))
        if panel.only_labels and np.ptp(weight):  # a table of counts stands for many rows
            size = min(size, int(weight.sum() / weight.min()))
            rows = np.random.default_rng(0).choice(rows, size, p=weight / weight.sum())
        elif len(panel) > size:
            starts = np.linspace(0, len(panel) - RUN, size // RUN).astype(int)
            rows = (starts[:, None] + np.arange(RUN)).ravel()
        block, answered = panel.take(rows).block(slice(0, len(rows)), np.float32)
        units = Units.plain(members)
        limits = Limits(np.ones(members), -1.0, 1.0)
        if panel.width > 1:
            truth = as_values(target[rows], units, panel.width)
            return cls.of(units, limits, block, answered, absence, truth)
        units = Units.fit(np.where(answered, block[:, 0], np.nan))
        z = units.embed(block)
        limits = Limits.fit(np.where(answered, z[:, 0], np.nan))
        truth = as_values(target[rows], units, 1)
        if not np.isnan(target).all():
            far = Truth.of(z, outliers.heard(block, answered, units, limits), truth).far
            limits = limits._replace(stray=np.maximum(limits.stray, ROOM * far))
            limits = _keep_spikes(panel, target, units, limits)
        heard = outliers.heard(block, answered, units, limits)
        return cls.of(units, limits, z, heard, absence, truth)

    @classmethod
    def of(
        cls,
        units: Units,
        limits: Limits,
        values: np.ndarray,
        answered: np.ndarray,
        absence: np.ndarray,
        truth: np.ndarray,
    ) -> "Baseline":
        values = values * answered[:, None]
        thresholds = np.full((2, len(values) + 1), ALARM)
        summary = Truth.of(values, answered, truth)
        return cls(units, limits, values, answered, absence, summary, thresholds)

    def without_rows(self) -> "Baseline":
        """Enough to find wild numbers. Only a monitor needs the sample."""
        return replace(self, values=self.values[..., :0], answered=self.answered[:, :0])

    def is_calm(self, line: int, steps: np.ndarray) -> np.ndarray:
        """Whether each series of steps would have come nowhere near an alarm on this line."""
        peaks = path(steps).max(1, initial=0)
        return (steps.sum(1) <= 0) & (peaks < self.thresholds[DISTANCE, line] / 2)

    @property
    def numbers(self) -> bool:
        return self.values.shape[1] == 1

    @property
    def z(self) -> np.ndarray:
        """The sample on the scale of `units`."""
        return self.recall(
            "z", lambda: self.values if self.numbers else self.units.embed(self.values)
        )

    @cached_property
    def distances(self) -> np.ndarray:
        """The usual squared distance between two members."""
        distances, shared = pair_distances(self.z, self.answered)
        seldom = shared < min(FEWEST_SHARED, self.answered.shape[1])
        return np.where(seldom, distances.max(), distances) + 1e-12

    @cached_property
    def negligible(self) -> float:
        """A squared distance too small to matter, however closely the members used to agree."""
        if self.numbers:
            return NEGLIGIBLE * float(self.truth.errors.min()) / 3
        return min(5e-4, NEGLIGIBLE * float(mean_over(self.z, self.answered).var(1).sum()))

    @cached_property
    def hard(self) -> bool:
        """Whether all members give labels without probabilities."""
        return not self.numbers and is_rounded(self.values)

    @cached_property
    def coarse(self) -> bool:
        """Whether different rows often get the same outputs, as with hard labels."""
        rows = self.answered.shape[1]
        return self.hard or 2 * len(first_of_each(self.values)) < rows

    def mask_outliers(self, block: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """`answered` without the wild numbers. Each row stands alone."""
        return (
            outliers.heard(block, answered, self.units, self.limits) if self.numbers else answered
        )

    def credible(
        self, block: np.ndarray, answered: np.ndarray, leeway: np.ndarray | None = None
    ) -> np.ndarray:
        if not self.numbers:
            return answered
        return outliers.credible(block, answered, self.units, self.limits, leeway)

    def misfits(self) -> np.ndarray:
        """Members that had nothing to do with the rest, or with the labels, even at fitting."""
        members, _, rows = self.values.shape
        counts = np.maximum(self.answered.sum(1), 1)
        values = winsorize(self.values)
        means = values.sum(2, keepdims=True) / counts[:, None, None]
        centred = ((values - means) * self.answered[:, None]).reshape(members, -1)
        lengths = np.linalg.norm(centred, axis=1) + 1e-30
        correlations = centred @ centred.T / np.outer(lengths, lengths)
        np.fill_diagonal(correlations, -1)
        closest = np.sort(correlations)[:, -1 - (members - 1) // 3]
        usual = median(closest)
        unrelated = (closest < usual / 3) & (usual * np.sqrt(rows) > 5) & (counts > rows / 2)
        unrelated &= self.truth.errors > median(self.truth.errors)
        common = self.units.common()
        odd = unrelated | (self.units.centre != common.centre) | (self.units.scale != common.scale)
        return odd & (2 * odd.sum() < members)


def _keep_spikes(panel: Panel, target: np.ndarray, units: Units, limits: Limits) -> Limits:
    """Widen the limit of a member whose wild values the labels mostly bear out."""
    balance = np.zeros(len(limits.stray))
    largest = np.zeros(len(limits.stray))
    for rows, block, answered in panel.blocks():
        heard = outliers.heard(block, answered, units, limits)
        odd = np.flatnonzero((heard != answered).any(0) & heard.any(0) & ~np.isnan(target[rows]))
        z = units.embed(block[..., odd])
        truth = as_values(target[rows][odd], units, 1)
        middle = mean_over(z, heard[:, odd])
        wild = (answered & ~heard)[:, odd]
        right = wild & (np.abs(z[:, 0] - truth) < np.abs(middle - truth))
        balance += right.sum(1) - (wild & ~right).sum(1)
        largest = np.maximum(largest, (np.abs(z[:, 0] - middle) * right).max(1, initial=0))
    return limits._replace(stray=np.maximum(limits.stray, ROOM * largest * (balance > 0)))


def as_values(target: np.ndarray, units: Units, width: int) -> np.ndarray:
    """Labels as a perfect member's values, (classes, rows), with NaN where they are unknown."""
    if width == 1:
        values = units.common().embed(np.asarray(target, float)[None, None])[0]
    else:
        values = np.arange(width)[:, None] == target
    return np.where(np.isnan(target), np.nan, values.clip(-LARGEST, LARGEST))


def mean_over(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The members' mean on each row, given weights of shape (members, rows)."""
    return np.einsum("kcn,kn->cn", values, weights.astype(float)) / (weights.sum(0) + 1e-30)


def first_of_each(block: np.ndarray) -> np.ndarray:
    """The rows that repeat no earlier one, in their order."""
    flat = np.ascontiguousarray(block.reshape(len(block) * block.shape[1], -1).T)
    return np.sort(np.unique(flat.view(f"V{flat.shape[1] * flat.itemsize}"), return_index=True)[1])


def pair_distances(z: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean squared distances on the rows that two members share, and the count of those rows."""
    on = answered.astype(np.float64)
    centred = (z - quantiles(z.T, 0.5).T) * on[:, None]
    flat = centred.reshape(len(z), -1)
    squares = (centred**2).sum(1) @ on.T
    shared = on @ on.T
    return np.maximum(squares + squares.T - 2 * flat @ flat.T, 0) / np.maximum(shared, 1), shared
