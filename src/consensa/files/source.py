"""One file, read whole or a batch at a time, with tidy column names and its values untouched."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import polars as pl

from consensa.errors import InputError
from consensa.files import names, notation, readers
from consensa.files.dialect import Dialect, sniff
from consensa.files.readers import LINE

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_SAMPLE_CELLS = 200_000


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name must end in .csv, .tsv, .parquet or .jsonl")
    return FORMATS[path.suffix.lower()]


class Source:
    """A table in a file. CSV cells stay text until it is known what each column is for."""

    def __init__(self, path: Path, decimal: str | None = None, keyed: bool = False) -> None:
        path.stat()  # so that a missing file is called missing, whatever its name
        self.path, self.format = path, format_of(path)
        self._decimal, self._keyed = decimal, keyed
        with self._explained():
            self._dialect = sniff(path) if self.format == "csv" else None

    def at(self, line: int) -> str:
        return f"{self.path}, {'row' if self.format == 'parquet' else 'line'} {line}"

    def read(self) -> pl.DataFrame:
        return pl.concat(self.batches(), how="diagonal_relaxed", rechunk=True)

    def batches(self) -> Iterator[pl.DataFrame]:
        last = None
        with self._explained():
            for batch in readers.ahead(self._frames()):
                if batch.height:
                    yield (last := batch)
        if last is None:
            raise InputError(f"{self.path} has no rows")
        if self._dialect:
            self._refuse_footer(last, self._dialect)

    def count(self) -> int | None:
        """The number of rows, where the file states it."""
        if self.format != "parquet":
            return None
        with self._explained():
            return readers.parquet_rows(self.path)

    @property
    def is_text(self) -> bool:
        """Whether the format has no types, so that every cell is text."""
        return self.format == "csv"

    @cached_property
    def notation(self) -> notation.Notation:
        if self._decimal or not self._dialect:
            return notation.Notation(notation.MARKS.get(self._decimal or ""))
        with self._explained():
            rows = _SAMPLE_CELLS // len(self._dialect.names) + 10
            head = next(self._frames()).head(rows).drop(LINE)
        values = [column for column in head if not names.bookkeeping(column.name)]
        return notation.detect(pl.concat(values or head.get_columns()), self._dialect.separator)

    def _frames(self) -> Iterator[pl.DataFrame]:
        if self._dialect:
            return map(self._without_empty_rows, readers.delimited(self._dialect))
        read = readers.parquet if self.format == "parquet" else readers.json_lines
        return map(_flattened, read(self.path))

    def _without_empty_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        assert self._dialect is not None
        empty = batch
        for name in batch.columns[1:]:
            empty = empty.filter(pl.col(name).str.strip_chars().fill_null("") == "")
            if empty.is_empty():
                return batch
        lines = empty[LINE]
        if not self._keyed and not any(map(names.bookkeeping, batch.columns)):
            # Position alone identifies a row here: dropping one would shift all that follow.
            lines = lines.filter(~lines.is_in(self._dialect.unfilled_rows))
        return batch.filter(~pl.col(LINE).is_in(lines.implode()))

    def _refuse_footer(self, batch: pl.DataFrame, dialect: Dialect) -> None:
        if batch[-1, -1] is None and dialect.ends_short():
            raise InputError(
                f"{self.at(batch[LINE][-1])}: the last line has too few cells; delete it if it is "
                "a note, or check that the file is complete"
            )
        totals = batch.to_series(1).str.contains(r"(?i)^\s*(grand )?(totals?|sum):?\s*$")
        if totals[-1] and totals.sum() == 1:
            raise InputError(f"{self.at(batch[LINE][-1])}: this is a row of totals; delete it")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a parser's complaint into one that names the file and, if it can, the line."""
        try:
            try:
                yield
            except pl.exceptions.PolarsError as error:
                fault = self._dialect.fault() if self._dialect else None
                reason = fault or f"cannot be read: {str(error).splitlines()[0]}"
                raise InputError(f"{self.path}: {reason}") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None
        except csv.Error as error:
            raise InputError(f"{self.path}: {error}; is a quotation mark left open?") from None


def _flattened(batch: pl.DataFrame) -> pl.DataFrame:
    """A member given as an object of class probabilities becomes `member__class` columns."""
    nested = [name for name, dtype in batch.schema.items() if dtype == pl.Struct]
    return batch.unnest(nested, separator="__") if nested else batch
