"""Files of forecasts and of actuals as frames, with keys as text and forecasts as numbers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import polars as pl

from consensa.cli.forecast_hubs import Found, Submissions
from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.column import Column
from consensa.files.options import Options, listed
from consensa.files.table import Sheet
from consensa.forecast import actuals, layout, long, times, wide
from consensa.forecast.layout import Columns

_LONG_COLUMNS = (*long.MODEL_COLUMNS, *long.LEVEL_COLUMNS, long.TYPE, long.VALUE, long.HORIZON)
_ACTUALS_TIMES = (*actuals.TIME_COLUMNS, actuals.AS_OF)


class Reader:
    def __init__(
        self, columns: Columns, options: Options, date_format: str | None, files: Submissions
    ) -> None:
        self.columns, self.options, self.date_format = columns, options, date_format
        self.files = files
        self.left_out: list[str] = []  # columns of text
        self.members: set[str] = set()  # those that --members matches
        self._types: dict[str, Counter[pl.DataType | None]] = defaultdict(Counter)

    @property
    def _cutoffs(self) -> list[str]:
        return [self.columns.cutoff_col, *layout.CUTOFF_COLUMNS]

    @property
    def _times(self) -> list[str]:
        return [self.columns.time_col, *layout.TIME_COLUMNS, *self._cutoffs]

    @property
    def _truths(self) -> list[str]:
        return [self.columns.target_col, *layout.TRUTH_COLUMNS]

    def read(self, found: Found) -> None:
        for name, path in found:
            try:
                self.files.tables.append((path, self._forecasts(name, path)))
            except InputError as error:
                self.files.skip(path, error)
        self.files.skip_other_columns()
        self.files.skip_other_rounds(self._cutoffs)

    def forecasts(self) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The tables as one. Those with no cutoff, beside some that have one, come apart: they
        are the new forecasts, as statsforecast's `predict` writes them."""
        tables = [table for _, table in self.files.tables]
        if len({long.is_long(table.columns, self.columns) for table in tables}) > 1:
            raise InputError("some files are in the long layout and some are not; use one")
        dated = [table for table in tables if set(self._cutoffs) & set(table.columns)]
        undated = [table for table in tables if not set(self._cutoffs) & set(table.columns)]
        if dated and undated:
            return self._joined(dated), self._joined(undated)
        return self._joined(tables), None

    def actuals(self, path: Path) -> pl.DataFrame:
        columns = []
        named = self._named(path, _ACTUALS_TIMES)
        truth = next((name for name in (*self._truths, long.VALUE) if name in named), None)
        time = next((name for name in (*self._times, *_ACTUALS_TIMES) if name in named), None)
        for name, column in named.items():
            if name == truth:
                columns.append(column.numbers().alias(name))
            else:
                is_time = name in (time, actuals.AS_OF)
                columns.append((self._time(column) if is_time else _key(column)).alias(name))
        return pl.DataFrame(columns)

    def typed(self, result: pl.DataFrame) -> pl.DataFrame:
        """A hub validates a Parquet file's types, so they are those of its own typed files. If it
        has only text, they are what the hubverse's schema usually says."""
        usual = {long.HORIZON: pl.Int32(), **dict.fromkeys(self._times, pl.Date())}
        for column in result if long.TYPE in result.columns else ():
            counts = self._types[column.name]
            kind = max(filter(None, counts), key=counts.__getitem__, default=None)
            kind = kind or (usual.get(column.name) if column.dtype == pl.String else None)
            if column.name == long.VALUE and kind and kind.is_integer():
                column, kind = column.round(), kind if len(counts) == 1 else None
            if kind and (cast := _cast(column, kind)).null_count() == column.null_count():
                result = result.with_columns(cast)
        return result

    def _named(self, path: Path, others: Sequence[str] = ()) -> dict[str, Column]:
        """A file's columns, with the names that mean something spelt as the library has them."""
        known = [*self.columns.keys, *self._times, *self._truths, *others]
        columns = [each for each in Sheet.read(path, self.options).rest() if not _is_blank(each)]
        find_name = names.finder(column.name for column in columns)
        known += _LONG_COLUMNS if find_name(long.VALUE) else ()
        spellings = {find_name(name): name for name in reversed(known)}
        return {spellings.get(column.name, column.name): column for column in columns}

    def _forecasts(self, model: str | None, path: Path) -> pl.DataFrame:
        named = self._named(path)
        if not long.is_long(named, self.columns):
            return self._wide(named, model)
        columns = []
        for name, column in named.items():
            self._types[name][None if column.source.is_text else column.values.dtype] += 1
            if name in (long.VALUE, *self._truths):
                columns.append(column.numbers().alias(name))
            elif name in self._times:
                columns.append(self._time(column).alias(name))
            elif name in (long.HORIZON, *long.LEVEL_COLUMNS):
                columns.append(column.filled().str.replace(r"^0,", "0.").alias(name))
            else:
                columns.append(_key(column).alias(name))
        table = pl.DataFrame(columns)
        if long.TYPE not in named or (model is None and long.MODEL in named):
            return table
        folder = path.resolve().parent.name
        return table.select(pl.lit(model or folder).alias(long.MODEL), pl.exclude(long.MODEL))

    def _wide(self, named: dict[str, Column], model: str | None) -> pl.DataFrame:
        """AutoGluon calls every model's column `mean`, so NAME=PATH goes before such names."""
        columns = []
        wanted = listed(self.options.members)
        prefix = f"{model}_" if model and "mean" in named else ""
        outputs = wide.outputs_of([prefix + name for name in named], wanted)
        key_columns = self.columns.ids_among(named)
        for name, column in named.items():
            member = outputs.get(prefix + name, (None,))[0]
            if name in key_columns:
                columns.append(ids.cleaned([column])[0].alias(name))
            elif name in self._times:
                ids.cleaned([column])
                columns.append(self._time(column).alias(name))
            elif name in self._truths:
                columns.append(column.numbers().alias(name))
            elif member is None or (wanted and not names.matches(member, wanted)):
                continue
            elif wanted or (column.is_plain and column.is_numbers):
                columns.append(column.numbers().alias(prefix + name))
                self.members.update([member] if wanted else [])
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
        for name in set(self._times):  # Polars would turn dates into numbers beside a number.
            if len({table[name].dtype for table in tables if name in table.columns}) > 1:
                tables = [
                    table.cast({pl.selectors.by_name(name, require_all=False): pl.String})
                    for table in tables
                ]
        table = pl.concat(tables, how="diagonal_relaxed")
        if long.is_long(table.columns, self.columns):
            models = table[next(name for name in long.MODEL_COLUMNS if name in table.columns)]
            wanted, found = listed(self.options.members), models.drop_nulls().unique().cast(str)
            self.members = {name for name in found if names.matches(name, wanted)}
            return table
        keys = self.columns.ids_among(table.columns) + [
            n for n in table.columns if n in self._times
        ]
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


def _cast(column: pl.Series, kind: pl.DataType) -> pl.Series:
    """With null where a cell does not fit. A time of day is no date."""
    if kind.is_temporal() and column.dtype == pl.String:
        column = column.str.to_date("%Y-%m-%d", strict=False)
    return column.cast(kind, strict=False)


def _key(column: Column) -> pl.Series:
    """NA is a name here: it is Namibia's."""
    if column.values.dtype != pl.String:
        return column.values
    return column.values.str.replace_all("\N{NO-BREAK SPACE}", " ").str.strip_chars()


def _is_blank(column: Column) -> bool:
    """What a separator at the end of each line leaves."""
    return column.name.startswith("Unnamed: ") and column.filled().is_null().all()
