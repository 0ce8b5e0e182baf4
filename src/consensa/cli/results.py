"""The table of predictions that `combine` and `predict` write."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from consensa.cli.batches import Batch, located
from consensa.cli.settings import Columns
from consensa.cli.summary import Summary
from consensa.engine.intervals import check_level
from consensa.errors import InputError
from consensa.files import names, writing
from consensa.files.options import listed
from consensa.live import Live
from consensa.panel import Task


def write(
    batches: Iterable[Batch], live: Live, output: Path, columns: Columns, summary: Summary
) -> None:
    """Blend the batches, which advances the stream, and write the output whole or not at all."""
    id_columns: set[str] = set()

    def frames() -> Iterator[pl.DataFrame]:
        for batch in batches:
            id_columns.update(values.name for values in batch.table.ids)
            yield _rows(batch, live, columns, summary)

    if changed := writing.write(frames(), output, id_columns):
        summary.note(writing.apostrophes(changed))


def levels(columns: Columns) -> list[float]:
    try:
        percentages = [float(text.removesuffix("%")) for text in listed(columns.level)]
    except ValueError:
        raise InputError("--level takes percentages, such as --level 80,95") from None
    for percentage in percentages:
        check_level(percentage)
    return percentages


def _rows(batch: Batch, live: Live, columns: Columns, summary: Summary) -> pl.DataFrame:
    with located(batch):
        frame = _blended(batch, live, levels(columns))
    summary.count(unanswered=frame["prediction"].null_count())
    if batch.truth is not None:
        summary.score(frame["prediction"], batch.truth, live)
    if "accepted" in frame:
        summary.count_accepted(frame["accepted"], frame["prediction"], batch.truth, live)
    if columns.submission:
        frame = _submission(frame, columns.submission)
    for values in batch.table.ids:
        if values.name in frame:
            raise InputError(f"the id {values.name!r} has an output column's name; rename it")
    return pl.DataFrame([*batch.table.ids, *frame])


def _blended(batch: Batch, live: Live, levels: list[float]) -> pl.DataFrame:
    """`prediction`, any `accepted`, then the bounds, `proba__CLASS` or `confidence`. Nulls are no
    answer."""
    panel = batch.panel(live)
    if levels:
        numbers, bounds = live.predict_with_intervals(panel, levels)
        named = {"prediction": numbers}
        for level, (lower, upper) in zip(levels, bounds.swapaxes(1, 2), strict=True):
            named |= {f"prediction-lo-{level:g}": lower, f"prediction-hi-{level:g}": upper}
        return pl.DataFrame(named, nan_to_null=True)
    if batch.task is Task.REGRESSION:
        numbers = live.predict(panel)
        return pl.Series("prediction", numbers, nan_to_null=True).to_frame()
    answer = live.answer(panel)
    accepted = [] if live.model.bars is None else [pl.Series("accepted", answer.accepted)]
    if batch.open_ended:
        texts = pl.Series("prediction", answer.prediction.tolist(), pl.String)
        return pl.DataFrame(
            [texts, *accepted, pl.Series("confidence", answer.confidence, nan_to_null=True)]
        )
    output = np.asarray(answer.probabilities)
    classes = np.asarray(live.classes_).tolist()
    chances = pl.DataFrame(output, [f"proba__{name}" for name in classes], orient="row")
    likeliest = pl.Series(live.model.tilted(output).argmax(axis=1))
    unanswered = chances.to_series().is_nan()
    if unanswered.any():
        likeliest = likeliest.set(unanswered, None)
        chances = chances.fill_nan(None)
    return pl.DataFrame([pl.Series("prediction", classes).gather(likeliest), *accepted, *chances])


def _submission(frame: pl.DataFrame, option: str) -> pl.DataFrame:
    name, _, column = option.partition("=")
    found = names.find(column or "prediction", frame.columns)
    if found is None or not name:
        raise InputError(
            f"--submission takes NAME or NAME=COLUMN, with one of {names.some(frame.columns)}"
        )
    return frame[found].alias(name).to_frame()
