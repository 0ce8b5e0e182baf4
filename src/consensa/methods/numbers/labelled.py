"""Choose a pool of numbers by its labels: the stages at each clip, and the best of those."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from consensa.methods.numbers.holdout import Holdout, drifts
from consensa.methods.numbers.pool import NumberPool, row_sizes
from consensa.methods.numbers.rows import FittingRows
from consensa.methods.numbers.stages import JOINT, LINE, MARGIN, REGRESSION, WEIGHTS, Stages
from consensa.methods.ranks import clipped, means

# Clips are in median deviations from the row's median, and lead from the mean to the median.
CLIPS = np.inf, 3.0, 1.0, 0.0
# The time of a regression grows as the cube of the number of members, so more go without one.
MOST_REGRESSED = 200
# With this many rows for each member, and this share of the answers, the members' covariance is
# known well enough to make up for one that is absent.
ROWS_A_MEMBER = 20
NEARLY_ALL = 0.9
# Rows on which members disagree widely count in full only if that saves this share of the loss.
# They are few, so a smaller gain may be luck.
SPIKE_GAIN = 0.3
# A stage that was taken by less than this share is left out of the choice's description.
NOTABLE = 0.25


def fit(pool: NumberPool, rows: FittingRows, by_skill: bool, by_agreement: bool) -> np.ndarray:
    """Start from the pool's weights. Returns the held-out errors, each at its row's size."""
    members, count = rows.used.shape
    drifting = drifts((rows.target - rows.mean) / rows.scale)
    bounded = rows.with_bounded_leverage()
    holdout = Holdout.of(rows.target, rows.weight, bounded.scale, pool.loss_, drifting)
    unbounded = replace(holdout, scale=rows.scale)

    def run(clip: float, holdout: Holdout = holdout) -> Stages:
        stages = Stages(rows, holdout, pool.frame_, clip, pool.mix_)
        if by_agreement:
            stages.weigh(np.full(members, 1 / members))
        if by_skill and clip > 0:
            stages.weigh_by_skill()
        if pool.loss_.level is not None:
            stages.add_margin(pool.sizes_.of(row_sizes(stages.block, rows.used)))
        if by_skill and clip > 0 and members <= MOST_REGRESSED:
            stages.regress()
        stages.rescale()
        return stages

    # Clips are compared at the rows' sizes alone, since bounded leverage hides what they are for.
    best = _best(run, pool.clip_, rows, unbounded)
    # It also hides spikes that some member gets right, which then hold much of the loss.
    losses = unbounded.losses(best.predicted)
    least = SPIKE_GAIN * losses.sum()
    if losses[bounded.scale > rows.scale].sum() > least:
        other = run(np.inf, unbounded)
        gain = losses.sum() - unbounded.losses(other.predicted).sum()
        if gain > least and unbounded.prefers(other.predicted, best.predicted, riskier=True):
            best = other

    pool.clip_ = best.clip
    pool.mix_ = best.mix
    ample = by_skill and rows.used.mean() >= NEARLY_ALL and count >= ROWS_A_MEMBER * members
    pool.pro_rata_ = not ample and max(best.shares[JOINT], best.shares[REGRESSION]) < 0.5
    coef = best.coef[-1].copy()
    if pool.sizes_.power:
        pool.margin_ = best.margin
    else:  # it is the same on every row, and the offset is cheaper to apply
        coef[-1] += best.margin / pool.frame_.unit
    pool.adopt(coef)
    notable = {kind for kind, share in best.shares.items() if share >= NOTABLE}
    chosen = pool.describe(_name(notable, any(best.shares.values()), by_agreement))
    if notable & {MARGIN, LINE} and REGRESSION not in notable:
        chosen += ", with a slope and an offset" if LINE in notable else ", with an offset"
    pool.choice_ = rows.choice(chosen, best.predicted, pool.loss_)
    return (rows.target - best.predicted) / bounded.scale


def _best(
    run: Callable[[float], Stages], first: float, rows: FittingRows, holdout: Holdout
) -> Stages:
    best = run(first)
    for clip in CLIPS if len(rows.block) > 2 else ():
        if clip != first and (clip == np.inf or _promising(clip, best, rows, holdout)):
            other = run(clip)
            if holdout.prefers(other.predicted, best.predicted, riskier=clip > best.clip):
                best = other
    return best


def _promising(clip: float, best: Stages, rows: FittingRows, holdout: Holdout) -> bool:
    """Whether a clip does better than the best so far with equal weights, or with the best's own.
    This saves fitting the others."""
    block = clipped(rows.block, rows.used, clip)
    if holdout.prefers(means(block, rows.used)[0], best.predicted):
        return True
    weights = best.mix[:, None] * rows.used
    weights /= weights.sum(0)
    own, other = ((each[:, 0] * weights).sum(0) for each in (block, best.block))
    return holdout.prefers(own, other)


def _name(notable: set[str], moved: bool, by_agreement: bool) -> str:
    if REGRESSION in notable:
        return "a regression on the members"
    if JOINT in notable:
        return "weights fitted together"
    if by_agreement:
        return "weights by agreement and labels"
    if WEIGHTS in notable:
        return "weights by each member's errors"
    return "nearly equal weights" if moved else "equal weights"
