"""A fitted blend, free of scikit-learn: its members, its method and what is normal for them."""

import copy
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from consensa import answers, methods
from consensa.errors import InputError
from consensa.health import Reference
from consensa.health.calibration import calibrate, rehearse
from consensa.health.crowd import Norms
from consensa.health.gauge import Gauge
from consensa.inputs import read_fit
from consensa.methods.crowd import Crowd, FactorCrowd, LabelCrowd
from consensa.methods.examples import Examples
from consensa.panel import CROWD_SHARE, Panel, check_size
from consensa.schema import Schema
from consensa.trace import CrowdPass, Pass, Trace


@dataclass
class Model:
    members: tuple[str, ...]
    classes: np.ndarray | None
    hard: tuple[bool, ...]
    method: methods.Method
    # Numbers need one even without self-correction, to learn safely, and so does every crowd.
    reference: Reference | Norms | None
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
        reference: Reference | Norms | None
        if examples.coverage < CROWD_SHARE and (for_crowd := _for_crowd(chosen, panel)):
            chosen, reference = for_crowd, _fit_crowd(for_crowd, examples)
        else:
            check_size(len(panel.members), crowd=False)
            chosen, reference = _fit_blocks(chosen, examples, absence, self_correct)
        options = {
            "method": method if isinstance(method, str) else None,
            "random_state": random_state if isinstance(random_state, int) else None,
        }
        fields = panel.members, panel.classes, panel.hard, chosen, reference, bool(self_correct)
        return cls(*fields, on_empty, options)

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.members, self.classes, self.hard)

    @cached_property
    def gauge(self) -> Gauge:
        assert isinstance(self.reference, Reference)
        return calibrate(self.reference, np.ones(len(self.members), bool))

    @cached_property
    def misfits(self) -> list[int]:
        """Members that were corrupt at fitting, where the method cannot see that for itself."""
        if not isinstance(self.reference, Reference) or self.method.weighs_members:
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
            sample = (
                self.reference.voices if isinstance(self.reference, Norms) else self.reference.z
            )
            digest.update(sample.tobytes())
        return digest.hexdigest()[:16]

    def predict_rows(self, predictions: Any) -> tuple[np.ndarray, dict[str, str]]:
        """Combine each row by itself; also says which members were left out somewhere, and why."""
        run = self._each_row(predictions, traced=False)
        return run.result(), run.notes()

    def trace_rows(self, predictions: Any) -> Trace:
        return self._each_row(predictions, traced=True).trace()

    def _each_row(self, predictions: Any, traced: bool) -> Pass:
        def tame(block: np.ndarray, answered: np.ndarray) -> np.ndarray:
            watched = self.reference if self.self_correct else None
            return watched.tame(block, answered) if watched else answered

        def judge(block: np.ndarray, answered: np.ndarray) -> Any:
            used = tame(block, answered)
            return block, answered, used, bool(used.all())

        panel = self.schema.read(predictions)
        if isinstance(self.reference, Norms):
            run = CrowdPass(panel, self.method, self.on_empty, traced)
            return run.run(lambda given: (given, given.passed(tame)))
        return Pass(panel, self.method, self.on_empty, traced).run(judge)


def _fit_blocks(
    method: methods.Method, examples: Examples, absence: np.ndarray, self_correct: bool
) -> tuple[methods.Method, Reference | None]:
    reference, rows, numbers = None, examples.panel, examples.panel.classes is None
    if self_correct or numbers:
        reference = Reference.fit(examples.panel, examples.target, absence)
    if reference is not None and numbers:
        # One wild value would decide a least-squares fit, so no method sees it.
        censored = replace(examples.panel, censor=reference.tame)
        coverage = _coverage(censored)[1].mean()
        if coverage < examples.coverage:
            examples.panel, examples.coverage = censored, coverage
    if isinstance(method, methods.Auto) and not method.suits(examples):
        method = methods.Consensus()
    method.fit(examples)
    return method, rehearse(reference, rows) if reference and self_correct else reference


def _for_crowd(method: methods.Method, panel: Panel) -> methods.Method | None:
    """The method, or its counterpart, if it can work on a crowd's answers alone."""
    if type(method) in (methods.Auto, methods.Consensus):
        hard = panel.classes is not None and all(panel.hard)
        return (LabelCrowd if hard else FactorCrowd)(**method.get_params())
    return method if method.takes_crowds else None


def _fit_crowd(method: methods.Method, examples: Examples) -> Norms:
    norms = Norms.fit(examples.sample_answers(1e7).joined(), len(examples.panel.members))
    if norms.numbers:
        examples.panel = replace(examples.panel, censor=norms.credible)
    method.fit(examples)
    return norms


def check_on_empty(on_empty: str) -> None:
    if on_empty not in ("raise", "missing"):
        raise InputError(f"on_empty is {on_empty!r}; it must be 'raise' or 'missing'.")


def choose_method(method: str | methods.Method, classify: bool, labelled: bool) -> methods.Method:
    """A fresh method for the task, or an error that says why it does not fit."""
    if isinstance(method, Crowd):  # as fitted; these rows may be no crowd
        chosen: methods.Method = methods.Consensus(**method.get_params())
    elif isinstance(method, methods.Method):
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
    if panel.is_sparse:
        for rows, given in answers.read(panel):
            anyone[rows] = given.counts > 0
            counts += np.bincount(given.who, None, len(counts))
    else:
        for rows, _, answered in panel.blocks(np.float32):
            anyone[rows] = answered.any(0)
            counts += answered.shape[1] if answered.all() else np.count_nonzero(answered, axis=1)
    return anyone, counts / max(anyone.sum(), 1)


def _examples(
    panel: Panel, target: np.ndarray | None, weight: np.ndarray | None, seed: int | None
) -> tuple[Examples, np.ndarray]:
    """The rows that count, and the share of them that each member left unanswered."""
    nothing = np.broadcast_to(np.nan, len(panel))
    examples = Examples(
        panel,
        nothing if target is None else target,
        np.broadcast_to(1.0, len(panel)) if weight is None else weight,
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
    examples.coverage = float(coverage.mean())
    return examples, 1 - coverage
