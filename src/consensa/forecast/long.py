"""The hubverse's layout: a row for each member, task, output type and quantile level."""

from collections import Counter
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from consensa._jit import kernel
from consensa.errors import InputError
from consensa.forecast import frames, layout, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Aligned, Columns, Layout

MODEL, TYPE, TYPE_ID, VALUE = "model_id", "output_type", "output_type_id", "value"
HORIZON = "horizon"
TYPES = ("mean", "median", "quantile")
MEAN, MEDIAN, QUANTILE = range(len(TYPES))
_NO_LEVEL, _TWO_VALUES, _TWO_TRUTHS = range(1, 4)


def is_long(frame: Frame) -> bool:
    return TYPE in frame.columns and VALUE in frame.columns


class _Runs(NamedTuple):
    """Successive rows that differ only in their level and value. Keys are read once for each."""

    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray  # a place in TYPES
    member: np.ndarray


class Long(Layout):
    """`given` says which outputs each row has: a mean, a median, and then each quantile level."""

    in_rounds = True
    point_is_central = False

    def __init__(self, frame: Frame, columns: Columns, period: float | None) -> None:
        for name in (MODEL, TYPE_ID):
            if name not in frame.columns:
                raise InputError(
                    f"the table has {TYPE} and {VALUE}, as a hub's has, but no column {name!r}. "
                    f"In a hub's own files, {MODEL} is the name of the folder."
                )
        columns.ids_in(frame)
        time_col = columns.time_in(frame)
        cutoff_col = columns.cutoff_in(frame)
        truth_col = columns.truth_in(frame)
        self.frame = frame
        self.name = columns.name
        self.skipped = Counter()
        outputs = (MODEL, TYPE, TYPE_ID, VALUE, truth_col, *layout.ROW_NUMBERS)
        self.key_columns = [name for name in frame.columns if name not in outputs]
        ids = [name for name in self.key_columns if name not in (time_col, cutoff_col, HORIZON)]

        keys = frame.select(MODEL, TYPE, *ids, time_col, *_origin_column(frame, cutoff_col))
        starts = frames.run_starts(keys)
        heads = keys[starts]
        time = times.read(heads[time_col], starts)
        usable, runs, members = self._usable(heads, starts, time, columns)
        cutoff = _cutoffs(heads, starts, cutoff_col, time, period)
        aligned = layout.align(heads, ids, time, cutoff, period, usable, starts)
        if period is None:
            _require_overlap(runs, aligned, ids)
        self._adopt(aligned, members, *self._values(runs, aligned, members, truth_col))

    def _usable(
        self, heads: Frame, starts: np.ndarray, time: times.Times, columns: Columns
    ) -> tuple[np.ndarray, _Runs, list[str]]:
        """The places of the runs that are blended, those runs, and their members in order."""
        ends = np.append(starts[1:], len(self.frame))
        names, model = layout.sorted_text(frames.coded(heads[MODEL]))
        if (model == 0).any():
            row = int(starts[model.argmin()])
            raise InputError(f"row {row} has no {MODEL}.", row=row)
        types, of_run = layout.sorted_text(frames.coded(heads[TYPE]))
        kinds = [TYPES.index(name) if name in TYPES else -1 for name in map(str.lower, types)]
        for name, kind, count in zip(
            types, kinds, np.bincount(of_run, ends - starts), strict=False
        ):
            if kind < 0:
                self.skipped[f"rows of type {name or 'missing'}"] = int(count)
        kind = np.array(kinds)[of_run]
        timeless = (kind >= 0) & (time.codes < 0)
        self.skipped["rows without a time"] = int((ends - starts)[timeless].sum())
        selected = np.array([columns.selects(name) for name in names])[model]
        usable = np.flatnonzero((kind >= 0) & ~timeless & selected)
        if not len(usable):
            raise InputError("no member has a row with a time and a mean, median or quantile.")
        example, member = frames.combine([model[usable]], len(usable))
        runs = _Runs(starts[usable], ends[usable], kind[usable], member)
        return usable, runs, names[model[usable[example]]].tolist()

    def _values(
        self, runs: _Runs, aligned: Aligned, members: list[str], truth_col: str | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The quantile levels, the values and the truths."""
        ids = frames.coded(self.frame[TYPE_ID])
        named = np.array([*map(frames.number, ids.values), np.nan]).round(quantiles.DIGITS)
        is_level = (named > 0) & (named < 1)
        if (runs.end - runs.start)[runs.kind == QUANTILE].sum() < len(self.frame):
            is_level &= _among_quantiles(runs, ids)  # the ids of a cdf are numbers too
        medians = [0.5] if (runs.kind == MEDIAN).any() else []
        levels = quantiles.with_median([*named[is_level], *medians])
        places = np.where(is_level, np.searchsorted(levels, named), -1)

        values = layout.empty_values(len(aligned.series), len(levels), len(members))
        truth = np.full(len(values), np.nan)
        self.given = np.zeros((len(values), QUANTILE + len(levels)), bool)
        median = np.full(values[:, 0].shape if medians else (0, 0), np.nan)
        said = frames.numbers(self.frame[VALUE])
        truths = said[:0] if truth_col is None else frames.numbers(self.frame[truth_col])
        inputs = (*runs, aligned.place, ids.codes, places, _plain(said), _plain(truths))
        problem, run, row = _scatter(*inputs, values, median, truth, self.given)
        if problem:
            raise self._refusal(problem, row, members[runs.member[run]], aligned, run)
        if medians:  # a member's 0.5 quantile goes before its median
            half = values[:, 1 + np.searchsorted(levels, 0.5)]
            np.copyto(half, median, where=np.isnan(half))
        return levels, values, truth

    def _refusal(self, problem: int, row: int, member: str, rows: Aligned, run: int) -> InputError:
        where = rows.spell(rows.place[run])
        message = {
            _NO_LEVEL: f"member {member!r} has a quantile for {where} whose {TYPE_ID} is "
            f"{self.frame[TYPE_ID][row]}, in row {row}; it must lie between 0 and 1.",
            _TWO_VALUES: f"member {member!r} has two different values for one output of {where}; "
            f"one is in row {row}. Keep one, or check that cutoff_col names the column that tells "
            "them apart.",
            _TWO_TRUTHS: f"the rows for {where} hold different truths; one is in row {row}.",
        }
        return InputError(message[problem], member=member, row=row)

    def only(self, chosen: np.ndarray) -> Self:
        part = super().only(chosen)
        part.given = self.given[chosen]
        return part

    def write(self, point: np.ndarray, levels: np.ndarray, bounds: np.ndarray, asked: bool) -> Any:
        wanted = self.given
        if asked:
            wanted = np.column_stack([wanted[:, :QUANTILE], np.ones(bounds.shape, bool)])
        median = bounds[:, np.searchsorted(levels, 0.5)] if len(levels) else point
        row, output = np.nonzero(wanted)
        result = frames.gather(self.frame, self.key_columns, self.example[row])
        result = frames.with_text(result, MODEL, [self.name], np.zeros(len(row), int))
        result = frames.with_text(result, TYPE, TYPES, np.minimum(output, QUANTILE))
        if self.frame[TYPE_ID].dtype in (nw.String, nw.Object, nw.Categorical, nw.Enum):
            result = frames.with_text(result, TYPE_ID, [None, None, *map(str, levels)], output)
        else:
            result = frames.with_arrays(result, {TYPE_ID: np.r_[np.nan, np.nan, levels][output]})
        blended = np.column_stack([point, median, bounds])[row, output]
        result = frames.with_arrays(result, {VALUE: blended})
        order = [name for name in self.frame.columns if name in result.columns]
        return result.select(*order).to_native()


def _require_overlap(runs: _Runs, aligned: Aligned, ids: list[str]) -> None:
    """A column of notes or of row numbers would be taken for a part of the series."""
    last = np.empty(len(aligned.series), np.intp)
    last[aligned.place] = runs.member
    if runs.member.any() and (last[aligned.place] == runs.member).all():
        raise InputError(
            f"no two members forecast the same thing, where a series is named by {', '.join(ids)}. "
            "Drop any of these columns that is not a part of the task."
        )


def _origin_column(frame: Frame, cutoff_col: str | None) -> list[str]:
    return [cutoff_col] if cutoff_col else [HORIZON] if HORIZON in frame.columns else []


def _cutoffs(
    heads: Frame, rows: np.ndarray, column: str | None, time: times.Times, period: float | None
) -> times.Times | None:
    """From their own column, or else counted back from the time by the horizon."""
    if column is not None:
        return times.read(heads[column], rows)
    if HORIZON not in heads.columns:
        return None
    period = period or times.period(np.diff(time.distinct), time.dated) or 1.0
    steps = np.rint((time.at() - time.distinct[0]) / period) - frames.numbers(heads[HORIZON])
    distinct = np.unique(steps[~np.isnan(steps)])
    codes = np.where(np.isnan(steps), -1, np.searchsorted(distinct, steps))
    return times.Times(time.distinct[0] + distinct * period, codes, time.dated)


def _among_quantiles(runs: _Runs, ids: frames.Coded) -> np.ndarray:
    """Whether each id, and then the missing one, stands in a quantile's row."""
    steps = np.zeros(len(ids.codes) + 1, np.int8)
    steps[runs.start[runs.kind == QUANTILE]] += 1
    steps[runs.end[runs.kind == QUANTILE]] -= 1
    used = np.zeros(len(ids.values) + 1, bool)
    used[ids.codes[np.cumsum(steps[:-1], dtype=np.int8) > 0]] = True
    return used


def _plain(column: np.ndarray) -> np.ndarray:
    """One type of array, so that the kernel is compiled once."""
    view = np.ascontiguousarray(column).view()
    view.flags.writeable = False
    return view


@kernel
def _scatter(
    start: np.ndarray,
    end: np.ndarray,
    kind: np.ndarray,
    member: np.ndarray,
    place: np.ndarray,
    ids: np.ndarray,
    level_of_id: np.ndarray,
    said: np.ndarray,
    truths: np.ndarray,
    values: np.ndarray,
    median: np.ndarray,
    truth: np.ndarray,
    given: np.ndarray,
) -> tuple[int, int, int]:
    """Put each row in the last four. Returns the first problem, or 0, with its run and row."""
    for run in range(len(start)):
        at = place[run]
        who = member[run]
        for row in range(start[run], end[run]):
            if len(truths) and not np.isnan(truths[row]):
                if truth[at] != truths[row] and not np.isnan(truth[at]):
                    return _TWO_TRUTHS, run, row
                truth[at] = truths[row]
            level = level_of_id[ids[row]] if kind[run] == QUANTILE else 0
            if level < 0:
                return _NO_LEVEL, run, row
            given[at, kind[run] + level] = True
            if np.isnan(said[row]):
                continue
            if kind[run] == MEDIAN:
                before = median[at, who]
                median[at, who] = said[row]
            else:
                slot = 0 if kind[run] == MEAN else 1 + level
                before = values[at, slot, who]
                values[at, slot, who] = said[row]
            if before != said[row] and not np.isnan(before):
                return _TWO_VALUES, run, row
    return 0, 0, 0
