"""The result of `compare`, for programs, terminals and notebooks."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import polars as pl


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Every member and method, cross-validated.

    Attributes
    ----------
    verdict
        Whether blending beats the best member, does not clearly, or does not, in plain words.
    metric
        What the scores are.
    higher_is_better
        True for a metric such as accuracy, whose loss is one minus the score.
    scores
        A line for each member and method, best first: `name`, `kind`, the `mean` and `std` over
        folds, `rank`, `p_value` and `p_adjusted` (against the first line), `answered` (a share of
        the rows) and `mean_answered`.
    blend
        The best method that blends, so never "best". The next three refer to it.
    blending_wins
        Whether it beats the best member by more than chance would.
    drop_costs
        A line for each `member`, dearest first: the `cost` of leaving it out, which is negative
        if that helps, the same over the loss with all members (`relative_cost`), and `p_value`.
    smallest_set
        The fewest members found that lose next to nothing, in order of choice.
    rows
        How many rows were scored.
    folds
        How many folds were scored.
    notes
        What was left out or filled in.
    """

    verdict: str
    metric: str
    higher_is_better: bool
    scores: pl.DataFrame
    blend: str
    blending_wins: bool
    drop_costs: pl.DataFrame
    smallest_set: list[str]
    rows: int
    folds: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values that `json.dumps` accepts, with tables as lists of lines."""
        return {
            key: value.to_dicts() if isinstance(value, pl.DataFrame) else value
            for key, value in vars(self).items()
        }

    def _tables(self) -> dict[str, list[list[str]]]:
        direction = "higher" if self.higher_is_better else "lower"
        title = f"{self.metric} ({direction} is better), {self.rows:,} rows, {self.folds} folds"
        gaps = (self.scores["answered"] < 1).any()
        scores = self.scores if gaps else self.scores.drop("answered", "mean_answered")
        tables = {title: scores, f"Dropping one member from {self.blend}": self.drop_costs}
        return {
            heading: [table.columns, *([_cell(value) for value in line] for line in table.rows())]
            for heading, table in tables.items()
        }

    def __repr__(self) -> str:
        parts = [_paragraph(self.verdict)]
        for title, lines in self._tables().items():
            lines = [[_printable(cell) for cell in line] for line in lines]
            widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
            body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
            parts.append("\n".join([title, *body]))
        return "\n\n".join([*parts, *map(_paragraph, self.notes)])

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self.verdict)}</b></p>"]
        for title, (header, *lines) in self._tables().items():
            body = _html_line("th", header) + "".join(_html_line("td", line) for line in lines)
            parts.append(f"<table><caption>{escape(title)}</caption>{body}</table>")
        return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in self.notes)])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _printable(text: str) -> str:
    """A member's name must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _paragraph(text: str) -> str:
    return fill(_printable(text), 100)


def _html_line(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
