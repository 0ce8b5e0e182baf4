"""The work of `consensa forecast`, and what it prints."""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from consensa.cli import forecast_files, results, terminal
from consensa.cli.fitting import loss_of
from consensa.cli.forecast import Request
from consensa.cli.settings import Columns, Settings
from consensa.errors import InputError
from consensa.files import writing
from consensa.files.options import Options, listed
from consensa.forecast import BlendForecaster, backtest, fitting, scores, times
from consensa.forecast.history import History
from consensa.forecast.results import predict

MOST_LISTED = 12  # healthy members
_FLAGS = {
    "id_col": "--id",
    "time_col": "--time",
    "cutoff_col": "--cutoff",
    "target_col": "--target",
}


@dataclass
class Summary:
    """`facts` are the keys of --json, and `lines` say the same in words."""

    facts: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def show(self, as_json: bool) -> None:
        print(json.dumps(self.facts) if as_json else "\n".join(map(terminal.printable, self.lines)))

    def wrote(self, name: str, path: Path) -> None:
        self.facts[name] = str(path)
        self.lines.append(f"Wrote {path}")


def run(request: Request, options: Options, settings: Settings) -> Summary:
    if not (request.output or request.backtest or request.report):
        raise InputError("say what to do: pass -o FILE, --backtest or --report FILE")
    levels = results.levels(Columns(request.level)) or None
    found = forecast_files.find(request.files)
    inputs = [*(path for _, path in found), request.actuals]
    if request.output:
        writing.check_output(request.output, inputs)
    if request.report:
        writing.refuse_overwrite(request.report, [*inputs, request.output])
    blend = _forecaster(request, options, settings)
    reader = forecast_files.Reader(blend.columns(), options, request.date_format)
    with terminal.progress("Reading"):
        past, now = reader.forecasts(found)
        actuals = reader.actuals(request.actuals, past.columns) if request.actuals else None
    try:
        history = blend.read(past, actuals)
        summary = _describe(history, reader.left_out)
        if request.backtest or request.report:
            _backtest(history, levels, request, summary)
        if request.output:
            _blend(blend, history, now, levels, request, summary)
    except InputError as error:
        message = re.sub("|".join(_FLAGS), lambda name: _FLAGS[name[0]], str(error))
        raise InputError(message) from error
    return summary


def _forecaster(request: Request, options: Options, settings: Settings) -> BlendForecaster:
    named: dict[str, Any] = {
        "id_col": listed(request.id),
        "time_col": request.time,
        "cutoff_col": request.cutoff,
        "target_col": options.target,
    }
    return BlendForecaster(
        **{name: column for name, column in named.items() if column},
        name=request.name,
        self_correct="warn" if settings.warn_only else settings.self_correct,
        trusted=listed(settings.trusted) or None,
        **loss_of(settings),
    )


def _describe(history: History, left_out: list[str]) -> Summary:
    forecasts = history.table.forecasts
    counts = {
        "series": len(forecasts.keys),
        "members": len(forecasts.members),
        "origins": len(history.origins.cutoffs),
        "forecasts": len(forecasts),
        "truths": int(np.count_nonzero(~np.isnan(forecasts.truth))),
    }
    skipped = dict(history.table.skipped)
    lines = [", ".join(f"{name} {count:,}" for name, count in counts.items()).capitalize()]
    lines += [f"Not used as given: {what}: {count:,}" for what, count in skipped.items()]
    lines += [f"Left out column {name!r}, which holds no numbers" for name in left_out]
    return Summary(counts | {"skipped": skipped, "left_out": left_out}, lines)


def _backtest(history: History, levels: Any, request: Request, summary: Summary) -> None:
    with terminal.progress("Backtesting") as show:
        tested = backtest.run(history, levels, show)
    if request.backtest:
        lines = scores.score(tested, request.name)
        summary.facts["scores"] = [
            {name: None if _is_missing(value) else value for name, value in line.items()}
            for line in lines
        ]
        cells = [[_cell(name, value) for name, value in line.items()] for line in lines]
        align = "<<" + ">" * (len(lines[0]) - 2)
        summary.lines += ["", *terminal.columns([list(lines[0]), *cells], align), ""]
    if request.report:
        from consensa.report import forecast

        forecast.write(request.report, history, tested, request.name)
        summary.wrote("report", request.report)


def _is_missing(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else value
    if _is_missing(value):
        return "-"
    if name.startswith("coverage"):
        return f"{value:.1%}"
    if name.startswith("relative"):
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


def _blend(
    blend: BlendForecaster,
    history: History,
    now: pl.DataFrame | None,
    levels: Any,
    request: Request,
    summary: Summary,
) -> None:
    assert request.output is not None
    if request.origin is not None:
        model, table = history.at(request.origin)
    elif now is not None:
        model = fitting.fit(history.table.forecasts, history.options)
        table = blend.read_new(now, model)
    else:
        model, table = history.latest()
    result = predict(model, table, levels)
    guarded = writing.write([result.frame], request.output, table.key_columns)

    first = times.spell(table.forecasts.time.min(), model.dated)
    shares = model.shares(result.blended).mean(0)
    members: list[dict[str, Any]] = [
        {"member": name, "share": float(share), "status": health.status, "reason": health.reason}
        for share, (name, health) in zip(shares, result.health.items(), strict=True)
    ]
    members.sort(key=lambda member: -member["share"])
    summary.facts |= {
        "first_time": first,
        "rows": len(result.frame),
        "unanswered": result.unanswered,
        "choice": str(model.choice),
        "health": members,
    }
    rows = [
        [member["member"], f"{member['share']:.1%}", member["status"], member["reason"]]
        for rank, member in enumerate(members)
        if rank < MOST_LISTED or member["reason"]
    ]
    summary.lines += [f"For the forecasts from {first} on, the fit chose {model.choice}.", ""]
    summary.lines += terminal.columns([["member", "share", "status", ""], *rows], "<><<")
    summary.lines += [f"and {len(members) - len(rows):,} more"] if len(rows) < len(members) else []
    summary.lines.append("")
    cutoffs = table.forecasts.last_cutoffs()
    if older := int(np.count_nonzero(cutoffs < cutoffs.max())):
        summary.facts["older_series"] = older
        summary.lines.append(f"Series whose latest origin is older than the newest: {older:,}")
    if result.unanswered:
        summary.lines.append(f"Rows that no member answered, left empty: {result.unanswered:,}")
    if guarded:
        summary.lines.append(writing.apostrophes(guarded))
    summary.wrote("output", request.output)
