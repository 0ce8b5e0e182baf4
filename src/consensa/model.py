"""A fitted blend, free of scikit-learn: its members, its method and what is normal for them."""

import copy
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from consensa import methods
from consensa.errors import InputError
from consensa.health import Reference
from consensa.health.calibration import calibrate, rehearse
from consensa.health.gauge import Gauge
from consensa.inputs import read_fit
from consensa.methods.examples import Examples
from consensa.panel import Panel
from consensa.schema import Schema
from consensa.trace import Pass, Trace


@dataclass
class Model:
    members: tuple[str, ...]
    classes: np.ndarray | None
    hard: tuple[bool, ...]
    method: methods.Method
    reference: Reference | None  # numbers need one even without self-correction, to learn safely
    self_correct: bool
    on_empty: str
    options: dict[str, Any]  # what the estimator that fitted it was given

    @classmethod
    def fit(
        cls,
        predictions: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classify: bool,
        method: str | methods.Method = "auto",
        self_correct: bool = True,
        on_empty: str = "raise",
        random_state: Any = 0,
    ) -> "Model":
        check_on_empty(on_empty)
        chosen = choose_method(method, classify, labelled=y is not None)
        panel, target, weight = read_fit(predictions, y, sample_weight, classify=classify)
        examples, absence = _examples(panel, target, weight, _seed(random_state))
        reference, rows = None, examples.panel
        if self_correct or not classify:
            reference = Reference.fit(examples.panel, examples.target, absence)
        if reference is not None and not classify:
            # One wild value would decide a least-squares fit, so no method sees it.
            examples.panel = replace(examples.panel, censor=reference.tame)
            examples.answers = _coverage(examples.panel)[1].mean()
        if isinstance(chosen, methods.Auto) and not chosen.suits(examples):
            chosen = methods.Consensus()
        chosen.fit(examples)
        options = {
            "method": method if isinstance(method, str) else None,
            "random_state": random_state if isinstance(random_state, int) else None,
        }
        if reference is not None and self_correct:
            reference = rehearse(reference, rows)
        fields = panel.members, panel.classes, panel.hard, chosen, reference, bool(self_correct)
        return cls(*fields, on_empty, options)

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.members, self.classes, self.hard)

    @cached_property
    def gauge(self) -> Gauge:
        assert self.reference is not None
        return calibrate(self.reference, np.ones(len(self.members), bool))

    @cached_property
    def misfits(self) -> list[int]:
        """Members that were corrupt at fitting, where the method cannot see that for itself."""
        if self.reference is None or self.method.weighs_members:
            return []
        return np.flatnonzero(self.reference.misfits()).tolist()

    @property
    def fingerprint(self) -> str:
        """Tells one fit from another, and stays the same through saving and loading."""
        classes = None if self.classes is None else self.classes.tolist()
        digest = hashlib.sha256(repr((self.members, classes, self.method)).encode())
        for name, value in sorted(vars(self.method).items()):
            if isinstance(value, np.ndarray):
                digest.update(name.encode() + value.tobytes())
        if self.reference is not None:
            digest.update(self.reference.z.tobytes())
        return digest.hexdigest()[:16]

    def predict_rows(self, predictions: Any) -> tuple[np.ndarray, dict[str, str]]:
        """Combine each row by itself; also says which members were left out somewhere, and why."""
        run = self._each_row(predictions, traced=False)
        return run.result(), run.notes()

    def trace_rows(self, predictions: Any) -> Trace:
        return self._each_row(predictions, traced=True).trace()

    def _each_row(self, predictions: Any, traced: bool) -> Pass:
        def judge(block: np.ndarray, answered: np.ndarray) -> Any:
            used = (
                self.reference.tame(block, answered)
                if self.reference and self.self_correct
                else answered
            )
            return block, answered, used, bool(used.all())

        return Pass(self.schema.read(predictions), self.method, self.on_empty, traced).run(judge)


def check_on_empty(on_empty: str) -> None:
    if on_empty not in ("raise", "missing"):
        raise InputError(f"on_empty is {on_empty!r}; it must be 'raise' or 'missing'.")


def choose_method(method: str | methods.Method, classify: bool, labelled: bool) -> methods.Method:
    """A fresh method for the task, or an error that says why it does not fit."""
    if isinstance(method, methods.Method):
        chosen = type(method)(**copy.deepcopy(method.get_params()))
    elif isinstance(method, str) and method in methods.NAMES:
        chosen = methods.NAMES[method]()
    else:
        raise InputError(
            f"method is {method!r}; it must be one of {', '.join(methods.NAMES)}, "
            "or an object from consensa.methods."
        )
    if not classify and not chosen.takes_numbers:
        raise InputError(f"the {chosen.name} method is for classes; for numbers use 'auto'.")
    if not labelled and chosen.needs_labels:
        raise InputError(f"the {chosen.name} method needs labels; without them use 'consensus'.")
    return methods.Consensus() if isinstance(chosen, methods.Auto) and not labelled else chosen


def _seed(random_state: Any) -> int | None:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    return random_state


def _coverage(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have an answer, and the share of those that each member answered."""
    anyone, counts = np.empty(len(panel), bool), np.zeros(len(panel.members))
    for rows, _, answered in panel.blocks(np.float32):
        anyone[rows] = answered.any(0)
        counts += np.count_nonzero(answered, axis=1)
    return anyone, counts / max(anyone.sum(), 1)


def _examples(
    panel: Panel, target: np.ndarray | None, weight: np.ndarray | None, seed: int | None
) -> tuple[Examples, np.ndarray]:
    """The rows that count, and the share of them that each member left unanswered."""
    nothing = np.broadcast_to(np.nan, len(panel))
    examples = Examples(
        panel,
        nothing if target is None else target,
        np.ones(len(panel)) if weight is None else weight,
        1.0,
        seed,
    )
    if not examples.weight.all():
        examples = examples.take(np.flatnonzero(examples.weight))
    anyone, coverage = _coverage(examples.panel)
    if not anyone.any():
        raise InputError("no member answered any row, so there is nothing to fit on.")
    if not anyone.all():
        examples = examples.take(np.flatnonzero(anyone))
    if target is not None and np.isnan(examples.target).all():
        raise InputError("no row has both a label and an answer; to fit without labels, omit y.")
    # Whole numbers from 1 up are counts of rows. Other weights only say which rows matter more.
    if examples.weight.min() != 1 or (weight is not None and (examples.weight % 1).any()):
        examples.weight = examples.weight / examples.weight.mean()
    examples.answers = float(coverage.mean())
    return examples, 1 - coverage
