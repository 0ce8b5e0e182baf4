"""Writing a stream of batches as one table."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from consensa.errors import InputError
from consensa.files.source import format_of

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


def refuse_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder; give the name of a file to write")
    for path in filter(None, inputs):
        linked = output.exists() and path.exists() and os.path.samefile(output, path)
        if linked or output.resolve() == path.resolve():
            raise InputError(f"{output} is also an input; write to another file")


def write(batches: Iterator[pl.DataFrame], draft: Path, named: Path) -> None:
    """Write to `draft` in the format that the name `named` asks for."""
    first = next(batches)
    batches = (batch.cast(first.schema) for batch in chain([first], batches))
    form = format_of(named)
    if form == "parquet":
        _write_parquet(batches, first.schema, draft)
        return
    with draft.open("wb") as file:
        for number, batch in enumerate(batches):
            if form == "jsonl":
                batch.write_ndjson(file)
                continue
            _defused(batch).write_csv(
                file,
                include_header=number == 0,
                separator="\t" if named.suffix.lower() == ".tsv" else ",",
                # Readers skip a blank line, which would shift every row after it.
                null_value='""' if batch.width == 1 else "",
            )


def _write_parquet(batches: Iterator[pl.DataFrame], schema: pl.Schema, path: Path) -> None:
    """Polars pulls the batches, and compresses one while the next is being made."""
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap the error in one of its own.
        try:
            yield from batches
        except BaseException as error:
            failures.append(error)

    register_io_source(source, schema=schema).sink_parquet(path, compression="snappy")
    if failures:
        raise failures[0]


def _defused(batch: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum)
    header = pl.DataFrame({"name": batch.columns}).select(_as_text(pl.first())).to_series()
    batch = batch.with_columns(_as_text(text.cast(pl.String)).name.keep())
    return batch.rename(dict(zip(batch.columns, header, strict=True)))


def _as_text(cell: pl.Expr) -> pl.Expr:
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cell).otherwise(cell)
