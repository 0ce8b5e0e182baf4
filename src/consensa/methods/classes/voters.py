"""Members whose labels cannot be read like the others': specialists, and those that say nothing."""

import numpy as np

from consensa.methods.classes.ballots import Ballots
from consensa.methods.classes.latent_class import LatentClass

# A member that names a class less than this share as often as members usually do, does not name it.
SELDOM = 0.2
# A specialist leaves classes unnamed that hold this share of all answers. Skipping a rare class is
# no sign of one.
UNNAMED = 0.25
# A member that abstains is also a specialist if this share of its answers name one class.
ONE_SIDED = 0.8
# A member that answers more of the rows than this has gaps, and does not abstain.
ALWAYS = 0.95
# Where specialists in the rarer classes give more than this share of all answers, the members are
# labelling rules. Workers in a crowd seldom give any such.
RULES = 0.1
# A pattern counts once there are this many times the answers, or the evidence, that chance needs.
BEYOND_CHANCE = 5
# A member is related to the class if its G statistic exceeds chance by so many standard deviations.
RELATED_DEVIATIONS = 4


def specialists(ballots: Ballots, weight: np.ndarray, crowd: bool) -> tuple[np.ndarray, bool]:
    """The members that name some classes and abstain on the rest, as labelling rules do; and
    whether they give most of the answers, for more than one class."""
    members = ballots.members
    cells = ballots.who.astype(np.intp) * ballots.width + ballots.label
    if members * ballots.width <= len(cells):  # Listing every cell saves a sort.
        possible = np.arange(members * ballots.width)
    else:
        possible, cells = np.unique(cells, return_inverse=True)
    counts = np.bincount(cells, weight.repeat(np.diff(ballots.starts)), len(possible))
    who, label = np.divmod(possible[counts > 0], ballots.width)
    counts = counts[counts > 0]
    answers = np.bincount(who, counts, members)
    usual = np.bincount(label, counts)[label] / counts.sum()
    named = counts >= SELDOM * usual * answers[who]
    unnamed = 1 - np.bincount(who, usual * named, members)
    # With few answers, or many classes, a member leaves some unnamed by chance.
    shown = answers * unnamed > BEYOND_CHANCE * np.bincount(who, None, members)
    abstains = answers < ALWAYS * weight.sum()
    found = (unnamed > UNNAMED) & shown & abstains
    # By its labels alone, a rule for the commonest class is like a careful worker where the other
    # classes are rare. Its company tells them apart.
    among_rules = answers @ (found & (unnamed > 0.5)) > RULES * answers.sum()
    if among_rules or not crowd:
        found |= abstains & (np.bincount(who, counts > ONE_SIDED * answers[who], members) > 0)
    rivals = len(np.unique(label[named & found[who] & (counts > answers[who] / 2)])) != 1
    return found, bool(answers @ found > answers.sum() / 2 and (rivals or among_rules))


def useful(model: LatentClass) -> np.ndarray:
    """Useless: a member's labels are unrelated to the class, on rows enough to show a relation."""
    if not model.has_tables:
        return np.abs(model.strength) > 0.1 * np.median(np.abs(model.strength))
    counts = model.counts + 1e-9
    expected = counts.sum(2)[..., None] * counts.sum(1)[:, None] / counts.sum((1, 2))[:, None, None]
    statistic = 2 * (counts * np.log(counts / expected)).sum((1, 2))  # of the G-test
    freedom = (model.width - 1) ** 2
    chance = freedom + RELATED_DEVIATIONS * np.sqrt(2 * freedom)
    typical = np.quantile(statistic / (model.seen + 1), 0.75)
    return (
        model.specialists | (statistic > chance) | (typical * model.seen < BEYOND_CHANCE * chance)
    )
