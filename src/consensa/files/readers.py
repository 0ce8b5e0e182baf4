"""Each format as a series of frames of bounded size.

Polars' own streaming reads further ahead the more cores there are (over 2 GB with 16), so the
files are cut into pieces here and only the parsing is left to it.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote

import polars as pl

from consensa.errors import InputError
from consensa.files import nested, paths, text
from consensa.files.dialect import Dialect

LINE = "\0line"  # the column that says where in the file each row came from
# Pieces of this size keep Polars' threads busy, and take some tens of megabytes.
BLOCK_CHARACTERS = 8_000_000
SLICE_CELLS = 8_000_000
_TAIL_CHARACTERS = 1_000_000  # The end of a file is kept, to tell whether it was cut short.


def ahead(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same frames, each being read while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield frame


def delimited(dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Every cell as text."""
    columns = _tidy(dialect.names, dialect.path)
    # Polars takes the width from the first line, so each block gets a full one.
    header = dialect.separator.join(map(str, range(len(columns)))) + "\n"
    start = dialect.header_end + 1
    tail = ""
    ends_empty = False
    with dialect.opened() as file:
        list(islice(text.lines(file), dialect.header_end))
        while block := text.block(file, BLOCK_CHARACTERS):
            if '"' in block and block.count('"') % 2:
                block += _rest_of_quoted_cell(file, dialect)
            content = (header + block).encode()
            frame = pl.read_csv(content, separator=dialect.separator, infer_schema=False)
            frame.columns = columns
            yield frame.with_row_index(LINE, start)
            start += frame.height
            tail = tail[-_TAIL_CHARACTERS:] + block[-_TAIL_CHARACTERS:]
            ends_empty = frame[-1, -1] is None
    if ends_empty and dialect.ends_short(tail):
        blank_lines = tail.removesuffix("\n")[len(tail.rstrip()) :].count("\n")
        raise InputError(
            f"{dialect.path}, line {start - 1 - blank_lines}: the last line has too few cells; "
            "delete it if it is a note, or check that the file is complete"
        )


def _rest_of_quoted_cell(file: TextIO, dialect: Dialect) -> str:
    """The lines up to the one that closes a quotation mark."""
    rest = io.StringIO()
    for line in text.lines(file):
        rest.write(line)
        if line.count('"') % 2:
            break
        if rest.tell() > text.LONGEST_LINE:
            raise InputError(
                f"{dialect.path}: {dialect.fault() or 'a quotation mark is left open'}"
            )
    return rest.getvalue()


def arrow(path: Path) -> Iterator[pl.DataFrame]:
    """The whole file as one frame."""
    with path.open("rb") as file:
        try:
            frame = pl.read_ipc(file)
        except OSError as error:  # Polars seeks to a footer that a damaged file does not have.
            raise InputError(f"{path}: cannot be read as an Arrow file: {error}") from None
    frame.columns = _tidy(frame.columns, path)
    yield frame.with_row_index(LINE, 1)


def _scan_parquet(path: Path) -> pl.LazyFrame:
    # An absolute path and glob=False: Polars must not take a name for a pattern or an address.
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def parquet_rows(path: Path) -> int:
    scans = map(_scan_parquet, paths.parquet_parts(path))
    return sum(scan.select(pl.len()).collect().item() for scan in scans)


def parquet(path: Path) -> Iterator[pl.DataFrame]:
    """A file, or a folder of parts. There, a folder such as `shop=3` stands for a column."""
    start = 1
    for part in paths.parquet_parts(path):
        folders = [name.partition("=") for name in part.relative_to(path).parts[:-1]]
        keys = {key: pl.lit(_partition(value, part), pl.String) for key, _, value in folders}
        for frame in _slices(part):
            frame = frame.with_columns(**{key: keys[key] for key in keys if key not in frame})
            yield frame.with_row_index(LINE, start).rechunk()
            start += frame.height


