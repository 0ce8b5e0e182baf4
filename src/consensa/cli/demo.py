"""Fit on real data, break a member mid-stream, and show the recovery beside today's tools."""

import os

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.table import Table
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from consensa import report
from consensa.blend import BlendClassifier

ONSET = 300
# Made up, as if each model were a paid service.
PRICES = {"bayes": 0, "logistic": 1, "neighbours": 5, "forest": 10, "extra trees": 10}
Outputs = dict[str, np.ndarray]


def run(report_path: str | os.PathLike[str], console: Console) -> None:
    with console.status("Training five models on scikit-learn's handwritten digits"):
        fitted, y, stream, truth = predictions()
        blend = BlendClassifier(costs=PRICES).fit(fitted, y)
        stacking = LogisticRegression().fit(np.hstack(list(fitted.values())), y)
    thrift = _thrift(blend, stream, truth)
    victim = min(fitted, key=lambda name: log_loss(y, fitted[name]))
    stream[victim][ONSET:] = np.roll(stream[victim][ONSET:], 1, axis=1)
    console.print(
        f"Five models predict {len(truth)} digits. At row {ONSET} the best of them, "
        f"[bold]{victim}[/], starts to send its classes in the wrong order. No labels arrive.\n"
    )
    live = blend.live(
        on_change=lambda name, health: console.print(
            f"  {name} is [bold]{health.status}[/]"
            + (f" since row {health.since}: {escape(health.reason)}" if health.reason else "")
        )
    )
    outputs = {
        "consensa": live.predict_proba(stream),
        "soft voting": np.mean(list(stream.values()), axis=0),
        "stacking": stacking.predict_proba(np.hstack(list(stream.values()))),
    }
    console.print(_scores(outputs, truth))
    console.print(_estimates(blend, stream, truth, victim), highlight=False)
    console.print(thrift, highlight=False)
    report.write(report_path, blend.live(), stream, truth, title="consensa demo")
    console.print(f"Report: {escape(os.fspath(report_path))}", highlight=False)


def predictions() -> tuple[Outputs, np.ndarray, Outputs, np.ndarray]:
    """Out-of-fold predictions and their labels; then the same for rows that no model has seen."""
    pixels, digits = load_digits(return_X_y=True)
    X, X_new, y, truth = train_test_split(
        pixels / 5, digits, test_size=0.5, stratify=digits, random_state=0
    )
    members = {
        "logistic": LogisticRegression(max_iter=500),
        "neighbours": KNeighborsClassifier(),
        "forest": RandomForestClassifier(60, random_state=0),
        "extra trees": ExtraTreesClassifier(60, random_state=0),
        "bayes": GaussianNB(var_smoothing=0.05),
    }
    fitted = {n: cross_val_predict(m, X, y, method="predict_proba") for n, m in members.items()}
    return fitted, y, {n: m.fit(X, y).predict_proba(X_new) for n, m in members.items()}, truth


def _thrift(blend: BlendClassifier, stream: Outputs, truth: np.ndarray) -> str:
    """What a budget saves while all is well. A request is a row's number, to look up."""
    members = {name: output.__getitem__ for name, output in stream.items()}
    lines = ["\nIf the models charged from 0 to 10 a digit, and none broke:"]
    for budget, how in ((None, "asking all five"), (5.0, "on a budget of 5")):
        service = blend.connect(members, budget=budget)
        error = np.mean(service.predict(np.arange(len(truth))) != truth)
        cost = sum(own["cost"] for own in service.usage().values()) / len(truth)
        lines.append(f"  {how:<17} a digit costs {cost:4.1f}, and the error is {error:.1%}")
    return "\n".join(lines) + "\n"


def _estimates(blend: BlendClassifier, stream: Outputs, truth: np.ndarray, victim: str) -> str:
    after = {name: output[ONSET:] for name, output in stream.items()}
    estimated = dict(blend.performance(after).select("member", "estimated").iter_rows())
    true = np.mean(after[victim].argmax(1) != truth[ONSET:])
    return (
        f"\nWithout labels, the error of {victim} after the fault is estimated at "
        f"{estimated[victim]:.1%}. It was {true:.1%}."
    )


def _scores(outputs: Outputs, truth: np.ndarray) -> Table:
    table = Table("", box=None, title=" ")
    for heading in ("log-loss before", "log-loss after", "error before", "error after"):
        table.add_column(heading, justify="right")
    halves = slice(ONSET), slice(ONSET, None)
    for name, p in outputs.items():
        losses = [f"{log_loss(truth[rows], p[rows]):.3f}" for rows in halves]
        errors = [f"{np.mean(p[rows].argmax(1) != truth[rows]):.1%}" for rows in halves]
        table.add_row(name, *losses, *errors)
    return table
