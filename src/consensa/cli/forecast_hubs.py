"""A hub's folder of submissions, in which one team's bad file must not stop the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import paths
from consensa.forecast import layout, long

Found = list[tuple[str | None, Path]]

_OPTIONAL = {long.MODEL, long.ROUND, *layout.ROW_NUMBERS}


def find(arguments: Sequence[str]) -> tuple[Found, set[Path]]:
    """The tables to read, and those of them that are submissions to a hub. A hub keeps a folder
    for each model, in its folder `model-output`."""
    found: Found = []
    submitted: set[Path] = set()
    for argument in arguments:
        folder = Path(argument)
        folder = folder / "model-output" if (folder / "model-output").is_dir() else folder
        nested = [] if paths.is_table(folder) else sorted(folder.glob("[!.]*/*"))
        tables = list(filter(paths.is_table, nested))
        if tables and (
            folder.name == "model-output" or not any(map(paths.is_table, folder.glob("*")))
        ):
            found += [(None, path) for path in tables]
            submitted.update(tables)
        else:
            found += paths.expand(argument)
    return found, submitted


@dataclass
class Submissions:
    """The tables that were read. A file that the user named is refused, and never skipped."""

    submitted: set[Path]
    tables: list[tuple[Path, pl.DataFrame]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason for each file

    def skip(self, path: Path, error: InputError) -> None:
        """Where most files are bad, the fault is the hub's or the command's, and not a team's."""
        if path not in self.submitted or 2 * (len(self.skipped) + 1) > len(self.submitted):
            raise error
        self.skipped[str(path)] = str(error).removeprefix(str(path)).lstrip(",: ")
        self.tables = [each for each in self.tables if each[0] != path]

    def skip_row(self, error: InputError, check: Callable[[pl.DataFrame], object]) -> None:
        """Skip the file that holds the row at fault, in the long tables laid end to end. A team
        tends to repeat its fault, so its other files are checked too, each alone."""
        if error.row is None or long.TYPE not in self.tables[0][1].columns:
            raise error
        starts = np.cumsum([0, *(len(table) for _, table in self.tables)])
        place = int(np.searchsorted(starts, error.row, "right")) - 1
        faulty = self.tables[place][0]
        self.skip(faulty, _in_file(faulty, error, starts[place]))
        for path, table in self.tables:
            try:
                if path.parent == faulty.parent:
                    check(table)
            except InputError as own:
                if own.row is not None:
                    self.skip(path, _in_file(path, own, 0))

    def skip_other_columns(self) -> None:
        """A hub may change its columns between rounds, whose ids begin the files' names."""
        if not any(long.MODEL in table.columns for _, table in self.tables):
            return
        files = [
            (path, path.name.partition(path.parent.name)[0], frozenset(table.columns) - _OPTIONAL)
            for path, table in self.tables
            if path in self.submitted
        ]
        overall = Counter(columns for _, _, columns in files)
        in_round = Counter((round_id, columns) for _, round_id, columns in files)
        for path, round_id, columns in files:
            usual = max(overall, key=lambda each: (max(in_round[round_id, each], 1), overall[each]))
            if differing := ", ".join(sorted(columns ^ usual)):
                self.skip(path, InputError(f"{path}: its columns differ from others': {differing}"))

    def skip_other_rounds(self, cutoff_columns: Sequence[str]) -> None:
        """Where files are named for their origin, one that holds another would pass for the latest
        round, if the date were mistyped."""
        matches = {}
        for path, table in self.tables:
            name = next((name for name in cutoff_columns if name in table.columns), None)
            if name and path in self.submitted:
                origins = table[name].unique().cast(pl.String).drop_nulls()
                matches[path] = all(path.name.startswith(origin[:10]) for origin in origins)
        if 2 * sum(matches.values()) > len(matches):
            for path in (path for path, matching in matches.items() if not matching):
                self.skip(path, InputError(f"{path}: it holds another origin than its name's"))


def _in_file(path: Path, error: InputError, start: int) -> InputError:
    """The same error, with its row counted from 1 within the file."""
    row = (error.row or 0) - start + 1
    return InputError(f"{path}: " + str(error).replace(f"row {error.row}", f"row {row}"))
