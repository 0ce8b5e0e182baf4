"""Fit a curve for each member that gives confidences or scores, and one for each fold of the rows.

A curve fits the rows that it was fitted on too well, and a blend would trust its member too much.
So the blend is fitted on rows that are each read by a curve from the other folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from consensa.engine.calibration import confidences, scores
from consensa.errors import InputError
from consensa.methods import Consensus
from consensa.methods.examples import Examples
from consensa.panel import CROWD_SHARE, Kind, Panel, answers
from consensa.panel.calibration import Calibration, Confidences, Scores
from consensa.stats.folds import FOLDS, scattered

# A curve has a dozen coefficients, which more of a member's answers, or of its scores counted for
# each class, would hardly move. The same goes for the values from which a consensus is fitted.
MOST_ANSWERS, MOST_SCORES, MOST_AGREEMENT_VALUES = 50_000, 200_000, 4e6
# Where most rows have no label, the members' consensus is a prior that is worth this many labels.
AGREEMENT_ROWS = 100
# Beside more labels than this, that prior is not worth working out.
FEW_LABELS = 1_000
# Members of a crowd share one curve unless they have this many answers, since fewer fit mere noise.
OWN_CURVE_ANSWERS = 100
# Only the busiest members of a crowd get their own, so that the fit's time stays bounded.
MOST_OWN_CURVES = 100


class _Given(NamedTuple):
    """The answers of the members of one kind, as they came."""

    rows: np.ndarray
    who: np.ndarray
    values: np.ndarray  # (answers, channels)


def calibrate(examples: Examples) -> tuple[Calibration | None, Panel]:
    """The calibration for new rows, and the examples' panel as the folds' curves read it."""
    panel = examples.panel
    if panel.calibration is None:
        return None, panel
    labelled = examples.labelled()
    if not len(labelled):
        _refuse_scores(panel)
        sample = examples.sample_answers(MOST_AGREEMENT_VALUES)
        calibration = _fit(sample, _consensus(sample), cross_fit=False)
        return calibration, panel.calibrated(calibration)
    if len(labelled) < min(FEW_LABELS, len(examples) / 2) and Kind.SCORE not in panel.kinds:
        folds = _fit(*_with_agreement(examples), cross_fit=True)
    else:
        folds = _fit(labelled, labelled.target.astype(np.intp), cross_fit=True)
    return _last_of_each(folds), panel.calibrated(folds)


def _with_agreement(examples: Examples) -> tuple[Examples, np.ndarray]:
    """The labelled rows and others, with the members' consensus as a prior for the truth."""
    rows = np.arange(len(examples))
    numbered = replace(examples, target=rows).sample_answers(MOST_AGREEMENT_VALUES)
    sample = examples.take(np.union1d(numbered.target, rows[~np.isnan(examples.target)]))
    known = ~np.isnan(sample.target)
    prior = min(AGREEMENT_ROWS / len(sample), 1)
    counts = prior * _consensus(replace(sample, target=np.full(len(sample), np.nan)))
    counts[known, sample.target[known].astype(np.intp)] += 1
    totals = prior + known
    return replace(sample, weight=sample.weight * totals), counts / totals[:, None]


def _fit(examples: Examples, truth: np.ndarray, cross_fit: bool) -> Calibration:
    """If `cross_fit`, each member gets a curve for each fold, and then the one from all rows."""
    panel = examples.panel
    folds = scattered(np.arange(len(panel)) if panel.index is None else panel.index)
    count = FOLDS + 1 if cross_fit else 1

    def subsets(rows: np.ndarray) -> list[np.ndarray]:
        return [folds[rows] != fold for fold in range(FOLDS + 1 - count, FOLDS + 1)]

    confident: list[Confidences] = []
    confidence_curve = np.full(len(panel.members), -1)
    for members, given in _by_curve(examples, Kind.CONFIDENCE, MOST_ANSWERS):
        confidence_curve[members] = len(confident)
        labels = given.values[:, 0].astype(np.intp)
        weight = examples.weight[given.rows]
        said = confidences.Said(labels, given.values[:, 1], truth[given.rows], weight)
        confident += confidences.fit(said, panel.width, subsets(given.rows))
    scored: list[Scores] = []
    score_curve = np.full(len(panel.members), -1)
    for members, given in _by_curve(examples, Kind.SCORE, max(MOST_SCORES // panel.width, 200)):
        score_curve[members] = len(scored)
        weight = examples.weight[given.rows]
        scored += scores.fit(given.values, truth[given.rows], weight, subsets(given.rows))
    return Calibration(confidence_curve, score_curve, _stack(confident), _stack(scored), cross_fit)


def _stack(curves: list[Any]) -> Any:
    if not curves:
        return None
    return type(curves[0])(*(np.array(field, order="C") for field in zip(*curves, strict=True)))


def _last_of_each(folds: Calibration) -> Calibration:
    count = FOLDS + 1
    tables: list[Any] = [
        own and type(own)(*(array[FOLDS::count].copy() for array in own))
        for own in (folds.confidences, folds.scores)
    ]
    return Calibration(folds.confidence_curve // count, folds.score_curve // count, *tables)


def _by_curve(examples: Examples, kind: Kind, most: int) -> Iterator[tuple[np.ndarray, _Given]]:
    """The members of this kind that share each curve, and about `most` of their answers at most."""
    wanted = np.array([own is kind for own in examples.panel.kinds])
    if not wanted.any():
        return
    given = _read(examples, wanted, kind, most)
    leaders = np.arange(len(wanted))
    if examples.coverage < CROWD_SHARE:
        counts = np.bincount(given.who, minlength=len(wanted))
        busiest = np.argsort(np.argsort(-counts, kind="stable")) < MOST_OWN_CURVES
        leaders[~busiest | (counts < OWN_CURVE_ANSWERS)] = -1
    for leader in np.unique(leaders[wanted]):
        members = wanted & (leaders == leader)
        own = np.flatnonzero(members[given.who])
        yield members, _Given(*(array[own] for array in given))


def _read(examples: Examples, wanted: np.ndarray, kind: Kind, most: int) -> _Given:
    rows = np.arange(len(examples))
    most = int(most / examples.coverage)
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(examples.seed).choice(rows, most, replace=False))
    parts = []
    for span, given in answers.uncalibrated(examples.panel.take(rows), wanted):
        if kind is Kind.CONFIDENCE:
            given = given._replace(values=given.values[:2]).keep(~np.isnan(given.values[0]))
        parts.append((rows[span][given.rows], given.who, given.values.T))
    return _Given(*map(np.concatenate, zip(*parts, strict=True)))


def _refuse_scores(panel: Panel) -> None:
    if Kind.SCORE in panel.kinds:
        name = panel.members[panel.kinds.index(Kind.SCORE)]
        raise InputError(
            f"member {name!r} gives scores, and only labels can tell what they are worth. Pass y, "
            "or turn the scores into probabilities or labels.",
            member=name,
        )


def _consensus(examples: Examples) -> np.ndarray:
    """The probabilities, (rows, classes), that the members give together without their confidences.

    With them, a member that is sure of itself would confirm itself.
    """
    panel = examples.panel.as_stated()
    crowd = examples.coverage < CROWD_SHARE
    method = Consensus().fit(replace(examples, panel=panel, crowd=crowd))
    truth = np.empty((len(panel), panel.width))
    if crowd:
        for rows, given in answers.read(panel):
            method.combine_answers(given, truth[rows])
    else:
        for rows, block, answered in panel.blocks(method.precision):
            method.combine(block, answered, truth[rows])
    return truth
