"""A first look at each member against the labels, from which `auto` starts its fits."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.methods.examples import Batch, Examples

# From this many members on, a fit shrinks towards the better ones. With fewer, the weights below
# would be nearly equal anyway.
MANY_MEMBERS = 12
# More of the cells than this must then hold an answer, or many rows would lack the better members.
RANKED_COVERAGE = 0.5
# A member's weight falls by a factor of e for each so many places in the ranking. On public
# libraries of 24 to 124 models with 100 labels, any scale from 3 to 5 does about equally well.
RANK_SCALE = 4.0
# The last member keeps this share of the first's weight, since it may be a row's only answer.
LEAST_WEIGHT = 1e-4
# Members stand in for a missing one with weights that fall as this power of their squared error,
# so that the good ones do nearly all of it.
STEEPNESS = 4
# A member is useless if its correlation with the target is under the first number of standard
# errors, on rows where the best member's would be over the second. Few rows thus condemn nobody.
RELATED, DETECTABLE = 2.5, 5.0
# A correlation on fewer answers than this may be luck, so it does not set the standard.
LEAST_ANSWERS = 20
# A member's error is shrunk towards the median member's by so many answers.
PRIOR_ANSWERS = 2


def suits_ranks(examples: Examples) -> bool:
    return len(examples.panel.members) >= MANY_MEMBERS and examples.coverage > RANKED_COVERAGE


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
    mix: np.ndarray  # weights by `STEEPNESS`, which add up to one
    spread: np.ndarray  # the standard deviation of each member's probabilities
    by_rank: np.ndarray  # `rank_weights` of the squared errors
    best: int  # the member most closely correlated with the target, however boldly it says so


def first_sample(examples: Examples) -> Batch:
    """A few thousand rows, which tell members apart well enough for a start."""
    values = len(examples.panel.members) * examples.panel.width
    least = min(3_000, max(1_500_000 // values, 500))
    batches = list(examples.sample(150_000, least).batches(np.float32))
    return Batch(*(np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True)))


def measure(sample: Batch) -> Skill:
    truth = sample.truth
    correlation, errors, spread, counts = np.zeros((4, len(sample.block)))
    for k, (block, used) in enumerate(zip(sample.block, sample.used, strict=True)):
        if used.any():
            weight = sample.weight * used
            counts[k], weight = weight.sum(), weight / weight.sum()
            errors[k] = ((block - truth) ** 2 @ weight).sum()
            own, true = block - (block @ weight)[:, None], truth - (truth @ weight)[:, None]
            spread[k] = np.sqrt((own**2 @ weight).sum())
            scale = spread[k] * np.sqrt((true**2 @ weight).sum())
            correlation[k] = ((own * true) @ weight).sum() / (scale + 1e-300)
    best = np.max(correlation * (counts >= min(LEAST_ANSWERS, counts.max())))
    useless = (correlation * np.sqrt(counts) < RELATED) & (best * np.sqrt(counts) > DETECTABLE)
    useless |= counts == 0
    usual = median(errors[counts > 0])
    errors = (errors * counts + PRIOR_ANSWERS * usual) / (counts + PRIOR_ANSWERS)
    errors += 1e-300
    mix = (errors.min() / errors) ** STEEPNESS * np.where(useless, 1e-6, 1) + 1e-9
    return Skill(
        ~useless,
        mix / mix.sum(),
        spread,
        rank_weights(np.where(useless, np.inf, errors)),
        int(np.argmax(correlation * counts)),
    )
