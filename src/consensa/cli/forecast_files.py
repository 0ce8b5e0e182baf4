"""Files of forecasts and of actuals as frames, with keys as text and forecasts as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names, paths
from consensa.files.column import Column
from consensa.files.options import Options, listed
from consensa.files.table import Sheet
from consensa.forecast import actuals, layout, long, times, wide
from consensa.forecast.layout import Columns

_HUB_COLUMNS = (long.MODEL, long.TYPE, long.TYPE_ID, long.VALUE, long.HORIZON)

Found = list[tuple[str | None, Path]]


def find(arguments: Sequence[str]) -> Found:
    """The tables to read. A hub keeps a folder for each model, in its folder `model-output`."""
    found: Found = []
    for argument in arguments:
        folder = Path(argument)
        folder = folder / "model-output" if (folder / "model-output").is_dir() else folder
        nested = [] if paths.is_table(folder) else sorted(folder.glob("[!.]*/*"))
        tables = [(None, path) for path in nested if paths.is_table(path)]
        is_hub = folder.name == "model-output" or not any(map(paths.is_table, folder.glob("*")))
        found += tables if tables and is_hub else paths.expand(argument)
    return found


@dataclass
class Reader:
    columns: Columns
    options: Options
    date_format: str | None
    left_out: list[str] = field(default_factory=list)  # columns of text

    @property
    def _cutoffs(self) -> list[str]:
        return [self.columns.cutoff_col, *layout.CUTOFF_COLUMNS]

    @property
    def _times(self) -> list[str]:
        return [self.columns.time_col, *layout.TIME_COLUMNS, *self._cutoffs]

    @property
    def _truths(self) -> list[str]:
        return [self.columns.target_col, *layout.TRUTH_COLUMNS]

    def forecasts(self, found: Found) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The tables as one. Those with no cutoff, beside some that have one, come apart: they
        are the new forecasts, as statsforecast's `predict` writes them."""
        tables = [self._forecasts(name, path) for name, path in found]
        if len({long.TYPE in table.columns for table in tables}) > 1:
            raise InputError("some files are in a hub's long layout and some are not; use one")
        dated = [table for table in tables if set(self._cutoffs) & set(table.columns)]
        undated = [table for table in tables if not set(self._cutoffs) & set(table.columns)]
        if dated and undated:
            return self._joined(dated), self._joined(undated)
        return self._joined(tables), None

    def actuals(self, path: Path, forecast_columns: Sequence[str]) -> pl.DataFrame:
        columns = []
        for name, column in self._named(path, ["date", actuals.AS_OF, *forecast_columns]).items():
            if name in self._truths:
                columns.append(column.numbers().alias(name))
            elif name in (*self._times, "date", actuals.AS_OF):
                columns.append(self._time(column).alias(name))
            else:
                columns.append(_key(column).alias(name))
        return pl.DataFrame(columns)

    def _named(self, path: Path, others: Sequence[str] = ()) -> dict[str, Column]:
        """A file's columns, with the names that mean something spelt as the library has them."""
        known = [*self.columns.ids, *self._times, *self._truths, *_HUB_COLUMNS, *others]
        columns = [each for each in Sheet.read(path, self.options).rest() if not _is_blank(each)]
        find_name = names.finder(column.name for column in columns)
        spellings = {find_name(name): name for name in reversed(known)}
        return {spellings.get(column.name, column.name): column for column in columns}

    def _forecasts(self, model: str | None, path: Path) -> pl.DataFrame:
        named = self._named(path)
        if long.TYPE not in named or long.VALUE not in named:
            return self._wide(named)
        columns = []
        for name, column in named.items():
            if name in (long.VALUE, *self._truths):
                columns.append(column.numbers().alias(name))
            elif name in self._times:
                columns.append(self._time(column).alias(name))
            elif name == long.TYPE_ID:
                columns.append(column.filled().str.replace(r"^0,", "0.").alias(name))
            else:
                columns.append(
                    (column.filled() if name == long.HORIZON else _key(column)).alias(name)
                )
        table = pl.DataFrame(columns)
        if model is None and long.MODEL in table.columns:
            return table
        folder = path.resolve().parent.name
        return table.select(pl.lit(model or folder).alias(long.MODEL), pl.exclude(long.MODEL))

    def _wide(self, named: dict[str, Column]) -> pl.DataFrame:
        columns = []
        wanted = listed(self.options.members)
        for name, column in named.items():
            if name in self.columns.ids:
                columns.append(ids.cleaned([column])[0].alias(name))
            elif name in self._times:
                ids.cleaned([column])
                columns.append(self._time(column).alias(name))
            elif name in self._truths:
                columns.append(column.numbers().alias(name))
            elif wanted and not names.matches(wide.split(name)[0], wanted):
                continue
            elif wanted or (column.is_plain and column.is_numbers):
                columns.append(column.numbers())
            elif name not in self.left_out:
                self.left_out.append(name)
        return pl.DataFrame(columns)

    def _time(self, column: Column) -> pl.Series:
        if column.values.dtype.is_temporal() or column.values.dtype.is_numeric():
            return column.values
        text = column.filled()
        spellings = {}
        for value in text.drop_nulls().unique(maintain_order=True):
            spellings[value] = self._year_first(value)
            if times.parse(spellings[value]) is None:
                advice = "write it year first, or pass --date-format, such as %d/%m/%Y"
                column.refuse(text.eq(value).arg_true()[0], f"is not a time; {advice}")
        return text.replace(spellings)

    def _year_first(self, value: str) -> str:
        try:
            moment = datetime.strptime(value, self.date_format or "%Y/%m/%d")
        except ValueError:
            return value
        return str(moment).removesuffix(" 00:00:00")

    def _joined(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        """Wide files may hold other rows, or other members for the same rows."""
        table = pl.concat(tables, how="diagonal_relaxed")
        if long.TYPE in table.columns:
            wanted = listed(self.options.members)
            models = table[long.MODEL].drop_nulls().unique()
            chosen = [name for name in models if names.matches(name, wanted)]
            return table.filter(pl.col(long.MODEL).is_in(chosen)) if wanted else table
        keys = [name for name in table.columns if name in (*self.columns.ids, *self._times)]
        if len(tables) == 1 or not keys:
            return table
        groups = table.group_by(keys, maintain_order=True)
        for counts in groups.agg(pl.all().drop_nulls().n_unique()).drop(keys):
            if (counts > 1).any():
                raise InputError(
                    f"column {counts.name!r} has two values for the same {' and '.join(keys)}; "
                    "give each member a column of its own name, and check --id and --cutoff"
                )
        return groups.agg(pl.all().drop_nulls().first())


def _key(column: Column) -> pl.Series:
    """NA is a name here: it is Namibia's."""
    if column.values.dtype != pl.String:
        return column.values
    return column.values.str.replace_all("\N{NO-BREAK SPACE}", " ").str.strip_chars()


def _is_blank(column: Column) -> bool:
    """What a separator at the end of each line leaves."""
    return column.name.startswith("Unnamed: ") and column.filled().is_null().all()
