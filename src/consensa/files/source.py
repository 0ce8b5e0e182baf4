"""One file, read whole or a batch at a time, with tidy column names and its values untouched."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import polars as pl

from consensa.errors import InputError
from consensa.files import names, notation
from consensa.files.dialect import sniff

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
LINE = "\0line"  # the column that says where in the file each row came from
_BATCH_CELLS = 1_500_000
_JSON_BATCH_BYTES = 16_000_000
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
        """Polars reads ahead on its own threads while the caller works on a batch."""
        last = None
        with self._explained():
            for batch in self._json() if self.format == "jsonl" else self._scanned():
                if batch.height:
                    yield (last := _flattened(batch))
        if last is None:
            raise InputError(f"{self.path} has no rows")
        if self._dialect:
            self._refuse_totals(last)

    def count(self) -> int | None:
        """The number of rows, where the file states it."""
        if self.format != "parquet":
            return None
        with self._explained():
            return self._scan().select(pl.len()).collect().item()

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
            head = self._scan().head(rows).drop(LINE).collect()
        values = [column for column in head if not names.bookkeeping(column.name)]
        return notation.detect(pl.concat(values or head.get_columns()), self._dialect.separator)

    def _scan(self) -> pl.LazyFrame:
        # An absolute path and glob=False: Polars must not take a name for a pattern or an address.
        path, dialect = self.path.absolute(), self._dialect
        if dialect is None:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            found = scan.collect_schema().names()
            scan = scan.rename(dict(zip(found, self._tidy(found), strict=True)))
            return scan.with_row_index(LINE, 1)
        return pl.scan_csv(
            path,
            glob=False,
            has_header=False,
            separator=dialect.separator,
            eol_char=dialect.line_end,
            skip_lines=dialect.header_end,
            schema=dict.fromkeys(self._tidy(dialect.names), pl.String),
            missing_columns="insert",
        ).with_row_index(LINE, dialect.header_end + 1)

    def _scanned(self) -> Iterator[pl.DataFrame]:
        scan = self._scan()
        size = max(_BATCH_CELLS // scan.collect_schema().len(), 1024)
        for batch in scan.collect_batches(chunk_size=size):
            yield self._without_empty_rows(batch)

    def _without_empty_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._dialect is None:
            return batch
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

    def _json(self) -> Iterator[pl.DataFrame]:
        # Block by block, since Polars would either miss late keys or load the file to find them.
        start = 1
        with self.path.open(encoding="utf-8-sig") as file:
            while block := file.readlines(_JSON_BATCH_BYTES):
                lines = {number: text for number, text in enumerate(block, start) if text.strip()}
                start += len(block)
                if not lines:
                    continue
                try:
                    batch = _parse_json(list(lines.values()))
                except pl.exceptions.PolarsError:
                    batch = _parse_json([self._strict_json(*line) for line in lines.items()])
                batch.columns = self._tidy(batch.columns)
                yield batch.insert_column(0, pl.Series(LINE, list(lines), pl.UInt32))

    def _strict_json(self, line: int, text: str) -> str:
        """Python writes NaN and Infinity, which JSON lacks."""
        try:
            record = json.loads(text, parse_constant=lambda _: None)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{self.at(line)}: each line must be one JSON object")
        return json.dumps(record) + "\n"

    def _tidy(self, found: list[str]) -> list[str]:
        tidy = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(found)]
        for name, count in Counter(tidy).items():
            if count > 1:
                raise InputError(f"{self.path}: {count} columns are named {name!r}")
        return tidy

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
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None
        except csv.Error as error:
            raise InputError(f"{self.path}: {error}; is a quotation mark left open?") from None


def _parse_json(lines: list[str]) -> pl.DataFrame:
    return pl.read_ndjson("".join(lines).encode(), infer_schema_length=None)


def _flattened(batch: pl.DataFrame) -> pl.DataFrame:
    """A member given as an object of class probabilities becomes `member__class` columns."""
    nested = [name for name, dtype in batch.schema.items() if dtype == pl.Struct]
    return batch.unnest(nested, separator="__") if nested else batch
