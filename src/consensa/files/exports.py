"""Which columns of a member's own file hold its output, under the names that tools give them.

H2O           predict, with p0 and p1 or with the classes' own names; cal_p0 if calibrated
tidymodels    .pred, or .pred_class and .pred_CLASS
PyCaret       prediction_label, with prediction_score or prediction_score_CLASS
Hugging Face  label and score
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from consensa.errors import InputError
from consensa.files import names
from consensa.files.column import Column
from consensa.files.screening import are_probabilities, is_cut_from, likeness
from consensa.panel import Kind
from consensa.panel.names import split_header

_ANSWER = re.compile(
    r"(?i)\.?pred(ict|iction|icted)?([_ ]?(class|label))?|y_?(pred|hat)|forecast|answer"
)
_ANSWER_OR_TRUTH = re.compile(r"(?i)label|class")
_SURENESS = re.compile(r"(?i)(pred(iction)?[_ ])?(score|conf(idence)?|prob(a|ability)?)")
_SCORE = re.compile(r"(?i)(raw_)?(score|margin|logit|rank|decision(_function)?)s?")
_CLASS_SCORE = re.compile(r"(?i)(score|margin|logit)s?_+(?P<name>.+)")
_CLASS_CHANCE = re.compile(
    r"(?i)(?P<prefix>(cal_)?p(?=-?\d+$)|.+__|cal_"
    r"|(p|prob|proba|probability|\.?pred|(prediction_)?score)[_. ])(?P<name>.+)"
)
_SAME_LABELS = 0.99  # Copies of the true values agree on this share of rows; models seldom do.


@dataclass(frozen=True)
class Context:
    """What else is known of a member's file. All columns are lined up on the same rows."""

    target: Column | None
    other_files: list[list[Column]]
    fitted: Kind | None  # the kind of output that a model expects of this member
    names_count: bool


def output(columns: list[Column], context: Context) -> list[Column]:
    """The columns that hold the output, each with the suffix that it would have in a wide file."""
    columns = [column for column in columns if column.sample.count()] or columns[:1]
    if len(columns) == 1:
        return [_lone(columns[0], context)]
    chosen = _by_class(columns) or _with_confidence(columns, context)
    if chosen:
        return chosen
    rest = [column for column in columns if not _is_truth(column, context)]
    named = _named(rest, _ANSWER)
    chances = [column for column in rest if column.is_chance and names.claimed_class(column.name)]
    hard = named and not any(column.has_fractions for column in named)
    if len(chances) == 1 and hard and context.fitted is not Kind.LABEL:
        return [_lone(chances[0], context)]  # it says more than the labels beside it
    for choice in (rest, named):
        if len(choice) == 1:
            return [_lone(choice[0], context)]
    raise InputError(
        f"{columns[0].source.path}: with several files each is one member, but this one has "
        f"columns {names.some(c.name for c in columns)}, which are not probabilities that sum to "
        "1; leave out all but the prediction with --ignore"
    )


def _lone(column: Column, context: Context) -> Column:
    """Numbers, labels or a probability, unless both its name and its values say score."""
    if context.fitted is not None:
        is_score = context.fitted is Kind.SCORE
    else:
        two_classes = (
            context.target is not None and context.target.sample.drop_nulls().n_unique() == 2
        )
        named = _SCORE.fullmatch(_own_name(column)) is not None
        is_score = named and two_classes and column.is_numbers and not column.is_chance
    if is_score:
        return replace(column, suffix="score")
    name = _own_name(column)
    if column.name.isdigit() or not context.names_count:  # pandas calls an unnamed column 0
        return column
    return replace(column, claim=names.claimed_class(name) or name)


def _by_class(columns: list[Column]) -> list[Column]:
    """A column for each class: probabilities that sum to 1, or else scores."""
    numeric = [column for column in columns if column.is_numbers]
    families = defaultdict(list)
    for column in numeric:
        if found := _CLASS_CHANCE.fullmatch(column.name):
            name = found["name"].lstrip("_")
            if name != "class":  # tidymodels' hard label
                families[found["prefix"].casefold()].append(replace(column, suffix=name))
    calibrated_first = sorted(families, key=lambda prefix: not prefix.startswith("cal_"))
    bare = [replace(column, suffix=column.name) for column in numeric]
    answers = _named(columns, _ANSWER)
    said = {text for column in answers if not column.is_numbers for text in column.sample}
    candidates = [
        *(families[prefix] for prefix in calibrated_first),
        bare,
        [c for c in bare if not _ANSWER.fullmatch(c.name) and not names.is_truth(c.name)],
        [c for c in bare if c.is_chance and c.has_fractions and not _ANSWER.fullmatch(c.name)],
        [c for c in bare if c.name in said],
    ]
    for candidate in candidates:
        if are_probabilities(candidate):
            return candidate
    scores = [
        replace(column, suffix=f"score__{found['name']}")
        for column in numeric
        if (found := _CLASS_SCORE.fullmatch(column.name))
    ]
    return scores if len(scores) > 1 else []


def _with_confidence(columns: list[Column], context: Context) -> list[Column]:
    """A label and how sure the member is of it, or else the probability that it came from."""
    labels = _named(columns, _ANSWER) or _named(columns, _ANSWER_OR_TRUTH)
    scores = [column for column in _named(columns, _SURENESS) if column.is_numbers]
    if len(labels) != 1 or len(scores) != 1:
        return []
    label = labels[0]
    score = scores[0]
    both = [replace(label, suffix="label"), replace(score, suffix="confidence")]
    if context.fitted is Kind.CONFIDENCE:
        return both
    if label.has_fractions or context.fitted is Kind.NUMBER:
        return []
    if context.fitted is not None:
        return [_lone(label if context.fitted is Kind.LABEL else score, context)]
    if is_cut_from(label, score):
        return [_lone(score, context)]
    if _ANSWER.fullmatch(label.name) or _is_answer(label, score, context):
        return both
    return [_lone(score, context)]


def _is_answer(label: Column, score: Column, context: Context) -> bool:
    """Whether a column such as `label` is the member's answer, and not the true value."""
    namesakes = [
        c for file in context.other_files for c in file if names.find(label.name, [c.name])
    ]
    witnesses = namesakes if context.target is None else [context.target]
    shares = [share for other in witnesses if (share := likeness(label, other)) is not None]
    if shares and max(shares) < _SAME_LABELS:
        return True
    # A probability of one class falls below a half on the rows of the other.
    levels = label.sample.drop_nulls().n_unique()
    if levels <= 2 and score.sample.is_between(0.5, 1).all():
        return True
    if shares:
        return False
    if levels > 2 and not label.is_numbers:
        return True
    raise InputError(
        f"{label.source.path}: {label.name!r} could be the true values or the member's answers; "
        f"pass --target {label.name} if they are true, or else rename the column to prediction"
    )


def _named(columns: list[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [column for column in columns if pattern.fullmatch(_own_name(column))]


def _is_truth(column: Column, context: Context) -> bool:
    target = [] if context.target is None else [context.target.name]
    return names.is_truth(column.name) or names.find(column.name, target) is not None


def _own_name(column: Column) -> str:
    """Without the member's, as in `bert__label`."""
    return split_header(column.name)[1] or column.name
