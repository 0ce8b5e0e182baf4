"""Numbers written as text: decimal points or commas, with or without thousands marks."""

from dataclasses import dataclass

import polars as pl

_SPACES = "[ \u00a0\u202f'\u2019]"
# The minus sign, and the full-width forms that Chinese and Japanese keyboards type.
_LOOKALIKES = {"\u2212": "-"} | {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,"}
MARKS = {"point": ".", "comma": ","}


def _pattern(mark: str, grouping: str | None) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:(?:{grouping}|{_SPACES})\d{{3}})+" if grouping else r"\d*"
    return rf"^[+-]?(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?$"


_WRITTEN_WITH = {".": _pattern(".", ","), ",": _pattern(",", "[.]")}


@dataclass(frozen=True)
class Notation:
    """`mark` is the decimal mark, or None where nothing in the file has shown it."""

    mark: str | None = None
    distrust_points: bool = False

    def parse(self, text: pl.Series, guess: bool = False) -> pl.Series:
        """Float64, with null for whatever is not surely a number, unless told to `guess`."""
        if guess:
            sure, point, comma = (n.parse(text) for n in (self, Notation("."), Notation(",")))
            return sure.fill_null(point).fill_null(comma)
        if self.mark != "," and not self.distrust_points:
            plain = text.cast(pl.Float64, strict=False)
            if plain.null_count() == text.null_count():
                return plain
        cell = pl.first().str.strip_chars().str.replace_many(_LOOKALIKES)
        if self.mark is None:
            number: pl.Expr = pl.when(~self._doubtful(cell)).then(cell)
        else:
            grouping = "," if self.mark == "." else "[.]"
            bare = cell.str.replace_all(f"{grouping}|{_SPACES}", "").str.replace(",", ".")
            number = (
                pl.when(cell.str.contains(_WRITTEN_WITH[self.mark]))
                .then(bare)
                .when(~cell.str.contains(r"\d"))  # inf and nan
                .then(cell)
            )
        return text.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()

    def _doubtful(self, cell: pl.Expr) -> pl.Expr:
        return cell.str.contains(r"^[+-]?[1-9]\d{0,2}\.\d{3}$") & pl.lit(self.distrust_points)


def resembles_number(text: pl.Series) -> pl.Series:
    """Whether each cell is a number under either decimal mark."""
    text = text.str.strip_chars().str.replace_many(_LOOKALIKES)
    either = text.str.contains("|".join(_WRITTEN_WITH.values())) & text.str.contains("[0-9]")
    return either | text.cast(pl.Float64, strict=False).is_not_null()


def detect(cells: pl.Series, separator: str) -> Notation:
    """The notation that a file's cells show: 0,25 and 1.234,5 are proof, 1,234 is not."""
    cells = cells.str.strip_chars()
    point, comma = (cells.str.contains(_WRITTEN_WITH[mark]) for mark in ".,")
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    if points == commas:
        # Files with semicolons come from places where 1.234 is over a thousand.
        return Notation(None, distrust_points=separator == ";")
    return Notation("." if points > commas else ",")
