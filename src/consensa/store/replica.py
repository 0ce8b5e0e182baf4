"""The state that the log leads to. It follows from the entries alone, so all workers agree."""

import copy
import hashlib
import io
import json
import math
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from consensa import saving
from consensa.engine import Model, State
from consensa.engine.passes import REASONS, Pass
from consensa.health import Health, Log
from consensa.live import Live
from consensa.performance import estimates, watch
from consensa.saving import archive, document
from consensa.serving.expectations import under_budget
from consensa.store import labels, records
from consensa.store.backend import Entry
from consensa.store.books import Books
from consensa.store.records import Form

ACTIONS = ("retire", "reset", "add")


class Listener(Live):
    """Notes each health that a call passes through, and announces none. None is the blend."""

    heard: tuple[tuple[str | None, Health], ...] = ()

    def _announce(
        self, before: State, after: State, log: Log, watches: Sequence[watch.Watch]
    ) -> None:
        members = [(self.members_[k], now) for _, changes in log for k, now in changes.items()]
        blend = [(None, watch.status(after, each)) for each in (*watches, None)]
        self.heard = *self.heard, *members, *blend


class Replica:
    def __init__(self, model: Model, state: State | None = None, books: Books | None = None):
        self._begin(model, state, books or Books())

    def _begin(self, model: Model, state: State | None, books: Books) -> None:
        self.model = _for_records(model)  # as fitted, whatever the budget
        self.live = Listener(self.model, state=state)
        self.books = books
        self._follow_budget()
        self._statuses: dict[str | None, str] = {None: self.live.status().status}
        self._statuses.update({name: each.status for name, each in self.live.health().items()})

    def copy(self) -> "Replica":
        """One whose live blend can go ahead by itself. It shares the books."""
        twin = copy.copy(self)
        twin.live = cast(Listener, self.live.copy())
        return twin

    def replay(self, header: dict[str, Any], body: bytes) -> Pass:
        panel, asked, fair = self._decoded(header, body)
        return self.live.run(panel, None, asked, fair)[0]

    def _decoded(self, header: dict[str, Any], body: bytes) -> tuple[Any, Any, Any]:
        old = Form.read(header)
        new = old.with_members(self.model.members, self.books.versions)
        kept = records.aligned(np.frombuffer(body, old.dtype), old, new)
        return records.decode(self.model.schema, kept)

    def dump(self) -> bytes:
        tree = document.write(self.model, self.live.state) | {"books": json.dumps(vars(self.books))}
        file = io.BytesIO()
        archive.dump(file, saving.with_version(tree))
        return file.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(checkpoint)) as opened:
            tree = saving.migrate(archive.with_arrays(archive.read_header(opened), opened))
        self._begin(*document.read(tree), Books(**json.loads(tree["books"])))

    def apply(self, header: dict[str, Any], entry: Entry) -> Any:
        """Take one step of the log. Returns what the entry's writer is waiting to hear."""
        if "worker" in header and not self.books.is_new(header["worker"], header["number"]):
            return None
        if header["kind"] not in ("checkpoint", "saved"):
            self.books.unsaved_bytes += entry.size
        outcome = getattr(self, f"_on_{header['kind']}")(header, entry.body)
        self._note_changes(header["time"])
        if header["kind"] in ("rows", "labels") and self.books.wants_point(header["time"]):
            self.books.add_point(self._point(header["time"]))
        return outcome

    def _on_seed(self, header: dict[str, Any], body: bytes) -> None:
        """The first worker to find a log without a start gives its own state as that."""
        if not self.books.seeded:
            self.restore(body)
            self.books.seeded = True

    def _on_rows(self, header: dict[str, Any], body: bytes) -> None:
        if header["settings"] != self.books.settings:
            self.books.settings = header["settings"]
            self._follow_budget()
        run = self.replay(header, body)
        amounts: dict[str, float] = {"rows": len(run.output)}
        if run.left_out is not None:
            for reason, k in zip(*np.nonzero(run.left_out), strict=True):
                amounts[f"{REASONS[reason]}:{self.model.members[k]}"] = int(run.left_out[reason, k])
        self.books.count(amounts)

    def _on_labels(self, header: dict[str, Any], body: bytes) -> None:
        panel, asked, _ = self._decoded(header, body)
        y = labels.to_learn(self.model.schema, header["targets"])
        self.live.learn(panel, y, header["weights"], asked=asked)
        self.books.count({"labels": len(panel)})

    def _on_action(self, header: dict[str, Any], body: bytes) -> None:
        action, member, options = header["action"], header["member"], header["options"]
        assert action in ACTIONS
        self.live.model, books = self.model, self.books
        try:
            getattr(self.live, action)(member, **options)
            self.model = self.live.model
        finally:
            self._follow_budget()
        if action == "reset":
            books.resets = books.resets | {member: books.resets.get(member, 0) + 1}
        if options.get("retrained"):
            books.versions = books.versions | {member: books.versions.get(member, 0) + 1}

    def _on_counts(self, header: dict[str, Any], body: bytes) -> None:
        self.books.count(header["amounts"])

    def _on_reserve(self, header: dict[str, Any], body: bytes) -> float:
        return self.books.reserve(header["period"], header["amount"], header["limit"])

    def _on_announce(self, header: dict[str, Any], body: bytes) -> list[dict[str, Any]]:
        """The first worker to ask for an incident gets it, and so it alerts once."""
        books, audiences, last = self.books, header["audiences"], header["last"]
        first = books.announced.get(audiences[0], 0)
        if last <= first or not books.may_announce(audiences[0], header["worker"], header["time"]):
            return []
        books.announced |= {name: max(books.announced.get(name, 0), last) for name in audiences}
        books.turns[audiences[0]] = [header["worker"], header["time"]]
        return [each for each in books.incidents if first < each["number"] <= last]

    def _on_delivered(self, header: dict[str, Any], body: bytes) -> None:
        turns = self.books.turns.items()
        self.books.turns = {name: turn for name, turn in turns if turn[0] != header["worker"]}

    def _on_checkpoint(self, header: dict[str, Any], body: bytes) -> bool:
        """The first worker to ask for a checkpoint is the one to write it."""
        books = self.books
        if header["after"] != books.checkpoints:
            return False
        books.checkpoints += 1
        books.checkpoint_time, books.unsaved_bytes = header["time"], 0
        healths = [self.live.status(), *self.live.health().values()]
        verdicts = [books.changes, *(f"{each.status} {each.since}" for each in healths)]
        books.verdicts = hashlib.sha256(json.dumps(verdicts).encode()).hexdigest()[:16]
        return True

    def _on_saved(self, header: dict[str, Any], body: bytes) -> bool:
        """Whether this replica's verdicts differ from the checkpoint's. Processors round in their
        own ways, and so a test that is close may fall differently on another machine."""
        books = self.books
        return header["checkpoint"] == books.checkpoints and header["verdicts"] != books.verdicts

    def _follow_budget(self) -> None:
        budget = self.books.settings.get("budget")
        self.live.model = self.model
        if budget is not None and self.model.plans is not None:
            self.live.model = under_budget(self.model, budget)

    def _note_changes(self, time: float) -> None:
        heard, self.live.heard = self.live.heard, ()
        for name, now in heard:
            if self._statuses.get(name, "healthy") != now.status:
                self._statuses[name] = now.status
                more = {"cause": now.cause, "in_use": bool(now.in_use)}
                since = None if now.since is None else int(now.since)
                self.books.add_incident(
                    {"time": time, "member": name} | now._asdict() | {"since": since} | more
                )

    def _point(self, time: float) -> dict[str, Any]:
        model = self.live.model
        metric = estimates.find_metric(model, None)
        losses = estimates.corrected(model, metric, watch.losses(model, self.live.state, metric))
        blend, *members = (
            {"status": each.status, "estimated": loss if math.isfinite(loss) else None}
            for each, loss in zip(
                [self.live.status(), *self.live.health().values()],
                metric.score(losses).tolist(),
                strict=True,
            )
        )
        by_name = dict(zip(model.members, members, strict=True))
        return {"time": time, "rows": self.live.rows, **blend, "members": by_name}


def _for_records(model: Model) -> Model:
    """Records hold no replies that a key would parse, and may start with a row that is empty."""
    model = model.with_on_empty("missing")
    key: Any = "exact" if model.schema.open_ended or model.schema.key == "exact" else None
    model.schema, model.options = model.schema.with_key(key), replace(model.options, key=key)
    return model
