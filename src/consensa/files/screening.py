"""Columns that are plainly no member. Each check gives the reason, or None to keep the column."""

import numpy as np
import polars as pl

from consensa.files import names
from consensa.files.classes import Classes
from consensa.files.column import Column
from consensa.panel import marks
from consensa.panel.marks import ENOUGH_ROWS

_DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    r"|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4})"
)
# A member may well be right on all of a few control items, but not on this many.
MANY_CONTROLS = 200


def by_name(column: Column) -> str | None:
    if column.suffix is None and names.is_truth(column.member):
        return "named like the true values (see --target)"
    if column.rows is not None:  # a long table's members were chosen by the user
        return None
    if kind := names.bookkeeping(column.member if column.suffix is None else column.name):
        return f"named like {kind}"
    return None


def by_type(column: Column) -> str | None:
    if column.values.dtype.is_temporal():
        return "dates or times"
    if not column.is_plain:
        return f"holds {column.values.dtype}"
    sample = column.sample
    if not sample.count():
        return None if column.filled().count() else "empty"
    if not sample.dtype.is_float():
        return "dates or times" if 2 * sample.str.contains(_DATE).sum() > sample.count() else None
    return None


def row_numbers(column: Column, others: list[Column]) -> str | None:
    """0, 1, 2, ... in any order, unless the other columns say much the same."""
    if not column.sample.dtype.is_float() or column.sample.n_unique() < len(column.sample):
        return None
    sample = column.sample.to_numpy()
    if len(sample) < 3 or (sample % 1).any() or np.ptp(sample) >= len(column.values):
        return None
    numeric = [other.sample.to_numpy() for other in others if other.sample.dtype.is_float()]
    # A few small whole numbers run in sequence by chance, so there anything near them will do.
    few = len(sample) < ENOUGH_ROWS
    reach = [2 * len(sample) if few and not (other % 1 > 0).any() else 1 for other in numeric]
    echoed = sum(np.mean(np.abs(o - sample) < r) > 0.5 for o, r in zip(numeric, reach, strict=True))
    return "row numbers" if others and 2 * echoed < len(others) else None


def copy_of_target(column: Column, target: Column, classify: bool) -> str | None:
    """The target again, or its classes under other names."""
    if not _mirrors(column.sample, target.sample, classify):
        return None
    whole = (c.filled() if classify else c.numbers().fill_nan(None) for c in (column, target))
    return "a copy of the target" if _mirrors(next(whole), next(whole), classify) else None


def _mirrors(ours: pl.Series, truth: pl.Series, classify: bool) -> bool:
    pairs = pl.DataFrame({"ours": ours, "truth": truth}).drop_nulls()
    if pairs.height < max(0.9 * truth.count(), 1):
        return False
    controls = pairs.height < min(0.9 * ours.count(), MANY_CONTROLS)
    ours, truth = pairs.get_columns()
    if classify and (controls or truth.n_unique() < 2):
        return False
    if not classify:
        return ours.dtype.is_float() and np.allclose(ours, truth, rtol=1e-6, atol=0)
    if ours.dtype == truth.dtype and (ours == truth).all():
        return True
    return pairs.height >= ENOUGH_ROWS and pairs.n_unique() == ours.n_unique() == truth.n_unique()


def likeness(column: Column, other: Column) -> float | None:
    """On what share of rows one column's labels follow from the other's, under whatever names."""
    pairs = pl.DataFrame({"ours": column.sample, "theirs": other.sample}).drop_nulls()
    if pairs.height < ENOUGH_ROWS:
        return None
    counts = pairs.group_by("ours", "theirs").len()
    best = (counts.group_by(side).agg(pl.col("len").max())["len"].sum() for side in pairs.columns)
    return min(map(float, best)) / pairs.height


def no_number(column: Column) -> str | None:
    return None if column.sample.dtype.is_float() else f"text, such as {_example(column)}"


