"""A first look at each member against the labels, from which `auto` starts its fits."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.methods.examples import Batch, Examples

# From this many members on, a fit shrinks towards the better ones. With fewer, the weights below
# would be nearly equal anyway.
MANY_MEMBERS = 12
# A member's weight falls by a factor of e for each so many places in the ranking. On public
# libraries of 24 to 124 models with 100 labels, any scale from 3 to 5 does about equally well.
RANK_SCALE = 4.0
# The last member keeps this share of the first's weight, since it may be a row's only answer.
LEAST_WEIGHT = 1e-4


def rank_weights(losses: np.ndarray) -> np.ndarray:
    """Weights in proportion to `exp(-rank / RANK_SCALE)`, where ties share their places.

    A few labels tell the good members from the poor ones, but not the best from the next. Weights
    by rank average the good ones, where weights by loss would follow the luckiest. Aiolfi and
    Timmermann, "Persistence in forecasting performance and conditional combination strategies".
    """
    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses) + ordered.searchsorted(losses, "right") - 1) / 2
    weights = np.exp((ranks.min() - ranks) / RANK_SCALE) + LEAST_WEIGHT
    return weights / weights.sum()


class Skill(NamedTuple):
    useful: np.ndarray  # who is related to the target at all
    mix: np.ndarray  # weights that fall steeply with the squared error, and add up to one
    spread: np.ndarray
    best: int  # the member most closely related to the target, however boldly it says so

    @property
    def freedom(self) -> np.ndarray:
        """For a pool's prior: a useless member is held at zero."""
        return np.where(self.useful, 1.0, 1e-3)


def first_sample(examples: Examples) -> Batch:
    values = len(examples.panel.members) * examples.panel.width
    least = min(3_000, max(1_500_000 // values, 500))
    batches = list(examples.sample(150_000, least).batches(np.float32))
    return Batch(*(np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True)))


def measure(sample: Batch) -> Skill:
    truth = sample.truth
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
    errors += 1e-300
    mix = (errors.min() / errors) ** 4 * np.where(useless, 1e-6, 1) + 1e-9
    return Skill(~useless, mix / mix.sum(), spread, int(np.argmax(evidence * counts)))
