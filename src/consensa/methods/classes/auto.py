"""`auto` for classes: logistic regression around equal weights."""

import numpy as np

from consensa.methods.classes import regression
from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Examples
from consensa.methods.solvers import skill

MOST_TABLES, MOST_ENTRIES = 200, 40_000  # more would cost much time, and rows seldom support them
ROWS_PER_VOTER = 4  # free weights for hard labels need this many labelled rows


def suits(examples: Examples) -> bool:
    """Where not, `consensus` with the labels does better."""
    panel = examples.panel
    few = panel.only_labels and len(examples.labelled()) < ROWS_PER_VOTER * len(panel.members)
    return not examples.crowd and examples.coverage > skill.LEAST_COVERAGE and not few


def fit(examples: Examples) -> ClassPool:
    examples = examples.labelled()
    members = len(examples.panel.members)
    width = examples.panel.width
    found = skill.measure(skill.first_sample(examples))
    tables = members * width**2 <= MOST_ENTRIES and members <= MOST_TABLES
    pool = ClassPool(members, width, tables)
    pool.mix_ = found.mix
    pool.spread_ = found.spread
    typical = found.useful / found.useful.sum()
    centre = np.r_[typical, np.zeros(len(pool.owner_) - members)]
    pool.set_prior(typical, found.freedom)
    coef, hessian = regression.fit(pool, examples, centre, pool.prior_)
    # A member held at zero may yet be a row's only answer, or be retrained.
    pool.set_prior(typical, np.ones(members))
    pool.set_posterior(coef, hessian)
    return pool
