"""The commands that judge members and blends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from consensa.cli import batches, fitting, states
from consensa.cli.settings import Settings
from consensa.cli.summary import Summary
from consensa.cli.terminal import progress
from consensa.errors import InputError
from consensa.files import writing
from consensa.files.layout import Files
from consensa.files.options import ANSWERS, Options, listed


def compare(
    arguments: Sequence[str], options: Options, settings: Settings, methods: str | None, **plan: Any
) -> Summary:
    if options.task == ANSWERS:
        raise InputError(
            "compare has only one method for --task answers; fit shows its gain over the vote on "
            "held-out rows, and each member's error"
        )
    if not options.target and not options.labels:
        raise InputError("compare needs labels: pass --target COLUMN or --labels FILE")
    summary = Summary()
    with progress("Comparing") as advance:
        batch = batches.unfitted(Files(arguments, fitting.with_task(options, settings)), summary)
        group = batch.table.group
        if settings.costs:  # first, so that a mistake in them costs no time
            fitting.fitted_model(batch, settings, summary)
        from consensa import evaluation

        with batches.located(batch), batches.noting_strays(summary):
            comparison = evaluation.compare(
                batch.predictions,
                batch.truth,
                task=batch.task,
                methods=listed(methods) or None,
                groups=None if group is None else group.filled(),
                progress=advance,
                **fitting.loss_of(settings),
                **plan,
            )
    classes = None if batch.classes is None else sorted(batch.classes.values)
    summary.facts = comparison.to_dict() | summary.facts | {"task": batch.task, "classes": classes}
    summary.body = repr(comparison).split("\n")
    return summary


def report(
    model: Path, arguments: Sequence[str], output: Path, options: Options, state: Path | None
) -> Summary:
    summary = Summary()
    live = states.resumed(model, state, summary)
    files = batches.files_for(live, arguments, options)
    writing.refuse_overwrite(output, [model, state, *files.paths])
    with progress("Reporting"):
        (batch,) = batches.fitted(files, live, summary, whole=True)
        from consensa.report import write

        with batches.located(batch):
            write(output, live, batch.panel(live), batch.truth, title=model.stem)
    summary.describe(live)
    summary.count_left_out(live)
    summary.wrote(report=output)
    return summary
