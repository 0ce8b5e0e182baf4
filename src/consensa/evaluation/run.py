"""`compare`: fit every method on every fold, and sum up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from consensa.engine import Options
from consensa.errors import InputError
from consensa.evaluation import pruning, tables
from consensa.evaluation.comparison import Comparison
from consensa.evaluation.reading import read_methods, read_sample
from consensa.evaluation.sample import Fitted, Sample
from consensa.evaluation.splits import Split, make_splits
from consensa.evaluation.statistics import corrected_t_test, ranks
from consensa.losses import Loss
from consensa.metrics import METRIC_OF_LOSS, Metric, find_metric
from consensa.panel import Kind, Task


def compare(
    predictions: Any,
    y: Any,
    *,
    task: str | None = None,
    methods: Sequence[Any] | Mapping[str, Any] | str | None = None,
    metric: str | None = None,
    loss: str = "squared_error",
    quantile: float | None = None,
    cv: int = 5,
    repeats: int = 3,
    groups: Any = None,
    forward: bool = False,
    random_state: int | None = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Cross-validate every member and method, and say whether blending is worth it.

    Parameters
    ----------
    predictions
        As for a blend's `fit`. The members must not have trained on these rows.
    y
        The labels. Rows without one are left out.
    task
        "classification" or "regression", where the values leave it open.
    methods
        Names or method objects, or a mapping from your labels to them. All by default.
    metric
        "log_loss", "brier", "error", "accuracy", "balanced_accuracy", "auc", "f1", "precision",
        "recall", "rmse", "mae", "rmsle" or "pinball". By default log-loss, error if a member
        gives hard labels, and for numbers the metric that goes with `loss`.
    loss
        What the blends of numbers minimise, as in `BlendRegressor`, which also has `quantile`.
    cv
        The number of folds.
    repeats
        How many times the rows are shuffled into folds. A fold that comes up twice counts once.
    groups
        A value for each row. Rows that share one stay in the same fold.
    forward
        Take the rows as in time order, and fit only on those before each fold, without repeats.
        Groups are taken whole, in the order of their first rows.
    random_state
        Seeds the folds and the methods.
    progress
        Called with (steps done, steps in all).
    """
    sample, codes, left_out = read_sample(predictions, y, task, groups)
    members, classify = sample.panel.members, sample.panel.task is Task.CLASSIFICATION
    chosen = read_methods(methods, classify=classify)
    options = Options(
        self_correct=False, random_state=random_state, loss=loss, quantile=quantile, intervals=False
    )
    if classify and options.objective != Loss():
        raise InputError(f"loss is {loss!r}, which is for numbers; these are classes.")
    name = metric or _default_metric(sample, options.objective)
    measure = find_metric(name, sample.panel.task, options.objective)
    if name == "rmsle":
        Loss("squared_log_error").check(sample.target)
    drawn = make_splits(
        sample.target,
        codes,
        classify=classify,
        cv=cv,
        repeats=repeats,
        forward=forward,
        random_state=random_state,
    )
    splits = _usable(drawn, sample, measure)
    test = partial(
        corrected_t_test,
        test_to_train=sum(len(rows) for _, rows in splits) / sum(len(rows) for rows, _ in splits),
        units=len(sample.target) if codes is None else int(codes.max()) + 1,
    )
    steps = _Steps(progress, len(splits) * (len(chosen) + 1) + len(members))

    fits: dict[str, list[Fitted]] = {label: [] for label in chosen}
    by_method = np.empty((len(chosen), len(splits)))
    by_member, when_answered = np.empty((2, len(members), len(splits)))
    for fold, (train, held_out) in enumerate(map(sample.take, pair) for pair in splits):
        held_out = held_out.merged
        done: dict[Any, Fitted] = {}
        for index, (label, method) in enumerate(chosen.items()):
            # On hard labels these two are one fit, and the slowest.
            same = sample.panel.only_labels and method in ("auto", "consensus")
            key = "consensus" if same else index
            fitted = done[key] = done.get(key) or train.fit(replace(options, method=method))
            fits[label].append(fitted)
            by_method[index, fold] = fitted.scorer(held_out, measure)()
            steps.advance()
        by_member[:, fold], when_answered[:, fold] = _member_losses(fitted, held_out, measure)
    when_answered = np.ma.masked_invalid(when_answered).mean(axis=1).filled(np.nan)

    # `best` only picks a member, so it stands for blending only if nothing else was asked for.
    labels = list(chosen)
    blends = [i for i, label in enumerate(labels) if fits[label][0].model.method.name != "best"]
    blends = blends or list(range(len(labels)))
    top = blends[ranks(by_method[blends].mean(axis=1)).argmin()]
    blend, best = labels[top], int(by_member.mean(axis=1).argmin())
    wins, verdict = tables.judge(
        (blend, by_method[top]), (members[best], by_member[best]), len(blends), measure, test
    )

    without = []
    for fitted, (_, rows) in zip(fits[blend], splits, strict=True):
        without.append(
            pruning.losses_without_each(fitted.scorer(sample.take(rows).merged, measure))
        )
        steps.advance()
    few, few_loss, full_loss = pruning.smallest_set(
        sample,
        sample.fit(replace(options, method=chosen[blend])),
        list(zip(fits[blend], splits, strict=True))[:cv],
        measure,
        steps.advance,
    )
    steps.advance(steps.total - steps.done)
    if len(few) < len(members):
        verdict += (
            f" {len(few)} of the {len(members)} members will do for {blend}, at "
            f"{measure.score(few_loss):.4g} against {measure.score(full_loss):.4g} with all: "
            f"{', '.join(few[:10])}{f' and {len(few) - 10} more' if few[10:] else ''}."
        )
    elif len(members) > 1:
        verdict += f" No smaller set of members came within {pruning.TOLERANCE:.0%} of them all."

    answered = sample.panel.answered().mean(axis=0)
    candidates = pl.DataFrame(
        {
            "name": [*members, *labels],
            "kind": ["member"] * len(members) + ["method"] * len(labels),
            "answered": np.append(answered, np.ones(len(labels))),
            "mean_answered": measure.score(np.append(when_answered, by_method.mean(axis=1))),
        }
    )
    return Comparison(
        verdict=verdict,
        metric=measure.name,
        higher_is_better=measure.higher_is_better,
        scores=tables.score_table(candidates, np.vstack([by_member, by_method]), measure, test),
        blend=blend,
        blending_wins=wins,
        drop_costs=tables.drop_table(members, np.transpose(without), by_method[top], test),
        smallest_set=few,
        rows=len(np.unique(np.concatenate([rows for _, rows in splits]))),
        folds=len(splits),
        notes=_notes(left_out, len(drawn) - len(splits), int((answered < 1).sum())),
    )


