"""Read a model's output in the blend's terms."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from consensa.engine.passes import choose_labels
from consensa.ensemble.answers import MemberOutput
from consensa.ensemble.members import type_of
from consensa.panel import Kind, Task
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import as_numpy
from consensa.panel.containers import plain
from consensa.panel.outputs import Confident, Scored, split
from consensa.panel.schema import Schema
from consensa.serving.rows import count

# Probabilities add up to 1 within this, even in half precision.
SUM_TOLERANCE = 0.01


@dataclass(frozen=True)
class NumberReader:
    task: ClassVar = Task.REGRESSION
    kind: Kind = Kind.NUMBER

    def read(self, model: Any, X: Any) -> MemberOutput:
        return MemberOutput(Kind.NUMBER, _shaped(model.predict(X), (count(X),)))

    def output(self, answer: MemberOutput) -> Any:
        return answer.values


@dataclass(frozen=True)
class ClassReader:
    """Lines a model's output up with `classes`.

    `seen` holds the classes that the model was trained on. If `coded`, it knows them as 0, 1, 2,
    ... `kind` is what it gave during the fit, and None until then.
    """

    task: ClassVar = Task.CLASSIFICATION
    classes: NDArray[Any]
    seen: NDArray[Any]
    coded: bool = False
    kind: Kind | None = None

    def read(self, model: Any, X: Any) -> MemberOutput:
        rows = count(X)
        if hasattr(model, "predict_proba"):
            return self._probabilities(model, model.predict_proba(X), rows)
        if self.kind in (None, Kind.SCORE) and hasattr(model, "decision_function"):
            return self._scores(model, _per_class(model, model.decision_function(X)), rows)
        output = plain(model.predict(X))
        if isinstance(output, dict):
            return self._named_columns(model, output, rows)
        return self._prediction(model, np.asarray(output), rows)

    def output(self, answer: MemberOutput) -> Any:
        """What the blend reads, which is always of the kind that it was fitted on."""
        _, values, confidence = answer.as_kind(self.kind or answer.kind)
        if self.kind is Kind.SCORE:
            return {"score": (values[:, 1] - values[:, 0]) / 2 if values.shape[1] == 2 else values}
        if self.kind is Kind.CONFIDENCE:
            return {"label": choose_labels(values, self.classes), "confidence": confidence}
        return values

    def columns(self, labels: list[Any]) -> NDArray[np.intp]:
        """Where each of the model's labels is among `classes`, or -1."""
        if self.coded:
            meanings = dict(enumerate(self.seen.tolist()))
            labels = [meanings.get(label) for label in labels]
        found = map(ClassIndex(self.classes).find, labels)
        return np.array([-1 if column is None else column for column in found], dtype=np.intp)

    def _named_columns(self, model: Any, columns: dict[Any, Any], rows: int | None) -> MemberOutput:
        """A mapping, a frame or a record for each row, which are read as a blend reads them."""
        (output,) = split({"": columns}, self.task, ClassIndex(self.classes)).values()
        if isinstance(output, Confident):
            labels = self._hard_labels(as_numpy(output.labels), rows)
            return MemberOutput(Kind.CONFIDENCE, labels.values, as_numpy(output.confidences))
        if isinstance(output, Scored):
            scores = output.scores
            if isinstance(scores, dict):
                return self._align_scores(np.column_stack(list(scores.values())), list(scores))
            return self._scores(model, scores, rows)
        if isinstance(output, dict):
            schema = Schema(("",), self.classes, (Kind.PROBABILITIES,))
            return MemberOutput(Kind.PROBABILITIES, schema.assemble({"": output}).values()[:, 0])
        return self._hard_labels(np.asarray(output), rows)

    def _prediction(self, model: Any, output: NDArray[Any], rows: int | None) -> MemberOutput:
        if not hasattr(model, "classes_") and type_of(model) == "regressor":
            # Minus the squared distance to a class is its log-likelihood under normal errors.
            distances = _shaped(output, (rows,))[:, None] - positions(self.classes)
            return MemberOutput(Kind.SCORE, -(distances**2))
        kind = self._kind_of_prediction(model, output)
        if kind is Kind.PROBABILITIES:
            return self._probabilities(model, output, rows)
        if kind is Kind.SCORE:
            return self._scores(model, output, rows)
        return self._hard_labels(output, rows)

    def _hard_labels(self, output: NDArray[Any], rows: int | None) -> MemberOutput:
        labels, inverse = _distinct(_shaped(output, (rows,)))
        return MemberOutput(Kind.LABEL, self._align(np.eye(len(labels)), labels)[inverse])

    def _kind_of_prediction(self, model: Any, output: NDArray[Any]) -> Kind:
        """A network's `predict` gives probabilities or logits, where other models give labels."""
        one_column = output.shape[1:] in ((), (1,))
        if one_column and (hasattr(model, "classes_") or output.dtype.kind != "f"):
            return Kind.LABEL
        if self.kind is not None and (one_column or self.kind in (Kind.PROBABILITIES, Kind.SCORE)):
            return self.kind
        given = output[~np.isnan(output.reshape(len(output), -1)).any(axis=1)]
        if one_column and (len(self.seen) > 2 or (given % 1 == 0).all()):
            return Kind.LABEL
        adds_up = one_column or np.allclose(given.sum(axis=1), 1, atol=SUM_TOLERANCE)
        within = ((given >= 0) & (given <= 1)).all()
        return Kind.PROBABILITIES if adds_up and within else Kind.SCORE

    def _probabilities(self, model: Any, output: Any, rows: int | None) -> MemberOutput:
        output = np.asarray(output)
        if output.shape[1:] in ((), (1,)) and len(self._labels(model, 2)) == 2:
            output = np.column_stack([1 - output, output])
        labels = self._labels(model, output.shape[-1])
        return MemberOutput(
            Kind.PROBABILITIES, self._align(_shaped(output, (rows, len(labels))), labels)
        )

    def _scores(self, model: Any, output: Any, rows: int | None) -> MemberOutput:
        output = np.asarray(output, dtype=np.float64)
        if output.shape[1:] in ((), (1,)):
            output = np.column_stack([-output, output])
        labels = self._labels(model, output.shape[-1])
        return self._align_scores(_shaped(output, (rows, len(labels))), labels)

    def _align_scores(self, output: NDArray[Any], labels: list[Any]) -> MemberOutput:
        columns = self.columns(labels)
        # A class that the model never saw is as unlikely as its least likely one.
        scores = output.min(axis=1, keepdims=True).repeat(len(self.classes), axis=1)
        scores[:, columns[columns >= 0]] = output[:, columns >= 0]
        return MemberOutput(Kind.SCORE, scores)

    def _labels(self, model: Any, width: int) -> list[Any]:
        """What the model calls the columns of its output."""
        own = np.arange(len(self.seen)) if self.coded else self.seen
        labels = np.asarray(getattr(model, "classes_", own)).tolist()
        if len(labels) < width == len(self.classes) and len(self.seen) < width:
            return list(range(width))  # it was built for all the classes, and a fold lacked some
        return labels

    def _align(self, output: NDArray[Any], labels: list[Any]) -> NDArray[Any]:
        own = np.arange(len(self.seen)) if self.coded else self.classes
        if len(labels) == len(self.classes) and labels == own.tolist():
            return output
        columns = self.columns(labels)
        known = columns >= 0
        aligned = np.zeros((len(output), len(self.classes)))
        aligned[:, columns[known]] = output[:, known]
        if not known.all():
            # Condition on the classes that can occur. A row with nothing left is no answer.
            with np.errstate(invalid="ignore", divide="ignore"):
                aligned *= (output.sum(axis=1) / aligned.sum(axis=1))[:, None]
        return aligned


