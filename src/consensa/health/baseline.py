"""How the members behaved at fitting, which is what counts as healthy."""

from dataclasses import dataclass

import numpy as np

from consensa._utils.memo import Memo
from consensa._utils.order import median, quantiles
from consensa.health import wild
from consensa.health.layout import CENTRE, LIMIT, REACH, SCALE, UNITS
from consensa.panel import Panel

MOST_ROWS = 2_000
MOST_VALUES = 1_000_000
RUN = 50  # rows are kept in runs, which show how long a healthy member's errors last


class Units:
    """The units in which outputs are compared, and the numbers that are wild in them."""

    units: np.ndarray  # a line for each member, or one for all

    @property
    def numbers(self) -> bool:
        raise NotImplementedError

    def _units_of(self, block: np.ndarray) -> np.ndarray:
        return self.units if len(self.units) > 1 else self.units.repeat(len(block), 0)

    def embed(self, block: np.ndarray) -> np.ndarray:
        return wild.embed(block, 0, block.shape[2], self._units_of(block))

    def mask_outliers(self, block: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """`answered` without the wild numbers. Each row stands alone."""
        if not self.numbers:
            return answered
        used = answered.copy()
        wild.mask_outliers(self.embed(block), used, self._units_of(block))
        return used

    def credible(self, block: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """What may be learnt from. A prediction must use a row's last answer, however absurd."""
        if not self.numbers:
            return answered
        return self.mask_outliers(block, answered) & (np.abs(self.embed(block)[:, 0]) < 1e4)


@dataclass
class Baseline(Units, Memo):
    """A capped sample of outputs, from which any subset of members can be given a gauge."""

    units: np.ndarray
    z: np.ndarray  # (members, classes, rows), as `wild.embed` gives them
    answered: np.ndarray  # without the wild answers
    target: np.ndarray  # in standard units, or class indexes; NaN where unknown
    absence: np.ndarray  # the share of all fitting rows that each member left unanswered
    distances: np.ndarray  # mean squared distance between two members
    patience: np.ndarray  # these two come from `calibration.rehearse`
    storm: float = 0.0

    @classmethod
    def fit(cls, panel: Panel, target: np.ndarray, absence: np.ndarray) -> "Baseline":
        size = int(
            np.clip(MOST_VALUES // (len(panel.members) * (panel.width + 6)), 2 * RUN, MOST_ROWS)
        )
        rows = np.arange(len(panel))
        if len(panel) > size:
            starts = np.linspace(0, len(panel) - RUN, size // RUN).astype(int)
            rows = (starts[:, None] + np.arange(RUN)).ravel()
        block, answered = panel.take(rows).block(slice(0, len(rows)), np.float32)
        units, target = np.ones((len(block), UNITS)), target[rows]
        if panel.classes is None:
            units, centre, scale = fit_units(block[:, 0], answered)
            target = (target - centre) / scale
        z = wild.embed(block, 0, len(rows), units)
        if panel.classes is None:
            wild.mask_outliers(z, answered, units)
        z *= answered[:, None]
        distances, shared = pair_distances(z, answered)
        # Two members that seldom answered together are taken to be as far apart as any.
        distances = np.where(shared >= min(10, len(rows)), distances, distances.max())
        return cls(units, z, answered, target, absence, distances + 1e-12, np.zeros(len(z), int))

    @property
    def numbers(self) -> bool:
        return self.z.shape[1] == 1

    @property
    def middle(self) -> np.ndarray:
        """The members' average on each row: numbers, or probabilities."""

        def average() -> np.ndarray:
            values = self.z if self.numbers else self.z**2
            return values.sum(0) / np.maximum(self.answered.sum(0), 1)

        return self.recall("middle", average)

    @property
    def negligible(self) -> float:
        """A squared distance too small to matter, however closely the members used to agree."""
        if not self.numbers:
            return min(5e-4, 0.02 * float(np.sqrt(self.middle).var(1).sum()))
        errors = (self.middle[0] - self.target)[~np.isnan(self.target)]
        return 0.02 * median(errors**2) if len(errors) else 0.0

    def standard(self, target: np.ndarray) -> np.ndarray:
        """Labels in the members' common units."""
        centre, scale = quantiles(self.units[:, :LIMIT].T, 0.5) if self.numbers else (0, 1)
        return ((target - centre) / scale).clip(-1e12, 1e12)

    def truth(self, target: np.ndarray) -> np.ndarray:
        """Labels (in standard units) as a perfect member's output, (classes, rows)."""
        width = self.z.shape[1]
        return target[None] if width == 1 else 1.0 * (np.arange(width)[:, None] == target)

    def misfits(self) -> np.ndarray:
        """Members that had nothing to do with the rest, or with the labels, even at fitting."""
        members, _, rows = self.z.shape
        counts = self.answered.sum(1)
        means = self.z.sum(2, keepdims=True) / np.maximum(counts, 1)[:, None, None]
        centred = ((self.z - means) * self.answered[:, None]).reshape(members, -1)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30
        correlation = centred @ centred.T
        np.fill_diagonal(correlation, -1)
        closest = np.sort(correlation)[:, -1 - (members - 1) // 3]
        known = ~np.isnan(self.target)
        if known.sum() >= rows / 2:
            truth = self.truth(np.where(known, self.target, 0))
            truth = ((truth - truth[:, known].mean(1, keepdims=True)) * known).ravel()
            closest = np.maximum(closest, centred @ truth / (np.linalg.norm(truth) + 1e-30))
        usual, complete = median(closest), counts > rows / 2
        odd = (closest < usual / 3) & (usual * np.sqrt(rows) > 5) & complete
        odd |= (self.units[:, :LIMIT] != quantiles(self.units[:, :LIMIT].T, 0.5)).any(1)
        return odd & (2 * odd.sum() < members)


def pair_distances(z: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean squared distances on the rows that two members share, and the count of those rows."""
    on = answered.astype(np.float64)
    centred = (z - quantiles(z.T, 0.5).T) * on[:, None]
    flat, squares = centred.reshape(len(z), -1), (centred**2).sum(1) @ on.T
    shared = on @ on.T
    return np.maximum(squares + squares.T - 2 * flat @ flat.T, 0) / np.maximum(shared, 1), shared


def fit_units(values: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, float, float]:
    """One centre and scale for all, except for a member that plainly has units of its own."""
    units, seen = np.ones((len(values), UNITS)), answered.any(1)
    values = np.where(answered, values, np.nan)
    low, middle, high = np.zeros((3, len(values)))
    low[seen], middle[seen], high[seen] = quantiles(values[seen], [0.02, 0.5, 0.98])
    spread = (high - low) / 4
    centre = median(middle[seen])
    scale = median(spread[seen]) or abs(centre) or 1.0
    other = (spread > 8 * scale) | (spread < scale / 30) | (np.abs(middle - centre) > 4 * scale)
    other &= (spread > 0) & (answered.sum(1) >= 20)
    units[:, CENTRE] = np.where(other, middle, centre)
    units[:, SCALE] = np.where(other, spread, scale)
    z = ((values - units[:, CENTRE, None]) / units[:, SCALE, None])[seen]
    level = quantiles(z.T, 0.5)
    strays = np.abs(z - level)
    usual, rare = quantiles(strays, [0.5, 0.99])
    rare = np.where(
        answered[seen].sum(1) < 50, np.maximum(rare, quantiles(strays.ravel(), 0.99)), rare
    )
    # The cap holds when wild rows are common enough to show in the quantile.
    limit = np.minimum(5 * np.maximum(rare, median(rare)), 10 + 20 * usual)
    units[:, LIMIT] = median(limit)
    units[seen, LIMIT] = limit
    units[:, LIMIT] = np.maximum(units[:, LIMIT], 0.25)
    units[:, REACH] = max(float(quantiles(np.abs(level), 0.99)), 2.0) * 1.5
    return units, centre, scale
