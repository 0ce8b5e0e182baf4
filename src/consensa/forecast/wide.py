"""The wide layout: the keys, the truth, and a column for each member and each of its quantiles."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames, layout, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Columns, Known, Layout

PROPHET_TAIL = 0.1  # Its intervals hold 80% by default, and their columns do not say.
_NUMBER = r"(\d+(?:\.\d+)?)"
# The ends of a quantile's name, and its level: from statsforecast, neuralforecast and TimeGPT.
_QUANTILES: dict[str, Any] = {
    f"-lo-{_NUMBER}": lambda percent: 0.5 - percent / 200,
    f"-hi-{_NUMBER}": lambda percent: 0.5 + percent / 200,
    "-median()": lambda _: 0.5,
    f"[-_]ql{_NUMBER}": lambda level: level,
    f"-q-{_NUMBER}": lambda percent: percent / 100,
}
# The parameters of a distribution, which neuralforecast can write beside its forecasts.
_PARAMETER = r"(.+?)-(loc|scale|df|logits|total_count|log_mu|probs|lambda|mu|std|weight)(-\d+)?"

Output = tuple[str, float | None]  # a member, and a quantile level or None for its point


class Wide(Layout):
    point_is_central = True

    def __init__(self, frame: Frame, columns: Columns, known: Known) -> None:
        ids = [name for name in columns.ids_in(frame) if name not in known.members]
        time = columns.time_in(frame)
        cutoff = columns.cutoff_in(frame)
        truth = columns.truth_in(frame)
        if time is None:
            raise frames.no_column(frame, columns.time_col, "time_col")
        self.frame = frame
        self.name = columns.name
        self.key_columns = [name for name in frame.columns if name in (*ids, time, cutoff)]
        self.skipped = Counter()
        others = [name for name in frame.columns if name not in (*self.key_columns, truth)]
        moments = times.read(frame[time], known.dated)
        cutoffs = None if cutoff is None else times.read(frame[cutoff], moments.dated)
        rows = layout.align(frame, ids, moments, cutoffs, known.calendar)
        if len(rows.example) < len(frame):
            raise _repeats(rows) if ids else frames.no_column(frame, columns.ids[0], "id_col")
        outputs = _selected(others, columns, known)
        members = sorted({member for member, _ in outputs.values()})
        self.given = [level for _, level in outputs.values() if level is not None]
        levels = quantiles.with_median(self.given)
        values = layout.empty_values(len(frame), len(levels), len(members))
        for name, (member, level) in outputs.items():
            slot = 0 if level is None else 1 + np.searchsorted(levels, level)
            values[:, slot, members.index(member)] = _numbers(frame, name, member)[rows.example]
        seen = np.full(len(frame), np.nan) if truth is None else frames.numbers(frame[truth])
        self._adopt(rows, members, levels, values, seen[rows.example])

    def own_levels(self) -> np.ndarray:
        return np.unique(self.given)

    def write(self, point: np.ndarray, levels: np.ndarray, bounds: np.ndarray, asked: bool) -> Any:
        order = np.argsort(self.example)
        columns = named(self.name, point[order], levels, bounds[order])
        keys = self.frame.select(*self.key_columns)
        if len(order) < len(keys):
            keys = keys[self.example[order]]
        return frames.with_arrays(keys, columns).to_native()


def named(name: str, point: np.ndarray, levels: np.ndarray, bounds: np.ndarray) -> dict[str, Any]:
    """A forecast's columns, as statsforecast names them."""
    ends = (f"{name}-{'lo' if q < 0.5 else 'hi'}-{quantiles.coverage(q):.10g}" for q in levels)
    return {name: point} | {
        e: b for e, b, q in zip(ends, bounds.T, levels, strict=True) if q != 0.5
    }


def _selected(names: list[str], columns: Columns, known: Known) -> dict[str, Output]:
    members = {*known.members, *(columns.members or ())}
    unwanted = {*known.unrelated, *layout.ROW_NUMBERS} - members
    found = outputs_of(names, members).items()
    outputs = {name: each for name, each in found if columns.selects(each[0])}
    outputs = {name: each for name, each in outputs.items() if name not in unwanted}
    if not outputs:
        raise InputError("the table has no column of a member's forecasts.")
    for (member, _), count in Counter(outputs.values()).items():
        if count > 1:
            raise InputError(f"member {member!r} has two columns for one bound.", member=member)
    return outputs


def outputs_of(names: Sequence[str], members: Collection[str] = ()) -> dict[str, Output]:
    """What each column holds, less those that hold no forecast. `members` are taken as points."""
    present, parts = set(names), set()
    if {"trend", "additive_terms", "yhat"} <= present:  # Prophet puts its components between them.
        parts = set(names[names.index("trend") : names.index("yhat")]) - {
            "yhat_lower",
            "yhat_upper",
        }
    parts |= {name for name in names if (m := re.fullmatch(_PARAMETER, name)) and m[1] in present}
    found = {name: _output(name, present) for name in names if name not in parts}
    return found | {name: (name, None) for name in names if name in members}


def _output(name: str, present: set[str]) -> Output:
    for ending, level_of in _QUANTILES.items():
        if match := re.fullmatch(f"(.+){ending}", name):
            level = round(level_of(float(match[2] or 0)), quantiles.DIGITS)
            if not 0 < level < 1:
                raise InputError(f"column {name!r} has a level of 100% or more.", member=match[1])
            return match[1], level
    member, _, side = name.rpartition("_")
    if side in ("lower", "upper") and present & {member, f"{member}_lower", f"{member}_upper"} - {
        name
    }:
        return member, PROPHET_TAIL if side == "lower" else 1 - PROPHET_TAIL
    # AutoGluon writes mean, 0.1, 0.2 and so on. Without the mean, ses_0.1 is a member's name.
    if (match := re.fullmatch(r"(.+[-_])?(0\.\d+)", name)) and f"{match[1] or ''}mean" in present:
        return f"{match[1] or ''}mean", float(match[2])
    return name, None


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
