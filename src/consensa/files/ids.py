"""Ids: checked for gaps and duplicates, and matched between files exactly as typed."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files.column import MISSING, Column

_PLACE = "\0place"
_NO_ID = ["", *MISSING - {"NA"}]  # NA is also a country
_TIME = (
    r"^(?<day>\d{4}-\d\d-\d\d)"
    r"(?:[T ](?<minute>\d\d:\d\d)(?:(?<second>:\d\d)(?<fraction>\.\d+)?)?)?$"
)
_ZONED_TIME = r"^(?<day>\d{4}-\d\d-\d\d)[T ](?<time>\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-][\d:]{2,5}))$"


def cleaned(columns: list[Column]) -> list[pl.Series]:
    """The ids without padding. A row must have one."""
    ids = []
    for column in columns:
        values = column.values
        if column.source.is_text:
            values = values.str.strip_chars()
            values = values.set(values.fill_null("").is_in(_NO_ID), None)
        if values.has_nulls():
            line = column.lines.filter(values.is_null())[0]
            raise InputError(f"{column.source.at(line)} has no {column.name!r}")
        ids.append(values)
    return ids


class Duplicates:
    """Finds a repeated id in a stream of batches, at eight bytes a row unless ids count upwards."""

    def __init__(self) -> None:
        self._hashes = bytearray()
        self._ascending, self._last = 0, -1  # the first batches, which are not kept

    def add(self, ids: list[pl.Series]) -> None:
        hashes = _hashed(ids)
        if not self._hashes and int(hashes[0]) > self._last and (hashes[1:] > hashes[:-1]).all():
            self._ascending, self._last = self._ascending + 1, int(hashes[-1])
        else:
            self._hashes += hashes.data

    def refuse(self, again: Callable[[], Iterable[list[Column]]]) -> None:
        """Equal hashes prove nothing, so `again` reads the id columns once more to be sure."""
        if not self._hashes:
            return
        for columns in islice(again(), self._ascending):
            self._hashes += _hashed(cleaned(columns)).data
        hashes = np.frombuffer(self._hashes, np.uint64)
        hashes.sort()
        repeated = hashes[1:][hashes[1:] == hashes[:-1]][:1000]
        if not len(repeated):
            return
        seen: dict[tuple[object, ...], int] = {}
        for columns in again():
            ids = cleaned(columns)
            for row in map(int, np.flatnonzero(np.isin(_hashed(ids), repeated))):
                key, line = tuple(values[row] for values in ids), columns[0].lines[row]
                if seen.setdefault(key, line) != line:
                    shown = ", ".join(
                        f"{c.name} {str(value)!r}" for c, value in zip(columns, key, strict=True)
                    )
                    raise InputError(
                        f"{columns[0].source.at(line)}: duplicate {shown}, first seen at "
                        f"{seen[key]}; each row needs an id of its own (see --id and --long)"
                    )


def _hashed(ids: list[pl.Series]) -> np.ndarray:
    if len(ids) == 1 and ids[0].dtype in (pl.Int32, pl.Int64, pl.UInt32, pl.UInt64):
        return ids[0].to_numpy().astype(np.int64, copy=False).view(np.uint64)
    return (ids[0].hash() if len(ids) == 1 else pl.DataFrame(ids).hash_rows()).to_numpy()


def unique(columns: list[Column]) -> list[pl.Series]:
    """The cleaned ids of a whole file, none of them repeated."""
    ids, duplicates = cleaned(columns), Duplicates()
    duplicates.add(ids)
    duplicates.refuse(lambda: [columns])
    return ids


def comparable(files: list[list[pl.Series]]) -> list[pl.DataFrame]:
    """Each file's ids under the first file's names; as text where their types differ."""
    parts = []
    for same in zip(*files, strict=True):
        if len({values.dtype for values in same}) > 1:
            whole = all(values.dtype.is_integer() for values in same)
            zoned = all(map(_has_zone, same))  # Beside local times, a zone's own clock is meant.
            same = tuple(own.cast(pl.Int64) if whole else _text(own, zoned) for own in same)
        parts.append([values.alias(same[0].name) for values in _times_spelt_alike(same)])
    return [pl.DataFrame(list(columns)) for columns in zip(*parts, strict=True)]


def _has_zone(values: pl.Series) -> bool:
    if values.dtype == pl.String:
        return bool(values.head(1).str.contains(_ZONED_TIME).all())
    return getattr(values.dtype, "time_zone", None) is not None


def _times_spelt_alike(files: tuple[pl.Series, ...]) -> Sequence[pl.Series]:
    """Each moment as the first file to hold it spells it, so that `2025-01-01`,
    `2025-01-01 00:00:00` and `2025-01-01T00:00:00.000` are one id. So are `12:00:00Z` and
    `13:00:00+01:00` of one day."""
    if files[0].dtype != pl.String:
        return files
    if not (_has_zone(files[0]) or files[0].head(1).str.contains(_TIME).all()):
        return files
    spellings = pl.concat(files).unique(maintain_order=True)
    shortest = spellings.str.replace(_TIME, "${day} ${minute}${second}${fraction}")
    shortest = shortest.str.replace(r"(\.\d*?)0+$", "$1").str.replace(r"(:\d\d):00\.?$", "$1")
    shortest = shortest.str.replace(r"( 00:00| |\.)$", "")
    moments = shortest.zip_with(spellings.str.contains(_TIME), spellings)
    zoned = spellings.str.replace(_ZONED_TIME, "${day} ${time}")
    instants = zoned.str.to_datetime("%F %T%.f%#z", time_unit="ns", strict=False)
    moments = instants.dt.to_string("%F %T%.fZ").fill_null(moments)
    if moments.n_unique() == len(spellings):
        return files
    table = pl.DataFrame({"spelling": spellings, "moment": moments})
    first = table.select(pl.col("spelling").first().over("moment")).to_series()
    alike = [values.replace_strict(spellings, first) for values in files]
    # A file that has two spellings of one moment means them as different ids.
    merges = any(a.n_unique() < b.n_unique() for a, b in zip(alike, files, strict=True))
    return files if merges else alike


def _text(values: pl.Series, zoned: bool) -> pl.Series:
    """What pandas would write to a CSV file for these values."""
    if values.dtype == pl.Binary:
        return bytes_as_text(values)
    if values.dtype == pl.Datetime and zoned:
        return values.dt.to_string("%F %T%.f%:z")
    if values.dtype == pl.Datetime:
        midnight = (values == values.dt.truncate("1d")).all()
        return values.dt.to_string("%F" if midnight else "%F %T%.f")
    if values.dtype.is_float():
        return values.cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def bytes_as_text(values: pl.Series) -> pl.Series:
    """Parquet holds a UUID as 16 bytes. Other bytes become hexadecimal digits."""
    digits = values.bin.encode("hex")
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def positions(wanted: pl.DataFrame, among: pl.DataFrame) -> pl.Series:
    """For each wanted id, its row in `among`, or null."""
    placed = among.with_row_index(_PLACE)
    return wanted.join(placed, on=wanted.columns, how="left", maintain_order="left")[_PLACE]
