"""What a command tells the user: the same facts as text or as JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from consensa.cli.terminal import columns, printable
from consensa.files import names
from consensa.files.table import Table
from consensa.live import Live

_MEMBERS_SHOWN = 30


class Summary:
    """Gathers facts while a command runs."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.body: list[str] = []
        self._members: dict[str, dict[str, Any]] = {}
        self._answers: Counter[str] = Counter()
        self._left_out: dict[str, str] = {}
        self._notes: list[str] = []
        self._troubles: dict[str, Any] = {}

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
        self._notes += table.notes

    def note(self, text: str) -> None:
        self._notes.append(text)

    def on_change(self, member: str, health: Any) -> None:
        """Keep the last trouble of each member, which may be over by the end of the run."""
        if health.status != "healthy":
            self._troubles[member] = health

    def describe(self, live: Live, health: bool = True) -> None:
        classes = None if live.classes_ is None else live.classes_.tolist()
        task = "regression" if classes is None else "classification"
        self.facts |= {"task": task, "classes": classes, "method": live.method_.name}
        for member, share in zip(live.members_, live.method_.weights_, strict=True):
            self._members[member] = {"share": float(share)}
        for member, now in live.health().items() if health else ():
            self._members[member] |= _health(now)
            if now.status == "healthy" and member in self._troubles:
                self._members[member]["earlier"] = _health(self._troubles[member])

    def wrote(self, **paths: Path | None) -> None:
        self.facts["wrote"] = {kind: str(path) for kind, path in paths.items() if path}

    def show(self, as_json: bool) -> None:
        members = self._members or {member: {} for member in self._answers}
        for member, facts in members.items() if "rows" in self.facts else ():
            facts["answered"] = self._answers[member]
        if as_json:
            rest = {"members": members, "left_out": self._left_out, "notes": self._notes}
            print(json.dumps(self.facts | rest, indent=2))
            return
        blocks = [self._headline(len(members)), self.body or self._table(), self._remarks(members)]
        print("\n\n".join("\n".join(map(printable, block)) for block in blocks if block))

    def _headline(self, members: int) -> list[str]:
        facts = self.facts
        rows = (
            _some(facts["rows"], "row")
            if "rows" in facts
            else f"{_some(facts['seen'], 'row')} seen"
        )
        if "labelled" in facts:
            rows += f" ({facts['labelled']:,} labelled)"
        classes = facts["classes"]
        task = f"{len(classes):,} classes ({names.some(classes, 10)})" if classes else "numbers"
        method = f", method {facts['method']}" if "method" in facts else ""
        return [f"{rows}, {_some(members, 'member')}, {task}{method}"]

    def _table(self) -> list[str]:
        """The largest shares, and every member that is or was in trouble."""
        ranked = sorted(self._members.items(), key=lambda item: -item[1]["share"])
        rows = [["member", "share", "answered", "status"]]
        for rank, (member, facts) in enumerate(ranked):
            if rank < _MEMBERS_SHOWN or _status(facts) not in ("", "healthy"):
                rows.append(
                    [member, f"{facts['share']:.1%}", self._coverage(facts), _status(facts)]
                )
        used = [i for i in range(4) if any(row[i] for row in rows[1:])]
        lines = columns([[row[i] for i in used] for row in rows], "".join("<>><"[i] for i in used))
        hidden = len(ranked) + 1 - len(rows)
        return lines + ([f"and {hidden:,} more, which --json lists"] if hidden else [])

    def _coverage(self, facts: dict[str, Any]) -> str:
        if "answered" not in facts:
            return ""
        rows = self.facts["rows"]
        return "all" if facts["answered"] == rows else f"{facts['answered']:,} of {rows:,}"

    def _remarks(self, members: dict[str, dict[str, Any]]) -> list[str]:
        facts, lines = self.facts, []
        by_reason: dict[str, list[str]] = {}
        for name, reason in self._left_out.items():
            by_reason.setdefault(reason, []).append(name)
        lines += [f"Left out {names.some(found)}: {why}" for why, found in by_reason.items()]
        gaps = [m for m, about in members.items() if about.get("answered") != facts.get("rows")]
        if gaps and (self.body or len(members) > _MEMBERS_SHOWN):
            least = min(self._answers[member] for member in gaps)
            lines.append(f"Answered only some rows, as few as {least:,}: {names.some(gaps)}")
        lines += self._notes
        if facts.get("unanswered"):
            lines.append(f"Rows that nobody answered, left empty: {facts['unanswered']:,}")
        lines += [f"Score: {name} {value:.6g}" for name, value in facts.get("score", {}).items()]
        if facts.get("wrote"):
            lines.append(f"Wrote {' and '.join(facts['wrote'].values())}")
        return lines


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _health(health: Any) -> dict[str, Any]:
    since = None if health.since is None else int(health.since)
    return {"status": health.status, "reason": health.reason, "since": since}


def _status(facts: dict[str, Any]) -> str:
    if "earlier" in facts:
        return f"healthy again; was {_status(facts['earlier'])}"
    if facts.get("status", "healthy") == "healthy":
        return facts.get("status", "")
    return f"{facts['status']} from row {facts['since']}: {facts['reason']}"
