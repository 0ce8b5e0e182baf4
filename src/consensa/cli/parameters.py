"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from consensa.cli.settings import Columns, Settings
from consensa.files.options import Options


class Task(StrEnum):
    classification = "classification"
    regression = "regression"
    answers = "answers"


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


def option(flag: str, metavar: str, text: str, *short: str) -> Any:
    return Option(flag, *short, metavar=metavar, help=text)


Inputs = Annotated[
    list[str],
    Argument(metavar="FILE...", help="One table, or one file for each member, or their folder."),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")]
Members = Annotated[list[str], Argument(metavar="MEMBER...", help="Members, by name.")]
Output = Annotated[Path, option("--output", "FILE", "Where to write.", "-o")]
State = Annotated[Path, option("--state", "FILE", "What earlier runs of the model have learnt.")]
AnyState = Annotated[Path | None, option("--state", "FILE", "Carry health from run to run.")]
Loss = Annotated[
    str | None,
    option("--loss", "NAME", "squared_error, absolute_error, squared_log_error or quantile."),
]
Quantile = Annotated[
    float | None, option("--quantile", "Q", "Predict this quantile of numbers, such as 0.9.")
]
Trusted = Annotated[
    str | None, option("--trusted", "MEMBER,...", "Never leave these out for disagreeing.")
]
Levels = Annotated[
    str | None, option("--level", "PERCENT,...", "Also write the bounds of these intervals.")
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]

_READING: dict[str, Any] = {
    "target": Annotated[str | None, option("--target", "COLUMN", "The true values.")],
    "labels": Annotated[Path | None, option("--labels", "FILE", "True values, joined on the id.")],
    "id": Annotated[
        str | None, option("--id", "COLUMN,...", "What identifies a row. Default: a column id.")
    ],
    "long": Annotated[
        str | None, option("--long", "ITEM,MEMBER,VALUE", "The table has a row for each answer.")
    ],
    "confidence": Annotated[
        str | None, option("--confidence", "COLUMN", "With --long: how sure each answer is.")
    ],
    "ignore": Annotated[str | None, option("--ignore", "GLOB,...", "Leave these columns out.")],
    "members": Annotated[
        str | None, option("--members", "GLOB,...", "Use these members, whatever they look like.")
    ],
    "task": Annotated[
        Task | None,
        Option(help="Settles what the values leave open. answers: each row has its own."),
    ],
    "key": Annotated[
        str | None,
        option("--key", "KEY", "Parse replies: choice, number, text, exact, or a pattern."),
    ],
    "group": Annotated[
        str | None, option("--group", "COLUMN", "Keep rows with the same value in one fold.")
    ],
    "weight": Annotated[
        str | None, option("--weight", "COLUMN", "How many rows each labelled row stands for.")
    ],
    "decimal": Annotated[Decimal | None, Option(help="The decimal mark, where it is ambiguous.")],
    "missing": Annotated[
        str | None, option("--missing", "TEXT,...", "What means no answer, in place of NA etc.")
    ],
    "encoding": Annotated[
        str | None, option("--encoding", "NAME", "Of text that is not UTF-8, such as cp1252.")
    ],
    "sheet": Annotated[
        str | None, option("--sheet", "NAME", "The sheet of a workbook. Default: the first.")
    ],
}
_FITTING: dict[str, Any] = {
    "method": Annotated[
        str,
        option(
            "--method",
            "NAME",
            "auto, confidence, consensus, mean, trimmed, median, vote, greedy or best.",
        ),
    ],
    "loss": Loss,
    "quantile": Quantile,
    "self_correct": Annotated[bool, Option(help="Watch for broken members and work around them.")],
    "warn_only": Annotated[
        bool, Option("--warn-only", help="Report broken members, but go on using them.")
    ],
    "trusted": Trusted,
    "costs": Annotated[
        str | None,
        option("--costs", "NAME=PRICE,...", "Each member's cost a row: show what budgets buy."),
    ],
    "threshold": Annotated[
        str | None,
        option("--threshold", "P", "Predict the second class from P up; or f1, balanced_accuracy."),
    ],
    "max_error_rate": Annotated[
        float | None,
        option("--max-error-rate", "RATE", "Mark the rows to accept within this, such as 0.05."),
    ],
}
_WRITING: dict[str, Any] = {
    "level": Levels,
    "submission": Annotated[
        str | None,
        option(
            "--submission",
            "NAME[=COLUMN]",
            "Write just the id, and the prediction or another output column as NAME.",
        ),
    ],
}
_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def reading(*without: str) -> _Decorator:
    """Give a command the options about its input, gathered into its parameter `options`."""
    return _gathered("options", Options, _READING, without)


def fitting(*without: str) -> _Decorator:
    """Give a command the options about the fit, gathered into its parameter `settings`."""
    return _gathered("settings", Settings, _FITTING, without)


def writing() -> _Decorator:
    """Give a command the options about its output, gathered into its parameter `columns`."""
    return _gathered("columns", Columns, _WRITING, ())


def _gathered(
    parameter: str, record: type, annotations: dict[str, Any], without: tuple[str, ...]
) -> _Decorator:
    """Typer reads a signature, so this puts the record's fields in the parameter's place."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    fields = [
        inspect.Parameter(name, keyword, default=getattr(record, name), annotation=annotation)
        for name, annotation in annotations.items()
        if name not in without
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            gathered = record(**{field.name: given.pop(field.name) for field in fields})
            command(**{parameter: gathered}, **given)

        parameters = []
        for own in inspect.signature(command).parameters.values():
            parameters += fields if own.name == parameter else [own.replace(kind=keyword)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