def _default_metric(sample: Sample, loss: Loss) -> str:
    if sample.panel.task is Task.REGRESSION:
        return METRIC_OF_LOSS[loss.name]
    # A hard label's log-loss is set by the clipping, and any blend would beat it.
    return "error" if Kind.LABEL in sample.panel.kinds else "log_loss"


def _usable(splits: list[Split], sample: Sample, metric: Metric) -> list[Split]:
    """A rare class can leave a fold with one class to fit on, or to measure a metric on."""
    if sample.panel.task is Task.REGRESSION:
        return splits
    target = sample.target
    usable = [
        (train, test)
        for train, test in splits
        if np.ptp(target[train]) and (not metric.needs_two_classes or np.ptp(target[test]))
    ]
    if len(usable) < 2:
        raise InputError(
            f"Only {len(usable)} of {len(splits)} folds hold more than one class where "
            f"{metric.name} needs it. Are the rows or groups sorted by class, or is one too rare?"
        )
    return usable


def _member_losses(fitted: Fitted, test: Sample, metric: Metric) -> np.ndarray:
    """Each member's loss, and its loss on only the rows that it answered."""
    outputs = fitted.model.schema.read(test.panel).values().swapaxes(0, 1)
    losses = np.full((2, len(outputs)), np.nan)
    for k, output in enumerate(outputs):
        gaps = np.isnan(output)
        own = ~gaps.reshape(len(gaps), -1)[:, 0]
        losses[:, k] = metric.loss(
            test.target, np.where(gaps, fitted.base_rate, output), test.counts
        )
        if not own.any():
            losses[1, k] = np.nan
        elif not own.all():
            losses[1, k] = metric.loss(test.target[own], output[own], test.counts[own])
    return losses


def _notes(left_out: int, skipped: int, with_gaps: int) -> list[str]:
    notes = {
        f"Rows left out for want of a label or of any answer: {left_out:,}.": left_out,
        f"Folds left out for holding only one class: {skipped}.": skipped,
        f"Members with missing answers: {with_gaps}. Their gaps are scored as the base rate; "
        "mean_answered is the score on only the rows they answered.": with_gaps,
    }
    return [note for note, count in notes.items() if count]


class _Steps:
    def __init__(self, callback: Callable[[int, int], None] | None, total: int) -> None:
        self.callback, self.total, self.done = callback, total, 0
        self.advance(0)

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self.callback is not None:
            self.callback(self.done, self.total)
