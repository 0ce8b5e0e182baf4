"""Each member's loss and the blend's, with labels and without.

The blend's answer to a row is a distribution `q` of its truth: its probabilities for classes, and
the quantiles of its intervals for numbers. The raw estimate of anyone's loss is the metric with `q`
in place of the labels. So a member is judged by its peers. One that is accused of a fault is judged
by the blend without it, so that it cannot vouch for itself. For classes, `OVERSTATED` times the
move of the blend's own raw estimate since fitting is taken off. What is left is corrected by its
known bias::

    estimated = raw + (1 - s) * (measured - raw at fitting) + s * (measured - raw on labelled rows)
    s = n / (n + PRIOR_LABELS * (1 - n / N))

with `n` recent labels for `N` recent rows. With a label for every row it is the measured loss.

This is the confidence-based estimate of Kivimäki and others, "Confidence-based estimators for
predictive performance in model monitoring", with the correction of Angelopoulos and others,
"Prediction-powered inference".
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy.special import ndtri

from consensa import metrics
from consensa.engine import Model, State
from consensa.engine.intervals import BoundsRecorder
from consensa.errors import InputError
from consensa.metrics import Metric
from consensa.panel import Kind, Panel, Task
from consensa.panel.answers import Answers
from consensa.panel.codebook import credited
from consensa.panel.indexes import frame_library
from consensa.performance import recent
from consensa.performance.recent import Rows

# One label's deviation from `q` is about six times the bias that drift brings, so this many labels
# say as much about the bias as the fit does.
PRIOR_LABELS = 40
# Under drift, confidence in a class moves further than accuracy does: members extrapolate to
# certainty, or scatter while they are still right. This share of the move is not believed. On real
# drift and on broken features, anything from 0.15 to 0.3 does better than none.
OVERSTATED = 0.25
# A row's truth is stood for by this many quantiles, or by at most this many likeliest classes.
TRUTHS = 16
# An estimate from more values than these would only take longer.
MOST_VALUES = 4_000_000
# A suspect member is still in the blend, and is judged by the blend without it. That takes a pass
# for each, so it is done for this many members by weight. The rest have little say in any case.
MOST_SUSPECTS = 16
# The other metrics need classes that mean the same on every row.
OPEN_ENDED_METRICS = "error", "accuracy"
_LEVELS = (100 * (2 * np.arange(TRUTHS // 2) + 1) / TRUTHS).tolist()


class Judged(NamedTuple):
    """Rows with the distribution of their truths."""

    given: Answers
    output: np.ndarray  # the blend's, (rows, classes)
    truths: np.ndarray  # (rows, classes) or (rows, quantiles); NaN where no sound member answered
    target: np.ndarray
    weight: np.ndarray
    right: np.ndarray  # as `Panel.own_right` gives it
    by_peers: dict[int, np.ndarray]  # for the line of each accused member, the truths without it

    @classmethod
    def join(cls, parts: Sequence["Judged"]) -> "Judged":
        given, *arrays, _ = zip(*parts, strict=True)
        by_peers = {
            line: np.concatenate([part.truths_for(line) for part in parts])
            for line in {line for part in parts for line in part.by_peers}
        }
        return cls._make([Answers.join(given), *map(np.concatenate, arrays), by_peers])

    def truths_for(self, line: int) -> np.ndarray:
        return self.by_peers.get(line, self.truths)


class Losses(NamedTuple):
    """Each has an entry for the blend, and then one for each member. NaN is unknown."""

    raw: np.ndarray  # the estimate before its correction
    rows: np.ndarray
    measured: np.ndarray
    bias: np.ndarray  # measured less raw, on the labelled rows
    labels: np.ndarray


def find_metric(model: Model, name: str | None) -> Metric:
    default = "mae" if model.task is Task.REGRESSION else "error"
    if model.schema.open_ended and name not in (None, *OPEN_ENDED_METRICS):
        raise InputError(
            f"{name!r} is not a metric for answers. Use one of: {', '.join(OPEN_ENDED_METRICS)}."
        )
    return metrics.find_metric(
        default if name is None else name, model.task, model.options.objective
    )


def loss_name(metric: Metric) -> str:
    """The name under which a metric's losses are kept. Accuracy is the error in other terms."""
    return "error" if metric.name == "accuracy" else metric.name


def blamed(model: Model, state: State) -> list[int]:
    """The members whose answers cannot be taken as they come. Silence spoils no answer."""
    health = state.health(len(model.members))
    found = [
        k
        for k, each in enumerate(health)
        if each.status in ("excluded", "repaired") and each.cause != "silent"
    ]
    return found if len(found) < len(health) else list(state.retired)


