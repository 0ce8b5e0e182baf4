"""`auto` for classes: from equal weights to a table for each member, as far as labels bear out."""

import numpy as np

from consensa.methods.classes import (
    floor,
    hedging,
    holdout,
    label_pool,
    regression,
    selection,
    skill,
)
from consensa.methods.classes.pool import OFFSET_VARIANCE, ClassPool
from consensa.methods.classes.regression import Candidate
from consensa.methods.examples import Batch, Examples
from consensa.panel import Kind

MOST_TABLES, MOST_ENTRIES = 200, 40_000  # more would cost much time, and rows seldom support them
LEAST_COVERAGE = 0.35  # free weights need members that answer together
ROWS_PER_VOTER = 4  # free weights for hard labels need this many labelled rows
TABLE_SCALE = 0.8  # the prior deviation of an entry in a typical member's table, given many rows
FREE_SCALE = 1.0  # of an entry and of an offset, where abstentions need more room
DEVIATIONS = 4.0  # by which a member's silence must depend on the class


def suits(examples: Examples) -> bool:
    """Where not, `consensus` with the labels does better."""
    panel = examples.panel
    known = ~np.isnan(examples.target)
    if examples.crowd or np.ptp(examples.target[known]) == 0:
        return False
    rows = examples.weight[known].sum()
    together = examples.coverage > LEAST_COVERAGE
    if panel.only_labels:
        return together and rows >= max(ROWS_PER_VOTER * len(panel.members), holdout.LEAST_ROWS)
    return (together or Kind.LABEL in panel.kinds) and rows >= holdout.LEAST_ROWS


def fit(examples: Examples) -> ClassPool:
    if examples.panel.only_labels:
        return label_pool.fit(examples, safeguards=True)
    examples = selection.labelled(examples)
    members, width = len(examples.panel.members), examples.panel.width
    sample = regression.contest_sample(examples)
    first = skill.first_sample(sample)
    found = skill.measure(first)
    pool = ClassPool(members, width)
    pool.mix_ = found.mix
    pool.spread_ = found.spread
    pool.votes_ = hedging.votes(found.useful)
    pool.least_floor_ = floor.least(sample)
    pool.abstainers_ = _abstainers(first, np.array(examples.panel.kinds) == Kind.LABEL)
    contest = regression.Contest(pool, examples, sample)

    typical = found.useful / found.useful.sum()
    contest.challenge(Candidate("equal weights, calibrated", np.r_[typical, np.zeros(members)]))
    alone = np.eye(1, 2 * members, found.best)[0]
    contest.challenge(Candidate("the best member, calibrated", alone))

    pool.set_prior(typical, found.freedom)
    own = slice(2 * members)
    weighed = Candidate("weights", np.r_[typical, np.zeros(members)], pool.prior_[own, own])
    offset = weighed._replace(
        words="weights and class offsets", offsets=np.sqrt(OFFSET_VARIANCE) * pool.has_offsets
    )
    challengers = [offset] if pool.has_offsets else []
    if members * width**2 <= MOST_ENTRIES and members <= MOST_TABLES:
        scales = _table_scales(found, examples.weight.sum())
        challengers = [offset._replace(words="weights and class tables", tables=scales)]
        if pool.abstainers_ is not None:
            free = weighed._replace(
                words="weights, class tables and who abstained",
                offsets=FREE_SCALE * pool.has_offsets,
                tables=np.maximum(scales, FREE_SCALE * pool.abstainers_),
            )
            challengers.append(free)
    # Tables are shrunk and seldom do harm, so weights alone are tried only where they fail.
    if not sum(contest.challenge(each) for each in challengers):
        contest.challenge(weighed)

    coef, hessian = contest.settle()
    # A member held at zero may yet be a row's only answer, or be retrained.
    pool.set_prior(typical, np.ones(members))
    pool.set_posterior(coef, hessian)
    return pool


def _table_scales(found: skill.Skill, rows: float) -> np.ndarray:
    """A table's prior is tighter for a weaker member, and where few rows could only overfit it.
    The freedom of many tables adds up, so past seven they share it out."""
    own = np.where(found.useful, found.mix**0.125 / np.mean(found.mix**0.25) ** 0.5, 1e-3)
    return TABLE_SCALE * own * min(1, 7 / len(own)) / (1 + 500 / rows)


def _abstainers(sample: Batch, hard: np.ndarray) -> np.ndarray | None:
    """The members whose silence depends on the class, by Pearson's test, and those that give a
    label on few rows. For any other, the rest stand in."""
    truth = sample.truth * sample.weight
    totals = truth.sum(1)
    answered = sample.used @ truth.T
    share = answered.sum(1) / totals.sum()
    variances = np.outer(share * (1 - share), totals) + 1  # one row's silence shows nothing
    statistic = ((answered - np.outer(share, totals)) ** 2 / variances).sum(1)
    freedom = len(totals) - 1
    found = (statistic > freedom + DEVIATIONS * np.sqrt(2 * freedom)) | (hard & (share < 0.5))
    found &= share > 0
    return found if found.any() else None
