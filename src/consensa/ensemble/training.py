"""Fit every member on every fold, and on all rows, in one joblib pool."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import clone, config_context
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from consensa.ensemble.answers import Classes, ask, check_classes, gather, kind_of
from consensa.ensemble.folds import Fold, is_one_class, line_up
from consensa.ensemble.members import tags_of
from consensa.ensemble.routing import FitParams
from consensa.ensemble.rows import Rows, count, take
from consensa.errors import InputError
from consensa.panel import Panel
from consensa.panel.schema import Schema


class MemberError(InputError, TypeError):
    """A member failed at fit. scikit-learn's callers catch ValueError or TypeError for that."""


@dataclass(frozen=True)
class _Data:
    X: Any
    y: NDArray[Any]
    classes: Classes


@dataclass(frozen=True)
class _Job:
    name: str
    member: Any
    params: FitParams | None  # None for a frozen member, which only predicts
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
    data = _share(_Data(X, y, classes))
    tasks = (
        delayed(_run)(_Job(name, members[name], plans.get(name), fold), data) for name, fold in work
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
    kinds = tuple(kind_of(member, classes) for member in fitted.values())
    return fitted, Schema(tuple(members), classes, kinds).read(outputs), rows


def _share(data: _Data) -> Any:
    """On Dask, send the data once, as the result of a task that the scheduler can run again.

    joblib would scatter an array to one worker, and it would be lost if that worker died.
    """
    client = getattr(get_active_backend()[0], "client", None)
    return data if client is None else client.submit(copy.copy, data, pure=False)


def _with_bar(results: Iterable[Any], total: int) -> list[Any]:
    from rich.console import Console
    from rich.progress import track

    return list(track(results, "Fitting members", total=total, console=Console(stderr=True)))


def _run(job: _Job, shared: Any) -> Any:
    """The fitted member when there is no fold, and otherwise an output."""
    # Dask hands a worker the data. On a cluster of one thread, joblib runs the job here instead.
    data: _Data = shared if isinstance(shared, _Data) else shared.result()
    try:
        if job.params is None:
            return ask(job.member, data.X, data.classes)
        if job.fold is None:
            return _fit(job.member, data.X, data.y, job.params)
        train, test = job.fold
        if data.classes is not None and is_one_class(data.y[train]):
            # Many models refuse a single class, and the rest learn nothing from it.
            return np.full((len(test), len(data.classes)), np.nan)
        values = {
            key: take(value, train) if count(value) == len(data.y) else value
            for key, value in job.params.values.items()
        }
        seen, unseen = take(data.X, train), take(data.X, test)
        tags = tags_of(job.member)
        if tags and tags.input_tags.pairwise:  # a precomputed kernel has a column for each row
            seen, unseen = np.take(seen, train, axis=1), np.take(unseen, train, axis=1)
        fitted = _fit(job.member, seen, data.y[train], FitParams(values, job.params.routed))
        return ask(fitted, unseen, data.classes)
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
