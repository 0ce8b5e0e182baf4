"""Fit a pool of probabilities to labels, with as much freedom as held-out rows bear out.

Each candidate is `ClassPool`'s softmax regression under another Gaussian prior. `holdout` gives the
rule by which one replaces another, and `hedging` the plain mean's share beside the winner.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from consensa import losses
from consensa.methods.classes import floor, hedging, holdout, pool_loss, repeats
from consensa.methods.classes.pool import ClassPool
from consensa.methods.classes.pool_loss import Part, Prior, Solution
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.stats import logistic

# Candidates are compared on a sample of at most so many values and rows, which bounds the time.
SAMPLE_VALUES, SAMPLE_ROWS = 600_000, 40_000
# A prior standard deviation that holds a coefficient where it is.
HELD = 1e-6
# The prior variance of a factor on all weights. It lets them double or all but vanish.
SCALE_VARIANCE = 0.3
# The curvature is for subsets of the members, which are less sure than all of them, and doubt where
# single members do. So it is measured at softened probabilities, with a share of the members' own.
SOFTENING, SAID_SHARE = 0.8, 0.05
# A search ends after so many rounds, or once one gains less than this share of the loss. The first
# only finds a better place to measure the curvature. The fits of the folds, and that of all rows
# after a sample, start near their end and cost most, so they stop sooner.
ROUGH_FIT, FULL_FIT, FOLD_FIT, LAST_FIT = (5, 2e-5), (100, 2e-5), (100, 1e-4), (40, 1.5e-4)


class Candidate(NamedTuple):
    words: str  # for `Choice`
    centre: np.ndarray  # of the members' `u` and `v`
    covariance: np.ndarray | None = None  # of their prior; without one, they only scale together
    offsets: float = 0.0  # prior deviations: of a class's offset,
    tables: np.ndarray | None = None  # and of an entry in each member's table

    def part(self, whole: Part) -> Part:
        """With only the features and inputs that it has a use for."""
        features = whole.features
        if self.covariance is None:
            features = np.tensordot(self.centre.astype(np.float32), features, 1)[None]
        inputs = whole.inputs[: 0 if self.tables is None else None]
        return whole._replace(features=features, inputs=inputs)

    def prior(self, width: int) -> Prior:
        # The table's first column holds the offsets.
        scales = np.array([self.offsets] if self.offsets else [])
        if self.tables is not None:
            scales = np.r_[self.offsets or HELD, self.tables.repeat(width)]
        if self.covariance is None:
            return Prior(np.ones(1), np.eye(1) / SCALE_VARIANCE, scales)
        return Prior(self.centre, np.linalg.inv(self.covariance), scales)


class Entry(NamedTuple):
    candidate: Candidate
    prior: Prior
    solution: Solution  # on the whole sample
    chances: np.ndarray  # of each row's true class, from a fit without the row's fold


def contest_sample(examples: Examples) -> Examples:
    members, width = len(examples.panel.members), examples.panel.width
    least = min(max(500, 40 * members), 4_000)
    return repeats.sample(
        examples, max(min(SAMPLE_VALUES // (members * width), SAMPLE_ROWS), least)
    )


def parts(pool: ClassPool, batches: Iterable[Batch]) -> Iterator[Part]:
    for block, answered, target, weight in batches:
        used = answered if pool.abstainers_ is None else answered | pool.abstainers_[:, None]
        features = fill_gaps(pool.features(block, used), used, pool.mix_)
        roots = features[1].reshape(-1, len(target))
        yield Part(features.reshape(-1, *block.shape[1:]), roots, target, weight)


def curvature(pool: ClassPool, sample_parts: Iterable[Part], coef: np.ndarray) -> np.ndarray:
    """The Hessian of the log-loss on these rows, in the pool's coefficients. Needs no labels."""
    own = pool.owner_ >= 0
    offsets = coef[~own].reshape(pool.width_, -1)
    hessian = np.zeros((len(coef), len(coef)))
    for part in sample_parts:
        by_member = part.features.reshape(2, -1, *part.features.shape[1:])
        features = pool.with_tables(by_member)
        p = part._replace(features=features).probabilities(coef[own], offsets)
        said = np.square(by_member[1]).sum(0) + 1e-9
        softer = (1 - SAID_SHARE) * logistic.soften(p.T, SOFTENING) + SAID_SHARE * said / said.sum(
            0
        )
        hessian += logistic.Design(features, offsets=not own.all()).information(softer, part.weight)
    return hessian


