"""The verdict, and figures as people read them."""

from dataclasses import dataclass

import numpy as np

from consensa.health import STATUSES, Health
from consensa.report.scores import AVERAGE, Scores
from consensa.report.survey import Survey

NAMED_IN_VERDICT = 3
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Verdict:
    tone: str  # a status, for the colour
    headline: str
    faults: list[str]
    score: str
    sureness: str


def number(value: float) -> str:
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(value: float) -> str:
    """Never rounds "nearly none" to none, nor "nearly all" to all."""
    if np.isnan(value):
        return "–"
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-9 else f"{value:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def score(value: float, metric: str) -> str:
    if metric == "error rate" and value >= 0:
        return f"{100 * value:#.3g}".rstrip(".") + "%"  # Trailing zeros keep a column even.
    return number(value)


def _fault(name: str, now: Health, survey: Survey) -> str:
    row = -1 if now.since is None else now.since - survey.first_row
    began = f"row {row:,}" if row >= 0 else "before these rows"
    return f"{name} is {now.status}: {now.reason} (since {began})."


def unwell_members(health: dict[str, Health]) -> list[tuple[str, Health]]:
    """The worst come first."""
    unwell = [(name, now) for name, now in health.items() if now.status != "healthy"]
    return sorted(unwell, key=lambda pair: (-STATUSES.index(pair[1].status), pair[1].since or 0))


def of_members(
    unwell: list[tuple[str, Health]], total: int, self_correct: bool | str, recovered: bool = False
) -> str:
    if len(unwell) == 1:
        return f"One of {plural(total, 'member')} is {unwell[0][1].status}."
    if unwell:
        return f"{len(unwell)} of {total} members need a look."
    if not self_correct:
        return "Health was not judged: self-correction is off."
    if recovered:
        return "Every member is healthy again."
    return f"No fault found in {plural(total, 'member')}."


def judge(survey: Survey, *, self_correct: bool | str) -> Verdict:
    unwell = unwell_members(survey.health)
    troubled = survey.worst.max(axis=0)
    recovered = [
        name
        for name, was in zip(survey.members, troubled, strict=True)
        if was and survey.health[name].status == "healthy"
    ]

    faults = [_fault(name, now, survey) for name, now in unwell[:NAMED_IN_VERDICT]]
    if len(unwell) > NAMED_IN_VERDICT:
        faults.append(f"The table below has {len(unwell) - NAMED_IN_VERDICT} more.")
    if recovered:
        few = len(recovered) <= NAMED_IN_VERDICT
        who = ", ".join(recovered) if few else plural(len(recovered), "member")
        faults.append(f"Flagged for a while, and healthy again: {who}.")
    if unwell and self_correct == "warn":
        faults.append("Self-correction only warns here, so every answer was still used.")
    if empty := survey.rows - int(survey.blended.sum()):
        faults.append(f"Nobody answered {plural(empty, 'row')}.")

    headline = of_members(unwell, len(survey.members), self_correct, bool(recovered))
    tone = unwell[0][1].status if unwell else "healthy" if self_correct else "silent"
    status = survey.status
    if status.status != "healthy":
        tone = status.status
        faults.insert(0, _fault("It", status, survey))
    elif len(survey.course.statuses) > 1:
        faults.insert(0, f"The blend was {survey.course.statuses[-2][1].status} for a while.")
    if survey.scores is None:
        outcome = "Without labels there are no scores, only estimates."
        sureness = "A fault that most members share may go unseen."
    else:
        outcome, sureness = _outcome(survey, survey.scores)
    return Verdict(tone, headline, faults, outcome, sureness)


def _outcome(survey: Survey, scores: Scores) -> tuple[str, str]:
    """What was seen, and how sure that is."""
    metric = survey.metric
    duel = scores.duel(metric)
    ours, theirs = score(duel.ours, metric), score(duel.theirs, metric)
    outcome = "did better than" if duel.ours < duel.theirs else "did worse than"
    text = (
        f"On these rows the blend {'was level with' if ours == theirs else outcome} its best "
        f"member, {survey.members[duel.member]}: {metric} {ours} against {theirs}"
    )
    if duel.rows < scores.counts[:, AVERAGE].sum():
        text += f", on the {plural(duel.rows, 'labelled row')} that this member answered."
    else:
        text += f" ({survey.plain_rule}: {score(scores.overall(metric)[AVERAGE], metric)})."
    return text, "" if ours == theirs else _sureness(duel.p_value)


def _sureness(p_value: float) -> str:
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if p_value < SIGNIFICANCE:
        return f"The gap is steady over the rows, so chance is unlikely to explain it ({p})."
    return f"The gap varies too much over the rows to be sure that it will hold on others ({p})."