def judge(model: Model, state: State, calls: Sequence[Rows]) -> Judged:
    """Give the rows their truths."""
    panels = [call.panel for call in calls]
    given = recent.answers_of(panels)
    output = np.concatenate([call.output for call in calls])
    truths, absent, suspects, by_peers = output, blamed(model, state), _suspects(model, state), {}
    if absent or suspects or model.task is Task.REGRESSION:
        panel = panels[0] if len(panels) == 1 else recent.panel_of(given, panels[0])
        centre, sound = _truths(model, state, absent, panel, given)
        truths = output + (sound - centre) if state.corrects else sound
        # A fault begins before it is seen, so the member has a part in some outputs.
        by_peers = {1 + k: sound for k in absent}
        for k in suspects if len(absent) < len(model.members) - 1 else ():
            without = _truths(model, state, [*absent, k], panel, given)[1]
            by_peers[1 + k] = np.where(np.isnan(without), truths, without)
    if Kind.CONFIDENCE in model.schema.kinds:  # A member answers with the label that it states.
        given = recent.answers_of([panel.as_stated() for panel in panels])
    if calls[0].target is None:
        target, weight = np.full(len(output), np.nan), np.ones(len(output))
    else:
        target, weight = (np.concatenate([call[j] for call in calls]) for j in (2, 3))
    right = np.concatenate([panel.own_right() for panel in panels])
    return Judged(given, output, truths, target, weight, right, by_peers)


def _suspects(model: Model, state: State) -> list[int]:
    """Those of most weight. A dispute singles out only a member that stands alone."""
    health, mixture = state.health(len(model.members)), state.hypotheses()
    teams = [] if mixture is None else [own for own in mixture.sound if own.sum() > 1]
    return [
        k
        for k in np.argsort(-state.method.weights_)[:MOST_SUSPECTS].tolist()
        if health[k].status == "suspect"
        and (health[k].cause != "disputed" or (mixture and not any(team[k] for team in teams)))
    ]


def _truths(
    model: Model, state: State, absent: list[int], panel: Panel, given: Answers
) -> tuple[np.ndarray, np.ndarray]:
    """The output of the blend without some members, and the truths that it gives."""
    recorder = BoundsRecorder(state.intervals, _LEVELS) if state.intervals else None
    output = recent.recombine(state, absent, panel, recorder)
    if recorder is not None:
        return output, np.hstack(list(recorder.bounds()))
    if model.task is Task.REGRESSION:
        return output, _around(output, given.keep(~np.isin(given.who, absent)))
    return output, output


def _around(prediction: np.ndarray, given: Answers) -> np.ndarray:
    """Without intervals, the truth is taken to be normal, with the standard error of a mean of
    independent members. This misses any error that they share."""
    distances = np.abs(given.values[0] - prediction[given.rows, 0])
    counts = given.counts
    mean = np.bincount(given.rows, distances, len(counts)) / np.maximum(counts, 1)
    error = mean * np.sqrt(np.pi / 2 / np.maximum(counts - 1, 1))
    return prediction + error[:, None] * ndtri((np.arange(TRUTHS) + 0.5) / TRUTHS)


def losses(model: Model, metric: Metric, seen: Judged | None, labelled: Judged | None) -> Losses:
    """From recent rows, and from recent rows with labels."""
    found = Losses(*np.full((len(Losses._fields), 1 + len(model.members)), np.nan))
    found.rows[:] = found.labels[:] = 0
    if seen is not None:
        for line, rows, output in lines(model, metric, seen):
            found.raw[line] = expected(metric, seen, line, rows, output)
            found.rows[line] = len(rows)
        found.raw[:] -= _overstatement(model, metric, seen, found.raw)
    if labelled is not None:
        raw = np.full_like(found.raw, np.nan)
        for line, rows, output in lines(model, metric, labelled):
            found.measured[line] = measured(metric, labelled, rows, output)
            raw[line] = expected(metric, labelled, line, rows, output)
            found.labels[line] = len(rows)
        with np.errstate(invalid="ignore"):  # Both losses may be infinite.
            found.bias[:] = found.measured - raw + _overstatement(model, metric, labelled, raw)
    return found


def _overstatement(model: Model, metric: Metric, judged: Judged, raw: np.ndarray) -> np.ndarray:
    """For each line. An accused member does not move with the blend."""
    found = np.zeros(1 + len(model.members))
    if model.task is Task.CLASSIFICATION:
        loss, bias = _fitted_figures(model, metric)[:, 0]
        found += OVERSTATED * np.nan_to_num(raw[0] + bias - loss)
        found[list(judged.by_peers)] = 0
    return found


