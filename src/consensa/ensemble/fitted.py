"""The fitted members of an ensemble: ask one about new rows, or swap one for another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from consensa.ensemble.labels import check_classes, reader_of_fitted
from consensa.ensemble.members import check_member, tags_of
from consensa.ensemble.readers import ClassReader, Reader
from consensa.errors import InputError
from consensa.panel import Kind
from consensa.panel.containers import is_frame


class FittedMembers:
    """`columns` names the features at fitting, if they had names."""

    def __init__(
        self, models: Mapping[str, Any], readers: Mapping[str, Reader], columns: list[str]
    ) -> None:
        self.models = Bunch(**models)
        self.readers = dict(readers)
        self.columns = columns

    def require(self, names: Iterable[str]) -> None:
        """The members of a state that is to be resumed."""
        for name in names:
            if name not in self.readers:
                raise InputError(
                    f"The state has the added member {name!r}, and this ensemble has no model for "
                    "it. Store the ensemble again after `add`, and load that.",
                    member=name,
                )

    def ask(self, name: str, X: Any) -> Any:
        """One member's output, in a form that the blend reads."""
        reader = self.readers[name]
        return reader.output(reader.read(self.models[name], self._as_at_fit(X)))

    def calls(self) -> dict[str, Callable[[Any], Any]]:
        """A function of `X` for each member. They follow later swaps."""
        return {name: partial(self.ask, name) for name in self.models}

    def reader_for(self, name: str, model: Any, known: bool) -> Reader:
        """Check a fitted model. In the place of a `known` member it gives that one's kind."""
        reader = self.readers[name] if known else next(iter(self.readers.values()))
        check_member(name, model, reader.task)
        try:
            if tags_of(model):
                check_is_fitted(model)
        except NotFittedError:
            raise InputError(
                f"The new {name!r} is not fitted. Fit it first.", member=name
            ) from None
        if isinstance(reader, ClassReader):
            scores = hasattr(model, "decision_function") and not hasattr(model, "predict_proba")
            kind = reader.kind if known else Kind.SCORE if scores else Kind.PROBABILITIES
            reader = replace(reader_of_fitted(model, reader.classes), kind=kind)
            check_classes(name, model, reader)
        return reader

    def put(self, name: str, model: Any, reader: Reader) -> None:
        self.models[name] = model
        self.readers[name] = reader

    def _as_at_fit(self, X: Any) -> Any:
        """Some models take a frame's columns by position and never look at their names: LightGBM,
        and scikit-learn before 1.9 if the frame is Polars'."""
        given = column_names(X) if self.columns else None
        if not given or given == self.columns or len(given) != len(self.columns):
            return X
        missing = set(self.columns).difference(given)
        if missing:
            raise InputError(
                f"X lacks the columns {sorted(missing)[:5]}, which it had at fit. "
                "The feature names should match those that were passed during fit."
            )
        return nw.from_native(X).select(self.columns).to_native()


def column_names(X: Any) -> list[str]:
    """Empty unless `X` is a frame whose columns each have a name of their own."""
    if not is_frame(X):
        return []
    names = list(X.column_names if nw.dependencies.is_pyarrow_table(X) else X.columns)
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if named else []
