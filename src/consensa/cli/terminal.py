"""Printing. Names from users' files stay text: no markup, no control characters."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from consensa._utils.text import printable


def say(line: str) -> None:
    """One line on standard error, which leaves standard output to the summary."""
    print(printable(line), file=sys.stderr)


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Rows as lines, with one `<` or `>` in `align` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip()
        for row in cells
    ]


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show work going on, on a terminal only. Gives a function to call with (done, total)."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    parts = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*parts, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