def lines(
    model: Model, metric: Metric, judged: Judged, members: Iterable[int] | None = None
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For the blend and each member that answered: its line, its rows and its outputs there."""
    rows = np.flatnonzero(~np.isnan(judged.output[:, 0]))
    if len(rows):
        output = judged.output[rows]
        yield 0, rows, output if metric.smooth else model.tilted(output)
    given = judged.given
    order, of_answer = np.argsort(given.who, kind="stable"), given.rows
    starts = np.searchsorted(given.who[order], np.arange(len(model.members) + 1))
    for k in np.flatnonzero(np.diff(starts)) if members is None else members:
        if len(own := order[starts[k] : starts[k + 1]]):
            yield 1 + int(k), of_answer[own], np.ascontiguousarray(given.values.T[own])


def measured(metric: Metric, judged: Judged, rows: np.ndarray, output: np.ndarray) -> float:
    target = credited(judged.target[rows], judged.right[rows], output)
    return _loss(metric, target, output, judged.weight[rows])


def expected(
    metric: Metric, judged: Judged, line: int, rows: np.ndarray, output: np.ndarray
) -> float:
    """The loss where each row counts once for each of its possible truths, by its probability."""
    truths = judged.truths_for(line)
    known = np.flatnonzero(np.isfinite(truths[rows, 0]))
    if not len(known):
        return np.nan
    width = output.shape[1]
    if loss_name(metric) == "error":  # It needs only the probability of each answer.
        right = truths[rows[known], output.argmax(1)[known]]
        return 1 - float(np.average(right, weights=judged.weight[rows[known]]))
    known = known[:: 1 + len(known) * width * min(width, TRUTHS) // MOST_VALUES]
    truths, output, weight = truths[rows[known]], output[known], judged.weight[rows[known]]
    if width == 1:
        values, chances = truths, np.ones(truths.shape)
    else:
        values = np.argsort(truths, axis=1)[:, -TRUTHS:]
        chances = np.take_along_axis(truths, values, 1)
    counts = chances * (weight / chances.sum(1))[:, None]
    possible = counts > 0
    return _loss(metric, values[possible], output.repeat(possible.sum(1), 0), counts[possible])


def _loss(metric: Metric, target: np.ndarray, output: np.ndarray, counts: np.ndarray) -> float:
    with np.errstate(all="ignore"):  # A member may send numbers whose loss is infinite.
        if output.shape[1] > 1:
            return metric.loss(target.astype(np.intp), output, counts)
        target = np.maximum(target, 0) if metric.name == "rmsle" else target
        return metric.loss(target, output[:, 0], counts)


def at_fit(model: Model, metric: Metric) -> np.ndarray:
    return _fitted_figures(model, metric)[0]


def _fitted_figures(model: Model, metric: Metric) -> np.ndarray:
    """The fit says nothing of a member that has since been added or retrained."""
    figures = np.full((2, 1 + len(model.members)), np.nan)
    if model.reference is not None:
        figures[:, : 1 + model.fitted] = model.reference.figures(metric)
        figures[:, [1 + k for k in model.retrained]] = np.nan
    return figures


def corrected(model: Model, metric: Metric, found: Losses) -> np.ndarray:
    """The estimates, as losses."""
    usual = np.nan_to_num(_fitted_figures(model, metric)[1])
    labels = np.where(np.isfinite(found.bias), found.labels, 0)
    unlabelled = 1 - labels / np.maximum(np.maximum(found.rows, labels), 1)
    share = labels / (labels + PRIOR_LABELS * unlabelled)
    bias = (1 - share) * usual + share * np.where(labels > 0, found.bias, 0)
    # Labels may come for rows that were predicted elsewhere, and are then all that there is.
    raw = np.where(found.rows > 0, found.raw, found.measured - np.where(labels > 0, found.bias, 0))
    return (raw + bias).clip(0, np.inf if metric.smooth else 1)


def table(model: Model, metric: Metric, found: Losses, like: Any = None) -> Any:
    """The frame of `performance`: pandas if `like` holds pandas, otherwise Polars."""
    backend = frame_library(like)
    figures = {
        "at_fit": at_fit(model, metric),
        "estimated": corrected(model, metric, found),
        "measured": found.measured,
    }
    columns = {"member": [None, *model.members], "metric": [metric.name] * len(found.rows)}
    columns |= {name: metric.score(own) for name, own in figures.items()}
    frame = nw.from_dict(columns | {"labels": found.labels.round().astype(int)}, backend=backend)
    if backend == "polars":
        frame = frame.with_columns(nw.col(*figures).fill_nan(None))
    return frame.to_native()