Reader = NumberReader | ClassReader


def positions(classes: NDArray[Any]) -> NDArray[np.float64]:
    """The number that stands for each class when a regressor predicts it."""
    numeric = classes.dtype.kind in "iuf"
    return (classes if numeric else np.arange(len(classes))).astype(np.float64)


def _per_class(model: Any, margins: NDArray[Any]) -> NDArray[Any]:
    """An SVC can give a margin for each pair of classes. A class gets the sum of its own."""
    while isinstance(model, FrozenEstimator | Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        else:
            model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    if getattr(model, "decision_function_shape", None) != "ovo" or margins.ndim == 1:
        return margins
    sums = np.zeros((len(margins), len(model.classes_)))
    pairs = combinations(range(len(model.classes_)), 2)
    for (first, second), margin in zip(pairs, margins.T, strict=True):
        sums[:, first] += margin
        sums[:, second] -= margin
    return sums


def _shaped(output: Any, shape: tuple[int | None, ...]) -> NDArray[Any]:
    output = np.asarray(output)
    if output.shape not in (shape, (*shape, 1)):
        # Not a ValueError: that would be taken for a complaint about some of the rows.
        raise RuntimeError(f"its output has shape {output.shape}, where {shape} was expected")
    return output if output.shape == shape else output[..., 0]


def _distinct(labels: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    if labels.dtype != object:
        names, inverse = np.unique(labels, return_inverse=True)
        return names.tolist(), inverse
    codes: dict[Any, int] = {}  # objects cannot be sorted when None is among them
    inverse = np.array([codes.setdefault(label, len(codes)) for label in labels], dtype=np.intp)
    return list(codes), inverse