def id_or_clock(column: Column, typical: np.ndarray) -> str | None:
    """Sorted or whole numbers that are unlike each row's `typical` value."""
    if not column.sample.dtype.is_float():
        return None
    sample = column.sample.to_numpy()
    both = ~np.isnan(sample + typical)
    ours, theirs = sample[both], typical[both]
    if len(ours) < 3:
        return None
    steps = np.diff(ours)
    in_order = (steps >= 0).all() or (steps <= 0).all()
    distance, levels = np.median(np.abs(ours - theirs)), len(np.unique(ours))
    codes = levels > 2 and len(ours) >= ENOUGH_ROWS and distance > 3 * theirs.std()
    if not in_order and ((ours % 1).any() or (levels < len(ours) and not codes)):
        return None
    far = distance > 3 * np.ptp(theirs) + np.median(np.abs(theirs))
    varied = len(ours) >= ENOUGH_ROWS and np.ptp(ours) > 0 and np.ptp(theirs) > 0
    unrelated = varied and abs(np.corrcoef(ours, theirs)[0, 1]) < 0.3
    # A clock follows any trend. Unsorted numbers that follow the rest are a member in other units.
    stray = unrelated or (far and (in_order or not varied))
    return "looks like an id or a clock" if stray else None


def no_class(column: Column, classes: Classes) -> str | None:
    """Most values are not classes. Fractions are kept, to be used or refused as probabilities."""
    sample = column.sample.drop_nulls()
    if sample.dtype.is_float():
        if len(classes) == 2 and sample.is_between(0, 1).all() or (sample % 1 != 0).any():
            return None
        sample = column.filled().drop_nulls().head(len(sample)).str.strip_suffix(".0")
    counts = sample.alias("text").value_counts()
    # -1 may be how a rule abstains, which the user is asked about.
    known = sum(n for text, n in counts.rows() if classes.find(text) is not None or text == "-1")
    if 2 * known >= len(sample):
        return None
    return f"values such as {_example(column)} are not among the classes ({classes})"


def no_vote(column: Column, others: list[Column]) -> str | None:
    """With no classes to go by: voters use the same words, and sometimes on the same row."""
    ours = column.sample
    if not others or not ours.count() or (ours.dtype.is_float() and (ours % 1 != 0).any()):
        return None
    if _is_rule(column) and any(_is_rule(o) and o.is_numbers == column.is_numbers for o in others):
        return None
    for other in others:
        theirs = other.sample
        if ours.dtype != theirs.dtype:
            continue
        if not ours.dtype.is_float():
            ours, theirs = ours.str.to_lowercase(), theirs.str.to_lowercase()
        same = ours == theirs
        if same.count() >= ENOUGH_ROWS:
            if same.sum() > 0.05 * same.count() and _shares_words(ours, theirs):
                return None
        elif ours.is_in(theirs.implode()).any():
            return None
    return f"values such as {_example(column)} do not match the other columns'"


def usual(columns: list[Column]) -> list[Column]:
    """One member's columns, without those that it seldom fills, such as one for error messages."""
    most = max((column.values.count() for column in columns), default=0)
    return [column for column in columns if 2 * column.values.count() >= most]


def is_cut_from(label: Column, score: Column) -> bool:
    """Whether the label is the second of two classes just where the score is high."""
    return marks.is_cut_from(label.sample.to_numpy(), score.sample.to_numpy())


def are_probabilities(columns: list[Column]) -> bool:
    """Whether the columns sum to 1 on most rows."""
    return marks.sum_to_one([column.sample.to_numpy() for column in columns])


def _is_rule(column: Column) -> bool:
    """Whether the column names one class or abstains, so that it may never agree with another."""
    return column.sample.has_nulls() and column.levels == 1


def _shares_words(ours: pl.Series, theirs: pl.Series) -> bool:
    return 2 * ours.is_in(theirs.implode()).sum() >= ours.count()


def _example(column: Column) -> str:
    return repr(column.filled().drop_nulls()[0][:30])
