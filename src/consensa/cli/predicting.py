"""The commands that run a saved model over files, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from consensa._utils.atomic import replacing
from consensa.cli import batches, states
from consensa.cli.summary import Summary
from consensa.cli.terminal import progress
from consensa.errors import InputError
from consensa.files import writing
from consensa.files.layout import Files
from consensa.files.options import Options
from consensa.files.source import format_of
from consensa.live import Live


def predict(
    model: Path, arguments: Sequence[str], output: Path, options: Options, state: Path | None
) -> Summary:
    """The output lands before the state, so a run that is killed between them can be repeated."""
    summary = Summary()
    format_of(output)
    stream = (
        states.updating(model, state, summary)
        if state
        else nullcontext(states.resumed(model, None, summary))
    )
    with stream as live:
        files = Files(arguments, options, live.members_)
        writing.refuse_overwrite(output, [model, state, *files.paths])
        with replacing(output) as draft:
            writing.write(_frames(files, live, summary), draft, output)
            # A second pass, so that no label can reach a prediction of the same run.
            if state and summary.facts.get("labelled"):
                _learn(files, live, Summary())
                summary.note("Learnt from the labels after predicting")
    summary.describe(live)
    summary.wrote(output=output, state=state)
    return summary


def learn(model: Path, arguments: Sequence[str], options: Options, state: Path) -> Summary:
    if not options.target and not options.labels:
        raise InputError("learn needs labels: pass --target COLUMN or --labels FILE")
    summary = Summary()
    with states.updating(model, state, summary) as live:
        _learn(Files(arguments, options, live.members_), live, summary)
    summary.describe(live)
    summary.wrote(state=state)
    return summary


def _frames(files: Files, live: Live, summary: Summary) -> Iterator[pl.DataFrame]:
    losses, scored, total = 0.0, 0, files.count()
    with progress("Predicting") as advance:
        for batch in batches.fitted(files, live, summary):
            frame = batches.blended(batch, live, summary)
            if batch.truth is not None:
                loss = _loss(frame["prediction"], batch.truth, live.classes_ is not None)
                losses, scored = losses + float(loss.sum()), scored + len(loss)
            advance(summary.facts["rows"], total)
            yield frame
    if scored:
        mean = losses / scored
        summary.facts["score"] = {"rmse": mean**0.5} if live.classes_ is None else {"error": mean}


def _loss(predicted: pl.Series, truth: pl.Series, classify: bool) -> pl.Series:
    if classify:
        return (predicted != truth).drop_nulls()
    loss = (predicted - truth) ** 2
    return loss.filter(loss.is_finite())


def _learn(files: Files, live: Live, summary: Summary) -> None:
    total = files.count()
    with progress("Learning") as advance:
        for batch in batches.fitted(files, live, summary):
            with batches.located(batch):
                live.learn(batch.predictions, batch.truth)
            advance(summary.facts["rows"], total)
