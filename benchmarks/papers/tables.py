"""The study's tables, in Markdown. Errors come as data set -> column -> error by fold."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import median_low

import numpy as np

from consensa.evaluation.statistics import ALPHA, corrected_t_test, ranks, wilcoxon_test

from . import published
from .confidence import AUTO, BOOSTERS
from .corruption import SHARES
from .datasets import REAL
from .published import PAPER, title

Errors = dict[str, dict[str, np.ndarray]]
Test = Callable[[np.ndarray, np.ndarray], float]

CLOSE = 0.01  # How near Table 2 counts as reproduced.
HOLDS = 1.25  # A method has broken down once its loss is this many times the clean mean's.


def markdown(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in (header, rule, *lines))


def _figure(error: float) -> str:
    return f"{error:.2g}" if 0 < error < 0.001 else f"{error:.4f}"


def _mark(ours: np.ndarray, theirs: np.ndarray, test: Test = wilcoxon_test) -> str:
    if test(ours, theirs) >= ALPHA:
        return ""
    return "▲" if ours.mean() < theirs.mean() else "▼"


def _ranks(by_column: dict[str, np.ndarray], columns: Sequence[str]) -> np.ndarray:
    return ranks(np.array([by_column[column].mean() for column in columns]))


def _average_ranks(errors: Errors, columns: Sequence[str]) -> dict[str, float]:
    means = np.mean([_ranks(by_column, columns) for by_column in errors.values()], axis=0)
    return dict(zip(columns, means, strict=True))


def _real(errors: Errors) -> Errors:
    return {name: errors[name] for name in REAL if name in errors}


def mean_errors(errors: Errors, columns: Sequence[str], rows: dict[str, int]) -> str:
    lines = []
    for name, found in errors.items():
        cells = [
            f"{_figure(found[column].mean())}{_mark(found[PAPER], found[column])} ({rank:g})"
            for column, rank in zip(columns, _ranks(found, columns), strict=True)
        ]
        lines.append([title(name), f"{rows[name]:,}", *cells])
    return markdown(["data", "rows", *columns], lines)


def variances(errors: Errors, columns: Sequence[str]) -> str:
    """The variance of the error over folds, as CSV."""
    lines = [
        [title(name), *(f"{found[column].var(ddof=1):.1e}" for column in columns)]
        for name, found in errors.items()
    ]
    return "".join(",".join(line) + "\n" for line in (["data", *columns], *lines))


def standings(errors: Errors, columns: Sequence[str], folds: int) -> str:
    def corrected(first: np.ndarray, second: np.ndarray) -> float:
        return float(corrected_t_test(first, second, 1 / (folds - 1)))

    def record(ours: str, theirs: str, test: Test) -> str:
        marks = Counter(_mark(found[ours], found[theirs], test) for found in errors.values())
        return "" if ours == theirs else f"{marks['▲']} / {marks['']} / {marks['▼']}"

    combiners = [column for column in columns if column not in BOOSTERS]
    averages = {
        "rank": _average_ranks(errors, columns),
        "rank among combiners": _average_ranks(errors, combiners),
    }
    if real := _real(errors):
        averages["the same, real sets only"] = _average_ranks(real, combiners)
    duels = {
        "paper's method against it": (PAPER, wilcoxon_test),
        "`auto` against it": (AUTO, wilcoxon_test),
        "the same, corrected t-test": (AUTO, corrected),
    }
    lines = [
        [
            column,
            *(f"{rank[column]:.2f}" if column in rank else "" for rank in averages.values()),
            *(record(ours, column, test) for ours, test in duels.values()),
        ]
        for column in columns
    ]
    return markdown(["method", *averages, *duels], lines)


def beside_published(errors: Errors, columns: Sequence[str]) -> str:
    shared = [column for column in columns if column in published.COLUMNS]

    def cell(name: str, column: str) -> str:
        return f"{_figure(errors[name][column].mean())} / {_figure(published.ERRORS[name][column])}"

    names = [name for name in errors if name in published.ERRORS]
    lines = [[title(name), *(cell(name, column) for column in shared)] for name in names]
    return markdown(["data", *shared], lines)


def claims(errors: Errors, columns: Sequence[str]) -> str:
    """The three claims of the study, judged from the errors."""
    combiners = [column for column in columns if column not in BOOSTERS]
    lines, scopes = [], {f"all {len(errors)} sets": errors}
    if real := _real(errors):
        gaps = {n: abs(e[PAPER].mean() - published.ERRORS[n][PAPER]) for n, e in real.items()}
        widest = max(gaps, key=gaps.get)
        wins = sum(found[AUTO].mean() < found[PAPER].mean() for found in real.values())
        lines = [
            (
                f"The paper's method is within {CLOSE} of Table 2 on the real sets",
                gaps[widest] <= CLOSE,
                f"widest gap {gaps[widest]:.4f}, on {title(widest)}",
            ),
            (
                "`auto` has a lower error than it on at least four of those",
                wins >= 4,
                f"{wins} of {len(real)}",
            ),
        ]
        scopes["real sets"] = real
    for scope, some in scopes.items():
        others = _average_ranks(some, combiners)
        ours = others.pop(AUTO)
        rival = min(others, key=others.get)
        claim = f"`auto` has the best average rank among combiners, {scope}"
        lines.append((claim, ours < others[rival], f"{ours:.2f}; {rival} has {others[rival]:.2f}"))
    judged = [(claim, "yes" if holds else "**no**", figure) for claim, holds, figure in lines]
    return markdown(["claim", "holds", "measured"], judged)


def breakdown(curves: dict[str, dict[tuple[str, str], dict[str, np.ndarray]]]) -> str:
    """For each method and fault, the largest share of corrupted members that it withstands."""

    def withstood(fault: str, method: str) -> str:
        shares = []
        for methods in curves[fault].values():
            if method in methods:
                held = np.logical_and.accumulate(methods[method] <= HOLDS * methods["mean"][0])
                shares.append(SHARES[held].max(initial=0))
        return f"{median_low(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"

    def clean(method: str) -> str:
        panels = [found for found in next(iter(curves.values())).values() if method in found]
        return f"{np.mean([found[method][0] / found['mean'][0] for found in panels]):.2f}"

    names = {m: None for panels in curves.values() for found in panels.values() for m in found}
    lines = [[name, clean(name), *(withstood(f, name) for f in curves)] for name in sorted(names)]
    faults = [f"withstands, {fault.replace('_', ' ')}" for fault in curves]
    return markdown(["method", "clean loss / mean's", *faults], lines)
