"""The lines of the page's tables, one for each member."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from consensa.health import STATUSES
from consensa.panel import Task
from consensa.report.scores import AVERAGE, BLEND, FIRST_MEMBER, Scores
from consensa.report.survey import Survey

MOST_TIMELINES = 300  # besides those that show a fault; a crowd's would make the page huge


@dataclass(frozen=True)
class MemberLine:
    name: str
    status: str
    share: float
    answered: float
    invalid: int
    set_aside: int
    bands: list[tuple[int, int, str]]  # first stretch, stretches, status or "silent"
    outline: str  # an SVG path of the share over the stretches, in a box 100 high; or none


@dataclass(frozen=True)
class ConfidenceLine:
    name: str
    quantiles: list[float]  # 5, 25, 50, 75 and 95%
    threshold: float
    above: float


@dataclass(frozen=True)
class ScoreLine:
    name: str
    kind: str  # "blend", "average" or "member"
    rows: int
    scores: list[float]


def member_lines(survey: Survey) -> list[MemberLine]:
    """Members that end unwell come first, and then those with the largest shares."""
    shares = survey.shares / np.maximum(survey.blended, 1)[:, None]
    heights = np.rint(100 - 75 * np.maximum(shares, 0) / (shares.max() or 1)).astype(int)
    share, answered = survey.share, survey.answered.sum(axis=0) / survey.rows
    now = [survey.health[name].status for name in survey.members]
    order = np.lexsort((-share, np.array(now) == "healthy"))
    drawn = survey.worst.max(axis=0) > 0
    drawn[order[:MOST_TIMELINES]] = True
    return [
        MemberLine(
            survey.members[k],
            now[k],
            share[k],
            answered[k],
            survey.left_out[k]["invalid"],
            survey.left_out[k]["set_aside"],
            _bands(survey.worst[:, k], survey.answered[:, k]) if drawn[k] else [],
            _outline(heights[:, k]) if drawn[k] else "",
        )
        for k in order
    ]


def _bands(worst: np.ndarray, answered: np.ndarray) -> list[tuple[int, int, str]]:
    kinds = np.where((worst == 0) & (answered == 0), "silent", np.take(STATUSES, worst))
    return [run for run in _runs(kinds) if _is_drawn(*run[1:])]


def _outline(heights: np.ndarray) -> str:
    return "M0 100" + "".join(f"V{y}h{width}" for _, width, y in _runs(heights)) + "V100z"


def _is_drawn(width: int, kind: str) -> bool:
    """A short silence is normal for a member that answers few rows, and shows in its share."""
    return kind != "healthy" and (kind != "silent" or width > 3)


def _runs(values: np.ndarray) -> list[tuple[int, int, str]]:
    runs, start = [], 0
    for value, same in groupby(values.tolist()):
        width = len(list(same))
        runs.append((start, width, str(value)))
        start += width
    return runs


def confidence_lines(survey: Survey, thresholds: np.ndarray | None) -> list[ConfidenceLine]:
    """Without thresholds, members that give hard labels have nothing to show."""
    lines = []
    for k in np.argsort(-survey.share, kind="stable"):
        values = survey.confidences[:, k]
        values = values[~np.isnan(values)]
        if len(values) and (thresholds is not None or not survey.certain[k]):
            threshold = np.nan if thresholds is None else float(thresholds[k])
            quantiles = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
            above = float(np.mean(values > threshold))
            lines.append(ConfidenceLine(survey.members[k], quantiles, threshold, above))
    return lines


def score_lines(survey: Survey, scores: Scores) -> list[ScoreLine]:
    """The blend and the plain average, and then the members from best to worst."""
    table = np.column_stack([scores.overall(metric) for metric in scores.metrics])
    if survey.task is Task.CLASSIFICATION and not survey.open_ended:
        table[FIRST_MEMBER + np.flatnonzero(survey.certain), :2] = np.nan
    rows = scores.counts.sum(axis=0)
    ranked = np.argsort(scores.overall(survey.metric)[FIRST_MEMBER:], kind="stable")
    named = [(BLEND, "Blend", "blend"), (AVERAGE, survey.plain_rule.capitalize(), "average")]
    named += [(FIRST_MEMBER + k, survey.members[k], "member") for k in ranked]
    return [ScoreLine(name, kind, int(rows[at]), table[at].tolist()) for at, name, kind in named]
