"""What each command takes. The work is imported on use, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from consensa.cli import parameters
from consensa.cli.forecast import forecast
from consensa.cli.parameters import (
    AnyState,
    Inputs,
    Json,
    Members,
    ModelPath,
    Output,
    State,
    option,
)
from consensa.cli.serve import Port, serve
from consensa.cli.settings import Columns, Settings
from consensa.files.options import Options

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_SETTLED_BY_MODEL = ("members", "task", "key", "group")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"consensa {version('consensa')}")
        raise typer.Exit


@app.callback()
def consensa(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Combine several models' predictions, and stay right when one of them breaks."""


@app.command()
def demo(
    output: Output = Path("consensa-demo.html"),
    served: Annotated[
        bool, typer.Option("--serve", help="Run it as a service, with simulated traffic.")
    ] = False,
    port: Port = 8000,
) -> None:
    """Fit on real data, break a member, and watch it recover."""
    if served:
        from consensa.cli import serve_demo

        return serve_demo.run(port)
    from rich.console import Console

    from consensa.cli.demo import run

    run(output, Console())


@app.command()
@parameters.reading("group")
@parameters.fitting("costs")
@parameters.writing()
def combine(
    files: Inputs,
    output: Output,
    options: Options,
    settings: Settings,
    columns: Columns,
    json: Json = False,
) -> None:
    """Fit and predict in one step. Needs no labels."""
    from consensa.cli import fitting

    fitting.combine(files, output, options, settings, columns).show(json)


@app.command()
@parameters.reading("group")
@parameters.fitting()
def fit(
    files: Inputs, output: Output, options: Options, settings: Settings, json: Json = False
) -> None:
    """Fit a blend, with or without labels, and save it."""
    from consensa.cli import fitting

    fitting.fit(files, output, options, settings).show(json)


@app.command()
@parameters.reading(*_SETTLED_BY_MODEL)
@parameters.writing()
def predict(
    model: ModelPath,
    files: Inputs,
    output: Output,
    options: Options,
    columns: Columns,
    state: AnyState = None,
    json: Json = False,
) -> None:
    """Blend new predictions with a saved model.

    With true values it also gives the score and, with --state, learns from them afterwards.
    """
    from consensa.cli import predicting

    predicting.predict(model, files, output, options, columns, state).show(json)


@app.command()
@parameters.reading("weight")
@parameters.fitting("method", "self_correct", "warn_only", "trusted", "threshold", "max_error_rate")
def compare(
    files: Inputs,
    options: Options,
    settings: Settings,
    metric: Annotated[str | None, option("--metric", "NAME", "What to score by.")] = None,
    methods: Annotated[str | None, option("--methods", "NAME,...", "Only these methods.")] = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="Folds in a repeat.")] = 5,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Reshuffled repeats.")] = 3,
    forward: Annotated[
        bool, typer.Option("--forward", help="Rows are in time order: fit only on earlier ones.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the shuffling.")] = 0,
    json: Json = False,
) -> None:
    """Score every member and method by cross-validation."""
    from consensa.cli import reviewing

    plan = {"metric": metric, "cv": folds, "repeats": repeats, "forward": forward}
    reviewing.compare(files, options, settings, methods, random_state=seed, **plan).show(json)


@app.command()
@parameters.reading(*_SETTLED_BY_MODEL, "weight")
def report(
    model: ModelPath,
    files: Inputs,
    output: Output,
    options: Options,
    state: Annotated[
        Path | None, option("--state", "FILE", "Start from this state; it is not changed.")
    ] = None,
    json: Json = False,
) -> None:
    """Write an HTML page on how a model does on these files."""
    from consensa.cli import reviewing

    reviewing.report(model, files, output, options, state).show(json)


@app.command()
@parameters.reading(*_SETTLED_BY_MODEL)
def learn(
    model: ModelPath, files: Inputs, state: State, options: Options, json: Json = False
) -> None:
    """Learn from late labels, for rows already predicted."""
    from consensa.cli import predicting

    predicting.learn(model, files, options, state).show(json)


@app.command()
def health(model: ModelPath, state: State, json: Json = False) -> None:
    """Show the blend's status and performance, and each member's."""
    from consensa.cli import states

    states.health(model, state).show(json)


@app.command()
def retire(model: ModelPath, members: Members, state: State, json: Json = False) -> None:
    """Stop using a member in runs with this state file."""
    from consensa.cli import states

    states.change(model, state, members, "retire").show(json)


@app.command()
def reset(
    model: ModelPath,
    members: Members,
    state: State,
    retrained: Annotated[
        bool, typer.Option("--retrained", help="It is a new model: learn anew how it behaves.")
    ] = False,
    json: Json = False,
) -> None:
    """Judge a mended, retrained or retired member afresh."""
    from consensa.cli import states

    states.change(model, state, members, "reset", retrained=retrained).show(json)


@app.command()
def add(model: ModelPath, members: Members, state: State, json: Json = False) -> None:
    """Take in a new member, which earns its weight from labels."""
    from consensa.cli import states

    states.change(model, state, members, "add").show(json)


app.command()(serve)
app.command()(forecast)
