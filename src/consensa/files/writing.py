"""Writing a stream of batches as one table."""

import gzip
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from consensa._utils.atomic import is_stream, replacing
from consensa.errors import InputError
from consensa.files import ids, paths
from consensa.files.paths import Format

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
# Without brackets, bars or quotes nothing can be called. One random base64 id in 64 starts so.
_PLAIN_TOKEN = r"^[+\-@][\w.\-]*$"
# This is gzip's own default. Python's, 9, is several times slower.
_GZIP_LEVEL = 6


def refuse_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder; give the name of a file to write")
    for path in filter(None, inputs):
        linked = output.exists() and path.exists() and os.path.samefile(output, path)
        if linked or output.resolve() == path.resolve():
            raise InputError(f"{output} is also an input; write to another file")
        if paths.is_table(path) and path.resolve() in output.resolve().parents:
            raise InputError(f"{output} would be a part of {path}; write to another folder")


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a table that could not be written, before any work is done for it."""
    refuse_overwrite(output, inputs)
    _format(output)
    if not output.absolute().parent.is_dir():
        raise InputError(f"{output}: there is no such folder")


def write(batches: Iterable[pl.DataFrame], output: Path, id_columns: Collection[str] = ()) -> int:
    """Write in the format that the name asks for. Gives how many cells got an apostrophe."""
    with replacing(output) as draft:
        batches = iter(batches)
        first = next(batches)
        alike = (batch.cast(first.schema) for batch in chain([first], batches))
        if _format(output) is Format.PARQUET:
            _write_parquet(alike, first.schema, draft)
            return 0
        return _write_text(map(_without_bytes, alike), draft, output, id_columns)


def apostrophes(count: int) -> str:
    """What to tell the user about the count that `write` gave."""
    return f"Cells that got an apostrophe, so that a spreadsheet does not run them: {count:,}"


def _format(output: Path) -> Format:
    if is_stream(output) and not paths.ending(output):  # such as /dev/null
        return Format.CSV
    if not paths.ending(output) or paths.format_of(output) in (Format.EXCEL, Format.ARROW):
        raise InputError(
            f"{output}: the name must end in .csv, .tsv, .jsonl (each also with .gz) or .parquet"
        )
    return paths.format_of(output)


def _write_text(
    batches: Iterator[pl.DataFrame], draft: Path, output: Path, id_columns: Collection[str]
) -> int:
    changed = 0
    with ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if paths.is_compressed(output):
            file = stack.enter_context(gzip.GzipFile(output.name, "wb", _GZIP_LEVEL, file, mtime=0))
        for number, batch in enumerate(batches):
            if _format(output) is Format.JSON_LINES:
                batch.write_ndjson(file)
                continue
            batch, cells = _defused(batch, id_columns)
            changed += cells
            if number == 0:
                header, cells = _defused(pl.DataFrame({"name": batch.columns}), ())
                batch.columns = header.to_series().to_list()
                changed += cells
            batch.write_csv(
                file,
                include_header=number == 0,
                separator="\t" if paths.ending(output).startswith(".tsv") else ",",
                # Readers skip a blank line, which would shift every row after it.
                null_value='""' if batch.width == 1 else "",
            )
    return changed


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


def _without_bytes(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.with_columns(map(ids.bytes_as_text, batch.select(pl.col(pl.Binary))))


def _defused(batch: pl.DataFrame, id_columns: Collection[str]) -> tuple[pl.DataFrame, int]:
    """An apostrophe before text that a spreadsheet would run as a formula, and how many."""
    changed = 0
    batch = batch.clone()
    for text in batch.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)):
        harmless = f"{_NUMBER}|{_PLAIN_TOKEN}" if text.name in id_columns else _NUMBER
        places = text.str.contains(_FORMULA).arg_true()
        places = places.filter(~text.gather(places).str.contains(harmless))
        if len(places):
            batch = batch.with_columns(text.scatter(places, "'" + text.gather(places)))
            changed += len(places)
    return batch, changed
