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
from consensa.files.column import SAMPLE_ROWS, Column
from consensa.files.screening import are_probabilities, is_cut_from, likeness
from consensa.panel import Kind
from consensa.panel.names import claimed_class, split_header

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
_NEARLY_ALL = 0.99  # Models seldom agree on more of the rows, but true values with a slip do.
# A column is compared with at most so many other files, which is enough to tell its role.
_WITNESSES = 5


@dataclass(frozen=True)
class Context:
    """What else is known of a member's file. All columns are lined up on the same rows."""

    target: Column | None
    other_files: list[list[Column]]
    fitted: Kind | None  # the kind of output, if a model or the task has settled it
    names_count: bool


def output(columns: list[Column], context: Context) -> list[Column]:
    """The columns that hold the output, each with the suffix that it would have in a wide file."""
    columns = [column for column in columns if column.sample.count()] or columns[:1]
    if len(columns) == 1:
        return [_lone(columns[0], context)]
    if context.fitted is not Kind.NUMBER:
        chosen = _probabilities(columns) or _scores(columns) or _with_confidence(columns, context)
        if chosen:
            return chosen
    rest = [column for column in columns if not _is_truth(column, context)]
    named = _named(rest, _ANSWER)
    chances = [column for column in rest if column.is_chance and claimed_class(column.name)]
    hard = named and not any(column.has_fractions for column in named)
    if len(chances) == 1 and hard and context.fitted not in (Kind.LABEL, Kind.NUMBER):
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
        two_classes = context.target is not None and context.target.levels == 2
        named = _SCORE.fullmatch(_own_name(column)) is not None
        is_score = named and two_classes and column.is_numbers and not column.is_chance
    if is_score:
        return replace(column, suffix="score")
    name = _own_name(column)
    if column.name.isdigit() or not context.names_count:  # pandas calls an unnamed column 0
        return column
    return replace(column, claim=claimed_class(name) or name)


def _probabilities(columns: list[Column]) -> list[Column]:
    """The columns that sum to 1: those with one prefix, or else those that bear classes' names."""
    numeric = [column for column in columns if column.is_numbers]
    families = defaultdict(list)
    for column in numeric:
        if found := _CLASS_CHANCE.fullmatch(column.name):
            name = found["name"].lstrip("_")
            if name != "class":  # tidymodels' hard label
                families[found["prefix"].casefold()].append(replace(column, suffix=name))
    calibrated_first = sorted(families, key=lambda prefix: not prefix.startswith("cal_"))
    bare = [replace(column, suffix=column.name) for column in numeric]
    said = _said(columns)
    candidates = [
        *(families[prefix] for prefix in calibrated_first),
        bare,
        [c for c in bare if not _ANSWER.fullmatch(c.name) and not names.is_truth(c.name)],
        [c for c in bare if c.is_chance and c.has_fractions and not _ANSWER.fullmatch(c.name)],
        [c for c in bare if c.name in said],
    ]
    return next(filter(are_probabilities, candidates), [])


def _scores(columns: list[Column]) -> list[Column]:
    """A score for each class. Beside an answer, `score_math` and `score_art` may be features."""
    scores = {
        found["name"]: replace(column, suffix=f"score__{found['name']}")
        for column in columns
        if column.is_numbers and (found := _CLASS_SCORE.fullmatch(column.name))
    }
    if len(scores) < 2 or (_named(columns, _ANSWER) and not _said(columns) & scores.keys()):
        return []
    return list(scores.values())


def _said(columns: list[Column]) -> set[str]:
    """The labels that the file's answers begin with."""
    answers = _named(columns, _ANSWER)
    return {text for column in answers for text in column.filled().head(SAMPLE_ROWS)}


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
    if label.has_fractions:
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
    others = (column for file in context.other_files for column in file)
    namesakes = [column for column in others if column.name.casefold() == label.name.casefold()]
    witnesses = namesakes[:_WITNESSES] if context.target is None else [context.target]
    shares = [share for other in witnesses if (share := likeness(label, other)) is not None]
    if shares and max(shares) < _NEARLY_ALL:
        return True
    # A probability of one class would fall below a half on the rows of the other.
    if label.levels <= 2 and score.sample.is_between(0.5, 1).all():
        return True
    if 1 in shares:
        return False
    if label.levels > 2 and not label.is_numbers:
        return True
    raise InputError(
        f"{label.source.path}: {label.name!r} could be the true values or the member's answers; "
        f"if they are true, pass --target {label.name} or --ignore {label.name}, and if not, "
        "rename the column to prediction"
    )


def _named(columns: list[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [column for column in columns if pattern.fullmatch(_own_name(column))]


def _is_truth(column: Column, context: Context) -> bool:
    target = [] if context.target is None else [context.target.name]
    return names.is_truth(column.name) or names.find(column.name, target) is not None


def _own_name(column: Column) -> str:
    """Without the member's, as in `bert__label`."""
    return split_header(column.name)[1] or column.name
