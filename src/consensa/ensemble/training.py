"""Fit every member on every fold, and on all rows, in one joblib pool."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import clone, config_context
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from consensa.ensemble.answers import Classes, ask, check_classes, gather, gives_labels
from consensa.ensemble.folds import Fold, line_up
from consensa.ensemble.members import tags_of
from consensa.ensemble.routing import FitParams
from consensa.ensemble.rows import Rows, count, take
from consensa.errors import InputError
from consensa.inputs import Schema
from consensa.panel import Panel


class MemberError(InputError, TypeError):
    """A member failed at fit. scikit-learn's callers catch ValueError or TypeError for that."""


# joblib's Dask backend puts an array argument on one worker, and it is lost if that worker dies.
# Inside this object the data travel with the task, which the scheduler can run again.
@dataclass(frozen=True)
class _Job:
    name: str
    member: Any
    params: FitParams | None  # None for a frozen member, which only predicts
    X: Any
    y: NDArray[Any]
    classes: Classes
    fold: Fold | None


def train(
    members: Mapping[str, Any],
    plans: Mapping[str, FitParams],
    X: Any,
    y: NDArray[Any],
    classes: Classes,
    folds: list[Fold],
    *,
    n_jobs: int | None,
    progress: bool,
) -> tuple[dict[str, Any], Panel, Rows]:
    """The fitted members, their out-of-fold outputs, and the rows of `X` that these are for."""
    frozen = [name for name, member in members.items() if isinstance(member, FrozenEstimator)]
    for name in frozen:
        check_classes(name, members[name], classes)
    # Fits on all rows take longest, so they start first.
    work: list[tuple[str, Fold | None]] = [(name, None) for name in members]
    work += [(name, fold) for name in plans for fold in folds]
    tasks = (
        delayed(_run)(_Job(name, members[name], plans.get(name), X, y, classes, fold))
        for name, fold in work
    )
    pool = Parallel(n_jobs=n_jobs, return_as="generator" if progress else "list")
    results = iter(_with_bar(pool(tasks), len(work)) if progress else pool(tasks))

    rows, places = line_up(folds) if folds else (np.arange(len(y)), [])
    whole = {name: next(results) for name in members}
    outputs = {
        name: whole[name][rows]
        if name in frozen
        else gather([(at, next(results)) for at in places], len(rows))
        for name in members
    }
    fitted = {name: members[name] if name in frozen else whole[name] for name in members}
    hard = tuple(gives_labels(member, classes) for member in fitted.values())
    return fitted, Schema(tuple(members), classes, hard).read(outputs), rows


def _with_bar(results: Iterable[Any], total: int) -> list[Any]:
    from rich.console import Console
    from rich.progress import track

    return list(track(results, "Fitting members", total=total, console=Console(stderr=True)))


def _run(job: _Job) -> Any:
    """The fitted member when there is no fold, and otherwise an output."""
    try:
        if job.params is None:
            return ask(job.member, job.X, job.classes)
        if job.fold is None:
            return _fit(job.member, job.X, job.y, job.params)
        train, test = job.fold
        if job.classes is not None and (job.y[train] == job.y[train[0]]).all():
            # Many models refuse a single class, and the rest learn nothing from it.
            return np.full((len(test), len(job.classes)), np.nan)
        values = {
            key: take(value, train) if count(value) == len(job.y) else value
            for key, value in job.params.values.items()
        }
        seen, unseen = take(job.X, train), take(job.X, test)
        tags = tags_of(job.member)
        if tags and tags.input_tags.pairwise:  # a precomputed kernel has a column for each row
            seen, unseen = np.take(seen, train, axis=1), np.take(unseen, train, axis=1)
        fitted = _fit(job.member, seen, job.y[train], FitParams(values, job.params.routed))
        return ask(fitted, unseen, job.classes)
    except MemoryError:
        raise
    except Exception as error:
        where = f" on a fold of {len(job.fold[0])} rows" if job.fold else ""
        raise MemberError(
            f"Member {job.name!r} failed at fit{where}. {type(error).__name__}: {error}"
        ) from error


def _fit(member: Any, X: Any, y: NDArray[Any], params: FitParams) -> Any:
    member = clone(member)
    with config_context(enable_metadata_routing=params.routed):
        member.fit(X, y, **params.values)
    return member
