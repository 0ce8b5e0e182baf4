"""`consensus` for classes."""

import numpy as np

from consensa.methods.base import Method
from consensa.methods.classes import (
    agreement,
    floor,
    hedging,
    holdout,
    label_pool,
    regression,
    selection,
    stated,
)
from consensa.methods.classes.label_crowd import LabelCrowd
from consensa.methods.classes.pool import ClassPool
from consensa.methods.classes.regression import Candidate
from consensa.methods.examples import Examples
from consensa.methods.solvers.factor_crowd import FactorCrowd

# The mean's share without labels. A wrong model then adds at most log(50) to a row's log-loss. More
# costs dearly where most rows are easy, since the mean carries every weak member's doubt.
HEDGE = 0.02
# The prior standard deviation of a class's offset. It is wide, since labels set little else here.
OFFSET_STD = 0.7


def fit(examples: Examples, safeguards: bool) -> Method:
    hard = examples.panel.only_labels
    if examples.crowd:
        return (LabelCrowd(safeguards) if hard else FactorCrowd()).fit(examples)
    return (label_pool.fit if hard else _fit_probabilities)(examples, safeguards)


def _fit_probabilities(examples: Examples, safeguards: bool) -> ClassPool:
    members = len(examples.panel.members)
    pool = ClassPool(members, examples.panel.width)
    weights = agreement.fit(pool, examples, safeguards)
    # The floor is lowered only now. Members differ wildly in the logarithms of tiny chances, which
    # cost next to nothing, and those differences would otherwise set the weights.
    pool.least_floor_ = floor.least(regression.contest_sample(examples))
    coef = np.r_[weights, np.zeros(len(pool.owner_) - members)]
    pool.centre_prior(weights)
    pool.uncertainty_ = pool.prior_
    pool.hedge_ = HEDGE
    pool.choice_ = hedging.choice("weights by agreement", "mean", HEDGE)
    if stated.suits(examples):
        coef = stated.fit(pool, examples, safeguards)
    labelled = selection.labelled(examples)
    if labelled.weight.sum() >= holdout.LEAST_ROWS and np.ptp(labelled.target):
        contest = regression.Contest(pool, labelled, regression.contest_sample(labelled))
        scaled = Candidate("weights by agreement, calibrated", coef[: 2 * members])
        contest.challenge(scaled)
        if pool.has_offsets:
            words = "weights by agreement, and class offsets"
            contest.challenge(scaled._replace(words=words, offsets=OFFSET_STD))
        coef = contest.settle()[0]
    pool.adopt(coef)
    return pool
