"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from consensa.files.options import Options


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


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
Method = Annotated[
    str,
    option("--method", "NAME", "auto, confidence, consensus, mean, median, vote, greedy or best."),
]
SelfCorrect = Annotated[bool, Option(help="Watch for broken members and work around them.")]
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
    "ignore": Annotated[str | None, option("--ignore", "GLOB,...", "Leave these columns out.")],
    "members": Annotated[
        str | None, option("--members", "GLOB,...", "Use these members, whatever they look like.")
    ],
    "task": Annotated[Task | None, Option(help="Settles what the values leave ambiguous.")],
    "group": Annotated[
        str | None, option("--group", "COLUMN", "Keep rows with the same value in one fold.")
    ],
    "decimal": Annotated[Decimal | None, Option(help="The decimal mark, where it is ambiguous.")],
    "missing": Annotated[
        str | None, option("--missing", "TEXT,...", "What means no answer, in place of NA etc.")
    ],
}


def reading(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options about files, gathered into its `options` parameter."""
    shared = {name: kind for name, kind in _READING.items() if name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(options=Options(**{name: given.pop(name) for name in shared}), **given)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = []
        for own in inspect.signature(command).parameters.values():
            if own.name != "options":
                parameters.append(own.replace(kind=keyword))
                continue
            for name, kind in shared.items():
                parameters.append(inspect.Parameter(name, keyword, default=None, annotation=kind))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
