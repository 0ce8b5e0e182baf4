"""What a user asks of a blend."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from consensa import methods
from consensa.engine.intervals import Intervals
from consensa.engine.intervals import fit as fit_intervals
from consensa.errors import InputError
from consensa.losses import Loss
from consensa.methods.candidates import Candidates
from consensa.panel import Task, keys

TUNED = "f1", "balanced_accuracy"  # the metrics for which a threshold can be chosen


@dataclass(frozen=True)
class Options:
    """The parameters of `BlendClassifier` and `BlendRegressor`, under the same names."""

    method: str | methods.Method = "auto"
    self_correct: bool | Literal["warn"] = True
    on_empty: str = "raise"
    random_state: Any = 0
    trusted: Sequence[str] | None = None
    loss: str = "squared_error"  # this and `quantile` are for numbers
    quantile: float | None = None
    costs: Mapping[str, float] | None = None
    key: keys.Key | None = None  # this and the next two are for classes
    threshold: float | str | None = None
    max_error_rate: float | None = None
    intervals: bool = True  # no parameter: the many fits of a comparison go without them

    @property
    def objective(self) -> Loss:
        return Loss(self.loss, self.quantile)

    @property
    def open_ended(self) -> bool:
        """Whether a fit is to take the members' outputs for open-ended answers."""
        return isinstance(self.method, Candidates)

    def trusted_mask(self, members: Sequence[str]) -> np.ndarray:
        """Which members are never left out for disagreeing."""
        if isinstance(self.trusted, str):
            raise InputError(f"trusted must be a list of names, such as [{self.trusted!r}].")
        names = {str(name) for name in (() if self.trusted is None else self.trusted)}
        for name in sorted(names.difference(members) if names else ()):
            raise InputError(f"trusted names {name!r}, which is no member.", member=name)
        return np.array([name in names for name in members])

    def check(self, task: Task, labelled: bool) -> None:
        """Refuse what cannot work, before any time is spent."""
        if self.on_empty not in ("raise", "missing"):
            raise InputError(f"on_empty is {self.on_empty!r}; it must be 'raise' or 'missing'.")
        if self.self_correct not in (True, False, "warn"):
            raise InputError(
                f"self_correct is {self.self_correct!r}; it must be True, False or 'warn'."
            )
        if self.key is not None:
            keys.check(self.key)
        self._check_decisions(labelled)
        Loss(self.loss, self.quantile)
        method = self.new_method()
        if task is Task.REGRESSION and not method.takes_numbers:
            raise InputError(f"the {method.name} method is for classes; for numbers use 'auto'.")
        if not labelled and method.needs_labels:
            raise InputError(
                f"the {method.name} method needs labels; without them use 'consensus'."
            )

    def _check_decisions(self, labelled: bool) -> None:
        threshold, rate = self.threshold, self.max_error_rate
        if threshold is not None and rate is not None:
            raise InputError("threshold and max_error_rate do not go together; pass one.")
        tuned = isinstance(threshold, str) and threshold in TUNED
        if threshold is not None and not tuned and not _is_share(threshold):
            raise InputError(
                f"threshold is {threshold!r}; it must lie between 0 and 1, or be "
                f"{' or '.join(map(repr, TUNED))}."
            )
        if rate is not None and not _is_share(rate):
            raise InputError(
                f"max_error_rate is {rate!r}; it must lie between 0 and 1, as 0.05 does."
            )
        if not labelled and (tuned or rate is not None):
            option = f"threshold={threshold!r}" if tuned else "max_error_rate"
            kind = "right answers" if self.open_ended else "classes"
            raise InputError(f"{option} needs labels of at least two {kind}; pass y.")

    def new_method(self) -> methods.Method:
        if isinstance(self.method, methods.Method):
            return type(self.method)(**copy.deepcopy(self.method.get_params()))
        if isinstance(self.method, str) and self.method in methods.NAMES:
            return methods.NAMES[self.method]()
        raise InputError(
            f"method is {self.method!r}; it must be one of {', '.join(methods.NAMES)}, "
            "or an object from consensa.methods."
        )

    def fit_method(self, examples: methods.Examples) -> methods.Method:
        method = self.new_method().choose(examples)
        method.fit(examples)
        method.check_fitted(len(examples.panel.members))
        return method

    def fit_intervals(self, method: methods.Method, examples: methods.Examples) -> Intervals | None:
        wanted = self.intervals and examples.panel.task is Task.REGRESSION
        return fit_intervals(method, examples) if wanted else None

    def draw_seed(self) -> int | None:
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return int(self.random_state.random() * 2**31)
        return self.random_state


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1
