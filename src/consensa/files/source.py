"""One file, read whole or a batch at a time, with tidy column names and its values untouched."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TextIO

import polars as pl

from consensa._utils.atomic import is_stream
from consensa.errors import InputError
from consensa.files import names, nested, notation, readers, text, workbook
from consensa.files.dialect import sniff
from consensa.files.options import ANSWERS, Options
from consensa.files.paths import Format, format_of
from consensa.files.readers import LINE

_SAMPLE_CELLS = 200_000  # So many cells show which decimal mark a file uses.


class Source:
    """A table in a file. CSV cells stay text until it is known what each column is for."""

    def __init__(self, path: Path, options: Options, keyed: bool = False) -> None:
        """`keyed` says that rows have ids, so that empty ones need not keep their places."""
        path.stat()  # so that a missing file is called missing, whatever its name
        if is_stream(path):
            raise InputError(f"{path} is a pipe or a device; save its table to a file first")
        self.path = path
        self.format = format_of(path)
        self.notes: list[str] = []
        self._options = options
        self._keyed = keyed
        self._mark = notation.MARKS.get(options.decimal or "")
        with self._explained():
            self._dialect = sniff(path, self._opened) if self.is_text else None

    def at(self, line: int) -> str:
        unit = "line" if self.format in (Format.CSV, Format.JSON_LINES) else "row"
        return f"{self.path}, {unit} {line}"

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
            self._refuse_totals(last)

    def count(self) -> int | None:
        """The number of rows, where the file states it."""
        if self.format is not Format.PARQUET:
            return None
        with self._explained():
            return readers.parquet_rows(self.path)

    @property
    def is_text(self) -> bool:
        """Whether every cell is read as text."""
        return self.format in (Format.CSV, Format.EXCEL)

    @cached_property
    def notation(self) -> notation.Notation:
        if self._mark or not self._dialect:
            return notation.Notation(self._mark)
        with self._explained():
            rows = _SAMPLE_CELLS // len(self._dialect.names) + 10
            head = next(self._frames()).head(rows).drop(LINE)
        values = [column for column in head if not names.bookkeeping(column.name)]
        return notation.detect(pl.concat(values or head.get_columns()), self._dialect.separator)

    def _frames(self) -> Iterator[pl.DataFrame]:
        if self._dialect:
            return map(self._without_empty_rows, readers.delimited(self._dialect))
        if self.format is Format.PARQUET:
            return map(nested.flattened, readers.parquet(self.path))
        if self.format is Format.ARROW:
            return map(nested.flattened, readers.arrow(self.path))
        return map(
            nested.flattened, readers.json_lines(self.path, self._opened, self._lists_answers)
        )

    def _lists_answers(self, name: str) -> bool:
        options = self._options
        is_target = (
            names.find(options.target, [name]) if options.target else self.path == options.labels
        )
        return options.task == ANSWERS and bool(is_target)

    def _opened(self) -> TextIO:
        if self.format is Format.EXCEL:
            return io.StringIO(self._sheet)
        return text.opened(self.path, self._options.encoding)

    @cached_property
    def _sheet(self) -> str:
        cells, sheets = workbook.sheet_as_csv(self.path, self._options.sheet, self._mark or ".")
        if len(sheets) > 1 and not self._options.sheet:
            self.notes.append(
                f"Read the sheet {sheets[0]!r} of {self.path}; --sheet chooses among "
                + names.some(sheets)
            )
        return cells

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

    def _refuse_totals(self, batch: pl.DataFrame) -> None:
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
        except text.LongLineError:
            with self._opened() as file:
                place = self.at(text.first_long_line(file))
            raise InputError(
                f"{place} is longer than the limit of {text.LONGEST_LINE:,} characters"
            ) from None
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self._options.encoding or 'UTF-8'} text; name its encoding "
                "with --encoding, such as cp1252 or utf-16"
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{self.path}: cannot be unzipped: {error}") from None
        except csv.Error as error:
            raise InputError(f"{self.path}: {error}; is a quotation mark left open?") from None
