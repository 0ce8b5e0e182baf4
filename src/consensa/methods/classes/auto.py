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

# More tables, or more entries in them all, would cost much time, and rows seldom support them.
MOST_TABLES, MOST_ENTRIES = 200, 40_000
# Free weights need members that answer together, so this share of the cells must hold an answer.
LEAST_COVERAGE = 0.35
# The prior standard deviation of an entry in a typical member's table, given many rows. With only
# this many rows it is halved, since they could do little but overfit the table.
TABLE_STD, TABLE_ROWS = 0.8, 500
# The freedom of many tables adds up, so more members than this share it out.
FREE_TABLES = 7
# The prior standard deviation of an entry and of an offset, where abstentions need more room.
ABSTENTION_STD = 1.0
# A member's silence counts as evidence if it depends on the class by this many standard deviations.
# Outages that happen to fall on one class seldom reach that.
ABSTENTION_DEVIATIONS = 4.0


def suits(examples: Examples) -> bool:
    """Where not, `consensus` with the labels does better."""
    known = ~np.isnan(examples.target)
    if examples.crowd or np.ptp(examples.target[known]) == 0:
        return False
    together = examples.coverage > LEAST_COVERAGE or Kind.LABEL in examples.panel.kinds
    return together and examples.weight[known].sum() >= holdout.LEAST_ROWS


def fit(examples: Examples) -> ClassPool:
    if examples.panel.only_labels:
        return label_pool.fit(examples, safeguards=True)
    examples = selection.labelled(examples)
    members, width = len(examples.panel.members), examples.panel.width
    sample = regression.contest_sample(examples)
    first = skill.first_sample(sample)
    found = skill.measure(first)
    many = skill.suits_ranks(examples)
    typical = found.by_rank if many else found.useful / found.useful.sum()
    pool = ClassPool(members, width)
    pool.mix_ = found.mix
    pool.spread_ = found.spread
    pool.votes_ = typical / typical.max() if many else hedging.votes(found.useful)
    pool.least_floor_ = floor.least(sample)
    pool.abstainers_ = _abstainers(first, np.array(examples.panel.kinds) == Kind.LABEL)
    contest = regression.Contest(pool, examples, sample, ranked=many)

    centre = np.r_[typical, np.zeros(members)]
    words = "the better members" if many else "equal weights"
    contest.challenge(Candidate(f"{words}, calibrated", centre))
    # The best of many was picked on the very rows that judge it, so its lead must be clear.
    alone = Candidate("the best member, calibrated", np.eye(1, 2 * members, found.best)[0])
    contest.challenge(alone, holdout.CLEAR_MARGIN if many else holdout.MARGIN)

    pool.set_prior(typical, hedging.votes(found.useful))
    own = slice(2 * members)
    weighed = Candidate("weights", centre, pool.prior_[own, own])
    challengers = _freer(weighed, pool, _table_stds(found, examples.weight.sum()))
    # Tables are shrunk and seldom do harm, so weights alone are tried only where they fail.
    if not sum(contest.challenge(each) for each in challengers):
        contest.challenge(weighed)

    coef, hessian = contest.settle()
    # A member held at zero may yet be a row's only answer, or be retrained.
    pool.set_prior(typical, np.ones(members))
    pool.set_posterior(coef, hessian)
    return pool


def _freer(weighed: Candidate, pool: ClassPool, tables: np.ndarray) -> list[Candidate]:
    """Free weights with offsets and tables, as far as the members and classes are few enough."""
    offset = weighed._replace(offsets=np.sqrt(OFFSET_VARIANCE) * pool.has_offsets)
    if len(tables) * pool.width_**2 > MOST_ENTRIES or len(tables) > MOST_TABLES:
        return [offset._replace(words="weights and class offsets")] if pool.has_offsets else []
    found = [offset._replace(words="weights and class tables", tables=tables)]
    if pool.abstainers_ is not None:
        loose = weighed._replace(
            words="weights, class tables and who abstained",
            offsets=ABSTENTION_STD * pool.has_offsets,
            tables=np.maximum(tables, ABSTENTION_STD * pool.abstainers_),
        )
        found.append(loose)
    return found


def _table_stds(found: skill.Skill, rows: float) -> np.ndarray:
    """The prior standard deviation of an entry in each member's table. Its variance is inversely
    proportional to the member's squared error, since a weak member's confusions are mostly noise.
    """
    precision = found.mix ** (1 / skill.STEEPNESS)
    own = np.where(found.useful, np.sqrt(precision / precision.mean()), hedging.USELESS)
    return TABLE_STD * own * min(1, FREE_TABLES / len(own)) * rows / (rows + TABLE_ROWS)


def _abstainers(sample: Batch, hard: np.ndarray) -> np.ndarray | None:
    """The members whose silence depends on the class, by Pearson's chi-squared test, and those that
    give a label on few rows. For any other, the rest stand in."""
    truth = sample.truth * sample.weight
    totals = truth.sum(1)
    answered = sample.used @ truth.T
    share = answered.sum(1) / totals.sum()
    variances = np.outer(share * (1 - share), totals) + 1  # One row's silence shows nothing.
    statistic = ((answered - np.outer(share, totals)) ** 2 / variances).sum(1)
    freedom = len(totals) - 1
    depends = statistic > freedom + ABSTENTION_DEVIATIONS * np.sqrt(2 * freedom)
    found = (depends | (hard & (share < 0.5))) & (share > 0)
    return found if found.any() else None
