"""The commands that fit a model."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from consensa import engine, methods, performance, saving
from consensa.cli import batches, results
from consensa.cli.settings import Columns, Settings
from consensa.cli.summary import Summary
from consensa.cli.terminal import progress
from consensa.engine.fitting import fit_with_examples
from consensa.engine.model import Model
from consensa.errors import InputError
from consensa.files import names, paths, replies, writing
from consensa.files.layout import Files
from consensa.files.options import ANSWERS, Options, listed
from consensa.live import Live
from consensa.losses import Loss
from consensa.methods.candidates import Candidates
from consensa.panel import Task


def fit(arguments: Sequence[str], output: Path, options: Options, settings: Settings) -> Summary:
    summary = Summary()
    files = Files(arguments, with_task(options, settings))
    writing.refuse_overwrite(output, files.paths)
    if paths.ending(output):
        raise InputError(f"fit writes a model, not a table: try -o {paths.stem(output)}.consensa")
    with progress("Fitting"):
        model = fitted_model(batches.unfitted(files, summary), settings, summary)
        saving.write(output, model)
    # No rows have been watched yet, so health is news only if the fit found a corrupt member.
    live = Live(model)
    summary.describe(live, health=any(each.status != "healthy" for each in live.health().values()))
    summary.wrote(model=output)
    return summary


def combine(
    arguments: Sequence[str], output: Path, options: Options, settings: Settings, columns: Columns
) -> Summary:
    summary = Summary()
    options = with_task(options, settings)
    if results.levels(columns):
        if not options.target and not options.labels:
            raise InputError("--level needs labels: pass --target COLUMN or --labels FILE")
        options = _for_numbers(options, "--level is")
    files = Files(arguments, options)
    writing.check_output(output, files.paths)
    with progress("Combining"):
        batch = batches.unfitted(files, summary)
        live = Live(fitted_model(batch, settings, summary), on_change=summary.on_change)
        live.on_empty, live.on_status = "missing", summary.on_status
        results.write([batch], live, output, columns, summary)
    summary.describe(live)
    summary.count_left_out(live)
    summary.wrote(output=output)
    return summary


def with_task(options: Options, settings: Settings) -> Options:
    """Refuse bad settings before any file is read. Those that fit only one task settle it."""
    method = methods.NAMES.get(settings.method)
    if method is None:
        raise InputError(
            f"there is no method {settings.method!r}; choose from {', '.join(methods.NAMES)}"
        )
    if method.needs_labels and not (options.target or options.labels):
        raise InputError(
            f"method {settings.method!r} needs labels: pass --target COLUMN or --labels FILE"
        )
    if settings.threshold is not None or settings.max_error_rate is not None:
        options = _for_decisions(options, settings)
    if settings.warn_only and not settings.self_correct:
        raise InputError("--warn-only watches the members and --no-self-correct does not; pass one")
    if options.task == ANSWERS:
        return _for_answers(options, settings)
    if replies.key_of(options.key) is not None:
        if options.task == Task.REGRESSION or loss_of(settings):
            raise InputError("--key reads replies as classes; it cannot be used to blend numbers")
        return replace(options, task=options.task or Task.CLASSIFICATION)
    if loss_of(settings):
        return _for_numbers(options, "--loss and --quantile are")
    if options.task or method.takes_numbers:
        return options
    return replace(options, task=Task.CLASSIFICATION)


def _for_answers(options: Options, settings: Settings) -> Options:
    replies.key_of(options.key)
    if settings.method != "auto" or settings.threshold is not None or loss_of(settings):
        raise InputError("--task answers takes no --method, --threshold, --loss or --quantile")
    return options


def _for_decisions(options: Options, settings: Settings) -> Options:
    threshold = _threshold(settings.threshold)
    flag = "--max-error-rate" if threshold is None else f"--threshold {threshold}"
    asked = engine.Options(threshold=threshold, max_error_rate=settings.max_error_rate)
    asked.check(Task.CLASSIFICATION, labelled=True)
    if not isinstance(threshold, float) and not (options.target or options.labels):
        raise InputError(f"{flag} needs labels: pass --target COLUMN or --labels FILE")
    if options.task == Task.REGRESSION:
        raise InputError(f"{flag} is for classification, not for numbers")
    return replace(options, task=options.task or Task.CLASSIFICATION)


def _for_numbers(options: Options, subject: str) -> Options:
    if options.task in (Task.CLASSIFICATION, ANSWERS):
        raise InputError(f"{subject} for numbers, not for {options.task}")
    return replace(options, task=Task.REGRESSION)


def loss_of(settings: Settings) -> dict[str, Any]:
    """The library's `loss` and `quantile`, if either was given."""
    if settings.loss is None and settings.quantile is None:
        return {}
    if settings.loss == "quantile" and settings.quantile is None:
        raise InputError("--loss quantile needs --quantile, such as --quantile 0.9")
    loss = Loss(settings.loss or "quantile", settings.quantile)
    return {"loss": loss.name, "quantile": loss.quantile}


def fitted_model(batch: batches.Batch, settings: Settings, summary: Summary) -> Model:
    trusted = [names.find(name, batch.predictions) or name for name in listed(settings.trusted)]
    options = engine.Options(
        Candidates() if batch.open_ended else settings.method,
        key=batch.key if batch.open_ended else None,
        self_correct="warn" if settings.warn_only else settings.self_correct,
        trusted=trusted or None,
        costs=_costs(settings.costs, batch.predictions),
        threshold=_threshold(settings.threshold),
        max_error_rate=settings.max_error_rate,
        **loss_of(settings),
    )
    with batches.located(batch), batches.noting_strays(summary):
        model, examples = fit_with_examples(
            batch.task, options, batch.predictions, batch.truth, batch.weight
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No row can be answered")  # The summary says so.
        performance.fit(model, examples)
    if batch.key is not options.key:  # only now, since a batch of classes holds keys already
        model.schema = model.schema.with_key(batch.key)
        model.options = replace(model.options, key=batch.key)
    if options.costs is not None:
        from consensa import planning

        model.plans = planning.fit(model, examples)
        summary.facts["tradeoff"] = model.plans.table().to_dicts()
    return model


def _threshold(option: str | None) -> float | str | None:
    """A number, or else a metric's name, which the fit checks."""
    try:
        return None if option is None else float(option)
    except ValueError:
        return option


def _costs(option: str | None, members: Collection[str]) -> dict[str, float] | None:
    costs = {}
    for item in listed(option):
        name, _, price = item.rpartition("=")
        try:
            cost = float(price)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--costs takes NAME=PRICE,..., such as local=0,api=0.5, not {item!r}")
        costs[names.find(name, members) or name] = cost
    return costs or None
