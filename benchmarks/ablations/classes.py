"""Blends of classes: probabilities, hard labels and confidences, with all labels, few or none."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import consensa
from benchmarks import votes
from benchmarks.panels import Panel, loss
from consensa.methods.classes import floor

CLASSES = "consensa.methods.classes"
FEW_LABELS, DRAWS = 100, 4
MOST_ROWS = 6_000


def _patch(name: str, new: Any) -> Any:
    return mock.patch(f"{CLASSES}.{name}", new)


SWITCHES = {
    "design effect": _patch("dependence.Pairs.discounted", lambda self, model: self.votes),
    "copies": _patch("dependence.COPY", 0),
    "specialists": _patch(
        "voters.specialists", lambda ballots, *_: (np.zeros(ballots.members, bool), False)
    ),
    "useless voters": _patch("voters.useful", lambda model: np.ones(len(model.votes), bool)),
    "borrowed tables": _patch(
        "latent_class._borrowed", lambda own: np.eye(own.shape[1]) + 1 / own.shape[1]
    ),
    "vote's share without labels": _patch("label_fit.HEDGE", 0.0),
    "mean's share without labels": _patch("consensus.HEDGE", 0.0),
    "plain rule's share with labels": _patch("hedging.choose", lambda *_: 0.0),
    "better members": _patch("skill.MANY_MEMBERS", np.inf),
    "scarce labels": _patch("holdout.SCARCE_LABELS", 0),
    "useless members": _patch("skill.DETECTABLE", np.inf),
    "tables of probabilities": _patch("auto.MOST_TABLES", 0),
    "abstentions among probabilities": _patch("auto._abstainers", lambda *_: None),
    "falling floor": _patch("floor.least", lambda sample: floor.FLOOR),
    "stated confidences": _patch("stated.suits", lambda examples: False),
    "selected labels": _patch(
        "selection.Selection._factors", lambda self: np.ones(len(self.labels))
    ),
}
GUARDS = {
    "scarce labels": "Many members and 100 labels give fewer errors than greedy selection.",
    "design effect": "Members that err together do not outvote the rest.",
    "copies": "Copies of a member share one vote.",
    "useless voters": "A member that is unrelated to the class gets no weight.",
    "useless members": "A member that is unrelated to the class gets no weight.",
    "mean's share without labels": "A wrong model adds a bounded loss to any row.",
    "abstentions among probabilities": "An abstention that depends on the class is evidence.",
    "falling floor": "A chance that all members find tiny stays tiny.",
    "selected labels": "Labels that come for one class do not move the base rate.",
}


def _loss(past: Any, y: np.ndarray | None, new: Any, truth: np.ndarray) -> float:
    blend = consensa.BlendClassifier(self_correct=False, on_empty="missing").fit(past, y)
    classes = int(max(truth.max(), blend.classes_.max())) + 1
    return loss(votes.probabilities(blend, new, classes), truth)


def _few_labels(p: Panel, draws: list[slice]) -> float:
    return float(np.mean([_loss(p.P[rows], p.y[rows], p.Q, p.truth) for rows in draws]))


def _public(data: Path) -> Iterator[Panel]:
    """Hard labels, and labels with confidences, each cut in half."""
    sets: list[tuple[str, Any, np.ndarray]] = list(votes.read(data, ("votes", "apis", "library")))
    for path in sorted(data.glob("field/apis_*.parquet")):
        frame = pd.read_parquet(path).sample(frac=1, random_state=0)
        y = frame.pop("target").to_numpy(int)
        sets.append((f"{path.stem} with confidences", frame, y))
    for name, X, y in sets:
        rows = min(len(y), MOST_ROWS)
        half = rows // 2
        yield Panel(name, X[:half], y[:half], X[half:rows], y[half:rows])


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for p in [p for p in panels if p.kind == "classes"] + list(_public(data) if data else ()):
        yield p.name, partial(_loss, p.P, p.y, p.Q, p.truth)
        yield f"{p.name}, no labels", partial(_loss, p.P, None, p.Q, p.truth)
        draws = [slice(k * FEW_LABELS, (k + 1) * FEW_LABELS) for k in range(DRAWS)]
        if draws := [rows for rows in draws if set(p.y[rows]) == set(p.y)]:
            yield f"{p.name}, {FEW_LABELS} labels", partial(_few_labels, p, draws)
