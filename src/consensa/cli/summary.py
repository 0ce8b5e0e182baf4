"""What a command tells the user, gathered while it runs."""

import json
import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from consensa.cli import wording
from consensa.files.options import ANSWERS
from consensa.files.table import Table
from consensa.live import Live
from consensa.losses import squared_error
from consensa.panel import Task
from consensa.panel.open_ended import OpenEnded


class Summary:
    """`facts` are the keys of --json. `body` is text to show in place of the table of members."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.body: list[str] = []
        self.invalid: Counter[str] = Counter()  # by member, for commands that predict nothing
        self._members: dict[str, dict[str, Any]] = {}
        self._answers: Counter[str] = Counter()
        self._left_out: dict[str, str] = {}
        self._notes: list[str] = []
        self._troubles: dict[str, Any] = {}
        self._trouble: Any = None  # the last of the blend itself
        self._losses: defaultdict[str, float] = defaultdict(float)
        self._scored: Counter[str] = Counter()

    def count(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self.facts[name] = self.facts.get(name, 0) + amount

    def read(self, table: Table, answers: dict[str, int], truth: pl.Series | None) -> None:
        self.count(rows=table.length)
        if truth is not None:
            known = truth.is_finite().sum() if truth.dtype.is_float() else truth.count()
            self.count(labelled=int(known))
        self._answers.update(answers)
        self._left_out |= table.left_out
        for text in table.notes:
            self.note(text)

    def note(self, text: str) -> None:
        if text not in self._notes:  # each batch of a file gives the same
            self._notes.append(text)

    def score(self, predicted: pl.Series, truth: pl.Series, live: Live) -> None:
        """Add a batch to the error rate, or to the RMSE and any other loss that was fitted."""
        loss = live.model.options.objective
        if live.model.task is Task.CLASSIFICATION:
            batch = {"error": _wrong(predicted, truth, live).cast(pl.Float64).to_numpy()}
        else:
            pair = truth.to_numpy(), predicted.to_numpy()
            with np.errstate(all="ignore"):  # rows without a finite loss are not scored
                batch = {"rmse": squared_error(*pair)}
                if loss.name != "squared_error":
                    batch[loss.name] = loss(*pair)
        for name, losses in batch.items():
            finite = losses[np.isfinite(losses)]
            if len(finite):
                self._losses[name] += float(finite.sum(dtype=float))
                self._scored[name] += len(finite)
                mean = self._losses[name] / self._scored[name]
                self.facts.setdefault("score", {})[name] = mean**0.5 if name == "rmse" else mean

    def count_accepted(
        self, accepted: pl.Series, predicted: pl.Series, truth: pl.Series | None, live: Live
    ) -> None:
        self.count(accepted=int(accepted.sum()))
        if truth is not None:
            wrong = _wrong(predicted, truth, live).filter(accepted)
            self.count(accepted_labelled=wrong.count(), accepted_wrong=int(wrong.sum()))

    def on_status(self, health: Any) -> None:
        if health.status != "healthy":
            self._trouble = health

    def on_change(self, member: str, health: Any) -> None:
        """Keep the last trouble of each member, which may be over by the end of the run."""
        if health.status != "healthy":
            self._troubles[member] = health

    def describe(self, live: Live, health: bool = True) -> None:
        choice = live.method_.choice_ or live.model.method.choice_
        self.facts |= {
            "task": ANSWERS if live.model.schema.open_ended else live.model.task,
            "classes": None if live.classes_ is None else live.classes_.tolist(),
            "method": live.method_.name,
            "choice": choice and asdict(choice) | {"text": str(choice)},
            "self_correct": live.model.options.self_correct,
        }
        for member, share in zip(live.members_, live.method_.weights_, strict=True):
            self._members[member] = {"share": float(share)}
        for member, now in live.health().items() if health else ():
            self._members[member] |= _health(now, self._troubles.get(member))
        self._describe_blend(live)

    def describe_status(self, live: Live) -> None:
        self.facts["status"] = _health(live.status(), self._trouble)

    def _describe_blend(self, live: Live) -> None:
        model = live.model
        if live.rows or live.state.watch.labels:
            self.describe_status(live)
        for line in live.performance().to_dicts():
            about = self.facts if (member := line.pop("member")) is None else self._members[member]
            # JSON has no infinity.
            about["performance"] = {
                key: None if own == np.inf else own for key, own in line.items()
            }
        if model.threshold is not None:
            self.facts["threshold"] = model.threshold
        if model.bars is not None:
            curve = [{"answered": share, "error": error} for share, error in model.bars.curve.T]
            self.facts["promise"] = {
                "max_error_rate": model.options.max_error_rate,
                "answered": model.bars.answered,
                "error": model.bars.error,
                "curve": curve,
            }

    def count_left_out(self, live: Live) -> None:
        """After predicting, the stream knows best what became of each member's values."""
        for member, counts in live.left_out().items():
            self._members[member]["left_out"] = counts

    def wrote(self, **paths: Path | None) -> None:
        self.facts["wrote"] = {kind: str(path) for kind, path in paths.items() if path}

    def show(self, as_json: bool) -> None:
        members = self._members or {member: {} for member in self._answers}
        for member, about in members.items() if "rows" in self.facts else ():
            about["answered"] = self._answers[member]
            missing = self.facts["rows"] - self._answers[member]
            about.setdefault("left_out", {"missing": missing, "invalid": self.invalid[member]})
        lead = {key: self.facts[key] for key in ("status", "performance") if key in self.facts}
        facts = lead | self.facts
        facts |= {"members": members, "left_out": self._left_out, "notes": self._notes}
        text = json.dumps(facts, indent=2) if as_json else wording.text(facts, self.body)
        print(text, file=self._terminal())

    def _terminal(self) -> TextIO:
        """Standard output, unless the results went there."""
        for path in self.facts.get("wrote", {}).values():
            with suppress(OSError):
                if os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno())):
                    return sys.stderr if path != os.devnull else sys.stdout
        return sys.stdout


def _wrong(predicted: pl.Series, truth: pl.Series, live: Live) -> pl.Series:
    """Null where a row lacks either."""
    schema = live.model.schema
    if not isinstance(schema, OpenEnded):
        return predicted != truth
    wrong = pl.Series(~schema.are_right(predicted.to_numpy(), truth))
    return wrong.set(predicted.is_null() | truth.is_null(), None)


def _health(health: Any, earlier: Any = None) -> dict[str, Any]:
    """`earlier` is the last trouble, which is news only if it is over."""
    since = None if health.since is None else int(health.since)
    facts = {"status": health.status, "reason": health.reason, "since": since}
    facts |= {"cause": health.cause, "in_use": bool(health.in_use)}
    return facts | ({"earlier": _health(earlier)} if earlier and health.status == "healthy" else {})
