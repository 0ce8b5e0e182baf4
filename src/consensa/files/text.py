"""Files of text, decoded and unzipped, and read in lines of bounded length."""

import codecs
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from consensa.errors import InputError
from consensa.files import paths

# In characters. This is room for a million numbers, or for a photograph inside a line of JSON.
LONGEST_LINE = 20_000_000


class LongLineError(Exception):
    """The caller knows which file it is."""


def opened(path: Path, encoding: str | None) -> TextIO:
    """The file's text, with every kind of line end as a newline."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        read = gzip.open if paths.is_compressed(path) else open
        return read(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec)
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None


def lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise LongLineError
        yield line


def block(file: TextIO, characters: int) -> str:
    """So many characters, and the rest of the line in which they end."""
    return file.read(characters) + next(lines(file), "")


def first_long_line(file: TextIO) -> int:
    """The number of the first line that fills the limit."""
    read = iter(lambda: file.readline(LONGEST_LINE), "")
    return next(number for number, line in enumerate(read, 1) if len(line) == LONGEST_LINE)
