"""What the classifier and the regressor share."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, validate_data

from consensa.blend import BlendClassifier, BlendRegressor
from consensa.engine import Options
from consensa.ensemble.folds import folds_to_fit
from consensa.ensemble.members import check_members, is_named_list, tags_of
from consensa.ensemble.routing import route
from consensa.ensemble.stream import LiveEnsemble
from consensa.ensemble.targets import read_target
from consensa.ensemble.training import train
from consensa.errors import CorrectionWarning
from consensa.live import OnChange
from consensa.panel import Task
from consensa.planning import Budget, check_budget, read_costs
from consensa.serving import resume
from consensa.serving.in_turn import InTurn
from consensa.serving.stateless import Poll


class Ensemble(MetaEstimatorMixin, BaseEstimator, ABC):
    _blend: ClassVar[type[BlendClassifier | BlendRegressor]]
    _task: ClassVar[Task]
    # Like a group splitter, an ensemble asks for these without being told to.
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        method: Any = "auto",
        cv: Any = 5,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
        costs: Mapping[str, float] | Literal["time"] | None = None,
        budget: Budget = None,
        on_empty: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.cv = cv
        self.self_correct = self_correct
        self.trusted = trusted
        self.costs = costs
        self.budget = budget
        self.on_empty = on_empty
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    @abstractmethod
    def _default_members(self) -> list[tuple[str, Any]]: ...

    def _named(self) -> Any:
        return self._default_members() if self.estimators is None else self.estimators

    def fit(self, X: Any, y: Any, *, groups: Any = None, **params: Any) -> Self:
        """Fit the members, and the blend on their out-of-fold predictions.

        Rows with the same value in `groups` stay in one fold. `params` holds `sample_weight`,
        which goes to the blend and to each member that takes it, and `member__param` for one
        member's `fit`.
        """
        own = self.get_params(deep=False)
        members = check_members(self._named(), own, self._task)
        target = read_target(self._task, X, y, params.pop("sample_weight", None), groups)
        settings = {name: own[name] for name in self._blend().get_params() if name in own}
        options = Options(**settings)  # checked before any member is trained
        options.check(self._task, labelled=True)
        options.trusted_mask(list(members))
        timed = isinstance(self.costs, str) and self.costs == "time"
        if timed:
            check_budget(self.budget, np.zeros(1))  # no member's time is known yet
        else:
            known = None if self.costs is None else read_costs(self.costs, tuple(members))
            check_budget(self.budget, known)

        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        recipes = route(members, target.weight, groups, params, prefit=prefit)
        classify = self._task is Task.CLASSIFICATION
        folds = []
        if recipes:
            folds = folds_to_fit(self.cv, X, target.y, groups, classify, self.random_state)
        trained = train(
            members, recipes, X, target, folds, n_jobs=self.n_jobs, progress=self.progress
        )
        if timed:
            settings["costs"] = trained.seconds
            check_budget(self.budget, read_costs(trained.seconds, tuple(members)))
        blend = self._blend(**settings)
        blend.fit(trained.panel, target.y[trained.rows], target.weight_of(trained.rows))

        validate_data(self, X, skip_check_array=True)  # only records the features' number and names
        self._members = trained.members
        self.blend_ = blend
        self.named_estimators_ = trained.members.models
        self.members_ = blend.members_
        self.method_ = blend.method_
        if classify:
            self.classes_ = target.classes
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members, in the order of `members_`."""
        return list(self.named_estimators_.values())

    @property
    def tradeoff_(self) -> Any:
        """What each budget costs and buys, if the ensemble has `costs`."""
        check_is_fitted(self)
        return self.blend_.tradeoff_

    def _poll(self, X: Any, budget: Budget) -> Poll:
        if not hasattr(self, "blend_"):  # the check alone would collect every member's tags
            check_is_fitted(self)
        return Poll(self.blend_.model_, InTurn(self._members.calls()), X, budget)

    def _combine(self, X: Any, level: float | None = None) -> NDArray[np.float64]:
        """The predictions or, given a level, the bounds of their intervals."""
        poll = self._poll(X, self.budget)
        output, problems = poll.combine() if level is None else poll.bounds(level)
        if problems:
            listed = "; ".join(f"member {name!r}: {note}" for name, note in problems.items())
            warnings.warn(f"Corrected for {listed}", CorrectionWarning, stacklevel=3)
        return output

    def explain(self, X: Any) -> Any:
        """A frame with a line per row and member, for `predict`: share, status and reason."""
        return self._poll(X, self.budget).explain()

    def live(self, on_change: OnChange | None = None, *, state: Any = None) -> LiveEnsemble:
        """A predictor that carries evidence about the members from row to row.

        `state=consensa.load(path)` resumes what `live.save(path)` wrote.
        """
        check_is_fitted(self)
        stream = self.blend_.live() if state is None else resume(state, self.blend_.model_)
        stream.on_change = on_change
        return LiveEnsemble(self._members, stream, self.budget)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend, without the members. Store those as you do any scikit-learn model."""
        check_is_fitted(self)
        self.blend_.save(path)

    def report(self, X: Any, y: Any = None, path: str | os.PathLike[str] = "report.html") -> Any:
        """Write an HTML page on how the members and the blend do on `X`, taken as a stream."""
        outputs = self._poll(X, budget=None).sheet.panel()
        return self.blend_.report(outputs, y, path=path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. With `deep`, also each member by name and its `name__param`."""
        params = super().get_params(deep=deep)
        if deep and is_named_list(self.estimators):
            for name, member in self._named():
                params[name] = member
                if hasattr(member, "get_params") and not isinstance(member, type):
                    nested = member.get_params(deep=True)
                    params |= {f"{name}__{key}": value for key, value in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, such as `cv=10`, `rf__max_depth=3`, `rf=other_model` or `rf="drop"`."""
        self.estimators = params.pop("estimators", self.estimators)
        named = self._named()
        if is_named_list(named) and {key.partition("__")[0] for key in params} & dict(named).keys():
            self.estimators = [(name, params.pop(name, member)) for name, member in named]
        return super().set_params(**params)

    def _repr_html_(self) -> str:
        return self.blend_._repr_html_() if hasattr(self, "blend_") else estimator_html_repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        named = self._named()
        known = [tags_of(member) for _, member in named] if is_named_list(named) else []
        inputs = [member.input_tags for member in known if member]
        if inputs:
            for tag in ("allow_nan", "sparse", "pairwise"):
                setattr(tags.input_tags, tag, all(getattr(member, tag) for member in inputs))
            tags.input_tags.positive_only = any(member.positive_only for member in inputs)
            # If only some members take NaN, they answer for the rest, and predict accepts it.
            tags.no_validation = len({member.allow_nan for member in inputs}) > 1
        return tags
