"""One member on one fold, or on all rows: the work that the pool runs."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import clone, config_context

from consensa.ensemble.answers import MemberOutput
from consensa.ensemble.folds import Fold
from consensa.ensemble.labels import codes_match, fit_classes, reader_of_fitted
from consensa.ensemble.members import tags_of
from consensa.ensemble.readers import NumberReader, Reader
from consensa.ensemble.routing import Recipe
from consensa.ensemble.targets import Target
from consensa.errors import InputError
from consensa.panel import Task
from consensa.serving.rows import Rows, count, take

# A call that computes for less than this share of its time is waiting, as for a service. Its cost
# is then read from the clock.
BUSY_SHARE = 0.1


class MemberError(InputError, TypeError):
    """A member failed at fit. scikit-learn's callers catch ValueError or TypeError for that."""


@dataclass(frozen=True)
class Data:
    X: Any
    target: Target


@dataclass(frozen=True)
class Job:
    name: str
    member: Any  # a `Recipe`, or a model that is fitted already and only predicts
    fold: Fold | None = None


class Whole(NamedTuple):
    """A member that was fitted on all rows."""

    model: Any
    reader: Reader


class HeldOut(NamedTuple):
    """What a member said about rows that it was not trained on."""

    answer: MemberOutput
    reader: Reader
    seconds: float  # a row


def run(job: Job, shared: Any) -> Whole | HeldOut:
    # Dask hands a worker the data. On a cluster of one thread, joblib runs the job here instead.
    data: Data = shared if isinstance(shared, Data) else shared.result()
    try:
        if not isinstance(job.member, Recipe):
            return _ask_fitted(job.member, data)
        if job.fold is None:
            return _fit(job.member, data.X, data.target)
        return _run_fold(job.member, job.fold, data)
    except MemoryError:
        raise
    except Exception as error:
        where = f" on a fold of {len(job.fold[0])} rows" if job.fold else ""
        said = "\n".join([str(error), *getattr(error, "__notes__", ())])
        raise MemberError(
            f"Member {job.name!r} failed at fit{where}. {type(error).__name__}: {said}",
            member=job.name,
        ) from error


def _ask_fitted(model: Any, data: Data) -> HeldOut:
    target = data.target
    if target.task is Task.REGRESSION:
        return _ask(model, NumberReader(), data.X)
    reader = reader_of_fitted(model, target.classes)
    held_out = _ask(model, reader, data.X)
    if reader.coded and not codes_match(held_out.answer, target.y, target.classes):
        return _ask(model, replace(reader, coded=False), data.X)
    return held_out


def _run_fold(recipe: Recipe, fold: Fold, data: Data) -> HeldOut:
    train, test = fold
    seen = take(data.X, train)
    unseen = take(data.X, test)
    tags = tags_of(recipe.model)
    if tags and tags.input_tags.pairwise:  # a precomputed kernel has a column for each row
        seen = _take_columns(seen, train)
        unseen = _take_columns(unseen, train)
    params = {
        key: take(value, train) if count(value) == len(data.target.y) else value
        for key, value in recipe.params.items()
    }
    target = replace(data.target, y=data.target.y[train])
    model, reader = _fit(replace(recipe, params=params), seen, target)
    return _ask(model, reader, unseen)


def _take_columns(kernel: Any, columns: Rows) -> Any:
    return kernel[:, columns] if issparse(kernel) else np.asarray(kernel)[:, columns]


def _fit(recipe: Recipe, X: Any, target: Target) -> Whole:
    def fit(model: Any, y: Any) -> None:
        with config_context(enable_metadata_routing=recipe.routed):
            model.fit(X, y, **recipe.params)

    if target.task is Task.CLASSIFICATION:
        return Whole(*fit_classes(recipe.model, target.y, target.classes, fit))
    model = clone(recipe.model, safe=False)
    fit(model, target.y)
    return Whole(model, NumberReader())


def _ask(model: Any, reader: Reader, X: Any) -> HeldOut:
    wall_start = time.perf_counter()
    busy_start = time.process_time()
    answer = reader.read(model, X)
    busy = time.process_time() - busy_start
    wall = time.perf_counter() - wall_start
    # Processor time does not grow when the machine is crowded, as the clock's does.
    seconds = min(busy, wall) if busy > BUSY_SHARE * wall else wall
    return HeldOut(answer, reader, seconds / len(answer.values))
