"""Who still agrees with whom."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median

# Two members have parted at this many times their squared distance at fitting. Healthy pairs seldom
# pass twice that distance on a hundred rows.
APART = 3.0
# However weak the members, a pair has not parted at less than this.
LEAST_APART = 1.2
# Members that read the same rows mostly keep this share of their covariance, even if one of them
# has lost a feature.
RELATED = 0.5


class Covariances(NamedTuple):
    """Of each two members' answers, with zeros on the diagonal."""

    now: np.ndarray
    at_fitting: np.ndarray

    def relatedness(self, some: np.ndarray, others: np.ndarray) -> float:
        """From 0, if no member of one group moves with any of the other, to 1."""
        now, then = (each[some][:, others].max(initial=0) for each in self)
        return min(now / (RELATED * then + 1e-12), 1.0)


def parting(variances: np.ndarray, usual: np.ndarray) -> float:
    """How many times their `usual` squared distance marks two members as parted.

    Weak members differ so much as it is that even unrelated answers would not be `APART`. So it is
    at most halfway, as a ratio, to the distance of unrelated answers with these variances.
    """
    unrelated = ((variances[:, None] + variances) / usual)[~np.eye(len(usual), dtype=bool)]
    return float(np.sqrt(median(unrelated)).clip(LEAST_APART, APART)) if len(unrelated) else APART


def find_camps(apart: np.ndarray, members: np.ndarray, limit: float) -> list[np.ndarray]:
    """Split some members into groups that still agree, as masks, the largest first.

    `apart` holds each pair's squared distance over that at fitting. The groups come from average
    linkage on its logarithm (Sokal and Michener, "A statistical method for evaluating systematic
    relationships"), cut at `limit` times the closest pair of all. Hard rows part every pair alike,
    and so split nobody off.
    """
    gaps = np.log(apart) + np.diag(np.full(len(apart), np.inf))
    cut = np.log(limit) + (gaps.min() if len(apart) > 2 else 0)
    gaps[~members] = gaps[:, ~members] = np.inf
    camps = np.diag(members)
    while gaps.min() < cut:
        a, b = np.unravel_index(gaps.argmin(), gaps.shape)
        share = camps[a].sum() / (camps[a] | camps[b]).sum()
        gaps[a] = gaps[:, a] = share * gaps[a] + (1 - share) * gaps[b]
        gaps[b] = gaps[:, b] = np.inf
        camps[a] |= camps[b]
        camps[b] = False
    return sorted(camps[camps.any(1)], key=lambda camp: -camp.sum())


def discord(apart: np.ndarray, camp: np.ndarray) -> float:
    """The mean logarithm of `apart` within a camp: zero if its members agree as at fitting."""
    size = camp.sum()
    return float(np.log(apart[np.ix_(camp, camp)]).sum() / max(size * (size - 1), 1))
