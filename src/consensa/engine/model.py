"""A fitted blend, free of scikit-learn: its members, its method and what is normal for them."""

import copy
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from consensa.engine.intervals import BoundsRecorder, Intervals
from consensa.engine.options import Options
from consensa.engine.passes import Pass, choose_labels
from consensa.engine.recorder import Recorder
from consensa.engine.state import State
from consensa.engine.trace import Trace, Tracer
from consensa.methods import Method
from consensa.panel import Panel, Task
from consensa.panel.schema import Schema


@dataclass
class Model:
    """The one interface over `DenseModel` and `CrowdModel`, between which `fit` chooses."""

    schema: Schema
    method: Method
    baseline: Any
    options: Options
    intervals: Intervals | None = None  # for numbers that were fitted with labels
    plans: Any = None  # `planning.Plans`, if the members have costs
    # False if release 0.1.0 fitted it. That took a file's lone column of probabilities for the
    # second class's whatever its name, and the weights were learnt so.
    column_names_count: bool = True
    reference: Any = None  # `performance.Reference`: what was usual at fitting
    threshold: float | None = None  # the least probability at which the second of two classes wins
    bars: Any = None  # `performance.Bars`, if it has a `max_error_rate`
    # These change in service: see `membership`.
    added: tuple[float, ...] = ()  # the price of each member that came after the fit; they are last
    retrained: tuple[int, ...] = ()
    unseen: tuple[str, ...] = ()  # added members whose kind of output is not yet known

    @property
    def fitted(self) -> int:
        """How many members the fit had."""
        return len(self.members) - len(self.added)

    @property
    def members(self) -> tuple[str, ...]:
        return self.schema.members

    @property
    def classes(self) -> np.ndarray | None:
        return self.schema.classes

    @property
    def named_classes(self) -> np.ndarray | None:
        """The classes as users know them. Open-ended answers have none."""
        return None if self.schema.open_ended else self.schema.classes

    @property
    def task(self) -> Task:
        return self.schema.task

    @cached_property
    def fingerprint(self) -> str:
        """Tells one fit from another. It is saved, so it stays the same through loading."""
        classes = None if self.classes is None else self.classes.tolist()
        digest = hashlib.sha256(repr((self.members, classes, self.method)).encode())
        for part in (getattr(self.method, "model_", self.method), self.baseline):
            for value in vars(part).values() if part else ():
                if isinstance(value, np.ndarray):
                    digest.update(value.tobytes())
        return digest.hexdigest()[:16]

    def with_on_empty(self, on_empty: str) -> Self:
        """The same fit. This is the one option that can change after it."""
        changed = copy.copy(self)
        changed.options = replace(self.options, on_empty=on_empty)
        return changed

    def tilted(self, probabilities: np.ndarray) -> np.ndarray:
        """Scores whose largest is the predicted class. The second wins at the threshold."""
        if self.threshold is None:
            return probabilities
        least = np.nextafter(self.threshold, 0) + 0 * probabilities[:, 1]  # A NaN stays one.
        return np.column_stack([least, probabilities[:, 1]])

    def labels(self, probabilities: np.ndarray, panel: Panel | None = None) -> np.ndarray:
        """Each row's predicted class, and None where nobody answered. For open-ended answers it is
        a text from the `panel` that was predicted."""
        if self.schema.open_ended:
            assert panel is not None
            weights = np.zeros(len(self.members))
            weights[: len(self.method.weights_)] = self.method.weights_
            return panel.own_codebook().likeliest(probabilities, weights)
        assert self.schema.classes is not None
        return choose_labels(self.tilted(probabilities), self.schema.classes)

    def start(self) -> State:
        """The state of a stream that has seen no rows."""
        raise NotImplementedError

    def often_silent(self) -> np.ndarray:
        """The members from which no answer is no news."""
        raise NotImplementedError

    def predict_rows(self, predictions: Any) -> tuple[np.ndarray, dict[str, str]]:
        """Combine each row by itself; also says which members were left out somewhere, and why."""
        run = self.each_row(predictions, None)
        return run.result(), run.notes()

    def each_row(self, predictions: Any, recorder: Recorder | None) -> Pass:
        return self._each_row(self.schema.read(predictions), recorder)

    def bound_rows(self, predictions: Any, level: float) -> tuple[np.ndarray, dict[str, str]]:
        """`predict_rows` for intervals, (rows, 2)."""
        recorder = BoundsRecorder(self.intervals, [level])
        run = self.each_row(predictions, recorder)
        return recorder.bounds()[0], run.notes()

    def trace_rows(self, predictions: Any) -> Trace:
        tracer = Tracer()
        run = self._each_row(self.read_to_explain(predictions), tracer)
        return tracer.trace(self.members, run.result())

    def read_to_explain(self, predictions: Any) -> Panel:
        """Refuses rows whose explanation would be far larger than they are."""
        return self.schema.read(predictions)

    def _each_row(self, panel: Panel, recorder: Recorder | None) -> Pass:
        raise NotImplementedError
