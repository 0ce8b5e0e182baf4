"""What a path on the command line stands for: a table of some format, or several tables."""

import glob
import re
from enum import Enum, auto
from pathlib import Path

from consensa.errors import InputError


class Format(Enum):
    CSV = auto()
    JSON_LINES = auto()
    PARQUET = auto()
    ARROW = auto()
    EXCEL = auto()


_TEXT_ENDINGS = {
    ".csv": Format.CSV,
    ".tsv": Format.CSV,
    ".txt": Format.CSV,
    ".jsonl": Format.JSON_LINES,
    ".ndjson": Format.JSON_LINES,
}
_ENDINGS = {
    **_TEXT_ENDINGS,
    **{f"{text}.gz": form for text, form in _TEXT_ENDINGS.items()},
    ".parquet": Format.PARQUET,
    ".pq": Format.PARQUET,
    ".arrow": Format.ARROW,
    ".feather": Format.ARROW,
    ".xlsx": Format.EXCEL,
}
# How Spark, Dask and Arrow, DuckDB, and pandas name the parts of one table.
_PART = re.compile(r"part[-._]\d.*|data_\d+|[0-9a-f]{32}-\d+")


def ending(path: Path) -> str:
    """The end of the name that gives the format, such as `.csv.gz`, or "" if none does."""
    return next((end for end in _ENDINGS if path.name.lower().endswith(end)), "")


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(ending(path))]


def is_compressed(path: Path) -> bool:
    return ending(path).endswith(".gz")


def format_of(path: Path) -> Format:
    if path.is_dir():
        return Format.PARQUET
    if not ending(path):
        raise InputError(
            f"{path}: the name must end in .csv, .tsv, .jsonl (each also with .gz), .parquet, "
            ".arrow or .xlsx"
        )
    return _ENDINGS[ending(path)]


def is_table(path: Path) -> bool:
    """Whether something that was found in a folder is a table."""
    if path.name.startswith((".", "~$")):  # Excel keeps a ~$ file beside an open workbook
        return False
    if path.is_dir():
        return _is_in_parts(path)
    return ending(path) not in ("", ".txt")  # a .txt is a README, more often than not


def parquet_parts(path: Path) -> list[Path]:
    """The files of a Parquet table, with part 2 before part 10."""
    if not path.is_dir():
        return [path]
    found = []
    for inner in path.iterdir():
        if inner.name.startswith((".", "_")):  # checksums, metadata and unfinished writes
            continue
        if inner.is_dir():
            found += parquet_parts(inner) if "=" in inner.name else []
        elif _ENDINGS.get(ending(inner)) is Format.PARQUET:
            found.append(inner)
    return sorted(found, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


def _is_in_parts(folder: Path) -> bool:
    """Whether the folder is one Parquet table, as opposed to holding a table for each member."""
    parts = parquet_parts(folder)
    if not parts:
        return False
    if ending(folder) or (folder / "_SUCCESS").exists():
        return True
    return all(part.parent != folder or _PART.fullmatch(stem(part)) for part in parts)


def expand(argument: str) -> list[tuple[str | None, Path]]:
    """The tables that a path, a folder, a pattern or NAME=PATH gives, each with its NAME if any."""
    path = Path(argument)
    if path.is_dir() and not _is_in_parts(path):
        inside = sorted(filter(is_table, path.iterdir()))
        if not inside:
            raise InputError(f"{path} holds no CSV, TSV, Excel, Parquet or JSON Lines files")
        return [(None, table) for table in inside]
    if path.exists():
        return [(None, path)]
    # The shells of Windows leave patterns to the program.
    if matches := sorted(glob.glob(argument)):
        return [(None, Path(match)) for match in matches if not Path(match).name.startswith("~$")]
    name, _, rest = argument.partition("=")
    return [(name, Path(rest))] if name and rest else [(None, path)]
