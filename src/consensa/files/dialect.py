"""Where the table starts in a delimited text file, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TextIO

from consensa.errors import InputError
from consensa.files import text

# The comma comes last and loses ties, because it is also a decimal mark.
_SEPARATORS = "\t;|,"
_HEAD_LINES = 200  # So many lines show the table's shape, even below a long title.
MOST_COLUMNS = 500_000  # This is room for the probabilities of 100 members for 5,000 classes.
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
# Split at the wrong separator, a whole line is one cell. The limit is the whole process's, so it is
# never lowered.
csv.field_size_limit(max(csv.field_size_limit(), text.LONGEST_LINE))


@dataclass(frozen=True)
class Dialect:
    path: Path
    opened: Callable[[], TextIO]
    separator: str
    names: list[str]
    header_end: int  # the number of the header's last line

    def records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each data row with its number. It is slow, and serves for what Polars cannot tell us."""
        with self.opened() as file:
            lines = islice(text.lines(file), self.header_end, None)
            rows = csv.reader(lines, delimiter=self.separator, strict=strict)
            yield from enumerate(rows, self.header_end + 1)

    @cached_property
    def unfilled_rows(self) -> list[int]:
        """Rows inside the data that have every cell, all empty, unlike blank lines."""
        unfilled = []
        last = 0
        for line, cells in self.records():
            if "".join(cells).strip():
                last = line
            elif len(cells) == len(self.names):
                unfilled.append(line)
        return [line for line in unfilled if line < last]

    def ends_short(self, tail: str) -> bool:
        """Whether the last line lacks cells that the one before has: a footnote, or a cut."""
        rows = _split(tail.splitlines()[-_HEAD_LINES:], self.separator)
        widths = [len(cells) for _, cells in rows]
        return len(widths) > 1 and widths[-1] < widths[-2]

    def fault(self) -> str | None:
        """The first row that breaks the table's shape, in words."""
        line = self.header_end
        try:
            for line, cells in self.records(strict=True):
                if len(cells) > len(self.names):
                    return (
                        f"line {line} has {len(cells)} cells but the header has {len(self.names)}; "
                        f"put quotes around values that contain {self.separator!r}"
                    )
                if any('"' in cell and cell.count('"') % 2 for cell in cells):
                    return f"line {line} has a stray quotation mark"
        except csv.Error:
            return (
                f"line {line + 1} has a stray quotation mark, or a quoted cell beyond the limit of "
                f"{text.LONGEST_LINE:,} characters"
            )
        return None


def sniff(path: Path, opened: Callable[[], TextIO]) -> Dialect:
    """Find the separator and the header, passing over any title above it."""
    lines: list[str] = []
    with opened() as file:
        for line in islice(text.lines(file), _HEAD_LINES):
            lines.append(line)
            if sum(map(len, lines)) > text.LONGEST_LINE:
                break
    # csv.Sniffer is misled by titles and decimal commas, so ask which separator gives a rectangle.
    separator = max(_SEPARATORS, key=lambda mark: _regularity(_split(lines, mark)))
    rows = _split(lines, separator)
    if not rows:
        raise InputError(f"{path} is empty")
    if _width(rows) > MOST_COLUMNS:
        raise InputError(f"{path} has {_width(rows):,} columns, and the limit is {MOST_COLUMNS:,}")
    if _width(rows) == 1:
        separator = ","
        rows = _split(lines, separator)
    end, names = _header(rows)
    if 2 * sum(bool(_FRACTION.fullmatch(name.strip())) for name in names) >= len(names):
        raise InputError(f"{path}: line {end} holds numbers; add a header that names the columns")
    return Dialect(path, opened, separator, names, end)


_Rows = list[tuple[int, list[str]]]


def _split(lines: list[str], separator: str) -> _Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]


def _width(rows: _Rows) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _regularity(rows: _Rows) -> int:
    width = _width(rows)
    return sum(len(cells) == width for _, cells in rows) if width > 1 else 0


def _header(rows: _Rows) -> tuple[int, list[str]]:
    """The first row that names every column in use. Only a leading index may go unnamed."""
    width = _width(rows)
    body = [cells for _, cells in rows if len(cells) == width]
    used = [i for i in range(width) if 2 * sum(bool(row[i].strip()) for row in body) > len(body)]
    for end, cells in rows:
        if cells[0].startswith("sep=") or (cells[0].startswith("# ") and len(cells) != width):
            continue
        if width > 2 and len(cells) == width - 1 and all(cells):
            ends_empty = width - 1 not in used  # else R's write.table: no cell above the row names
            return end, [*cells, ""] if ends_empty else ["", *cells]
        if len(cells) < width:
            continue
        named = [bool(cells[i].strip()) for i in used]
        if named == sorted(named):
            # A row of values is no header: a column without a name must have hidden the real one.
            if end != rows[0][0] and any(_FRACTION.fullmatch(cell.strip()) for cell in cells):
                break
            return end, cells
    return next(((end, cells) for end, cells in rows if sum(map(bool, cells)) > 1), rows[0])
