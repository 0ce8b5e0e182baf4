"""Without labels, the pool of members that each give a label and a confidence.

Each one's probabilities were calibrated on the consensus of the plain labels, so they already say
how good it is, and their evidence adds up. It is discounted until the pool is as sure as that
consensus, which allows for members that err together::

    softmax(log prior + strength * sum_k (log p_k - log prior))

It is the pool of Bordley, "A multiplicative formula for aggregating probability assessments".
"""

from dataclasses import replace

import numpy as np

from consensa.methods.classes import label_pool
from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Examples
from consensa.panel import Kind

# One number is fitted, for which so many values are plenty.
SAMPLE_VALUES = 400_000
# At 1 the members are independent, and at 0.02 fifty of them are worth one.
STRENGTHS = np.geomspace(0.02, 1, 25)


def suits(examples: Examples) -> bool:
    return set(examples.panel.kinds) == {Kind.CONFIDENCE} and not len(examples.labelled())


def fit(pool: ClassPool, examples: Examples, safeguards: bool) -> np.ndarray:
    """The pool's coefficients."""
    sample = examples.sample(SAMPLE_VALUES)
    rows = slice(0, len(sample))
    plain = replace(sample, panel=sample.panel.as_stated())
    consensus = np.empty((len(sample), pool.width_))
    label_pool.fit(plain, safeguards).combine(*plain.panel.block(rows, np.float32), consensus)
    block, used = sample.panel.block(rows, np.float32)
    members = len(block)
    log_prior = np.log(consensus.mean(0) + 1 / len(sample)) * pool.has_offsets
    evidence = ((pool.features(block, used)[0] - log_prior[:, None]) * used[:, None]).sum(0).T

    def mismatch(strength: float) -> float:
        scores = log_prior + strength * evidence
        losses = np.logaddexp.reduce(scores, axis=1) - (consensus * scores).sum(1)
        return float(sample.weight @ losses)

    strength = min(STRENGTHS, key=mismatch)
    coef = np.zeros(len(pool.owner_))
    coef[:members] = strength
    if pool.has_offsets:
        coef[-pool.width_ :] = (1 - strength * used.sum(0).mean()) * log_prior
    return coef
