"""Fill the templates."""

import os
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from consensa._utils.atomic import replacing
from consensa.engine.model import Model
from consensa.live import Live
from consensa.panel import Task
from consensa.panel.indexes import check_indexes
from consensa.report import agreement, tables, words
from consensa.report.survey import Survey

SUMMARY_LINES = 12
_MODES = {True: "on", False: "off", "warn": "warns only"}

templates = Environment(
    loader=PackageLoader("consensa.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    number=words.number, percent=words.percent, plural=words.plural, score=words.score
)


def write(
    path: str | os.PathLike[str],
    live: Live,
    predictions: Any,
    y: Any = None,
    *,
    title: str | None = None,
) -> Path:
    """Run the rows through `live`, which advances, and write the page. Returns its path.

    `y` is only scored, never learnt from. Rows without a label count for all but the scores.
    """
    from consensa.report import charts, tradeoff  # a notebook's summary needs no Matplotlib

    check_indexes(predictions, y=y)
    schema = live.model.schema
    panel, target = (
        (schema.read(predictions), None) if y is None else schema.read_labelled(predictions, y)
    )
    # A copy takes the rows, so that a failure halfway leaves `live` as it was.
    stream = live.copy()
    stream.on_empty = "missing"
    with replacing(path) as draft:  # first, so that a bad path costs no work
        survey = Survey(stream, panel, target)
        scores, classify = survey.scores, panel.task is Task.CLASSIFICATION
        thresholds = getattr(live.method_, "thresholds_", None)
        gaps = agreement.measure(survey)
        page = templates.get_template("page.html").render(
            title=title or "consensa report",
            about=about(live.model),
            choice=live.model.method.choice_,
            survey=survey,
            classify=classify,
            verdict=words.judge(survey, self_correct=live.model.options.self_correct),
            members=tables.member_lines(survey),
            course=survey.course,
            estimate_chart=charts.estimates_over_rows(survey),
            bars=live.model.bars,
            promise=live.model.options.max_error_rate,
            acceptance_chart=live.model.bars and charts.acceptance(survey),
            episodes=survey.episodes.longest(),
            agreement=gaps,
            heat_map=gaps and charts.heat_map(gaps, classify=classify),
            gated=thresholds is not None,
            confidences=tables.confidence_lines(survey, thresholds),
            scores=scores and tables.score_lines(survey, scores),
            loss_chart=scores and charts.loss_over_rows(survey, scores),
            tradeoff=tradeoff.chart(live.model),
            calibration=scores and charts.calibration(survey),
        )
        draft.write_text(page, encoding="utf-8")
    live.adopt(stream)
    return Path(path)


def summary_html(model: Model) -> str:
    """The method and the members' weights, as a fragment for a notebook."""
    weights = zip(model.members, model.method.weights_.tolist(), strict=True)
    return templates.get_template("summary.html").render(
        about=about(model),
        choice=model.method.choice_,
        weights=sorted(weights, key=lambda pair: -pair[1]),
        shown=SUMMARY_LINES,
    )


def about(model: Model) -> str:
    members = words.plural(len(model.members), "member")
    mode = f"self-correction {_MODES[model.options.self_correct]}"
    if model.schema.open_ended:
        return f"{members} · open-ended answers · {mode}"
    facts = (
        members,
        "numbers" if model.classes is None else words.plural(len(model.classes), "class"),
        f"method {model.method.name}",
        *([f"loss {model.options.objective.name}"] if model.task is Task.REGRESSION else []),
        mode,
    )
    return " · ".join(facts)
