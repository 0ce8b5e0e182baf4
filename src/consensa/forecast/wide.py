"""Nixtla's layout: the keys, the truth, and a column for each member and each of its bounds."""

import re
from collections import Counter
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames, layout, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Columns, Layout

_BOUND = re.compile(r"(.+)-(?:(lo|hi)-(\d+(?:\.\d+)?)|median)")


class Wide(Layout):
    in_rounds = False
    point_is_central = True

    def __init__(self, frame: Frame, columns: Columns, period: float | None) -> None:
        ids = columns.ids_in(frame)
        time = columns.time_in(frame)
        cutoff = columns.cutoff_in(frame)
        truth = columns.truth_in(frame)
        self.frame = frame
        self.name = columns.name
        self.key_columns = [name for name in frame.columns if name in (*ids, time, cutoff)]
        self.skipped = Counter()
        others = [name for name in frame.columns if name not in (*self.key_columns, truth)]
        cutoffs = None if cutoff is None else times.read(frame[cutoff])
        rows = layout.align(frame, ids, times.read(frame[time]), cutoffs, period)
        if len(rows.example) < len(frame):
            raise _repeats(rows) if ids else frames.no_column(frame, layout.DEFAULT_ID, "id_col")
        outputs = _outputs(others, columns)
        members = sorted({member for member, _ in outputs.values()})
        self.given = [level for _, level in outputs.values() if level is not None]
        levels = quantiles.with_median(self.given)
        values = layout.empty_values(len(frame), len(levels), len(members))
        for name, (member, level) in outputs.items():
            slot = 0 if level is None else 1 + np.searchsorted(levels, level)
            values[:, slot, members.index(member)] = _numbers(frame, name, member)[rows.example]
        known = np.full(len(frame), np.nan) if truth is None else frames.numbers(frame[truth])
        self._adopt(rows, members, levels, values, known[rows.example])

    def own_levels(self) -> np.ndarray:
        return np.unique(self.given)

    def write(self, point: np.ndarray, levels: np.ndarray, bounds: np.ndarray, asked: bool) -> Any:
        order = np.argsort(self.example)
        columns = {self.name: point[order]}
        for level, bound in zip(levels, bounds.T, strict=True):
            if level != 0.5:
                side = "lo" if level < 0.5 else "hi"
                columns[f"{self.name}-{side}-{quantiles.coverage(level):.10g}"] = bound[order]
        keys = self.frame.select(*self.key_columns)
        if len(order) < len(keys):
            keys = keys[self.example[order]]
        return frames.with_arrays(keys, columns).to_native()


def _outputs(names: list[str], columns: Columns) -> dict[str, tuple[str, float | None]]:
    """For each column in use, its member and its quantile level, or None for a point."""
    outputs = {}
    for name in names:
        member, level = split(name)
        if columns.selects(member) and (columns.members or name not in layout.ROW_NUMBERS):
            outputs[name] = (member, level)
    if not outputs:
        raise InputError("the table has no column of a member's forecasts.")
    for (member, _), count in Counter(outputs.values()).items():
        if count > 1:
            raise InputError(f"member {member!r} has two columns for one bound.", member=member)
    return outputs


def split(name: str) -> tuple[str, float | None]:
    match = _BOUND.fullmatch(name)
    if match is None:
        return name, None
    member, side, coverage = match.groups()
    if side is None:
        return member, 0.5
    if float(coverage) >= 100:
        raise InputError(f"column {name!r} has a level of 100 or more.", member=member)
    low, high = quantiles.bounds_of(float(coverage))
    return member, low if side == "lo" else high


def _numbers(frame: Frame, name: str, member: str) -> np.ndarray:
    try:
        return frames.numbers(frame[name], member)
    except InputError as error:
        advice = "If it is no member, add it to id_col, or list the members in members."
        raise InputError(f"{error} {advice}", member=member, row=error.row) from None


def _repeats(rows: layout.Aligned) -> InputError:
    repeated = int(np.bincount(rows.place).argmax())
    return InputError(
        f"two rows are for {rows.spell(repeated)}. Check that id_col and cutoff_col name the "
        "columns that tell them apart.",
        row=int(np.flatnonzero(rows.place == repeated)[1]),
    )