def _partition(value: str, part: Path) -> str | None:
    """Spark, Arrow and pandas have one name for a missing key, and DuckDB has another."""
    by_duckdb = part.name.startswith("data_")
    is_null = value == "__HIVE_DEFAULT_PARTITION__" or (by_duckdb and value == "NULL")
    return None if is_null else unquote(value)


def _slices(path: Path) -> Iterator[pl.DataFrame]:
    scan = _scan_parquet(path)
    columns = _tidy(scan.collect_schema().names(), path)
    # Each slice rereads the row groups that it touches, so a wide table's must not be too thin.
    cells = SLICE_CELLS * (1 if len(columns) < 64 else 2)
    size = 1 << max(cells // max(len(columns), 1), 1024).bit_length() - 1
    rows = parquet_rows(path)
    groups = _RowGroups()
    start = 0
    while start < rows:
        frame = scan.slice(start, groups.slice_length(start, size)).collect(engine="in-memory")
        groups.see(start, frame.to_series().chunk_lengths())
        frame.columns = columns
        start += frame.height
        yield frame


class _RowGroups:
    """Guesses where a Parquet file's row groups end, since a slice that ends there too is read in
    half the time. Polars does not say, but gives a chunk for each. A wrong guess is harmless."""

    def __init__(self) -> None:
        self._edge = 0
        self._length = 0

    def see(self, start: int, chunks: list[int]) -> None:
        if len(chunks) > 1:
            self._edge = start + sum(chunks[:-1])
            if len(chunks) > 2 or start == 0 or abs(chunks[0] - self._length) <= 1:
                self._length = chunks[-2]

    def slice_length(self, start: int, size: int) -> int:
        if not 0 < self._length <= size:
            return size
        return size - (start + size - self._edge) % self._length


def json_lines(
    path: Path, opened: Callable[[], TextIO], lists_answers: Callable[[str], bool]
) -> Iterator[pl.DataFrame]:
    """A frame has the keys of its own lines, so one that first appears late is not missed. A key
    that `lists_answers` may hold one answer on some lines and a list of them on others."""
    start = 1
    with opened() as file:
        while content := text.block(file, BLOCK_CHARACTERS):
            block = content.removesuffix("\n").split("\n")
            lines = {number: line for number, line in enumerate(block, start) if line.strip()}
            start += len(block)
            if not lines:
                continue
            frame = _parse_json(list(lines.values()))
            if frame is None:
                records = [_record(path, *line) for line in lines.items()]
                records = nested.with_lists(records, lists_answers)
                alike = "\n".join(map(json.dumps, nested.made_alike(records)))
                frame = pl.read_ndjson(alike.encode(), infer_schema_length=None)
            frame.columns = _tidy(frame.columns, path)
            yield frame.insert_column(0, pl.Series(LINE, list(lines), pl.UInt32))


def _parse_json(lines: list[str]) -> pl.DataFrame | None:
    """None if a line is no strict JSON, or if a key's values differ in shape from line to line."""
    try:
        frame = pl.read_ndjson("\n".join(lines).encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return None
    # One word in the place of an object makes Polars give all the objects as text.
    texts = frame.select(pl.col(pl.String))
    return None if any(own.str.contains(r"^[{\[]").any() for own in texts) else frame


def _record(path: Path, line: int, content: str) -> dict[str, Any]:
    """Python writes NaN and Infinity, which JSON lacks."""
    try:
        record = json.loads(content, parse_constant=lambda _: None)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {line}: each line must be one JSON object")
    return record


def _tidy(found: list[str], path: Path) -> list[str]:
    tidy = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(found)]
    for name, count in Counter(tidy).items():
        if name == "*" or (name[0], name[-1]) == ("^", "$"):  # Polars would take it for a pattern
            raise InputError(f"{path}: a column cannot be named {name!r}; rename it")
        if count > 1:
            raise InputError(f"{path}: {count} columns are named {name!r}")
    return tidy
