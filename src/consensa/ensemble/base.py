"""What the classifier and the regressor share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, validate_data

from consensa.blend import BlendClassifier, BlendRegressor
from consensa.engine import Options, notes
from consensa.ensemble.folds import folds_to_fit
from consensa.ensemble.members import check_members, is_member, is_named_list, tags_of
from consensa.ensemble.pickles import describe, stored_members
from consensa.ensemble.routing import route
from consensa.ensemble.stream import LiveEnsemble
from consensa.ensemble.targets import read_target
from consensa.ensemble.training import train
from consensa.live import OnChange, OnStatus
from consensa.panel import Task
from consensa.panel.indexes import check_indexes
from consensa.performance import Answer
from consensa.planning import Budget, check_budget, read_costs
from consensa.saving import pickles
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
        members = check_members(self._named(), self._task)
        target = read_target(self._task, X, y, params.pop("sample_weight", None), groups)
        self._check_options(tuple(members))  # before any member is trained

        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        recipes = route(members, target.weight, groups, params, prefit=prefit)
        classify = self._task is Task.CLASSIFICATION
        folds = []
        if recipes:
            folds = folds_to_fit(self.cv, X, target.y, groups, classify, self.random_state)
        trained = train(
            members, recipes, X, target, folds, n_jobs=self.n_jobs, progress=self.progress
        )
        blend = self._blend(**self._blend_params())
        if self._is_timed:
            blend.set_params(costs=trained.seconds)
            check_budget(self.budget, read_costs(trained.seconds, tuple(members)))
        blend.fit(trained.panel, target.y[trained.rows], target.weight_of(trained.rows))

        validate_data(self, X, skip_check_array=True)  # only records the features' number and names
        self._members = trained.members
        self.blend_ = blend
        self.named_estimators_ = trained.members.models
        self.members_ = blend.members_
        self.method_ = blend.method_
        if classify:
            self.classes_ = target.classes
            self.threshold_ = blend.threshold_
        return self

    def __getstate__(self) -> dict[str, Any]:
        """The blend pickles itself as its saved format, and the members stay the user's own."""
        state = pickles.pack(super().__getstate__(), None)
        if "_members" in state:
            state["_members"] = describe(self._members)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.attributes(type(self), state))
        if "blend_" in state:
            self._members = stored_members(state, self.blend_.model_.schema)
            self.named_estimators_ = self._members.models
            self.method_ = self.blend_.method_

    @property
    def _is_timed(self) -> bool:
        return isinstance(self.costs, str) and self.costs == "time"

    def _blend_params(self) -> dict[str, Any]:
        """Members are models, whose labels need no `key`."""
        names = self._blend().get_params(deep=False)
        return {name: getattr(self, name) for name in names if name != "key"}

    def _check_options(self, names: tuple[str, ...]) -> None:
        options = Options(**self._blend_params())
        options.check(self._task, labelled=True)
        options.trusted_mask(names)
        costs = dict.fromkeys(names, 0.0) if self._is_timed else self.costs  # not yet measured
        check_budget(self.budget, None if costs is None else read_costs(costs, names))

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members, in the order of `members_`."""
        return [self.named_estimators_[name] for name in self.members_]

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
        notes.warn(self.blend_.model_, problems, stacklevel=3)
        return output

    def explain(self, X: Any) -> Any:
        """A frame with a line per row and member, for `predict`: share, status and reason."""
        return self._poll(X, self.budget).explain()

    def answer(self, X: Any) -> Answer:
        """Each row's `prediction` and `confidence`, and whether it is `accepted`."""
        answer, problems = self._poll(X, self.budget).answer()
        notes.warn(self.blend_.model_, problems, stacklevel=2)
        return answer

    def performance(self, X: Any, y: Any = None, metric: str | None = None) -> Any:
        """The blend's `performance`, with every member asked about `X`."""
        check_indexes(X, y=y)
        outputs = self._poll(X, budget=None).sheet.panel()
        return self.blend_._performance(outputs, y, metric, like=X)

    def live(
        self,
        on_change: OnChange | None = None,
        on_status: OnStatus | None = None,
        *,
        state: Any = None,
    ) -> LiveEnsemble:
        """A predictor that carries evidence about the members from row to row.

        `state=consensa.load(path)` resumes what `live.save(path)` wrote.
        """
        check_is_fitted(self)
        stream = self.blend_.live() if state is None else resume(state, self.blend_.model_)
        stream.on_change, stream.on_status = on_change, on_status
        self._members.require(stream.members_)
        return LiveEnsemble(self._members, stream, self.budget)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend, without the members. Store those as you do any scikit-learn model."""
        check_is_fitted(self)
        self.blend_.save(path)

    def report(self, X: Any, y: Any = None, path: str | os.PathLike[str] = "report.html") -> Any:
        """Write an HTML page on how the members and the blend do on `X`, taken as a stream."""
        check_indexes(X, y=y)
        outputs = self._poll(X, budget=None).sheet.panel()
        return self.blend_.report(outputs, y, path=path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. With `deep`, also each member by name and its `name__param`."""
        params = super().get_params(deep=deep)
        if deep and is_named_list(self.estimators):
            for name, member in self._named():
                params.setdefault(name, member)
                if hasattr(member, "get_params") and not isinstance(member, type):
                    nested = member.get_params(deep=True)
                    params |= {f"{name}__{key}": value for key, value in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, such as `cv=10`, `rf__max_depth=3`, `rf=other_model` or `rf="drop"`."""
        self.estimators = params.pop("estimators", self.estimators)
        named = self._named()
        members = dict(named) if is_named_list(named) else {}
        own = self.get_params(deep=False)
        # A member may be named as a parameter is, such as "quantile". The value tells them apart.
        swapped = [
            name for name in members.keys() & params if name not in own or is_member(params[name])
        ]
        nested = [key for key in params if "__" in key and key.partition("__")[0] in members]
        if swapped or nested:
            members |= {name: params.pop(name) for name in swapped}
            self.estimators = [
                (name, members[name] if name in swapped else old) for name, old in named
            ]
        for name, member in members.items():
            keys = [key for key in nested if key.startswith(f"{name}__")]
            if keys:
                member.set_params(**{key.partition("__")[2]: params.pop(key) for key in keys})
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
