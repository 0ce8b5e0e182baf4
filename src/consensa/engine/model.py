"""A fitted blend, free of scikit-learn: its members, its method and what is normal for them."""

import copy
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from consensa import methods
from consensa.engine import fitting
from consensa.engine.passes import CrowdPass, Pass
from consensa.engine.trace import Trace
from consensa.errors import InputError
from consensa.health import Reference
from consensa.health.crowd import Norms
from consensa.methods.crowd import Crowd
from consensa.panel.inputs import read_fit
from consensa.panel.schema import Schema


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
        chosen, reference = fitting.fit(chosen, panel, target, weight, self_correct, random_state)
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
