"""Estimators that combine predictions, from whatever made them."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from consensa import performance, planning, saving
from consensa.engine import Model, Options, State, announcing, notes
from consensa.engine.dense_pass import prepare_for_gaps
from consensa.engine.fitting import fit_with_examples
from consensa.engine.intervals import BoundsRecorder
from consensa.engine.recorder import Recorder
from consensa.errors import InputError
from consensa.health import Log
from consensa.live import Live, OnChange, OnStatus
from consensa.methods import Method
from consensa.methods.candidates import Candidates
from consensa.panel import Task, keys
from consensa.panel.columns import as_numpy
from consensa.panel.containers import target_column
from consensa.panel.indexes import check_indexes
from consensa.panel.inputs import read_weights
from consensa.panel.keys import Key, Parser
from consensa.panel.open_ended import OpenEnded
from consensa.performance import Answer, batch, estimates
from consensa.saving import document, pickles

if TYPE_CHECKING:
    from consensa.serving import Service
    from consensa.store import Store


class _Blend(BaseEstimator):
    _task: ClassVar[Task]

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | None = None,
        on_empty: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.self_correct = self_correct
        self.trusted = trusted
        self.costs = costs
        self.on_empty = on_empty
        self.random_state = random_state

    def fit(self, predictions: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on the members' predictions for rows that they were not trained on.

        `predictions` is a mapping from member name to output, an array (rows, members[, classes]),
        or a frame with columns `member` or `member__class`. `y` may be left out.
        """
        model, examples = fit_with_examples(
            self._task, self._options(), predictions, y, sample_weight
        )
        performance.fit(model, examples)
        if self.costs is not None:
            model.plans = planning.fit(model, examples)
        return self._adopt(model)

    def _options(self) -> Options:
        return Options(**self.get_params(deep=False))

    def _adopt(self, model: Model) -> Self:
        self.model_, self.members_, self.method_ = model, model.members, model.method
        if model.named_classes is not None:
            self.classes_ = model.classes
            self.threshold_ = model.threshold
        return self

    def __getstate__(self) -> dict[str, Any]:
        tree = document.write(self.model_, None) if hasattr(self, "model_") else None
        return pickles.pack(super().__getstate__(), tree)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.attributes(type(self), state))
        if saved := pickles.unpack(state):
            self._adopt(saved[0])

    def live(
        self,
        on_change: OnChange | None = None,
        on_status: OnStatus | None = None,
        *,
        store: "str | os.PathLike[str] | Store | None" = None,
    ) -> Any:
        """The same calls, with evidence about each member carried between them. With a `store`, an
        SQLite file or a Redis URL, several processes share one state."""
        live = self._stream()
        live.on_change, live.on_status = on_change, on_status
        _prepare(live.model)
        if store is None:
            return live
        from consensa.store import SharedLive

        return SharedLive(live, store)

    def _stream(self) -> Live:
        """Enough for a single call, which need not prepare for what its rows do not hold."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        live = Live(self.model_)
        live.on_empty = self.on_empty
        return live

    def connect(
        self,
        members: Mapping[str, Callable[[Any], Any]],
        *,
        budget: planning.Budget = None,
        timeout: float | None = None,
        max_spend: tuple[float, str] | None = None,
        on_change: OnChange | None = None,
        on_status: OnStatus | None = None,
        state: Any = None,
        store: "str | os.PathLike[str] | Store | None" = None,
    ) -> "Service":
        """A live blend whose calls take `X`, and which calls a function for each member.

        `budget` is a mean cost a row, "auto", "best_member", or None to ask everyone. `timeout` is
        in seconds a call. `max_spend=(50, "day")` is a hard cap; past it only members that cost
        nothing are asked. `state=consensa.load(path)` resumes what `service.save(path)` wrote.
        `store` is as for `live`.
        """
        from consensa import serving

        stream = self.live() if state is None else serving.resume(state, self.live().model)
        stream.on_change, stream.on_status = on_change, on_status
        if store is not None:
            from consensa.store import connect

            return connect(stream, members, budget, timeout, max_spend, store)
        return serving.connect(stream, members, budget, timeout, max_spend)

    @property
    def tradeoff_(self) -> Any:
        """A Polars frame of what each budget costs and buys, and of each member alone."""
        check_is_fitted(self, "model_")
        if self.model_.plans is None:
            raise AttributeError("tradeoff_ needs each member's cost; fit with costs=.")
        return self.model_.plans.table()

    def answer(self, predictions: Any) -> Answer:
        """Each row's `prediction` and `confidence`, and whether it is `accepted`."""
        check_is_fitted(self, "model_")
        in_use = performance.InUse(self.model_) if self.model_.bars else None
        panel = self.model_.schema.read(predictions)
        output = self._combine(panel, in_use)
        used = in_use.mask() if in_use else None
        return performance.answer(self.model_, output, used, panel=panel)

    def performance(self, predictions: Any, y: Any = None, metric: str | None = None) -> Any:
        """A frame with a line for the blend, whose `member` is null, and one for each member.

        `at_fit` is the `metric` on the fitting rows, `estimated` needs no labels, and `measured` is
        over the `labels` that `y` holds. The default is the error rate, or the mean absolute error.
        """
        return self._performance(predictions, y, metric, like=predictions)

    def _performance(self, predictions: Any, y: Any, metric: str | None, like: Any) -> Any:
        """The frame is pandas if `like` is."""
        check_is_fitted(self, "model_")
        model = self.model_
        found = estimates.find_metric(model, metric)
        stretches = batch.follow(model, predictions, y)
        return estimates.table(model, found, batch.losses(model, found, stretches), like)

    def explain(self, predictions: Any) -> Any:
        """A frame with a line for each row and member: its share, status and reason."""
        return self._stream().explain(predictions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend, without its members, for `consensa.load`."""
        check_is_fitted(self)
        saving.write(path, self.model_.with_on_empty(self.on_empty))

    def report(
        self, predictions: Any, y: Any = None, path: str | os.PathLike[str] = "report.html"
    ) -> Any:
        """Write one self-contained HTML page on how the blend does on these rows."""
        from consensa import report

        return report.write(path, self._stream(), predictions, y)

    def _repr_html_(self) -> str:
        if not hasattr(self, "model_"):
            return super()._repr_html_()
        from consensa import report

        return report.summary_html(self.model_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _combine(self, predictions: Any, recorder: Recorder | None = None) -> np.ndarray:
        """A new stream that is used once, and so keeps nothing for later calls."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        model, before = self.model_, self.model_.start()
        log: Log = []
        run = before.draft().predict(model.schema.read(predictions), self.on_empty, recorder, log)
        if log:
            announcing.of_members(model.members, before, log, None)
        notes.warn(model, notes.of_stream(model, run, log, before), stacklevel=3)
        return run.result()


class BlendClassifier(ClassifierMixin, _Blend):
    """Combines members' probabilities or hard labels, and corrects for members that break.

    `method` is a name or an object from `consensa.methods`; without labels `auto` is `consensus`.
    `self_correct=False` makes every row stand alone, and `"warn"` watches and reports but answers
    as `False` does. A `trusted` member is never left out for disagreeing. `on_empty="missing"`
    gives a missing value, not an error, for a row that nobody answered. With `costs`, each member's
    for one row, the fit also plans whom `connect` should ask. `key` parses replies and labels that
    are text: "choice", "number", "text", "exact", a compiled pattern or a function.

    With two classes, `threshold` is the least probability at which the second is predicted, or "f1"
    or "balanced_accuracy" to choose that on held-out rows. With `max_error_rate`, `answer` accepts
    as many rows as it can within that rate.

    Fitted: `classes_`, `members_`, `method_` and `threshold_`; with `costs`, also `tradeoff_`.
    """

    _task = Task.CLASSIFICATION

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        threshold: float | str | None = None,
        max_error_rate: float | None = None,
        key: Key | None = None,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | None = None,
        on_empty: str = "raise",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            method,
            self_correct=self_correct,
            trusted=trusted,
            costs=costs,
            on_empty=on_empty,
            random_state=random_state,
        )
        self.threshold = threshold
        self.max_error_rate = max_error_rate
        self.key = key

    def predict_proba(self, predictions: Any) -> np.ndarray:
        """Probabilities, (rows, classes). Evidence crosses rows within the call, in their order."""
        return self._combine(predictions)

    def predict(self, predictions: Any) -> np.ndarray:
        """The likeliest class for each row, or the one that `threshold` gives."""
        probabilities = self._combine(predictions)
        return self.model_.labels(probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, with the labels parsed by any `key`."""
        if self.key is not None:
            y = as_numpy(Parser(self.key).labels(target_column(y), truths=True)).tolist()
        return super().score(X, y, sample_weight)


class BlendRegressor(RegressorMixin, _Blend):
    """Combines members' numbers. The options are those of `BlendClassifier`, and `loss`: one of
    "squared_error", "absolute_error", "squared_log_error", or "quantile" with `quantile`."""

    _task = Task.REGRESSION

    def __init__(
        self,
        method: str | Method = "auto",
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | None = None,
        on_empty: str = "raise",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            method,
            self_correct=self_correct,
            trusted=trusted,
            costs=costs,
            on_empty=on_empty,
            random_state=random_state,
        )
        self.loss = loss
        self.quantile = quantile

    def predict(self, predictions: Any) -> np.ndarray:
        """Each row's blended number. Evidence crosses rows within the call, in their order."""
        return self._combine(predictions)

    def predict_interval(self, predictions: Any, level: float = 90) -> np.ndarray:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        check_is_fitted(self)
        recorder = BoundsRecorder(self.model_.intervals, [level])
        self._combine(predictions, recorder)
        return recorder.bounds()[0]


class BlendAnswers(_Blend):
    """Combines open-ended answers, such as language models give, where each row has its own
    candidates. A member gives a text, a number or a truth value, and may add its confidence.

    `key` says what is compared of answers and truths: "text", "exact", "number", "choice", a
    compiled pattern or a function. A reply in which it finds nothing is no answer. In `y`, a row's
    truth is one answer, a list of those that count as right, or None. `answer` gives the chance
    that each prediction is right. The other options are those of `BlendClassifier`.

    Fitted: `members_` and `method_`; with `costs`, also `tradeoff_`.
    """

    _task = Task.CLASSIFICATION

    def __init__(
        self,
        key: Key = "text",
        *,
        max_error_rate: float | None = None,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | None = None,
        on_empty: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.key = key
        self.max_error_rate = max_error_rate
        self.self_correct = self_correct
        self.trusted = trusted
        self.costs = costs
        self.on_empty = on_empty
        self.random_state = random_state

    def _options(self) -> Options:
        keys.check(self.key)
        return Options(Candidates(), **self.get_params(deep=False))

    def predict(self, predictions: Any) -> np.ndarray:
        """Each row's likeliest answer, in the words that have the most weight behind them."""
        check_is_fitted(self, "model_")
        panel = self.model_.schema.read(predictions)
        return self.model_.labels(self._combine(panel), panel)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that are answered rightly."""
        check_is_fitted(self, "model_")
        check_indexes(X, y=y, sample_weight=sample_weight)
        schema, texts = self.model_.schema, self.predict(X)
        assert isinstance(schema, OpenEnded)
        truths = schema.truths(y, len(texts))
        if not len(truths.rows):
            raise InputError("y has no labels, so there is nothing to score.")
        right, known = schema.are_right(texts, truths), schema.has_label(truths, len(texts))
        weight = read_weights(sample_weight, len(texts))
        return float(np.average(right, weights=known if weight is None else known * weight))


def _prepare(model: Model) -> None:
    """Do now what some later call of a stream would have to wait for."""
    prepare_for_gaps()
    if model.reference is not None:
        usual = model.reference.outputs
        usual.advance(usual.no_counts(), 0, np.empty((0, model.schema.width)), 1.0, 0.0)
        usual.widest(usual.no_counts())


def restore(model: Model, state: State | None) -> Any:
    """What was saved: a blend or, with a state, a live blend."""
    if state is not None:
        _prepare(model)
        return Live(model, state=state)
    blend: _Blend = BlendRegressor() if model.task is Task.REGRESSION else BlendClassifier()
    blend = BlendAnswers() if model.schema.open_ended else blend
    blend.set_params(**{name: getattr(model.options, name) for name in blend.get_params(False)})
    return blend._adopt(model)
