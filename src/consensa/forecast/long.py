"""The hubverse's layout: a row for each member, task, output type and quantile level."""

from collections import Counter
from typing import Any, Self

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames, layout, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Aligned, Columns, Layout

MODEL, TYPE, TYPE_ID, VALUE = "model_id", "output_type", "output_type_id", "value"
HORIZON = "horizon"
TYPES = ("mean", "median", "quantile")
MEAN, MEDIAN, QUANTILE = range(len(TYPES))


def is_long(frame: Frame) -> bool:
    return TYPE in frame.columns and VALUE in frame.columns


class Long(Layout):
    """A row's `output` is 0 for a mean, 1 for a median, and from 2 on for each quantile level."""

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
        outputs = (MODEL, TYPE, TYPE_ID, VALUE, truth_col)
        self.key_columns = [name for name in frame.columns if name not in outputs]
        ids = [name for name in self.key_columns if name not in (time_col, cutoff_col, HORIZON)]

        time = times.read(frame[time_col])
        models = frames.coded(frame[MODEL])
        kinds = self._kinds()
        rows = self._usable_rows(models, kinds, time, columns)
        cutoff = _cutoffs(frame, cutoff_col, time, period)
        aligned = layout.align(frame, ids, time, cutoff, rows, period)
        members, member = _members(frames.Coded(models.values, models.codes[rows]))
        levels, output = self._outputs(kinds[rows], rows)
        self.given = np.zeros((len(aligned.series), QUANTILE + len(levels)), bool)
        self.given.ravel()[aligned.place * self.given.shape[1] + output] = True

        values = layout.empty_values(len(aligned.series), len(levels), len(members))
        self._fill(values, aligned, members, member, output, levels, rows)
        truth = np.full(len(values), np.nan)
        if truth_col is not None:
            _gather_truth(truth, frames.numbers(frame[truth_col])[rows], aligned)
        self._adopt(aligned, members, levels, values, truth)

    def _kinds(self) -> np.ndarray:
        """Each row's place in TYPES, or -1."""
        given = frames.coded(self.frame[TYPE])
        names = [str(name).strip().lower() for name in given.values]
        for place, name in enumerate([*names, "missing"]):
            if name not in TYPES:
                count = np.count_nonzero(given.codes == (place if place < len(names) else -1))
                self.skipped[f"rows of type {name}"] += int(count)
        kinds = [TYPES.index(name) if name in TYPES else -1 for name in names]
        return given.spread(np.array(kinds, np.int8), np.int8(-1))

    def _usable_rows(
        self, models: frames.Coded, kinds: np.ndarray, time: times.Times, columns: Columns
    ) -> Any:
        if len(models.codes) and models.codes.min() < 0:
            row = int(models.codes.argmin())
            raise InputError(f"row {row} has no {MODEL}.", row=row)
        usable = kinds >= 0
        self.skipped["rows without a time"] += int(np.count_nonzero(usable & (time.codes < 0)))
        usable &= time.codes >= 0
        selected = [columns.selects(frames.text(name)) for name in models.values]
        if not all(selected):
            usable &= models.spread(selected, False)
        if not usable.any():
            raise InputError("no member has a row with a time and a mean, median or quantile.")
        return slice(None) if usable.all() else np.flatnonzero(usable)

    def _outputs(self, kinds: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The quantile levels, and each row's output."""
        given = frames.coded(self.frame[TYPE_ID])
        codes = given.codes[rows]
        is_quantile = kinds == QUANTILE
        named = np.array([*map(frames.number, given.values), np.nan]).round(quantiles.DIGITS)
        used = np.zeros(len(named), bool)
        used[codes[is_quantile]] = True
        wrong = used & ~((named > 0) & (named < 1))
        if wrong.any():
            row = int(np.arange(len(self.frame))[rows][np.argmax(is_quantile & wrong[codes])])
            raise InputError(
                f"row {row} is a quantile whose {TYPE_ID} is {self.frame[TYPE_ID][row]!r}; "
                "it must lie between 0 and 1.",
                row=row,
            )
        has_medians = (kinds == MEDIAN).any()
        levels = quantiles.with_median([*named[used], *([0.5] if has_medians else [])])
        outputs = QUANTILE + np.searchsorted(levels, named)
        return levels, np.where(is_quantile, outputs[codes], kinds)

    def _fill(
        self,
        values: np.ndarray,
        aligned: Aligned,
        members: list[str],
        member: np.ndarray,
        output: np.ndarray,
        levels: np.ndarray,
        rows: Any,
    ) -> None:
        given = frames.numbers(self.frame[VALUE])[rows]
        slots = np.r_[0, 1 + np.searchsorted(levels, 0.5), 1 : 1 + len(levels)]
        cells = (aligned.place * values.shape[1] + slots[output]) * len(members) + member
        flat = values.ravel()
        known = ~np.isnan(given)
        # A median row gives way to the same member's 0.5 quantile.
        for part in (known & (output == MEDIAN), known & (output != MEDIAN)):
            where, said = (cells, given) if part.all() else (cells[part], given[part])
            flat[where] = said
            differs = flat[where] != said
            if differs.any():
                line = np.flatnonzero(part)[differs.argmax()]
                row = int(np.arange(len(self.frame))[rows][line])
                name = members[member[line]]
                raise InputError(
                    f"member {name!r} has two different values for one output of "
                    f"{aligned.spell(aligned.place[line])}; one is in row {row}. Keep one, or "
                    "check that cutoff_col names the column that tells them apart.",
                    member=name,
                    row=row,
                )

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


def _members(models: frames.Coded) -> tuple[list[str], np.ndarray]:
    """The models that have a usable row, in order, and each row's place among them."""
    names = np.array([frames.text(name) for name in models.values])
    members = np.unique(names[np.bincount(models.codes, minlength=len(names)) > 0])
    return members.tolist(), np.searchsorted(members, names)[models.codes]


def _cutoffs(
    frame: Frame, column: str | None, time: times.Times, period: float | None
) -> times.Times | None:
    """From their own column, or else counted back from the time by the horizon."""
    if column is not None:
        return times.read(frame[column])
    if HORIZON not in frame.columns:
        return None
    period = period or times.period(np.diff(time.distinct), time.dated) or 1.0
    steps = np.rint((time.at() - time.distinct[0]) / period) - frames.numbers(frame[HORIZON])
    distinct = np.unique(steps[~np.isnan(steps)])
    codes = np.where(np.isnan(steps), -1, np.searchsorted(distinct, steps))
    return times.Times(time.distinct[0] + distinct * period, codes, time.dated)


def _gather_truth(truth: np.ndarray, given: np.ndarray, aligned: Aligned) -> None:
    known = ~np.isnan(given)
    place, given = (aligned.place, given) if known.all() else (aligned.place[known], given[known])
    truth[place] = given
    differs = truth[place] != given
    if differs.any():
        where = aligned.spell(place[differs.argmax()])
        raise InputError(f"the rows for {where} hold different truths.")
