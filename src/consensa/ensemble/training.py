"""Fit every member on every fold, and on all rows, in one joblib pool."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from consensa.ensemble.answers import join
from consensa.ensemble.fitted import FittedMembers, column_names
from consensa.ensemble.folds import Fold, is_one_class, line_up
from consensa.ensemble.jobs import Data, Job, run
from consensa.ensemble.labels import check_classes
from consensa.ensemble.readers import ClassReader
from consensa.ensemble.routing import Recipe
from consensa.ensemble.targets import Target
from consensa.panel import Panel, Task
from consensa.panel.schema import Schema
from consensa.serving.rows import Rows


class Trained(NamedTuple):
    members: FittedMembers
    panel: Panel  # their outputs on rows that they were not trained on
    rows: Rows  # the row of `X` behind each row of the panel
    seconds: dict[str, float]  # that each member takes to predict a row


def train(
    members: Mapping[str, Any],
    recipes: Mapping[str, Recipe],
    X: Any,
    target: Target,
    folds: list[Fold],
    *,
    n_jobs: int | None,
    progress: bool,
) -> Trained:
    """Members without a recipe are fitted already, and only predict."""
    rows, places = line_up(folds) if folds else (np.arange(len(target.y)), [])
    if target.task is Task.CLASSIFICATION:
        # Many models refuse a single class, and the rest learn nothing from it.
        useful = [k for k, (seen, _) in enumerate(folds) if not is_one_class(target.y[seen])]
        folds = [folds[k] for k in useful]
        places = [places[k] for k in useful]
    # Fits on all rows take longest, so they start first.
    jobs = [Job(name, recipes.get(name, member)) for name, member in members.items()]
    jobs += [Job(name, recipe, fold) for name, recipe in recipes.items() for fold in folds]
    results = iter(_run_all(jobs, Data(X, target), n_jobs, progress))
    on_all_rows = {name: next(results) for name in members}

    models = dict(members)
    readers = {}
    outputs = {}
    seconds = {}
    for name, result in on_all_rows.items():
        if name in recipes:
            models[name] = result.model
            held_out = [next(results) for _ in folds]
            answer = join([each.answer for each in held_out], places, len(rows))
        else:
            held_out = [result]
            answer = result.answer.take(rows)
            if isinstance(result.reader, ClassReader):
                check_classes(name, members[name], result.reader)
        readers[name] = replace(result.reader, kind=answer.kind)
        outputs[name] = readers[name].output(answer)
        seconds[name] = float(np.median([each.seconds for each in held_out]))
    classes = target.classes if target.task is Task.CLASSIFICATION else None
    kinds = tuple(reader.kind for reader in readers.values())
    panel = Schema(tuple(members), classes, kinds).read(outputs)
    return Trained(FittedMembers(models, readers, column_names(X)), panel, rows, seconds)


def _run_all(jobs: Sequence[Job], data: Data, n_jobs: int | None, progress: bool) -> list[Any]:
    shared = _share(data)
    pool = Parallel(n_jobs=n_jobs, return_as="generator" if progress else "list")
    results = pool(delayed(run)(job, shared) for job in jobs)
    return _with_bar(results, len(jobs)) if progress else results


def _share(data: Data) -> Any:
    """On Dask, send the data once, as the result of a task that the scheduler can run again.

    joblib would scatter an array to one worker, and it would be lost if that worker died.
    """
    client = getattr(get_active_backend()[0], "client", None)
    return data if client is None else client.submit(copy.copy, data, pure=False)


def _with_bar(results: Iterable[Any], total: int) -> list[Any]:
    from rich.console import Console
    from rich.progress import track

    return list(track(results, "Fitting members", total=total, console=Console(stderr=True)))
