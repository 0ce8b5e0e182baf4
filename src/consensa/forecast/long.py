"""The long layout: a row for each member, task, output type and quantile level, as in the hubverse.

A plain table of `model` and `value`, perhaps with `quantile`, is given the hubverse's columns.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from consensa._jit import kernel
from consensa.errors import InputError
from consensa.forecast import frames, layout, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Aligned, Columns, Known, Layout

MODEL, TYPE, TYPE_ID, VALUE = "model_id", "output_type", "output_type_id", "value"
HORIZON, ROUND = "horizon", "round_id"
MODEL_COLUMNS, LEVEL_COLUMNS = (MODEL, "model"), ("quantile", "quantile_level", TYPE_ID)
TYPES = ("mean", "median", "quantile")
MEAN, MEDIAN, QUANTILE = range(len(TYPES))
_NO_LEVEL, _TWO_VALUES, _TWO_TRUTHS = range(1, 4)


def is_long(names: Collection[str], columns: Columns) -> bool:
    models = set(MODEL_COLUMNS).intersection(names).difference(columns.ids)
    return VALUE in names and (TYPE in names or (bool(models) and columns.target_col != VALUE))


def organisers(names: Sequence[str]) -> set[str]:
    """A hub's own models, among ids of the form team-model. Its ensembles are made of the members,
    and do not exist yet when a round is blended. The organiser is the team with both a baseline
    and an ensemble; but either shows itself if the team is named as a hub."""
    parts = {name: name.lower().partition("-")[::2] for name in names}
    baselines = {team for team, model in parts.values() if model == "baseline"}
    teams = baselines.intersection(team for team, model in parts.values() if model == "ensemble")
    named = re.compile(r"(.*hub|hub.*|flusight|respicast)-.*(ensemble|baseline).*", re.IGNORECASE)
    return {name for name in names if parts[name][0] in teams or named.fullmatch(name)}


class _Runs(NamedTuple):
    """Successive rows that differ only in their level and value. Keys are read once for each."""

    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray  # a place in TYPES
    member: np.ndarray


class Long(Layout):
    """`given` says which outputs each row has: a mean, a median, and then each quantile level."""

    def __init__(self, frame: Frame, columns: Columns, known: Known) -> None:
        self.in_rounds = TYPE in frame.columns
        self.own_names: dict[str, str] = {}  # of a plain table's columns
        named_by = columns.ids_in(frame)
        frame = frame if self.in_rounds else self._as_hub(frame)
        for name in (MODEL, TYPE_ID):
            if name not in frame.columns:
                raise InputError(
                    f"the table has {TYPE} and {VALUE}, as a hub's has, but no column {name!r}. "
                    f"In a hub's own files, {MODEL} is the name of the folder."
                )
        time_col, cutoff_col = columns.time_in(frame), columns.cutoff_in(frame)
        truth_col = columns.truth_in(frame.drop(VALUE))
        self.frame = frame
        self.name = columns.name
        self.skipped = Counter()
        outputs = (MODEL, TYPE, TYPE_ID, VALUE, truth_col, *layout.ROW_NUMBERS)
        self.key_columns = [name for name in frame.columns if name not in outputs]
        clocks = [name for name in self.key_columns if name in (time_col, cutoff_col, HORIZON)]
        ids = [name for name in self.key_columns if name not in (*clocks, ROUND)]
        ids += [ROUND] if ROUND in known.key_columns else []
        ids = named_by if named_by and not self.in_rounds else ids
        self.times_are_counted = time_col is None
        if time_col is None and len(clocks) < 2:
            raise frames.no_column(frame, columns.time_col, "time_col")

        keys = frame.select(MODEL, TYPE, *ids, *clocks)
        starts = frames.run_starts(keys)
        heads = keys[starts]
        time, cutoff, calendar = _clocks(heads, starts, time_col, cutoff_col, known)
        usable, runs, members = self._usable(heads, starts, time, columns, known)
        aligned = layout.align(heads, ids, time, cutoff, calendar, usable, starts)
        if not known.members:
            _require_overlap(runs, aligned, ids)
        self._adopt(aligned, members, *self._values(runs, aligned, members, truth_col))

    def _as_hub(self, frame: Frame) -> Frame:
        model, level = (
            frames.first_present(frame, each) for each in (MODEL_COLUMNS, LEVEL_COLUMNS)
        )
        self.own_names = {MODEL: str(model), TYPE_ID: level or LEVEL_COLUMNS[0]}
        levels = frames.numbers(frame[level]) if level else np.full(len(frame), np.nan)
        frame = frames.with_arrays(frame, {self.own_names[TYPE_ID]: levels})
        frame = frame.rename({own: name for name, own in self.own_names.items()})
        return frames.with_text(frame, TYPE, TYPES, np.where(np.isnan(levels), MEAN, QUANTILE))

    def _usable(
        self, heads: Frame, starts: np.ndarray, time: times.Times, columns: Columns, known: Known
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
        wanted = [name for name in names[1:] if columns.selects(name)]
        own = organisers(wanted).difference(known.members, columns.members or ())
        own = own if len(own) < len(wanted) else set()
        for name in sorted(own):
            rows = int((ends - starts)[names[model] == name].sum())
            self.skipped[f"rows of {name}, which is taken for the hub's own model"] = rows
        selected = np.array([columns.selects(name) and name not in own for name in names])[model]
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
        is_level = (named >= 0) & (named <= 1)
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
            result = frames.with_text(
                result, TYPE_ID, [None, None, *map(frames.text, levels)], output
            )
        else:
            result = frames.with_arrays(result, {TYPE_ID: np.r_[np.nan, np.nan, levels][output]})
        blended = np.column_stack([point, median, bounds])[row, output]
        result = frames.with_arrays(result, {VALUE: blended})
        order = [name for name in self.frame.columns if name in result.columns]
        result = result.select(*order)
        if self.own_names:
            result = result.drop(TYPE, *([] if len(levels) else [TYPE_ID]))
        return result.rename(
            {n: own for n, own in self.own_names.items() if n in result.columns}
        ).to_native()


def _require_overlap(runs: _Runs, aligned: Aligned, ids: list[str]) -> None:
    """A column of notes or of row numbers would be taken for a part of the series."""
    last = np.empty(len(aligned.series), np.intp)
    last[aligned.place] = runs.member
    if runs.member.any() and (last[aligned.place] == runs.member).all():
        raise InputError(
            f"no two members forecast the same thing, where a series is named by {', '.join(ids)}. "
            "Drop any of these columns that is not a part of the task."
        )


def _clocks(
    heads: Frame, rows: np.ndarray, time_col: str | None, cutoff_col: str | None, known: Known
) -> tuple[times.Times, times.Times | None, times.Calendar | None]:
    """Times, cutoffs and any calendar. One that has no column is counted from the other by the
    horizon, whose unit is the step of the truths, or else of the column that there is."""
    given = times.read(heads[str(time_col or cutoff_col)], known.dated, rows)
    if time_col and cutoff_col:
        return given, times.read(heads[cutoff_col], given.dated, rows), known.calendar
    if HORIZON not in heads.columns or not len(given.distinct):
        return given, None, known.calendar
    step = (
        (None if time_col else known.step) or given.step() or (7 * times.DAY if given.dated else 1)
    )
    calendar = known.calendar or times.Calendar(given.dated, step)
    horizon, first = frames.numbers(heads[HORIZON]), given.distinct[0]
    if time_col is None:
        return times.Times.of(given.at() + horizon * calendar.period, given.dated), given, calendar
    steps = np.rint((given.at() - first) / calendar.period) - horizon
    return given, times.Times.of(first + steps * calendar.period, given.dated), known.calendar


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
