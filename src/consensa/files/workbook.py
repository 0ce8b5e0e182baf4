"""A sheet of a workbook as CSV. Sheets have titles, gaps and totals just as CSV files do."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from consensa.errors import InputError
from consensa.files import names

# A million rows of fifty numbers are about this much XML.
MOST_UNZIPPED_BYTES = 2_000_000_000
# The reader takes 32 bytes for every cell up to the last row and column in use, filled or not.
# So a sheet of more cells than this is read only if this share of them is filled.
MOST_SPARSE_CELLS = 10_000_000
LEAST_FILLED_SHARE = 0.02
# A sheet's XML is scanned this much at a time, since it may unpack to more than memory holds.
_SCANNED_BYTES = 4_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)[^<>]*(?<!/)>(?!</)""")
_DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError)


def sheet_as_csv(path: Path, wanted: str | None, decimal_mark: str) -> tuple[str, list[str]]:
    """The sheet, and the names of all visible sheets with that one first."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with _unzipped(path) as archive, CalamineWorkbook.from_path(path) as book:
            visible = SheetVisibleEnum.Visible
            sheets = [each.name for each in book.sheets_metadata if each.visible == visible]
            if wanted and not names.find(wanted, book.sheet_names):
                raise InputError(f"{path} has no sheet {wanted!r}, only {names.some(sheets)}")
            for chosen in [names.find(wanted, book.sheet_names) or ""] if wanted else sheets:
                _refuse_far_cells(path, archive, chosen)
                sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
                if sheet.height > 1 and sheet.width > 1:  # anything less is a cover or a note
                    break
            rows = _trimmed(sheet.to_python(skip_empty_area=False))
    except (CalamineError, *_DAMAGE) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    columns = (_as_text(column, decimal_mark) for column in zip(*rows, strict=True))
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue(), [chosen, *(name for name in sheets if name != chosen)]


def _unzipped(path: Path) -> zipfile.ZipFile:
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > MOST_UNZIPPED_BYTES:
        raise InputError(
            f"{path} unzips to {size:,} bytes, and the limit is {MOST_UNZIPPED_BYTES:,}; save the "
            "sheet as CSV"
        )
    return zipfile.ZipFile(path)


def _refuse_far_cells(path: Path, archive: zipfile.ZipFile, sheet: str) -> None:
    """The size that a sheet declares is optional and counts cells that are only formatted, so the
    cells' own addresses are read."""
    filled = 0
    lowest = rightmost = (b"A", b"1")
    for cells in _filled_cells(archive, sheet):
        filled += len(cells)
        lowest = max(lowest, *cells, key=lambda cell: int(cell[1]))
        rightmost = max(rightmost, *cells, key=lambda cell: (len(cell[0]), cell[0]))
    width = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(rightmost[0][::-1]))
    spanned = width * int(lowest[1])
    if spanned > MOST_SPARSE_CELLS and filled < LEAST_FILLED_SHARE * spanned:
        far = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (rightmost, lowest)))
        raise InputError(
            f"{path}, sheet {sheet!r}: it reaches to {far}, so it spans {spanned:,} cells of which "
            f"{filled:,} are filled, and the limit for so empty a sheet is {MOST_SPARSE_CELLS:,}; "
            "clear what is far from the table, even if it is only a space"
        )


def _filled_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[list[tuple[bytes, bytes]]]:
    """The column's letters and the row's digits of each cell that has a value, in batches."""
    with archive.open(_part_of(archive, sheet)) as file:
        rest = b""
        while chunk := file.read(_SCANNED_BYTES):
            scanned, bracket, rest = (rest + chunk).rpartition(b">")
            rest = rest[-_SCANNED_BYTES:]
            if cells := _FILLED_CELL.findall(scanned + bracket):
                yield cells


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the sheet's file inside the workbook."""
    parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book, links = (
        ElementTree.fromstring(archive.read(parts[name]))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entry = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    target = {each.attrib["Id"]: each.attrib["Target"] for each in links}[link]
    return parts["xl/" + target.lower().removeprefix("/").removeprefix("xl/")]


def _trimmed(rows: list[list[Any]]) -> list[list[Any]]:
    """Without the last rows and columns, where they hold nothing but spaces."""

    def is_blank(cells: list[Any]) -> bool:
        return all(isinstance(cell, str) and not cell.strip() for cell in set(cells))

    while rows and is_blank(rows[-1]):
        rows.pop()
    while rows and is_blank([row[-1] for row in rows]):
        for row in rows:
            row.pop()
    return rows


def _as_text(column: tuple[Any, ...], decimal_mark: str) -> Iterator[str]:
    """A workbook holds every number as a float, ids and classes too, and midnight as a date."""
    has_times = datetime in map(type, column)
    for value in column:
        if isinstance(value, float):
            yield repr(value).removesuffix(".0").replace(".", decimal_mark)
        else:
            yield str(
                datetime.combine(value, time()) if has_times and type(value) is date else value
            )
