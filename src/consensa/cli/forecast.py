"""What `consensa forecast` takes. The work is imported on use, so that --help is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from consensa.cli import parameters
from consensa.cli.forecast_request import Request
from consensa.cli.parameters import Json, Levels, option
from consensa.cli.settings import Settings
from consensa.files.options import Options


@parameters.reading("labels", "id", "long", "task", "group", "weight", "confidence")
@parameters.fitting("method", "costs")
def forecast(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Tables of forecasts, or a hub's model-output folder."),
    ],
    *,
    actuals: Annotated[
        Path | None, option("--actuals", "FILE", "The truths, if they are in a table of their own.")
    ] = None,
    output: Annotated[
        Path | None, option("--output", "FILE", "Where to write the latest origin's blend.", "-o")
    ] = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Score the blend and the members on a rolling origin.")
    ] = False,
    forecasts: Annotated[
        Path | None, option("--forecasts", "FILE", "Write the backtest's forecasts and truths.")
    ] = None,
    report: Annotated[
        Path | None, option("--report", "FILE", "Write an HTML page on the backtest.")
    ] = None,
    level: Levels = None,
    origin: Annotated[
        str | None, option("--origin", "TIME", "Blend this origin in place of the latest.")
    ] = None,
    id: Annotated[
        str | None, option("--id", "COLUMN,...", "What names a series. Default: unique_id.")
    ] = None,
    time: Annotated[
        str | None, option("--time", "COLUMN", "What is forecast. Default: ds or target_end_date.")
    ] = None,
    cutoff: Annotated[
        str | None, option("--cutoff", "COLUMN", "The origin. Default: cutoff or reference_date.")
    ] = None,
    date_format: Annotated[
        str | None, option("--date-format", "FORMAT", "Of dates not year first, such as %d/%m/%Y.")
    ] = None,
    name: Annotated[str, option("--name", "NAME", "What to call the blend.")] = "consensa",
    options: Options,
    settings: Settings,
    json: Json = False,
) -> None:
    """Blend forecasts of many series, with their quantiles."""
    from consensa.cli import forecast_run

    request = Request(
        files,
        actuals,
        output,
        backtest,
        forecasts,
        report,
        level,
        origin,
        id,
        time,
        cutoff,
        date_format,
        name,
    )
    forecast_run.run(request, options, settings).show(json)
