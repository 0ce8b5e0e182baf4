"""Files as text: decoded, unzipped, or taken from a sheet of a workbook."""

import codecs
import csv
import gzip
import io
from pathlib import Path
from typing import TextIO

from consensa.errors import InputError
from consensa.files import names, paths


def opened(path: Path, encoding: str | None) -> TextIO:
    """The file's text, with every kind of line end as a newline."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        read = gzip.open if paths.is_compressed(path) else open
        return read(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec)
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None


def sheet_as_csv(path: Path, wanted: str | None, decimal_mark: str) -> tuple[str, list[str]]:
    """A sheet of a workbook, and the names of all visible sheets with that one first.

    Sheets have titles, gaps and totals just as CSV files do, so one reader takes both.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            visible = SheetVisibleEnum.Visible
            sheets = [each.name for each in book.sheets_metadata if each.visible == visible]
            if wanted and not names.find(wanted, book.sheet_names):
                raise InputError(f"{path} has no sheet {wanted!r}, only {names.some(sheets)}")
            for chosen in [names.find(wanted, book.sheet_names) or ""] if wanted else sheets:
                sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
                if sheet.height > 1 and sheet.width > 1:  # anything less is a cover or a note
                    break
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([_cell(value, decimal_mark) for value in row] for row in rows)
    return text.getvalue(), [chosen, *(name for name in sheets if name != chosen)]


def _cell(value: object, decimal_mark: str) -> str:
    """A workbook holds every number as a float, ids and classes too."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal_mark)
    return str(value)
