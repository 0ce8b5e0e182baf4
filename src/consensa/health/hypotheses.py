"""Weigh the hypotheses of which members are sound. The blend then mixes their answers.

The members have split into camps that still agree within. A hypothesis says that one camp, or one
member alone, is sound and that the rest broke. Its log probability is, up to a constant,

    SIZE_POWER * log(size) + AGREEMENT * (size > 1)    its prior
    - DISCORD_POWER * discord                          who still agrees with whom
    - SHIFT_POWER * log(1 + (shift / USUAL_SHIFT)^2)   how far its own outputs have moved
    - its members' mean penalty                        labels, earlier faults, and `cut_off`

A member outside the likeliest camp may be sound as well, if it knows something that the camp does
not. That camp's probability is then shared with hypotheses that include such members. Mixing the
answers by these probabilities is Bayesian model averaging, over "Occam's window" of the plausible
models (Hoeting et al., "Bayesian model averaging: a tutorial").
"""

from typing import NamedTuple

import numpy as np

from consensa.health.camps import Covariances, discord

# Members that fail alike share a cause, so a larger camp is only somewhat likelier to be the sound
# one: three against two have odds of 9 to 4.
SIZE_POWER = 2.0
# In nats. One member breaks far more often than several break and still agree.
AGREEMENT = 2.5
# A camp whose members are twice as far apart as usual has lost that advantage.
DISCORD_POWER = 3.0
# A sound member's shift has the heavy tail of Student's t, with this scale and three degrees of
# freedom, since traffic changes too.
USUAL_SHIFT = 0.05
SHIFT_POWER = 2.0
# In nats, the most that a minority loses for being unrelated to the rest. That outweighs the shifts
# that traffic commonly has, and not those of members that a fault has ruined.
CUT_OFF = 5.0
# A hypothesis with less than this share of the likeliest one's probability is dropped, so that a
# member that is plainly broken costs nothing.
OCCAMS_WINDOW = 0.08
# The log probability that nobody is sound, which is that of one member with a shift of a sixth.
# The plain mean is then the best answer, so it is added to that of every member alone.
NOBODY = -5.0
MOST_CAMPS = 8  # each costs a combination of every row


class Mixture(NamedTuple):
    sound: np.ndarray  # (hypotheses, members)
    chances: np.ndarray  # adding up to one


def weigh(
    camps: list[np.ndarray], apart: np.ndarray, shift: np.ndarray, penalty: np.ndarray
) -> Mixture:
    """The plausible hypotheses, the likeliest first. `shift` and `penalty` are by member."""
    everyone = np.any(camps, axis=0)
    teams = [camp for camp in camps if camp.sum() > 1]
    sound = np.array([*teams, *np.diag(everyone)[everyone]])
    size = sound.sum(1)
    scores = SIZE_POWER * np.log(size) + AGREEMENT * (size > 1)
    scores[: len(teams)] -= DISCORD_POWER * np.array([discord(apart, team) for team in teams])
    moved = _surprise(sound @ shift / size)
    # A large shift that all members share is the traffic's, and no reason to doubt a camp.
    scores -= moved - max(moved.min() + NOBODY, 0)
    scores -= sound @ penalty / size
    scores[len(teams) :] = np.logaddexp(scores[len(teams) :], NOBODY - penalty[everyone])
    order = np.argsort(-scores, kind="stable")
    odds = np.exp(scores[order] - scores.max())
    sound, odds = sound[order][odds > OCCAMS_WINDOW], odds[odds > OCCAMS_WINDOW]
    if len(odds) > MOST_CAMPS:  # so many rivals say that nobody stands out
        sound, odds = sound.any(0, keepdims=True), np.ones(1)
    return Mixture(sound, odds / odds.sum())


def _surprise(shift: np.ndarray) -> np.ndarray:
    return SHIFT_POWER * np.log1p((shift / USUAL_SHIFT) ** 2)


def cut_off(camps: list[np.ndarray], shift: np.ndarray, covariances: Covariances) -> np.ndarray:
    """Each member's penalty for having moved less only because it may not read the rows at all.

    A member that replays old answers does not shift when traffic does, and so would pass for the
    one sound member. But its answers are unrelated to the others', which a sound member's seldom
    are. So a minority loses its advantage in shift as far as it is unrelated to the rest, provided
    that the rest are related to each other: members that turn to noise, or go flat for lack of a
    feature, are unrelated to a sound one too.
    """
    everyone, penalty = np.any(camps, axis=0), np.zeros(len(shift))
    for camp in camps:
        rest = everyone & ~camp
        if camp.sum() < rest.sum():
            advantage = _surprise(shift[rest].mean()) - _surprise(shift[camp].mean())
            alone = (1 - covariances.relatedness(camp, rest)) * covariances.relatedness(rest, rest)
            penalty[camp] = alone * advantage.clip(0, CUT_OFF)
    return penalty


def admit(mixture: Mixture, chances: np.ndarray) -> Mixture:
    """Add members to the likeliest hypothesis, each with its chance of being sound as well.

    The events are taken to be nested, so that each distinct chance adds one hypothesis.
    Chances are rounded to tenths, which bounds their number.
    """
    chances = chances.round(1)
    levels = np.unique(np.r_[chances, 0, 1])
    sound = mixture.sound[0] | (chances >= levels[1:, None])
    shares = mixture.chances[0] * np.diff(levels)
    return Mixture(np.vstack([sound, mixture.sound[1:]]), np.r_[shares, mixture.chances[1:]])
