"""How far apart the members' answers are."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from consensa.panel import Task
from consensa.report.survey import Survey

# Only so many of the heaviest members are compared, since the pairs grow as their square.
MOST_DRAWN = 150


@dataclass(frozen=True)
class Agreement:
    """Members that answer alike are neighbours. NaN marks a pair with no row in common."""

    names: list[str]
    gaps: np.ndarray  # the share of rows with different classes, or the mean absolute difference

    def closest(self) -> tuple[str, str, float]:
        first, second = np.unravel_index(np.nanargmin(self.gaps), self.gaps.shape)
        return self.names[first], self.names[second], float(self.gaps[first, second])

    def loner(self) -> tuple[str, float]:
        """The member furthest from the others, on average."""
        means = np.ma.masked_invalid(self.gaps).mean(axis=1)
        return self.names[means.argmax()], float(means.max())


def measure(survey: Survey) -> Agreement | None:
    """None when no two members answered the same row."""
    drawn = np.sort(np.argsort(-survey.share, kind="stable")[:MOST_DRAWN])
    answers = survey.answers[:, drawn]
    gaps = np.full((len(drawn), len(drawn)), np.nan)
    for first in range(len(drawn) - 1):
        with np.errstate(invalid="ignore", over="ignore"):
            apart = np.abs(answers[:, first + 1 :] - answers[:, [first]])
            if survey.task is Task.CLASSIFICATION:
                apart = np.minimum(apart, 1)
            means = np.nansum(apart, axis=0) / (~np.isnan(apart)).sum(axis=0)
        gaps[first, first + 1 :] = gaps[first + 1 :, first] = means
    known = np.isfinite(gaps)
    if not known.any():
        return None
    gaps[~known] = np.nan
    distances = np.nan_to_num(gaps / (gaps[known].max() or 1), nan=1)
    order = leaves_list(linkage(squareform(distances, checks=False), "average"))
    return Agreement([survey.members[k] for k in drawn[order]], gaps[np.ix_(order, order)])
