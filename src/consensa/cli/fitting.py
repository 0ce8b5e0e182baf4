"""The commands that fit a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from consensa import engine, methods, saving
from consensa._utils.atomic import replacing
from consensa.cli import batches
from consensa.cli.summary import Summary
from consensa.cli.terminal import progress
from consensa.engine.model import Model
from consensa.errors import InputError
from consensa.files import writing
from consensa.files.layout import Files
from consensa.files.options import Options
from consensa.files.source import FORMATS, format_of
from consensa.live import Live
from consensa.panel import Task


def fit(
    arguments: Sequence[str], output: Path, options: Options, method: str, self_correct: bool
) -> Summary:
    summary, files = Summary(), Files(arguments, _for_method(options, method))
    writing.refuse_overwrite(output, files.paths)
    if output.suffix.lower() in FORMATS:
        raise InputError(f"fit writes a model, not a table: try -o {output.stem}.consensa")
    with progress("Fitting"):
        model = _model(batches.unfitted(files, summary), method, self_correct)
        saving.write(output, model)
    # No rows have been watched yet, so health is news only if the fit found a corrupt member.
    live = Live(model)
    summary.describe(live, health=any(each.status != "healthy" for each in live.health().values()))
    summary.wrote(model=output)
    return summary


def combine(
    arguments: Sequence[str], output: Path, options: Options, method: str, self_correct: bool
) -> Summary:
    summary, files = Summary(), Files(arguments, _for_method(options, method))
    writing.refuse_overwrite(output, files.paths)
    format_of(output)
    with progress("Combining"), replacing(output) as draft:
        batch = batches.unfitted(files, summary)
        live = Live(_model(batch, method, self_correct), on_change=summary.on_change)
        live.on_empty = "missing"
        writing.write(iter([batches.blended(batch, live, summary)]), draft, output)
    summary.describe(live)
    summary.wrote(output=output)
    return summary


def _for_method(options: Options, method: str) -> Options:
    """Refuse a method before any file is read. One that is only for classes settles the task."""
    if method not in methods.NAMES:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(methods.NAMES)}")
    if methods.NAMES[method].needs_labels and not (options.target or options.labels):
        raise InputError(f"method {method!r} needs labels: pass --target COLUMN or --labels FILE")
    if options.task or methods.NAMES[method].takes_numbers:
        return options
    return replace(options, task="classification")


def _model(batch: batches.Batch, method: str, self_correct: bool) -> Model:
    with batches.located(batch):
        task = Task.REGRESSION if batch.classes is None else Task.CLASSIFICATION
        options = engine.Options(method, self_correct)
        return engine.fit(task, options, batch.predictions, batch.truth)
