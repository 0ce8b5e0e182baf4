"""The default method where there are labels."""

from typing import Self

import numpy as np

from consensa._utils.order import median
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.pool import Pool
from consensa.methods.supervised import fit_classes, fit_numbers, tamed

MOST_TABLES, MOST_ENTRIES = 200, 40_000  # more would cost much time, and rows seldom support them


class Auto(Pool):
    """A `Pool` fitted to labels, shrunk towards a safe blend so that a hundred rows are enough.

    For classes the safe blend has equal weights; for numbers, non-negative least squares. Members
    that say nothing about the target are held at zero.
    """

    name = "auto"
    needs_labels = False  # without them, `Consensus` takes its place

    @staticmethod
    def suits(examples: Examples) -> bool:
        """Free weights need members that answer together, and more rows than a crowd has voters.
        Where that fails, `Consensus` with the labels does better."""
        crowd = all(examples.panel.hard) and len(examples.labelled()) < 4 * len(examples.panel.hard)
        return examples.coverage > 0.35 and not crowd

    def fit(self, examples: Examples) -> Self:
        examples = examples.labelled()
        members, width = len(examples.panel.members), examples.panel.width
        affordable = members * width**2 <= MOST_ENTRIES and members <= MOST_TABLES
        self._lay_out(members, width, tables=width > 1 and affordable)
        least = min(3_000, max(1_500_000 // (members * width), 500))
        batches = list(examples.sample(150_000, least).batches(np.float32))
        sample = Batch(*(np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True)))
        del batches
        useful, errors, self.spread_ = _skill(sample)
        mix = (errors.min() / errors) ** 4 * np.where(useful, 1, 1e-6) + 1e-9
        self.mix_ = mix / mix.sum()
        held, freedom = np.where(useful, 1.0, 1e-3), np.ones(members)
        centre = np.zeros(len(self.owner_))
        if width == 1:
            worth = self.worth_ = _worth(sample, self.mix_)
            scaled = sample._replace(weight=sample.weight * worth)
            typical, slope, centre[-1] = self._start_numbers(scaled, useful)
            centre[:members] = slope * typical
            freedom = max(abs(slope), 0.1) / self._oversize()
            self._set_prior(typical, held * freedom)
            coef, curvature = fit_numbers(self, examples, centre, self.prior_, worth)
            self._set_range(examples, coef)
        else:
            typical = centre[:members] = useful / useful.sum()
            self._set_prior(typical, held)
            coef, curvature = fit_classes(self, examples, centre, self.prior_)
        # A member held at zero may yet be a row's only answer, or be retrained.
        self._set_prior(typical, freedom)
        self._bend(curvature + np.linalg.inv(self.prior_))
        self.uncertainty_ = self.inverse_
        self._adopt(coef)
        return self

    def _start_numbers(self, sample: Batch, useful: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Set the units. Returns non-negative weights that add up to one, and the slope and offset
        of their blend, which are 1 and 0 unless the rows plainly say otherwise."""
        from scipy.optimize import nnls

        weight = sample.weight / sample.weight.sum()
        target = tamed(sample.target)
        self.centre_ = float(target @ weight)
        self.unit_ = float(np.sqrt((target - self.centre_) ** 2 @ weight)) or 1.0
        answers = fill_gaps(sample.block, sample.used, self.mix_)[useful, 0]
        errors = tamed((answers - sample.target) / self.unit_)
        errors -= (errors @ weight)[:, None]
        covariance = (errors * weight) @ errors.T
        self.variance_ = max(float(covariance.diagonal().min()), 1e-12)
        # Minimising w'Aw over the simplex is this least-squares problem, up to scale.
        ridge = np.diag(4 / sample.weight.sum() + 1e-10 * covariance.diagonal() / self.variance_)
        root = np.linalg.cholesky(covariance / self.variance_ + ridge)
        weights = np.zeros(len(useful))
        weights[useful] = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
        weights /= weights.sum()
        blend = tamed((weights[useful] @ answers - self.centre_) / self.unit_)
        target, centred = (target - self.centre_) / self.unit_, blend - blend @ weight
        spread = centred**2 @ weight + 1e-12
        slope = (centred * target) @ weight / spread
        noise = float((target - slope * centred) ** 2 @ weight)
        doubt = 9 * noise / sample.weight.sum()  # three standard errors, squared
        slope = 1 + _beyond(slope - 1, doubt / spread)
        self.variance_ = max(min(self.variance_, 2 * noise), 1e-12)
        return weights, slope, _beyond(-slope * (blend @ weight), doubt)


def _worth(sample: Batch, mix: np.ndarray) -> float:
    """What a row is worth beside an independent one, where errors run on from row to row."""
    answers = fill_gaps(sample.block, sample.used, mix)[:, 0]
    blend, carried = mix @ answers, 1.0
    for series in (tamed(blend - sample.target)[None], tamed(answers - blend)):
        series = series - series.mean(1, keepdims=True)
        lagged = (series[:, 1:] * series[:, :-1]).sum(1) / ((series**2).sum(1) + 1e-300)
        carried *= max(median(lagged), 0)
    return max((1 - carried) / (1 + carried), 0.05) if carried > 0.2 else 1.0


def _beyond(estimate: float, doubt: float) -> float:
    """Zero for an estimate whose square is within `doubt`, and nearly all of a far larger one."""
    return estimate * max(1 - doubt / (estimate**2 + 1e-300), 0)


def _skill(sample: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Who is related to the target at all, and each member's squared error and spread."""
    truth = sample.truth if sample.block.shape[1] > 1 else tamed(sample.truth)
    evidence, errors, spread, counts = np.zeros((4, len(sample.block)))
    for k, (block, used) in enumerate(zip(sample.block, sample.used, strict=True)):
        if used.any():
            weight = sample.weight * used
            counts[k], weight = weight.sum(), weight / weight.sum()
            errors[k] = ((block - truth) ** 2 @ weight).sum()
            own, true = block - (block @ weight)[:, None], truth - (truth @ weight)[:, None]
            spread[k] = np.sqrt((own**2 @ weight).sum())
            scale = spread[k] * np.sqrt((true**2 @ weight).sum())
            evidence[k] = ((own * true) @ weight).sum() / (scale + 1e-300)
    # Useless: not clearly related to the target, on rows enough to show it had it been a third as
    # closely related as the best member.
    best = np.max(evidence * (counts >= min(20, counts.max())))
    useless = (evidence * np.sqrt(counts) < 2.5) & (best * np.sqrt(counts) > 5)
    useless |= counts == 0
    errors = (errors * counts + 2 * median(errors[counts > 0])) / (counts + 2)
    return ~useless, errors + 1e-300, spread
