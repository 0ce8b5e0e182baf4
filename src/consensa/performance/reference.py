"""What was usual for a blend at fitting.

A fit only copies some rows. The figures are worked out when they are first needed, which for many
fits is never. They are what a file holds, and the rows and their labels are not.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from consensa import metrics
from consensa.engine import Model
from consensa.methods import Examples
from consensa.metrics import Metric
from consensa.performance import estimates, harm, held_out, recent
from consensa.performance.estimates import Judged
from consensa.performance.recent import Rows
from consensa.performance.shift import Outputs

# Four windows of rows leave most of a comparison's noise on the side of the window.
WINDOWS = 4
# From a larger fit come this many runs of neighbours, which show how rows are correlated.
RUNS = 16
# With fewer labels than this for each of a row's values, a fit flatters itself on its own rows by a
# twentieth or more, and its figures are taken from held-out folds.
LABELS_PER_VALUE = 25
# Other metrics than the default are kept for this many members, by weight, so that saving is quick.
MOST_MEMBERS = 32


class Reference:
    def __init__(self, model: Model, examples: Examples) -> None:
        size, rows = WINDOWS * recent.window(model), len(examples)
        self._model = model
        self._whole = rows <= size
        if self._whole:
            self._runs = self._copy(examples, np.arange(rows))
            self._labelled = self._runs
            return
        firsts = np.linspace(0, rows - size // RUNS, RUNS).astype(int)
        self._runs = self._copy(examples, (firsts[:, None] + np.arange(size // RUNS)).ravel())
        known = np.flatnonzero(~np.isnan(examples.target))
        drawn = np.random.default_rng(examples.seed).choice(known, min(size, len(known)), False)
        self._labelled = self._copy(examples, np.sort(drawn)) if len(drawn) else self._runs

    def _copy(self, examples: Examples, rows: np.ndarray) -> Examples:
        copy = examples.take(rows)
        calibration = self._model.schema.calibration
        if copy.panel.calibration is not None and calibration is not None:
            copy.panel = copy.panel.calibrated(calibration)  # as new rows are read
        return replace(copy, panel=recent.detached(copy.panel))

    @cached_property
    def outputs(self) -> Outputs:
        model, runs = self._model, self._runs
        output = recent.recombine(model.start(), [], runs.panel)
        counts = runs.weight if (runs.weight % 1 == 0).all() else np.ones(len(runs))
        known = ~np.isnan(output[:, 0])
        return Outputs.fit(output[known], counts[known], runs.panel.only_labels)

    @cached_property
    def _tried(self) -> tuple[Judged, np.ndarray] | None:
        """The labelled rows, and their values for `harm`."""
        model, examples = self._model, self._labelled
        known = np.flatnonzero(~np.isnan(examples.target))
        if not len(known):
            return None
        folds = [(model, known)]
        if self._whole and len(known) < LABELS_PER_VALUE * model.schema.channels.size:
            folds = list(held_out.cross_fit(model, examples))
        parts, values = [], []
        for fitted, rows in folds:
            own, state = examples.take(rows), fitted.start()
            output, found = harm.observe(fitted, state, [], own.panel, own.target)
            parts.append(
                estimates.judge(fitted, state, [Rows(own.panel, output, own.target, own.weight)])
            )
            values.append(found)
        return Judged.join(parts), np.hstack(values)

    @cached_property
    def errors(self) -> harm.Errors | None:
        if self._tried is None:
            return None
        (judged, values), model = self._tried, self._model
        runs, in_order = self._runs.labelled(), np.empty((2, 0))
        if len(runs):
            in_order = harm.observe(model, model.start(), [], runs.panel, runs.target)[1]
        known, in_order = ~np.isnan(values[0]), in_order[:, ~np.isnan(in_order[0])]
        return harm.Errors.fit(values[:, known], judged.weight[known], in_order)

    @cached_property
    def known(self) -> dict[str, np.ndarray]:
        """The `figures` so far, by the name of the loss."""
        return {}

    def figures(self, metric: Metric) -> np.ndarray:
        """The measured loss and the bias of its estimate, (2, lines), with NaN where unknown."""
        name = estimates.loss_name(metric)
        if name not in self.known:
            self.known[name] = self._figures(metric)
        return self.known[name]

    def _figures(self, metric: Metric) -> np.ndarray:
        model = self._model
        figures = np.full((2, 1 + len(model.members)), np.nan)
        if self._tried is None:
            return figures
        judged = self._tried[0]
        default = estimates.loss_name(metric) == estimates.find_metric(model, None).name
        members = None if default else np.argsort(-model.method.weights_)[:MOST_MEMBERS]
        for line, rows, output in estimates.lines(model, metric, judged, members):
            figures[0, line] = loss = estimates.measured(metric, judged, rows, output)
            # With more classes, the other metrics' estimates would make saving many times slower.
            if default or model.schema.width <= 2:
                figures[1, line] = loss - estimates.expected(metric, judged, line, rows, output)
        return figures

    @cached_property
    def all_figures(self) -> dict[str, np.ndarray]:
        for metric in metrics.usable(self._model.task, self._model.options.objective).values():
            if not self._model.schema.open_ended or metric.name in estimates.OPEN_ENDED_METRICS:
                self.figures(metric)
        return dict(sorted(self.known.items()))
