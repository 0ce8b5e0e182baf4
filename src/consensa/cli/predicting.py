"""The commands that run a saved model over files, a batch at a time."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from consensa.cli import batches, results, states
from consensa.cli.settings import Columns
from consensa.cli.summary import Summary
from consensa.cli.terminal import progress
from consensa.errors import InputError
from consensa.files import writing
from consensa.files.layout import Files
from consensa.files.options import Options
from consensa.live import Live
from consensa.panel import answers


def predict(
    model: Path,
    arguments: Sequence[str],
    output: Path,
    options: Options,
    columns: Columns,
    state: Path | None,
) -> Summary:
    """The output lands before the state, so a run that is killed between them can be repeated."""
    summary = Summary()
    stream = (
        states.updating(model, state, summary)
        if state
        else nullcontext(states.resumed(model, None, summary))
    )
    with stream as live:
        files = batches.files_for(live, arguments, options)
        writing.check_output(output, [model, state, *files.paths])

        def rows() -> Generator[batches.Batch, None, None]:
            yield from _with_progress("Predicting", files, live, summary, learning=bool(state))
            # A second pass, so that no label can reach a prediction of the same run. It comes
            # before the output lands, so that a bad label leaves every file as it was.
            if state and summary.facts.get("labelled"):
                _learn(files, live, Summary())
                summary.note("Learnt from the labels after predicting")

        with closing(rows()) as each:  # which takes the progress bar down before an error shows
            results.write(each, live, output, columns, summary)
    summary.describe(live)
    summary.count_left_out(live)
    summary.wrote(output=output, state=state)
    return summary


def learn(model: Path, arguments: Sequence[str], options: Options, state: Path) -> Summary:
    if not options.target and not options.labels:
        raise InputError("learn needs labels: pass --target COLUMN or --labels FILE")
    summary = Summary()
    with states.updating(model, state, summary) as live:
        _learn(batches.files_for(live, arguments, options), live, summary)
    summary.describe(live)
    summary.wrote(state=state)
    return summary


def _learn(files: Files, live: Live, summary: Summary) -> None:
    for batch in _with_progress("Learning", files, live, summary, learning=True):
        with batches.located(batch):
            panel = batch.panel(live)
            live.learn(panel, batch.truth, batch.weight)
        for _, _, invalid in answers.screened(panel):
            summary.invalid.update(live.members_[k] for k in (invalid.who if invalid else ()))


def _with_progress(
    label: str, files: Files, live: Live, summary: Summary, learning: bool
) -> Iterator[batches.Batch]:
    total = files.count()
    with progress(label) as advance:
        for batch in batches.fitted(files, live, summary, learning=learning):
            yield batch
            advance(summary.facts["rows"], total)
