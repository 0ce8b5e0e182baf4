"""The work of `consensa forecast`, and what it prints."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from consensa._utils.text import printable
from consensa.cli import forecast_hubs, results, terminal
from consensa.cli.fitting import loss_of
from consensa.cli.forecast_files import Reader
from consensa.cli.forecast_request import Request
from consensa.cli.settings import Columns, Settings
from consensa.errors import InputError
from consensa.files import names, paths, writing
from consensa.files.options import Options, listed
from consensa.forecast import BlendForecaster, backtest, fitting, scores, times
from consensa.forecast.actuals import Actuals
from consensa.forecast.history import History
from consensa.forecast.results import predict
from consensa.panel.columns import is_missing

MOST_LISTED = 12  # A list of more healthy members would bury those that are not.
_FLAGS = {
    "id_col": "--id",
    "time_col": "--time",
    "cutoff_col": "--cutoff",
    "target_col": "--target",
    "pass the actuals": "pass --actuals",
}


@dataclass
class Summary:
    """`facts` are the keys of --json, and `lines` say the same in words."""

    facts: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def show(self, as_json: bool) -> None:
        print(json.dumps(self.facts) if as_json else "\n".join(map(printable, self.lines)))

    def wrote(self, name: str, path: Path, what: str = "") -> None:
        self.facts[name] = str(path)
        self.lines.append(f"Wrote {what}{path}")


def run(request: Request, options: Options, settings: Settings) -> Summary:
    if not (request.output or request.backtest or request.forecasts or request.report):
        raise InputError("say what to do: pass -o FILE, --backtest or --report FILE")
    levels = results.levels(Columns(request.level)) or None
    found, submitted = forecast_hubs.find(request.files)
    taken = [*(path for _, path in found), request.actuals]
    for output in filter(None, (request.output, request.forecasts)):
        writing.check_output(output, taken)
        taken.append(output)
    if request.report:
        writing.refuse_overwrite(request.report, taken)
    blend = _forecaster(request, options, settings)
    files = forecast_hubs.Submissions(submitted)
    reader = Reader(blend.columns(), options, request.date_format, files)
    try:
        with terminal.progress("Reading"):
            history, now = _read(blend, reader, found, request.actuals)
        summary = _describe(history, reader)
        if request.backtest or request.forecasts or request.report:
            _backtest(history, levels, request, summary)
        if request.output:
            _blend(blend, history, now, levels, request, reader, summary)
    except InputError as error:
        raise InputError(_with_flags(str(error))) from error
    return summary


def _with_flags(message: str) -> str:
    return re.sub("|".join(_FLAGS), lambda name: _FLAGS[name[0]], message)


def _read(
    blend: BlendForecaster, reader: Reader, found: forecast_hubs.Found, actuals: Path | None
) -> tuple[History, pl.DataFrame | None]:
    truths = reader.actuals(actuals) if actuals else None
    if truths is not None:
        Actuals(truths, blend.columns())  # A fault in them is found before a whole hub is read.
    reader.read(found)
    while True:
        past, now = reader.forecasts()
        if reader.options.members and not reader.members:
            raise InputError(f"--members {reader.options.members} matches no member")
        blend.members = sorted(reader.members) or None
        if truths is not None:
            spelt = names.finder(truths.columns)
            truths = truths.rename({own: name for name in past.columns if (own := spelt(name))})
        try:
            return blend.read(past, truths), now
        except InputError as error:
            reader.files.skip_row(error, blend.read)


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


def _describe(history: History, reader: Reader) -> Summary:
    forecasts = history.table.forecasts
    counts = {
        "series": len(forecasts.keys),
        "members": len(forecasts.members),
        "origins": len(history.origins.cutoffs),
        "forecasts": len(forecasts),
        "truths": int(np.count_nonzero(~np.isnan(forecasts.truth))),
    }
    skipped, files = dict(history.table.skipped), reader.files.skipped
    notes = [*map(_with_flags, history.notes)]
    lines = [*notes, ", ".join(f"{name} {count:,}" for name, count in counts.items()).capitalize()]
    lines += [f"Skipped {path}: {_with_flags(reason)}" for path, reason in files.items()]
    lines += [f"Not used as given: {what}: {count:,}" for what, count in skipped.items()]
    lines += [f"Left out column {name!r}, which holds no numbers" for name in reader.left_out]
    left_out = [*reader.left_out, *forecasts.unrelated]
    facts = {"skipped": skipped, "skipped_files": files, "left_out": left_out}
    return Summary({"notes": notes} | counts | facts, lines)


def _backtest(history: History, levels: Any, request: Request, summary: Summary) -> None:
    if request.backtest or request.forecasts:
        history.require_truths()
    with terminal.progress("Backtesting") as show:
        tested = backtest.run(history, levels, show)
    if request.backtest:
        lines = scores.score(tested, request.name)
        summary.facts["scores"] = [
            {name: None if is_missing(value) else value for name, value in line.items()}
            for line in lines
        ]
        cells = [[_cell(name, value) for name, value in line.items()] for line in lines]
        align = "<<" + ">" * (len(lines[0]) - 2)
        summary.lines += ["", *terminal.columns([list(lines[0]), *cells], align), ""]
    if request.forecasts:
        frame = tested.frame(history.table, request.name)
        writing.write([frame], request.forecasts, history.table.key_columns)
        summary.wrote("backtest_forecasts", request.forecasts, f"{len(frame):,} rows to ")
    if request.report:
        from consensa.report import forecast

        forecast.write(request.report, history, tested, request.name)
        summary.wrote("report", request.report)


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else value
    if is_missing(value):
        return "-"
    if name.startswith("coverage"):
        return f"{value:.1%}"
    if name.startswith("relative"):
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _blend(
    blend: BlendForecaster,
    history: History,
    now: pl.DataFrame | None,
    levels: Any,
    request: Request,
    reader: Reader,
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
    is_parquet = paths.ending(request.output) in (".parquet", ".pq")
    frame = reader.typed(result.frame) if is_parquet else result.frame
    guarded = writing.write([frame], request.output, table.key_columns)

    first = times.spell(table.forecasts.time.min(), model.calendar.dated)
    shares = model.shares(result.blended).mean(0)
    members: list[dict[str, Any]] = [
        {"member": name, "share": float(share), "status": health.status, "reason": health.reason}
        for share, (name, health) in zip(shares, result.health.items(), strict=True)
    ]
    members.sort(key=lambda member: -member["share"])
    summary.facts |= {
        "first_time": first,
        "rows": len(frame),
        "series_written": len(table.forecasts.keys),
        "unanswered": result.unanswered,
        "choice": str(model.choice),
        "health": members,
    }
    rows = [
        [member["member"], f"{member['share']:.1%}", member["status"], member["reason"]]
        for rank, member in enumerate(members)
        if rank < MOST_LISTED or member["reason"]
    ]
    summary.lines += [f"The fit for the forecasts from {first} on: {model.choice}.", ""]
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
    series = f"{len(table.forecasts.keys):,} of {len(history.table.forecasts.keys):,} series"
    series = series if now is None else f"{len(table.forecasts.keys):,} series"
    summary.wrote("output", request.output, f"{len(frame):,} rows for {series} to ")