class Contest:
    """Candidates challenge in turn, the simplest first, and the plain rule hedges the winner."""

    def __init__(
        self, pool: ClassPool, examples: Examples, sample: Examples, ranked: bool = False
    ) -> None:
        """`ranked` says that the pool hedges with the better members' mean, not with all."""
        self.ranked = ranked
        self.pool = pool
        self.examples = examples
        self.sampled = sample is not examples
        self.scale = examples.weight.sum() / sample.weight.sum()
        self.folds: list[list[Part]] = []
        plain, mean = [], []
        folds = holdout.folds(sample.target, sample.weight)
        for fold in np.unique(folds):
            rows = sample.take(np.flatnonzero(folds == fold))
            batches = list(rows.pieces(rows.panel.spans()))
            self.folds.append(list(parts(pool, batches)))
            plain += [pool.plain_chances(batch) for batch in batches]
            if ranked:
                mean.append(losses.true_probability(rows.target, floor.plain_mean(rows)))
        self.sample_parts = [part for fold in self.folds for part in fold]
        self.weight = np.concatenate([part.weight for part in self.sample_parts])
        self.plain = np.concatenate(plain)
        self.mean = np.concatenate(mean or plain)
        self.winner: Entry | None = None

    def challenge(self, candidate: Candidate, margin: float = holdout.MARGIN) -> bool:
        """Whether the candidate takes over, which needs a lead of `margin` standard errors."""
        entry = self._try(candidate)
        won = True
        if self.winner is not None:
            won = holdout.gain(entry.chances, self.winner.chances, self.weight).exceeds(margin)
        if won:
            self.winner = entry
        return won

    def settle(self) -> tuple[np.ndarray, np.ndarray]:
        """Fit the winner on all rows, and set the pool's tables, hedge and choice. Returns its
        coefficients and the rows' curvature."""
        assert self.winner is not None
        pool, (candidate, prior, solution, chances) = self.pool, self.winner
        if self.sampled:
            batches = self.examples.rereader()
            sample_parts = list(map(candidate.part, self.sample_parts))
            whitened = pool_loss.precondition(sample_parts, self.scale, prior, solution)
            solution = pool_loss.minimise(
                lambda: map(candidate.part, parts(pool, batches())),
                prior,
                solution,
                whitened,
                *LAST_FIT,
            )
        coef, table = solution
        if candidate.covariance is None:
            coef = coef * candidate.centre
        if candidate.tables is not None:
            members = len(pool.mix_)
            pool.lay_out(members, tables=True)
            pool.set_tables(table[:, 1:].T.reshape(members, pool.width_, pool.width_))
            coef = np.r_[coef, np.ones(members), np.zeros(members)]
        if pool.has_offsets:
            coef = np.r_[coef, table[:, :1].sum(1)]
        pool.hedge_ = hedging.choose(chances, self.plain, self.weight)
        gain = hedging.saving(
            chances + pool.hedge_ * (self.plain - chances), self.mean, self.weight
        )
        pool.labelled_ = float(self.examples.weight.sum())
        pool.choice_ = hedging.choice(candidate.words, "mean", pool.hedge_, gain, self.ranked)
        return coef, self.scale * curvature(pool, self.sample_parts, coef)

    def _try(self, candidate: Candidate) -> Entry:
        prior = candidate.prior(self.pool.width_)
        folds = [list(map(candidate.part, fold)) for fold in self.folds]
        sample_parts = [part for fold in folds for part in fold]
        solution = prior.centre, np.zeros((self.pool.width_, len(prior.scales)))
        for limits in (ROUGH_FIT, FULL_FIT):
            whitened = pool_loss.precondition(sample_parts, 1.0, prior, solution)
            solution = pool_loss.minimise(lambda: sample_parts, prior, solution, whitened, *limits)
        chances = []
        for held in folds:
            rest = [part for fold in folds if fold is not held for part in fold]
            found = pool_loss.minimise(partial(iter, rest), prior, solution, whitened, *FOLD_FIT)
            chances += [losses.true_probability(p.labels, p.probabilities(*found)) for p in held]
        return Entry(candidate, prior, solution, np.concatenate(chances))
